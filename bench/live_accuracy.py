"""Runs the cases of bench/live_jobs/ under `gpuready run` and torchrun, and scores the verdicts.

The Python that runs this needs torch and transformers.
"""

import argparse
import concurrent.futures
import http.server
import importlib
import inspect
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBS = Path(__file__).parent / "live_jobs"
FRAMEWORKS = ("ddp", "fsdp", "trainer")
ALARMS = (
    "job-hung",
    "input-starved",
    "rank-straggling",
    "loss-not-finite",
    "too-few-cpus",
    "ranks-left-running",
)


@dataclass
class Trial:
    name: str
    case: Any
    framework: str
    backend: str
    ranks: int
    target: int
    verdict: str = ""
    is_right: bool = False
    delay: float | None = None


def start_server(pause: int) -> str:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            time.sleep({"/mute": 3600, "/late": 0.08}.get(self.path, 0))
            pieces = 4 * pause if self.path == "/slow" else 0
            self.send_response(200)
            self.send_header("Content-Length", str(4096 * pieces))
            self.end_headers()
            for _ in range(pieces):
                self.wfile.write(bytes(4096))
                time.sleep(0.25)

        def log_message(self, *_: Any) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def plan(half: str) -> list[Trial]:
    """Frameworks, backends, sizes and ranks take turns."""
    sys.path.insert(0, str(JOBS))
    importlib.import_module(half)
    trials = []
    for i, (name, case) in enumerate(importlib.import_module("planting").CASES.items()):
        ranks = 3 if i % 5 == 4 else 2
        backend = case.backend or ("gloo", "nccl")[i % 2]
        trials.append(Trial(name, case, FRAMEWORKS[i % 3], backend, ranks, i // 2 % ranks))
    return trials


def score(trial: Trial, report: dict[str, Any]) -> None:
    alarms = [f for f in report["findings"] if f["id"] in ALARMS and f["severity"] != "note"]
    trial.verdict = "; ".join(
        f"{f['id']} {f['ranks']} line {(f['location'] or {}).get('line')}"
        for f in report["findings"]
        if f["id"] in (*ALARMS, "job-waiting")
    )
    if trial.case.cause is None:
        trial.is_right = not alarms and "succeeded" in report["verdict"]
        return
    source, start = inspect.getsourcelines(trial.case.function)
    file = inspect.getsourcefile(trial.case.function)
    # A rank that has ended is at no line.
    places = [{"file": file, "line": start + i} for i, text in enumerate(source) if text.endswith("# here\n")]
    trial.is_right = (
        [alarm["id"] for alarm in alarms] == [trial.case.cause]
        and (trial.case.on_all or alarms[0]["ranks"][:1] == [trial.target])
        and (not places or alarms[0]["location"] in places)
    )


def run_trial(trial: Trial, arguments: argparse.Namespace, server: str) -> None:
    flags = ["--no-check", "--json", "--on-hang", "stop"]
    flags += ["--hang-after", str(arguments.hang_after)] if arguments.hang_after else []
    seconds = 20 if trial.case.repeats else 6
    with tempfile.TemporaryDirectory() as folder:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        job = [arguments.half, trial.name, trial.framework, trial.backend, folder, server]
        command = [*launcher, f"--nproc-per-node={trial.ranks}", JOBS.resolve() / "train.py", *job]
        command += map(str, (trial.target, arguments.pause, seconds))
        process = subprocess.Popen(
            ["timeout", str(arguments.timeout), arguments.program, "run", *flags, "--", *command],
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if trial.backend == "gloo" else {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert process.stdout
        log, planted = "", None
        for line in process.stdout:
            log += line
            if "planted at " in line:
                planted = float(line.partition("planted at ")[2][:14])
            elif line.startswith("error [job-hung]") and planted:
                trial.delay = time.time() - planted
            elif line == "}\n" and '\n  "schema"' in log:
                break
        process.wait()
    (arguments.logs / f"{trial.name}.log").write_text(log)
    if '{\n  "schema"' in log:
        score(trial, json.loads(log[log.index('{\n  "schema"') :]))
    label = f"{trial.name} ({trial.framework}, {trial.backend}, rank {trial.target} of {trial.ranks})"
    delay = f" after {trial.delay:.0f} s" if trial.delay else ""
    print("right" if trial.is_right else "WRONG", f"{label}: {trial.verdict or 'nothing'}{delay}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("half", choices=["develop", "score"])
    parser.add_argument("--backend", choices=["gloo", "nccl"], help="only the trials that use it")
    parser.add_argument("--kind", choices=["hung", "slow", "healthy"], action="append")
    parser.add_argument("--only", action="append", metavar="CASE")
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--hang-after", type=int, help="by default, gpuready's own")
    parser.add_argument("--pause", type=int, default=60, help="of the healthy jobs, in seconds")
    parser.add_argument("--timeout", type=int, default=240)
    parser.add_argument("--logs", type=Path, default=Path("build/live-logs"))
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)

    def kind_of(trial: Trial) -> str:
        return {None: "healthy", "job-hung": "hung"}.get(trial.case.cause, "slow")

    trials = [
        trial
        for trial in plan(arguments.half)
        if arguments.backend in (None, trial.backend)
        and kind_of(trial) in (arguments.kind or [kind_of(trial)])
        and trial.name in (arguments.only or [trial.name])
    ]
    server = start_server(arguments.pause)
    with concurrent.futures.ThreadPoolExecutor(arguments.at_once) as pool:
        list(pool.map(lambda trial: run_trial(trial, arguments, server), trials))
    for kind in dict.fromkeys(map(kind_of, trials)):
        results = [trial.is_right for trial in trials if kind_of(trial) == kind]
        print(f"{kind}: {sum(results)} of {len(results)} right")
    if delays := [trial.delay for trial in trials if trial.delay]:
        print(f"a hang was told after {statistics.median(delays):.0f} s; at most {max(delays):.0f} s")


if __name__ == "__main__":
    main()
