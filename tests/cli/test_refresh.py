"""The maintainer's command, against indexes on loopback."""

import itertools
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from urllib.parse import unquote

import pytest

from support.environments import SERIES, write
from support.program import REPOSITORY
from support.stacks import CP, REPOSITORIES, planned

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="it reads TOML with tomllib")

TAG = f"{CP}-{CP}-manylinux_2_28_x86_64"
FOLDERS = {"pypi": "simple", "pytorch": "whl", "makers": "api", "astral": "astral", "mjun0812": "mjun0812"}


def refresh(data, **urls):
    sources = [f"--source={name}={url}" for name, url in urls.items()]
    command = [sys.executable, REPOSITORY / "scripts/refresh_tables.py", "--data", data, *sources]
    return subprocess.run(command, capture_output=True, text=True)


class Sources:
    """Every source, each in its own format, offering just the wheels that the tables list."""

    def __init__(self, index, data):
        self.index, self.data, self.files = index, data, defaultdict(list)
        index.wheel("torch", "2.16.0", tag=TAG)
        index.wheel("torch", "2.16.0+cu132", under="whl/cu132", tag=TAG)
        index.wheel("torchaudio", "2.11.1", tag=TAG)
        for name, source, version, torch, python, cuda, platform in self.wheels():
            if source != "pypi":
                self.offer(name, source, version, torch, python, cuda, platform)

    def table(self, name):
        return pytest.importorskip("tomllib").loads((self.data / name).read_text())

    def wheels(self):
        """Each wheel that a known torch could load, with the rest of its row."""
        pythons = defaultdict(set)
        for version, release in self.table("torch.toml")["torch"]["release"].items():
            pythons[version.rpartition(".")[0]].update(release["python"])
        found = {}
        for name, by_source in self.table("stacks/wheels.toml")["wheels"].items():
            for source, rows in by_source.items():
                for row in rows:
                    axes = [row.pop(key) for key in ("versions", "torch", "python", "cuda", "platforms")]
                    for version, torch, python, cuda, platform in itertools.product(*axes):
                        if python in pythons[torch]:
                            key = name, source, version, torch, python, row.get("file_cuda", cuda), platform
                            found[key] = {**row, "cuda": cuda}
        return found

    def offer(self, name, source, version, torch, python, cuda, platform="x86_64", day="2099-01-01"):
        cu, cp = "cu" + cuda.replace(".", ""), "cp" + python.replace(".", "")
        page, local = {
            "makers": (f"api/{REPOSITORIES.get(name)}/releases", f"%2B{cu}torch{torch}cxx11abiTRUE"),
            "astral": (f"astral/{cu}/{name}/index.html", f"%2Bcu.{cuda}.torch.{torch}"),
            "pytorch": (f"whl/{cu}/{name}/index.html", ""),
            "mjun0812": ("mjun0812/main/doc/packages.md", f"%2B{cu}torch{torch}"),
        }[source]
        file = f"{name.replace('-', '_')}-{version}{local}-{cp}-{cp}-linux_{platform}.whl"
        self.files[source, page].append((f"../../files/{file}", f"{day}T12:00:00Z"))

    def refresh(self):
        for (source, page), files in self.files.items():
            if source == "makers":
                assets = [{"browser_download_url": url, "created_at": time} for url, time in files]
                text = json.dumps([{"assets": assets}])
            elif source == "astral":
                text = simple_json(files)
            else:
                link = '<a href="{}">wheel</a>' if source == "pytorch" else "[Download]({})"
                text = "\n".join(link.format(url) for url, _ in files)
            write(self.index.folder / page, text)
        return refresh(self.data, **{name: f"{self.index.url}/{path}" for name, path in FOLDERS.items()})


def simple_json(files):
    """PEP 691, which Astral's index answers in whatever the request accepts."""
    entries = [
        {"filename": unquote(url.rpartition("/")[2]), "hashes": {}, "upload-time": time, "url": url}
        for url, time in files
    ]
    return json.dumps({"files": entries, "meta": {"api-version": "1.4"}})


@pytest.fixture
def sources(index, tmp_path):
    return Sources(index, shutil.copytree(REPOSITORY / "data", tmp_path / "refreshed"))


