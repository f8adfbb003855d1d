"""Jobs of several ranks in plain Python, with as much of torch as shows in their stacks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from support.environments import write
from support.jobs import wait_until
from support.program import BINARY, BUILD, Outcome

# Each kind of collective is a file, to which each rank appends its mark.
C10D = """
import os, time
rank, size, calls = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)), {}
def enqueue(kind):
    calls[kind] = wanted = calls.get(kind, 0) + 1
    path = f"{kind}.{os.environ.get('GPUREADY_RESTART_COUNT', 0)}"
    with open(path, "ab") as file:
        file.write(b".")
    return lambda: os.stat(path).st_size >= wanted * size
def wait(kind):
    is_done = enqueue(kind)
    while not is_done():
        time.sleep(0.004)
def init_process_group(): wait("init")
def all_reduce(): wait("all_reduce")
def barrier(): wait("barrier")
"""
# As on NCCL: the call returns at once, and .item() then spins in C, with no Python frame.
NCCL = """
import ctypes, functools, threading, time
from torch.distributed import distributed_c10d
libc = ctypes.CDLL(None)
class Loss:
    def __init__(self):
        self.lock = ctypes.c_int()
        libc.pthread_spin_init(ctypes.byref(self.lock), 0)
        self.item = functools.partial(libc.pthread_spin_lock, ctypes.byref(self.lock))
        self.item()
        is_done = distributed_c10d.enqueue("all_reduce")
        threading.Thread(target=self.finish, args=[is_done], daemon=True).start()
    def finish(self, is_done):
        while not is_done():
            time.sleep(0.004)
        libc.pthread_spin_unlock(ctypes.byref(self.lock))
"""
DATALOADER = """
import multiprocessing
from torch.utils.data._utils.worker import _worker_loop
class DataLoader:
    def __init__(self, fetch, workers=0):
        self.fetch, self.workers, self.index = fetch, workers, -1
        context = multiprocessing.get_context("fork")
        self.pipes = [context.Pipe() for _ in range(workers)]
        for _, end in self.pipes:
            context.Process(target=_worker_loop, args=(fetch, end), daemon=True).start()
    def __next__(self):
        self.index += 1
        if self.workers:
            return self._try_get_data(self.pipes[self.index % self.workers][0])
        return self.fetch(self.index)
    def _try_get_data(self, pipe):
        pipe.send(self.index)
        while not pipe.poll(0.3):
            pass
        return pipe.recv()
"""
WORKER = """
def _worker_loop(fetch, pipe):
    while True:
        pipe.send(fetch(pipe.recv()))
"""
# Like torchrun, it gives each rank a session of its own, and ends all when one fails or it is asked to.
LAUNCHER = """
import os, signal, subprocess, sys, time
count, node, nodes = int(sys.argv[1]), int(os.environ.get("NODE", 0)), int(os.environ.get("NODES", 1))
sizes = {"WORLD_SIZE": str(count * nodes), "LOCAL_WORLD_SIZE": str(count), "MASTER_PORT": str(os.getpid())}
ranks = [
    subprocess.Popen([sys.executable, "-Su", *sys.argv[2:]], start_new_session=True,
                     env={**os.environ, **sizes, "RANK": str(node * count + i), "LOCAL_RANK": str(i)})
    for i in range(count)
]
def end(status):
    for rank in ranks:
        rank.kill()
    os._exit(status)
signal.signal(signal.SIGTERM, lambda *_: end(1))
while None in (statuses := [rank.poll() for rank in ranks]) and not any(statuses):
    time.sleep(0.02)
end(int(any(statuses)))
"""
PRELUDE = """\
import fcntl, os, signal, socket, subprocess, sys, threading, time
from torch.distributed import distributed_c10d as dist
from torch.distributed.nccl import Loss
from torch.utils.data.dataloader import DataLoader
rank = dist.rank
"""
LIBRARY = {
    "torch/distributed/distributed_c10d.py": C10D,
    "torch/distributed/nccl.py": NCCL,
    "torch/utils/data/dataloader.py": DATALOADER,
    "torch/utils/data/_utils/worker.py": WORKER,
    "launcher.py": LAUNCHER,
}
QUICK = ("--hang-after", "1")
STOP = (*QUICK, "--on-hang", "stop")


def loop(fault, culprit=1, wait="dist.all_reduce()", steps=1000):
    """A training loop in which one rank does something else at step 3."""
    body = textwrap.indent(textwrap.dedent(fault).strip(), " " * 12)
    return f"""
def train():
    dist.init_process_group()
    for step in range({steps}):
        if step == 3 and rank == {culprit}:
{body}
        {wait}
