"""Finding the packages of each kind of Python, and surviving broken ones."""

import os
import shutil

import pytest

from support.environments import BASE_PYTHON, SERIES, Environment, library, write


def mismatched(env, folder):
    library(folder / "ext/_C.so", uses=["_ZN3c104warnEl"], needs=[env.site / "torch/lib/libc10.so"])
    write(folder / "ext/__init__.py", "from . import _C")


def python_row(outcome):
    return next(row["text"] for row in outcome.json["sections"][0]["rows"] if row["label"] == "Python")


def installation(prefix):
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(BASE_PYTHON, prefix / "bin" / f"python{SERIES}")
    (prefix / "bin/python3").symlink_to(f"python{SERIES}")
    write(prefix / f"lib/python{SERIES}/os.py", "")
    return prefix / f"lib/python{SERIES}/site-packages"


def test_a_pth_file(env, check, tmp_path):
    mismatched(env, tmp_path / "checkout")
    write(env.site / "ext.pth", f"# comment\r\n{tmp_path / 'checkout'}\r\n")
    assert "undefined symbol" in env.really_runs("import torch, ext")
    assert check().ids() == ["ext-abi-mismatch"]


def test_an_editable_install_with_a_finder(env, check, tmp_path):
    mismatched(env, tmp_path / "checkout")
    write(
        env.site / "__editable__.my_ext-2.0.pth",
        "import __editable___ext_finder; __editable___ext_finder.install()",
    )
    write(
        env.site / "__editable___ext_finder.py",
        f"MAPPING: dict[str, str] = {{'ext': '{tmp_path}/checkout/ext'}}",
    )
    write(env.package("my-ext", "2.0", init=None) / "RECORD", "__editable__.my_ext-2.0.pth,,\n")
    assert check().finding("ext-abi-mismatch")["subject"] == "my-ext 2.0"
    shutil.rmtree(tmp_path / "checkout")
    assert check().ids() == ["package-damaged"]


def test_a_checkouts_build_folder_and_own_environment_are_left_alone(env, check, tmp_path):
    mismatched(env, tmp_path / "checkout/build/lib.linux")
    mismatched(env, Environment(tmp_path / "checkout/venv").site)
    assert check(PYTHONPATH=tmp_path / "checkout").ids() == []


def test_pythonpath_comes_first(env, check, tmp_path):
    mismatched(env, env.site)
    write(tmp_path / "first/ext/__init__.py", "")
    assert env.really_runs("import torch, ext", PYTHONPATH=tmp_path / "first") == ""
    assert check(PYTHONPATH=tmp_path / "first").ids() == []


def test_a_conda_environment_and_the_user_site(env, check, gpuready, tmp_path):
    shutil.copytree(env.site, installation(tmp_path / "conda"))
    (tmp_path / "conda/conda-meta").mkdir()
    mismatched(env, gpuready.home / f".local/lib/python{SERIES}/site-packages")
    outcome = check(python=tmp_path / "conda")
    assert "(conda)" in python_row(outcome)
    assert "ext-abi-mismatch" in outcome.ids()
    assert "ext-abi-mismatch" not in check(python=tmp_path / "conda", PYTHONNOUSERSITE=1).ids()


def test_system_site_packages_count_only_when_included(env, check, tmp_path):
    mismatched(env, installation(tmp_path / "base"))
    settings = f"home = {tmp_path}/base/bin\nversion = {SERIES}.0\ninclude-system-site-packages = "
    write(env.folder / "pyvenv.cfg", settings + "false")
    assert check().ids() == []
    write(env.folder / "pyvenv.cfg", settings + "true")
    assert check().ids() == ["ext-abi-mismatch"]


def test_the_default_python(gpuready, env, tmp_path):
    installation(tmp_path / "pyenv/versions" / f"{SERIES}.9")
    write(tmp_path / "pyenv/shims/python3", "#!/bin/sh\nexit 1\n").chmod(0o755)
    write(tmp_path / "pyenv/version", SERIES)
    shims = tmp_path / "pyenv/shims"
    assert f"versions/{SERIES}.9" in python_row(gpuready("--json", PATH=shims))
    Environment(gpuready.home / ".venv")
    assert python_row(gpuready("--json", PATH=shims)).endswith("home/.venv")
    assert python_row(gpuready("--json", VIRTUAL_ENV=env.folder)).endswith(env.folder.name)


def test_no_python_at_all(gpuready):
    assert "no Python" in gpuready("--json", PATH="/nowhere").skipped("ext-abi-mismatch")


