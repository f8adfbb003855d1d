"""`run` says why a job is stuck, and stays silent about one that is only busy."""

import os
import signal
import time

import pytest

from support.jobs import helpers_of, wait_until
from support.live import QUICK, STOP, loop, yama
from support.program import fake_gpus

pytestmark = pytest.mark.native

ON_NCCL = "loss = Loss()\n        loss.item()"
LOADER = """
def fetch(index):
    if index == 3 and rank == 1:
        threading.Event().wait()  # here
dist.init_process_group()
loader = DataLoader(fetch, workers={})
while True:
    next(loader)
    dist.all_reduce()
"""
DOWNLOAD = """
import urllib.request
mute = socket.create_server(("127.0.0.1", 0))
urllib.request.urlopen(f"http://127.0.0.1:{mute.getsockname()[1]}/?token=hunter2")  # here
"""
HEARTBEAT = """
def beat():
    while True:
        print("alive")
        time.sleep(0.1)
threading.Thread(target=beat, daemon=True).start()
os.read(os.pipe()[0], 1)  # here
"""
IN_A_THREAD = """
def upload():
    time.sleep(600)  # here
thread = threading.Thread(target=upload)
thread.start()
thread.join()
"""
# The code, the number of ranks, those to blame, and words of the reason.
HANGS = {
    "sleep": (loop("password = 'hunter2'\ntime.sleep(600)  # here"), 2, [1], "It sleeps"),
    "rank 0": (loop("time.sleep(600)  # here", culprit=0), 3, [0], "It sleeps"),
    "lock": (loop("held = threading.Lock()\nheld.acquire()\nheld.acquire()  # here"), 2, [1], "a lock"),
    "file lock": (
        loop("one, other = open('l', 'w'), open('l', 'w')\nfor f in one, other: fcntl.flock(f, 2)  # here"),
        2,
        [1],
        "a lock",
    ),
    "download": (loop(DOWNLOAD), 2, [1], "a download"),
    "poll": (loop("while not os.path.exists('done'):\n    time.sleep(0.01)  # here"), 2, [1], "It sleeps"),
    "child": (loop("subprocess.run(['sleep', '600'])  # here"), 2, [1], "another process"),
    "thread": (loop(IN_A_THREAD), 2, [1], "It sleeps"),
    "heartbeat": (loop(HEARTBEAT), 2, [1], "Rank 1 holds it up"),
    "worker": (LOADER.format(2), 2, [1], "A worker of its data loader"),
    "dataset": (LOADER.format(0), 2, [1], "Its data loader"),
    "alone, of two": (
        loop("dist.barrier()  # here"),
        2,
        [1],
        "collective call that the other ranks have not",
    ),
    "alone, of three": (loop("dist.barrier()  # here", culprit=2), 3, [2], "collective call"),
    "stopped": (loop("os.kill(os.getpid(), signal.SIGSTOP)  # here"), 2, [1], "was stopped"),
    "dead": (loop("time.sleep(0.5)\nos._exit(0)"), 2, [1], "has ended"),
    "late": ("if rank:\n    time.sleep(600)  # here\ndist.init_process_group()", 2, [1], "never joined"),
    "link": ("dist.init_process_group()\ndist.size = 3\ndist.all_reduce()  # here", 2, [0, 1], "the link"),
    "one process": ("time.sleep(600)  # here", 0, [0], "It sleeps"),
}
SPINNING_HANGS = {
    "sleep": (loop("time.sleep(600)  # here", wait=ON_NCCL), 2, [1], "It sleeps"),
    "alone": (loop("dist.barrier()  # here", culprit=0, wait=ON_NCCL), 2, [0], "collective call"),
    "pattern": (loop("import re\nre.match('(a+)+$', 'a' * 64 + 'b')  # here"), 2, [1], "a loop"),
    "empty loop": (loop("while True: pass  # here"), 2, [1], "a loop that changes nothing"),
}


@pytest.mark.parametrize("cases", [HANGS, SPINNING_HANGS], ids=["blocked", "spinning"])
def test_the_rank_the_line_and_the_reason(live, cases):
    jobs = {name: live(case[0]).start(*STOP, ranks=case[1]) for name, case in cases.items()}
    for name, (_, _, ranks, reason) in cases.items():
        job = jobs[name]
        outcome = job.finish()
        hang = outcome.finding("job-hung")
        assert (name, hang["ranks"], outcome.ids("error")) == (name, ranks, ["job-hung"])
        assert reason in hang["summary"] and (hang["location"] in job.places or not job.places), hang
        assert outcome.status != 0 and outcome.err.count("[job-hung]") == 1 and "hunter2" not in job.log()
        wait_until(lambda job=job: not job.pids())


