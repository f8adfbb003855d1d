"""What a project declares, and what uv and PyPI say of it and of a plan. Shares no code with gpuready."""

import contextlib
import email.message
import functools
import json
import os
import re
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import tomllib
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

Table = dict[str, Any]
TIMED_OUT = 124
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
OLDEST_DRIVER = {10: 410, 11: 450, 12: 525, 13: 580}  # by CUDA's major version
OLDEST_CUDA = {
    **dict.fromkeys(["V100", "T4"], (10, 0)),
    **dict.fromkeys(["A100", "A10", "A40", "L4", "L40S"], (11, 0)),
    **dict.fromkeys(["H100", "H200"], (11, 8)),
    "B200": (12, 8),
}
NO_NETWORK = re.compile(
    r"dns error|failed to lookup|Git operation failed|error sending request|Could not connect"
)
NEEDS_CUDA = re.compile(r"named '?torch|\bnvcc\b|CUDA_HOME|(?i:torch\b.{0,40}(required|not found|installed))")
ASK_BACKEND = """
import importlib, json, sys
name, out, step, *paths = sys.argv[1:]
sys.path[:0] = paths
module, _, attribute = name.partition(":")
backend = importlib.import_module(module)
backend = getattr(backend, attribute) if attribute else backend
if step == "requires":
    with open(out + "/requires.json", "w") as file:
        json.dump(getattr(backend, "get_requires_for_build_wheel", list)(), file)
else:
    backend.prepare_metadata_for_build_wheel(out)
"""


class Unreadable(Exception):
    """The scorer could not read the project, which says nothing about gpuready."""


def run(command: list[str], folder: Path, limit: float = 600, text: str = "") -> tuple[int, str, str]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, errors="replace", start_new_session=True
    ) as process:
        try:
            out, err = process.communicate(text, timeout=limit)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(process.pid, signal.SIGTERM)
            try:
                process.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return TIMED_OUT, "", f"no answer in {limit:.0f} s"
    return process.returncode, out, err


def text_of(path: Path) -> str:
    data = path.read_bytes()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def toml_of(path: Path) -> Table:
    return tomllib.loads(text_of(path)) if path.is_file() else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def poetry_range(text: str) -> str:
    """Poetry's ranges as PEP 440. One with alternatives is taken to allow anything."""
    parts = []
    for sign, version in [] if "|" in text else re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+]*)", text):
        if sign not in ("^", "~"):
            parts.append(("==" if sign in ("", "=") else sign) + version)
            continue
        numbers = [int(n) for n in re.findall(r"(?:^|\.)(\d+)", version.partition("+")[0])]
        first_nonzero = next((i for i, n in enumerate(numbers) if n), len(numbers) - 1)
        place = first_nonzero if sign == "^" else min(1, len(numbers) - 1)
        bound = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
        parts += [">=" + version.partition("+")[0], "<" + bound]
    return ",".join(parts)


def conda_range(text: str) -> str:
    parts = [] if "|" in text else re.findall(r"(?:^|,)\s*([<>=!~]*)\s*(\d+(?:\.\d+)*)(\.?\*)?", text)
    return ",".join(f"=={v}.*" if sign in ("", "=") or star else sign + v for sign, v, star in parts)


def git_url(source: Table) -> str:
    revision = source.get("rev") or source.get("tag") or source.get("branch")
    url = "git+" + source["git"].removeprefix("git+") + (f"@{revision}" if revision else "")
    return str(url + (f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""))


