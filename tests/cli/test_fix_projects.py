"""`fix` beside a project's pins, lock file and settings, and in conda's environments."""

import json
import os
import platform
import shutil
import sys
import time

import pytest

from support.environments import BASE_PYTHON, SERIES, library, write
from support.repairs import A100, changes, files_in

PYPROJECT = '[project]\nname = "mine"  # mine\nversion = "1"\nrequires-python = ">={}"\ndependencies = [{}]\n'


def uv_project(shop, *dependencies, python=SERIES):
    shop.in_project(pyproject_toml=PYPROJECT.format(python, ", ".join(map(json.dumps, dependencies))))
    assert shop.uv("sync", "--python", BASE_PYTHON, cwd=shop.project) == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements_txt", "app\nbase==2.0\n"),
        ("requirements_txt", "\ufeffapp\r\nBase >= 2  # new\r\n"),
        ("pyproject_toml", PYPROJECT.format(SERIES, '"app", "base>=2"')),
        ("pyproject_toml", PYPROJECT.format(SERIES, '"app"') + 'optional-dependencies.x = ["base==2.0"]'),
        ("constraints_txt", "base==2.0\n"),
        ("requirements-dev_txt", "base==2.0\n"),
    ],
)
def test_the_projects_pins_are_kept(shop, name, text):
    shop.in_project(**{name: text})
    shop.install(*shop.skewed_pair())
    assert "Loosen the pin" in shop.refuses()
    shop.release("app", "3.0", "from base import new", ["base"], date="2026-01-01")
    assert shop.repairs("import app") == {"app": ("1.0", "3.0")}


def test_the_pins_of_an_unrelated_folder_do_not_count(shop):
    shop.install(*shop.skewed_pair())
    write(shop.gpuready.home / "requirements.txt", "base==2.0\nthis\nthat\n")
    assert changes(shop.fix("--dry-run")) == {"base": ("2.0", "1.1")}
    write(shop.gpuready.home / "requirements.txt", "base==2.0\napp\n")
    assert changes(shop.fix("--dry-run")) == {}


def test_the_lock_follows_so_that_a_sync_keeps_the_repair(shop):
    shop.skewed_pair()
    uv_project(shop, "app")
    pyproject = (shop.project / "pyproject.toml").read_text()
    assert shop.repairs("import app") == {"base": ("2.0", "1.1")}
    assert shop.fix("--yes").status == 0
    assert shop.uv("sync", "--locked", cwd=shop.project) == 0
    assert shop.really_runs("import app") == ""
    assert (shop.project / "pyproject.toml").read_text() == pyproject


def test_a_release_that_some_of_the_projects_pythons_lack_is_locked_for_this_one(shop):
    shop.release("base", "1.0", "")
    shop.release("app", "1.0", "from base import new", ["base"])
    uv_project(shop, "app", python="3.8")
    shop.index.wheel("base", "2.0", {"base/__init__.py": "new = 1"}, headers=[f"Requires-Python: >={SERIES}"])
    assert shop.fix("--yes").status == 0
    assert shop.uv("sync", "--locked", cwd=shop.project) == 0
    assert shop.really_runs("import app") == ""


def test_an_undeclared_dependency_is_added_to_the_project(shop):
    shop.index.wheel("setuptools", "81.0", {"pkg_resources/__init__.py": ""})
    shop.release("app", "1.0", "import pkg_resources")
    uv_project(shop, "app")
    assert shop.repairs("import app") == {"setuptools": (None, "81.0")}
    assert shop.fix("--yes").status == 0
    assert shop.uv("sync", "--locked", cwd=shop.project) == 0
    assert shop.really_runs("import app") == ""
    assert "# mine" in (shop.project / "pyproject.toml").read_text()


def test_what_a_group_needs_stays_out_of_the_projects_own_dependencies(shop):
    shop.index.wheel("setuptools", "81.0", {"pkg_resources/__init__.py": ""})
    shop.release("app", "1.0", "import pkg_resources")
    more = 'optional-dependencies.unused = ["setuptools<90"]\n[dependency-groups]\ndev = ["app"]\n'
    shop.in_project(pyproject_toml=PYPROJECT.format(SERIES, "") + more)
    assert shop.uv("sync", "--python", BASE_PYTHON, cwd=shop.project) == 0
    assert "It is added to dependency-groups.dev" in shop.fix("--yes").err
    assert "dependencies = []" in (shop.project / "pyproject.toml").read_text()
    assert shop.uv("sync", "--locked", cwd=shop.project) == 0
    assert shop.really_runs("import app") == ""


