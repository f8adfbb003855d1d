"""Scores `gpuready fix` on broken environments, beside two usual cures. The real import is the oracle.

FOLDER is one that environments.py has filled. Each cure works on a copy made of hard links. Results are
appended to a file of JSON lines, and cases that it already has are not run again.
"""

import argparse
import filecmp
import functools
import json
import os
import shutil
import stat
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from environments import SETS, home_of, prefix_of, read_cases
from skew_accuracy import real_failures

Result = dict[str, Any]
TARGET = ["--gpu", "H100", "--driver", "580.65.06"]


def timed(*command: str | Path) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.monotonic()
    process = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    return process, time.monotonic() - start


def are_equal(one: Path, other: Path) -> bool:
    """In names, kinds, permissions, link targets, times of files, and content."""
    a, b = one.lstat(), other.lstat()
    if a.st_mode != b.st_mode:
        return False
    if stat.S_ISLNK(a.st_mode):
        return one.readlink() == other.readlink()
    if stat.S_ISDIR(a.st_mode):
        names = sorted(path.name for path in one.iterdir())
        if names != sorted(path.name for path in other.iterdir()):
            return False
        return all(are_equal(one / name, other / name) for name in names)
    return a.st_mtime_ns == b.st_mtime_ns and (a.st_ino == b.st_ino or filecmp.cmp(one, other, shallow=False))


def wheels_in(environment: Path) -> set[tuple[str, str, str]]:
    found = distributions(path=[str(path) for path in environment.glob("lib/python3*/site-packages")])
    return {
        (each.name, each.version, (each.read_text("WHEEL") or "").split("Tag: ")[-1].split("\n")[0])
        for each in found
    }


@functools.cache
def wheel_size(name: str, version: str, tag: str) -> int:
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(
        urllib.request.Request(f"https://pypi.org/simple/{name}/", headers=accept)
    ) as page:
        files = [file for file in json.load(page)["files"] if f"-{version}-" in file["filename"]]
    sizes = [file["size"] for file in files if all(part in file["filename"] for part in tag.split("-"))]
    return int(sizes[0]) if sizes else 0


def with_fix(case: dict[str, str], environment: Path, options: argparse.Namespace) -> Result:
    command = [options.gpuready, "fix", "--json", "--python", environment, *TARGET]
    timed(*command, "--dry-run")
    _, choosing_seconds = timed(*command, "--dry-run", "--no-cache")
    process, seconds = timed(*command, "--yes")
    repair = json.loads(process.stdout or "{}").get("repair", {"changes": []})
    result = {
        "status": process.returncode,
        "choosing_seconds": choosing_seconds,
        "seconds": seconds,
        "attempts": process.stderr.count("\nChanging "),
        "bytes": sum(change["download_bytes"] or 0 for change in repair["changes"]),
        "changes": [f"{change['name']} {change['from']} {change['to']}" for change in repair["changes"]],
        "failures": real_failures(environment),
    }
    if case["kind"] == "uv-project":
        lock = timed(options.uv, "lock", "--check", "--project", environment.parent)[0]
        sync = timed(options.uv, "sync", "--check", "--inexact", "--project", environment.parent)[0]
        result["lock_agrees"] = lock.returncode == sync.returncode == 0
    timed(*command, "--undo")
    return result


def with_uv(environment: Path, options: argparse.Namespace, *arguments: str) -> Result:
    before = wheels_in(environment)
    process, seconds = timed(options.uv, "pip", "install", "--python", environment, *arguments)
    new = wheels_in(environment) - before
    return {
        "seconds": seconds,
        "bytes": sum(wheel_size(*wheel) for wheel in new),
        "changes": sorted(f"{name} {version}" for name, version, _ in new),
        "failures": real_failures(environment) if process.returncode == 0 else {"uv": process.stderr[-200:]},
    }


