"""Runs `gpuready check` on the job scripts, launch scripts and configs in folders, such as checkouts.

It lists each finding about them, for a person to judge. With --plant, it also makes one mistake at a time in
each script that had no finding, and counts those that are found. The changed copy lies beside the script
while it is checked.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CAUSES = ("launch-mismatch", "script-error", "config-conflict")
LAUNCHER = r"(?:torchrun|accelerate launch|deepspeed |torch\.distributed\.(?:run|launch))"
DIRECTIVE = re.compile(r"^#(SBATCH|PBS|\$ -)", re.M)
SETTING = re.compile(r'"(zero_optimization|train_micro_batch_size_per_gpu)"|^distributed_type:', re.M)
SEVERAL_NODES = r"^#SBATCH +(?:--nodes[= ]|-N ?)(?:[2-9]|\d\d)"
GPUS = r"^(#SBATCH +(?:--gres[= ]gpu:(?:\w+:)?|--gpus-per-node[= ]))[2-8]\b"

# Each mistake: the patterns that a script must have, then a pattern and its replacement.
MISTAKES: dict[str, tuple[list[str], str, str]] = {
    "variable in a directive": ([], r"^(#SBATCH +--nodes=|#PBS -l select=)\d+", r"\1$NODES"),
    "command before the directives": ([], r"^(#SBATCH|#PBS)", r"set -e\n\1"),
    "misspelt directive": ([], r"^#SBATCH --ntasks-per-node", "#SBATCH --ntask-per-node"),
    "spaces around =": ([], r"^#SBATCH --time=", "#SBATCH --time = "),
    "too few GPUs": ([LAUNCHER], GPUS, r"\g<1>1"),
    "one launcher for each GPU": ([LAUNCHER, "srun"], r"^(#SBATCH +--ntasks-per-node[= ])1\b", r"\g<1>4"),
    "no srun": ([LAUNCHER, SEVERAL_NODES], r"^srun\b.*?(?=bash -c|torchrun)(?!.*hostname)", ""),
    "rank expanded early": (
        [LAUNCHER, SEVERAL_NODES, r"\A(?![\s\S]*c10d)"],
        r"(rank[= ])\\(\$\{?SLURM_(?:PROC|NODE)ID)",
        r"\1\2",
    ),
    "meeting on localhost": (
        [LAUNCHER, SEVERAL_NODES, r"\$\{?MASTER_ADDR"],
        r"^((?:export )?MASTER_ADDR=).*",
        r"\1localhost",
    ),
    "assignment after srun": ([], r"^srun (?=python|torchrun|bash)", "srun DEBUG=1 "),
    "lost backslash": ([], rf"^([^#\n\"']*{LAUNCHER}[^\n\"']*) \\\n(?= *--)", r"\1\n"),
    "no srun before Python": ([SEVERAL_NODES], r"^srun\b.*?(?=python)", ""),
    "one node fewer": ([LAUNCHER, r"(NNODES=|--nnodes[= ])\d"], SEVERAL_NODES, "#SBATCH --nodes=1"),
    "more nodes": ([], r"^(#SBATCH +(?:--nodes[= ]|-N ?))1\b", r"\g<1>2"),
    "more tasks than GPUs": ([GPUS, "srun"], r"^(#SBATCH +--ntasks-per-node[= ])[2-8]\b", r"\g<1>16"),
    "one task for all GPUs": ([GPUS, "srun"], r"^(#SBATCH +--ntasks-per-node[= ])[2-8]\b", r"\g<1>1"),
    "more PBS nodes": ([], r"^(#PBS -l select=)1\b", r"\g<1>2"),
    "no mpirun": ([DIRECTIVE.pattern], r"^mpi(?:run|exec)\b(?:.*\\\n)*?.*?(?=python|torchrun)", ""),
    "port too high": ([DIRECTIVE.pattern], r"^((?:export )?MASTER_PORT=)\d+", r"\g<1>129500"),
    "address not exported": ([SEVERAL_NODES, rf"\A(?![\s\S]*{LAUNCHER})"], r"^export (MASTER_ADDR=)", r"\1"),
    "misspelt variable": ([], r"^(\w*(?:GPUS|BATCH_SIZE|CONFIG)\w*)\w=", r"\1="),
    "misspelt Slurm variable": (["#SBATCH"], r"^([^#\n]*\$\{?SLURM_)(NODE|PROC)ID", r"\1\2_ID"),
    "space after =": ([], r"^(\w+=)(\d+)$", r"\1 \2"),
    "both precisions": ([], r"^( +)--bf16( True)? ", r"\1--bf16\2 --fp16\2 "),
    "odd tensor parallelism": (
        ["micro-batch-size"],
        r"^((?:TP|TP_SIZE|TENSOR_PARALLEL_SIZE)=)\d+",
        r"\g<1>7",
    ),
    "odd global batch": (["micro-batch-size"], r"^(GLOBAL_BATCH_SIZE=)\d+", r"\g<1>1001"),
}


def candidates(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if not path.is_file() or path.stat().st_size > 1 << 20 or ".git" in path.parts:
            continue
        text = path.read_text(errors="replace")
        is_shell = path.suffix in (".sh", ".slurm", ".sbatch", ".pbs") or text.startswith("#!/bin/bash")
        if path.suffix in (".json", ".yaml", ".yml"):
            if SETTING.search(text):
                yield path
        elif is_shell and (DIRECTIVE.search(text) or re.search(LAUNCHER, text)):
            yield path


def findings_of(program: str, path: Path, folder: Path) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [program, "check", "--json", "--gpu", "H100", "--root", home, path],
            cwd=folder,
            env={"PATH": os.path.join(home, "none"), "HOME": home},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode not in (0, 1):
        return [{"id": "refused", "severity": "refused", "summary": done.stderr.strip(), "location": None}]
    findings = json.loads(done.stdout)["findings"]
    return [finding for finding in findings if finding["id"] in CAUSES or finding["location"]]


def plant(program: str, path: Path, folder: Path) -> Iterator[tuple[str, bool]]:
    text = path.read_text(errors="replace")
    live = re.sub(r"^\s*#(?!SBATCH).*", "", text, flags=re.M)
    for name, (needed, pattern, replacement) in MISTAKES.items():
        changed, count = re.subn(pattern, replacement, text, count=1, flags=re.M)
        if count and all(re.search(each, live, re.M) for each in needed):
            with tempfile.NamedTemporaryFile("w", dir=path.parent, suffix=path.name) as copy:
                copy.write(changed)
                copy.flush()
                findings = findings_of(program, Path(copy.name), folder)
            yield name, any(finding["id"] in CAUSES for finding in findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--program", default="build/gpuready")
    parser.add_argument(
        "--plant", type=int, default=0, metavar="N", help="in at most N scripts of each folder"
    )
    options = parser.parse_args()
    program = os.path.abspath(options.program)
    totals: Counter[str] = Counter()
    planted: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for folder in map(Path.resolve, options.folders):
        clean = []
        for path in candidates(folder):
            findings = findings_of(program, path, folder)
            totals["files"] += 1
            totals.update({f"with {finding['severity']}" for finding in findings})
            for finding in findings:
                place = finding["location"] or {"file": path, "line": 1}
                print(f"{finding['severity']}\t{place['file']}:{place['line']}\t{finding['summary']}\t{path}")
            if not any(finding["id"] in CAUSES for finding in findings):
                clean.append(path)
        for path in random.Random(1).sample(clean, min(options.plant, len(clean))):
            for name, is_found in plant(program, path, folder):
                planted[name] += 1
                found[name] += is_found
                if not is_found:
                    print(f"missed\t{path}\t{name}")
    print(", ".join(f"{count} {name}" for name, count in sorted(totals.items())))
    for name, count in planted.items():
        print(f"{name}: {found[name]} of {count} found")
    if planted:
        print(f"all mistakes: {found.total()} of {planted.total()} found")


if __name__ == "__main__":
    main()
