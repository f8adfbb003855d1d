"""`setup` harms nothing, whenever it is killed and whatever it finds in the folder."""

import os
import platform
import random
import re
import shutil
import signal
import subprocess
import sysconfig
import threading
from pathlib import Path

import pytest

from support.environments import BASE_PYTHON, SERIES, Environment, write
from support.program import BINARY

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the expected builds are x86_64's")

A100 = ("--gpu", "A100", "--driver", "570.86.15")
PYPROJECT = f'[project]\nname = "mine"  # mine\nversion = "1"\nrequires-python = "=={SERIES}.*"\n'

# Counts the calls that change a file, in setup and all its children. Call number STOP_AT kills the whole
# process group or, with FULL_DISK, is the first of the calls that fail for lack of room.
SABOTAGE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_refused(const char *path, int needs_room) {
  char whole[8192] = "";
  if (path[0] != '/' && getcwd(whole, 4096)) strcat(whole, "/");
  strncat(whole, path, 4000);
  if (strncmp(whole, getenv("WATCHED"), strlen(getenv("WATCHED")))) return 0;
  int counter = syscall(SYS_openat, AT_FDCWD, getenv("COUNTER"), O_WRONLY | O_APPEND);
  syscall(SYS_write, counter, ".", 1);
  long step = lseek(counter, 0, SEEK_CUR);
  close(counter);
  if (step < atol(getenv("STOP_AT"))) return 0;
  if (!getenv("FULL_DISK")) kill(0, SIGKILL);
  errno = ENOSPC;
  return needs_room;
}

static const char *path_of(int descriptor, char *path) {
  char link[64];
  sprintf(link, "/proc/self/fd/%d", descriptor);
  path[readlink(link, path, 4000) > 0 ? strlen(path) : 0] = 0;
  return path[0] == '/' ? path : "/";
}

#define WRAP(type, name, parameters, arguments, refused) \
  type name parameters { \
    char path_text[4096] = ""; \
    return (refused) ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name)) arguments; \
  }
WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), is_refused(path_of(f, path_text), 1))
WRAP(int, mkdir, (const char *p, mode_t m), (p, m), access(p, F_OK) && is_refused(p, 1))
WRAP(int, symlink, (const char *t, const char *p), (t, p), is_refused(p, 1))
WRAP(int, linkat, (int a, const char *t, int b, const char *p, int f), (a, t, b, p, f), is_refused(p, 1))
WRAP(int, rename, (const char *t, const char *p), (t, p), is_refused(p, 0))
WRAP(int, unlink, (const char *p), (p), !access(p, F_OK) && is_refused(p, 0))
"""


@pytest.fixture(scope="module")
def sabotage(tmp_path_factory):
    library = tmp_path_factory.mktemp("sabotage") / "libsabotage.so"
    command = ["gcc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", library, "-ldl"]
    subprocess.run(command, input=SABOTAGE, text=True, check=True)
    return library


@pytest.fixture
def private_python(tmp_path):
    """A base Python that a test may harm, with one package in it."""
    standard = Path(sysconfig.get_path("stdlib"))
    library = tmp_path / "base/lib" / standard.name
    python = write(tmp_path / "base/bin" / BASE_PYTHON.name, BASE_PYTHON.read_bytes())
    python.chmod(0o755)
    library.mkdir(parents=True)
    for path in standard.iterdir():
        if path.name not in ("site-packages", "dist-packages", "__pycache__"):
            (library / path.name).symlink_to(path)
    asked = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    site = Path(subprocess.check_output(asked, text=True).strip())
    assert tmp_path in site.parents
    write(site / "precious.py", "")
    write(site / "precious-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: precious\nVersion: 1\n")
    write(site / "precious-1.dist-info/RECORD", "precious.py,,\nprecious-1.dist-info/RECORD,,\n")
    return python


def tree(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return sorted(str(path.relative_to(folder)) for path in paths)


@pytest.mark.native
@pytest.mark.parametrize("damage", ["kill", "full disk"])
@pytest.mark.parametrize("start", ["new project", "torch changes", "their environment"])
def test_stopped_at_any_step_it_harms_nothing_and_goes_on(
    world, sabotage, private_python, start, damage, pytestconfig
):
    project, counter, saved = world.project, world.folder / "counter", world.folder / "saved"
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
        variables = {
            "LD_PRELOAD": sabotage,
            "WATCHED": project,
            "COUNTER": write(counter, ""),
            "STOP_AT": step,
        }
        variables.update(
            FULL_DISK=1 if damage == "full disk" else None, ASAN_OPTIONS="verify_asan_link_order=0"
        )
        command = [BINARY, *map(str, world.arguments(*call))]
        environment = world.gpuready.environment(variables)
        return subprocess.run(
            command, env=environment, start_new_session=True, capture_output=True
        ).returncode

    assert run_until(10**9) == 0
    steps = list(range(1, counter.stat().st_size + 1))
    finished = (world.files, world.installed)
    assert len(steps) > 15
    seed = pytestconfig.getoption("--seed")
    for step in steps if seed == "all" else random.Random(f"{seed} {start} {damage}").sample(steps, 5):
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