def test_a_new_torch_and_its_wheels_reach_the_plan(sources, gpuready):
    index, data = sources.index, sources.data
    index.wheel("torch", "2.99.0", requires=["cuda-toolkit[cublas]==13.2.2"], tag=TAG)
    index.wheel("torchvision", "0.99.0", requires=["torch==2.99.0"], tag=TAG)
    index.wheel("torch", "2.99.0+cu130", under="whl/cu130", tag=TAG)
    sources.offer("flash-attn", "astral", "2.8.3", "2.99", SERIES, "13.0")
    sources.offer("flash-attn", "astral", "3.1", "2.99", SERIES, "13.0")
    sources.offer("causal-conv1d", "makers", "1.7.0", "2.99", SERIES, "13")
    done = sources.refresh()
    assert done.returncode == 0, done.stderr
    assert "astral has flash-attn 3.1" in done.stdout
    target = ("--gpu", "H100", "--driver", "580", "--python", SERIES, "--glibc", "2.36")
    outcome = gpuready(
        "plan",
        "--json",
        "--offline",
        "flash-attn",
        "causal-conv1d",
        "torchvision",
        *target,
        GPUREADY_DATA=data,
    )
    versions = {name: package["version"] for name, package in planned(outcome).items()}
    assert versions == {
        "torch": "2.99.0+cu130",
        "torchvision": "0.99.0",
        "flash-attn": "2.8.3",
        "causal-conv1d": "1.7.0",
    }


def test_sources_that_do_not_answer_change_nothing(tmp_path, closed_port):
    data = shutil.copytree(REPOSITORY / "data", tmp_path / "data")
    done = refresh(data, **dict.fromkeys(FOLDERS, closed_port))
    assert (done.returncode, done.stdout) == (1, "")


def test_the_same_wheels_give_tables_that_say_the_same(sources):
    before, torch = sources.wheels(), (sources.data / "torch.toml").read_text()
    sources.offer("flash-attn", "makers", "2.3.3", "2.0", "3.10", "117")  # beside its cu118
    sources.offer("flash-attn", "makers", "2.3.3", "1.13", "3.10", "118")
    sources.offer("flash-attn", "makers", "2.4.2", "2.2", "3.10", "122", day="2024-01-04")  # for a nightly
    done = sources.refresh()
    assert done.returncode == 0, done.stderr
    assert (sources.wheels(), (sources.data / "torch.toml").read_text()) == (before, torch)
    assert len(sources.table("stacks/wheels.toml")["wheels"]["flash-attn"]["makers"]) < 30


def test_an_old_torch_is_added_with_its_date_and_glibc(sources):
    runtime = 'nvidia-cuda-runtime-cu11 (==11.7.99) ; platform_machine == "x86_64"'
    files = [
        (sources.index.wheel("torch", version, requires=[runtime], tag=f"cp310-cp310-{tag}").name, time)
        for version, tag, time in (
            ("1.13.1", "manylinux1_x86_64", "2022-12-15T12:00:00Z"),
            ("2.0.9", "manylinux1_x86_64", "2023-06-02T12:00:00Z"),
            ("2.0.9", "manylinux2014_aarch64", "2023-06-01T12:00:00Z"),
        )
    ]
    write(sources.index.folder / "simple/torch/index.html", simple_json(files))
    sources.index.wheel("torchvision", "0.15.9", requires=["torch (==2.0.9)"], tag=TAG)
    assert sources.refresh().returncode == 0
    releases = sources.table("torch.toml")["torch"]["release"]
    assert "1.13.1" not in releases and str(releases["2.0.9"]["released"]) == "2023-06-01"
    assert releases["2.0.9"]["builds"] == releases["2.0.1"]["builds"][:1]


@pytest.mark.parametrize("page", ["<html>Moved</html>", '{"files": []}'])
def test_a_source_in_which_nothing_is_found_fails_and_keeps_its_rows(sources, page):
    before = sources.wheels()
    for key in [key for key in sources.files if key[0] == "astral"]:
        del sources.files[key]
        write(sources.index.folder / key[1], page)
    done = sources.refresh()
    assert (done.returncode, sources.wheels()) == (1, before)
    assert "astral answers, but no wheel of flash-attn was found" in done.stderr
