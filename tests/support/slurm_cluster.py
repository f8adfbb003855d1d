"""A real Slurm with two nodes of four GPUs each, in a network that has only loopback."""

import os
import re
import shlex
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from support.environments import write
from support.fake_cuda import without_network
from support.slurm import COMMON_SETTINGS

SETTINGS = """
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
GresTypes=gpu
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[7001-7002] {resources}
PartitionName=all Nodes=ALL Default=YES
"""
RESOURCES = "CPUs=16 RealMemory=100000 Gres=gpu:a100:4"
START = """
slurmctld -D >/dev/null 2>&1 & daemons=$!
for node in n1 n2; do slurmd -D -N $node >/dev/null 2>&1 & daemons="$daemons $!"; done
trap 'kill -KILL $daemons' EXIT
timeout 100 srun --nodes 2 true </dev/null
"""
WAIT = 'for try in $(seq 2000); do [ -n "$(squeue -h)" ] || break; sleep 0.3; done'
# Stands in for torchrun and python, and tells what they would be given, on which node.
LAUNCHER = '#!/bin/sh\necho "started $SLURMD_NODENAME $*"\n'
END = "end of the command"


@dataclass
class Submitted:
    refusal: str  # empty if sbatch took the job
    state: str = ""
    out: str = ""

    def printed(self, word):
        """The rest of each line that starts with the word."""
        lines = self.out.splitlines()
        return sorted(line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} "))

    @property
    def launches_per_node(self):
        return list(Counter(launch.split()[0] for launch in self.printed("started")).values())

    @property
    def has_failed(self):
        return "JobState=FAILED" in self.state


class Cluster:
    def __init__(self, folder, shell):
        self.folder, self.shell = folder, shell

    def run(self, command):
        self.shell.stdin.write(f"{{ {command}\n}} </dev/null 2>&1; echo; echo {END}\n")
        self.shell.stdin.flush()
        lines = []
        while (line := self.shell.stdout.readline()) != END + "\n":
            assert line, "the cluster's shell has ended"
            lines.append(line)
        return "".join(lines).strip()

    def submit_all(self, texts, hold=False):
        """Waits for the jobs. A held one shows how Slurm has read its directives, and does not run."""
        answers = {}
        for name, text in texts.items():
            script = write(self.folder / "job.sh", text.encode())
            answers[name] = self.run(f"sbatch {'--hold' if hold else ''} {shlex.quote(str(script))}")
        self.run("true" if hold else WAIT)
        return {name: self.collect(answer) for name, answer in answers.items()}

    def collect(self, answer):
        if not (accepted := re.search(r"Submitted batch job (\d+)", answer)):
            return Submitted(answer)
        job = accepted[1]
        out = self.folder / f"slurm-{job}.out"
        state = self.run(f"scontrol show job {job}; scancel -Q {job}")
        return Submitted("", state, out.read_text() if out.exists() else "")


@contextmanager
def running_cluster(folder, *programs):
    """The path of `folder` must be short, since it holds the daemons' sockets."""
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    prefix = without_network("slurmctld", "slurmd", "sbatch", *programs)
    # Slurm only looks at these, and wants devices.
    for gpu, device in enumerate(("null", "zero", "full", "random")):
        (folder / f"gpu{gpu}").symlink_to(f"/dev/{device}")
    write(folder / "gres.conf", f"Name=gpu Type=a100 File={folder}/gpu[0-3]\n")
    for name in ("torchrun", "python"):
        write(folder / "bin" / name, LAUNCHER).chmod(0o755)
    settings = (COMMON_SETTINGS + SETTINGS).format(
        folder=folder, host=socket.gethostname().split(".")[0], resources=RESOURCES
    )
    variables = {
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
        "HOME": folder,
        "SLURM_CONF": write(folder / "slurm.conf", settings),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*prefix, "sh"], cwd=folder, env=variables, text=True, **pipes) as shell:
        cluster = Cluster(folder, shell)
        cluster.run(START)
        yield cluster


def run_jobs(tmp_path_factory, texts, clusters=6):
    """Slurm idles for three seconds after a job with a step, so several clusters share the jobs."""

    def run_share(folder, names):
        with running_cluster(folder) as cluster:
            return cluster.submit_all({name: texts[name] for name in names})

    folders = [tmp_path_factory.mktemp("j") for _ in range(clusters)]
    shares = [list(texts)[start::clusters] for start in range(clusters)]
    with ThreadPoolExecutor(clusters) as pool:
        return {name: job for jobs in pool.map(run_share, folders, shares) for name, job in jobs.items()}
