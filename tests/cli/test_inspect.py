"""`inspect`, and the reading of stacks. tests/real has the other versions of Python."""

import shutil
import subprocess
import sys

import pytest

from support.live import loop, stack_by_gpuready, stack_by_py_spy, stack_script, yama
from support.program import BINARY

pytestmark = pytest.mark.native

HUNG = loop("print('stuck', os.getpid())\ntime.sleep(600)  # here")


def test_a_stack_is_what_python_and_py_spy_say(gpuready, tmp_path):
    with stack_script(sys.executable, tmp_path) as (process, stack):
        assert stack_by_gpuready(gpuready, process.pid) == stack
        if not shutil.which("py-spy"):
            pytest.skip("needs py-spy")
        assert stack_by_py_spy("py-spy", process.pid) == stack


def test_any_process_of_a_job_names_it(gpuready, live):
    job, other = (live(HUNG).start(bare=True) for _ in range(2))
    other.wait_for("stuck")
    for pid in (job.process.pid, job.wait_for("stuck").log().split()[1]):
        outcome = gpuready("inspect", "--json", "--hang-after=1", pid)
        hang = outcome.finding("job-hung")
        assert (outcome.status, hang["ranks"]) == (1, [1]) and hang["location"] in job.places
        assert [rank["rank"] for rank in outcome.json["ranks"]] == [0, 1]
    assert job.process.poll() is None


def test_it_asks_run_when_it_may_not_read(gpuready, live, tmp_path):
    watched, bare = live(HUNG).start("--hang-after=9", **yama(tmp_path, 1)), live(HUNG).start(bare=True)
    asked, refused = (
        gpuready("inspect", "--json", flag, job.wait_for("stuck").log().split()[1], **yama(tmp_path, 1))
        for job, flag in [(watched, "--hang-after=1"), (bare, "--stacks")]
    )
    assert asked.finding("job-hung")["location"] in watched.places and not asked.skipped("job-hung")
    assert "was refused" in refused.skipped("job-hung")


def test_a_slow_job_that_no_longer_learns(gpuready, live):
    job = live("""
        def fetch(index):
            time.sleep(0.05)  # here
        loader = DataLoader(fetch, workers=1)
        for step in range(9999):
            next(loader)
            print("step", step, "loss", "nan" if step > 4 else 1.5)
    """).start(bare=True, ranks=0)
    outcome = gpuready("inspect", "--json", job.wait_for("step").process.pid)
    assert outcome.ids() == ["input-starved", "loss-not-finite"]
    assert outcome.finding("input-starved")["location"] in job.places


def test_it_finds_the_only_job(live):
    isolated = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs leave to make a process namespace")
    script = """
        gpuready=$1; shift
        "$gpuready" inspect
        "$@" > first & until grep -qs stuck first; do sleep 0.05; done
        "$gpuready" inspect --hang-after 1
        mkdir other; cd other
        "$gpuready" run --no-check -- "$@" > second & until grep -qs stuck second; do sleep 0.05; done
        sleep 0.3; "$gpuready" inspect
    """
    job = live(HUNG)
    job.start(bare=True, command=[*isolated, "sh", "-c", script, "sh", BINARY, *job.command(2)])
    job.process.wait(timeout=60)
    before, _, after = job.log().partition("[job-hung] rank 1")
    assert "no Python job of yours" in before and "several jobs are running" in after, job.log()


def test_a_process_that_is_no_job(gpuready):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        outcome = gpuready("inspect", "--stacks", process.pid)
    assert outcome.status == 2 and "runs Python" in outcome.err
    assert "no process" in gpuready("inspect", process.pid).err and gpuready("inspect", "me").status == 2
