"""The half of the cases on which the verdicts were developed."""

import fcntl
import hashlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import urllib.request

import torch
import torch.distributed as dist
from planting import Scene, case


@case("job-hung")
def sleeps(_: Scene) -> None:
    time.sleep(3600)  # here


@case("job-hung", is_silent=True)
def takes_a_lock_twice(_: Scene) -> None:
    guard = threading.Lock()
    guard.acquire()
    guard.acquire()  # here


@case("job-hung")
def locks_a_file_twice(scene: Scene) -> None:
    with open(scene.folder / "lock", "w") as one, open(scene.folder / "lock", "w") as other:
        fcntl.flock(one, fcntl.LOCK_EX)
        fcntl.flock(other, fcntl.LOCK_EX)  # here


@case("job-hung")
def asks_a_mute_server(scene: Scene) -> None:
    urllib.request.urlopen(f"http://{scene.server}/mute")  # here


@case("job-hung")
def enters_a_barrier_alone(_: Scene) -> None:
    dist.barrier()  # here


@case("job-hung", is_silent=True)
def reduces_alone(scene: Scene) -> None:
    total = torch.ones(3, device=scene.device)
    dist.all_reduce(total, group=dist.new_group())  # here


@case("job-hung")
def is_stopped(_: Scene) -> None:
    os.kill(os.getpid(), signal.SIGSTOP)  # here


@case("job-hung", hook="start")
def never_joins(_: Scene) -> None:
    time.sleep(3600)  # here


@case("job-hung", hook="item", workers=2)
def worker_sleeps(_: Scene) -> None:
    time.sleep(3600)  # here


@case("job-hung", hook="item")
def dataset_waits_for_a_queue(_: Scene) -> None:
    queue.Queue[int]().get()  # here


@case("job-hung")
def waits_for_a_command(_: Scene) -> None:
    subprocess.run(["sleep", "3600"], check=True)  # here


@case("rank-straggling")
def sleeps_at_each_step(_: Scene) -> None:
    time.sleep(0.25)  # here


@case("rank-straggling")
def hashes_at_each_step(_: Scene) -> None:
    hashlib.pbkdf2_hmac("sha256", b"", b"", 1_000_000)  # here


@case("input-starved", hook="item", workers=2, on_all=True)
def workers_are_slow(_: Scene) -> None:
    time.sleep(0.08)  # here


@case("input-starved", hook="item", on_all=True)
def dataset_computes(_: Scene) -> None:
    sum(range(1_500_000))  # here


@case(None, is_silent=True)
def prints_nothing(_: Scene) -> None:
    pass


@case(None)
def saves_for_long(scene: Scene) -> None:
    weights = torch.zeros(1 << 20)
    for _ in scene.during_pause():
        torch.save(weights, scene.folder / "checkpoint")
        time.sleep(0.3)


@case(None, is_silent=True)
def tokenises_in_python(scene: Scene) -> None:
    words: dict[str, int] = {}
    for turn in scene.during_pause():
        for word in f"line {turn % 1000} of the corpus".split():
            words.setdefault(word, len(words))


@case(None)
def makes_one_long_call(scene: Scene) -> None:
    start = time.time()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 500_000)
    hashlib.pbkdf2_hmac("sha256", b"", b"", int(500_000 * scene.pause / (time.time() - start)))


@case(None)
def runs_a_busy_command(scene: Scene) -> None:
    code = f"import time\nend = time.time() + {scene.pause}\nwhile time.time() < end: pass"
    subprocess.run([sys.executable, "-c", code], check=True)


@case(None, backend="nccl")
def keeps_the_gpu_busy(scene: Scene) -> None:
    matrix = torch.randn(8192, 8192, device=scene.device, dtype=torch.bfloat16)
    for _ in scene.during_pause():
        (matrix @ matrix).sum().item()
