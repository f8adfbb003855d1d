"""`run` and `inspect` on every known Python, and on real torchrun, transformers, Slurm and Open MPI."""

import re
import shutil
import subprocess
import sys

import pytest
import tomllib

from support.environments import write
from support.fake_cuda import without_network
from support.live import live_jobs, loop, stack_by_gpuready, stack_by_py_spy, stack_script
from support.program import BINARY, REPOSITORY
from support.slurm import private_slurm

KNOWN = tomllib.loads((REPOSITORY / "data/live/python.toml").read_text())["live"]["python"]
FREE_THREADED = ["python-freethreading=3.13", "python-freethreading=3.14"]
STOP = ("--hang-after", "8", "--on-hang", "stop")
TRAINING = """
import torch, torch.distributed as real
def train(rank):
    real.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    for step in range(100_000):
        {each_step}
        model(torch.randn(4, 8)).sum().backward()
"""
HANGS = "if step == 5 and rank == 1: time.sleep(600)  # here"
# At the top of a script, a silent loop changes only the globals. Without the GIL, each
# thread runs its own copy of the code.
SILENT = """
for step in range(1000, 1012):
    time.sleep(0.25)
    dist.all_reduce()
def stick():
    time.sleep(600)  # here
if rank == 1:
    print("sticking")
    thread = threading.Thread(target=stick)
    thread.start()
    thread.join()
dist.all_reduce()
"""


@pytest.fixture
def live(gpuready, tmp_path):
    with live_jobs(gpuready, tmp_path) as make:
        yield make


@pytest.fixture(scope="module")
def tools(installed):
    return installed("torch==2.9.1", "transformers", "accelerate", "py-spy") / "bin"


@pytest.fixture
def real(live):
    def make(code):
        job = live(code)
        # These jobs take only the standard library from the stand-ins' prelude.
        job.script.write_text(re.sub(r"from torch.*|rank = dist.rank", "", job.script.read_text(), count=4))
        job.variables["PYTHONPATH"] = None
        return job

    return make


@pytest.mark.parametrize("package", [*(f"python={version}" for version in KNOWN), *FREE_THREADED])
def test_each_python(gpuready, live, installed, tmp_path, package):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", tmp_path / "env", "-c", "conda-forge", package], check=True
    )
    python = tmp_path / "env/bin/python"
    with stack_script(python, tmp_path) as (process, stack):
        assert stack_by_gpuready(gpuready, process.pid) == stack
        # py-spy 0.4.4 reads no free-threaded 3.13.
        if package != "python-freethreading=3.13":
            assert stack_by_py_spy(installed("py-spy") / "bin/py-spy", process.pid) == stack
    job = live(SILENT)
    outcome = job.start("--hang-after=1.5", "--on-hang=stop", command=[python, *job.command(2)[1:]]).finish()
    assert outcome.err.startswith("sticking") and outcome.finding("job-hung")["location"] in job.places
    script = [sys.executable, REPOSITORY / "scripts/python_layouts.py", python]
    ((version, layout),) = tomllib.loads(subprocess.check_output(script, text=True))["live"]["python"].items()
    assert layout == KNOWN[version]
    shutil.rmtree(tmp_path / "env")


def test_ranks_that_torch_spawns(real, tools):
    main = """
def start(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    train(rank)
if __name__ == "__main__":
    torch.multiprocessing.spawn(start, nprocs=2)
"""
    job = real(TRAINING.format(each_step=HANGS) + main)
    hang = (
        job.start(*STOP, command=[*without_network(), tools / "python", job.script])
        .finish()
        .finding("job-hung")
    )
    assert hang["ranks"] == [1] and hang["location"] in job.places


def test_a_time_out_of_gloo(real, tools):
    code = TRAINING.format(each_step=HANGS).replace(
        '"gloo"', '"gloo", timeout=datetime.timedelta(seconds=15)'
    )
    job = real(f"import datetime{code}train(int(os.environ['RANK']))")
    launcher = [*without_network(), tools / "torchrun", "--nproc-per-node=2"]
    findings = job.start(command=[*launcher, job.script]).finish().json["findings"]
    assert [finding["id"] for finding in findings][:2] == ["job-hung", "collective-timeout"]
    assert findings[0]["ranks"] == [1] and findings[0]["location"] in job.places


