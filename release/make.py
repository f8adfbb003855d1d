"""Fills dist/ with the portable programs, wheels and source archive, or fails and leaves it alone."""

import argparse
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import archives
import portability
import toolchain

BUILDS = archives.TOP / "build/release"
DIST = archives.TOP / "dist"


def run(*words: str | Path) -> None:
    # The compiler's flags and search paths are the release's own, whatever the shell has loaded.
    foreign = ("CXXFLAGS", "LDFLAGS", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH")
    subprocess.run(words, check=True, env={k: v for k, v in os.environ.items() if k not in foreign})


def compile_for(processor: str, target: str) -> Path:
    folder, programs = BUILDS / processor, toolchain.HOST / "bin"
    print(f"Compiling for {processor}", file=sys.stderr)
    settings = {
        "CMAKE_TOOLCHAIN_FILE": archives.TOP / "cmake/portable.cmake",
        "CMAKE_MAKE_PROGRAM": programs / "ninja",
        "CMAKE_BUILD_TYPE": "Release",
        "GPUREADY_UNIT_BYTES": "1000000",
        "GPUREADY_TESTS": "ON",
        "TOOLCHAIN": toolchain.FOLDER,
        "PROCESSOR": processor,
    }
    options = ["-GNinja", "--log-level=WARNING", *(f"-D{name}={value}" for name, value in settings.items())]
    # CMake keeps the flags that it first saw, and --fresh would also throw away what is compiled.
    (folder / "CMakeCache.txt").unlink(missing_ok=True)
    run(programs / "cmake", "-S", archives.TOP, "-B", folder, *options)
    run(programs / "ninja", "-C", folder, "-j", str(len(os.sched_getaffinity(0))), target)
    return folder / "gpuready"


def portable_program(processor: str, target: str, folder: Path) -> Path:
    program = folder / f"gpuready-{processor}"
    run(toolchain.tool(processor, "strip"), "-o", program, compile_for(processor, target))
    if faults := portability.faults(program, processor, str(toolchain.tool(processor, "readelf"))):
        sys.exit(f"{program.name} is not portable: {'; '.join(faults)}")
    return program


def audit(wheel: Path, processor: str) -> None:
    """A second opinion on the wheel's tag."""
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel])
    tag = json.loads(report)["overall_tag"]
    kind, *numbers, machine = tag.split("_", 3)
    if kind != "manylinux" or machine != processor or tuple(map(int, numbers)) > portability.GLIBC:
        sys.exit(f"auditwheel holds {wheel.name} to be {tag}")


def fill(folder: Path, target: str) -> None:
    programs = {name: portable_program(name, target, folder) for name in portability.PROCESSORS}
    shared = archives.shared_files(programs["x86_64"])
    packages = [archives.write_sdist(folder)]
    for processor, program in programs.items():
        tag = "manylinux_{}_{}_{}".format(*portability.GLIBC, processor)
        packages.append(archives.write_wheel(folder, program, tag, shared, toolchain.NOTICES))
        audit(packages[-1], processor)
    run(sys.executable, "-m", "twine", "--no-color", "check", "--strict", *packages)
    shutil.copy(archives.TOP / "LICENSE", folder)
    shutil.copy(toolchain.NOTICES, folder)
    sums = [f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in sorted(folder.iterdir())]
    (folder / "SHA256SUMS").write_text("".join(sums))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev release", description=__doc__)
    parser.add_argument("--with-tests", action="store_true", help="also compile the unit tests and the fakes")
    target = "all" if parser.parse_args().with_tests else "gpuready"
    if platform.machine() != "x86_64":
        sys.exit("A release is made on an x86_64 machine, for both processors.")
    try:
        toolchain.prepare()
        with tempfile.TemporaryDirectory() as staged:
            fill(Path(staged), target)
            DIST.mkdir(exist_ok=True)
            for earlier in DIST.glob("gpuready-*"):
                earlier.unlink()
            for file in sorted(Path(staged).iterdir()):
                print(f"{file.stat().st_size:>12,}  dist/{file.name}")
                shutil.move(file, DIST / file.name)
    except subprocess.CalledProcessError as error:
        sys.exit(f"No release was made, because this failed: {shlex.join(map(str, error.cmd))}")


if __name__ == "__main__":
    main()
