"""`gpuready test` on several nodes, all on loopback."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest

from support.environments import write
from support.fake_cuda import Rig, failures, finish, measured, wait_until, without_network
from support.program import BINARY, REPOSITORY
from support.ranks import Job
from support.slurm import private_slurm


@pytest.fixture
def rig(gpuready, tmp_path, torch_template):
    return Rig(gpuready, tmp_path, torch_template.folder)


@pytest.fixture
def job(rig):
    started = Job(rig)
    yield started
    for process in started.processes:
        process.kill()


def headline(outcome):
    return outcome.json["sections"][0]["rows"][0]["text"]


def test_three_healthy_nodes_give_one_report(job):
    outcome = job("count=2", "count=2", "count=2")
    assert (outcome.status, outcome.ids()) == (0, [])
    assert headline(outcome) == "3 ranks, from torchrun; 6 GPUs tested on 3 nodes"
    assert measured(outcome, "all-reduce-across-nodes", "6 GPUs on 3 nodes")["value"] == 40
    assert [(node["name"], node["speeds"]["matmul"]) for node in outcome.json["nodes"]] == [
        (f"node{i}", 270) for i in range(3)
    ]


def test_the_slow_the_different_and_the_faulty_are_named(job):
    outcome = job("", "tflops=200", {"nvml": "driver=565.57.01"}, "flip=add_vectors")
    assert (outcome.status, outcome.ids()) == (1, ["gpu-hardware-fault", "node-differs", "node-slow"])
    assert outcome.finding("node-slow")["evidence"] == [
        "node1: matmul of GPU 0 is 200 TFLOP/s, and the median 270"
    ]
    assert outcome.finding("node-differs")["evidence"] == [
        "driver is 565.57.01 on node2, but 570.86.15 on 3 others"
    ]
    assert outcome.finding("gpu-hardware-fault")["subject"].endswith(" on node3")
    assert "node3 could not take part" in outcome.skipped("nccl-failed")


def test_other_gpus_are_different_and_not_slow(job):
    outcome = job("", "", "name=NVIDIA_A10G tflops=60", only="gpus")
    assert (outcome.ids(), outcome.finding("node-differs")["subject"]) == (["node-differs"], "node2")


@pytest.mark.parametrize("count", [3, 4])
def test_a_slow_network_link_is_traced_to_its_node(job, count):
    outcome = job(*[""] * (count - 1), "nccl_network_speed=5", only="nccl")
    assert outcome.finding("node-slow")["evidence"] == [
        f"node{count - 1}: at best 5.00 GB/s, and the median 40.0"
    ]


def test_a_node_that_breaks_the_all_reduce_is_named(job):
    # The others hang, and are aborted; in pairs, they wait for the timeout.
    outcome = job("", "nccl_fault=error nccl_scope=network", "", only="nccl", flags=["--timeout", 5])
    subjects = [f["subject"] for f in outcome.json["findings"] if f["id"] == "nccl-failed"]
    assert (outcome.status, subjects) == (1, ["NCCL across 3 GPUs on 3 nodes", "node1"])
    assert "node1: misc/socket.cc:49 NCCL WARN A planted failure" in outcome.json["findings"][0]["evidence"]
    assert job.rig.survivors() == []


def test_a_workaround_is_tried_on_all_nodes_together(job):
    cuda = "nccl_fault=error nccl_scope=network nccl_needs=NCCL_CROSS_NIC="
    outcome = job("", cuda, only="nccl", NCCL_CROSS_NIC="0")
    assert outcome.finding("nccl-env-conflict")["commands"] == ["unset NCCL_CROSS_NIC"]
    assert failures(outcome) == [("all-reduce-across-nodes", "2 GPUs on 2 nodes")]


def test_each_nodes_own_fix_lets_it_join_the_rest(job):
    outcome = job("", "", "", only="nccl", NCCL_NET="gIB")
    finding = outcome.finding("nccl-net-plugin")
    assert (finding["subject"], finding["commands"][0]) == (
        "NCCL_NET on all 3 nodes",
        "export NCCL_NET=Socket",
    )
    assert measured(outcome, "all-reduce-across-nodes", "3 GPUs on 3 nodes")["status"] == "pass"


def test_idle_rdma_cards(job, machine):
    machine.gpu()
    machine.rdma()
    outcome = job("", "", only="nccl", flags=["--root", machine.root], NCCL_IB_DISABLE="1")
    assert outcome.finding("nccl-slow")["commands"][0] == "unset NCCL_IB_DISABLE"


def test_a_setting_in_a_file_is_not_fixed_with_unset(job, machine):
    machine.gpu()
    machine.rdma()
    write(machine.root / "etc/nccl.conf", "NCCL_IB_DISABLE=1\n")
    finding = job("", "", only="nccl", flags=["--root", machine.root]).finding("nccl-slow")
    assert "/etc/nccl.conf:1" in finding["text"] and "unset NCCL_IB_DISABLE" not in finding["commands"]
    assert "libibverbs" not in finding["text"]


def test_ranks_with_the_same_gpus_test_them_once(job):
    outcome = job(
        *({"cuda": f"count=2 board={rank // 2}", "NCCL_HOSTID": f"node{rank // 2}"} for rank in range(4))
    )
    assert (outcome.ids(), headline(outcome)) == ([], "4 ranks, from torchrun; 4 GPUs tested on 2 nodes")


def test_ranks_with_a_gpu_each(job):
    outcome = job(
        *({"cuda": "count=2 board=0", "CUDA_VISIBLE_DEVICES": gpu} for gpu in range(2)), NCCL_HOSTID="n"
    )
    assert (outcome.ids(), headline(outcome)) == ([], "2 ranks, from torchrun; 2 GPUs tested on 1 node")


def test_nodes_that_share_a_gpu_take_turns(job):
    first = job.start(0, 2, "board=same hang=cublas", "--timeout", 4, only="gpus")
    job.start(1, 2, "board=same skip=add_vectors total=20", only="gpus")
    assert finish(first).status == 1
    # Only the second has room for 17 MiB, and only the first for exactly 7.
    held = [int(size) >> 20 for _, size in job.rig.journal_entries("holds")]
    assert held.index(7) < held.index(17)


def test_strangers_are_refused_and_the_absent_named(job):
    leader = job.start(0, 3, "", "--join-timeout", 6, only="gpus")
    member = job.start(1, 3, only="gpus")
    stranger = job.start(2, 3, "", "--join-timeout", 4, only="gpus", TORCHELASTIC_RUN_ID="another job")
    clients = []

    def calls():
        clients.append(socket.socket())
        return clients[-1].connect_ex(("127.0.0.1", job.port)) == 0

    # One says nothing, one speaks HTTP, and one announces four gigabytes.
    for words in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\xff\xff\xff\xff"):
        wait_until(calls)
        clients[-1].sendall(words)
    outcome, refused = finish(leader), finish(stranger)
    for client in clients:
        client.close()
    finding = outcome.finding("node-missing")
    assert (outcome.status, finding["subject"], finish(member).status) == (1, "rank 2", 1)
    assert [node["name"] for node in outcome.json["nodes"]] == ["node0", "node1"]
    assert (refused.status, refused.out) == (1, "") and "belongs to another job" in refused.err


def test_the_scheduler_names_the_absent_host(rig):
    step = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4, "SLURM_STEP_NODELIST": "localhost,g[08-09,11]"}
    outcome = rig(
        "", "--join-timeout", 1, only="gpus", SLURMD_NODENAME="localhost", SLURM_JOB_ID=os.getpid(), **step
    )
    assert outcome.finding("node-missing")["subject"] == "g08, g09 and g11 (ranks 1, 2 and 3)"


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "broke off"), (signal.SIGSTOP, "fell silent")]
)
def test_a_node_that_dies_or_freezes(job, number, words):
    leader = job.start(0, 2, "", "--join-timeout", 6, only="gpus")
    victim = job.start(1, 2, "hang=cublas", "--join-timeout", 6, only="gpus")
    wait_until(lambda: job.rig.journal_entries("hang"))
    victim.send_signal(number)
    finding = finish(leader).finding("node-missing")
    assert finding["subject"] == "node1 (rank 1)" and words in finding["summary"]


def test_a_long_test_is_not_taken_for_silence(job):
    assert job("", "", only="gpus", flags=["--join-timeout", 4, "--burn", 5]).status == 0


def test_when_rank_0_is_interrupted_all_stop(job):
    leader, member = (job.start(rank, 2, "hang=cublas") for rank in range(2))
    wait_until(lambda: len(job.rig.journal_entries("hang")) == 2)
    leader.send_signal(signal.SIGINT)
    assert (finish(leader).status, "lost rank 0" in finish(member).err, job.rig.survivors()) == (
        130,
        True,
        [],
    )


def test_a_rank_with_other_stages_is_left_out(job):
    outcome = job({"only": "gpus"}, {"only": "nccl"})
    assert "other stages" in outcome.finding("node-missing")["summary"]


def test_a_port_that_is_taken(job):
    with socket.create_server(("127.0.0.1", job.port)):
        outcome = finish(job.start(0, 2))
    assert outcome.status == 2 and f"port {job.port}: Address already in use" in outcome.err


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        ([], {"SLURM_PROCID": 0, "SLURM_NTASKS": 4, "SLURM_JOB_ID": 7}),
        ([], {"WORLD_SIZE": 4}),
        (["--alone"], {"RANK": 3, "WORLD_SIZE": 4}),
    ],
)
def test_a_batch_script_or_shell_waits_for_nobody(rig, flags, variables):
    outcome = rig("", *flags, only="gpus", **variables)
    assert outcome.status == 0 and "nodes" not in outcome.json


def test_the_shell_of_srun_pty_waits_for_nobody(rig):
    variables = rig.variables(SLURM_PROCID=0, SLURM_STEP_NUM_TASKS=4, SLURM_PTY_PORT=1)
    leader, follower = pty.openpty()
    process = subprocess.run(
        ["setsid", "--ctty", BINARY, *rig.arguments("--json", only="gpus")],
        env=rig.program.environment(variables),
        stdin=follower,
        capture_output=True,
    )
    os.close(leader)
    os.close(follower)
    assert process.returncode == 0 and "nodes" not in json.loads(process.stdout)


@pytest.mark.parametrize(
    ("flags", "rank", "words"),
    [
        ([], "4", "RANK=4 and WORLD_SIZE=4"),
        ([], "x", "RANK=x"),
        (["--rendezvous", "a:0"], "1", "--rendezvous a:0"),
    ],
)
def test_a_wrong_place_in_the_job(rig, flags, rank, words):
    outcome = rig("", *flags, RANK=rank, WORLD_SIZE=4)
    assert outcome.status == 2 and words in outcome.err


def test_a_thousand_nodes_give_a_short_report(rig):
    def run(*flags):
        command = [
            sys.executable,
            REPOSITORY / "bench/simulated_nodes.py",
            "--gpuready",
            BINARY,
            "--python",
            rig.python,
        ]
        environment = rig.program.environment(rig.variables())
        return subprocess.run(
            [*command, "--settle", "0", *flags], env=environment, capture_output=True, text=True, timeout=600
        ).stdout

    assert len(run().splitlines()) < 100
    report = json.loads(run("--json", "--nodes", "100"))
    assert [(f["id"], f["subject"]) for f in report["findings"] if f["severity"] != "note"] == [
        ("node-missing", "node80 (rank 80)"),
        ("gpu-hardware-fault", "GPU 5 on node64"),
        ("node-slow", "node17"),
        ("node-differs", "node0 and node33"),
    ]
    assert "570.86.15 on node0 and node33" in report["findings"][3]["evidence"][1]


# Each rank becomes a node of its own, and the last is slow.
AS_NODE = """
rank=${SLURM_PROCID:-$OMPI_COMM_WORLD_RANK}
NCCL_HOSTID=n$rank FAKE_CUDA="$FAKE_CUDA board=$rank tflops=$((rank == 2 ? 170 : 270))" exec "$@"
"""


def assert_three_nodes(outcome, launcher):
    assert outcome.out.startswith("{"), outcome.out + outcome.err
    assert headline(outcome) == f"3 ranks, from {launcher}; 3 GPUs tested on 3 nodes"
    assert (outcome.status, outcome.finding("node-slow")["subject"]) == (0, "n2")
    assert measured(outcome, "all-reduce-across-nodes", "3 GPUs on 3 nodes")["status"] == "pass"


def test_under_real_open_mpi(rig):
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"]
    launcher = [
        *without_network(mpirun[0]),
        *mpirun,
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "--mca",
        "plm_rsh_agent",
        "false",
        "sh",
        "-c",
        AS_NODE,
        "sh",
    ]
    # Open MPI 4 makes a secret for the job, so the ranks need no home.
    makes_secret = " 4." in subprocess.run([mpirun[0], "--version"], capture_output=True, text=True).stdout
    homeless = ["env", "HOME=/proc/absent", "TMPDIR=/proc/absent"] if makes_secret else []
    assert_three_nodes(finish(rig.start(launcher=[*launcher, *homeless])), "mpirun")


def test_under_real_slurm(rig, tmp_path_factory):
    slurm, settings = private_slurm(tmp_path_factory)
    launcher = [*slurm, "srun", "--nodes", "3", "sh", "-c", AS_NODE, "sh"]
    # The shell that salloc gives has this variable, and srun passes it on.
    variables = {"SLURM_CONF": settings, "SLURM_PTY_PORT": 1}
    outcome = finish(rig.start(launcher=launcher, **variables))
    assert_three_nodes(outcome, "srun")
    assert (rig.program.home / ".gpuready-job-key").exists()
