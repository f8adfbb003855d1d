import shutil
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.environments import BASE_PYTHON, Environment, write
from support.indexes import Index
from support.live import live_jobs
from support.machines import Machine
from support.program import fake_gpus
from support.repairs import Workshop
from support.sabotage import Sabotage
from support.stacks import World


@pytest.fixture(scope="session")
def torch_template(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("template"))
    environment.add_torch()
    return environment


@pytest.fixture
def bare(tmp_path):
    return Environment(tmp_path / "bare")


@pytest.fixture
def env(tmp_path, torch_template):
    """An environment with a miniature torch, under a name that needs quoting."""
    return Environment(shutil.copytree(torch_template.folder, tmp_path / "my 環境", symlinks=True))


@pytest.fixture
def check(gpuready, env):
    """Judges `env` for an A100, so that the machine which runs the tests does not matter."""

    def run(*arguments, gpu="A100", driver="570.86.15", python=None, **variables):
        target = ["--gpu", gpu, "--driver", driver]
        return gpuready("check", "--json", "--python", python or env.folder, *target, *arguments, **variables)

    return run


@pytest.fixture
def index(tmp_path):
    served = Index(tmp_path / "index")
    yield served
    served.close()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def world(gpuready, index, tmp_path):
    return World(gpuready, index, tmp_path)


@pytest.fixture
def shop(world):
    return Workshop(world)


@pytest.fixture(scope="session")
def sabotage(tmp_path_factory, pytestconfig):
    return Sabotage(tmp_path_factory.mktemp("sabotage"), pytestconfig.getoption("--seed"))


@pytest.fixture
def private_python(tmp_path):
    """A base Python that a test may harm, with one package in it."""
    standard = Path(sysconfig.get_path("stdlib"))
    library = tmp_path / "base/lib" / standard.name
    python = write(tmp_path / "base/bin" / BASE_PYTHON.name, BASE_PYTHON.read_bytes())
    python.chmod(0o755)
    library.mkdir(parents=True)
    for path in standard.iterdir():
        if path.name not in ("site-packages", "dist-packages", "__pycache__"):
            (library / path.name).symlink_to(path)
    asked = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    site = Path(subprocess.check_output(asked, text=True).strip())
    assert tmp_path in site.parents
    write(site / "precious.py", "")
    write(site / "precious-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: precious\nVersion: 1\n")
    write(site / "precious-1.dist-info/RECORD", "precious.py,,\nprecious-1.dist-info/RECORD,,\n")
    return python


@pytest.fixture
def live(gpuready, tmp_path):
    with live_jobs(gpuready, tmp_path) as make:
        yield make


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root")


@pytest.fixture
def on_machine(gpuready, machine, env):
    """Judges `machine` and `env`, and confirms that a snapshot of them is judged the same."""

    def run(*target, **variables):
        place = ("--root", machine.root, "--python", env.folder)
        variables = {"PATH": "/usr/bin", **variables}
        outcome = gpuready("check", "--json", *place, *target, **variables)
        snapshot = gpuready("snapshot", *place, **variables).out
        assert gpuready("check", "--json", "--snapshot", "-", *target, stdin=snapshot).json == outcome.json
        return outcome

    return run


@pytest.fixture
def with_gpus(gpuready, env, tmp_path):
    """Judges GPUs that the fake NVML plays."""
    driver = write(tmp_path / "driver/libcuda.so.1", "x").parent

    def run(settings="", **variables):
        fake = fake_gpus("throttle=0 " + settings)
        fake["LD_LIBRARY_PATH"] = f"{fake['LD_LIBRARY_PATH']}:{driver}"
        return lambda *arguments: gpuready(*arguments, "--python", env.folder, **fake, **variables)

    return run
