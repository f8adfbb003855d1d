"""Compares what `check` believes of a script with what real bash and a real Slurm do with it."""

import os
import re
import socket
import subprocess

import pytest

from support.environments import write
from support.fake_cuda import without_network
from support.job_scripts import FAILING, HEALTHY, IGNORED, MISTAKES, REFUSED, SHELL_PROGRAMS, slurm


def believed(gpuready, script, name="NCCL_DEBUGG"):
    """The value that `check` expects a misspelt NCCL variable to have, which it quotes as evidence."""
    finding = gpuready("check", "--json", script).finding("nccl-setting-ignored")
    return re.fullmatch(rf"{name}=(.*), set in .*", finding["evidence"][0], re.S)[1]


@pytest.mark.parametrize("program", SHELL_PROGRAMS)
def test_values_are_those_of_bash(gpuready, tmp_path, program):
    # Angle brackets would look like a placeholder.
    ending = '\nexport NCCL_DEBUGG="${r//[<>]/|}"\nprintf %s "$NCCL_DEBUGG"\n'
    script = write(tmp_path / "program.sh", program + ending)
    real = subprocess.run(["bash", script], capture_output=True, text=True, check=True)
    assert believed(gpuready, script) == real.stdout


@pytest.mark.parametrize("program", SHELL_PROGRAMS)
def test_syntax_errors_are_those_of_bash(gpuready, tmp_path, program):
    cuts = [write(tmp_path / f"{end}.sh", program[:end] + "\n") for end in range(3, len(program), 7)]
    findings = gpuready("check", "--json", *cuts).json["findings"]
    reported = {each["location"]["file"] for each in findings if "syntax error" in each["summary"]}
    for cut in cuts:
        real = subprocess.run(["bash", "-n", cut], capture_output=True, text=True)
        is_refused = real.returncode != 0 or any("warning" not in line for line in real.stderr.splitlines())
        assert (str(cut) in reported) == is_refused, cut.read_text()


SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
GresTypes=gpu
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=16 RealMemory=100000 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
"""
# Submits each job-*.sh, and keeps sbatch's status and the job's output and status.
SUBMIT_ALL = """
slurmctld -D >/dev/null 2>&1 & daemons=$!
for node in n1 n2; do slurmd -D -N $node >/dev/null 2>&1 & daemons="$daemons $!"; done
timeout 100 srun --nodes 2 true
for job in job-*.sh; do
  sbatch --parsable --output=$job.out $job >$job.id 2>/dev/null || continue
  for try in $(seq 300); do [ -n "$(squeue -h)" ] || break; sleep 0.2; done
  scontrol show job "$(cat $job.id)" >$job.state
done
kill -KILL $daemons
"""
# What torchrun would be given, on which node.
LAUNCHER = '#!/bin/sh\necho "started $SLURMD_NODENAME $*"\n'
LAUNCHES = {
    "no srun": ["n1"],
    "launcher for each GPU": ["n1"] * 4 + ["n2"] * 4,
    "too few nodes": ["n1"],
    "independent copies": ["n1", "n2"],
}
ARGUMENTS = {
    "early rank": ["--node-rank 0 ", "--node-rank 0 "],
    "node list": ["n[1-2]:29500", "n[1-2]:29500"],
    "unexported address": ["--rdzv-endpoint :29500", "--rdzv-endpoint :29500"],
    "Slurm's unset variable": ["--nproc-per-node= "],
    "Slurm's misspelt variable": ["--node-rank t.py", "--node-rank t.py"],
    "escaped rank": ["--master-addr n1 --node-rank 0 ", "--master-addr n1 --node-rank 1 "],
    "a step for each node": ["--node-rank 0 ", "--node-rank 1 "],
}
VARIABLES = slurm(
    "hosts=($(scontrol show hostnames))\n"
    "export NCCL_DEBUGG=$SLURM_NNODES.$SLURM_NTASKS.$SLURM_NTASKS_PER_NODE.$SLURM_GPUS_ON_NODE"
    ".$SLURM_GPUS_PER_NODE.$SLURM_GPUS.$SLURM_PROCID.$SLURM_NODEID.${#hosts[@]}\n"
    "echo $NCCL_DEBUGG",
    tasks="--ntasks-per-node=2",
)
OTHERS = {
    "variables": VARIABLES,
    "exclusive": slurm("echo $SLURM_GPUS_ON_NODE", 1, "--exclusive", "--gres=gpu:1"),
    "own path": slurm('dirname "$0"'),
    "background": slurm("(sleep 5; echo finished) &\necho started"),
}


class Submitted:
    def __init__(self, script):
        def text(suffix):
            path = script.with_name(script.name + suffix)
            return path.read_text() if path.exists() else ""

        self.script, self.is_accepted = script, bool(text(".id"))
        self.out, self.state = text(".out"), text(".state")
        self.launches = sorted(line for line in self.out.splitlines() if line.startswith("started "))


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    prefix = without_network("slurmctld", "slurmd", "sbatch")
    # The daemons' socket paths must be short.
    folder = tmp_path_factory.mktemp("j")
    texts = {**HEALTHY, **{name: case.text for name, case in MISTAKES.items()}, **OTHERS}
    names = [
        *REFUSED,
        *IGNORED,
        *FAILING,
        *LAUNCHES,
        *ARGUMENTS,
        *OTHERS,
        "abbreviations",
        "disabled directives",
    ]
    scripts = {name: write(folder / f"job-{n}.sh", texts[name].encode()) for n, name in enumerate(names)}
    for gpu in range(4):
        write(folder / f"gpu{gpu}", "")
    write(folder / "gres.conf", f"Name=gpu File={folder}/gpu[0-3]\n")
    write(folder / "bin/torchrun", LAUNCHER).chmod(0o755)
    settings = SETTINGS.format(folder=folder, host=socket.gethostname().split(".")[0])
    variables = {
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
        "SLURM_CONF": write(folder / "slurm.conf", settings),
    }
    subprocess.run([*prefix, "sh", "-c", SUBMIT_ALL], cwd=folder, env=variables, timeout=900, check=True)
    return {name: Submitted(script) for name, script in scripts.items()}


def test_slurm_agrees(submitted, gpuready):
    """One test, so that parallel workers do not each start a cluster."""
    assert [name for name in REFUSED if submitted[name].is_accepted] == []
    assert [name for name in IGNORED if "NumNodes=1 " not in submitted[name].state] == []
    assert [name for name in FAILING if "JobState=FAILED" not in submitted[name].state] == []
    for name in ("abbreviations", "disabled directives"):
        assert "JobState=COMPLETED" in submitted[name].state
    for name, nodes in LAUNCHES.items():
        assert [line.split()[1] for line in submitted[name].launches] == nodes, name
    for name, parts in ARGUMENTS.items():
        assert all(part in line for part, line in zip(parts, submitted[name].launches, strict=True)), name
    assert believed(gpuready, submitted["variables"].script) == submitted["variables"].out.strip()
    assert submitted["exclusive"].out == "4\n"
    assert "/job0" in submitted["own path"].out
    assert submitted["background"].out == "started\n"