def test_the_projects_own_code_is_not_broken_and_gets_what_it_declares(shop):
    shop.in_project(requirements_txt="app\nlisted\n", train_py="from base import new")
    shop.install(*shop.skewed_pair())
    shop.release("app", "3.0", "from base import new", ["base"], date="2026-01-01")
    assert shop.repairs("import app") == {"app": ("1.0", "3.0")}
    shop.release("listed", "1.0")
    assert changes(shop.fix("--dry-run", write(shop.project / "b.py", "import listed")))["listed"] == (
        None,
        "1.0",
    )


def test_an_environment_that_left_its_lock_goes_back_to_it(shop):
    shop.skewed_pair()
    uv_project(shop, "app")
    assert shop.uv("sync", "--upgrade-package", "base==1.0", cwd=shop.project) == 0
    lock = (shop.project / "uv.lock").read_text()
    shop.install("base==2.0")
    assert changes(shop.fix("--yes")) == {"base": ("2.0", "1.0")}
    assert (shop.project / "uv.lock").read_text() == lock


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the expected builds are x86_64's")
@pytest.mark.parametrize("fault", ["torch", "extension"])
def test_a_new_source_is_written_into_the_project(shop, fault, tmp_path):
    if fault == "torch":
        shop.world.torch_build("2.13.0", "12.6")
        uv_project(shop, "torch==2.13.0")
        statement = "from torch import version; assert version.cuda == '12.6'"
    else:
        built = library(tmp_path / "_C.so", uses=["_ZN3c104goneEv"]).read_bytes()
        shop.index.wheel(
            "flash-attn", "2.8.3", {"flash_attn/__init__.py": "from . import _C", "flash_attn/_C.so": built}
        )
        shop.world.makers_wheel("flash-attn", "2.8.3", "2.8")
        uv_project(shop, "torch==2.8.0", "flash-attn")
        statement = "import flash_attn"
    assert len(shop.repairs(statement)) == 1
    assert "Its source is written into pyproject.toml" in shop.fix("--yes").err
    assert shop.uv("sync", "--locked", cwd=shop.project) == 0
    assert shop.really_runs(statement) == ""


def test_undo_keeps_a_copy_of_later_edits(shop):
    shop.skewed_pair()
    uv_project(shop, "app")
    lock = shop.project / "uv.lock"
    before = lock.read_text()
    assert shop.fix("--yes").status == 0
    lock.write_text(edited := lock.read_text() + "# later\n")
    assert shop.fix("--undo").status == 0
    assert (lock.read_text(), (shop.project / "uv.lock.before-undo").read_text()) == (before, edited)


def test_a_needed_variable_is_saved_in_the_project(gpuready, env, tmp_path):
    wrong = library(tmp_path / "cuda/libnvJitLink.so.12", ["nvJitLinkOld"]).parent
    project = write(gpuready.home / "pyproject.toml", "# mine\n").parent
    call = ("fix", "--json", "--python", env.folder, *A100)
    variables = {"LD_LIBRARY_PATH": f"{wrong}:/opt/keep"}
    assert env.really_runs("import torch", **variables) != ""
    outcome = gpuready(*call, "--yes", **variables)
    assert (outcome.status, outcome.json["repair"]["variables"]["set"]) == (
        0,
        {"LD_LIBRARY_PATH": "/opt/keep"},
    )
    assert gpuready("run", "--", env.python, "-c", "import torch", **variables).status == 0
    assert not gpuready(*call, "--yes", **variables).json["repair"]["applied"]
    assert gpuready(*call, "--undo").status == 0
    assert (project / "pyproject.toml").read_text() == "# mine\n"


def test_a_stale_build_lock_is_removed_and_a_fresh_one_is_not(gpuready, env, tmp_path):
    stale, fresh = (write(tmp_path / "builds" / name / "lock", "") for name in ("a", "b"))
    os.utime(stale, (time.time() - 7200,) * 2)
    call = ("fix", "--json", "--python", env.folder, *A100)
    assert (
        gpuready(*call, "--dry-run", TORCH_EXTENSIONS_DIR=tmp_path / "builds").status == 0 and stale.exists()
    )
    outcome = gpuready(*call, "--yes", TORCH_EXTENSIONS_DIR=tmp_path / "builds")
    assert (outcome.status, outcome.json["repair"]["removed_locks"]) == (0, [str(stale)])
    assert (stale.exists(), fresh.exists()) == (False, True)


