"""The plan interprets the settings of Poetry, PDM, pixi and the build backends as those tools do."""

import pytest

from support.environments import SERIES, write
from support.stacks import planned, write_files

H100 = ("--gpu", "H100", "--driver", "580.65.06")
HEAD = '[project]\nname = "mine"\nversion = "1"\n'
POETRY = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.9"\n'


def plan_of(world, files, *arguments, **variables):
    write_files(world.project, files)
    outcome = world("plan", *H100, *arguments, **variables)
    assert outcome.status == 0, outcome
    versions = {name: package["version"] for name, package in planned(outcome).items()}
    return versions, "\n".join(outcome.json["plan"]["left_out"])


@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "mine"\n'
            'dynamic = ["version"]\ndependencies = ["plugin"]\n'
            '[tool.setuptools.dynamic]\nversion = { attr = "mine.__version__" }\n'
        },
        {
            "setup.cfg": "[metadata]\nname = mine\nversion = attr: mine.__version__\n"
            "[options]\npackages = mine\ninstall_requires = torch; plugin\n"
        },
    ],
)
def test_a_project_with_a_computed_version_is_never_taken_from_the_index(world, files):
    world.serve_real_setuptools()
    world.index.wheel("mine", "66.0", requires=["torch==2.8.0", "regex"])
    world.index.wheel("plugin", "1.0", requires=["mine>=2"])
    script = {"setup.py": "from setuptools import setup\nsetup()\n"} if "setup.cfg" in files else {}
    versions, _ = plan_of(world, {**files, **script, "mine/__init__.py": '__version__ = "2.5"'})
    assert (versions["torch"], versions.keys()) == ("2.14.1", {"mine", "plugin", "torch"})
    assert world("setup", *H100).status == 0
    assert world.installed == ["mine-2.5", "plugin-1.0", "torch-2.14.1"]


@pytest.mark.parametrize(
    "text",
    [
        POETRY + 'six = "*"\nrare = "*"\n[[tool.poetry.source]]\npriority = "supplemental"\n',
        HEAD + 'dependencies = ["six", "rare"]\n[[tool.pdm.source]]\n',
    ],
)
def test_a_supplemental_source_comes_after_the_default_index(world, text):
    for name in ("six", "rare"):
        world.index.wheel(name, "1.0", under="more")
    write(world.project / "pyproject.toml", f'{text}name = "more"\nurl = "{world.index.url}/more"\n')
    assert world("setup", *H100).status == 0
    assert world.installed == ["rare-1.0", "six-99.0", "torch-2.14.1"]


def test_poetry_lines_may_depend_on_an_extra(world):
    text = POETRY + (
        "torch = [{ version = '2.8.0', optional = true, markers = \"extra=='old'\" },\n"
        "  { version = '2.10.0', markers = \"extra != 'old'\" }]\n"
        "einops = { version = '*', optional = true, markers = \"extra == 'old'\" }\n"
        '[tool.poetry.extras]\nold = ["torch", "einops"]\n'
    )
    assert plan_of(world, {"pyproject.toml": text})[0] == {"torch": "2.10.0"}
    assert plan_of(world, {}, "--extra", "old")[0] == {"torch": "2.8.0", "einops": "99.0"}


def test_poetrys_table_narrows_the_standard_one(world):
    world.index.wheel("new", "1.0")
    world.index.wheel("new", "1.1rc1")
    text = HEAD + (
        'dependencies = ["torch", "new"]\n[build-system]\nrequires = ["poetry-core"]\n'
        + POETRY
        + 'torch = "2.8.0"\nnew = { version = ">1.0", allow-prereleases = true }\n'
    )
    assert plan_of(world, {"pyproject.toml": text})[0] == {"torch": "2.8.0", "new": "1.1rc1"}


def test_a_poetry_project_that_is_no_package_is_not_built(world):
    text = HEAD + '[build-system]\nrequires = ["poetry-core"]\n[tool.poetry]\npackage-mode = false\n'
    write(world.project / "pyproject.toml", text)
    assert (world("setup", "six", *H100).status, world.installed) == (0, ["six-99.0", "torch-2.14.1"])


