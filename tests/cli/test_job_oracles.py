"""Compares what `check` believes of a script with what real bash, Slurm and Open MPI do with it."""

import re
import subprocess

import pytest

from support.environments import write
from support.job_mistakes import FOUR, HEALTHY, MISTAKES
from support.job_scripts import FAILING, IGNORED, REFUSED, SHELL_PROGRAMS, directive, slurm
from support.slurm_cluster import run_jobs, running_cluster

TEXTS = HEALTHY | {name: case.text for name, case in MISTAKES.items()}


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


# How Slurm reads the directives, as `scontrol show job` tells.
READINGS = {
    **dict.fromkeys(IGNORED, "NumNodes=1"),
    "disabled directives": "NumNodes=1",
    "repeated": "NumNodes=1",
    "no directive for nodes": "NumNodes=1",
    "variable in a name": "JobName=$NAME",
    "home sign": "/~/log",
    "minutes for hours": "TimeLimit=00:48:00",
    "memory without a unit": "MinMemoryNode=64M",
    "GPU without a count": "gpu:a100",
}
# How often the launcher or Python starts on each node.
LAUNCHES = {
    "no srun": [1],
    "launcher for each GPU": [4, 4],
    "too few nodes": [1],
    "independent copies": [1, 1],
    "few tasks": [1],
    "more tasks than GPUs": [8],
    "a loop without a starter": [2],
}
ARGUMENTS = {
    "early rank": ["--node-rank 0 ", "--node-rank 0 "],
    "node list": ["n[1-2]:29500", "n[1-2]:29500"],
    "unexported address": ["--rdzv-endpoint :29500", "--rdzv-endpoint :29500"],
    "Slurm's unset variable": ["--nproc-per-node= "],
    "Slurm's misspelt variable": ["--node-rank t.py", "--node-rank t.py"],
    "no tasks for SLURM_NTASKS": ["--nnodes= ", "--nnodes= "],
    "escaped rank": ["--master-addr n1 --node-rank 0 ", "--master-addr n1 --node-rank 1 "],
    "last node": ["--master-addr n2 --node-rank 0 ", "--master-addr n2 --node-rank 1 "],
    "a step for each node": ["--node-rank 0 ", "--node-rank 1 "],
}
VARIABLES = slurm(
    "hosts=($(scontrol show hostnames))\n"
    "export NCCL_DEBUGG=$SLURM_NNODES.$SLURM_NTASKS.$SLURM_NTASKS_PER_NODE.$SLURM_GPUS_ON_NODE"
    ".$SLURM_GPUS_PER_NODE.$SLURM_GPUS.$SLURM_PROCID.$SLURM_NODEID.${#hosts[@]}\n"
    "echo $NCCL_DEBUGG",
    tasks="--ntasks-per-node=2",
)


def told_to_tasks(value, starter="srun", before=""):
    return f"{before}\n{starter} /bin/sh -c 'echo is {value}'"


