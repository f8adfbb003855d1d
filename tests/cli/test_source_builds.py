"""Builds that `setup` manages, through real uv and a build backend that notes what it was given."""

import shutil
import signal
import subprocess
import time

import pytest

from support.environments import MODULE_SOURCE, Environment, write
from support.program import BINARY
from support.stacks import nvcc_script, package_files, planned

A100 = ("--gpu", "A100", "--driver", "570.86.15")
H100 = ("--gpu", "H100", "--driver", "580.65.06")


@pytest.fixture
def build(world):
    world.sdist("causal-conv1d", "1.7.0")
    toolkit = world.toolkit("12.8")
    return lambda *more, **variables: world("setup", "causal-conv1d", *toolkit, *(more or A100), **variables)


def built_with(world):
    return Environment(world.project / ".venv").site.joinpath("causal_conv1d/__init__.py").read_text()


def test_a_build_is_announced_and_is_for_this_torch_and_gpu_alone(world, build):
    outcome = build()
    assert (outcome.status, outcome.ids("error")) == (0, [])
    assert outcome.err.index("[source-build]") < outcome.err.index("Installing in")
    (made,) = world.builds
    assert (made["torch"], made["CAUSAL_CONV1D_FORCE_BUILD"]) == ("2.10.0", "TRUE")
    assert made["nvcc"] == ["-O3", "-c", "a b.cu", "-gencode=arch=compute_80,code=sm_80"]
    assert made["CPATH"].endswith("site-packages/nvidia/nccl/include")
    assert world.uv("sync", "--locked", "--check") == 0


def test_a_second_run_neither_builds_nor_announces(world, build):
    build()
    before = world.files
    assert "source-build" not in build().ids()
    assert world("setup", CUDA_HOME=None).status == 0
    assert (world.files, len(world.builds)) == (before, 1)


def test_a_stale_build_is_never_reused(world, build):
    build()
    build("torch==2.8.0", *A100)
    assert built_with(world) == "torch = '2.8.0'"
    build("--gpu", "H100", "--driver", "570.86.15")
    world("setup", "--gpu", "H100", "--driver", "570.86.15", *world.toolkit("12.9"))
    made = [(b["torch"], b["TORCH_CUDA_ARCH_LIST"], b["CUDA_HOME"][-4:]) for b in world.builds]
    assert made == [
        ("2.10.0", "8.0", "12.8"),
        ("2.8.0", "8.0", "12.8"),
        ("2.8.0", "9.0", "12.8"),
        ("2.8.0", "9.0", "12.9"),
    ]


def test_the_kept_wheel_outlives_uvs_cache_and_the_project(world, build):
    build()
    assert world.uv("cache", "clean") == 0
    shutil.rmtree(world.project)
    assert (build().status, len(world.builds)) == (0, 1)
    assert world.uv("sync", "--locked", "--check") == 0


def test_a_damaged_kept_wheel_is_built_again(world, build):
    build()
    (wheel,) = world.gpuready.home.glob(".cache/gpuready/wheels/*/*.whl")
    write(wheel, "cut off")
    world.uv("cache", "clean")
    shutil.rmtree(world.project)
    assert (build().status, len(world.builds)) == (0, 2)
    assert wheel.read_bytes().startswith(b"PK")


def test_a_failed_build_is_explained_and_running_again_recovers(world, build):
    world("setup", "torch", *A100)
    before = world.files
    outcome = build(BUILD_ERROR="kernel.cu:1:10: fatal error: cudnn.h: No such file or directory")
    finding = outcome.finding("install-failed")
    assert "cudnn.h" in outcome.finding("header-missing")["text"]
    assert "cudnn.h" in subprocess.getoutput(finding["commands"][0].replace("less", "cat"))
    assert (outcome.status, world.files) == (1, before)
    assert build().status == 0


def test_an_interrupted_build_holds_the_folder_and_leaves_the_files_as_they_were(world, build):
    world("setup", "torch", *A100)
    before = world.files
    command = [BINARY, *map(str, world.arguments("setup", "causal-conv1d", "--toolkit", "12.8", *A100))]
    environment = world.gpuready.environment({"BUILD_SECONDS": 600})
    with subprocess.Popen(
        command, env=environment, start_new_session=True, stdout=subprocess.DEVNULL
    ) as running:
        while not world.builds and running.poll() is None:
            time.sleep(0.05)
        second = build()
        subprocess.run(["sh", "-c", f"kill -s INT -- -{running.pid}"], check=True)
    assert "another gpuready" in second.err
    assert (running.returncode, world.files) == (128 + signal.SIGINT, before)
    assert build().status == 0


