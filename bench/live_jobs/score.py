"""The half of the cases that is only scored."""

import concurrent.futures
import gc
import gzip
import json
import multiprocessing
import os
import pickle
import random
import re
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.request
import zlib

import filelock
import torch
import torch.distributed as dist
from planting import Scene, case


def connect(scene: Scene) -> socket.socket:
    host, port = scene.server.split(":")
    return socket.create_connection((host, int(port)))


def count_words(seed: int) -> int:
    return len({word for line in range(40_000) for word in f"{seed} text {line}".split()})


@case("job-hung")
def waits_for_a_lock_file(scene: Scene) -> None:
    holder = subprocess.Popen(["flock", scene.folder / "cache.lock", "sleep", "3600"])
    time.sleep(1)
    with filelock.FileLock(scene.folder / "cache.lock"):  # here
        holder.kill()


@case("job-hung", is_silent=True)
def waits_for_an_event(_: Scene) -> None:
    threading.Event().wait()  # here


@case("job-hung")
def polls_for_a_file(scene: Scene) -> None:
    while not (scene.folder / "done").exists():
        time.sleep(0.5)  # here


@case("job-hung")
def downloads_from_a_mute_server(scene: Scene) -> None:
    torch.hub.download_url_to_file(f"http://{scene.server}/mute", str(scene.folder / "weights"))  # here


@case("job-hung")
def gathers_objects_alone(scene: Scene) -> None:
    dist.all_gather_object([None] * dist.get_world_size(), scene.rank)  # here


@case("job-hung", is_silent=True)
def receives_what_nobody_sends(scene: Scene) -> None:
    dist.recv(torch.ones(4, device=scene.device), (scene.rank + 1) % dist.get_world_size())  # here


@case("job-hung")
def makes_a_group_alone(scene: Scene) -> None:
    dist.barrier(dist.new_group(backend="gloo"))  # here


@case("job-hung", hook="item", workers=2)
def worker_opens_a_fifo(scene: Scene) -> None:
    os.mkfifo(scene.folder / "shard")
    (scene.folder / "shard").read_bytes()  # here


@case("job-hung", hook="item", workers=3, is_silent=True)
def worker_waits_for_a_semaphore(_: Scene) -> None:
    with multiprocessing.Semaphore(0):  # here
        pass


@case("job-hung", hook="item", workers=1)
def worker_reads_a_socket(scene: Scene) -> None:
    connect(scene).recv(1)  # here


@case("job-hung", hook="item", workers=2)
def worker_is_stopped(_: Scene) -> None:
    signal.raise_signal(signal.SIGSTOP)  # here


@case("job-hung", hook="item")
def dataset_waits_for_a_database(scene: Scene) -> None:
    one, other = (sqlite3.connect(scene.folder / "index.db", timeout=3600) for _ in range(2))
    one.execute("begin exclusive")
    other.execute("begin exclusive")  # here


@case("job-hung")
def asks_a_question(_: Scene) -> None:
    sys.stdin = os.fdopen(os.pipe()[0])
    input("Overwrite the checkpoint? ")  # here


@case("job-hung")
def waits_for_a_future(_: Scene) -> None:
    def upload() -> None:
        threading.Semaphore(0).acquire()  # here

    concurrent.futures.ThreadPoolExecutor().submit(upload).result()


@case("job-hung")
def sticks_in_a_backward_hook(scene: Scene) -> None:
    def log_gradient(_: torch.Tensor) -> None:
        select.select([], [], [])  # here

    weight = torch.ones(2, device=scene.device, requires_grad=True)
    weight.register_hook(log_gradient)
    weight.sum().backward()


@case("job-hung", is_silent=True)
def loops_for_ever(_: Scene) -> None:
    while True:  # here
        pass  # here


@case("job-hung")
def backtracks_in_a_pattern(_: Scene) -> None:
    re.match(r"(a+)+$", "a" * 64 + "b")  # here


@case("job-hung")
def stops_itself(_: Scene) -> None:
    signal.raise_signal(signal.SIGSTOP)  # here


@case("job-hung")
def ends_and_leaves_its_sockets(_: Scene) -> None:
    if os.fork() == 0:
        time.sleep(3600)
    os._exit(0)


