"""Packages are taken from the same time, where their declared ranges would allow more."""

import pytest

from support.environments import SERIES, write
from support.stacks import planned

A100 = ("--gpu", "A100", "--driver", "570.86.15")


def versions(outcome, *names):
    return [planned(outcome)[name]["version"] for name in names]


@pytest.fixture
def old_project(world):
    world.index.torch("2.4.0", "12.1")
    world.index.wheel("transformers", "4.39.3", date="2024-04-02")
    for version, date in (("0.13.0", "2024-09-25"), ("0.14.0", "2024-12-06"), ("0.22.0", "2026-12-01")):
        world.index.wheel("peft", version, requires=["transformers", "hub"], date=date)
        world.index.wheel("hub", version, date=date)
    return write(world.project / "requirements.txt", "transformers==4.39.3\npeft\n")


def test_an_old_pin_dates_its_neighbours_and_the_lock_keeps_them(world, old_project):
    outcome = world("setup", *A100)
    assert world.installed == ["hub-0.13.0", "peft-0.13.0", "torch-2.4.0", "transformers-4.39.3"]
    assert "Released before 2024-09-29" in outcome.out
    assert world.uv("sync", "--locked", "--check") == 0
    assert world.uv("lock", "-P", "hub") == 0
    assert versions(world("setup", "six"), "hub", "peft") == ["0.22.0", "0.13.0"]
    assert (world("setup", "--newest").status, "peft-0.22.0" in world.installed) == (0, True)


def test_a_later_lower_bound_moves_the_date(world, old_project):
    write(old_project, "transformers==4.39.3\npeft>=0.14\n")
    assert versions(world("plan", *A100), "peft", "hub") == ["0.14.0", "0.14.0"]


def test_a_dependency_whose_old_releases_are_gone_is_taken_new(world, old_project):
    world.index.wheel("transformers", "4.39.3", requires=["replaced"], date="2024-04-02")
    world.index.wheel("replaced", "0.0.1", date="2026-01-01")
    assert versions(world("plan", *A100), "peft", "replaced") == ["0.13.0", "0.0.1"]


def test_a_pin_of_a_minor_package_dates_nothing(world, old_project):
    write(old_project, "hub==0.13.0\npeft\n")
    assert versions(world("plan", *A100), "peft", "torch") == ["0.22.0", "2.10.0"]


@pytest.fixture
def server(world):
    """Its last release needs an older codec, and its first one declares no limit."""
    world.index.wheel("codec", "1.0", date="2025-09-01")
    world.index.wheel("codec", "2.0", date="2026-06-01")
    world.index.wheel("server", "0.1", date="2023-01-01")
    world.index.wheel("server", "0.6", requires=["codec<2"], date="2025-10-01")


def test_a_range_is_not_satisfied_with_an_ancient_release(world, server):
    outcome = world("setup", "codec", "server<=0.6", *A100)
    assert (versions(outcome, "server", "codec"), outcome.ids()) == (["0.6", "1.0"], ["index-unreachable"])
    assert "server-0.6" in world.installed


def test_an_ancient_release_that_cannot_be_avoided_is_named(world, server):
    finding = world("plan", "codec>=2", "server<=0.6", *A100).finding("release-outdated")
    assert (finding["subject"], finding["severity"]) == ("server 0.1", "warning")


def test_a_python_is_chosen_for_which_the_pins_have_wheels(world, gpuready):
    world.index.wheel("native", "1.0", tag="cp310-cp310-manylinux_2_17_x86_64")
    world.sdist("native", "1.0", {"setup.py": "raise SystemExit(1)"})
    outcome = gpuready("plan", "--json", "native==1.0", "torch==2.8.0", *A100, UV_PYTHON_DOWNLOADS=None)
    assert (outcome.json["plan"]["python"], planned(outcome)["native"]["source"]) == ("3.10", "wheel")
    assert SERIES != "3.10"


def test_an_old_torch_gets_numpy_1_and_an_old_bitsandbytes_a_cuda_that_it_ships(world):
    world.index.torch("2.1.2", "12.1")
    world.index.wheel("numpy", "1.26.4")
    assert versions(world("plan", "torch==2.1.2", "numpy", *A100), "numpy") == ["1.26.4"]
    plan = world("plan", "--offline", "bitsandbytes==0.41.1", *A100).json["plan"]
    assert plan["cuda"] in ("11.8", "12.1")


def test_an_old_torch_gets_the_libraries_that_only_one_of_its_wheels_lists(world):
    files = {"torch/__init__.py": "", "torch/version.py": "__version__ = '2.0.0'\ncuda = '11.7'\n"}
    for version in ("1.0", "2.0"):
        world.index.wheel("nvidia-cublas-cu11", version)
    for platform in ("macosx_11_0_arm64", "manylinux1_x86_64", "manylinux2014_aarch64", "win_amd64"):
        requires = ["nvidia-cublas-cu11==1.0"] if "x86_64" in platform else []
        world.index.wheel("torch", "2.0.0", files, requires, tag=f"py3-none-{platform}")
    assert world("setup", "torch==2.0.0", "--gpu", "A100", "--driver", "570.86.15").status == 0
    assert world.installed == ["nvidia_cublas_cu11-1.0", "torch-2.0.0"]
    assert "nvidia-cublas-cu11==1.0" in (world.project / "pyproject.toml").read_text()