FOR_A_WHILE = "end = time.time() + 2.5\nwhile time.time() < end:\n    "
PAUSES = {
    "saving": FOR_A_WHILE + "open('checkpoint', 'wb').write(bytes(200_000)); time.sleep(0.05)",
    "tokenising": "for line in range(50):\n    'some words'.split(); time.sleep(0.05)",
    "compiling": "os.system('timeout 2.5 sh -c \"while :; do head -c 99999 /dev/zero >o; sleep .1; done\"')",
    "computing": FOR_A_WHILE + "pass",
}


def test_a_busy_rank_is_a_note(live):
    jobs = [live(loop(pause, steps=5)).start(*STOP) for pause in PAUSES.values()]
    for job in jobs:
        outcome = job.finish()
        note = outcome.finding("job-waiting")
        assert (outcome.status, outcome.ids(), note["ranks"]) == (0, [], [1]), outcome
        assert note["location"]["file"] == str(job.script) and outcome.err.count("[job-waiting]") == 1


def test_a_job_that_prints_nothing_is_healthy(live):
    at_the_top = "for step in range(1000, 1010):\n    time.sleep(0.25)\n    dist.all_reduce()"
    polling = FOR_A_WHILE + "time.sleep(0.1)"
    serving = "import asyncio\nasyncio.run(asyncio.sleep(2.5))"
    jobs = [live(code).start(*STOP, ranks=n) for code, n in [(at_the_top, 2), (polling, 0), (serving, 0)]]
    for outcome in [job.finish() for job in jobs]:
        assert (outcome.status, outcome.json["findings"], outcome.err) == (0, [], "")


def test_by_default_it_reports_and_touches_nothing(live):
    job = (
        live(loop("os.kill(os.getpid(), signal.SIGSTOP)", steps=6)).start(*QUICK).wait_for("not been touched")
    )
    (fix,) = [line for line in job.log().splitlines() if "kill -CONT" in line]
    assert os.system(fix) == 0
    outcome = job.finish()
    assert (outcome.status, outcome.ids()) == (0, []) and "then went on" in outcome.finding("job-waiting")[
        "text"
    ]


TIME_OUT = """
def give_up():
    print("RuntimeError: [transport/tcp/unbound_buffer.cc:78] Timed out waiting 6000ms for recv operation")
    os._exit(1)
if rank == 0:
    threading.Timer(6.5, give_up).start()
"""


def test_the_last_stacks_explain_a_cancellation_or_a_time_out(gpuready, live):
    hung = live(loop("time.sleep(600)  # here")).start(*QUICK)
    short = live(loop("time.sleep(600)  # here")).start()
    timed_out = live(TIME_OUT + loop("time.sleep(600)  # here")).start()
    hung.wait_for("[job-hung]").process.terminate()
    timed_out.finish()
    short.process.terminate()
    for job, causes in [
        (hung, [("job-hung", "error")]),
        (short, [("job-hung", "warning")]),
        (timed_out, [("job-hung", "error"), ("collective-timeout", "error")]),
    ]:
        findings = job.finish().json["findings"]
        assert [(finding["id"], finding["severity"]) for finding in findings] == causes
        assert findings[0]["ranks"] == [1] and findings[0]["location"] in job.places
    log = hung.finish().err + "slurmstepd: error: *** JOB 77 ON n4 CANCELLED AT 2026-01-05T10:00:07 ***\n"
    assert gpuready("explain", "--json", stdin=log).ids("error") == ["job-hung"]