def test_a_trainer_whose_loss_becomes_nan(real, tools):
    job = real("""
import torch, transformers
class Breaks(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == 16:
            model.lm_head.weight.data.fill_(float("nan"))
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=9))
settings = transformers.TrainingArguments("out", max_steps=40, logging_steps=1, save_strategy="no")
data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 64
transformers.Trainer(model, settings, train_dataset=data, callbacks=[Breaks()]).train()
""")
    outcome = job.start(command=[tools / "python", "-u", job.script]).finish()
    assert outcome.status == 0 and "step 17," in outcome.finding("loss-not-finite")["summary"]


def submit(gpuready, job, tools, tmp_path_factory, *flags, edit=str):
    """Runs the script that `emit job` writes on two nodes, and returns each node's output."""
    slurm, settings = private_slurm(tmp_path_factory)
    write(job.folder / "pyproject.toml", '[tool.gpuready.env]\nset = { GLOO_SOCKET_IFNAME = "lo" }\n')
    script = gpuready("emit", "job", "--site=slurm", "--nodes=2", "--cpus=1", *flags, "--", "train.py").out
    script = re.sub(r"#SBATCH --gres.*", "", script).replace("srun ", "srun --output=node%t.log ")
    script = script.replace("torchrun ", "torchrun --local-addr=127.0.0.1 ").replace(
        "gpuready run", "gpuready run --no-check"
    )
    path = f"{BINARY.parent}:{tools}:{gpuready.variables['PATH']}"
    command = [*slurm, "sbatch", "--wait", write(job.folder / "job.sh", edit(script))]
    job.start(bare=True, command=command, SLURM_CONF=settings, PATH=path).process.wait(timeout=300)
    return job.log("node0.log"), job.log("node1.log")


def test_slurm_hang_and_restart(gpuready, real, tools, tmp_path_factory):
    each_step = """if rank == 0: print("step", step)
        if step == 20: return
        if step == 5 and rank == 1 and os.environ["GPUREADY_RESTART_COUNT"] == "0": time.sleep(600)  # here"""
    job = real(TRAINING.format(each_step=each_step) + "train(int(os.environ['RANK']))")
    flags = f"gpuready run {' '.join(STOP)} --restarts 1"
    logs = submit(
        gpuready,
        job,
        tools,
        tmp_path_factory,
        "--time=0:05:00",
        edit=lambda text: text.replace("gpuready run ", flags + " "),
    )
    # torchrun may give rank 0 to either node, and to another after the restart.
    first, other = sorted(
        (log.partition("restarting")[0] for log in logs), key=lambda log: "step 0" not in log
    )
    assert f"[job-hung] rank 1\n  {job.script}:{job.places[0]['line']}\n" in first and "job-hung" not in other
    assert "step 20" in "".join(logs) and job.process.returncode == 0, logs


def test_slurm_walltime(gpuready, real, tools, tmp_path_factory):
    handler = "signal.signal(signal.SIGUSR1, lambda *_: open('saved' + os.environ['RANK'], 'w'))"
    each_step = """real.all_reduce(seen := torch.tensor(int(os.path.exists("saved1"))))
        time.sleep(3 if seen else 0.1)
        if seen: return"""
    job = real(handler + TRAINING.format(each_step=each_step) + "train(0)")
    # Slurm's own deadline counts, and not the script's.
    logs = submit(
        gpuready,
        job,
        tools,
        tmp_path_factory,
        "--time=5:00:00",
        "--warn-before=70s",
        edit=lambda text: text.replace("--time=05:00:00", "--time=2"),
    )
    assert all("sent SIGUSR1" in log and "warning-signal-unhandled" not in log for log in logs), logs
    assert job.process.returncode == 0 and len(list(job.folder.glob("saved?"))) == 2


def test_one_verdict_under_mpirun(live):
    job = live(loop("time.sleep(600)  # here", culprit=2))
    mpirun = [
        *without_network("mpirun"),
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        *("--mca", "oob_tcp_if_include", "lo", "--mca", "plm_rsh_agent", "false"),
        "--tag-output",
        "-n",
        "3",
    ]
    as_rank = ["sh", "-c", 'RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=3 exec "$@"', "sh", *job.command(0)]
    job.start(bare=True, command=[*mpirun, BINARY, "run", "--no-check", *STOP, "--", *as_rank]).process.wait(
        timeout=120
    )
    assert set(re.findall(r",(\d)\]<stderr>:error \[job-hung\] (.*)", job.log())) == {("0", "rank 2")}, (
        job.log()
    )
