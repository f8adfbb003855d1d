"""Which wheels `plan` and `setup` choose for extensions, and what they refuse."""

import platform

import pytest

from support.environments import SERIES, write
from support.stacks import CP, planned, source_tree, sources_of

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or SERIES not in ("3.11", "3.12"),
    reason="the expected wheels are for these",
)

A100 = ("--gpu", "A100:2", "--driver", "570.195.03")
GH200 = ("--gpu", "GH200", "--platform", "aarch64", "--driver", "575.57.08", "--toolkit", "12.9")
L40S = ("--gpu", "L40S", "--driver", "560.35.05")
HUB = ("flash-attn", "mamba-ssm", "causal-conv1d")


@pytest.fixture
def offline(gpuready):
    return lambda *arguments: gpuready("plan", "--offline", "--json", "--glibc", "2.36", *arguments)


def test_the_gcp_case_takes_astrals_wheels_and_compiles_nothing(world):
    world.training_hub()
    world.torch_build("2.11.0", "12.8")
    for name, version in zip(HUB, ("2.8.3", "2.3.1", "1.6.2.post1"), strict=True):
        world.astral_wheel(name, version, "2.11", "12.8")
        world.astral_wheel(name, version, "2.10", "12.8")
    outcome = world("setup", "training-hub[cuda]", *A100)
    assert (outcome.status, outcome.ids(), world.builds) == (0, [], [])
    assert planned(outcome)["torch"]["version"] == "2.11.0+cu128"
    assert planned(outcome)["flash-attn"]["version"] == "2.8.3+cu.12.8.torch.2.11"
    assert world.uv("sync", "--locked", "--check") == 0


def test_the_newest_torch_with_all_the_makers_wheels(world, closed_port):
    world.training_hub()
    world.sources(astral=closed_port)
    for name, version in zip(HUB, ("2.8.3", "2.3.1", "1.7.0"), strict=True):
        world.makers_wheel(name, version, "2.8")
    world.makers_wheel("causal-conv1d", "1.7.0", "2.10")
    outcome = world("setup", "training-hub[cuda]", *A100)
    assert (outcome.status, planned(outcome)["torch"]["version"], world.builds) == (0, "2.8.0", [])
    assert sources_of(outcome, *HUB) == [("2.8.3", "wheel"), ("2.3.1", "wheel"), ("1.7.0", "wheel")]
    assert world.uv("sync", "--locked", "--check") == 0

    before, world.index.requests[:] = world.files, []
    assert world("setup", "training-hub[cuda]", *A100).status == 0
    assert (world.files, world.index.requests) == (before, [])
    world.sources(makers=closed_port)
    assert world("setup").status == 0
    assert world.files == before


def test_an_extension_is_found_behind_a_package_that_the_data_does_not_know(world):
    world.index.wheel("trainer", "1.0", requires=["flash-attn<2.8"])
    world.sdist("flash-attn", "2.7.4.post1")
    world.sdist("flash-attn", "2.8.3")
    world.index.torch("2.6.0", "12.4")
    world.makers_wheel("flash-attn", "2.8.3", "2.8")
    world.torch_build("2.6.0", "12.6")
    world.makers_wheel("flash-attn", "2.7.4.post1", "2.6")
    outcome = world("plan", "trainer", *A100)
    assert sources_of(outcome, "flash-attn")[0][1] == "wheel"
    assert planned(outcome)["torch"]["version"] == "2.6.0+cu126"  # PyPI's build has the other C++ ABI
    assert world("plan", "trainer", "--gpu", "T4").finding("gpu-arch-unsupported")["subject"] == "flash-attn"
    assert world.builds == []


def test_a_volunteers_wheel_only_when_asked_for(world):
    world.sdist("flash-attn", "2.8.3")
    wheel = world.extension_wheel("flash-attn", "2.8.3+cu128torch2.10", "files", f"{CP}-{CP}-linux_x86_64")
    url = f"{world.index.url}/files/flash-attn/{wheel.name}"
    write(world.index.folder / "mjun0812/main/doc/packages.md", f"| 2.8.3 | [Download1(v0.9.0)]({url}) |\n")
    assert "--volunteer-wheels" in world("plan", "flash-attn", *A100).finding("source-build")["text"]
    assert not any("mjun0812" in path for path in world.index.requests)
    assert planned(world("plan", "flash-attn", "--volunteer-wheels", *A100))["flash-attn"]["url"] == url


def test_a_sites_own_wheel_is_taken_with_the_torch_in_its_name(world):
    world.extension_wheel("flash-attn", "2.8.3+cu12torch2.8", "simple", f"{CP}-{CP}-linux_x86_64")
    outcome = world("setup", "flash-attn", *A100)
    assert (outcome.status, planned(outcome)["torch"]["version"]) == (0, "2.8.0")
    assert "source-build" not in outcome.out