@dataclass
class Declared:
    root: Path
    interpreter: str  # runs the build backend
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    python: SpecifierSet = field(default_factory=SpecifierSet)
    local: set[str] = field(default_factory=set)
    options: list[str] = field(default_factory=list)  # index lines of requirements files
    settings: Table = field(default_factory=dict)  # [tool.uv]
    uv_input: list[str] = field(default_factory=list)  # empty when uv cannot read the project itself
    seen: set[tuple[Path, frozenset[str]]] = field(default_factory=set)

    def read(self) -> "Declared":
        self.settings = toml_of(self.root / "pyproject.toml").get("tool", {}).get("uv", {})
        self.constraints += map(Requirement, self.settings.get("constraint-dependencies", []))
        for reader in (self.read_itself, self.read_requirement_files, self.read_conda, self.read_pixi):
            reader()
            if self.requirements:
                return self
        raise Unreadable("it declares no dependencies")

    def members(self) -> dict[str, Path]:
        patterns = self.settings.get("workspace", {}).get("members", [])
        files = [file for pattern in patterns for file in self.root.glob(f"{pattern}/pyproject.toml")]
        return {canonicalize_name(toml_of(f).get("project", {}).get("name", "")): f.parent for f in files}

    def read_itself(self) -> None:
        self.read_package(self.root, set())
        document = toml_of(self.root / "pyproject.toml")
        if not self.requirements:
            for folder in self.members().values():
                self.read_package(folder, set())
        elif "project" in document:
            self.uv_input = ["pyproject.toml"]
        elif "poetry" not in document.get("tool", {}):
            self.uv_input = ["setup.py" if (self.root / "setup.py").exists() else "setup.cfg"]
        if not self.requirements:
            return
        groups = dict(document.get("dependency-groups", {}))
        if "dev-dependencies" in self.settings:
            groups["dev"] = groups.get("dev", []) + self.settings["dev-dependencies"]
        wanted = self.settings.get("default-groups", ["dev"])
        names = [name for name in groups if wanted == "all" or name in wanted]
        if self.uv_input:
            self.uv_input += [f"--group={name}" for name in names]
        for name in names:  # grows
            names += [e["include-group"] for e in groups[name] if isinstance(e, dict)]
            for line in groups[name]:
                if isinstance(line, str):
                    self.add_of_package(Requirement(line), self.root, names)

    def read_package(self, folder: Path, extras: set[str]) -> str:
        """Adds a local package's dependencies and returns its name."""
        document = toml_of(folder / "pyproject.toml")
        project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
        name, python = project.get("name", poetry.get("name", "")), project.get("requires-python", "")
        key = (folder.resolve(), frozenset(extras))
        if key in self.seen:
            return str(name)
        self.seen.add(key)
        lines = list(project.get("dependencies", []))
        if not lines and poetry.get("dependencies"):
            python = python or poetry_range(poetry["dependencies"].get("python", ""))
            self.add_table(poetry["dependencies"], folder)
        elif not lines and (
            "dependencies" in project.get("dynamic", [])
            or (folder / "setup.py").exists()
            or (document and not project and (folder / "setup.cfg").exists())
        ):
            metadata = self.ask_backend(folder, document.get("build-system", {}))
            name, python = metadata["Name"], metadata["Requires-Python"] or ""
            for line in metadata.get_all("Requires-Dist", []):
                extra = re.search(r"extra\s*==\s*['\"]([^'\"]+)['\"]", line)
                if not extra or extra[1] in extras:
                    lines.append(line.replace(extra[0], "os_name != ''") if extra else line)
        for extra_name, more in project.get("optional-dependencies", {}).items():
            lines += more if canonicalize_name(extra_name) in map(canonicalize_name, extras) else []
        self.python &= python
        if name:
            self.local.add(canonicalize_name(name))
        for line in lines:
            self.add_of_package(Requirement(line), folder, [])
        return str(name)

    def ask_backend(self, folder: Path, system: Table) -> email.message.Message:
        backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
        requires = [*system.get("requires", []), "setuptools<81"]  # the last with pkg_resources
        with tempfile.TemporaryDirectory() as out:
            for step in ("requires", "metadata"):
                command = ["uv", "run", "--no-project", "--no-config", "--python", self.interpreter]
                command += [f"--with={line}" for line in requires]
                command += ["python", "-c", ASK_BACKEND, backend, out, step, *system.get("backend-path", [])]
                status, _, err = run(command, folder)
                if status:
                    raise Unreadable(f"its build backend fails: {err.strip()[-200:]}")
                requires += json.loads(Path(out, "requires.json").read_text())
            return email.message_from_string(text_of(next(Path(out).glob("*.dist-info/METADATA"))))

    def add_of_package(self, requirement: Requirement, folder: Path, groups: list[str]) -> None:
        name = canonicalize_name(requirement.name)
        own = toml_of(folder / "pyproject.toml")
        if name == canonicalize_name(own.get("project", {}).get("name", "")):
            self.read_package(folder, requirement.extras)
            return
        self.requirements.append(requirement)
        for base, settings in ((folder, own.get("tool", {}).get("uv", {})), (self.root, self.settings)):
            sources = {canonicalize_name(k): v for k, v in settings.get("sources", {}).items()}
            for source in listed(sources.get(name, [])):
                if "extra" in source or ("group" in source and source["group"] not in groups):
                    continue
                if "marker" in source and not applies(Requirement(f"x; {source['marker']}"), "3.12"):
                    continue
                if "path" in source or "workspace" in source:
                    self.local.add(name)
                    place = base / source["path"] if "path" in source else self.members().get(name)
                    if place and place.is_dir():
                        self.read_package(place, requirement.extras)
                elif "git" in source or "url" in source:
                    requirement.url = git_url(source) if "git" in source else source["url"]
                    requirement.specifier = SpecifierSet()
                return

    def add_table(self, table: Table, folder: Path) -> None:
        """Poetry's dependencies, or pixi's from PyPI."""
        for name, value in table.items():
            for choice in listed(value):
                entry = {"version": choice} if isinstance(choice, str) else choice
                if name == "python" or entry.get("optional"):
                    continue
                extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
                if "path" in entry:
                    self.add_line(f"./{entry['path']}{extras}", folder)
                    continue
                url = git_url(entry) if "git" in entry else entry.get("url")
                markers = [f"({entry['markers']})"] if "markers" in entry else []
                for part in SpecifierSet(poetry_range(entry.get("python", ""))):
                    markers.append(f"python_full_version {part.operator} '{part.version}'")
                line = name + extras + (f" @ {url}" if url else poetry_range(entry.get("version", "")))
                self.add_line(line + (" ; " + " and ".join(markers) if markers else ""), folder)

    def read_requirement_files(self) -> None:
        stems = ("requirements", "base", "main", "core", "common", "runtime", "default")
        for name in ("requirements.txt", *(f"requirements/{stem}.txt" for stem in stems)):
            if (self.root / name).is_file():
                self.read_file(self.root / name)
                self.uv_input = [name] if self.requirements else []
                return

    def read_file(self, path: Path) -> None:
        for line in re.sub(r"\\\r?\n", " ", text_of(path)).splitlines():
            self.add_line(line, path.parent)

    def add_line(self, line: str, folder: Path) -> None:
        line = re.sub(r"^(-e|--editable)[ =]\s*", "", re.sub(r"(^|\s)#.*|\s--[a-z].*", "", line.strip()))
        if found := re.fullmatch(r"(-[rc]|--requirement|--constraint)[ =]*(\S+)\s*", line):
            count = len(self.requirements)
            self.read_file(folder / found[2])
            if found[1] in ("-c", "--constraint"):
                self.constraints += self.requirements[count:]
                del self.requirements[count:]
        elif line.startswith("-"):
            self.options.append(line)
        elif found := re.fullmatch(r"(\.[^\[\s]*)(?:\[(.*)\])?\s*", line):
            name = self.read_package(self.root / found[1], set(re.findall(r"[\w.-]+", found[2] or "")))
            if name and (self.root / found[1]).resolve() != self.root.resolve():
                self.requirements.append(Requirement(name))
        elif re.match(r"[\w+]+://", line):
            command = ["uv", "pip", "compile", "-", "--no-deps", "--no-config", "--python", self.interpreter]
            found = re.search(r"#egg=([\w.-]+)", line)
            found = found or re.search(r"^([\w.-]+) @", run(command, folder, text=line)[1], re.M)
            found = found or re.search(r"/([\w.-]+?)(?:\.git|-\d[^/]*)?(?:@[^/]*)?/?$", line)
            self.requirements.append(Requirement(f"{found[1] if found else 'unnamed'} @ {line}"))
        elif line:
            try:
                self.requirements.append(Requirement(line))
            except InvalidRequirement as error:
                raise Unreadable(f"{line!r} is not a requirement") from error

    def add_conda(self, name: str, versions: str) -> None:
        if name == "python":
            self.python &= conda_range(versions)
        elif name in ("pytorch", "pytorch-gpu", "pytorch-cpu"):
            self.requirements.append(Requirement("torch" + conda_range(versions)))

    def read_conda(self) -> None:
        files = sorted(self.root.glob("environment.y*ml")) + sorted(self.root.glob("env*.y*ml"))
        section, pip_indent = "", None
        for line in text_of(files[0]).splitlines() if files else []:
            if key := re.match(r"(\w+):", line):
                section = key[1]
            item = re.match(r"(\s*)-\s+(.*?)\s*(?:\s#.*)?$", line)
            if section != "dependencies" or not item:
                continue
            value = item[2][1:-1] if item[2].startswith(("'", '"')) else item[2]
            if pip_indent is not None and len(item[1]) > pip_indent:
                self.add_line(value, self.root)
                continue
            pip_indent = len(item[1]) if value == "pip:" else None
            if conda := re.match(r"(?:\S+::)?([\w.-]+)(.*)", value):
                self.add_conda(conda[1], conda[2])

    def read_pixi(self) -> None:
        inside = toml_of(self.root / "pyproject.toml").get("tool", {}).get("pixi", {})
        pixi = toml_of(self.root / "pixi.toml") or inside
        for table in (pixi, pixi.get("target", {}).get("linux-64", {})):
            for name, value in table.get("dependencies", {}).items():
                self.add_conda(name, value if isinstance(value, str) else value.get("version", ""))
            self.add_table(table.get("pypi-dependencies", {}), self.root)


