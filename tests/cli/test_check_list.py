"""What the checks declare, and the `skipped` that follows from it."""

import re

import pytest

from support.program import REPOSITORY

CHECKS = REPOSITORY / "src/checks"


def causes_in(source):
    return set(re.findall(r"\bcause::(\w+)", source))


@pytest.mark.parametrize("path", sorted(CHECKS.glob("*/*.cpp")), ids=lambda path: path.stem)
def test_a_check_declares_each_cause_that_its_code_names(path):
    """The registry sees only the branches that run. This also covers those that no test reaches."""
    source = path.read_text()
    declared = causes_in(re.search(r"\.causes = \{(.*?)\}", source, re.S)[1])
    for header in re.findall(r'#include "checks/(\w+)\.h"', source):
        helper = CHECKS / f"{header}.cpp"
        source += helper.read_text() if helper.exists() else ""
    assert causes_in(source) == declared


def test_a_named_target_skips_all_of_this_machines_hardware_and_nothing_else(check):
    skipped = check(driver="570").json["skipped"]
    assert len({entry["reason"] for entry in skipped}) == 1
    ids = {entry["id"] for entry in skipped}
    assert {"driver-library-mismatch", "memlock-limit", "host-out-of-memory", "gpu-throttled"} <= ids
    assert not {"driver-too-old", "nccl-net-plugin", "disk-full"} & ids


def test_a_machine_without_a_gpu_gets_no_pass_for_its_gpus(machine, on_machine):
    machine.without_driver()
    outcome = on_machine()
    for cause in ("gpu-hardware-fault", "fabric-manager-down", "pcie-acs-redirect", "shm-too-small"):
        assert outcome.skipped(cause) == "no GPU is visible here"
    assert outcome.skipped("driver-not-loaded") == ""
