"""`gpuready test` on each GPU by itself."""

import signal

import pytest

from support.fake_cuda import FAKES, Rig, failures, finish, measured, wait_until

MEASUREMENTS = {
    "vector-add",
    "planted-word",
    "memory-pattern",
    "device-copy",
    "host-to-device",
    "device-to-host",
    "matmul",
}


@pytest.fixture
def rig(gpuready, tmp_path, torch_template):
    return Rig(gpuready, tmp_path, torch_template.folder)


def test_eight_healthy_gpus(rig):
    outcome = rig("count=8 link=nvlink nccl_speed=230")
    assert (outcome.status, outcome.ids(), failures(outcome)) == (0, [], [])
    for gpu in range(8):
        assert {
            m["name"] for m in outcome.json["measurements"] if m["subject"] == f"GPU {gpu}"
        } == MEASUREMENTS
    assert sum(m["name"].startswith("peer-copy") for m in outcome.json["measurements"]) == 8 * 7 * 2
    assert measured(outcome, "all-reduce", "GPUs 0, 1, 2, 3, 4, 5, 6, 7")["value"] == 230
    assert rig.survivors() == []


def test_each_speed_stands_beside_its_range(rig, gpuready, machine):
    for address in ("10:00.0", "11:00.0"):
        machine.gpu(address, current_link_width="16", max_link_width="16")
    outcome = rig("memory=1300 host=24 tflops=250", "--root", machine.root, only="gpus")
    for name, value, unit, expected in [
        ("memory-pattern", 1300, "GB/s", [933.1, 1555]),
        ("device-copy", 1300, "GB/s", [933.1, 1555]),
        ("host-to-device", 24, "GB/s", [15.75, 31.5]),
        ("matmul", 250, "TFLOP/s", [156, 312]),
    ]:
        found = measured(outcome, name)
        assert (found["value"], found["unit"], found["expected"]) == (value, unit, expected)
    screen = gpuready(
        *rig.arguments("--root", machine.root, only="gpus"), **rig.variables("count=2 1.host=5")
    ).out
    assert "Host to GPU            25.0  5.00!  GB/s, expected 15.8 to 31.5" in screen


@pytest.mark.parametrize(
    ("fault", "flags", "name"),
    [
        ("flip=add_vectors", [], "vector-add"),
        ("skip=add_vectors", [], "vector-add"),
        ("skip=check_pattern", [], "planted-word"),
        ("skip=compare_quads", [], "planted-word"),
        ("flip=on_device", [], "device-copy"),
        ("skip=on_device", [], "device-copy"),
        ("flip=from_host", [], "host-to-device"),
        ("skip=from_host", [], "host-to-device"),
        ("flip=to_host", [], "device-to-host"),
        ("flip=cublas", [], "matmul"),
        ("skip=cublas 1.after=5", [], "matmul"),
        ("skip=fill_operand", [], "matmul"),
        ("flip=multiply_bf16", ["--no-cublas"], "matmul"),
        ("flip=fill_pattern 1.after=12", [], "memory-pattern"),
    ],
)
def test_a_wrong_result_is_a_fault_of_that_gpu(rig, fault, flags, name):
    outcome = rig(f"count=2 1.{fault}", *flags, only="gpus")
    assert (outcome.status, outcome.ids()) == (1, ["gpu-hardware-fault"])
    assert outcome.finding("gpu-hardware-fault")["subject"] == "GPU 1 (NVIDIA A100-SXM4-40GB)"
    assert (name, "GPU 1") in failures(outcome)
    assert {subject for _, subject in failures(outcome)} == {"GPU 1"}


def test_a_flipped_bit_is_located(rig):
    # Only the last of the pattern's four chunks, when it is filled for the second time.
    outcome = rig("flip=fill_pattern after=17", only="gpus")
    assert outcome.finding("gpu-hardware-fault")["evidence"] == [
        "GPU 0: memory-pattern: 1 wrong word, the first at byte 0x680000; the wrong bits are 0x00000004"
    ]


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("hang=on_device", "gpu-hardware-fault", "device-copy: no progress in 5 seconds"),
        ("crash=on_device", "gpu-test-failed", "signal 11"),
        ("error=on_device 1.code=214", "gpu-hardware-fault", "could not be corrected"),
        ("error=on_device", "gpu-test-failed", "cuMemcpyDtoDAsync_v2 returned CUDA_ERROR_FAKE (999)"),
    ],
)
def test_after_a_hang_or_crash_the_rest_go_on(rig, fault, cause, words):
    outcome = rig(f"count=3 1.{fault}", "--timeout", 5)
    assert (outcome.status, outcome.ids()) == (1, [cause])
    assert words in outcome.finding(cause)["text"]
    assert failures(outcome) == [("device-copy", "GPU 1")]
    assert measured(outcome, "matmul", "GPU 1")["value"] == 270
    assert measured(outcome, "all-reduce", "GPUs 0, 2")["status"] == "pass"
    assert "left out" in outcome.skipped("p2p-broken")
    assert rig.survivors() == []