def applies(requirement: Requirement, python: str) -> bool:
    """Whether its marker holds on this machine for a late release of that series of Python."""
    environment = {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
    return requirement.marker is None or requirement.marker.evaluate(environment)


@functools.cache
def interpreter(series: str) -> str | None:
    status, out, _ = run(["uv", "python", "find", "--no-project", "--system", series], Path("/"))
    return None if status else out.strip()


def allows_python(allowed: SpecifierSet, series: str) -> bool:
    return any(f"{series}.{patch}" in allowed for patch in range(40))


def resolve(words: list[str], folder: Path, python: str, lines: list[str]) -> tuple[dict[str, str], str]:
    """Versions by name (empty for a URL or path), or uv's error."""
    found = interpreter(python)
    command = ["uv", "pip", "compile", "--no-header", "--no-annotate", "--color=never", *words]
    command += ["--python", found] if found else ["--python-version", python]
    status, out, err = run(command, folder, text="\n".join(lines))
    if status == TIMED_OUT:
        raise Unreadable(f"uv gave {err}")
    if status:
        return {}, err[max(0, err.find("error: ")) :] or "uv failed"
    pins = re.findall(r"^(\w[\w.-]*)(?:==(\S+)| @ )", out, re.M)
    return {canonicalize_name(name): version for name, version in pins}, ""


def resolve_plainly(declared: Declared, python: str) -> tuple[dict[str, str], str]:
    """What a user of uv alone would get."""
    wanted = [r for r in declared.requirements if canonicalize_name(r.name) not in declared.local]
    return resolve(declared.uv_input or ["-"], declared.root, python, [*declared.options, *map(str, wanted)])


def cuda_of(versions: dict[str, str]) -> tuple[int, int] | None:
    """The CUDA of the resolved torch, by its label or else by the runtime that came with it."""
    torch = versions.get("torch", "")
    if "+" in torch:
        label = re.search(r"\+cu(\d+)(\d)", torch)
        return (int(label[1]), int(label[2])) if label else None
    if torch and Version(torch) < Version("1.13"):
        return (10, 2)
    runtimes = [Version(v) for n, v in versions.items() if re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", n)]
    return (max(runtimes).major, max(runtimes).minor) if torch and runtimes else None


def unsuitable(cuda: tuple[int, int] | None, gpu: str, driver: str) -> str:
    if cuda is None:
        return "no CUDA build of torch"
    if int(driver.split(".")[0]) < OLDEST_DRIVER.get(cuda[0], 10**4):
        return f"CUDA {cuda[0]}.{cuda[1]} needs a newer driver"
    if cuda < OLDEST_CUDA[gpu] or (gpu == "V100" and cuda[0] > 12):
        return f"CUDA {cuda[0]}.{cuda[1]} has no code for the {gpu}"
    return ""


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    return "[" + ", ".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def resolve_pins(
    declared: Declared, wanted: list[Requirement], plan: Table, torch_index: str | None
) -> tuple[dict[str, str], list[str], str]:
    """Resolves exactly the planned versions: the result, the packages taken on trust, and uv's error."""
    python, folder = plan["python"], declared.root.parent
    packages: dict[str, Table] = {canonicalize_name(p["name"]): p for p in plan["packages"]}
    pins = {n: p["version"] for n, p in packages.items() if p["version"] and n not in declared.local}
    overrides = [Requirement(line) for line in declared.settings.get("override-dependencies", [])]
    # A plan must have torch, so an override that removes it, or what it needs, is set aside.
    overrides = [r for r in overrides if applies(r, python) or r.name not in (*TORCH_FAMILY, "triton")]
    urls = {n: p["url"] for n, p in packages.items() if p.get("url") and n not in TORCH_FAMILY}
    urls |= {canonicalize_name(r.name): r.url for r in [*wanted, *overrides] if r.url and applies(r, python)}
    urls = {n: url for n, url in urls.items() if n in packages and n not in declared.local}
    skipped = {*declared.settings.get("exclude-dependencies", []), *declared.local}
    stated = list(declared.settings.get("dependency-metadata", []))
    indexes = [i["url"] for i in declared.settings.get("index", []) if not i.get("explicit")]
    indexes += [m[1] for o in declared.options if (m := re.match(r"(?:-i|--[a-z-]*index-url)[ =]+(\S+)", o))]
    indexes = [url for url in indexes if not re.search(r"/(cu\d+|cpu)/?$", url) and answers(url)]
    links = [o for o in declared.options if re.match("-f|--find-links", o) and "torch_stable" not in o]
    builds = list(declared.settings.get("build-constraint-dependencies", []))
    trusted: list[str] = []
    while True:
        lines = [o for o in links if "://" in o and answers(re.split("[ =]+", o, maxsplit=1)[1])]
        for name in sorted({*pins, *urls} - skipped):
            extras = ",".join(e for r in wanted if canonicalize_name(r.name) == name for e in r.extras)
            lines.append(f"{name}[{extras}]" + (f" @ {urls[name]}" if name in urls else f"=={pins[name]}"))
        settings = {
            "override-dependencies": [str(r) for r in overrides if canonicalize_name(r.name) not in skipped],
            "exclude-dependencies": sorted(skipped),
            # An override would replace a pin, but cannot lift a constraint.
            "constraint-dependencies": [f"{n}=={v}" for n, v in pins.items() if n not in urls],
            "build-constraint-dependencies": builds,
            "dependency-metadata": stated,
            "index": [{"url": url} for url in [*filter(None, [torch_index]), *indexes]],
            "index-strategy": "unsafe-first-match",
        }
        (folder / "oracle.toml").write_text("".join(f"{k} = {as_toml(v)}\n" for k, v in settings.items()))
        versions, error = resolve(["-", "--config-file=oracle.toml"], folder, python, lines)
        failed = re.search(r"Failed to (?:download and build|download|build) `([\w.-]+)", error)
        name = canonicalize_name(failed[1]) if failed else ""
        if name not in packages or name in trusted:
            return versions, trusted, error
        if "pkg_resources" in error and "setuptools<81" not in builds:
            builds.append("setuptools<81")
            continue
        if name in urls and (NO_NETWORK.search(error) or NEEDS_CUDA.search(error)):
            skipped.add(name)
        elif name in pins and (NEEDS_CUDA.search(error) or packages[name].get("build_environment")):
            stated.append({"name": name, "version": pins[name], "requires-dist": []})
        else:
            return versions, trusted, error
        trusted.append(name)


@functools.cache
def answers(url: str) -> bool:
    try:
        urllib.request.urlopen(url, timeout=10).close()
    except urllib.error.HTTPError as error:
        return error.code == 404
    except (OSError, ValueError):
        return False
    return True


@functools.cache
def release_dates(name: str) -> dict[Version, date]:
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    request = urllib.request.Request(f"https://pypi.org/simple/{name}/", headers=accept)
    try:
        with urllib.request.urlopen(request, timeout=120) as answer:
            files = json.load(answer)["files"]
    except OSError as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            return {}
        raise Unreadable(f"PyPI gave no dates for {name}: {error}") from error
    dates: dict[Version, date] = {}
    for file in files:
        parse = parse_wheel_filename if file["filename"].endswith(".whl") else parse_sdist_filename
        if file.get("upload-time") and not file.get("yanked"):
            with contextlib.suppress(ValueError):
                version, day = parse(file["filename"])[1], date.fromisoformat(file["upload-time"][:10])
                dates[version] = min(day, dates.get(version, day))
    return dates


def is_stale(name: str, version: str, allowed: SpecifierSet, torch: str) -> bool:
    """Whether it is over two years older than both torch and the newest release in its range, and was no
    longer the newest when that torch came out."""
    if any(part.operator == "==" and "*" not in part.version for part in allowed):
        return False
    dates = release_dates(name)
    own = dates.get(Version(Version(version).public))
    torch_day = release_dates("torch").get(Version(Version(torch).public))
    newest = max((v for v in dates if not v.is_prerelease and v in allowed), default=None)
    if not (own and torch_day and newest):
        return False
    had_successor = any(
        v > Version(version) and day <= torch_day
        for v, day in dates.items()
        if v in allowed and not v.is_prerelease
    )
    return had_successor and (min(torch_day, dates[newest]) - own).days > 730
