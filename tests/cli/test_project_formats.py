"""Projects are read as they are, whatever tool their files were written for, and stay as they are."""

import json
import shutil

import pytest

from support.environments import SERIES, write
from support.program import REPOSITORY
from support.stacks import PLAIN_BUILD_SYSTEM, package_files, planned, write_files

A100 = ("--gpu", "A100", "--driver", "570.86.15")
H100 = ("--gpu", "H100", "--driver", "580.65.06")
HEAD = f'[project]\nname = "mine"\nversion = "1"\nrequires-python = "=={SERIES}.*"\n'
DYNAMIC = (
    '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "mine"\nversion = "1"\n'
    'dynamic = ["dependencies"]\n'
)
PACKAGE = {"mine/__init__.py": ""}

# Each asks for torch 2.8.0 and six, and says so without code that must be run.
STATIC = {
    "setup.cfg": {
        "setup.cfg": "[metadata]\nname = mine\nversion = 1\n[options]\npackages = mine\ninstall_requires =\n"
        "    torch==2.8.0  # why\n    six; python_version >= '3'\n",
        "setup.py": "from setuptools import setup\nsetup()\n",
        **PACKAGE,
    },
    "dynamic from a file": {
        "pyproject.toml": DYNAMIC + '[tool.setuptools.dynamic]\ndependencies = { file = ["lists/run.txt"] }\n'
        '[tool.setuptools]\npackages = ["mine"]\n',
        "lists/run.txt": "torch==2.8.0\nsix\n",
        **PACKAGE,
    },
    "Poetry": {
        "pyproject.toml": '[tool.poetry]\nname = "mine"\npackage-mode = false\n'
        '[tool.poetry.dependencies]\npython = "^3.9"\n'
        'torch = "~2.8.0"\nsix = { version = "^99", python = ">=3.9" }\n'
        'regex = { version = "*", optional = true }\n'
        'pywin32 = { version = "*", platform = "win32" }\n[tool.poetry.group.dev.dependencies]\n'
        'einops = "*"\n'
    },
    "environment.yml": {
        "environment.yml": f"channels: [pytorch]\ndependencies:\n  - python={SERIES}.1=h1_0\n"
        "  - pytorch::pytorch=2.8.0\n"
        "  - pytorch-cuda=12.8\n  - zlib=1.2.13=h5_0\n  - pip:\n    - six\n"
    },
    "pixi": {
        "pixi.toml": '[dependencies]\npytorch-gpu = "2.8.*"\ngit = "*"\n'
        '[target.linux-64.pypi-dependencies]\nsix = "*"\n'
        '[target.win-64.pypi-dependencies]\npywin32 = "*"\n[feature.test.pypi-dependencies]\neinops = "*"\n'
    },
    "a requirements folder": {
        "requirements/base.txt": "torch==2.8.0\nsix\n",
        "requirements/dev.txt": "einops\n",
    },
    "only tool settings": {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n[tool.ruff]\nline-length = 99\n',
        "requirements.txt": "torch==2.8.0\nsix\n",
    },
    "a workspace without a root package": {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["parts/*"]\n',
        "parts/a/pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch==2.8.0"]\n',
        "parts/b/pyproject.toml": '[project]\nname = "b"\nversion = "1"\ndependencies = ["six"]\n',
    },
    "overrides that remove torch": {
        "pyproject.toml": HEAD
        + 'dependencies = ["torch<2.9", "six", "einops"]\n[tool.uv]\noverride-dependencies = '
        """["torch; sys_platform == 'never'", "einops; sys_platform == 'never'"]\n"""
    },
}


def versions(outcome):
    return {name: package["version"] for name, package in planned(outcome).items()}


def left_out(outcome):
    return "\n".join(outcome.json["plan"]["left_out"])


