"""Times `gpuready check` beside its peers on one environment, and records what it reads and holds."""

import argparse
import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    requested_megabytes: float
    disk_megabytes: float


def measure(command: list[str]) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # The counters can be read only between the process's end and its reaping.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    seconds = time.perf_counter() - start
    counters = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
    return Run(
        seconds, usage.ru_maxrss / 1e3, int(counters["rchar"]) / 1e6, int(counters["read_bytes"]) / 1e6
    )


def evict(folder: Path) -> None:
    """Drops the folder's file contents from the page cache. Directory entries stay cached."""
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not path.is_symlink():
                descriptor = os.open(path, os.O_RDONLY)
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                os.close(descriptor)


# One process imports what `check` follows. An import that fails has still taken its time.
IMPORTER = """
import sys
for target in sys.argv[1:]:
    module, _, name = target.partition(":")
    try:
        exec(f"from {module} import {name}" if name else f"import {module}", {})
    except BaseException:
        pass
"""


def main_imports(gpuready: str, python: str) -> list[str]:
    snapshot = json.loads(subprocess.check_output([gpuready, "snapshot", "--python", python]))
    return [target for package in snapshot["environment"]["packages"] for target in package["main_imports"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="a virtual environment with torch")
    parser.add_argument("--gpuready", required=True)
    parser.add_argument("--env-doctor", help="the path of env-doctor, to time it too")
    parser.add_argument("--baseline", help="another build of gpuready, to time it too")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    python = str(options.environment / "bin/python")
    commands = {
        "gpuready check": [options.gpuready, "check", "--python", python],
        "gpuready check --no-cache": [options.gpuready, "check", "--python", python, "--no-cache"],
        "collect_env": [python, "-m", "torch.utils.collect_env"],
        "importing the same packages": [python, "-c", IMPORTER, *main_imports(options.gpuready, python)],
    }
    if options.baseline:
        commands["baseline check --no-cache"] = [options.baseline, "check", "--python", python, "--no-cache"]
    if options.env_doctor:
        commands["env-doctor check"] = [options.env_doctor, "check"]
    # Python's bytecode cache is part of an environment in use, so the peers get to write it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.sync()

    print("| Command | Warm, s | Cold, s | Requested, MB | From disk when cold, MB | Peak memory, MB |")
    print("|---|---|---|---|---|---|")
    for name, command in commands.items():
        measure(command)
        warm = [measure(command) for _ in range(options.runs)]
        evict(options.environment)
        cold = measure(command)
        print(
            f"| {name} | {statistics.median(run.seconds for run in warm):.3f} | {cold.seconds:.2f} "
            f"| {warm[0].requested_megabytes:.0f} | {cold.disk_megabytes:.0f} "
            f"| {max(run.peak_megabytes for run in warm):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
