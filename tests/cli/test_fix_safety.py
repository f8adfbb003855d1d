"""`fix` asks first, harms nothing whenever it is stopped, and can be undone exactly."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess

import pytest

from support.environments import BASE_PYTHON, SERIES, write
from support.program import BINARY, REPOSITORY
from support.repairs import A100, changes, files_in


@pytest.fixture
def broken(shop):
    shop.install(*shop.skewed_pair())
    return shop


@pytest.mark.parametrize("flags", [["--dry-run"], ["--dry-run", "--yes"], []])
def test_a_dry_run_or_a_run_without_a_terminal_changes_nothing(broken, flags):
    before = files_in(broken.folder)
    outcome = broken.fix(*flags)
    assert (outcome.status, changes(outcome)) == (1, {"base": ("2.0", "1.1")})
    repair = outcome.json["repair"]
    assert (repair["applied"], repair["verified"]) == (False, False)
    assert "app 1.0" in repair["changes"][0]["reason"] and repair["changes"][0]["download_bytes"] > 0
    assert files_in(broken.folder) == before
    [command] = outcome.finding("api-version-mismatch")["commands"]
    assert ("--yes" in command) == (flags != ["--dry-run"])
    assert broken.gpuready(*shlex.split(command)[1:], "--yes").status == 0


@pytest.mark.parametrize(("typed", "is_repaired"), [("n\n", False), ("\n", True)])
def test_on_a_terminal_it_shows_the_change_and_asks(broken, typed, is_repaired):
    screen = broken.gpuready.on_terminal("fix", "--python", broken.folder, *A100, typed=typed)
    assert screen.index("From 2.0 to 1.1. Download: ") < screen.index("[Y/n]")
    assert (broken.really_runs("import app") == "") == is_repaired
    assert ("--undo" in screen) == is_repaired


def test_check_points_to_a_dry_run_that_works(broken):
    outcome = broken.gpuready("check", "--json", "--python", broken.folder, *A100)
    command = shlex.split(outcome.finding("api-version-mismatch")["commands"][-1])
    assert command[:3] == ["gpuready", "fix", "--dry-run"]
    assert changes(broken.gpuready(*command[1:], "--json")) == {"base": ("2.0", "1.1")}


def test_a_healthy_environment_is_left_untouched_and_no_index_is_asked(shop):
    shop.release("odd", "1.0", requires=["six<2"])
    shop.install("six", "odd")
    before, asked = files_in(shop.folder), len(shop.index.requests)
    outcome = shop.fix("--yes")
    assert (outcome.status, changes(outcome), outcome.json["repair"]["applied"]) == (0, {}, False)
    assert (files_in(shop.folder), len(shop.index.requests)) == (before, asked)


def test_an_ignored_cause_is_not_repaired(broken):
    outcome = broken.fix("--yes", "--ignore", "api-version-mismatch")
    assert (outcome.status, changes(outcome)) == (0, {})


def test_programs_bytecode_and_shared_folders_are_restored_too(shop):
    for version, name in (("1.0", "old"), ("2.0", "new")):
        files = {
            "space/base/__init__.py": f"{name} = 1\ndef main(): print('{name}')",
            f"base-{version}.dist-info/entry_points.txt": f"[console_scripts]\n{name} = space.base:main\n",
            f"base-{version}.data/data/share/{name}/100% 例.txt": name,
        }
        shop.index.wheel("base", version, files)
    shop.index.wheel("neighbour", "1.0", {"space/neighbour.py": ""})
    shop.release("app", "1.0", "from space.base import old", ["base"])
    shop.install("--compile-bytecode", "app", "base", "neighbour")
    write(shop.site / "space/base/notes.txt", "mine")
    before = files_in(shop.folder)
    assert shop.fix("--yes").status == 0
    assert subprocess.check_output([shop.folder / "bin/old"], text=True) == "old\n"
    assert shop.really_runs("import app, space.neighbour") == ""
    assert not (shop.folder / "bin/new").exists() and (shop.site / "space/base/notes.txt").exists()
    assert shop.fix("--undo").status == 0
    assert files_in(shop.folder) == before


def test_what_the_new_release_writes_on_import_goes_with_it(broken):
    broken.release("base", "1.2", "old = 1\nopen(__file__ + 'i', 'w').close()", date="2023-01-02")
    assert broken.repairs("pass") == {"base": ("2.0", "1.2")}


def test_three_repairs_are_kept_and_undone_in_turn(shop):
    states = []
    for number in range(4):
        shop.install(*shop.skewed_pair(f"app{number}", f"base{number}"))
        outcome = shop.fix("--yes")
        states.append(outcome.json["repair"]["undo_bytes"])
    assert 0 < states[0] < states[1] < states[2] == states[3]
    assert [list(changes(shop.fix("--undo"))) for _ in range(4)] == [["base3"], ["base2"], ["base1"], []]


def test_undo_refuses_to_mix_with_a_later_installation(broken):
    assert broken.fix("--yes").status == 0
    broken.install("base==1.0")
    before = files_in(broken.folder)
    outcome = broken.fix("--undo")
    assert outcome.status == 2 and "base 1.0 was installed after the repair" in outcome.err
    assert files_in(broken.folder) == before
    assert broken.uv("pip", "uninstall", "--python", broken.folder, "base") == 0
    assert broken.fix("--undo").status == 0
    assert broken.really_runs("from base import new") == ""


def test_undo_keeps_a_file_that_was_edited_and_names_a_later_dependent(broken):
    assert broken.fix("--yes").status == 0
    (broken.site / "base/gone.py").unlink()
    (broken.site / "base/gone.py").write_text("mine")
    broken.release("late", "1.0", requires=["base<2"])
    broken.install("late")
    rows = broken.fix("--undo").json["sections"][0]["rows"]
    assert [row["label"] for row in rows] == ["base", "late", "Kept"]
    assert [path.read_text() for path in broken.folder.glob("before-undo/**/*.py")] == ["mine"]


def test_a_stored_undo_record_opens_and_a_later_one_is_refused(shop):
    shop.skewed_pair()
    shop.install("base==1.1")
    stored = json.loads((REPOSITORY / "tests/stored/undo-1.json").read_text().replace("SERIES", SERIES))
    for name, content in stored.items():
        write(shop.folder / name, content if isinstance(content, str) else json.dumps(content))
    record = shop.folder / ".gpuready-undo/1/repair.json"
    record.write_text(record.read_text().replace('"schema": 1', '"schema": 2'))
    assert "later release" in shop.fix("--undo").err
    record.write_text(record.read_text().replace('"schema": 2', '"schema": 1'))
    assert changes(shop.fix("--undo", "--dry-run")) == changes(shop.fix("--undo")) == {"base": ("1.1", "2.0")}
    assert sorted(path.name for path in shop.site.glob("base*/*")) == ["METADATA", "__init__.py"]
    assert shop.really_runs("from base import new") == ""


def test_two_runs_cannot_interleave(broken):
    folder = os.open(broken.folder, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    for flag in ("--yes", "--undo"):
        outcome = broken.fix(flag)
        assert outcome.status == 2 and "another gpuready is working" in outcome.err
    os.close(folder)


@pytest.mark.parametrize("started_as", ["path", "activated"])
def test_a_running_process_is_named(broken, started_as):
    assert "environment-in-use" not in broken.fix("--dry-run").ids()
    program = broken.folder / "bin/python" if started_as == "path" else "python"
    with subprocess.Popen(
        [program, "-c", "input()"], stdin=subprocess.PIPE, env={"PATH": f"{broken.folder}/bin"}
    ) as process:
        outcome = broken.fix("--yes")
        process.communicate(b"\n")
    assert (
        str(process.pid) in outcome.finding("environment-in-use")["summary"] in " ".join(outcome.err.split())
    )


@pytest.mark.parametrize("kind", ["read-only", "system"])
def test_a_protected_python_is_refused_with_a_command_that_works(broken, kind, private_python):
    if kind == "system":
        own = subprocess.check_output(
            [private_python, "-c", "import site; print(site.getsitepackages()[-1])"]
        )
        shutil.copytree(broken.site, own.decode().strip(), dirs_exist_ok=True)
        broken.folder = private_python.parents[1]
    else:
        broken.site.chmod(0o555)
    python = private_python if kind == "system" else broken.folder
    before = files_in(broken.folder)
    outcome = broken.gpuready("fix", "--json", "--yes", "--python", python, *A100)
    [command] = outcome.finding("environment-protected")["commands"]
    variables = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": 1}
    home = broken.gpuready.home
    script = f"{command} --yes {' '.join(A100)} && repaired-env/bin/python -c 'import app'"
    assert (
        subprocess.run(script, shell=True, cwd=home, env=broken.gpuready.environment(variables)).returncode
        == 0
    )
    assert files_in(broken.folder) == before


def test_an_interruption_takes_the_change_back(broken):
    broken.release(
        "slow", "1.0", "import base, os\nif eval('hasattr(base, \"old\")'): os.kill(os.getppid(), 2)"
    )
    broken.install("slow")
    before = files_in(broken.folder)
    command = [BINARY, *map(str, broken.arguments("--yes"))]
    assert subprocess.run(command, env=broken.gpuready.environment({})).returncode == 128 + signal.SIGINT
    assert files_in(broken.folder) == before


@pytest.fixture
def locked(shop):
    shop.skewed_pair()
    header = f'[project]\nname = "mine"\nversion = "1"\nrequires-python = ">={SERIES}"\n'
    shop.in_project(pyproject_toml=header + 'dependencies = ["app"]\n')
    assert shop.uv("sync", "--compile-bytecode", "--python", BASE_PYTHON, cwd=shop.project) == 0
    return shop


@pytest.mark.native
@pytest.mark.parametrize("damage", ["kill", "full disk"])
@pytest.mark.parametrize("recovery", ["--undo", "--yes"])
def test_stopped_at_any_step_it_recovers(locked, sabotage, damage, recovery):
    before = files_in(locked.project)
    arguments = locked.arguments("--yes")
    assert sabotage.run(locked.gpuready, arguments, locked.project, damage) == 0
    steps = sabotage.steps(f"{damage} {recovery}", at_least=20)
    assert locked.fix("--undo").status == 0
    for step in steps:
        status = sabotage.run(locked.gpuready, arguments, locked.project, damage, step)
        assert status != 0 or locked.really_runs("import app") == "", step
        if recovery == "--yes":
            assert locked.fix("--yes").status == 0, step
            assert locked.really_runs("import app") == "", step
            assert locked.uv("sync", "--locked", "--check", cwd=locked.project) == 0, step
        assert locked.fix("--undo").status == 0, step
        assert files_in(locked.project) == before, step


@pytest.mark.native
@pytest.mark.parametrize("damage", ["kill", "full disk"])
def test_an_undo_that_is_stopped_at_any_step_can_be_repeated(locked, sabotage, damage):
    before = files_in(locked.project)
    assert locked.fix("--yes").status == 0
    assert sabotage.run(locked.gpuready, locked.arguments("--undo"), locked.project, damage) == 0
    for step in sabotage.steps(f"undo {damage}", at_least=10):
        assert locked.fix("--yes").status == 0
        sabotage.run(locked.gpuready, locked.arguments("--undo"), locked.project, damage, step)
        assert locked.fix("--undo").status == 0, step
        assert files_in(locked.project) == before, step


def test_check_sees_an_unfinished_repair(broken):
    (broken.folder / ".gpuready-undo/unfinished").mkdir(parents=True)
    assert "repair-unfinished" in broken.gpuready("check", "--json", "--python", broken.folder).ids("error")
    assert "repair-unfinished" in broken.fix("--dry-run").ids("error")
