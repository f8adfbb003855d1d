"""Times `plan --offline` on typed stacks, on checkouts and on growing requirement files."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

CASES = (
    "training-hub[cuda] --gpu A100:2 --driver 570.195.03",
    "megatron-core apex transformer-engine mamba-ssm --gpu GH200 --platform aarch64"
    " --driver 575.57.08 --toolkit 12.9",
    "megatron-deepspeed --gpu L40S --driver 560.35.05 --toolkit 12.6",
)
TARGET = ["--gpu", "H100", "--driver", "570.86.15"]
MOST_LINES = 10_000


def time_plan(gpuready: str, words: list[str], runs: int) -> tuple[float, int]:
    """The median in milliseconds, and the exit status."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run([gpuready, "plan", "--offline", *words], capture_output=True)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times), done.returncode


def time_good_plan(gpuready: str, words: list[str], runs: int) -> float:
    median, status = time_plan(gpuready, words, runs)
    if status != 0:
        raise SystemExit(f"status {status} from plan --offline {' '.join(words)}")
    return median


def time_checkouts(gpuready: str, folder: Path) -> None:
    results = {
        checkout.name: time_plan(gpuready, ["--dir", str(checkout), *TARGET], 11)
        for checkout in sorted(folder.iterdir())
    }
    for name, (median, status) in results.items():
        print(f"{median:6.0f} ms  status {status}  {name}")
    planned = [median for median, status in results.values() if status == 0]
    print(f"{len(planned)} planned: median {statistics.median(planned):.0f} ms, most {max(planned):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuready")
    parser.add_argument("--checkouts", type=Path, help="a folder with one project in each subfolder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            print(
                f"{time_good_plan(arguments.gpuready, [*case.split(), '--dir', scratch], 21):6.0f} ms  {case}"
            )
        for count in (1, MOST_LINES // 10, MOST_LINES // 2, MOST_LINES):
            lines = ["torch", *(f"package-{number}=={number}.0" for number in range(1, count))]
            Path(scratch, "requirements.txt").write_text("\n".join(lines))
            print(
                f"{time_good_plan(arguments.gpuready, ['--dir', scratch, *TARGET], 7):6.0f} ms  {count} lines"
            )
    if arguments.checkouts:
        time_checkouts(arguments.gpuready, arguments.checkouts)


if __name__ == "__main__":
    main()