# What the rules assume, and the lines that show it.
FACTS = {
    "--exclusive gives all GPUs": (
        slurm("echo is $SLURM_GPUS_ON_NODE", 1, "--exclusive", "--gres=gpu:1"),
        ["4"],
    ),
    "--exclusive=user does not": (
        slurm("echo is $SLURM_GPUS_ON_NODE", 1, "--exclusive=user", "--gres=gpu:1"),
        ["1"],
    ),
    "a type without a count is one GPU": (
        slurm("echo is $SLURM_GPUS_ON_NODE", 1, gpus="--gres=gpu:a100"),
        ["1"],
    ),
    "--gres wins over --gpus-per-node": (TEXTS["gres against GPUs"] + "echo is $SLURM_GPUS_ON_NODE", ["2"]),
    "no directive, no GPU": (directive("-t 5") + "echo is $SLURM_GPUS_ON_NODE.", ["."]),
    "tasks give the nodes": (directive("-n 4", "--ntasks-per-node=2") + "echo is $SLURM_NNODES", ["2"]),
    "$0 is a copy": (slurm('echo is $(basename "$0")'), ["slurm_script"]),
    "background work is stopped": (slurm("(sleep 30; echo is late) &\necho is early"), ["early"]),
    "srun needs a command": (slurm("srun --label || echo is refused"), ["refused"]),
    "an exported rank stays 0": (slurm(told_to_tasks("$R", before="export R=$SLURM_PROCID")), ["0", "0"]),
    "srun sets no variable of torchrun": (slurm(told_to_tasks("$RANK$LOCAL_RANK$MASTER_ADDR.")), [".", "."]),
    "the ranks of tasks": (
        slurm(told_to_tasks("$SLURM_PROCID$SLURM_NODEID$SLURM_LOCALID"), tasks="--ntasks-per-node=2"),
        ["000", "101", "210", "311"],
    ),
    "one GPU for each task": (
        slurm(told_to_tasks("$CUDA_VISIBLE_DEVICES"), 1, FOUR, "--gpus-per-task=1"),
        ["0", "1", "2", "3"],
    ),
    "srun replaces the choice of GPUs": (
        slurm(told_to_tasks("$CUDA_VISIBLE_DEVICES", before="export CUDA_VISIBLE_DEVICES=0"), 1),
        ["0,1,2,3"],
    ),
    "a list without ALL": (slurm(told_to_tasks("$A.$B", "srun --export=B=2", "export A=1"), 1), [".2"]),
    "the job's list without ALL": (
        slurm(told_to_tasks("$A.$B", before="export A=1"), 1, "--export=B=2"),
        [".2"],
    ),
}
PLACE = "$SLURMD_NODENAME.$OMPI_COMM_WORLD_RANK.$OMPI_COMM_WORLD_LOCAL_RANK"
MPI_FACTS = {
    "a task for each slot": (
        slurm(told_to_tasks(PLACE, "mpirun"), tasks="--ntasks-per-node=2"),
        ["n1.0.0", "n1.1.1", "n2.2.0", "n2.3.1"],
    ),
    "the first node fills first": (
        slurm(told_to_tasks(PLACE, "mpirun -np 2"), tasks=FOUR),
        ["n1.0.0", "n1.1.1"],
    ),
    "one on each node": (
        slurm(told_to_tasks(PLACE, "mpirun --map-by ppr:1:node"), tasks=FOUR),
        ["n1.0.0", "n2.1.0"],
    ),
    "Slurm passes all variables on": (slurm(told_to_tasks("$A", "mpirun", "export A=1")), ["1", "1"]),
    "no rank before mpirun": (
        slurm(told_to_tasks("$R.", "mpirun", "export R=$OMPI_COMM_WORLD_RANK"), 1),
        ["."],
    ),
}
MPI_REFUSALS = {
    TEXTS["more than the slots"]: "not enough slots",
    TEXTS["tasks in Slurm's short form"]: "does not match the expected format",
    slurm("mpirun -np 6 -npernode 2 true", tasks=FOUR): "more processes than the ppr",
    slurm("mpirun A=1 true"): "unable to find the specified executable",
    slurm("mpirun -np 2"): "No executable was specified",
}
# In place of ssh, which also starts a command without the caller's variables.
REMOTE_SHELL = '#!/bin/sh\nshift; exec env -i PATH="$PATH" HOME="$HOME" sh -c "$*"\n'


def texts_of(*names):
    return {name: TEXTS[name] for name in names}


def texts_in(facts):
    return {name: text for name, (text, _) in facts.items()}


def assert_facts(jobs, facts):
    assert {name: jobs[name].printed("is") for name in facts} == {
        name: lines for name, (_, lines) in facts.items()
    }


def test_slurm_reads_the_directives_so(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("j")) as cluster:
        held = cluster.submit_all(texts_of(*READINGS), hold=True)
    assert [name for name, reading in READINGS.items() if reading not in held[name].state] == []


def test_slurm_runs_the_jobs_so(tmp_path_factory, tmp_path, gpuready):
    refused = (*REFUSED, "GPUs against tasks", "unknown option", "node too small")
    failing = (*FAILING, "shebang without a slash", "step with more CPUs")
    texts = texts_of(*refused, *failing, "abbreviations", *LAUNCHES, *ARGUMENTS) | texts_in(FACTS)
    jobs = run_jobs(tmp_path_factory, texts | {"variables": VARIABLES})
    assert_facts(jobs, FACTS)
    assert [name for name in refused if not jobs[name].refusal] == []
    assert [name for name in failing if not jobs[name].has_failed] == []
    assert "JobState=COMPLETED" in jobs["abbreviations"].state
    assert {name: jobs[name].launches_per_node for name in LAUNCHES} == LAUNCHES
    for name, parts in ARGUMENTS.items():
        assert all(part in line for part, line in zip(parts, jobs[name].printed("started"), strict=True)), (
            name
        )
    script = write(tmp_path / "variables.sh", VARIABLES)
    assert believed(gpuready, script) == jobs["variables"].out.strip()


def test_open_mpi_agrees(tmp_path_factory, gpuready):
    with running_cluster(tmp_path_factory.mktemp("j"), "mpirun") as cluster:
        assert_facts(cluster.submit_all(texts_in(MPI_FACTS)), MPI_FACTS)
        jobs = cluster.submit_all({text: text for text in MPI_REFUSALS})
        agent = write(cluster.folder / "agent", REMOTE_SHELL)
        agent.chmod(0o755)
        starter = f"mpirun --mca plm rsh --mca plm_rsh_agent {agent} --host 127.0.0.3 -x B"
        assert cluster.run(told_to_tasks("$A.$B", starter, "export A=1 B=2")) == "is .2"
        choice = told_to_tasks("$CUDA_VISIBLE_DEVICES", "mpirun -np 1", "export CUDA_VISIBLE_DEVICES=2")
        assert cluster.run(choice) == "is 2"
    for text, reason in MPI_REFUSALS.items():
        assert jobs[text].has_failed and reason in jobs[text].out, text
        causes = gpuready("check", "--json", write(cluster.folder / "job.sh", text)).ids()
        assert {"launch-mismatch", "script-error"} & set(causes), text
