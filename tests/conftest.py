import signal

import pytest

from support.program import Program

# A suite that was started in the background or under nohup ignores these, and so would the programs that it
# starts and then interrupts. A handler, unlike ignoring, ends with exec.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# The suites that give outside bytes to the program's own parsers, or make it handle raw buffers.
# The unit tests, which all run under the sanitizers, cover logs, projects and the planner.
MEMORY_SUITES = (
    "parsers",
    "input_limits",
    "loader",
    "gpu_code",
    "snapshots",
    "sharing",
    "selftest_admission",
    "watch",
)


def pytest_addoption(parser):
    parser.addoption("--memory", action="store_true", help="run one case of each test that may misuse memory")
    parser.addoption("--every", type=int, default=1, metavar="N", help="run only one test in N")
    parser.addoption(
        "--seed", default="1", help="chooses the steps at which setup and fix are killed; or all"
    )
    parser.addoption("--emulated", action="store_true", help="the program is for another processor")


def is_first_case(item):
    return not hasattr(item, "callspec") or not any(item.callspec.indices.values())


def pytest_collection_modifyitems(config, items):
    if config.getoption("--emulated"):
        items[:] = [item for item in items if not item.get_closest_marker("native")]
    if config.getoption("--memory"):
        chosen = [item for item in items if item.path.stem.removeprefix("test_") in MEMORY_SUITES]
        items[:] = [item for item in chosen if item.path.stem == "test_parsers" or is_first_case(item)]
    items[:] = items[:: config.getoption("--every")]


@pytest.fixture
def gpuready(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return Program(home)
