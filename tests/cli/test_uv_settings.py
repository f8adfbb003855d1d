"""The user's own settings for uv, which must not change what a plan means."""

import pytest

from support.environments import write
from support.stacks import planned

A100 = ("--gpu", "A100", "--driver", "570.86.15")
CONFIG_OVERRIDES = ["uv.toml", "UV_CONFIG_FILE", "UV_NO_CONFIG"]


@pytest.fixture(autouse=True)
def only_loopback(gpuready, closed_port):
    gpuready.variables["HTTPS_PROXY"] = closed_port


def override_variables(world, override):
    """Variables under which uv ignores most of [tool.uv]."""
    path = write(
        (world.project if override == "uv.toml" else world.folder) / "uv.toml", "link-mode = 'copy'\n"
    )
    return {} if override == "uv.toml" else {override: path if override == "UV_CONFIG_FILE" else 1}


@pytest.mark.parametrize("override", CONFIG_OVERRIDES)
def test_wheels_are_installed_though_the_projects_settings_are_overridden(world, override):
    variables = override_variables(world, override)
    world.index.wheel("trainer", "1.0", requires=["torch", "private"])
    world.index.wheel("private", "1.0", under="extra")
    write(world.gpuready.home / ".pip/pip.conf", f"[global]\nindex-url = {world.index.url}/simple\n")
    write(world.project / "requirements.txt", f"--extra-index-url {world.index.url}/extra\ntrainer\n")
    outcome = world("setup", *A100, UV_DEFAULT_INDEX=None, **variables)
    assert outcome.status == 0 and planned(outcome)["torch"]["version"] == "2.10.0", outcome.err
    assert (world.project / ".venv/bin/python").exists() and "private" in planned(outcome)
    assert override != "uv.toml" or (world.project / override).read_text() == "link-mode = 'copy'\n"


@pytest.mark.parametrize("override", CONFIG_OVERRIDES)
def test_a_build_gets_its_settings_though_the_projects_are_overridden(world, override):
    world.sdist("causal-conv1d", "1.7.0")
    outcome = world(
        "setup", "causal-conv1d", *world.toolkit("12.8"), *A100, **override_variables(world, override)
    )
    (made,) = world.builds
    assert (outcome.status, made["torch"], made["CAUSAL_CONV1D_FORCE_BUILD"]) == (0, "2.10.0", "TRUE")


@pytest.mark.parametrize("name", ["UV_CONSTRAINT", "PIP_CONSTRAINT", "UV_OVERRIDE"])
def test_a_file_that_a_variable_names_is_obeyed_while_the_variable_is_set(world, name):
    world.index.wheel("six", "1.0")
    pins = write(world.folder / "my pins.txt", "torch==2.8.0\nsix<2\n")
    packages = planned(world("setup", "six", *A100, COLUMNS=30, **{name: pins}))
    assert (packages["torch"]["version"], packages["six"]["version"]) == ("2.8.0", "1.0")
    assert planned(world("setup", "six>2", *A100))["six"]["version"] == "99.0"


def test_a_sites_index_for_uv_comes_before_pips(world):
    write(world.folder / "site/uv/uv.toml", f'index-url = "{world.index.url}/simple"\n')
    variables = {"XDG_CONFIG_DIRS": world.folder / "site", "PIP_INDEX_URL": f"{world.index.url}/absent"}
    outcome = world("plan", "torch", *A100, UV_DEFAULT_INDEX=None, **variables)
    assert planned(outcome)["torch"]["version"] == "2.10.0"


@pytest.mark.parametrize(
    "text", ["3.10\n", "# ours\r\n\r\n3.10\r\n3.12\r\n", "cpython@3.10", "cpython-3.10.4-linux-x86_64-gnu\n"]
)
def test_a_folders_python_version_is_followed(gpuready, text):
    write(gpuready.home / ".python-version", text)
    assert gpuready("plan", "--offline", "--json", "torch", *A100).json["plan"]["python"] == "3.10"
