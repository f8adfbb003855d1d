"""`gpuready test` between the GPUs of one node: peer copies and NCCL."""

import subprocess
from pathlib import Path

import pytest

from support.environments import library, write
from support.fake_cuda import Rig, failures, measured
from support.machines import REDIRECT


@pytest.fixture
def rig(gpuready, tmp_path, torch_template):
    return Rig(gpuready, tmp_path, torch_template.folder)


def matrix(outcome):
    return next(s["drawing"] for s in outcome.json["sections"] if s["title"].startswith("Copies between"))


def test_the_acs_case(rig, machine):
    machine.two_gpus_on_a_switch(ports=(REDIRECT, REDIRECT), current_link_width="16", max_link_width="16")
    nccl = "nccl_fault=corrupt nccl_needs=NCCL_P2P_DISABLE=1|NCCL_P2P_LEVEL=NVL"
    outcome = rig(f"count=2 peer=1.07 flip=peer_engine {nccl}", "--root", machine.root)
    assert (outcome.status, outcome.ids()) == (1, ["p2p-broken"])
    finding = outcome.finding("p2p-broken")
    assert finding["summary"] == (
        "Copies between these GPUs deliver wrong data. Copies between these GPUs are extremely slow."
    )
    assert "GPU 0 to GPU 1 by kernel: 1.07 GB/s, expected 6.30 to 31.5" in finding["evidence"]
    assert (
        "bridge 0000:02:01.0 has ReqRedir and CmpltRedir on, between GPU 0 and GPU 1" in finding["evidence"]
    )
    assert finding["commands"] == [
        "export NCCL_P2P_LEVEL=NVL",
        "for bridge in 0000:02:00.0 0000:02:01.0; do sudo setpci -s $bridge ECAP_ACS+0x6.w=0000:002c; done",
    ]
    assert "Tried, and it works, at 18.0 GB/s" in finding["fix"][0]["text"]
    assert "turn ACS Control off in the BIOS" in finding["text"]


@pytest.mark.parametrize(
    ("tree", "named", "unnamed"),
    [
        ({"iommu": "DMA-FQ"}, ["has type DMA-FQ", "iommu=pt"], "BIOS"),
        ({"root_port": REDIRECT}, ["no bridge between them has ACS"], "setpci"),
    ],
)
def test_only_what_is_on_the_path_is_blamed(rig, machine, tree, named, unnamed):
    machine.two_gpus_on_a_switch(**tree)
    outcome = rig("count=2 flip=peer_write", "--root", machine.root, only="peers")
    text = outcome.finding("p2p-broken")["text"]
    assert all(words in text for words in named) and unnamed not in text
    assert outcome.ids() == ["p2p-broken"]


def test_a_network_cards_bridge_keeps_its_own_warning(rig, machine):
    machine.two_gpus_on_a_switch(ports=(REDIRECT, REDIRECT))
    machine.bridge("00:01.0/01:00.0/02:02.0", acs=REDIRECT)
    machine.rdma("00:01.0/01:00.0/02:02.0/12:00.0")
    outcome = rig("count=2 flip=peer_write", "--root", machine.root, only="peers")
    assert "0000:02:02.0" in outcome.finding("pcie-acs-redirect")["text"]
    assert "0000:02:02.0" not in outcome.finding("p2p-broken")["text"]


def test_unreadable_bridges_are_suspected_and_not_cleared(rig, machine):
    machine.two_gpus_on_a_switch()
    machine.bridge("00:01.0/01:00.0/02:00.0", config=bytes(64))
    finding = rig("count=2 peer=1", "--root", machine.root, only="peers").finding("p2p-broken")
    assert "without root" in finding["text"]
    assert 'sudo "$(command -v gpuready)" check' in finding["commands"]