def test_pdms_source_overrides_and_groups_are_honoured(world):
    world.index.wheel("own", "1.0", under="private")
    world.index.wheel("own", "66.0")
    text = HEAD + (
        'dependencies = ["torch>=2.10", "own"]\n[[tool.pdm.source]]\nname = "private"\n'
        f'url = "{world.index.url}/private"\ninclude_packages = ["own"]\n'
        '[tool.pdm.resolution.overrides]\ntorch = "2.8.0"\n[tool.pdm.dev-dependencies]\nlint = ["six"]\n'
    )
    versions, left_out = plan_of(world, {"pyproject.toml": text})
    assert versions == {"torch": "2.8.0", "own": "1.0"} and "the group lint" in left_out


def test_a_pixi_target_replaces_the_general_line(world):
    world.torch_build("2.8.0", "12.6")
    text = (
        '[dependencies]\npytorch = "2.10.*"\n[host-dependencies]\nsix = "*"\n'
        '[target.linux-64.dependencies]\npytorch = { version = "2.8.*", build = "cuda126*" }\n'
        '[system-requirements]\ncuda = "12"\n[feature.fast.dependencies]\neinops = "*"\n'
    )
    versions, left_out = plan_of(world, {"pixi.toml": text, "requirements.txt": "regex"}, "--extra", "fast")
    assert versions == {"torch": "2.8.0+cu126", "six": "99.0", "einops": "99.0"}
    assert "system-requirements" in left_out and "requirements.txt" in left_out


def test_a_conda_line_for_linux_is_taken(world):
    text = "dependencies:\n- sel(linux): einops\n- sel(win): six\n"
    assert plan_of(world, {"environment.yml": text})[0].keys() == {"torch", "einops"}


def test_a_root_without_a_package_has_its_members_extras_and_groups(world):
    member = HEAD + '[project.optional-dependencies]\ngpu = ["six"]\n[dependency-groups]\ndev = ["einops"]\n'
    files = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["a"]\n', "a/pyproject.toml": member}
    versions, left_out = plan_of(world, files)
    assert versions.keys() == {"torch", "einops"} and "the extra gpu of mine" in left_out
    assert plan_of(world, {}, "--extra", "gpu")[0].keys() == {"torch", "einops", "six"}


def test_build_code_can_read_from_the_rest_of_its_repository(world):
    world.serve_real_setuptools()
    script = 'from setuptools import setup\nsetup(name="mine", install_requires=[open("../list").read()])\n'
    world.project = world.git_repository("whole", {"list": "six", "python/setup.py": script}) / "python"
    assert "six" in plan_of(world, {})[0]


def test_a_setup_py_that_our_own_file_hides_is_named(world):
    write(world.project / "requirements.txt", "six")
    assert world("setup", *H100).status == 0
    versions, left_out = plan_of(world, {"setup.py": "from setuptools import setup\nsetup(name='mine')\n"})
    assert versions.keys() == {"torch", "six"} and "setup.py: the pyproject.toml that gpuready" in left_out


def test_the_advice_for_another_file_keeps_the_first(world):
    _, left_out = plan_of(world, {"requirements.txt": "six", "requirements-dev.txt": "einops"})
    assert "-r requirements.txt -r FILE adds one" in left_out


def test_variables_are_filled_in_outside_urls_too(world):
    files = {"requirements.txt": "-r ${PLACE}/more.txt", "lists/more.txt": "torch==${WANTED}"}
    assert plan_of(world, files, PLACE="lists", WANTED="2.8.0")[0] == {"torch": "2.8.0"}


def test_one_exact_python_that_is_not_installed_is_planned(gpuready, tmp_path):
    text = f'{HEAD}requires-python = "=={SERIES}.77"\ndependencies = ["torch"]\n'
    folder = write(tmp_path / "project/pyproject.toml", text).parent
    outcome = gpuready("plan", "--offline", "--dir", folder, *H100)
    assert outcome.status == 0 and f"Python {SERIES}" in outcome.out, outcome
