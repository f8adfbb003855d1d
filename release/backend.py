"""The PEP 517 backend, by which pip and uv build gpuready with the machine's own compiler and libraries."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import archives

MOST_JOBS = 8  # Each takes about a gigabyte, and a login node's cores are shared.


class Need(NamedTuple):
    what: str
    apt: str
    dnf: str


def missing_tools() -> list[Need]:
    named = shlex.split(os.environ.get("CXX", ""))[:1]
    compiler = f"the C++ compiler that CXX names, {named[0]}" if named else "a C++ compiler"
    tools = {
        Need(compiler, "g++", "gcc-c++ libstdc++-static"): named or ["c++", "g++", "clang++"],
        Need("cmake", "cmake", "cmake"): ["cmake"],
        Need("make or ninja", "make", "make"): ["make", "ninja"],
    }
    return [need for need, programs in tools.items() if not any(map(shutil.which, programs))]


def missing_headers() -> list[Need]:
    """CMake has the last word on headers. This looks in its usual places, for when it cannot run."""
    prefixes = ["/usr", "/usr/local", *os.environ.get("CMAKE_PREFIX_PATH", "").split(":")]
    folders = [Path(prefix, "include") for prefix in prefixes if prefix]
    folders += [Path(folder) for folder in os.environ.get("CMAKE_INCLUDE_PATH", "").split(":") if folder]
    rows = (archives.TOP / "cmake/headers.txt").read_text("utf-8").splitlines()
    needs = [Need(*row.split()) for row in rows if row and not row.startswith("#")]
    return [need for need in needs if not any((folder / need.what).exists() for folder in folders)]


def require_tools() -> None:
    if sys.platform != "linux":
        sys.exit("gpuready runs only on Linux.")
    if missing_tools():
        needs = missing_tools() + missing_headers()
        sys.exit(
            "gpuready cannot be built without:\n"
            + "".join(f"  {need.what}\n" for need in needs)
            + "Install with one of:\n"
            + f"  sudo apt-get install {' '.join(need.apt for need in needs)}\n"
            + f"  sudo dnf install {' '.join(need.dnf for need in needs)}"
        )


def compile_program(folder: Path) -> Path:
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(min(len(os.sched_getaffinity(0)), MOST_JOBS))
    configure = ["-S", str(archives.TOP), "-B", str(folder), "-G", generator, "-DGPUREADY_UNIT_BYTES=1000000"]
    for arguments in ([*configure, "--log-level=WARNING"], ["--build", str(folder), "--parallel", jobs]):
        if subprocess.run(["cmake", *arguments]).returncode != 0:
            sys.exit("gpuready could not be built; the reason is above.")
    return folder / "gpuready"


def own_platform() -> str:
    return f"linux_{platform.machine()}"


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    for name, content in archives.info_files(own_platform()).items():
        path = Path(metadata_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return archives.INFO


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    require_tools()
    with tempfile.TemporaryDirectory(prefix="gpuready-build-") as folder:
        program = compile_program(Path(folder))
        shared = archives.shared_files(program)
        return archives.write_wheel(Path(wheel_directory), program, own_platform(), shared).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return archives.write_sdist(Path(sdist_directory)).name