@pytest.mark.parametrize(
    ("fault", "method"),
    [
        ("flip=peer_engine", "engine"),
        ("skip=peer_engine", "engine"),
        ("flip=peer_write", "kernel"),
        ("flip=peer_read", "kernel"),
        ("skip=peer_read", "kernel"),
        ("crash=peer_write", "kernel"),
        ("error=peer_engine", "engine"),
    ],
)
def test_a_fault_in_one_direction_by_one_method(rig, fault, method):
    outcome = rig(f"count=3 2-1.{fault}", only="peers")
    assert failures(outcome) == [(f"peer-copy-{method}", "GPU 2 to GPU 1")]
    assert (outcome.status, outcome.finding("p2p-broken")["subject"]) == (1, "GPU 1 and GPU 2")
    assert measured(outcome, "peer-copy-kernel", "GPU 2 to GPU 0")["status"] == "pass"


def test_the_matrix_shows_a_hang_and_a_very_slow_copy(rig):
    outcome = rig("count=3 0-1.hang=peer_write 2-0.peer=1", "--timeout", 5, only="peers")
    assert matrix(outcome) == [
        "Copy engine  GPU 0  GPU 1  GPU 2",
        "GPU 0            .   22.0   22.0",
        "GPU 1            -      .   22.0",
        "GPU 2        1.00!   22.0      .",
        "Kernel       GPU 0  GPU 1  GPU 2",
        "GPU 0            .   HUNG   22.0",
        "GPU 1            -      .   22.0",
        "GPU 2        1.00!   22.0      .",
        "Over PCIe, 6.30 to 31.5 is expected.",
    ]
    assert outcome.finding("p2p-broken")["summary"] == (
        "Copies between these GPUs hang. Copies between these GPUs are extremely slow."
    )
    assert rig.survivors() == []


def test_eight_gpus_with_very_slow_links_give_one_short_finding(rig):
    finding = rig("count=8 peer=1", only="peers").finding("p2p-broken")
    assert finding["subject"] == "28 pairs of GPUs" and len(finding["evidence"]) < 10


@pytest.mark.parametrize(
    ("cuda", "causes"),
    [
        ("peer=9", []),
        ("peer=4", ["gpu-slow"]),
        ("link=nvlink peer=20", ["gpu-slow"]),
        ("link=none peer=1", []),
    ],
)
def test_a_slow_link_is_not_a_broken_one(rig, cuda, causes):
    outcome = rig(f"count=2 {cuda}", only="peers")
    assert (outcome.status, outcome.ids()) == (0, causes)
    assert len(outcome.json["measurements"]) == (2 if "none" in cuda else 4)


def test_the_gcp_case_ends_in_a_tried_fix(rig, machine):
    machine.two_gpus_on_a_switch()
    outcome = rig("count=2", "--root", machine.root, only="nccl", NCCL_NET="gIB")
    assert (outcome.status, outcome.ids()) == (1, ["nccl-net-plugin"])
    finding = outcome.finding("nccl-net-plugin")
    assert finding["commands"] == ["export NCCL_NET=Socket"]
    assert "plugin/net.cc:379 NCCL WARN Failed to initialize any NET plugin" in finding["evidence"]
    assert finding["fix"][0]["text"].startswith("Tried, and it works, at 18.0 GB/s. Nothing is lost")
    assert outcome.err.count("Trying") == 1
    (log,) = (row["text"] for s in outcome.json["sections"] for row in s["rows"] if row["label"] == "Log")
    assert "NCCL WARN" in Path(log).read_text()