@pytest.mark.parametrize("target", ["/gone/python3", "python"])
def test_a_dangling_interpreter_still_has_its_packages_checked(env, check, target):
    mismatched(env, env.site)
    env.python.unlink()
    env.python.symlink_to(target)
    for python in (env.folder, env.python):
        assert check(python=python).ids() == ["ext-abi-mismatch", "python-broken"]


@pytest.mark.parametrize("name", ["missing", "folder", "script"])
def test_what_is_no_python_is_refused(gpuready, tmp_path, name):
    (tmp_path / "folder").mkdir()
    write(tmp_path / "script", "#!/bin/sh\n")
    outcome = gpuready("check", "--python", tmp_path / name)
    assert (outcome.status, outcome.out) == (2, "")
    assert f"--python {tmp_path / name}" in outcome.err


@pytest.mark.parametrize("content", [b"", b"\0\xff\x00garbage", b"Name: ext\n", None])
def test_broken_metadata(env, check, content):
    metadata = env.package("ext") / "METADATA"
    metadata.unlink() if content is None else write(metadata, content)
    assert check().finding("package-damaged")["subject"] == "ext 1.0"


def test_two_versions_recorded_at_once(env, check):
    env.package("ext", "1.0")
    env.package("ext", "2.0")
    assert check().ids() == ["package-damaged"]


def test_a_torch_without_its_version_file_is_not_called_a_cpu_build(env, check):
    (env.site / "torch/version.py").unlink()
    assert check().ids("error") == ["package-damaged"]


def test_link_loops_and_fifos_do_not_hang(env, check):
    env.extension()
    (env.site / "ext/loop").symlink_to(env.site)
    os.mkfifo(env.site / "ext/libpipe.so")
    os.mkfifo(env.site / "pipe.pth")
    assert "not a regular file" in check().finding("library-damaged")["text"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_version_conflict_in_any_encoding(env, check, encoding, newline):
    metadata = env.package("ext", requires=["torch (>=2.9)"]) / "METADATA"
    write(metadata, metadata.read_text().replace("\n", newline).encode(encoding))
    finding = check().finding("requirement-unmet")
    assert finding["evidence"] == ["it requires torch>=2.9; 2.8.0 is installed"]
    assert finding["commands"][0].endswith("ext torch==2.8.0")


def test_a_missing_requirement_is_an_error_when_the_import_needs_it(env, check):
    env.package("ext", requires=["Ein.Ops"], init="def f():\n    import ein_ops")
    assert check().ids("warning") == ["requirement-unmet"]
    env.package("ext", requires=["Ein.Ops"], init="import ein_ops")
    assert check().ids("error") == ["requirement-unmet"]


def test_markers_and_extras(env, check):
    env.package(
        "kit", requires=["blas; extra == 'Blas_X'", "old; python_version < '3'", "win; os_name == 'nt'"]
    )
    env.package("ext", requires=["kit", "Torch==2.8.0"])
    assert check().ids() == []
    env.package("ext", requires=["kit[blas-x]"])
    assert check().finding("requirement-unmet")["evidence"] == ["it requires blas; it is not installed"]


def test_a_purged_source_file(env, check):
    paths = [write(env.site / "ext" / name, "") for name in ("tests/test_it.py", "core/part.py")]
    env.package("ext")
    paths[0].unlink()
    assert check().ids() == []
    paths[1].unlink()
    assert "ext/core/part.py" in check().finding("package-damaged")["text"]


def test_a_wrong_pythonhome(env, check):
    assert env.really_runs("pass", PYTHONHOME="/nowhere")
    assert check(PYTHONHOME="/nowhere").ids() == ["python-broken"]


def test_a_target_with_another_processor_or_an_older_glibc(env, check):
    env.extension(uses=["reallocarray"], flags=["-w"])
    assert check("--glibc", "2.26").ids() == []
    assert "ext/_C.so needs GLIBC_2.26" in check("--glibc", "2.17").finding("glibc-too-old")["evidence"]
    other = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    assert check("--platform", other).ids() == ["wheel-platform-mismatch"]


def test_a_project_that_overrides_torch_away(bare, check, gpuready):
    def project(marker):
        write(gpuready.home / "pyproject.toml", f'[tool.uv]\noverride-dependencies = ["torch; {marker}"]\n')

    project("sys_platform == 'never'")
    assert check(python=bare.folder).ids() == ["torch-excluded"]
    assert check().ids() == []
    project("sys_platform == 'linux'")
    assert check(python=bare.folder).ids() == []