@pytest.mark.parametrize("name", STATIC)
def test_a_format_is_planned_offline_installed_and_left_unchanged(world, name):
    world.serve_real_setuptools()
    write_files(world.project, STATIC[name])
    offline = versions(world("plan", "--offline", *A100))
    assert (offline["torch"], offline.keys() - {"mine"}, world.index.requests) == (
        "2.8.0",
        {"torch", "six"},
        [],
    )
    outcome = world("setup", *A100)
    assert outcome.status == 0, outcome
    assert [package for package in world.installed if "mine" not in package] == ["six-99.0", "torch-2.8.0"]
    assert {file: (world.project / file).read_text() for file in STATIC[name]} == STATIC[name]
    world.index.requests.clear()
    again = world("setup")
    assert (again.status, world.index.requests, " + " in again.err) == (0, [], False), again
    assert ".venv/bin/activate" in world.gpuready("env", "--dir", world.project).out


def test_setup_py_runs_in_a_copy_and_never_offline(world):
    world.serve_real_setuptools()
    script = """from setuptools import setup
open("ran", "w").close()
setup(name="mine", version="3.1", packages=["mine"], install_requires=["torch==2." + "8.0", "six"],
      extras_require={"fast": ["einops; python_version > '3'"], "docs": ["regex"]})
"""
    files = {"setup.py": script, "pyproject.toml": "[tool.black]\nline-length = 99\n", **PACKAGE}
    write_files(world.project, files)
    assert "--offline runs no code" in world("plan", "--offline", *A100).err
    outcome = world("plan", ".[fast]", *A100)
    assert versions(outcome) == {"mine": "3.1", "torch": "2.8.0", "six": "99.0", "einops": "99.0"}
    assert "Running the build code" in outcome.err.splitlines()[0] and "the extra docs" in left_out(outcome)
    assert sorted(path.name for path in world.project.iterdir()) == ["mine", "pyproject.toml", "setup.py"]
    assert world("setup", *A100).status == 0
    write(world.project / "mine/__init__.py", "edited = True")
    assert world.really_runs("from mine import edited") == ""
    assert (world.project / "pyproject.toml").read_text() == files["pyproject.toml"]


def test_a_setup_py_that_imports_torch_is_read_without_downloading_it(world):
    world.serve_real_setuptools()
    script = """import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="mine", version="1", install_requires=["six"], ext_modules=[CUDAExtension("k", ["k.cu"])],
      cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)})
"""
    write_files(world.project, {"setup.py": script, "k.cu": ""})
    outcome = world("plan", *A100, *world.toolkit("12.8"))
    assert "six" in planned(outcome) and outcome.finding("source-build")["subject"] == "mine 1"


def test_build_code_that_fails_is_named_with_the_way_around_it(world):
    world.serve_real_setuptools()
    write_files(
        world.project, {"setup.py": "import setuptools\nraise OSError('no GPU')", "requirements.txt": "six"}
    )
    outcome = world("plan", *A100)
    assert (
        outcome.status == 2
        and "OSError: no GPU" in outcome.err
        and "`gpuready setup --without .`" in outcome.err
    )
    assert "six" in planned(world("plan", "--without", ".", *A100))


def test_extras_and_groups_are_chosen_remembered_and_listed(world):
    extras = (
        '[project.optional-dependencies]\nFast_Path = ["einops"]\n'
        'all = ["mine[fast-path]", "six"]\ndocs = ["regex"]\n'
    )
    groups = '[dependency-groups]\ndev = ["psutil"]\nlint = ["ninja"]\nci = [{ include-group = "lint" }]\n'
    write(world.project / "pyproject.toml", HEAD + extras + groups)
    outcome = world("plan", "--offline", *A100)
    assert planned(outcome).keys() == {"torch", "psutil"}
    assert "extras fast-path, all and docs" in left_out(outcome) and "groups ci and lint" in left_out(outcome)
    assert "expected one of fast-path, all, docs" in world("plan", "--extra", "doc", *A100).err
    assert world("setup", ".[all]", "--group", "ci", *A100).status == 0
    expected = ["einops-99.0", "ninja-99.0", "psutil-99.0", "six-99.0", "torch-2.10.0"]
    assert world.installed == expected
    shutil.rmtree(world.project / ".venv")
    assert (world("setup").status, world.installed) == (0, expected)
    assert planned(world("plan", ".")).keys() == {"torch", "psutil"}


