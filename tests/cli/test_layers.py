"""The layers that src/CMakeLists.txt declares, and the folders that docs/architecture.md calls pure."""

import json
import re
import subprocess

import pytest

from support.program import REPOSITORY

ROWS = re.findall(
    r"^\| (`src/.*?) \| .* \| (.*) \|$", (REPOSITORY / "docs/architecture.md").read_text(), re.M
)
TOUCHES = {name: answer != "no" for names, answer in ROWS for name in re.findall(r"src/(\w+)/", names)}
USES = {
    name: rest.partition("USES")[2].split()
    for name, rest in re.findall(
        r"^add_folder\((\w+)(.*)\)", (REPOSITORY / "src/CMakeLists.txt").read_text(), re.M
    )
}
SYSTEM_HEADERS = {
    "unistd.h",
    "fcntl.h",
    "dirent.h",
    "dlfcn.h",
    "spawn.h",
    "filesystem",
    "fstream",
    "iostream",
    "sys",
}


def sources_of(folder):
    return list((REPOSITORY / "src" / folder).rglob("*.[ch]*"))


def test_every_folder_is_described_and_built():
    assert (
        set(TOUCHES) == set(USES) == {path.name for path in (REPOSITORY / "src").iterdir() if path.is_dir()}
    )


@pytest.mark.parametrize("folder", [name for name, touches in TOUCHES.items() if not touches])
def test_a_pure_folder_uses_nothing_that_touches_the_world(folder):
    assert not [name for name in USES[folder] if TOUCHES.get(name)]
    for path in sources_of(folder):
        assert not SYSTEM_HEADERS & set(re.findall(r"^#include <([^/>]+)", path.read_text(), re.M)), path


@pytest.mark.parametrize("folder", USES)
def test_a_folder_has_its_own_namespace(folder):
    for path in sources_of(folder):
        opened = re.findall(r"^namespace gpuready(?:::(?:inline )?(\w+))?", path.read_text(), re.M)
        assert folder in opened or not opened, path
        assert "" not in opened, path
        assert '#include "../' not in path.read_text(), path


def test_the_build_refuses_an_include_that_is_not_declared(tmp_path):
    configure = ["cmake", "-S", REPOSITORY, "-B", tmp_path, "-G", "Ninja", "-DGPUREADY_UNIT_BYTES=0"]
    subprocess.run(configure, check=True, capture_output=True)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())

    def can_include(folder, header):
        command = next(each["command"] for each in commands if f"unity_{folder}_" in each["file"])
        paths = [word for word in command.split() if word.startswith("-I")]
        source = f'#if !__has_include("{header}")\n#error\n#endif\n'
        return (
            subprocess.run(["g++", "-E", *paths, "-x", "c++", "-"], input=source, text=True).returncode == 0
        )

    assert can_include("checks", "snapshot/snapshot.h")
    assert can_include("checks", "nvidia/api/nvml.h")
    assert not can_include("checks", "nvidia/nvml.h")
    assert not can_include("checks", "os/files.h")
    assert not can_include("os", "report/report.h")
