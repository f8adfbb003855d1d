"""What can be tested of packaging without compiling the program again. The rest is in tests/release."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

import archives
import backend
import portability
from support.environments import write
from support.program import BINARY, REPOSITORY


def build_wheel(tmp_path, **variables):
    script = "import backend, sys; backend.build_wheel(sys.argv[1])"
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "release"), **variables}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Holds the program under test, but for its debugging symbols."""
    folder = tmp_path_factory.mktemp("wheel")
    program = folder / "gpuready"
    subprocess.run(["strip", "-o", program, BINARY], check=True)
    return archives.write_wheel(folder, program, backend.own_platform(), archives.shared_files(BINARY))


def test_the_version_is_the_wheels_and_has_the_date_of_the_data(gpuready):
    texts = "".join(file.read_text() for file in REPOSITORY.glob("data/**/*.toml"))
    date = max(re.findall(r"^updated = (\S+)", texts, re.M))
    assert gpuready("--version").out == f"gpuready {archives.VERSION} (data of {date})\n"


def test_the_metadata_is_valid_and_asks_for_the_uv_that_the_program_needs():
    metadata = Metadata.from_email(archives.metadata(["LICENSE"]), validate=True)
    oldest = re.search(r'k_oldest_uv = "(.*)"', (REPOSITORY / "src/install/uv_program.cpp").read_text())[1]
    assert [str(requirement) for requirement in metadata.requires_dist] == [f"uv>={oldest}"]


@pytest.mark.native
def test_pip_installs_and_removes_the_wheel(wheel, tmp_path):
    assert str(parse_wheel_filename(wheel.name)[1]) == archives.VERSION
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    before = {path for path in venv.rglob("*") if path.is_file()}
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel], check=True)
    assert subprocess.check_output([venv / "bin/gpuready", "--version"]).startswith(b"gpuready ")
    assert (venv / "share/man/man1/gpuready.1").read_text().startswith(".TH GPUREADY")
    assert (venv / "share/zsh/site-functions/_gpuready").read_text().startswith("#compdef")
    subprocess.run([*pip, "uninstall", "--yes", "gpuready"], check=True)
    assert {path for path in venv.rglob("*") if path.is_file()} == before