@pytest.mark.parametrize(
    ("cuda", "variables", "command"),
    [
        ("nccl_fault=error nccl_needs=NCCL_P2P_DISABLE=1", {}, "export NCCL_P2P_DISABLE=1"),
        ("nccl_fault=hang nccl_needs=NCCL_NVLS_ENABLE=0", {}, "export NCCL_NVLS_ENABLE=0"),
        (
            "nccl_fault=error nccl_needs=NCCL_ALGO=",
            {"NCCL_ALGO": "Tree", "NCCL_BUFFSIZE": "4096"},
            "unset NCCL_ALGO",
        ),
        (
            "nccl_fault=crash nccl_needs=NCCL_IB_DISABLE=",
            {"NCCL_NET": "gIB", "NCCL_IB_DISABLE": "1"},
            "unset NCCL_IB_DISABLE; export NCCL_NET=Socket",
        ),
    ],
)
def test_the_smallest_change_is_found_and_works_when_pasted(rig, machine, cuda, variables, command):
    machine.two_gpus_on_a_switch()
    flags = ("--root", machine.root, "--timeout", 3 if "hang" in cuda else 60)
    outcome = rig(f"count=2 {cuda}", *flags, only="nccl", **variables)
    tried = [fix for f in outcome.json["findings"] for fix in f["fix"] if fix["text"].startswith("Tried")]
    assert (outcome.status, [fix["command"] for fix in tried]) == (1, [command])
    shell = subprocess.run(
        ["/bin/sh", "-c", f"{command}; /usr/bin/env"], env=variables, capture_output=True, text=True
    )
    pasted = dict(line.split("=", 1) for line in shell.stdout.splitlines() if line.startswith("NCCL_"))
    assert rig(f"count=2 {cuda}", "--root", machine.root, only="nccl", **pasted).status == 0
    assert rig.survivors() == []


def test_a_setting_in_a_file_is_overridden_and_its_place_named(rig, tmp_path):
    settings = write(tmp_path / "nccl.conf", "NCCL_NET=gIB\n")
    # The fake reads no files, so it is told to fail until the variable says otherwise.
    cuda = "nccl_fault=error nccl_needs=NCCL_NET=Socket"
    finding = rig(cuda, only="nccl", NCCL_CONF_FILE=settings).finding("nccl-net-plugin")
    assert finding["commands"] == ["export NCCL_NET=Socket"] and f"{settings}:1" in finding["text"]


def test_no_workaround_is_claimed_that_did_not_work(rig):
    outcome = rig("count=2 nccl_fault=corrupt", only="nccl")
    finding = outcome.finding("nccl-failed")
    assert "the sum is wrong: 1 wrong word" in finding["evidence"][0]
    assert "export NCCL_P2P_DISABLE=1" in finding["evidence"][-1] and "Tried, and" not in finding["text"]
    assert failures(outcome) == [("all-reduce", "GPUs 0, 1")]


def test_an_all_reduce_far_slower_than_the_links(rig):
    finding = rig("count=2 link=nvlink nccl_speed=8", NCCL_P2P_DISABLE="1").finding("nccl-slow")
    assert finding["evidence"][0] == "bus bandwidth 8.00 GB/s, expected 27.0 to 405"
    assert finding["commands"][0] == "unset NCCL_P2P_DISABLE"


def test_without_nccl_it_is_not_checked(rig):
    rig.data("selftest.nccl = { names = ['libno-nccl.so'], in_packages = [] }")
    outcome = rig()
    assert outcome.status == 0 and "NCCL is neither in the environment" in outcome.skipped("nccl-failed")


@pytest.mark.native
def test_nccl_is_the_one_that_torch_would_load(rig, env, tmp_path):
    """One on LD_LIBRARY_PATH wins over torch's RUNPATH, and loses to its RPATH."""
    own = env.site / "nvidia/nccl/lib/libnccl.so.2"
    library(own, code="int ncclGetVersion(int *version) { *version = 22001; return 0; }")
    rig.python = env.folder
    for kind, version in [("runpath", "2.28.9"), ("rpath", "2.20.1")]:
        library(env.site / "torch/lib/libtorch_global_deps.so", needs=[own], **{kind: own.parent})
        assert f"NCCL {version}" in [section["title"] for section in rig(only="nccl").json["sections"]]


def test_logs_are_kept_on_request(rig, tmp_path):
    rig("", "--logs", tmp_path / "my logs", only="nccl", NCCL_HOSTID="n1")
    assert "Using network Socket" in (tmp_path / "my logs/n1-nccl.log").read_text()