def test_without_a_toolkit_cuda_13_takes_nvidias_packages(world):
    world.sdist("causal-conv1d", "1.7.0")
    files = {"nvidia/cu13/bin/nvcc": nvcc_script("13.0"), "nvidia/cu13/lib/libcudart.so.13": ""}
    extras = [f"Provides-Extra: {name}" for name in ("cccl", "crt", "nvcc", "nvvm")]
    world.index.wheel("cuda-toolkit", "13.0.2", files, headers=extras)
    outcome = world("setup", "causal-conv1d", "torch==2.14.1", *H100, "--toolkit", "11.8")
    home = world.project / ".venv/cuda"
    assert (outcome.json["plan"]["toolkit"], world.builds[0]["CUDA_HOME"]) == ("13.0", str(home))
    assert (home / "bin/nvcc").exists() and (home / "lib64/libcudart.so").exists()


@pytest.mark.parametrize(
    ("cause", "flags", "variables"),
    [
        ("cuda-toolkit-missing", ("--toolkit", "12.5"), {}),
        ("build-tool-missing", (), {"CXX": "absent-g++"}),
        ("disk-full", (), {}),
    ],
)
def test_what_a_build_lacks_stops_it_before_anything_is_installed(world, build, cause, flags, variables):
    if cause == "disk-full":
        world.override("disk-causal-conv1d", "[extension.causal-conv1d.build]\ndisk_gib = 10_000_000\n")
    assert build(*A100, *flags, **variables).ids("error") == [cause]
    assert not world.project.exists()


def test_another_vendors_compiler_and_its_modules_are_left_behind(world, build):
    outcome = build(CC="nvc", CXX="nvc++", LOADEDMODULES="nvidia/25.9:nv-hpcx/25.9:cuda/12.8")
    assert "use g++ instead" in outcome.finding("host-compiler-unsupported")["summary"]
    assert (outcome.status, world.builds[0]["CXX"], outcome.json["plan"]["modules"]) == (
        0,
        "g++",
        ["cuda/12.8"],
    )
    before = world.files
    world.override("unrelated", "")
    assert (build().status, world.files) == (0, before)


@pytest.mark.parametrize(("gpu", "archs"), [("L40S", "80"), ("GH200", "90"), ("RTX 5090", "120")])
def test_flash_attention_gets_its_own_list_and_jobs_that_fit_the_cgroup(gpuready, machine, gpu, archs):
    write(machine.root / "proc/meminfo", "MemTotal: 999999999 kB\n")
    write(machine.root / "proc/self/cgroup", "0::/\n")
    write(machine.root / "sys/fs/cgroup/memory.max", f"{12 << 30}\n")
    target = ("--gpu", gpu, "--driver", "575.57.08", "--toolkit", "12.9", "--root", machine.root)
    outcome = gpuready("plan", "--json", "--offline", "flash-attn==2.2.5", *target, MAX_JOBS=64)
    variables = planned(outcome)["flash-attn"]["build_environment"]
    assert (variables["FLASH_ATTN_CUDA_ARCHS"], variables["MAX_JOBS"]) == (archs, "1")


def test_a_repository_that_cannot_be_reached_stops_it_before_torch_is_fetched(world):
    assert world("setup", "apex", *A100, *world.toolkit("12.8")).ids("error") == ["index-unreachable"]
    assert not world.project.exists()


def test_setuptools_does_not_reuse_the_modules_of_an_earlier_build(world):
    world.serve_real_setuptools()
    script = """from setuptools import Extension, setup
from torch.version import __version__ as torch
kernels = Extension("causal_conv1d_cuda", ["kernels.c"], define_macros=[("TORCH", f'"for torch {torch}"')])
setup(name="causal_conv1d", version="1.7.0", ext_modules=[kernels], py_modules=[])
"""
    source = MODULE_SOURCE.format(name="causal_conv1d_cuda") + "const char *built_for = TORCH;"
    world.sdist("causal-conv1d", "1.7.0", {"setup.py": script, "kernels.c": source})
    for torch in ("2.10.0", "2.8.0"):
        assert world("setup", "causal-conv1d", f"torch=={torch}", *A100, *world.toolkit("12.8")).status == 0
        (module,) = Environment(world.project / ".venv").site.glob("causal_conv1d_cuda*.so")
        assert f"for torch {torch}".encode() in module.read_bytes()


def test_an_unknown_package_whose_build_imports_torch_is_given_the_planned_one(world):
    world.sdist("scatter", "1.0")
    outcome = world("setup", "scatter", "torch<2.9", *A100, *world.toolkit("12.8"))
    assert (outcome.status, outcome.finding("source-build")["subject"]) == (0, "scatter 1.0"), outcome
    assert {(made["torch"], made["TORCH_CUDA_ARCH_LIST"]) for made in world.builds} == {("2.8.0", "8.0")}


def test_a_build_that_imports_an_undeclared_tool_is_given_it(world):
    files = package_files("old", dynamic=True)
    world.sdist("old", "1.0", {**files, "backend.py": "import psutil\n" + files["backend.py"]})
    assert (world("setup", "old", *A100).status, world.installed) == (0, ["old-1.0", "torch-2.10.0"])