@case("job-hung", hook="start")
def ends_before_joining(_: Scene) -> None:
    sys.exit(0)


@case("job-hung", hook="start")
def downloads_before_joining(scene: Scene) -> None:
    urllib.request.urlretrieve(f"http://{scene.server}/mute", scene.folder / "data")  # here


@case("job-hung")
def saves_into_a_fifo(scene: Scene) -> None:
    os.mkfifo(scene.folder / "checkpoint")
    torch.save(torch.ones(4), scene.folder / "checkpoint")  # here


@case("job-hung")
def fills_a_pipe(_: Scene) -> None:
    child = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # here


@case("job-hung")
def sticks_while_a_thread_prints(_: Scene) -> None:
    def beat() -> None:
        while True:
            print("still alive", flush=True)
            time.sleep(2)

    threading.Thread(target=beat, daemon=True).start()
    os.read(os.pipe()[0], 1)  # here


@case("job-hung", hook="item", workers=2, on_all=True)
def all_workers_wait_for_a_server(scene: Scene) -> None:
    urllib.request.urlopen(f"http://{scene.server}/mute")  # here


@case("job-hung")
def retries_for_ever(scene: Scene) -> None:
    while True:
        try:
            urllib.request.urlopen(f"http://{scene.server}/mute", timeout=10)  # here
        except OSError:
            continue


@case("rank-straggling")
def writes_a_large_log(scene: Scene) -> None:
    (scene.folder / "log").write_text(json.dumps(list(range(3_000_000))))  # here


@case("rank-straggling", is_silent=True)
def collects_garbage(_: Scene) -> None:
    for _turn in range(3):
        gc.collect()  # here


@case("rank-straggling")
def runs_a_command_at_each_step(_: Scene) -> None:
    subprocess.run(["sleep", "0.3"], check=True)  # here


@case("rank-straggling")
def reports_to_a_slow_server(scene: Scene) -> None:
    for _ in range(4):
        urllib.request.urlopen(f"http://{scene.server}/late").read()  # here


@case("input-starved", hook="item", workers=1, on_all=True)
def worker_decodes_slowly(_: Scene) -> None:
    zlib.compress(random.randbytes(1_500_000))  # here


@case("input-starved", hook="item", workers=2, on_all=True)
def workers_fetch_each_item(scene: Scene) -> None:
    urllib.request.urlopen(f"http://{scene.server}/late").read()  # here


@case("input-starved", hook="item", on_all=True, is_silent=True)
def dataset_augments(_: Scene) -> None:
    torch.fft.fft2(torch.rand(2048, 1024))  # here


@case("input-starved", hook="item", workers=2)
def one_rank_has_a_slow_disk(_: Scene) -> None:
    select.select([], [], [], 0.1)  # here


@case(None)
def tokenises_in_a_pool(scene: Scene) -> None:
    with multiprocessing.Pool(1) as pool:
        for turn in scene.during_pause():
            pool.map(count_words, range(turn, turn + 100))


@case(None)
def downloads_slowly(scene: Scene) -> None:
    urllib.request.urlretrieve(f"http://{scene.server}/slow", scene.folder / "data")


@case(None, is_silent=True)
def downloads_into_memory(scene: Scene) -> None:
    urllib.request.urlopen(f"http://{scene.server}/slow").read()


@case(None)
def evaluates_alone(scene: Scene) -> None:
    judge = torch.nn.Linear(512, 512).to(scene.device)
    scores = []
    with torch.no_grad():
        for _ in scene.during_pause():
            scores.append(judge(torch.rand(256, 512, device=scene.device)).mean().item())


@case(None)
def saves_shards_and_syncs(scene: Scene) -> None:
    for turn in scene.during_pause():
        with open(scene.folder / f"shard{turn % 3}", "wb") as file:
            torch.save(torch.rand(1 << 18), file)
            os.fsync(file.fileno())
        time.sleep(1)


@case(None, is_silent=True)
def compresses_a_checkpoint(scene: Scene) -> None:
    block = pickle.dumps([random.random() for _ in range(200_000)])
    with gzip.open(os.devnull, "wb") as file:
        for _ in scene.during_pause():
            file.write(block)


