"""Plays the other nodes of a large job to a real rank 0, on loopback, and times the merged report.

Node 17 is slow, node 33 has another driver, node 64 has a faulty GPU, and node 80 dies. The report goes to
standard output, and the time to standard error.
"""

import argparse
import hmac
import json
import os
import random
import resource
import secrets
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

SPEEDS = {
    "memory-pattern": 3250,
    "device-copy": 2990,
    "host-to-device": 55,
    "device-to-host": 55,
    "matmul": 780,
    "peer-copy-engine": 390,
    "peer-copy-kernel": 370,
    "all-reduce": 430,
}
CHECKS = ["vector-add", "planted-word", "torch", "training", "triton", "flash-attn", "torch.distributed"]


def connect(port: int) -> socket.socket:
    deadline = time.monotonic() + 120
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=300)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def sign(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


class Rank:
    """Speaks the protocol of rendezvous.h and signed_connection.h in src/selftest/cluster/."""

    def __init__(self, number: int, port: int, key: str) -> None:
        self.socket = connect(port)
        self.stream = self.socket.makefile("rb")
        self.sent = self.received = 0
        _, job, _, theirs = self.read().split()
        ours = secrets.token_hex(16)
        self.session = sign(key, f"{job} {number} {theirs} {ours}")
        self.write(f"{number} variable {ours} {sign(self.session, 'join')}")
        if self.read() != sign(self.session, "admit"):
            raise SystemExit("rank 0 does not have the key")

    def write(self, text: str) -> None:
        self.socket.sendall(struct.pack("!I", len(text)) + text.encode())

    def read(self) -> str:
        return self.stream.read(struct.unpack("!I", self.stream.read(4))[0]).decode()

    def send(self, text: str) -> None:
        self.write(sign(self.session, f"follower {self.sent} {text}") + text)
        self.sent += 1

    def receive(self) -> str:
        signed = self.read()
        text = signed[64:]
        if signed[:64] != sign(self.session, f"leader {self.received} {text}"):
            raise SystemExit("a message of rank 0 has a wrong signature")
        self.received += 1
        return self.receive() if text in ("alive", "alarm") else text

    def close(self) -> None:
        self.stream.close()
        self.socket.close()


def node_report(number: int) -> dict[str, Any]:
    noise = random.Random(number)
    figures: list[dict[str, Any]] = [{"name": name, "subject": "GPU 0", "value": 0} for name in CHECKS]
    for name, speed in SPEEDS.items():
        value = speed * noise.uniform(0.96, 1.02) * (0.7 if (number, name) == (17, "matmul") else 1)
        unit = "TFLOP/s" if name == "matmul" else "GB/s"
        figures.append({"name": name, "subject": "GPU 3", "value": round(value, 1), "unit": unit})
    traits = {f"package library{i}": "1.2.3" for i in range(200)} | {f"GPU {i}": "H100" for i in range(8)}
    # With a trait of its own on every node, no two can be compared as a whole.
    traits |= {"driver": "570.86.15" if number == 33 else "580.65.06", "$PATH": f"/local/{number}/bin"}
    fault = {"id": "gpu-hardware-fault", "subject": "GPU 5", "summary": "It gives wrong results."}
    return {
        "name": f"node{number}",
        "gpu_model": "H100",
        "gpus": 8,
        "figures": figures,
        "findings": [{"finding": fault}] if number == 64 else [],
        "skipped": [{"id": "pcie-acs-redirect", "reason": "the bridges cannot be read without root"}],
        "traits": "".join(f"{label}\t{value}\n" for label, value in traits.items()),
    }


def clocks(process: int) -> tuple[float, float]:
    """The time of day, and the CPU time that the process has used."""
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return time.perf_counter(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def play(leader: int, count: int, port: int, key: str, settle: float) -> str:
    ranks = {number: Rank(number, port, key) for number in range(1, count)}
    for number, rank in ranks.items():
        rank.receive()
        rank.send(json.dumps({"node": f"node{number}", "gpus": [str(number)], "stages": ["gpus"]}))
    for rank in ranks.values():
        rank.receive()
    ranks.pop(80).close()
    answers = {number: json.dumps(node_report(number)) for number in ranks}
    time.sleep(settle)
    start = clocks(leader)
    for number, rank in ranks.items():
        rank.send(answers[number])
    # The order to finish comes once the report has been printed.
    ranks[1].receive()
    end = clocks(leader)
    for rank in ranks.values():
        rank.close()
    return f"{end[0] - start[0]:.2f} s, and {end[1] - start[1]:.2f} s of rank 0's CPU time"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuready", required=True)
    parser.add_argument("--nodes", type=int, default=1000, help="at least 100")
    parser.add_argument("--settle", type=float, default=5, help="seconds for rank 0 to test its own GPUs")
    arguments, flags = parser.parse_known_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    secret = secrets.token_hex(16)
    job = {"RANK": "0", "WORLD_SIZE": str(arguments.nodes), "MASTER_PORT": "1", "GPUREADY_JOB_KEY": secret}
    command = [arguments.gpuready, "test", "--only", "gpus", "--rendezvous", f"127.0.0.1:{port}", *flags]
    with subprocess.Popen(command, env=os.environ | job | {"NCCL_HOSTID": "node0"}) as leader:
        times = play(
            leader.pid, arguments.nodes, port, sign(secret, f"{arguments.nodes}\n1"), arguments.settle
        )
    print(f"{arguments.nodes} nodes: from the first result to the report, {times}", file=sys.stderr)
    return leader.returncode


if __name__ == "__main__":
    sys.exit(main())