def test_flash_attention_3_comes_from_pytorchs_index(world):
    world.extension_wheel("flash-attn-3", "3.0.0", "whl/cu130", "cp39-abi3-manylinux_2_28_x86_64")
    outcome = world("setup", "flash-attn-3", "--gpu", "H100", "--driver", "580")
    assert (outcome.status, sources_of(outcome, "flash-attn-3")) == (0, [("3.0.0", "wheel")])


def test_the_gh200_case_is_locked_here_and_not_built(world):
    world.repository("apex.build", source_tree("apex", "0.1"))
    world.torch_build("2.11.0", "12.9")
    world.index.wheel("megatron-core", "0.21.0", requires=["torch>=2.6.0"])
    world.index.wheel("transformer-engine", "2.21.0")
    world.sdist("transformer-engine-torch", "2.21.0")
    world.sdist("mamba-ssm", "2.3.1")
    for name in ("onnxscript", "onnx", "pydantic", "nvdlfw-inspect"):
        world.index.wheel(name, "1.0")
    for name in ("transformer-engine", "transformer-engine-cu12", "transformer-engine-torch"):
        world.astral_wheel(name, "2.16.0", "2.11", "12.9", "aarch64")
    world.astral_wheel("mamba-ssm", "2.3.1", "2.11", "12.9", "aarch64")
    outcome = world("setup", "megatron-core", "apex", "transformer-engine", "mamba-ssm", *GH200)
    assert (outcome.status, outcome.json["plan"]["cuda"], world.builds) == (0, "12.9", [])
    assert "aarch64" in outcome.skipped("install-failed")
    lock = (world.project / "uv.lock").read_text()
    assert "transformer_engine_cu12-2.16.0" in lock and "apex.build?rev=" in lock
    assert not (world.project / ".venv").exists()
    assert "export TORCH_CUDA_ARCH_LIST=9.0" in world.gpuready("env", "--dir", world.project).out


def test_the_al2023_case_gets_a_checkout_and_an_apex_with_kernels(world):
    world.repository("apex.build", source_tree("apex", "0.1"))
    tree = source_tree("megatron-core", "0.2.0") | {"megatron/training.py": "import amp_C, torchvision"}
    tree["backend.py"] = tree["backend.py"].replace(
        "from torch import version as torch", "class torch: __version__ = ''"
    )
    world.repository("megatron-deepspeed.checkout", tree)
    world.index.wheel("deepspeed", "0.20.3")
    world.index.wheel("deepspeed", "0.19.6")
    world.index.wheel("torchvision", "0.29.1+cu126", under="whl/cu126")
    world.index.wheel("apex", "0.9.10.dev0", requires=["pyramid"])
    world.torch_build("2.14.1", "12.6")
    outcome = world("setup", "megatron-deepspeed", *L40S, *world.toolkit("12.6"))
    assert (outcome.status, outcome.ids()) == (0, ["source-build"]), outcome.out
    apex = next(build for build in world.builds if build["name"] == "apex")
    assert (apex["torch"], apex["TORCH_CUDA_ARCH_LIST"], apex["APEX_CPP_EXT"]) == ("2.14.1+cu126", "8.9", "1")
    assert planned(outcome)["deepspeed"]["version"] == "0.19.6" and "pyramid" not in planned(outcome)
    assert world.uv("sync", "--locked", "--check") == 0

    before, edited = world.files, write(world.project / "Megatron-DeepSpeed/mine.py", "")
    world.override("unrelated", "")
    assert world("setup").status == 0
    assert world.files == before and edited.exists()