def test_what_needs_root_is_printed_and_not_touched(with_gpus, env):
    before = files_in(env.folder)
    outcome = with_gpus("init=18")("fix", "--json", "--yes")
    assert (outcome.status, changes(outcome)) == (1, {})
    assert any(finding["fix"] for finding in outcome.json["findings"] if finding["severity"] == "error")
    assert files_in(env.folder) == before


# Answers as micromamba does, and has only base 1.0. tests/real uses the real program.
MICROMAMBA = """#!{python}
import json, os, shutil, sys
from pathlib import Path
prefix = Path(sys.argv[sys.argv.index("--prefix") + 1])
assert "--override-channels" in sys.argv and "https://channels.invalid/mine" in sys.argv
old, new = ({{"name": "py-base", "version": v, "build": "0", "size": 9}} for v in ("2.0", "1.0"))
if "--dry-run" in sys.argv:
    also = [{{"name": os.environ["ALSO"], "version": "1"}}] if "ALSO" in os.environ else []
    sys.exit(print(json.dumps({{"actions": {{"UNLINK": [old], "LINK": [new, *also], "FETCH": [new]}}}})))
assert "py-base=1.0=0" in sys.argv
site = next(prefix.glob("lib/*/site-packages"))
shutil.rmtree(site / "base")
(site / "base").mkdir()
(site / "base/__init__.py").write_text("old = 1")
info = (site / "base-2.0.dist-info").rename(site / "base-1.0.dist-info")
for name, text in (("METADATA", "Name: base\\nVersion: 1.0\\n"), ("RECORD", "base/__init__.py,,\\n")):
    (info / name).unlink()
    (info / name).write_text(text)
with open(prefix / "conda-meta/history", "a") as history:
    history.write("more")
"""


@pytest.fixture
def conda(shop, tmp_path):
    shop.install(*shop.skewed_pair(), "six")
    write(shop.folder / "conda-meta/history", "made\n")
    files = [f"lib/python{SERIES}/site-packages/base-2.0.dist-info/METADATA"]
    record = {"name": "py-base", "url": "https://channels.invalid/mine/noarch/py-base.conda", "files": files}
    write(shop.folder / "conda-meta/py-base-2.0-0.json", json.dumps(record))
    program = write(tmp_path / "micromamba", MICROMAMBA.format(python=sys.executable))
    program.chmod(0o755)
    shop.gpuready.variables["MAMBA_EXE"] = program
    return shop


def test_conda_changes_its_own_packages(conda):
    [change] = conda.fix("--dry-run").json["repair"]["changes"]
    assert (change["source"], change["download_bytes"]) == ("conda", 9)
    assert conda.repairs("import app") == {"base": ("2.0", "1.0")}


def test_conda_may_not_overwrite_what_pip_installed(conda):
    assert "conda would also change six" in conda.refuses(ALSO="six")


def test_condas_pins_are_kept(conda):
    write(conda.folder / "conda-meta/pinned", "# ours\nbase 2.*\n")
    assert "conda-meta/pinned requires base==2.*" in conda.refuses()


def test_without_conda_its_packages_stay(conda, tmp_path):
    for name in ("uv", "curl"):
        (tmp_path / "tools").mkdir(exist_ok=True)
        (tmp_path / "tools" / name).symlink_to(shutil.which(name))
    assert "Install conda, mamba or micromamba" in conda.refuses(MAMBA_EXE=None, PATH=tmp_path / "tools")


@pytest.mark.native
@pytest.mark.parametrize("damage", ["kill", "full disk"])
def test_stopped_at_any_step_of_conda_it_is_undone_exactly(conda, sabotage, damage):
    before = files_in(conda.folder)
    assert sabotage.run(conda.gpuready, conda.arguments("--yes"), conda.folder, damage) == 0
    steps = sabotage.steps(f"conda {damage}", at_least=20)
    for step in [*steps, None]:
        assert conda.fix("--undo").status == 0
        assert files_in(conda.folder) == before
        if step:
            sabotage.run(conda.gpuready, conda.arguments("--yes"), conda.folder, damage, step)