def test_ranks_that_no_launcher_numbers(live):
    forked = """
import multiprocessing
def work(number):
    dist.size = 3
    if number == 1:
        time.sleep(600)  # here
    dist.barrier()
for number in range(3):
    multiprocessing.get_context("fork").Process(target=work, args=[number]).start()
"""
    like_lightning = """
dist.size = 2
if "LOCAL_RANK" not in os.environ:
    subprocess.Popen([sys.executable, "-S", __file__], env={**os.environ, "LOCAL_RANK": "1"})
    time.sleep(600)  # here
dist.barrier()
"""
    jobs = [live(forked).start(*STOP, ranks=0), live(like_lightning).start(*STOP, ranks=0)]
    absent = live("dist.init_process_group()").start(*STOP, ranks=0, RANK=0, WORLD_SIZE=3, MASTER_PORT=1)
    for job, rank in zip(jobs, [1, 0], strict=True):
        hang = job.finish().finding("job-hung")
        assert hang["ranks"] == [rank] and hang["location"] in job.places
    hang = absent.finish().finding("job-hung")
    assert hang["ranks"] == [1, 2] and "never joined" in hang["summary"]


def test_a_helper_that_inherits_a_rank_is_none(live):
    code = """
os.environ.update(RANK="3", LOCAL_RANK="1", WORLD_SIZE="4")
subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(9)"])
time.sleep(600)  # here
"""
    job = live(code).start(*STOP, ranks=0, SLURM_PROCID=3)
    hang = job.finish().finding("job-hung")
    assert hang["ranks"] == [3] and hang["location"] in job.places


def test_only_an_ancestor_of_every_rank_opens_their_memory(live, tmp_path):
    job = live(LOADER.format(1)).start(*STOP, **yama(tmp_path, 1))
    assert job.finish().finding("job-hung")["location"] in job.places
    attempts = [line.split() for line in (tmp_path / "yama.log").read_text().splitlines()]
    assert {reader for reader, _ in attempts} == {str(job.process.pid)}
    assert len({target for _, target in attempts}) >= 3


def test_without_stacks_it_says_so_and_uses_proc(live, tmp_path):
    code = "time.sleep(600) if rank == 1 else threading.Event().wait()"
    outcome = live(code).start(*STOP, ranks=3, **yama(tmp_path, 3)).finish()
    hang = outcome.finding("job-hung")
    assert (hang["ranks"], hang["location"]) == ([1], None) and "was refused" in hang["text"]
    assert "stacks were not read" in outcome.skipped("input-starved")


def test_a_long_kernel_is_not_a_stuck_one(live, tmp_path):
    code = """
        open(os.environ["FAKE_NVML_FILE"], "w").write(f"used=900 pid={os.getpid()}")
        def synchronize():
            time.sleep(2.5)
        synchronize()
    """
    jobs = [
        live(code).start(
            *STOP, ranks=0, FAKE_NVML_FILE=tmp_path / figure, **fake_gpus(f"utilization=100 {figure}")
        )
        for figure in ("memory_utilization=40", "memory_utilization=0")
    ]
    assert jobs[0].finish().ids() == [] and "its GPU" in jobs[1].finish().finding("job-hung")["summary"]


def test_a_suspended_job_is_not_hung(live):
    job = (
        live("print('on')\nfor step in range(20):\n    time.sleep(0.05)").start(*STOP, ranks=0).wait_for("on")
    )
    family = [job.process.pid, *helpers_of(job.process, "python")]
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in family:
            os.kill(pid, number)
        time.sleep(2 if number == signal.SIGSTOP else 0)
    assert job.finish().json["findings"] == []


def test_the_job_goes_on_if_the_observer_stops_or_dies(live):
    for number in (signal.SIGSTOP, signal.SIGKILL):
        job = live("print('on')\nfor step in range(10):\n    time.sleep(0.03)\nprint('done')")
        job.start(*STOP, "--restarts", 1).wait_for("on")
        (observer,) = helpers_of(job.process, "job-observer")
        os.kill(observer, number)
        job.wait_for("done")
        if number == signal.SIGSTOP:
            os.kill(observer, signal.SIGKILL)
        assert job.process.wait(timeout=60) == 0


@pytest.mark.parametrize(
    "flags",
    [
        ["--hang-after", "soon"],
        ["--hang-after", "0"],
        ["--hang-after", "1m30"],
        ["--warn-before", "5:00"],
        ["--on-hang", "kill"],
        ["--restarts", "-1"],
        ["--warn-before", "1m", "--warn-signal", "KILL"],
        ["--warn-signal", "USR2"],
    ],
)
def test_a_wrong_flag_starts_no_job(gpuready, flags):
    outcome = gpuready("run", *flags, "--", "echo", "started")
    assert (outcome.status, outcome.out) == (2, "") and flags[-2] in outcome.err