@pytest.mark.parametrize(
    ("cuda", "nvml", "name", "reason"),
    [
        ("tflops=90", "throttle=0x20 temperature=91", "matmul", "throttling (too hot) at 91 C"),
        ("host=6", "width=4", "host-to-device", "its PCIe link is narrow, x4 of x16"),
        ("memory=700", "pid=4000000 used=500", "device-copy", "another process is using this GPU"),
    ],
)
def test_a_low_speed_has_its_reason(rig, cuda, nvml, name, reason):
    outcome = rig(cuda, only="gpus", nvml=nvml)
    finding = outcome.finding("gpu-slow")
    assert f"GPU 0: likely reason: {reason}" in finding["evidence"]
    assert measured(outcome, name)["status"] == "fail"
    assert (finding["severity"], outcome.status) == ("warning", 0)
    assert "Passed" not in outcome.json["verdict"]


def test_memory_on_a_far_numa_node(rig, machine):
    machine.gpu("10:00.0", local_cpulist="1000-1015\n", current_link_width="16", max_link_width="16")
    assert "NUMA" in rig("host=9", "--root", machine.root, only="gpus").finding("gpu-slow")["text"]
    machine.gpu("10:00.0", local_cpulist="0-1015\n")
    assert "NUMA" not in rig("host=9", "--root", machine.root, only="gpus").finding("gpu-slow")["text"]


def test_a_link_that_is_narrow_by_design_is_not_slow(rig, machine):
    machine.bridge("00:01.0", max_link_width="8")
    machine.gpu("00:01.0/10:00.0", current_link_width="8", max_link_width="16")
    outcome = rig("host=12", "--root", machine.root, only="gpus")
    assert (failures(outcome), measured(outcome, "host-to-device")["expected"]) == ([], [7.876, 15.75])


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("NVIDIA_H100_80GB_HBM3", 989),
        ("NVIDIA_H100_PCIe", 756),
        ("Tesla_V100-PCIE-32GB", 112),
        ("NVIDIA_GeForce_RTX_4090_Laptop_GPU", None),
        ("NVIDIA_Z9000", None),
    ],
)
def test_the_range_follows_the_model_and_is_never_guessed(rig, name, peak):
    outcome = rig(f"name={name} tflops=900 host=50", only="gpus")
    assert (measured(outcome, "matmul")["expected"] or [None])[-1] == peak
    assert ("matmul" in outcome.skipped("gpu-slow")) == (peak is None)
    assert outcome.ids() == []


@pytest.mark.parametrize(
    ("cuda", "flags", "detail"),
    [
        ("", [], "bf16, cuBLAS 13.1"),
        ("", ["--no-cublas"], "bf16, own kernel"),
        ("capability=75", [], "fp16, cuBLAS 13.1"),
        ("capability=70", ["--no-cublas"], "fp16, own kernel"),
    ],
)
def test_the_product_suits_the_gpu(rig, cuda, flags, detail):
    product = measured(rig(cuda, *flags, only="gpus"), "matmul")
    assert (product["detail"], product["status"]) == (detail, "pass")


def test_cublas_comes_from_the_environment_or_is_done_without(rig, env):
    rig.data("selftest.cublas.names = []")
    assert measured(rig(only="gpus"), "matmul")["detail"] == "bf16, own kernel"
    library = env.site / "nvidia/cu13/lib/libcublas.so.13"
    library.parent.mkdir(parents=True, exist_ok=True)
    library.symlink_to(FAKES / "cuda/libcublas.so.13")
    rig.python = env.folder
    assert measured(rig(only="gpus"), "matmul")["detail"] == "bf16, cuBLAS 13.1"
    outcome = rig("cublas_start=1", only="gpus")
    assert (measured(outcome, "matmul")["detail"], outcome.status) == ("bf16, own kernel", 0)
    assert f"{library} could not be used" in outcome.skipped("gpu-test-failed")


@pytest.mark.parametrize(("fault", "advised"), [("crash=cublas", True), ("crash=on_device", False)])
def test_no_cublas_is_advised_only_for_a_step_that_uses_it(rig, fault, advised):
    assert ("--no-cublas" in rig(fault, only="gpus").finding("gpu-test-failed")["text"]) == advised


def test_a_burn_reports_heat_and_late_errors(rig):
    outcome = rig("", "--burn", "1s", only="gpus", nvml="temperature=71 power=380000")
    readings = [measured(outcome, f"burn-{name}")["value"] for name in ("temperature", "power", "errors")]
    assert (outcome.status, readings) == (0, [71, 380, 0])
    outcome = rig("flip=cublas after=200", "--burn", "0:01", only="gpus")
    assert ("burn-errors", "GPU 0") in failures(outcome) and measured(outcome, "matmul")["status"] == "pass"
    assert "in a matrix product" in outcome.finding("gpu-hardware-fault")["text"]


