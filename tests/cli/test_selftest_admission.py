"""Who may take part in a `gpuready test` on several nodes."""

import os
import socket
import struct
import subprocess
import threading

import pytest

from support.environments import write
from support.fake_cuda import Rig, finish, wait_until
from support.ranks import Job

KEY_FILE = ".gpuready-job-key"
OPEN_MPI_SECRET = "OMPI_MCA_orte_precondition_transports"


@pytest.fixture
def job(gpuready, tmp_path, torch_template):
    started = Job(Rig(gpuready, tmp_path, torch_template.folder))
    yield started
    for process in started.processes:
        process.kill()


@pytest.fixture
def other_home(tmp_path):
    (tmp_path / "other").mkdir()
    return tmp_path / "other"


def read_advice(process):
    """What a running rank says up to the line that sets a key, and that line."""
    said = ""
    for line in process.stderr:
        said += line
        if "export GPUREADY_JOB_KEY=" in line:
            return said, line
    raise AssertionError(said)


def test_ranks_that_share_a_home_make_one_private_key(job, gpuready):
    outcome = job(*[""] * 6, only="gpus")
    (file,) = gpuready.home.glob(KEY_FILE + "*")
    key = file.read_text()
    assert (outcome.status, len(outcome.json["nodes"]), file.stat().st_mode & 0o777) == (0, 6, 0o600)
    assert len(key.strip()) == 64 and key.strip() not in outcome.out + outcome.err
    assert job("", "", only="gpus").status == 0 and file.read_text() == key


def test_separate_homes_are_named_at_once_and_the_printed_line_fixes_it(job, other_home):
    ranks = [
        job.start(0, 2, "", "--join-timeout", "1h"),
        job.start(1, 2, "", "--join-timeout", "1h", HOME=other_home),
    ]
    for rank in ranks:
        said, line = read_advice(rank)
        assert "do not share a home" in said and rank.poll() is None
    for rank in ranks:
        rank.kill()
        rank.wait()
    keys = [
        subprocess.check_output(["sh", "-c", line + "printenv GPUREADY_JOB_KEY"], text=True) for _ in range(2)
    ]
    assert keys[0] != keys[1] and len(keys[0].strip()) == 32
    assert job("", {"HOME": other_home}, only="gpus", GPUREADY_JOB_KEY=keys[0].strip()).status == 0


def test_the_report_blames_the_key_and_not_the_network(job):
    leader = job.start(0, 2, "", "--join-timeout", 5, only="gpus", GPUREADY_JOB_KEY="s3cret")
    follower = job.start(1, 2, "", "--join-timeout", 4, only="gpus")
    outcome, refused = finish(leader), finish(follower)
    text = outcome.finding("node-missing")["text"]
    assert (outcome.status, refused.status) == (
        1,
        1,
    ) and "s3cret" not in outcome.out + outcome.err + refused.err
    for said in (text, refused.err):
        assert "rank 0 takes its key from GPUREADY_JOB_KEY; rank 1 takes its key from its home" in said
        assert "export GPUREADY_JOB_KEY=" in said and "--rendezvous" not in said


def test_a_strangers_connection_does_not_end_the_job(job, other_home):
    leader = job.start(0, 2, only="gpus")
    job.start(1, 2, only="gpus", HOME=other_home, NCCL_HOSTID="stranger")
    read_advice(leader)
    member = job.start(1, 2, only="gpus")
    outcome = finish(leader)
    assert (outcome.status, outcome.ids(), finish(member).status) == (0, [], 0)
    assert [node["name"] for node in outcome.json["nodes"]] == ["node0", "node1"]


def test_a_stranger_on_the_port_is_rejected_and_does_not_end_the_job(job, other_home):
    stranger = job.start(0, 2, only="gpus", HOME=other_home)
    member = job.start(1, 2, only="gpus")
    read_advice(member)
    stranger.kill()
    stranger.wait()
    assert job.rig.journal_entries("process") == []
    assert (finish(job.start(0, 2, only="gpus")).status, finish(member).status) == (0, 0)


