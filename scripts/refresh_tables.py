#!/usr/bin/env python3
"""Refreshes data/torch.toml and data/stacks/wheels.toml from the live indexes. Needs Python 3.11.

A source that does not answer, or in which nothing is found, keeps its rows and makes the exit status 1.
What no index tells (the GPU code of a new build, its companions, a new release of an extension) is guessed
or left out, and printed for review.
"""

import argparse
import datetime
import io
import itertools
import json
import re
import sys
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

Table = dict[str, Any]
PLATFORMS = ("x86_64", "aarch64")
OLDEST_TORCH = (2, 0)
ACCEPT = "application/vnd.pypi.simple.v1+json, */*;q=0.1"
Point = tuple[str, str, str, str, str]  # a value on each axis
AXES = ("versions", "torch", "python", "cuda", "platforms")


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version))


@dataclass(frozen=True)
class Wheel:
    url: str
    name: str
    version: str
    local: str
    python: str  # "3.12", or "" for a wheel that is not for one CPython
    platform: str
    for_old_glibc: bool
    uploaded: datetime.date | None

    def built_for(self, label: str) -> str:
        found = re.search(label + r"\.?(\d+)(?:\.(\d+))?", self.local)
        if not found:
            return ""
        return f"{found[1]}.{found[2]}" if found[2] else re.sub(r"^(\d\d)(\d)$", r"\1.\2", found[1])


def links_in(page: str) -> list[tuple[str, str]]:
    """Addresses and upload times, from an index in HTML or JSON, GitHub's list of releases, or Markdown."""
    try:
        document = json.loads(page)
    except ValueError:
        page = re.sub(r"<a [^>]*data-yanked[^>]*>", "", page)
        return [(link, "") for link in re.findall(r"""(?:href=["']|\]\()([^"'#)\s]+)""", page)]
    if isinstance(document, list):
        assets = [asset for release in document for asset in release.get("assets", [])]
        return [(asset["browser_download_url"], asset.get("created_at") or "") for asset in assets]
    files = [file for file in document.get("files", []) if not file.get("yanked")]
    return [(file["url"].partition("#")[0], file.get("upload-time") or "") for file in files]


def wheels_at(url: str) -> list[Wheel]:
    """The Linux wheels that a page and its following pages link to."""
    request = urllib.request.Request(url, headers={"Accept": ACCEPT})
    try:
        with urllib.request.urlopen(request, timeout=30) as answer:
            url, links = answer.url, links_in(answer.read().decode())
            following = re.search(r'<([^>]+)>; rel="next"', answer.headers.get("Link", ""))
    except urllib.error.HTTPError as error:
        if error.code in (403, 404) and url.endswith("/"):
            return []
        raise
    wheels = []
    for link, time in links:
        file = urllib.parse.unquote(link.rpartition("/")[2])
        if not file.endswith(".whl") or file.count("-") < 4:
            continue
        name, version, *_, abi, platform = file[:-4].split("-")
        machine = next((p for p in PLATFORMS if re.search(f"(^|many)linux.*{p}", platform)), None)
        if machine:
            release, _, local = version.partition("+")
            wheels.append(
                Wheel(
                    url=urllib.parse.urljoin(url, link),
                    name=name.lower().replace("_", "-"),
                    version=release,
                    local=local,
                    python=re.sub(r"^cp3(\d+)$|.*", lambda m: f"3.{m[1]}" if m[1] else "", abi),
                    platform=machine,
                    for_old_glibc=bool(re.fullmatch(r"(linux|manylinux1|manylinux2014)_x86_64", platform)),
                    uploaded=datetime.date.fromisoformat(time[:10]) if time else None,
                )
            )
    return wheels + (wheels_at(urllib.parse.urljoin(url, following[1])) if following else [])


def first_upload(wheels: list[Wheel]) -> datetime.date | None:
    return min((wheel.uploaded for wheel in wheels if wheel.uploaded), default=None)


