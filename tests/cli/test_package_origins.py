"""A fix takes a package from where it came. Its name on PyPI may be a stranger's."""

import json
import subprocess

import pytest

from support.environments import BASE_PYTHON, Environment, write

DAMAGED = b"\x7fELF\2\1\1junk"
PRIVATE = "https://wheels.lab.example/simple"


@pytest.fixture
def damaged(gpuready, tmp_path):
    """Installs a package whose library is damaged, and gives the end of the command that mends it."""
    env = Environment(tmp_path / "project/.venv")

    def run(name="lab-ops", version="1.0", records=None, project=None, **variables):
        module = name.replace("-", "_")
        write(env.site / module / "_C.so", DAMAGED)
        info = env.package(name, version, init=f"import {module}._C")
        for file, content in (records or {}).items():
            write(info / file, content if isinstance(content, str) else json.dumps(content))
        for file, content in (project or {}).items():
            write(env.folder.parent / file, content)
        outcome = gpuready(
            "check", "--json", "--python", env.folder, **{"PIP_CONFIG_FILE": "/dev/null", **variables}
        )
        finding = outcome.finding("library-damaged")
        if not finding["commands"]:
            assert "on PyPI, that name may be another package" in finding["text"]
            return None
        return finding["commands"][0].split("--no-cache-dir ")[1]

    run.env = env
    return run


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "file://{here}/my%20src", "dir_info": {}}, "'{here}/my src'"),
        ({"url": "file://{here}/my%20src", "dir_info": {"editable": True}}, "--editable '{here}/my src'"),
        ({"url": "file:///gone", "dir_info": {}}, None),
        ({"url": "https://ada:pw@host/x.whl", "archive_info": {}}, "https://host/x.whl"),
        ({"url": "https://host/x.whl?signature=1", "archive_info": {}}, None),
        (
            {"url": "ssh://git@host/x", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "py"},
            "'git+ssh://git@host/x@abc#subdirectory=py'",
        ),
        ("not JSON", None),
    ],
)
def test_a_folder_or_url_is_used_again_even_for_a_public_name(damaged, tmp_path, record, expected):
    (tmp_path / "my src").mkdir()
    text = json.dumps(record).replace("{here}", str(tmp_path))
    assert damaged("vllm", records={"direct_url.json": text}) == (expected and expected.format(here=tmp_path))


def lock(registry):
    return {
        "uv.lock": f'[[package]]\nname = "lab-ops"\nversion = "1.0"\nsource = {{ registry = "{registry}" }}\n'
    }


ASKED = {"records": {"REQUESTED": ""}}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (ASKED, None),
        ({**ASKED, "name": "pandas"}, "pandas==1.0"),
        ({"name": "vllm", "version": "1.0+lab1"}, None),
        (
            {"name": "torchvision", "version": "1.0+cu126"},
            "--index-url https://download.pytorch.org/whl/cu126 torchvision==1.0+cu126",
        ),
        (
            {"records": {"METADATA": "Name: lab-ops\nVersion: 1.0\nClassifier: Private :: Do Not Upload"}},
            None,
        ),
        ({**ASKED, "project": lock(PRIVATE)}, f"--index-url {PRIVATE} lab-ops==1.0"),
        ({**ASKED, "project": lock("https://pypi.org/simple")}, "lab-ops==1.0"),
        ({"project": {"requirements.txt": f"--extra-index-url={PRIVATE}\nlab-ops\n"}}, None),
        ({"project": {"pyproject.toml": f'[[tool.uv.index]]\nurl = "{PRIVATE}"\n'}}, None),
        ({"PIP_EXTRA_INDEX_URL": PRIVATE}, None),
        ({"PIP_INDEX_URL": PRIVATE, "PIP_EXTRA_INDEX_URL": "https://pypi.org/simple"}, None),
        ({"project": lock(PRIVATE), "PIP_EXTRA_INDEX_URL": "https://pypi.org/simple"}, None),
        ({**ASKED, "PIP_INDEX_URL": "https://pypi.tuna.tsinghua.edu.cn/simple"}, None),
        ({"name": "vllm", "version": "1.0+cu126"}, None),
        ({**ASKED, "PIP_INDEX_URL": PRIVATE}, "lab-ops==1.0"),
        (
            {"records": {"INSTALLER": "uv"}, "PIP_INDEX_URL": PRIVATE},
            None,
        ),  # uv does not read pip's settings.
    ],
)
def test_a_name_is_used_only_where_it_leads_to_the_same_package(damaged, case, expected):
    assert damaged(**case) == expected


@pytest.mark.parametrize(("user", "expected"), [("vllm", "lab-ops==1.0"), ("lab-app", None)])
def test_a_dependency_is_as_public_as_its_user(damaged, user, expected):
    write(damaged.env.package(user, requires=["Lab_Ops>=1"]) / "REQUESTED", "")
    assert damaged() == expected


def test_an_unmet_requirement_fetches_no_private_name_and_replaces_no_checkout(check, env, tmp_path):
    here = json.dumps({"url": tmp_path.as_uri(), "dir_info": {"editable": True}})
    write(env.package("lab-app", requires=["lab-utils", "einops", "peft>=2"]) / "direct_url.json", here)
    write(env.package("peft") / "direct_url.json", here)
    finding = check().finding("requirement-unmet")
    assert [command.split(" install ")[1] for command in finding["commands"]] == ["einops"]
    assert "Install lab-utils peft from the place" in finding["text"]


@pytest.mark.parametrize(("module", "is_named"), [("xformers", True), ("lab_ops", False)])
def test_a_log_gives_a_command_only_for_a_public_name(gpuready, module, is_named):
    log = f"ImportError: /env/site-packages/{module}/_C.so: undefined symbol: _ZN3c104warnEi\n"
    finding = gpuready("explain", "--json", stdin=log).finding("ext-abi-mismatch")
    *commands, pointer = finding["commands"]
    assert [module[:3] in command for command in commands] == [is_named] * len(commands)
    assert commands and pointer == "gpuready fix --dry-run"


@pytest.mark.parametrize("source", ["url", "index"])
def test_the_pasted_fix_mends_a_real_installation_from_its_own_wheel(gpuready, index, tmp_path, source):
    files = {"lab_ops/__init__.py": "import lab_ops._C", "lab_ops/_C.so": "own"}
    own = index.wheel("lab-ops", "1.0", files, under="private")
    index.wheel("lab-ops", "1.0", {**files, "lab_ops/_C.so": "stranger's"})
    place = f"{index.url}/{own.relative_to(index.folder)}" if source == "url" else "lab"
    project = f"""
        project = {{ name = "app", version = "1", requires-python = ">=3.8", dependencies = ["lab-ops"] }}
        tool.uv.sources.lab-ops = {{ {source} = "{place}" }}
        tool.uv.index = [
            {{ url = "{index.url}/simple" }},
            {{ name = "lab", url = "{index.url}/private", explicit = true }},
        ]"""
    folder = write(tmp_path / "app/pyproject.toml", project).parent
    variables = gpuready.environment({"UV_DEFAULT_INDEX": f"{index.url}/simple", "UV_NO_CACHE": 1})
    subprocess.run(["uv", "sync", "-q", "--python", BASE_PYTHON], env=variables, cwd=folder, check=True)
    library = Environment(folder / ".venv").site / "lab_ops/_C.so"
    library.unlink()
    write(library, DAMAGED)
    (command,) = gpuready("check", "--json", cwd=folder, **variables).finding("library-damaged")["commands"]
    subprocess.run(["bash", "-c", command], env=variables, cwd=folder, check=True)
    assert library.read_text() == "own"