def change_owner(file):
    if os.geteuid() != 0:
        pytest.skip("a file of another user needs root")
    os.chown(file, 65534, 65534)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.chmod(0o640), "other users have access"),
        (change_owner, "belongs to another user"),
        (lambda file: file.write_text(""), "holds no key"),
        (lambda file: file.symlink_to(file.rename(file.with_name("moved"))), "symbolic link"),
        (lambda file: (file.unlink(), os.mkfifo(file, 0o600)), "not a plain file"),
    ],
)
def test_a_key_file_that_is_not_private_is_refused(job, gpuready, damage, words):
    file = write(gpuready.home / KEY_FILE, "5a" * 32)
    file.chmod(0o600)
    damage(file)
    for outcome in map(finish, [job.start(rank, 2) for rank in range(2)]):
        assert (outcome.status, outcome.out) == (2, "") and words in outcome.err
        assert "export GPUREADY_JOB_KEY=" in outcome.err


@pytest.mark.parametrize("keyless", [0, 1])
def test_a_rank_without_a_key_refuses_and_tells_the_other(job, keyless):
    other = job.start(1 - keyless, 2, "", "--join-timeout", "1h")
    refusing = finish(job.start(keyless, 2, HOME="/proc/absent"))
    assert refusing.status == 2 and "cannot create /proc/absent/" in refusing.err
    assert f"rank {keyless} has no key" in read_advice(other)[0]


def test_one_node_needs_no_home(job, other_home):
    assert job.rig(only="gpus", HOME="/proc/absent", RANK=0, WORLD_SIZE=1).status == 0
    assert job("", "", only="gpus", HOME="/proc/absent", TMPDIR=other_home, LOCAL_WORLD_SIZE=2).status == 0


@pytest.mark.parametrize(
    ("secret", "status"), [("e35edd0fefb6bf7a-c40a656e9d3005c2", 0), ("000003ca00000000-0000000100000000", 2)]
)
def test_open_mpis_secret_is_the_key_only_if_it_is_random(job, secret, status):
    common = {"RANK": None, "OMPI_COMM_WORLD_SIZE": 2, "HOME": "/proc/absent", OPEN_MPI_SECRET: secret}
    ranks = [job.start(rank, 2, only="gpus", OMPI_COMM_WORLD_RANK=rank, **common) for rank in range(2)]
    assert [finish(rank).status for rank in ranks] == [status, status]


class Forwarder:
    """Passes one connection from 127.0.0.2 on to rank 0. `change` gets rank 0's messages."""

    def __init__(self, port, target, change=bytes):
        self.server = socket.create_server(("127.0.0.2", port))
        self.address = f"127.0.0.2:{self.server.getsockname()[1]}"
        self.seen = b""
        threading.Thread(target=self.serve, args=(target, change), daemon=True).start()

    def serve(self, target, change):
        def connects():
            self.leader = socket.socket()
            return self.leader.connect_ex(("127.0.0.1", target)) == 0

        with self.server:
            follower = self.server.accept()[0]
        wait_until(connects)
        threading.Thread(target=self.copy, args=(follower, self.leader, bytes), daemon=True).start()
        self.copy(self.leader, follower, change)

    def copy(self, source, sink, change):
        try:
            with source.makefile("rb") as stream:
                while head := stream.read(4):
                    message = change(stream.read(struct.unpack("!I", head)[0]))
                    self.seen += message
                    sink.sendall(struct.pack("!I", len(message)) + message)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass


def through(job, forwarder, *flags):
    leader = job.start(0, 2, only="gpus", GPUREADY_JOB_KEY="s3cret")
    wait_until(lambda: "Waiting for" in leader.stderr.readline())
    place = {"RANK": 1, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "job", "GPUREADY_JOB_KEY": "s3cret"}
    job.processes.append(
        job.rig.start("board=1", "--rendezvous", forwarder.address, *flags, only="gpus", **place)
    )
    return finish(job.processes[-1])


def test_the_key_does_not_travel(job):
    forwarder = Forwarder(job.port, job.port)
    assert through(job, forwarder).status == 0
    assert b"introduce" in forwarder.seen and b"s3cret" not in forwarder.seen


def test_a_request_that_was_changed_on_its_way_is_rejected(job):
    forwarder = Forwarder(job.port, job.port, lambda message: message.replace(b"introduce", b"finish"))
    outcome = through(job, forwarder)
    assert outcome.status == 1 and "changed on its way" in outcome.err


def test_a_connection_that_is_relayed_from_another_port_is_refused(job):
    outcome = through(job, Forwarder(0, job.port), "--join-timeout", 2)
    assert outcome.status == 1 and "listens on another port" in outcome.err