class RemoteFile(io.RawIOBase):
    """Reads by ranges, so that a gigabyte of wheel need not be fetched for its metadata."""

    def __init__(self, url: str) -> None:
        self.url, self.position = url, 0
        with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=30) as answer:
            self.size = int(answer.headers["Content-Length"])

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        start, end = self.position, self.size if size < 0 else min(self.size, self.position + size)
        if start >= end:
            return b""
        request = urllib.request.Request(self.url, headers={"Range": f"bytes={start}-{end - 1}"})
        with urllib.request.urlopen(request, timeout=60) as answer:
            content: bytes = answer.read() if answer.status == 206 else answer.read()[start:end]
        self.position = end
        return content


def metadata_of(wheel: Wheel) -> str:
    with zipfile.ZipFile(RemoteFile(wheel.url)) as archive:
        return archive.read(next(n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))).decode()


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {inline(member)}" for key, member in value.items()) + " }"
    return json.dumps(value)


def rows_text(key: str, rows: list[Table]) -> str:
    return f"{key} = [\n" + "".join(f"    {inline(row)},\n" for row in rows) + "]\n"


def rewrite(path: Path, first_table: str, body: str) -> None:
    old = path.read_text()
    head = old[: old.index("\n" + first_table) + 1]
    if head + body != old:
        path.write_text(re.sub(r"(?m)^updated = .*", f"updated = {datetime.date.today()}", head) + body)
        print(f"rewrote {path}")


