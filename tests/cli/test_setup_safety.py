"""`setup` harms nothing, whenever it is killed and whatever it finds in the folder."""

import os
import platform
import re
import shutil
import signal
import subprocess
import threading

import pytest

from support.environments import BASE_PYTHON, SERIES, Environment, write
from support.program import BINARY

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the expected builds are x86_64's")

A100 = ("--gpu", "A100", "--driver", "570.86.15")
PYPROJECT = f'[project]\nname = "mine"  # mine\nversion = "1"\nrequires-python = "=={SERIES}.*"\n'


def tree(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return sorted(str(path.relative_to(folder)) for path in paths)


@pytest.mark.native
@pytest.mark.parametrize("damage", ["kill", "full disk"])
@pytest.mark.parametrize("start", ["new project", "torch changes", "their environment"])
def test_stopped_at_any_step_it_harms_nothing_and_goes_on(world, sabotage, private_python, start, damage):
    project, saved = world.project, world.folder / "saved"
    world.index.wheel("parts", "1.0", {f"parts/{name}.py": "x = 1" for name in ("__init__", "a", "b")})
    call = ("setup", "--python", private_python, *A100)
    write(project / "pyproject.toml", PYPROJECT)
    if start == "torch changes":
        assert world(*call, "torch==2.8.0").status == 0
    elif start == "their environment":
        assert world.uv("venv", "--python", private_python) == 0
    if start != "new project":
        assert world.uv("pip", "install", "six") == 0
        write(project / ".venv/notes.txt", "mine")
    shutil.copytree(project, saved, symlinks=True)
    base = tree(private_python.parents[1])
    call += ("torch==2.10.0", "parts")

    def run_until(step):
        shutil.rmtree(project)
        shutil.copytree(saved, project, symlinks=True)
        return sabotage.run(world.gpuready, world.arguments(*call), project, damage, step)

    assert run_until(10**9) == 0
    finished = (world.files, world.installed)
    for step in sabotage.steps(f"{start} {damage}", at_least=16):
        status = run_until(step)
        assert tree(private_python.parents[1]) == base, step
        if damage == "full disk" and status != 0:
            assert (project / "pyproject.toml").read_text().startswith(PYPROJECT), step
        outcome = world(*call)
        assert outcome.status == 0, (step, outcome)
        assert (world.files, world.installed) == finished, step
        assert Environment(project / ".venv").really_runs("from parts.b import x") == "", step
        assert start == "new project" or (project / ".venv/notes.txt").read_text() == "mine"
        assert tree(private_python.parents[1]) == base, step


def test_a_folder_without_pyvenv_cfg_is_not_taken_for_an_environment(world, private_python):
    base = tree(private_python.parents[1])
    (world.project / ".venv/bin").mkdir(parents=True)
    (world.project / ".venv/bin/python").symlink_to(private_python)
    assert world("setup", "torch", *A100, "--python", private_python).status == 2
    write(world.project / ".venv/.gpuready", "")
    assert world("setup", "torch", *A100, "--python", private_python).status == 0
    assert (tree(private_python.parents[1]), world.installed) == (base, ["torch-2.10.0"])


@pytest.mark.parametrize("maker", ["user", "setup"])
@pytest.mark.parametrize("trouble", ["patch upgrade", "only-managed"])
def test_an_environment_that_uv_would_delete_is_kept(world, maker, trouble):
    world.project.mkdir()
    if maker == "setup":
        world("setup", "torch", *A100)
    else:
        world.uv("venv", "--python", BASE_PYTHON)
    world.uv("pip", "install", "six")
    notes, settings = write(world.project / ".venv/notes.txt", ""), world.project / ".venv/pyvenv.cfg"
    if trouble == "patch upgrade":
        write(settings, re.sub(r"(version\w* = 3\.\d+)\.\d+", r"\1.99", settings.read_text()))
    preference = trouble if trouble == "only-managed" else None
    assert world("setup", "einops", *A100, UV_PYTHON_PREFERENCE=preference).status == 0
    assert notes.exists() and world.installed == ["einops-99.0", "six-99.0", "torch-2.10.0"]


def test_a_new_torch_removes_only_what_the_old_one_brought(world):
    for name in ("nccl-old", "nccl-new"):
        world.index.wheel(name, "1.0", {"nccl/__init__.py": f"name = {name!r}", f"nccl/{name}": ""})
    world.index.torch("2.8.0", "12.8", requires=["nccl-old", "regex"])
    world.index.torch("2.10.0", "12.8", requires=["nccl-new"])
    world.index.wheel("added", "1.0", requires=["regex"])
    world("setup", "torch==2.8.0", *A100)
    world.uv("pip", "install", "added")
    assert world("setup", "torch==2.10.0", *A100).status == 0
    assert world.installed == ["added-1.0", "nccl_new-1.0", "regex-99.0", "torch-2.10.0"]
    assert Environment(world.project / ".venv").really_runs("import nccl; assert 'new' in nccl.name") == ""


def edit_pyproject(world):
    with (world.project / "pyproject.toml").open("a") as file:
        file.write("\n# my edit\n")


def test_an_edit_made_while_planning_is_not_overwritten(world):
    path = write(world.project / "pyproject.toml", PYPROJECT)
    world.index.on_request = lambda request: "einops" in request and edit_pyproject(world)
    outcome = world("setup", "einops", *A100)
    assert (outcome.status, "changed by another program" in outcome.err) == (2, True)
    assert path.read_text().replace("\n# my edit\n", "") == PYPROJECT != path.read_text()


def test_an_edit_made_while_installing_survives_ctrl_c(world):
    path = write(world.project / "pyproject.toml", PYPROJECT)
    installing, released = threading.Event(), threading.Event()

    def hold(request):
        if request.endswith(".whl") and (world.project / ".venv").exists():
            installing.set()
            released.wait(60)

    world.index.on_request = hold
    world.index.offers_metadata = True
    world.index.torch("2.10.0", "12.8")
    command = [BINARY, *map(str, world.arguments("setup", "torch", *A100))]
    with subprocess.Popen(command, env=world.gpuready.environment({}), stdout=subprocess.DEVNULL) as running:
        assert installing.wait(120)
        edit_pyproject(world)
        running.send_signal(signal.SIGINT)
        running.wait()
        released.set()
    assert "# my edit" in path.read_text()
    assert world("setup", *A100).status == 0 and "# my edit" in path.read_text()


def test_pyproject_keeps_its_owner_and_its_hard_links(world):
    path = write(world.project / "pyproject.toml", PYPROJECT)
    os.link(path, world.folder / "linked")
    if os.geteuid() == 0:
        os.chown(path, 65534, 65534)
    owner = path.stat().st_uid
    assert world("setup", "einops", *A100).status == 0
    assert path.stat().st_uid == owner and "einops" in (world.folder / "linked").read_text()