train()
"""


def yama(folder, scope):
    return {
        "LD_PRELOAD": BUILD / "tests/fakes/libfake_yama.so",
        "FAKE_YAMA_SCOPE": scope,
        "FAKE_YAMA_LOG": folder / "yama.log",
    }


class LiveJob:
    """`code` as train.py in a folder of its own. Its line that ends with `# here` is the one to blame."""

    def __init__(self, program, folder, code):
        self.program, self.folder, self.processes = program, folder, []
        for name, text in LIBRARY.items():
            write(folder / "site-packages" / name, text)
        source = PRELUDE + textwrap.dedent(code)
        self.script = write(folder / "train.py", source)
        marked = [number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# here")]
        self.places = [{"file": str(self.script), "line": number} for number in marked]
        self.variables = {"PYTHONPATH": folder / "site-packages", "LIVE_JOB": folder}

    def command(self, ranks):
        launcher = ["-m", "launcher", str(ranks)] if ranks else []
        return [sys.executable, "-Su", *launcher, str(self.script)]

    def start(self, *flags, ranks=2, bare=False, command=None, log="log", **variables):
        words = command or self.command(ranks)
        with open(self.folder / log, "w") as output:
            self.process = subprocess.Popen(
                words if bare else [BINARY, "run", "--no-check", "--json", *map(str, flags), "--", *words],
                env=self.program.environment({**self.variables, **variables}),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.processes.append(self.process)
        return self

    def log(self, name="log"):
        return (self.folder / name).read_text()

    def wait_for(self, text, log="log"):
        try:
            wait_until(lambda: text in self.log(log))
        except AssertionError:
            raise AssertionError(self.log(log)[-3000:]) from None
        return self

    def finish(self, log="log"):
        """The report is the outcome's `out`, and all that came before it is its `err`."""
        for process in self.processes:
            process.wait(timeout=120)
        before, brace, report = self.log(log).rpartition('{\n  "schema"')
        return Outcome(subprocess.CompletedProcess([], self.process.returncode, brace + report, before))

    def pids(self):
        """Of all its processes that are alive."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"LIVE_JOB={self.folder}\0".encode() in (folder / "environ").read_bytes():
                    found.append(int(folder.name))
        return found

    def close(self):
        for pid in self.pids():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()


@contextlib.contextmanager
def live_jobs(program, folder):
    """Makes jobs, and kills what is left of them. They mostly sleep, so a test may start many at once."""
    jobs = []

    def make(code):
        jobs.append(LiveJob(program, folder / f"job {len(jobs)}", code))
        return jobs[-1]

    try:
        yield make
    finally:
        for job in jobs:
            job.close()


def in_seconds(seconds):
    return int(time.time()) + seconds


# It prints its own stack, and then stays on the same line.
STACK_SCRIPT = """\
import json, sys, time, traceback
def report():
    frames = traceback.extract_stack()[-2::-1]
    print(json.dumps([[frame.filename, frame.lineno, frame.name] for frame in frames]), flush=True)
    return 600
def 待つ𠮷(depth):
    if depth:
        return 待つ𠮷(depth - 1)
    password = "hunter2-secret"
    return (password,
            time.sleep(report()))
def générateur():
    yield [待つ𠮷(3)
           for _ in range(2)]
class Model:
    def __init__(self):
        try:
            raise ValueError
        except ValueError:
            with open(__file__):{gap}
                self.items = list(map(lambda item: next(item), [générateur()]))
async def main():
    Model()
for _ in range(2000):
    pass
main().send(None)
""".format(gap="\n" * 300)


@contextlib.contextmanager
def stack_script(python, folder):
    """The process, and the stack that it says it has."""
    script = write(folder / "訓練 é.py", STACK_SCRIPT)
    process = subprocess.Popen([python, script], stdout=subprocess.PIPE)
    try:
        stack = json.loads(process.stdout.readline())
        wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0] == "S")
        yield process, stack
    finally:
        process.kill()
        process.wait()


def stack_by_gpuready(gpuready, pid):
    outcome = gpuready("inspect", "--stacks", "--json", pid)
    assert "hunter2" not in outcome.out
    (rank,) = outcome.json["ranks"]
    return [[frame["file"], frame["line"], frame["function"]] for frame in rank["stack"]]


def stack_by_py_spy(program, pid):
    dump = subprocess.check_output([program, "dump", "--json", "--full-filenames", "--pid", str(pid)])
    frames = json.loads(dump)[0]["frames"]
    return [[frame["filename"], frame["line"], frame["name"].rpartition(".")[2]] for frame in frames]