def with_upgrade(case: dict[str, str], environment: Path, options: argparse.Namespace) -> Result:
    names = case["failing"].split()
    return with_uv(environment, options, *names, *(f"--upgrade-package={name}" for name in names))


def with_reinstall(case: dict[str, str], environment: Path, options: argparse.Namespace) -> Result:
    timed(options.uv, "venv", "--clear", "--python", (environment / "bin/python").resolve(), environment)
    return with_uv(environment, options, *case["requested"].split())


CURES: dict[str, Callable[[dict[str, str], Path, argparse.Namespace], Result]] = {
    "fix": with_fix,
    "upgrade": with_upgrade,
    "reinstall": with_reinstall,
}


def run_case(case: dict[str, str], cure: str, options: argparse.Namespace) -> Result:
    top = home_of(case, options.folder)
    copy = options.folder.absolute() / f"{cure}-{case['name']}"
    shutil.rmtree(copy, ignore_errors=True)
    subprocess.run(["cp", "-al", top, copy], check=True)
    # These are rewritten in place, which would reach the original through a hard link.
    for name in ("conda-meta/history", "pyproject.toml", "uv.lock"):
        if (copy / name).exists():
            (copy / name).unlink()
            shutil.copy2(top / name, copy / name)
    before = real_failures(prefix_of(case["kind"], copy))
    result = CURES[cure](case, prefix_of(case["kind"], copy), options)
    result.update(name=case["name"], kind=case["kind"], cure=cure, was_broken=bool(before))
    # A statement is reached only when the package's top level imports.
    result["worse"] = any(
        f"import {each.split()[1]}" not in before for each in set(result["failures"]) - set(before)
    )
    if cure == "fix":
        result["undo_exact"] = are_equal(top, copy)
    shutil.rmtree(copy)
    return result


def summarize(results: list[Result]) -> None:
    for cure in CURES:
        rows = [row for row in results if row["cure"] == cure and row["was_broken"]]
        if not rows:
            continue
        print(
            f"{cure}: {sum(not row['failures'] for row in rows)} of {len(rows)} repaired,",
            f"{sum(row['worse'] for row in rows)} worse; medians:",
            f"{statistics.median(len(row['changes']) for row in rows)} packages,",
            f"{statistics.median(row['seconds'] for row in rows):.1f} s,",
            f"{statistics.median(row['bytes'] for row in rows) / 1e6:.1f} MB;",
            f"{sum(row['bytes'] for row in rows) / 1e6:.0f} MB in all",
        )
    rows = [row for row in results if row["cure"] == "fix"]
    times = sorted(row["choosing_seconds"] for row in rows if row["was_broken"])
    if times:
        print(
            f"choosing: median {statistics.median(times):.1f} s, {sum(t < 10 for t in times)} under 10 s,",
            end=" ",
        )
        print(
            f"slowest {times[-1]:.1f} s; {sum(row['undo_exact'] for row in rows)} of {len(rows)} undos exact"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("results", type=Path)
    parser.add_argument("--gpuready", required=True)
    parser.add_argument("--uv", default="uv")
    parser.add_argument("--cures", nargs="+", choices=CURES, default=list(CURES))
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="healthy ones too (default: all broken ones)"
    )
    options = parser.parse_args()
    options.results.touch()
    results = [json.loads(line) for line in options.results.read_text().splitlines()]
    # Otherwise the oracle's own imports would write into the environments.
    os.environ["NUMBA_CACHE_DIR"] = str(options.folder.absolute() / "numba")
    for case in read_cases(options.set):
        for cure in options.cures:
            is_wanted = case["name"] in options.only if options.only else case["state"] == "broken"
            is_done = any((row["name"], row["cure"]) == (case["name"], cure) for row in results)
            if is_wanted and not is_done and (cure == "fix" or case["kind"] in ("uv", "pip")):
                results.append(run_case(case, cure, options))
                with options.results.open("a") as file:
                    print(json.dumps(results[-1]), file=file)
    summarize(results)


if __name__ == "__main__":
    main()
