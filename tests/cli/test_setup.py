"""`plan` and `setup` through real uv, against an index on loopback."""

import os
import platform
import shutil
import socket
import subprocess

import pytest

from support.environments import BASE_PYTHON, SERIES, Environment, write

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the expected builds are x86_64's")

A100 = ("--gpu", "A100", "--driver", "570.86.15")


@pytest.fixture
def project(gpuready):
    return gpuready.home / "my project"


@pytest.fixture
def run(gpuready, index, project):
    index.torch("2.16.0", "13.2", "0.29.2")
    index.torch("2.10.0", "12.8", "0.25.0")
    index.torch("2.8.0", "12.8", "0.23.0")
    index.torch("2.14.1+cu126", "12.6", "0.29.1+cu126", under="whl/cu126")
    gpuready.variables.update(UV_DEFAULT_INDEX=f"{index.url}/simple", UV_PYTHON_DOWNLOADS="never")

    def command(name, *arguments, torch_index=f"{index.url}/whl", **variables):
        fixed = ("--json", "--dir", project, "--python", BASE_PYTHON, "--torch-index", torch_index)
        return gpuready(name, *fixed, *arguments, **variables)

    return command


def versions(outcome):
    return {package["name"]: package["version"] for package in outcome.json["plan"]["packages"]}


def files_of(project):
    return {path.name: path.read_bytes() for path in project.iterdir() if path.is_file()}


def plain_sync_changes_nothing(gpuready, project, **variables):
    command = ["uv", "sync", "--locked", "--check"]
    return subprocess.run(command, cwd=project, env=gpuready.environment(variables)).returncode == 0