def test_editable_folders_stay_editable_and_bring_their_extras(world):
    write_files(world.project / "lib", package_files("lib", ["six", "regex; extra == 'more'"], dynamic=True))
    write_files(world.project / "copy", package_files("copied"))
    write(world.project / "pyproject.toml", HEAD + '[project.optional-dependencies]\ndev = ["einops"]\n')
    write(world.project / "requirements.txt", "-e ./lib[more]\n./copy\n-e .[dev]\n")
    assert world("plan", *A100).status == 0 and not list(world.project.rglob("built-here"))
    assert world("setup", *A100).status == 0
    assert world.installed == [
        "copied-1.0",
        "einops-99.0",
        "lib-1.0",
        "regex-99.0",
        "six-99.0",
        "torch-2.10.0",
    ]
    for module in ("lib/lib", "copy/copied"):
        write(world.project / module / "__init__.py", "edited = True")
    assert (
        world.really_runs("import copied; from lib import edited; assert not hasattr(copied, 'edited')") == ""
    )


def test_extras_that_cannot_be_locked_together_do_not_stop_the_project(world):
    text = (
        HEAD + 'dependencies = ["six"]\n[project.optional-dependencies]\na = ["einops<1"]\nb = ["einops>1"]\n'
    )
    path = write(world.project / "pyproject.toml", text)
    outcome = world("setup", "--extra", "b", *A100)
    assert (outcome.status, world.installed) == (0, ["einops-99.0", "six-99.0", "torch-2.10.0"]), outcome
    assert path.read_text() == text and not (world.project / "uv.lock").exists()
    write(path, text.replace('["six"]', '["regex"]'))
    assert (world("setup").status, world.installed) == (0, ["einops-99.0", "regex-99.0", "torch-2.10.0"])


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_a_lock_keeps_torch_and_the_other_versions_until_upgrade(world, tool):
    world.index.wheel("six", "1.0")
    if tool == "uv":
        write(world.project / "pyproject.toml", HEAD + 'dependencies = ["torch", "six"]\n')
        assert world.uv("lock", "-P", "torch==2.8.0", "-P", "six==1.0") == 0
    else:
        write(world.project / "pyproject.toml", '[tool.poetry.dependencies]\ntorch = "*"\nsix = "*"\n')
        locked = (
            '[[package]]\nname = "torch"\nversion = "2.8.0"\n[[package]]\nname = "six"\nversion = "1.0"\n'
        )
        write(world.project / "poetry.lock", locked)
    for call in (("plan", "--offline"), ("plan",), ("setup",), ("plan",)):
        assert versions(world(*call, *H100)) == {"torch": "2.8.0", "six": "1.0"}, call
    assert world.installed == ["six-1.0", "torch-2.8.0"]
    assert versions(world("setup", "--upgrade", *H100)) == {"torch": "2.14.1", "six": "1.0"}
    assert versions(world("plan", *H100))["torch"] == "2.14.1"


def test_the_projects_own_index_for_torch_limits_the_plan(world):
    world.index.torch("2.11.0+cu128", "12.8", "0.26.0+cu128", under="own/cu128")
    world.index.wheel("models", "1.0", requires=["torchvision"])
    world.index.torch("2.14.1", "13.0", "0.29.1")
    index = f'[[tool.uv.index]]\nname = "own"\nurl = "{world.index.url}/own/cu128"\nexplicit = true\n'
    text = (
        f'{HEAD}dependencies = ["torch", "models"]\n[tool.uv.sources]\ntorch = {{ index = "own" }}\n{index}'
    )
    write(world.project / "pyproject.toml", text)
    outcome = world("setup", *H100)
    assert world.installed == ["models-1.0", "torch-2.11.0+cu128", "torchvision-0.26.0+cu128"], outcome
    # For other platforms this project cannot be locked, so the plan is kept apart.
    assert (world.project / "pyproject.toml").read_text() == text


