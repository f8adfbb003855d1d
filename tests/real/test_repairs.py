"""`fix` on packages from PyPI and conda-forge."""

import shutil
import subprocess

import pytest

from support.repairs import A100, changes, files_in


def imports(folder, module):
    return subprocess.run([folder / "bin/python", "-B", "-c", f"import {module}"]).returncode == 0


def repairs_and_undoes(gpuready, folder, module):
    before = files_in(folder)
    assert not imports(folder, module)
    outcome = gpuready("fix", "--json", "--yes", "--python", folder, *A100)
    assert outcome.status == 0, outcome
    assert imports(folder, module)
    assert gpuready("fix", "--undo", "--python", folder, UV_OFFLINE=1).status == 0
    assert files_in(folder) == before
    return outcome


@pytest.mark.parametrize(
    ("module", "requirements"),
    [
        ("flask", ("flask==2.2.2", "werkzeug==3.0.0")),
        ("pandas", ("pandas==2.0.3", "numpy==2.0.0")),
        ("tensorboardX", ("tensorboardX==2.2", "protobuf==4.24.3", "six")),
    ],
)
def test_a_known_pair(gpuready, installed, module, requirements):
    assert len(changes(repairs_and_undoes(gpuready, installed(*requirements), module))) <= 2


@pytest.mark.parametrize("program", ["micromamba", "conda"])
def test_a_conda_environment(gpuready, tmp_path, program):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
    subprocess.run([*create, tmp_path / "env", "python=3.11", "flask=2.2.2", "werkzeug=3.0"], check=True)
    if program == "conda":
        subprocess.run([*create, tmp_path / "tool", "conda"], check=True)
        gpuready.variables.update(MAMBA_EXE=None, CONDA_EXE=tmp_path / "tool/bin/conda")
    outcome = repairs_and_undoes(gpuready, tmp_path / "env", "flask")
    assert {change["source"] for change in outcome.json["repair"]["changes"]} == {"conda"}