@pytest.mark.parametrize(
    ("cuda", "nvml", "mebibytes"),
    [("total=20", "", 17), ("total=40 used=20", "", 4), ("total=20", "pid=4000000", 4)],
)
def test_an_idle_gpu_is_filled_and_a_busy_one_left_room(rig, cuda, nvml, mebibytes):
    outcome = rig(cuda, only="gpus", nvml=nvml)
    assert (outcome.status, measured(outcome, "memory-pattern")["detail"]) == (0, f"over {mebibytes} MiB")
    assert max(int(held) for _, held in rig.journal_entries("holds")) >> 20 == mebibytes
    assert ("only a quarter" in outcome.skipped("gpu-hardware-fault")) == (mebibytes == 4)


def test_a_full_gpu_is_left_alone(rig):
    outcome = rig("count=2", nvml="0.used=40000 0.pid=4000000")
    assert (outcome.status, outcome.ids()) == (0, ["gpu-memory-held-by-others"])
    assert {gpu for gpu, _ in rig.journal_entries("holds")} == {"1"}
    assert "GPU 0 could not be tested" in outcome.skipped("gpu-hardware-fault")
    assert rig(nvml="used=40000").ids("error") == ["gpu-memory-held-by-others"]


def test_gpus_keep_their_numbers_from_nvidia_smi(rig):
    outcome = rig("count=4 3.flip=add_vectors", only="gpus", CUDA_VISIBLE_DEVICES="2,3")
    assert failures(outcome) == [("vector-add", "GPU 3")]


@pytest.mark.parametrize(
    ("cuda", "variables", "cause"),
    [
        ("", {"CUDA_VISIBLE_DEVICES": ""}, "gpu-not-visible"),
        ("error=init code=802", {}, "fabric-manager-down"),
        ("error=init code=803", {}, "driver-library-mismatch"),
        ("error=init code=34", {}, "driver-library-mismatch"),
        ("error=open code=46", {}, "gpu-exclusive-mode"),
        ("hang=init", {}, "gpu-hardware-fault"),
        ("crash=init", {}, "gpu-test-failed"),
        ("capability=61", {}, "gpu-arch-unsupported"),
    ],
)
def test_no_usable_gpu_is_an_error_that_names_the_cause(rig, cuda, variables, cause):
    outcome = rig(cuda, "--driver-timeout", 4 if "hang" in cuda else 60, **variables)
    assert (outcome.status, outcome.ids()) == (1, [cause])
    assert outcome.skipped("nccl-failed") == "there is no working GPU to run on"


@pytest.mark.parametrize(("has_card", "cause"), [(False, "gpu-not-visible"), (True, "driver-not-loaded")])
def test_a_machine_without_a_driver(rig, machine, has_card, cause):
    machine.without_driver()
    if has_card:
        machine.gpu()
    outcome = rig("count=0", "--root", machine.root)
    assert (outcome.status, outcome.ids(), outcome.json["measurements"]) == (1, [cause], [])


def test_doing_nothing_is_no_pass(rig):
    assert rig(only="peers").ids() == ["nothing-tested"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_nothing_running(rig, number):
    process = rig.start("count=2 hang=cublas")
    wait_until(lambda: len(rig.journal_entries("hang")) == 2)
    process.send_signal(number)
    outcome = finish(process)
    assert (outcome.status, outcome.out) == (-number if number == signal.SIGKILL else 128 + number, "")
    wait_until(lambda: rig.survivors() == [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--burn", "soon"], "--burn soon: expected a time"),
        (["--burn", "0"], "--burn 0"),
        (["--burn", "1:"], "--burn 1:"),
        (["--timeout", "99999999999999999999h"], "--timeout"),
        (["--only", "gpu"], "--only gpu: expected gpus, peers, nccl, python"),
        (["--skip", "hardware,python"], "no stage"),
        (["--only", "nccl", "--burn", "1m"], "--burn is part of the gpus stage"),
        (["--logs", "/proc/nowhere"], "--logs /proc/nowhere"),
        (["--rendezvous", "localhost"], "needs a launcher"),
        (["--python", "/nowhere"], "--python /nowhere"),
    ],
)
def test_a_wrong_call(gpuready, flags, words):
    outcome = gpuready("test", *flags)
    assert (outcome.status, outcome.out) == (2, "") and words in outcome.err


@pytest.mark.parametrize(
    ("text", "words"),
    [("selftest.size.vector = 0", "at least 1"), ("selftest.remedy.mine.cause = 'no'", "no such cause")],
)
def test_wrong_data_of_the_users_own(rig, text, words):
    rig.data(text, "z")
    outcome = rig()
    assert outcome.status == 2 and words in outcome.err
