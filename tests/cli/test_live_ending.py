"""`run` carries a job through its deadline, its restarts and its launcher's death, on one node or several."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.environments import write
from support.jobs import wait_until
from support.live import QUICK, STOP, in_seconds, loop
from support.program import BINARY

pytestmark = pytest.mark.native

SAVES = """
signals = []
def save(*_):
    signals.append(open(f"saved {{rank}} {{os.getpid() == me}}", "a").write("."))
if rank in {catching}:
    signal.signal(signal.{name}, save)
me = os.getpid()
loader = DataLoader(str, workers=1)
while time.time() < {end}:
    time.sleep(0.05)
"""


def saved(job):
    return {path.name: path.read_text() for path in job.folder.glob("saved*")}


def test_the_warning_goes_once_to_the_ranks_that_catch_it(live):
    end = in_seconds(4)
    flags = ("--warn-before", "1m40s")
    some = live(SAVES.format(catching=(0, 2), name="SIGUSR1", end=end))
    some.start(*flags, ranks=3, GPUREADY_DEADLINE=end + 98)
    other = live(SAVES.format(catching=(0,), name="SIGUSR2", end=end))
    other.start(*flags, "--warn-signal", "sigusr2", ranks=0, SLURM_JOB_END_TIME=end + 98, GPUREADY_DEADLINE=1)
    early = live(SAVES.format(catching=(0,), name="SIGUSR1", end=end)).start(
        *flags, GPUREADY_DEADLINE=end + 500
    )
    none = live(SAVES.format(catching=(), name="SIGUSR1", end=end)).start(*flags, GPUREADY_DEADLINE=end + 98)
    unknown = live("").start(*flags)
    outcomes = [job.finish() for job in (some, other, early, none, unknown)]
    assert [outcome.status for outcome in outcomes] == [0] * 5
    assert saved(some) == {"saved 0 True": ".", "saved 2 True": "."} and "sent SIGUSR1" in outcomes[0].err
    assert (saved(other), saved(early)) == ({"saved 0 True": "."}, {})
    assert [outcome.ids() for outcome in outcomes] == [[], [], [], ["warning-signal-unhandled"], []]
    assert "[warning-signal-unhandled]" in outcomes[3].err and "GPUREADY_DEADLINE" in outcomes[4].err


def test_a_launcher_is_never_signalled(live):
    job = live("")
    script = "trap 'touch signalled' USR1; sleep 1 & wait $!; wait"
    for name, is_signalled in [("srun", False), ("train.sh", True)]:
        job.start(
            "--warn-before=1m",
            command=["sh", write(job.folder / name, script)],
            GPUREADY_DEADLINE=in_seconds(9),
        )
        assert job.finish().status == 0 and (job.folder / "signalled").exists() == is_signalled


def test_an_emitted_script_knows_its_deadline(gpuready, live):
    job = live(SAVES.format(catching=(0,), name="SIGUSR1", end="1e10 * (not signals)"))
    flags = ("--site=pbs", "--time=0:10:02", "--warn-before=10m")
    script = write(job.folder / "job.sh", gpuready("emit", "job", *flags, "--", "env", *job.command(0)).out)
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    write(job.folder / "pyproject.toml", '[tool.gpuready.env]\nset = { A = "b" }\n')
    job.start(bare=True, command=["bash", script], PBS_O_WORKDIR=job.folder, PATH=path)
    assert job.process.wait(timeout=60) == 0 and saved(job) == {"saved 0 True": "."}, job.log()


NETWORK_FAULT = "NCCL WARN NET/IB : Got completion with error 12: IBV_WC_RETRY_EXC_ERR"
# Each attempt gets `pace` steps further, until it reaches step 30.
RESUMES = """
attempt = int(os.environ["GPUREADY_RESTART_COUNT"])
step = 10 + attempt * {pace}
print(f"attempt {{attempt}}: step {{step}} loss 1.0")
if step < 30:
    {fault}