@pytest.mark.native
def test_uvs_own_environment_is_not_taken_for_the_users(gpuready, wheel, tmp_path):
    with zipfile.ZipFile(tmp_path / "uv-9-py3-none-any.whl", "w") as empty:
        empty.writestr("uv-9.dist-info/METADATA", "Metadata-Version: 2.1\nName: uv\nVersion: 9\n")
        empty.writestr("uv-9.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        empty.writestr("uv-9.dist-info/RECORD", "")
    variables = {"UV_FIND_LINKS": tmp_path, "UV_OFFLINE": 1, "UV_PYTHON": sys.executable}
    mine = tmp_path / "mine"

    def output(*command, **more):
        environment = gpuready.environment(variables | more)
        return subprocess.run(
            command, env=environment, cwd=gpuready.home, stdout=subprocess.PIPE, text=True
        ).stdout

    output("uv", "venv", mine)
    path = f"{mine}/bin:{os.environ['PATH']}"
    uvx = ("uv", "tool", "run", "--from", wheel, "gpuready")
    job = ("run", "--no-check", "--", "sh", "-c", 'command -v python3; echo "$VIRTUAL_ENV"')
    assert f'"{mine}/bin/python3"' in output(*uvx, "snapshot", PATH=path)
    assert output(*uvx, *job, PATH=path) == f"{mine}/bin/python3\n\n"
    layered = output("uv", "run", "--with", wheel, "gpuready", *job, UV_PYTHON=mine)
    assert layered == f"{mine}/bin/python3\n{mine}\n"
    output("uv", "tool", "install", wheel)
    assert output(*uvx, *job, PATH=path) == f"{mine}/bin/python3\n\n"

    # With a further package, it is an environment that the user wants.
    tool = gpuready.home / ".local/share/uv/tools/gpuready"
    (next(tool.glob("lib/*/site-packages")) / "torch-2.8.0.dist-info").mkdir()
    assert output(tool / "bin/gpuready", *job, PATH=f"{tool}/bin:{path}") == f"{tool}/bin/python3\n\n"


def test_the_source_archive_can_be_built(tmp_path):
    with tarfile.open(tmp_path / backend.build_sdist(tmp_path)) as archive:
        for member in archive:
            write(tmp_path / member.name, archive.extractfile(member).read())
    top = tmp_path / archives.STEM
    subprocess.run(["cmake", "-S", top, "-B", tmp_path / "build", "--log-level=WARNING"], check=True)
    again = "import backend; print(backend.build_sdist('.'))"
    name = subprocess.check_output([sys.executable, "-c", again], cwd=top / "release", text=True).strip()
    assert (top / "release" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_every_missing_tool_is_named_at_once(tmp_path):
    message = build_wheel(tmp_path, PATH="/nowhere", CXX="")
    assert "without: a C++ compiler cmake make or ninja" in message
    assert "sudo apt-get install g++ cmake make" in message
    assert "sudo dnf install gcc-c++ libstdc++-static cmake make" in message
    assert "that CXX names, g++-99 Install" in build_wheel(tmp_path, CXX="g++-99 -m64")


def test_every_missing_header_is_named_at_once(tmp_path, monkeypatch):
    write(tmp_path / "system/include/zlib.h", "")
    settings = f"set(CMAKE_FIND_ROOT_PATH {tmp_path}/system)\nset(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)\n"
    message = build_wheel(tmp_path, CMAKE_TOOLCHAIN_FILE=str(write(tmp_path / "bare.cmake", settings)))
    packages = (
        "libcli11-dev libfmt-dev nlohmann-json3-dev libsodium-dev libtomlplusplus-dev libexpected-dev "
        "libutf8proc-dev libyaml-dev"
    )
    assert f"sudo apt-get install {packages} sudo" in message
    assert "sudo dnf install cli11-devel fmt-devel json-devel libsodium-devel tomlplusplus-devel" in message

    write(tmp_path / "cmake/headers.txt", "# comment\nzlib.h here here\nabsent.h for-apt for-dnf\n")
    monkeypatch.setattr(archives, "TOP", tmp_path)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(SystemExit, match=r"cmake make for-apt\n.*cmake make for-dnf$"):
        backend.require_tools()


def test_a_release_without_micromamba_says_how_to_get_it(tmp_path):
    variables = {"PATH": "/nowhere", "GPUREADY_TOOLCHAIN": tmp_path}
    script = [sys.executable, "-c", "import toolchain; toolchain.prepare()"]
    done = subprocess.run(script, env=variables, cwd=REPOSITORY / "release", capture_output=True, text=True)
    assert done.returncode == 1
    assert "conda install -c conda-forge micromamba" in done.stderr


@pytest.mark.parametrize(
    ("code", "flags", "fault"),
    [
        ("", [], None),
        ("", ["-Wl,-rpath,/opt/x"], "it has the search path /opt/x"),
        ("", ["-Wl,--disable-new-dtags,-rpath,/opt/x"], "it has the search path /opt/x"),
        ("", ["-Wl,--no-as-needed", "-lz"], "it needs libz.so.1"),
        ("int gettid(void); int thread(void) { return gettid(); }", [], "it needs GLIBC_2.30"),
        ("char large[10000000] = {1};", [], "must stay under 10,000,000"),
        ("", ["-Wl,--dynamic-linker=/opt/ld.so"], "it is not started by /lib"),
        ("", ["-Wl,-z,max-page-size=512,-z,common-page-size=512"], "does not load with pages"),
    ],
)
def test_what_makes_a_program_unportable(tmp_path, code, flags, fault):
    # The usual start-up code needs this machine's glibc.
    source = write(tmp_path / "a.c", "void _exit(int); void _start(void) { _exit(0); }" + code)
    subprocess.run(["gcc", "-nostartfiles", source, "-o", tmp_path / "a", *flags], check=True)
    own = os.uname().machine
    assert [fault in found for found in portability.faults(tmp_path / "a", own)] == ([True] if fault else [])
    (other,) = portability.PROCESSORS.keys() - {own}
    assert f"not {other}" in " ".join(portability.faults(tmp_path / "a", other))