class Refresher:
    def __init__(self, data: Path, overrides: dict[str, str]) -> None:
        self.data, self.complete = data, True
        self.torch = self.load("torch.toml")["torch"]
        self.sources = self.load("stacks/sources.toml")["wheel_source"]
        self.urls = {name: source.get("listing", source.get("url")) for name, source in self.sources.items()}
        self.urls |= {"pypi": self.torch["default_index"], "pytorch": self.torch["index"]} | overrides
        self.toolkits = self.load("cuda.toml")["cuda"]["release"]
        self.tags = {"cu" + cuda.replace(".", ""): cuda for cuda in self.toolkits}

    def load(self, name: str) -> Table:
        return tomllib.loads((self.data / name).read_text())

    def fail(self, source: str, what: str) -> None:
        print(f"{source} {what}, so its rows stay", file=sys.stderr)
        self.complete = False

    def ask(self, source: str, name: str, paths: list[str]) -> list[Wheel]:
        """The package's wheels. Having none is a failure, since a change of format looks like that."""
        try:
            wheels = [w for path in paths for w in wheels_at(f"{self.urls[source]}/{path}") if w.name == name]
        except OSError as error:
            self.fail(source, f"does not answer for {name} ({error})")
            return []
        if not wheels:
            self.fail(source, f"answers, but no wheel of {name} was found in it")
        return wheels

    def build_of(self, wheel: Wheel, cuda: str) -> Table:
        version, platform = wheel.version, wheel.platform
        releases = self.torch["release"]
        builds: list[Table] = releases[version]["builds"]
        if not any((b["platform"], b["cuda"]) == (platform, cuda) for b in builds):
            known = [(v, b) for v in releases for b in releases[v]["builds"] if b["platform"] == platform]
            like_version, like = max(
                known,
                key=lambda k: (
                    k[1]["cuda"] == cuda,
                    k[1]["cuda"][:2] == cuda[:2],
                    k[0] == version,
                    numbers(k[0]),
                ),
            )
            print(
                f"review: {version} {platform} CUDA {cuda} has the sass of {like_version} CUDA {like['cuda']}"
            )
            targets = self.toolkits.get(cuda, {}).get("targets", like["sass"])
            build = {"platform": platform, "cuda": cuda, "sass": [a for a in like["sass"] if a in targets]}
            builds.append(build | ({"glibc": "2.17"} if wheel.for_old_glibc else {}))
            builds.sort(key=lambda b: (PLATFORMS.index(b["platform"]), numbers(b["cuda"])))
        return next(b for b in builds if (b["platform"], b["cuda"]) == (platform, cuda))

    def add_release(self, version: str, wheels: list[Wheel]) -> None:
        releases = self.torch["release"]
        released = first_upload(wheels) or datetime.date.today()
        if not first_upload(wheels):
            print(f"review: the index gives no upload time for torch {version}, so today's date stands in")
        companions = dict(releases[max(releases, key=numbers)]["companions"])
        for name in companions:
            offered = {w.version: w for w in self.ask("pypi", name, [f"{name}/"])}
            newest_first = sorted(offered, key=numbers, reverse=True)
            distance = {v: abs((offered[v].uploaded or released) - released) for v in newest_first}
            for candidate in sorted(distance, key=distance.__getitem__)[:4]:
                if re.search(
                    rf"(?m)^Requires-Dist: torch ?\(?=={version}\b", metadata_of(offered[candidate])
                ):
                    companions[name] = candidate
                    break
            else:
                print(f"review: no {name} pins torch {version}, so {companions[name]} stays its companion")
        releases[version] = {"released": released, "python": [], "companions": companions, "builds": []}
        for wheel in {w.platform: w for w in wheels}.values():
            pattern = r"(?m)^Requires-Dist: (?:cuda-toolkit|nvidia-cuda-runtime)[^=]*==(\d+\.\d+)(.*)"
            cuda = re.search(pattern, metadata_of(wheel))
            # A CPU wheel for aarch64 may carry the same line, under a marker for x86_64.
            if cuda and ("platform_machine" not in cuda[2] or wheel.platform in cuda[2]):
                self.build_of(wheel, cuda[1])["on_pypi"] = True

    def refresh_torch(self) -> None:
        releases = self.torch["release"]
        by_version = defaultdict(list)
        for wheel in self.ask("pypi", "torch", ["torch/"]):
            if (
                re.fullmatch(r"[\d.]+", wheel.version)
                and numbers(wheel.version) >= OLDEST_TORCH
                and wheel.python
            ):
                by_version[wheel.version].append(wheel)
        for version in sorted(by_version, key=numbers):
            if version not in releases:
                self.add_release(version, by_version[version])
                releases[version]["python"] = sorted({w.python for w in by_version[version]}, key=numbers)
        for wheel in self.ask("pytorch", "torch", [f"{tag}/torch/" for tag in self.tags]):
            if wheel.version in releases and wheel.local in self.tags:
                self.build_of(wheel, self.tags[wheel.local])
        sections = [
            f'[torch.release."{version}"]\nreleased = {release["released"]}\n'
            f"python = {inline(release['python'])}\n"
            f"companions = {inline(release['companions'])}\n{rows_text('builds', release['builds'])}"
            for version, release in sorted(releases.items(), key=lambda item: numbers(item[0]), reverse=True)
        ]
        rewrite(self.data / "torch.toml", "[torch.release.", "\n".join(sections))

    def rows_for(self, name: str, source: str, known: list[str], old: list[Table]) -> list[Table]:
        described = self.sources[source]
        repository = described.get("repository", {}).get(name)
        pattern = f"{repository}/releases?per_page=100" if repository else described.get("page", "")
        paths = sorted({pattern.format(cuda_tag=tag, name=name) for tag in self.tags})
        wheels = self.ask(source, name, paths) if pattern else []
        for version in {w.version for w in wheels if numbers(w.version) > max(map(numbers, known))}:
            print(f"review: {source} has {name} {version}, which extensions.toml does not list")
        wanted = {*known, *(version for row in old for version in row["versions"])}
        listed = [wheel for wheel in wheels if wheel.version in wanted]
        # The names on PyTorch's index do not tell the torch, so those rows are kept by hand.
        if not wheels or (source == "pytorch" and listed and not any(w.built_for("torch") for w in listed)):
            return old
        if repository:
            listed = [wheel for wheel in listed if not self.is_for_nightly(wheel, old)]
        rows = self.rows_of(listed, old, by_major="{file_cuda}" in described.get("file", ""))
        if not rows:
            self.fail(source, f"has no wheel of a listed release of {name} for a known torch")
        return rows or old

    def is_for_nightly(self, wheel: Wheel, old: list[Table]) -> bool:
        """Its name has only the series, but it was uploaded no later than that torch, and is in no row."""
        series = wheel.built_for("torch")
        released = self.torch["release"].get(series + ".0", {}).get("released")
        if any(wheel.version in row["versions"] and series in row["torch"] for row in old):
            return False
        return bool(released and wheel.uploaded and wheel.uploaded <= released)

    def rows_of(self, wheels: list[Wheel], old: list[Table], by_major: bool) -> list[Table]:
        spellings: dict[Point, str] = {}
        # Of several builds for one CUDA major version, the newest is kept.
        for wheel in sorted(wheels, key=lambda w: numbers(w.built_for("cu"))):
            torch, cuda, spelling = wheel.built_for("torch"), wheel.built_for("cu"), ""
            if by_major and "." in cuda:
                cuda, spelling = cuda.partition(".")[0], cuda.replace(".", "")
            for python in self.pythons_of(torch) if cuda else []:
                if wheel.python in ("", python):
                    spellings[wheel.version, torch, python, cuda, wheel.platform] = spelling
        groups: dict[str, set[Point]] = defaultdict(set)
        for point, spelling in spellings.items():
            like = next((row for row in old if point[0] in row["versions"]), {})
            rest = {"file_cuda": spelling} if spelling else {}
            rest |= {key: like[key] for key in like if key not in (*AXES, "file_cuda")}
            groups[json.dumps(rest)].add(point)
        rows = [
            dict(zip(AXES, product, strict=True)) | json.loads(rest_text)
            for rest_text, points in sorted(groups.items())
            for product in products(points)
        ]
        return sorted(rows, key=lambda row: numbers(row["versions"][-1]), reverse=True)

    def pythons_of(self, series: str) -> set[str]:
        releases = self.torch["release"]
        return {p for v in releases if v.startswith(series + ".") for p in releases[v]["python"]}

    def refresh_wheels(self) -> None:
        extensions = self.load("stacks/extensions.toml")["extension"]
        sections = []
        for name, by_source in self.load("stacks/wheels.toml")["wheels"].items():
            known = [release["version"] for release in extensions[name]["releases"]]
            rows = (rows_text(s, self.rows_for(name, s, known, old)) for s, old in by_source.items())
            sections.append(f"[wheels.{name}]\n" + "".join(rows))
        rewrite(self.data / "stacks/wheels.toml", "[wheels.", "\n".join(sections))


def products(points: set[Point]) -> list[list[list[str]]]:
    """Covers the points exactly with rows of lists, merging along one axis after another."""
    rows: set[tuple[tuple[str, ...], ...]] = {tuple((value,) for value in point) for point in points}
    for axis in (2, 3, 4, 1, 0):
        merged = defaultdict(list)
        for row in rows:
            merged[row[:axis], row[axis + 1 :]].append(row[axis])
        rows = {
            (*before, tuple(sorted(itertools.chain(*values), key=numbers)), *after)
            for (before, after), values in merged.items()
        }
    return [[list(values) for values in row] for row in sorted(rows)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[1] / "data")
    parser.add_argument(
        "--source", action="append", default=[], metavar="NAME=URL", help="a mirror of a wheel source"
    )
    arguments = parser.parse_args()
    refresher = Refresher(arguments.data, dict(text.split("=", 1) for text in arguments.source))
    refresher.refresh_torch()
    refresher.refresh_wheels()
    return 0 if refresher.complete else 1


if __name__ == "__main__":
    sys.exit(main())
