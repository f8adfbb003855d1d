"""Times a first `setup` of a checkout beside uv's own installation of the same project, plus the imports.

Each turn starts from a fresh copy. uv gets the pyproject.toml that setup wrote, and the checkout's own lock
if it has one. The time of the imports is that of setup's import processes. Needs uv on PATH.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path


def time_setup(command: list[str], folder: Path, variables: dict[str, str]) -> tuple[float, float]:
    """The whole time, and that of the imports."""
    start = time.perf_counter()
    imports_start = None
    said = []
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or []:
            said.append(line)
            imports_start = time.perf_counter() if line.startswith("Importing ") else imports_start
    if process.returncode != 0 or imports_start is None:
        raise SystemExit("setup failed:\n" + "".join(said))
    end = time.perf_counter()
    return end - start, end - imports_start


def time_uv(project: Path, environment: Path, variables: dict[str, str], python: Path) -> float:
    start = time.perf_counter()
    command = ["uv", "sync", "--quiet", "--python", str(python)]
    subprocess.run(
        command, cwd=project, env=variables | {"UV_PROJECT_ENVIRONMENT": str(environment)}, check=True
    )
    return time.perf_counter() - start


def one_turn(arguments: argparse.Namespace, flags: list[str], scratch: Path) -> tuple[float, float, float]:
    variables = dict(os.environ)
    if arguments.cold:
        variables["UV_CACHE_DIR"] = str(scratch / "cache")
    copy = scratch / arguments.checkout.name
    shutil.copytree(arguments.checkout, copy, symlinks=True)
    whole, imports = time_setup([arguments.gpuready, "setup", "--yes", *flags], copy, variables)
    project = copy / ".gpuready" if (copy / ".gpuready").exists() else copy
    python = (copy / ".venv/bin/python").resolve()
    written = (project / "pyproject.toml").read_bytes()
    shutil.rmtree(scratch)
    shutil.copytree(arguments.checkout, copy, symlinks=True)
    project.mkdir(exist_ok=True)
    (project / "pyproject.toml").write_bytes(written)
    return whole, time_uv(project, copy / ".venv", variables, python), imports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to setup.")
    parser.add_argument("gpuready", type=os.path.abspath)
    parser.add_argument("checkout", type=lambda name: Path(name).resolve())
    parser.add_argument("--cold", action="store_true", help="start each installation with an empty uv cache")
    parser.add_argument("--turns", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    added = []
    for _ in range(arguments.turns):
        with tempfile.TemporaryDirectory() as scratch:
            whole, uv, imports = one_turn(arguments, flags, Path(scratch))
        added.append(whole / (uv + imports) - 1)
        print(f"setup {whole:.1f} s; uv {uv:.1f} s and imports {imports:.1f} s; {added[-1]:+.1%}", flush=True)
    print(f"median {statistics.median(added):+.1%}")


if __name__ == "__main__":
    main()
