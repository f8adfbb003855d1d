import shutil
import socket

import pytest

from support.environments import Environment, write
from support.indexes import Index
from support.live import live_jobs
from support.machines import Machine
from support.program import fake_gpus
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
