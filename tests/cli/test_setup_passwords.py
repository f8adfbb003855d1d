"""A password reaches its own server, and no other server, no file and no build code."""

import pytest

from support.environments import write
from support.indexes import Index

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