def test_plan_explains_itself_and_changes_nothing(run, project):
    outcome = run("plan", "torch", "TorchVision", *A100)
    assert (outcome.json["plan"]["python"], outcome.json["plan"]["cuda"]) == (SERIES, "12.6")
    assert versions(outcome) == {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126"}
    assert "needs driver 580 or newer" in outcome.out
    assert not project.exists()


def test_setup_makes_an_ordinary_project(run, gpuready, project):
    outcome = run("setup", "torch", "torchvision", *A100)
    assert (outcome.status, outcome.ids()) == (0, [])
    assert (
        Environment(project / ".venv").really_runs("from torch import version; assert version.cuda == '12.6'")
        == ""
    )
    assert plain_sync_changes_nothing(gpuready, project)
    before = files_of(project)
    assert run("setup", *A100).status == 0
    assert files_of(project) == before


def test_a_new_target_replaces_only_what_setup_wrote(run, gpuready, project):
    run("setup", "torch", *A100)
    assert versions(run("setup", "--gpu", "H100", "--driver", "580.65.06"))["torch"] == "2.14.1+cu126"
    assert versions(run("setup", "--gpu", "H100", "--driver", "580.65.06", "--upgrade"))["torch"] == "2.16.0"
    assert "2.14.1" not in (project / "pyproject.toml").read_text()
    assert plain_sync_changes_nothing(gpuready, project)


def test_the_machines_own_gpu_is_the_default_target(run, tmp_path):
    write(tmp_path / "root/sys/module/nvidia/version", "580.65.06\n")
    for name, value in {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}.items():
        write(tmp_path / "root/sys/bus/pci/devices/0000:01:00.0" / name, value)
    outcome = run("plan", "torch", "--root", tmp_path / "root")
    assert (versions(outcome)["torch"], outcome.json["findings"]) == ("2.16.0", [])


def test_a_login_node_gets_cuda_and_is_told_what_was_assumed(run, tmp_path):
    outcome = run("plan", "torch", "--root", tmp_path)
    assert outcome.json["plan"]["cuda"] == "12.8"
    assert "--gpu and --driver" in outcome.finding("target-assumed")["text"]


def test_without_pytorchs_index_pypi_gives_cuda_12(run, closed_port):
    outcome = run("setup", "torch", "torchvision", *A100, torch_index=closed_port)
    assert (outcome.status, outcome.ids()) == (0, ["index-unreachable"])
    assert versions(outcome) == {"torch": "2.10.0", "torchvision": "0.25.0"}


def test_an_index_that_never_answers_is_given_up(run):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        outcome = run("plan", "torch", *A100, torch_index=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert (outcome.ids(), versions(outcome)["torch"]) == (["index-unreachable"], "2.10.0")


def test_without_pypi_pytorchs_index_is_enough(run, closed_port):
    outcome = run("setup", "torch", *A100, UV_DEFAULT_INDEX=closed_port)
    assert (outcome.status, versions(outcome)["torch"]) == (0, "2.14.1+cu126")


def test_with_no_index_at_all(run, closed_port, project):
    outcome = run("setup", "torch", *A100, torch_index=f"{closed_port}/whl", UV_DEFAULT_INDEX=closed_port)
    assert (outcome.status, set(outcome.ids("error"))) == (1, {"index-unreachable"})
    assert not project.exists()


def test_offline_asks_no_one(run, index):
    outcome = run("plan", "torchvision", "--offline", *A100)
    assert versions(outcome) == {"torch": "2.14.1+cu126", "torchvision": "0.29.1"}
    assert "--offline" in outcome.skipped("index-unreachable")
    assert index.requests == []


def test_another_package_holds_torch_back_and_is_not_itself_downgraded(run, index):
    index.wheel("server", "0.1")
    index.wheel("server", "2.0", requires=["torch==2.8.0"])
    assert versions(run("plan", "server", *A100)) == {"server": "2.0", "torch": "2.8.0"}


def test_a_companion_that_arrives_as_a_dependency_comes_from_torchs_index(run, index):
    index.wheel("models", "1.0", requires=["torchvision"])
    index.torch("2.14.1", "13.0", "0.29.1")
    assert versions(run("setup", "models", *A100))["torchvision"] == "0.29.1+cu126"


def test_a_misspelt_package(run):
    assert "tochvision" in run("plan", "tochvision", *A100).finding("no-solution")["text"]


def test_pips_mirror_is_honoured_and_its_password_is_not_written(run, gpuready, index, project):
    index.credentials = "me:s3cret"
    url = index.url.replace("//", "//me:s3cret@")
    write(gpuready.home / ".config/pip/pip.conf", f"[global]\r\nindex_url = {url}/simple\r\n")
    outcome = run("setup", "torch", "--gpu", "H100", "--driver", "580", UV_DEFAULT_INDEX=None)
    assert outcome.status == 0
    assert f"{index.url}/simple" in (project / "pyproject.toml").read_text()
    assert "s3cret" not in outcome.out + outcome.err + str(files_of(project))


def test_the_proxy_is_honoured(run, closed_port):
    assert set(run("plan", "torch", *A100, http_proxy=closed_port).ids("error")) == {"index-unreachable"}


def test_uv_is_fetched_once_when_absent(run, gpuready, index):
    launcher = f'#!/bin/sh\nexec {shutil.which("uv")} "$@"\n'
    wheel = index.wheel(
        "uv", "0.13.0", {"uv-0.13.0.data/scripts/uv": launcher}, tag="py3-none-manylinux_2_17_x86_64"
    )
    path = os.pathsep.join(p for p in os.environ["PATH"].split(os.pathsep) if not shutil.which("uv", path=p))
    whole = wheel.read_bytes()
    write(wheel, whole + b"x")
    assert "SHA-256" in run("plan", "torch", *A100, PATH=path).finding("index-unreachable")["text"]
    write(wheel, whole)
    assert run("plan", "torch", *A100, PATH=path).status == 0
    wheel.unlink()
    assert run("plan", "torch", *A100, PATH=path).status == 0


def test_an_index_that_serves_another_build_is_caught(run, index):
    index.torch("2.16.0", None)
    outcome = run("setup", "torch", "--gpu", "H100", "--driver", "580")
    assert outcome.ids("error") == ["install-failed", "torch-cpu-build"]


def test_a_failing_import_is_caught(run, index):
    index.wheel("broken", "1.0", {"broken/__init__.py": "raise RuntimeError('no good')"})
    finding = run("setup", "broken", *A100).finding("import-failed")
    assert (finding["subject"], finding["evidence"][-1]) == ("broken", "RuntimeError: no good")


def test_an_existing_project_keeps_its_lines(run, gpuready, index, project):
    index.wheel("other", "1.0")
    head = (
        f'# mine\n[project]\nname = "mine"\nversion = "1"\nrequires-python = ">={SERIES}"\ndependencies = [\n'
    )
    write(project / "pyproject.toml", head + '  "other",  # why\n  "torch<2.9",\n]\n')
    outcome = run("setup", "torch", "torchvision", *A100)
    assert versions(outcome) == {"other": "1.0", "torch": "2.8.0", "torchvision": "0.23.0"}
    expected = head + '  "other",  # why\n  "torch<2.9",\n  "torchvision",\n]\n'
    assert (project / "pyproject.toml").read_text().startswith(expected)
    assert plain_sync_changes_nothing(gpuready, project)


def test_a_failed_install_leaves_the_files_as_they_were(run, index, project):
    run("setup", "torch", *A100)
    before = files_of(project)
    index.wheel("unsafe", "1.0", {"unsafe-1.0.data/nowhere/file": ""})
    assert run("setup", "unsafe", *A100).ids("error") == ["install-failed"]
    assert files_of(project) == before


def test_someone_elses_environment_is_added_to_and_never_replaced(run, project):
    theirs = Environment(project / ".venv")
    theirs.package("precious")
    assert run("setup", "torch", *A100).status == 0
    assert (theirs.site / "precious").exists()
    theirs.python.unlink()
    outcome = run("setup", "torch", *A100)
    assert outcome.status == 2
    assert (theirs.site / "precious").exists()


def test_another_processor_gets_a_lock_and_no_installation(run, project):
    outcome = run("setup", "torch", "--gpu", "GH200", "--driver", "575.57.08")
    assert "aarch64" in outcome.skipped("install-failed")
    assert "2.14.1+cu126" in (project / "uv.lock").read_text()
    assert not (project / ".venv").exists()


@pytest.mark.parametrize(
    ("typed", "flags", "installs"), [("n\n", (), False), ("\n", (), True), ("", ("--yes",), True)]
)
def test_a_terminal_is_asked(run, gpuready, project, typed, flags, installs):
    target = ("--gpu", "H100", "--driver", "580", "--python", BASE_PYTHON)
    screen = gpuready.on_terminal("setup", "torch", "--dir", project, *target, *flags, typed=typed)
    assert ("[Y/n]" in screen) == bool(typed)
    assert (project / ".venv").exists() == installs


def existing(project, dependencies, more=""):
    head = f'[project]\nname = "mine"\nversion = "1"\nrequires-python = "=={SERIES}.*"\n'
    return write(project / "pyproject.toml", f"{head}dependencies = {dependencies}\n{more}")


def test_a_workspaces_root_is_set_up_and_its_member_is_refused(run, project):
    existing(project / "libs/part", '["torch"]').write_text('[project]\nname = "part"\nversion = "1"\n')
    existing(
        project,
        '["part"]',
        '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\npart.workspace = true\n',
    )
    assert "part" in versions(run("plan", *A100))
    outcome = run("setup", "torch", *A100, "--dir", project / "libs/part")
    assert (outcome.status, "workspace" in outcome.err) == (2, True)
    assert not (project / "uv.lock").exists()


def test_the_users_own_sources_are_never_lost(run, index, project):
    theirs = '{ index = "mac", marker = "sys_platform == \'darwin\'" }'
    index.torch("2.14.1", None, under="mac")
    indexes = f'[[tool.uv.index]]\nname = "mac"\nurl = "{index.url}/mac"\nexplicit = true\n'
    path = existing(
        project, """['torch; sys_platform == "linux"']""", f"[tool.uv.sources]\ntorch = [{theirs}]\n{indexes}"
    )
    for target in (A100, A100, ("--gpu", "H100", "--driver", "580", "--upgrade")):
        assert run("setup", *target).status == 0
        assert path.read_text().count(theirs) == 1
    existing(project, '["torch"]', f'[tool.uv.sources]\ntorch = {{ index = "mac" }}\n{indexes}')
    (command,) = run("plan", *A100).finding("no-solution")["commands"]
    assert command.endswith("--ignore-source torch")


def test_a_dependency_group_limits_the_choice(run, project):
    existing(project, '["torch"]', '[dependency-groups]\ndev = ["torch==2.8.0"]\n')
    outcome = run("setup", *A100)
    assert (outcome.status, versions(outcome)["torch"]) == (0, "2.8.0")


def test_a_second_run_keeps_what_the_user_did_since(run, index, project):
    index.wheel("other", "1.0", headers=["Provides-Extra: fast"])
    run("setup", "other[fast]", *A100)
    path = project / "pyproject.toml"
    write(path, path.read_text().replace(f"=={SERIES}.*", f">={SERIES},<3.99"))
    Environment(project / ".venv").package("added")
    assert run("setup", "other<2", *A100).status == 0
    assert "<3.99" in path.read_text() and "other[fast]<2" in path.read_text()
    assert (Environment(project / ".venv").site / "added").exists()


def test_what_cannot_run_on_the_gpu_is_refused_before_any_download(run, index):
    assert run("plan", "flash-attn", "--gpu", "T4").ids("error") == ["gpu-arch-unsupported"]
    assert index.requests == []


def test_a_driver_older_than_the_gpu(run):
    assert run("plan", "torch", "--offline", "--gpu", "B200", "--driver", "535.54.03").ids() == [
        "driver-too-old"
    ]


def test_a_full_disk_leaves_the_files_as_they_were(run, index, project):
    project.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "small", project], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        run("setup", "torch", *A100)
        before = files_of(project)
        index.wheel("large", "1.0", {"large/__init__.py": "", "large/data": bytes(2 << 20)})
        assert (run("setup", "large", *A100).ids("error"), files_of(project)) == (["disk-full"], before)
        subprocess.run(["mount", "-o", "remount,size=8m", project], check=True)
        assert run("setup", "large", *A100).status == 0
    finally:
        subprocess.run(["umount", project], check=True)
