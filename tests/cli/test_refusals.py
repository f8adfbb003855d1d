"""A refusal names the conflict in the user's terms, and its command works when pasted."""

import subprocess

import pytest

from support.environments import SERIES, write
from support.program import BINARY, Outcome
from support.stacks import planned

A100 = ("--gpu", "A100", "--driver", "570.86.15")
HEAD = f'[project]\nname = "mine"\nversion = "1"\nrequires-python = "=={SERIES}.*"\n'


def pasted(world, finding):
    variables = world.gpuready.environment({})
    variables["PATH"] = f"{BINARY.parent}:{variables['PATH']}"
    command = finding["commands"][0] + " --json"
    done = subprocess.run(
        command, shell=True, env=variables, cwd=world.gpuready.home, capture_output=True, text=True
    )
    return {name: package["version"] for name, package in planned(Outcome(done)).items()}


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_all_that_is_pinned_with_torch_moves_with_it(world, flags):
    world.index.torch("2.7.0+cu128", "12.8", "0.22.0+cu128", under="whl/cu128", requires=["triton==99.0"])
    lines = "torch==2.5.1\ntorchvision==0.20.1\ntriton==3.1.0\nnvidia-nccl-cu12==2.21.5\nsix\n"
    write(world.project / "requirements.txt", lines)
    outcome = world("plan", "--gpu", "RTX 5090", "--driver", "580.65.06", *flags)
    found = pasted(world, outcome.finding("no-solution"))
    assert (found["torch"], found.keys()) == ("2.7.0+cu128", {"torch", "torchvision", "triton", "six"})


def test_two_conflicts_are_mended_by_one_command_that_setup_remembers(world):
    world.index.wheel("trainer", "1.0", requires=["six>=2", "regex>=2"])
    for name in ("six", "regex"):
        world.index.wheel(name, "1.0")
    path = write(world.project / "requirements.txt", "trainer\nsix==1.0\nregex<2\neinops\n")
    finding = world("setup", *A100).finding("no-solution")
    assert "requirements.txt, line 1 asks for trainer" in finding["evidence"]
    assert finding["commands"][0].endswith("regex==99.0 six==99.0")
    assert pasted(world, finding).keys() == {"trainer", "six", "regex", "einops", "torch"}
    assert (world("setup").status, "six==1.0" in path.read_text()) == (0, True)


def test_a_package_that_does_not_exist_is_left_out_and_can_come_back(world):
    write(world.project / "requirements.txt", "six\nlab-private\n")
    assert pasted(world, world("setup", *A100).finding("no-solution")).keys() == {"six", "torch"}
    world.index.wheel("lab-private", "1.0")
    assert "as --without asks" in world("plan").out
    assert "lab-private" in planned(world("plan", "lab-private"))
    assert "no such line" in world("plan", "--without", "absent").err


def test_a_package_that_cannot_run_on_the_gpu_is_left_out_of_a_project(world):
    path = write(world.project / "pyproject.toml", text := HEAD + 'dependencies = ["flash-attn", "six"]\n')
    finding = world("setup", "--gpu", "T4", "--driver", "570.86.15").finding("gpu-arch-unsupported")
    assert (pasted(world, finding).keys(), path.read_text()) == ({"six", "torch"}, text)


@pytest.mark.parametrize("build", ["cpu", "cu130"])
def test_a_source_of_torch_that_does_not_suit_can_be_ignored(world, build):
    index = f'[[tool.uv.index]]\nname = "own"\nurl = "{world.index.url}/own/{build}"\nexplicit = true\n'
    write(
        world.project / "pyproject.toml",
        f'{HEAD}dependencies = ["torch"]\n[tool.uv.sources]\ntorch.index = "own"\n{index}',
    )
    finding = world("setup", *A100).finding("no-solution")
    assert f"own/{build}" in finding["text"] and pasted(world, finding) == {"torch": "2.10.0"}


def test_a_typed_version_is_changed_where_it_stands(world):
    finding = world("plan", "torch==2.16.0", "--offline", *A100).finding("no-solution")
    assert "2.16.0" not in finding["commands"][0] and pasted(world, finding) == {"torch": "2.14.1+cu126"}


@pytest.mark.parametrize("place", ["project", "user's settings"])
def test_only_the_index_that_is_down_is_named(world, closed_port, place):
    entry = f'index]]\nname = "other"\nurl = "{closed_port}/simple"\n'
    write(
        world.project / "pyproject.toml",
        HEAD + 'dependencies = ["torch==2.8.0", "six"]\n' + ("[[tool.uv." + entry) * (place == "project"),
    )
    write(world.gpuready.home / ".config/uv/uv.toml", ("[[" + entry) * (place != "project"))
    outcome = world("plan", *A100, UV_HTTP_RETRIES=0)
    assert (outcome.status, outcome.finding("index-unreachable")["subject"].startswith(closed_port)) == (
        1,
        True,
    )
    assert world.index.url not in outcome.out


def test_a_package_that_limits_torch_is_named_with_its_line_and_moves_first(world):
    for version in ("0.45.0", "0.48.0"):
        world.index.wheel("bitsandbytes", version)
    write(world.project / "requirements.txt", "bitsandbytes==0.45.0\ntorch>=2.6\n")
    finding = world("plan", *A100).finding("no-solution")
    assert finding["evidence"][-2:] == [
        "requirements.txt, line 1 asks for bitsandbytes==0.45.0",
        "requirements.txt, line 2 asks for torch>=2.6",
    ]
    assert finding["commands"][0].endswith(" bitsandbytes==0.48.0")


def test_libraries_of_two_cuda_versions_are_named_before_they_overwrite_each_other(world):
    for name in ("nvidia-nccl-cu12", "nvidia-nccl-cu13"):
        world.index.wheel(name, "1.0")
    world.index.torch("2.9.0", "12.8", requires=["nvidia-nccl-cu12"])
    write(world.project / "requirements.txt", "torch==2.9.0\nnvidia-nccl-cu13\n")
    finding = world("plan", *A100).finding("cuda-packages-overlap")
    assert "--without nvidia-nccl-cu13" in finding["fix"][0]["text"]
    assert "cuda-packages-overlap" not in world("plan", "--without", "nvidia-nccl-cu13", *A100).out
