"""`run` says why a job is slow, and whether it still learns."""

import json
import os
import re

import pytest

from support.environments import write
from support.program import fake_gpus

STARVED = """
def fetch(index):
    time.sleep(0.06)  # here
open(os.environ.get("FAKE_NVML_FILE", "unused"), "w").write(f"used=900 pid={{os.getpid()}}")
loader = DataLoader(fetch, workers={})
for step in range(65):
    next(loader)
    time.sleep(0.03)
    print(f"step {{step}} loss {{1 - step / 50}}")
"""
STRAGGLING = """
def log_samples():
    time.sleep(0.06)  # here
for step in range(65):
    time.sleep(0.03)
    if rank == 2:
        log_samples()
    dist.all_reduce()
"""
WITH_PAUSES = """
def fetch(index):
    time.sleep(2 if index == 0 else 0)
loader = DataLoader(fetch)
for step in range(50):
    next(loader)
    time.sleep(1 if rank == 0 and step in (10, 30) else 0.04)
    dist.all_reduce()
"""


def share_in(finding):
    return int(re.search(r"(\d+)%", finding["summary"])[1])


@pytest.mark.native
def test_the_share_of_time_and_the_line(live, tmp_path):
    def on_gpu(name, settings):
        return live(STARVED.format(0)).start(ranks=0, FAKE_NVML_FILE=tmp_path / name, **fake_gpus(settings))

    with_workers = live(STARVED.format(2)).start("--report", tmp_path / "page.html")
    idle_gpu, busy_gpu = on_gpu("a", "utilization=30 fp32=5 tensor=20"), on_gpu("b", "utilization=99")
    in_fp32 = live(STARVED.format(0).replace("range(65)", "range(90)"))
    in_fp32.start(ranks=0, FAKE_NVML_FILE=tmp_path / "c", **fake_gpus("utilization=99 fp32=66 tensor=0"))
    straggling, with_pauses = live(STRAGGLING).start(ranks=3), live(WITH_PAUSES).start()

    for job, words in [(with_workers, "stacks alone"), (idle_gpu, "num_workers=4")]:
        outcome = job.finish()
        starved = outcome.finding("input-starved")
        assert outcome.ids() == ["input-starved"] and starved["location"] in job.places
        assert 45 < share_in(starved) < 85 and words in starved["text"]
    late = straggling.finish().finding("rank-straggling")
    assert late["ranks"] == [2] and late["location"] in straggling.places and 35 < share_in(late) < 85
    assert busy_gpu.finish().ids() == with_pauses.finish().ids() == []
    assert in_fp32.finish().ids() == ["tensor-cores-idle"]
    page = (tmp_path / "page.html").read_text()
    assert "Where the time went" in page and "Getting data" in page and "Loss over time" in page
    heights = [float(y) for line in re.findall(r'points="([^"]*)', page) for y in re.findall(r",(\S+)", line)]
    assert 0 <= min(heights) < max(heights) <= 170


@pytest.mark.native
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a machine with more CPUs than the job")
def test_too_few_cpus(live):
    code = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        end = time.time() + 5.5
        while time.time() < end:
            sum(range(1000))
        print("used", time.process_time() / 5.5)
    """
    outcome = live(code).start(ranks=3).finish()
    if sum(map(float, re.findall(r"used (0\.\d+)", outcome.err))) < 0.9:
        pytest.skip("other programs used the job's CPU, so it was not to blame for its queue")
    finding = outcome.finding("too-few-cpus")
    assert finding["severity"] == "warning" and "may use: 1;" in finding["text"] and share_in(finding) > 50


def bar(step):
    return f"\r {step}%|#         | {step}/100 [00:01<00:09,  9.9it/s]"


# The line of a step with a loss, and how a loss that is not finite is spelt.
FORMS = {
    "plain": (lambda step, loss: f"step {step} loss {loss}\n", "nan"),
    "nanoGPT": (lambda step, loss: f"iter {step}: loss {loss}, time 12.5ms, mfu 3.2%\n", "inf"),
    "Megatron": (
        lambda step, loss: (
            f" iteration       {step}/    1000 | consumed samples: 80 | lm loss: {loss} | loss scale: 1.0 | "
            "number of skipped iterations:   0 | number of nan iterations:   0 |\n"
        ),
        "NAN",
    ),
    "torchtitan": (
        lambda step, loss: f"[rank0]: \x1b[31mstep: {step}  \x1b[32mloss:  {loss}\x1b[39m\n",
        "nan",
    ),
    "Lightning": (
        lambda step, loss: f"\rEpoch 0: {bar(step)[2:-1]}, v_num=0, val_loss=1.5, train_loss_step={loss}]",
        "nan.0",
    ),
    "transformers": (
        lambda step, loss: (
            f"{bar(step - 1)}\r   \r{{'loss': {loss}, 'learning_rate': 5e-05, 'epoch': 0.1}}\n{bar(step)}"
        ),
        "0.0, 'grad_norm': nan",
    ),
    "transformers 5": (
        lambda step, loss: f"{bar(step)}\r{{'loss': '{loss}', 'epoch': '0.1'}}\n{bar(step)}",
        "0', 'grad_norm': 'nan",
    ),
    "JSON": (lambda step, loss: f'{{"train/loss": {loss}, "train/global_step": {step}}}\n', "NaN"),
    "tensor": (
        lambda step, loss: f"Epoch [1/3], Step [{step}/600], Loss: tensor({loss}, device='cuda:0')\n",
        "-inf",
    ),
}


def report_on(gpuready, text):
    outcome = gpuready("run", "--no-check", "--json", "--", "cat", write(gpuready.home / "log", text))
    assert outcome.status == 0
    return json.loads(outcome.err)


@pytest.mark.parametrize("form", FORMS)
def test_a_loss_that_is_not_finite(gpuready, form):
    line, bad = FORMS[form]
    report = report_on(gpuready, "".join(line(step, "2.5" if step < 17 else bad) for step in range(10, 25)))
    (finding,) = report["findings"]
    assert (finding["id"], finding["severity"]) == ("loss-not-finite", "error")
    assert "step 17," in finding["summary"] and "succeeded" not in report["verdict"]
    recovers = "".join(line(step, bad if 12 < step < 19 else "2.5") for step in range(10, 25))
    assert report_on(gpuready, recovers)["findings"] == []


@pytest.mark.parametrize(
    "end",
    [
        "step 9 loss inf\n[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536\n" * 4,
        "step 9 loss nan: overflow, skipping step\nstep 10 loss nan: overflow, skipping step\n",
        "{'loss': 2.1, 'grad_norm': nan, 'epoch': 0.1}\n{'loss': 2.0, 'grad_norm': inf, 'epoch': 0.2}\n",
        "step 9 loss 2.0 aux_loss nan\nval loss nan\neval_loss: nan\nbest_loss=inf\nloss scale: inf\n",
        "loss info: none\nloss nano\n",
    ],
)
def test_what_only_looks_like_it(gpuready, end):
    assert report_on(gpuready, "step 8 loss 2.5\n" + end)["findings"] == []


def test_a_scaler_that_skips_for_ever(gpuready):
    text = "".join(f"step {step} loss nan\nOVERFLOW! Skipping step.\n" for step in range(7, 70))
    assert "step 7," in report_on(gpuready, text)["findings"][0]["summary"]