def test_an_existing_project_for_many_platforms(world):
    world.sdist("flash-attn", "2.8.3")
    world.makers_wheel("flash-attn", "2.8.3", "2.8")
    head = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = [\n'
    write(world.project / "pyproject.toml", head + '  "flash-attn",  # fast\n]\n')
    outcome = world("setup", *A100)
    assert (outcome.status, world.builds) == (0, [])
    assert '+   "torch",' in outcome.err.split("Installing in")[0]
    assert (world.project / "pyproject.toml").read_text().startswith(head + '  "flash-attn",  # fast\n')


def test_what_only_the_plan_needed_goes_with_the_package_that_needed_it(world):
    world.index.wheel("trainer", "1.0", requires=["flash-attn"])
    world.sdist("flash-attn", "2.8.3")
    world.makers_wheel("flash-attn", "2.8.3", "2.8")
    assert world("setup", "trainer", *A100).status == 0
    path = world.project / "pyproject.toml"
    write(path, path.read_text().replace('"trainer",', ""))
    assert world("setup").status == 0
    assert "flash-attn" not in path.read_text()


def test_a_python_that_cannot_be_downloaded_is_no_dead_end(world, gpuready, closed_port, tmp_path):
    world.override("rule", '[package_rule.picky]\nwhen = "picky"\nprefers_python = "python==3.14.*"\n')
    world.index.wheel("picky", "1.0")
    variables = {"UV_PYTHON_DOWNLOADS": None, "UV_PYTHON_INSTALL_MIRROR": closed_port, "UV_HTTP_RETRIES": 0}
    target = ("--gpu", "H100", "--driver", "580", "--torch-index", closed_port, "--dir", world.project)
    outcome = gpuready("setup", "--json", "picky", "torch<2.15", *target, **variables)
    assert outcome.status == 0
    assert outcome.json["plan"]["python"] == "3.14" or "cannot download it" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "torch", "cuda", "built"),
    [
        (("training-hub[cuda]", *A100), "2.11.0", "12.8", []),
        (("megatron-core", "apex", "transformer-engine", "mamba-ssm", *GH200), "2.11.0", "12.9", ["apex"]),
        (
            ("megatron-deepspeed", *L40S, "--toolkit", "12.6"),
            "2.14.1",
            "12.6",
            ["apex", "megatron-deepspeed"],
        ),
        (("apex", *L40S, "--toolkit", "12.4"), "2.6.0", "12.4", ["apex"]),
        (("deepspeed", "--gpu", "H100", "--driver", "595.45.04", "--toolkit", "13.0"), "2.14.1", "13.0", []),
        (("xformers", "torch<2.9", *A100), "2.8.0", "12.8", []),
        (("flash-attn==2.2.5", *A100, "--toolkit", "12.6"), "2.13.0", "12.6", ["flash-attn"]),
        (("causal-conv1d", "torch==2.14.1", *A100, "--toolkit", "12.6"), "2.14.1", "12.6", ["causal-conv1d"]),
    ],
)
def test_offline_plans(offline, arguments, torch, cuda, built):
    outcome = offline(*arguments)
    packages = planned(outcome)
    assert (packages["torch"]["version"].split("+")[0], outcome.json["plan"]["cuda"]) == (torch, cuda)
    assert sorted(name for name in packages if packages[name]["source"] == "build") == built
    assert outcome.status == 0 and "no wheel was confirmed" in outcome.skipped("index-unreachable")


@pytest.mark.parametrize(
    ("toolkit", "core", "version"), [("12.8", "cu12", "2.21.0"), ("13.0", "cu13", "2.12.0")]
)
def test_transformer_engine_is_built_beside_a_core_that_loads(offline, toolkit, core, version):
    target = ("--gpu", "H100", "--driver", "580", "--toolkit", toolkit)
    outcome = offline("transformer-engine[pytorch]!=2.16.0", "torch==2.10.0", *target)
    assert sources_of(outcome, "transformer-engine-torch", f"transformer-engine-{core}") == [
        (version, "build"),
        (version, "wheel"),
    ]


def test_a_wheel_named_by_url_decides_torch_and_python(offline):
    url = "http://127.0.0.1/flash_attn-2.8.3%2Bcu12torch2.7cxx11abiTRUE-cp310-cp310-linux_x86_64.whl"
    plan = offline(f"flash-attn @ {url}", *A100).json["plan"]
    assert (plan["python"], plan["packages"][0]["version"]) == ("3.10", "2.7.1")


@pytest.mark.parametrize(
    ("arguments", "cause", "words"),
    [
        (("training-hub[cuda]", "--gpu", "T4"), "gpu-arch-unsupported", ["flash-attn", "sdpa"]),
        (("flash-attn-3", "--gpu", "B200"), "gpu-arch-unsupported", ["Use flash-attn"]),
        (
            ("flash-attn", "torch==2.15.0", "--gpu", "H100", "--driver", "580"),
            "no-solution",
            ["torch<2.14", "torch==2.12.1"],
        ),
        (
            ("apex", "torch==2.10.0", *A100, "--toolkit", "12.4"),
            "no-solution",
            ["Use CUDA toolkit 12.6", "torch==2.6.0"],
        ),
        (("training-hub", "--python", "3.10", *A100), "no-solution", ["python>=3.11", "--python 3.1"]),
        (("rhai-innovation-mini-trainer==0.4.0", "torch==2.8.0", *A100), "no-solution", ["use_batch"]),
        (("megatron-deepspeed", "megatron-core", *A100), "no-solution", ["both install as"]),
        (
            ("megatron-deepspeed", "torch>=2.15", "--gpu", "H100", "--driver", "580"),
            "no-solution",
            ["cuda<13"],
        ),
    ],
)
def test_refusals_come_before_any_download(gpuready, index, arguments, cause, words):
    outcome = gpuready("setup", "--json", "--glibc", "2.36", *arguments, UV_DEFAULT_INDEX=index.url)
    assert (outcome.ids("error"), index.requests) == ([cause], [])
    assert [word for word in words if word not in outcome.finding(cause)["text"]] == []
