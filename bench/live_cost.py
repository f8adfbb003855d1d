"""What watching a job's ranks costs: the time for a stack beside py-spy's, and CPU and memory over time."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from monitor_cost import cpu_seconds, family

# It stays in motion, 40 calls deep, with torch's libraries mapped if torch is installed.
DEEP = """
import importlib.util, time
if importlib.util.find_spec("torch"):
    import torch
def descend(depth):
    if depth:
        return descend(depth - 1)
    print(flush=True)
    while True:
        time.sleep(0.002)
descend(38)
"""
# Eight ranks that keep coming to new functions, files and lines, and print a loss 200 times a second.
RESTLESS = """
import itertools, os, subprocess, sys, time
if "RANK" not in os.environ:
    ranks = [subprocess.Popen(sys.orig_argv, env={**os.environ, "RANK": str(rank)}) for rank in range(8)]
    sys.exit(max(rank.wait() for rank in ranks))
end = time.time() + int(sys.argv[1])
for step in itertools.takewhile(lambda _: time.time() < end, itertools.count()):
    code = "\\n" * (step % 5000) + f"def f{step}():\\n    time.sleep(0.04)\\nf{step}()"
    exec(compile(code, f"/absent/{step}.py", "exec"), {"time": time})
    print(f"step {step} loss {1 / (step + 1)}", flush=True)
"""


def milliseconds(command: list[str]) -> float:
    times = []
    for _ in range(30):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def stacks(program: str, py_spy: str) -> None:
    with subprocess.Popen([sys.executable, "-c", DEEP], stdout=subprocess.PIPE) as rank:
        assert rank.stdout
        rank.stdout.readline()
        pid = str(rank.pid)
        report = json.loads(subprocess.run([program, "inspect", "--json", pid], capture_output=True).stdout)
        depth = len(report["ranks"][0]["stack"])
        print(f"{1000 * report['seconds_for_stack']:.3f} ms: one sample of a watched rank, {depth} frames")
        for command in (
            [program, "inspect", "--stacks", pid],
            [py_spy, "dump", "--pid", pid],
            [py_spy, "dump", "--nonblocking", "--pid", pid],
        ):
            print(f"{milliseconds(command):.1f} ms: {' '.join(command)}")
        rank.kill()


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def memory(program: str, seconds: int) -> None:
    command = [program, "run", "--no-check", "--", sys.executable, "-c", RESTLESS, str(seconds + 5)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        sink = subprocess.Popen(["cat"], stdin=run.stdout, stdout=subprocess.DEVNULL)
        used = 0.0
        for part in range(1, 11):
            time.sleep(seconds / 10)
            observer = next(pid for pid, name in family(run.pid).items() if name == "job-observer")
            before, used = used, cpu_seconds(observer)
            share = 100 * (used - before) / (seconds / 10)
            print(
                f"{part * seconds // 10} s: {resident_mib(observer):.1f} MiB, {share:.1f}% of a core",
                flush=True,
            )
        sink.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("part", choices=["stacks", "memory"])
    parser.add_argument("--py-spy", default="py-spy")
    parser.add_argument("--seconds", type=int, default=1800)
    arguments = parser.parse_args()
    if arguments.part == "stacks":
        stacks(arguments.program, arguments.py_spy)
    else:
        memory(arguments.program, arguments.seconds)


if __name__ == "__main__":
    main()
