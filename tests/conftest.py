import signal

import pytest

from support.program import Program

# A suite that was started in the background or under nohup ignores these, and so would the programs that it
# starts and then interrupts. A handler, unlike ignoring, ends with exec.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run only one test in N")
    parser.addoption("--seed", default="1", help="chooses the steps at which setup is killed; or all")
    parser.addoption("--emulated", action="store_true", help="the program is for another processor")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--emulated"):
        items[:] = [item for item in items if not item.get_closest_marker("native")]
    items[:] = items[:: config.getoption("--every")]


@pytest.fixture
def gpuready(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return Program(home)