"""


def attempts(job, log="log"):
    return len(set(re.findall(r"attempt (\d+):", job.log(log))))


def test_restarts(live):
    def start(fault, pace, *flags):
        return live(RESUMES.format(fault=fault, pace=pace)).start(*flags, ranks=0)

    transient = f"sys.exit({NETWORK_FAULT!r})"
    cases = [
        (start(transient, 10, "--restarts", 5), 3, True, "restarting the job (2 of 5)"),
        (start("time.sleep(600)", 20, "--restarts", 5, *STOP), 2, True, "[job-hung]"),
        (start(transient, 0, "--restarts", 5), 2, False, "made no progress"),
        (start(transient, 1, "--restarts", 2), 3, False, "used up"),
        (
            start("sys.exit('torch.OutOfMemoryError: CUDA out of memory.')", 10, "--restarts", 5),
            1,
            False,
            "its cause",
        ),
        (start("1 / 0", 10, "--restarts", 5), 1, False, "its cause"),
        (
            start(f"print({NETWORK_FAULT!r}); os.kill(os.getppid(), 15); time.sleep(9)", 10, "--restarts", 5),
            1,
            False,
            "",
        ),
    ]
    for job, count, succeeds, words in cases:
        outcome = job.finish()
        assert (attempts(job), outcome.status == 0) == (count, succeeds) and words in outcome.err, job.log()
        assert job.log().count('"schema"') == 1


def test_output_through_a_pipe_survives_restarts(gpuready, live):
    job = live(RESUMES.format(fault=f"sys.exit({NETWORK_FAULT!r})", pace=10))
    outcome = gpuready("run", "--no-check", "--restarts=2", "--", *job.command(0), **job.variables)
    assert outcome.status == 0 and re.findall(r"step (\d+)", outcome.out) == ["10", "20", "30"]


ORPHANS = """
dist.init_process_group()
if rank == 0:
    os.kill(os.getppid(), signal.SIGKILL)
for step in range(6000):
    time.sleep(0.1)
"""


def test_ranks_that_outlive_their_launcher(live):
    named, ended = live(ORPHANS).start(), live(ORPHANS).start("--on-hang", "stop")
    daemon = live("subprocess.Popen([sys.executable, '-Sc', 'import time; time.sleep(600)'])")
    assert daemon.start("--on-hang", "stop", ranks=0).finish().ids() == []
    finding = named.finish().finding("ranks-left-running")
    (command,) = finding["commands"]
    assert finding["ranks"] == [0, 1] and set(map(int, command.split()[2:])) <= set(named.pids())
    subprocess.run(["sh", "-c", command], check=True)
    assert "has ended them" in ended.finish().finding("ranks-left-running")["summary"]
    wait_until(lambda: not named.pids() and not ended.pids())
    assert daemon.pids()


def on_nodes(job, *flags, ranks=2, nodes=2, **variables):
    """As `srun gpuready run -- torchrun` starts it."""
    step = {"SLURM_STEP_NUM_TASKS": nodes, "SLURM_STEP_ID": job.folder.name, "NODES": nodes, **variables}
    for node in range(nodes):
        job.start(*flags, ranks=ranks, log=f"log{node}", SLURM_PROCID=node, NODE=node, **step)
    return job


def test_one_verdict_for_all_nodes(live, gpuready):
    hung = on_nodes(live(loop("time.sleep(600)  # here", culprit=3)), *STOP)
    busy = "for line in range(70):\n    time.sleep(0.05)"
    waiting = on_nodes(live(loop(busy, culprit=1, steps=5)), *STOP, ranks=1)
    hang = hung.finish("log0").finding("job-hung")
    assert hang["ranks"] == [3] and hang["location"] in hung.places and "Ranks 0-2 wait" in hang["text"]
    assert "job-hung" not in hung.log("log1") and "ending the job here too" in hung.log("log1")
    outcome = waiting.finish("log0")
    assert outcome.finding("job-waiting")["ranks"] == [1] and outcome.status == 0
    assert waiting.finish("log1").json["findings"] == []
    wait_until(lambda: not hung.pids())
    assert not list((gpuready.home / ".cache/gpuready/jobs").iterdir())


def test_nodes_without_a_shared_folder_blame_nobody_that_they_cannot_see(live):
    job = live(loop("for line in range(70):\n    time.sleep(0.05)", steps=5))
    for node in range(2):
        step = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_ID": 0, "SLURM_PROCID": node, "NODE": node, "NODES": 2}
        job.start(*STOP, ranks=1, log=f"log{node}", XDG_CACHE_HOME=job.folder / str(node), **step)
    outcome = job.finish("log0")
    assert outcome.ids() == [] and "share your home folder" in outcome.finding("job-waiting")["summary"]


def test_all_nodes_restart_together(live):
    code = RESUMES.format(pace=20, fault=f"sys.exit({NETWORK_FAULT!r}) if rank else dist.barrier()")
    job = on_nodes(live(code + "dist.all_reduce()"), "--restarts", 3, "--hang-after", 8, ranks=1)
    assert job.finish("log0").ids() == [] and [process.returncode for process in job.processes] == [0, 0]
    assert attempts(job, "log0") == attempts(job, "log1") == 2


def test_a_node_that_dies(live):
    job = on_nodes(
        live(loop("time.sleep(0.7); print('on')", wait="dist.all_reduce(); time.sleep(0.05)")),
        *QUICK,
        ranks=1,
    )
    job.wait_for("on", "log1")
    for pid in job.pids():
        if b"\0NODE=1\0" in Path(f"/proc/{pid}/environ").read_bytes():
            os.kill(pid, signal.SIGSTOP)
    assert "Rank 1 holds it up" in job.wait_for("no longer reports", "log0").log("log0")