def test_an_override_of_torch_replaces_the_conditions_on_it(world):
    world.index.wheel("old", "1.0", requires=["torch<2"])
    text = (
        HEAD + 'dependencies = ["torch==2.4.0", "old"]\n[tool.uv]\noverride-dependencies = ["torch==2.8.0"]\n'
    )
    write(world.project / "pyproject.toml", text)
    assert versions(world("plan", *A100)) == {"torch": "2.8.0", "old": "1.0"}


def test_condas_lines_are_translated_or_named(world):
    world.index.wheel("ffmpeg", "1.4")
    world.index.wheel("matplotlib", "3.9.2")
    lines = [
        "pytorch=2.8.0=py3.11_cuda12.8",
        "ffmpeg=7",
        "matplotlib-base=3.9",
        "six >=1 *",
        "only-on-conda",
        "regex=1.0",
        "einops=0.1",
    ]
    write(
        world.project / "environment.yaml", json.dumps({"dependencies": [*lines, {"pip": ["einops==99.0"]}]})
    )
    outcome = world("plan", *A100)
    assert versions(outcome) == {"torch": "2.8.0", "matplotlib": "3.9.2", "six": "99.0", "einops": "99.0"}
    assert [name for name in ("ffmpeg", "only-on-conda", "regex==1.0") if name not in left_out(outcome)] == []


def test_the_users_own_settings_are_never_overwritten(world):
    environments = """environments = ["sys_platform == 'darwin'", "sys_platform == 'linux'"]"""
    path = write(world.project / "pyproject.toml", f"[tool.uv]\n{environments}\n")
    assert world("setup", "torch", *A100).status == 0
    pin = write(world.project / ".python-version", "3.9\n")
    outcome = world("setup", "six", *A100)
    assert environments in path.read_text() and pin.read_text() == "3.9\n"
    assert ".python-version" in left_out(outcome)


def test_a_build_variable_of_the_users_is_not_overwritten(world):
    world.sdist("causal-conv1d", "1.7.0")
    text = (
        HEAD + 'dependencies = ["causal-conv1d"]\n[tool.uv.extra-build-variables]\n'
        'causal-conv1d = { CAUSAL_CONV1D_SKIP_CUDA_BUILD = "TRUE" }\n'
    )
    path = write(world.project / "pyproject.toml", text)
    assert world("setup", *A100, *world.toolkit("12.8")).status == 0
    assert (path.read_text(), world.builds[0]["CAUSAL_CONV1D_SKIP_CUDA_BUILD"]) == (text, "FALSE")


def test_a_project_that_version_0_1_wrote_is_migrated(world):
    stored = (REPOSITORY / "tests/stored/project-1.toml").read_text().replace("3.11", SERIES)
    stored = stored.replace('"torchvision",', '"six==1.0",') + 'requirement_files = ["requirements.txt"]\n'
    path = write(world.project / "pyproject.toml", stored)
    write(world.project / "requirements.txt", "six>1\n")
    assert versions(world("plan", *H100)) == {"torch": "2.10.0", "six": "99.0"}
    assert world("setup", "--upgrade", *H100).status == 0
    assert [old for old in ("2.10.0", "0.25.0", "six==1.0", "pins") if old in path.read_text()] == []
    assert world.uv("sync", "--locked", "--check") == 0


def test_a_separate_project_is_downloaded_installed_and_put_in_an_image(world, tmp_path):
    write_files(world.project, package_files("mine", ["six"], dynamic=True))
    assert world("setup", *A100, "--download", tmp_path / "made").status == 0
    world.index.requests.clear()
    outcome = world("setup", *A100, "--offline", "--from", tmp_path / "made")
    assert (world.installed, world.index.requests) == (["mine-1.0", "six-99.0", "torch-2.10.0"], []), outcome
    definition = world.gpuready("emit", "apptainer", cwd=world.project).out
    assert ".gpuready/uv.lock /opt/project/.gpuready/uv.lock" in definition
    assert "--frozen --no-install-package mine --project .gpuready" in definition
    assert PLAIN_BUILD_SYSTEM in (world.project / "pyproject.toml").read_text()