@case(None)
def builds_an_extension(scene: Scene) -> None:
    (scene.folder / "kernel.cpp").write_text('#include <regex>\nstd::regex pattern("a+");\n')
    loop = f"while [ $SECONDS -lt {scene.pause} ]; do g++ -O2 -c kernel.cpp; done"
    subprocess.run(["bash", "-c", loop], cwd=scene.folder, check=True)


@case(None)
def compiles_graphs(scene: Scene) -> None:
    for turn in scene.during_pause():
        torch.compiler.reset()
        layer = torch.nn.TransformerEncoderLayer(32, 2, 32 + turn).to(scene.device)
        torch.compile(layer, backend="aot_eager")(torch.rand(4, 2, 32, device=scene.device))


@case(None, on_all=True, is_silent=True)
def all_prepare_data(scene: Scene) -> None:
    for turn in scene.during_pause():
        count_words(turn)


@case(None, on_all=True)
def one_prepares_under_a_lock(scene: Scene) -> None:
    with filelock.FileLock(scene.folder / "cache.lock"):
        if not (scene.folder / "cache").exists():
            for turn in scene.during_pause():
                count_words(turn)
            (scene.folder / "cache").touch()


@case(None, on_all=True)
def others_poll_for_an_index(scene: Scene) -> None:
    if scene.rank == scene.target:
        for _ in scene.during_pause():
            sorted(random.random() for _ in range(200_000))
        (scene.folder / "index").touch()
    while not (scene.folder / "index").exists():
        time.sleep(1)


@case(None, hook="item", workers=2)
def worker_fills_a_shuffle_buffer(scene: Scene) -> None:
    for turn in scene.during_pause():
        count_words(turn)


@case(None, hook="item")
def dataset_unpacks_a_shard(scene: Scene) -> None:
    packed = zlib.compress(bytes(20_000_000))
    for _ in scene.during_pause():
        zlib.decompress(packed)


@case(None)
def waits_for_a_saving_thread(scene: Scene) -> None:
    def write() -> None:
        for _ in scene.during_pause():
            (scene.folder / "checkpoint").write_bytes(bytes(500_000))
            time.sleep(0.5)

    thread = threading.Thread(target=write)
    thread.start()
    while thread.is_alive():
        time.sleep(1)


@case(None)
def uploads_at_a_limited_rate(scene: Scene) -> None:
    for _part in scene.during_pause():
        urllib.request.urlopen(f"http://{scene.server}/late").read()
        time.sleep(2)


@case(None, hook="start")
def prepares_before_joining(scene: Scene) -> None:
    for turn in scene.during_pause():
        count_words(turn)


@case(None, is_silent=True)
def inverts_large_matrices(scene: Scene) -> None:
    matrix = torch.rand(4000, 4000, dtype=torch.float64)
    for _ in scene.during_pause():
        torch.linalg.inv(matrix)


@case(None)
def copies_a_dataset(scene: Scene) -> None:
    loop = f"while [ $SECONDS -lt {scene.pause} ]; do head -c 2000000 /dev/zero > copy; sleep 1; done"
    os.system(f"cd {scene.folder} && bash -c '{loop}'")


@case(None)
def scaler_skips_and_rank_saves(scene: Scene) -> None:
    for scale in (65536, 32768, 16384):
        print(f"step 12 loss inf\nOVERFLOW! Skipping step. Attempted loss scale: {scale}", flush=True)
    for _ in scene.during_pause():
        torch.save([torch.rand(1000) for _ in range(500)], scene.folder / "checkpoint")


@case(None, workers=2)
def waits_for_an_executor(scene: Scene) -> None:
    def prepare() -> None:
        for turn in scene.during_pause():
            count_words(turn)

    concurrent.futures.ThreadPoolExecutor().submit(prepare).result()


@case(None, on_all=True)
def all_save_their_shards(scene: Scene) -> None:
    for _ in scene.during_pause():
        torch.save(torch.rand(1 << 16), scene.folder / f"shard{scene.rank}")
        time.sleep(0.25)


@case(None)
def prints_samples_slowly(scene: Scene) -> None:
    for turn in scene.during_pause():
        print(f"sample {turn}: {count_words(turn)} words", flush=True)
        time.sleep(3)
