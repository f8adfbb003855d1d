"""A password reaches its own server, and no other server, no file and no build code."""

import json
import subprocess

import pytest

from support.environments import write
from support.indexes import Index
from support.stacks import package_files, write_files

A100 = ("--gpu", "A100", "--driver", "570.86.15")


@pytest.fixture
def private(tmp_path):
    served = Index(tmp_path / "private")
    served.credentials = "ada:S3CRET"
    yield served
    served.close()


def with_login(index, password="S3CRET"):
    return index.url.replace("//", f"//ada:{password}@")


def files_with_the_password(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"S3CRET" in path.read_bytes()]


@pytest.mark.parametrize("password", ["S3CRET", "${TOKEN}"])
@pytest.mark.parametrize(
    "lines",
    [
        "--extra-index-url {url}/simple\npriv",
        "-f {url}/simple/priv/\npriv",
        "priv @ {url}/simple/priv/priv-1.0-py3-none-any.whl",
    ],
)
def test_a_password_in_a_requirements_file_is_used_and_not_written(world, private, lines, password):
    private.wheel("priv", "1.0")
    path = write(world.folder / "list.txt", lines.format(url=with_login(private, password)))
    outcome = world("setup", "-r", path, *A100, TOKEN="S3CRET")
    assert outcome.status == 0 and list(world.project.glob(".venv/lib/*/site-packages/priv")), outcome
    assert files_with_the_password(world.gpuready.home) == [] and "S3CRET" not in outcome.out + outcome.err
    assert world.index.logins == set()


def test_a_new_password_does_not_go_to_the_old_server(world, private, tmp_path):
    old = Index(tmp_path / "old")
    old.wheel("other", "1.0")
    private.wheel("priv", "1.0")
    path = write(
        world.project / "requirements.txt", f"--extra-index-url {with_login(old, 'OLD')}/simple\nother"
    )
    assert world("setup", *A100).status == 0
    write(path, f"--extra-index-url {with_login(private)}/simple\nother\npriv")
    private.wheel("other", "1.0")
    assert world("setup", *A100).status == 0
    old.close()
    assert old.logins == {"ada:OLD"}


@pytest.mark.parametrize("name", ["pip", "127-0-0-1-{port}"])
def test_pips_password_does_not_go_to_an_index_of_the_project(world, private, name):
    private.torch("2.10.0", "12.8")
    name = name.format(port=private.server.server_port)
    index = f'[[tool.uv.index]]\nname = "{name}"\nurl = "{world.index.url}/simple"\n'
    write(world.project / "pyproject.toml", f'[project]\nname = "x"\nversion = "1"\n{index}')
    outcome = world(
        "plan", "torch", *A100, UV_DEFAULT_INDEX=None, PIP_INDEX_URL=f"{with_login(private)}/simple"
    )
    assert (outcome.status, world.index.logins) == (0, set())


@pytest.mark.parametrize("command", ["plan", "setup"])
def test_build_code_sees_no_password(world, private, command):
    private.torch("2.10.0", "12.8")
    private.wheel("priv", "1.0")
    world.sdist("source", "1.0", package_files("source", dynamic=True))
    write_files(world.project, package_files("mine", ["priv", "source"], dynamic=True))
    asked = write(world.folder / "asked", "")
    variables = {
        "PIP_INDEX_URL": f"{with_login(private)}/simple",
        "PIP_EXTRA_INDEX_URL": f"{world.index.url}/simple",
    }
    assert world(command, *A100, UV_DEFAULT_INDEX=None, ASKED=asked, **variables).status == 0
    builds = {json.loads(line)["folder"].rpartition("/")[2] for line in asked.read_text().splitlines()}
    assert len(builds) >= 1 + (command == "setup") and "S3CRET" not in asked.read_text()


def test_a_repositorys_password_goes_to_git_and_into_no_file(world, private):
    source = world.git_repository("source", package_files("priv"))
    subprocess.run(["git", "clone", "-q", "--bare", source, private.folder / "priv.git"], check=True)
    subprocess.run(["git", "-C", private.folder / "priv.git", "update-server-info"], check=True)
    path = write(world.folder / "list.txt", f"priv @ git+{with_login(private, '${TOKEN}')}/priv.git")
    outcome = world("setup", "-r", path, *A100, TOKEN="S3CRET")
    assert "priv-1.0" in world.installed, outcome
    assert files_with_the_password(world.gpuready.home) == []


def test_a_password_in_pyproject_toml_is_neither_shown_nor_copied(world, private):
    private.wheel("priv", "1.0")
    text = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["priv"]\n[[tool.uv.index]]\nname = "p"\n'
    path = write(world.project / "pyproject.toml", f'{text}url = "{with_login(private)}/simple"\n')
    outcome = world("setup", *A100)
    assert "priv-1.0" in world.installed and "S3CRET" not in outcome.out + outcome.err, outcome
    assert files_with_the_password(world.gpuready.home) == [path]


def test_an_index_that_wants_a_password_says_so_and_takes_poetrys_variables(world, private):
    private.wheel("priv", "1.0")
    text = '[tool.poetry.dependencies]\npriv = { version = "*", source = "my-own" }\n[[tool.poetry.source]]\n'
    write(
        world.project / "pyproject.toml",
        f'{text}name = "my-own"\npriority = "explicit"\nurl = "{private.url}/simple"\n',
    )
    finding = world("plan", *A100).json["findings"][0]
    assert finding["subject"] == f"{private.url}/simple" and "password" in finding["summary"]
    login = {"POETRY_HTTP_BASIC_MY_OWN_USERNAME": "ada", "POETRY_HTTP_BASIC_MY_OWN_PASSWORD": "S3CRET"}
    assert world("setup", *A100, **login).status == 0 and "priv-1.0" in world.installed
    assert (files_with_the_password(world.gpuready.home), world.index.logins) == ([], set())
