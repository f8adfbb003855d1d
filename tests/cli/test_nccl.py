import shutil

import pytest

from support.environments import library

GIB = "/usr/local/gib/lib64"


@pytest.fixture(autouse=True)
def one_gpu(machine):
    machine.gpu()


def test_the_gcp_case_from_first_failure_to_fix(machine, on_machine):
    machine.files(
        {
            f"{GIB}/libnccl-net.so": "x",
            "/etc/profile.d/nccl_env.sh": "# NCCL_NET=gIB\nsource /usr/local/gib/scripts/set_nccl_env.sh\n",
            "/usr/local/gib/scripts/set_nccl_env.sh": "#!/bin/bash\nexport NCCL_NET=gIB\n",
        }
    )
    finding = on_machine(NCCL_NET="gIB", LD_LIBRARY_PATH=GIB).finding("nccl-net-plugin")
    assert finding["severity"] == "error"
    assert finding["evidence"][0] == "NCCL_NET=gIB, set in /usr/local/gib/scripts/set_nccl_env.sh:2"
    assert finding["commands"] == ["export NCCL_NET=Socket"]
    outcome = on_machine(NCCL_NET="gIB", NCCL_IB_DISABLE=1, LD_LIBRARY_PATH=GIB)
    assert outcome.ids("error") == ["nccl-env-conflict", "nccl-net-plugin"]
    assert on_machine(NCCL_NET="Socket", LD_LIBRARY_PATH=GIB).ids() == []
    machine.rdma()
    assert on_machine(NCCL_NET="gIB", LD_LIBRARY_PATH=GIB).ids() == []


def test_it_applies_without_torch(on_machine, env):
    shutil.rmtree(env.site)
    env.site.mkdir()
    assert on_machine(NCCL_NET="gIB").ids("error") == ["nccl-net-plugin"]


def test_plugins_are_looked_for_as_nccl_does(machine, on_machine):
    machine.files({"/opt/ofi/libnccl-net-ofi.so": "x"})
    settings = {"NCCL_NET": "AWS Libfabric", "LD_LIBRARY_PATH": "/opt/ofi"}
    assert on_machine(**settings).ids("error") == ["nccl-net-plugin"]
    assert on_machine(**settings, NCCL_NET_PLUGIN="none").ids("error") == ["nccl-net-plugin"]
    assert on_machine(**settings, NCCL_NET_PLUGIN="ofi").ids() == []
    assert on_machine(NCCL_NET_PLUGIN="ofi").ids("warning") == ["nccl-net-plugin"]
    assert on_machine(NCCL_NET_PLUGIN="none").ids() == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"NCCL_NET": "IB"}, []),
        ({"NCCL_NET": "ib", "NCCL_IB_DISABLE": 1}, ["nccl-env-conflict"]),
        ({"NCCL_IB_DISABLE": 1}, []),
        ({"NCCL_P2P_DISABLE": 1, "NCCL_P2P_LEVEL": "NVL"}, ["nccl-env-conflict"]),
        ({"NCCL_P2P_DISABLE": 0, "NCCL_P2P_LEVEL": "NVL"}, []),
        ({"NCCL_ALGO": "NVLS"}, ["nccl-env-conflict"]),
        ({"NCCL_ALGO": "NVLS,Ring"}, []),
        ({"NCCL_PROTO": "LL128"}, ["nccl-env-conflict"]),
        ({"NCCL_PROTO": "^LL128"}, []),
        ({"NCCL_SOCKET_IFNAME": "eth0"}, ["nccl-wrong-interface"]),
        ({"NCCL_SOCKET_IFNAME": "eth,ens"}, []),
        ({"NCCL_SOCKET_IFNAME": "=ens"}, ["nccl-wrong-interface"]),
        ({"NCCL_SOCKET_IFNAME": "^lo,docker"}, []),
        ({"NCCL_SOCKET_IFNAME": "^lo,en"}, ["nccl-wrong-interface"]),
        ({"NCCL_IB_HCA": "mlx4"}, ["nccl-wrong-interface"]),
        ({"NCCL_IB_HCA": "=mlx5_0:1"}, []),
        ({"NCCL_SOCKET_IFNAMES": "ens4"}, ["nccl-setting-ignored"]),
        ({"NCCL_DISABLE_P2P": 1}, ["nccl-setting-ignored"]),
        ({"NCLL_DEBUG": "INFO"}, ["nccl-setting-ignored"]),
        ({"NCCL_IB_DISABLE": "true"}, ["nccl-setting-ignored"]),
        ({"NCCL_P2P_LEVEL": "nvl"}, ["nccl-setting-ignored"]),
        ({"NCCL_DEBUG": "info", "NCCL_VERSION": "2.28", "NCCL_HOME": "/x", "NCCL_FASTRAK_NUM_FLOWS": 2}, []),
    ],
)
def test_settings(machine, on_machine, settings, expected):
    machine.rdma()
    assert on_machine(**settings).ids() == expected


def test_infiniband_needs_an_active_port(machine, on_machine):
    machine.rdma(state="1: DOWN")
    assert "no RDMA device has an active port" in on_machine(NCCL_NET="IB").finding("nccl-net-plugin")["text"]


def test_efa_needs_its_plugin_on_a_search_path(machine, on_machine):
    machine.rdma(name="rdmap79s0")
    plugin = "/opt/amazon/ofi-nccl/lib"
    machine.files({f"{plugin}/libnccl-net.so": ""})
    assert on_machine().ids() == []
    machine.files({"/sys/class/infiniband/rdmap79s0/device/uevent": "DRIVER=efa\n"})
    finding = on_machine().finding("nccl-net-plugin")
    assert finding["severity"] == "warning" and plugin in finding["commands"][0]
    assert on_machine(LD_LIBRARY_PATH=plugin).ids() == on_machine(NCCL_NET="Socket").ids() == []


def test_the_environment_wins_then_the_users_file_then_the_systems(machine, on_machine, gpuready):
    machine.files({"/etc/nccl.conf": "# site\nNCCL_NET=gIB\n"})
    finding = on_machine().finding("nccl-net-plugin")
    assert finding["evidence"][0] == "NCCL_NET=gIB, from /etc/nccl.conf:2"
    assert on_machine(NCCL_NET="Socket").ids() == []
    machine.files({gpuready.home / ".nccl.conf": "NCCL_NET=Socket\nNCCL_SOCKET_IFNAME==ens4\n"})
    assert on_machine().ids() == []
    assert on_machine(NCCL_CONF_FILE="/elsewhere").ids() == ["nccl-net-plugin"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"export NCCL_NET=gIB\n", "export"),
        (b"NCCL_NET = gIB\n", "spaces"),
        (b"\xef\xbb\xbfNCCL_NET=gIB\n", "byte-order mark"),
        ("NCCL_NET=gIB\n".encode("utf-16"), "UTF-16"),
        (b"NCCL_DEBUG=WARN\nNCCL_DEBUG=INFO\n", "first line"),
        (b'NCCL_DEBUG="INFO"\n', "quotes"),
        (b"NCCL_DEBUG=INFO\r\n", "Windows line endings"),
    ],
)
def test_lines_that_nccl_does_not_take_as_meant(machine, on_machine, content, words):
    machine.files({"/etc/nccl.conf": content})
    outcome = on_machine()
    assert outcome.ids() == ["nccl-setting-ignored"]
    assert words in outcome.finding("nccl-setting-ignored")["text"]


def install_nccl(path, version, names=("NCCL_DEBUG",)):
    """A library with the strings of a real one."""
    texts = ", ".join(f'"{text}"' for text in (f"NCCL version {version}+cuda13.0", *names))
    library(path, code=f"const char *texts[] = {{{texts}}};")


@pytest.mark.parametrize("told_by", ["library", "package", "system"])
@pytest.mark.parametrize(
    ("version", "causes"), [("2.29.7", ["nccl-setting-ignored", "nccl-wrong-interface"]), ("2.30.3", [])]
)
def test_windows_line_endings_by_version(machine, on_machine, env, told_by, version, causes):
    machine.files({"/etc/nccl.conf": b"NCCL_DEBUG=INFO\r\nNCCL_SOCKET_IFNAME=ens4\r\nNCCL_IB_DISABLE=1\r\n"})
    if told_by == "package":
        env.package("nvidia-nccl-cu13", version)
    elif told_by == "library":
        install_nccl(env.site / "nvidia/nccl/lib/libnccl.so.2", version)
    else:
        install_nccl(machine.path("/opt/nccl/libnccl.so.2"), version)
    assert on_machine(LD_LIBRARY_PATH="/opt/nccl").ids() == causes


def test_windows_line_endings_are_no_error_for_an_unknown_version(machine, on_machine):
    machine.files({"/etc/nccl.conf": b"NCCL_SOCKET_IFNAME=ens4\r\n"})
    outcome = on_machine()
    assert outcome.status == 0 and "is not known" in outcome.finding("nccl-setting-ignored")["text"]


@pytest.mark.parametrize(
    ("content", "errors"),
    [
        (b"# site\rNCCL_NET=gIB\r", []),
        (b"NCCL_IB_DISABLE=1\rNCCL_NET=gIB\r", []),
        (b"NCCL_SOCKET_IFNAME=ens4\rNCCL_NET=gIB\r", ["nccl-wrong-interface"]),
    ],
)
def test_a_carriage_return_alone_ends_no_line(machine, on_machine, env, content, errors):
    """As NCCL 2.32.7 reads these."""
    env.package("nvidia-nccl-cu13", "2.32.7")
    machine.files({"/etc/nccl.conf": content})
    outcome = on_machine()
    assert outcome.ids("error") == errors
    assert "NCCL_NET is ignored: the line before it" in outcome.finding("nccl-setting-ignored")["text"]


@pytest.mark.parametrize(
    ("version", "settings", "severities"),
    [
        ("2.32.3", {"NCCL_DEBUG": "attn ", "NCCL_DEBUG_LEVELS": "INFO", "NCCL_RUN_DIAGNOSTICS": 1}, []),
        ("2.28.9", {"NCCL_DEBUG": "ATTN"}, ["warning"]),
        ("2.28.9", {"NCCL_DEBUG_LEVELS": "INFO"}, ["note"]),
        ("2.32.3", {"NCCL_DEBUG": "HINT"}, ["warning"]),
        ("2.40.1", {"NCCL_DEBUG": "HINT"}, ["note"]),
        ("2.40.1", {"NCCL_IB_TIMEOUT2": 1}, ["note"]),
        ("2.40.1", {"NCCL_P2P_LEVEL": "nvl"}, ["warning"]),
    ],
)
def test_names_and_levels_by_version(on_machine, env, version, settings, severities):
    env.package("nvidia-nccl-cu13", version)
    assert [finding["severity"] for finding in on_machine(**settings).json["findings"]] == severities


def test_a_newer_library_tells_its_own_names(on_machine, env):
    install_nccl(env.site / "nvidia/nccl/lib/libnccl.so.2", "2.40.1", ["NCCL_IB_TIMEOUT2"])
    assert on_machine(NCCL_IB_TIMEOUT2=1).json["findings"] == []
    assert on_machine(NCCL_IB_TIMOUT=1).ids("warning") == ["nccl-setting-ignored"]


def test_a_huge_file_gives_a_short_report_with_its_one_typing_mistake(machine, on_machine):
    lines = [f"NCCL_SITE_OPTION_{i}=1\n" for i in range(2000)]
    machine.files({"/etc/nccl.conf": "".join([*lines, "NCCL_SOCKET_IFNAM=ens4\n"])})
    findings = on_machine().json["findings"]
    assert len(findings) < 30 and findings[0]["subject"] == "NCCL_SOCKET_IFNAM"


def test_a_value_is_traced_to_its_module_and_not_to_a_line_that_sets_another(machine, on_machine, gpuready):
    machine.files(
        {
            "/modules/nccl/2.lua": 'setenv("NCCL_SOCKET_IFNAME", "ib0")\n',
            gpuready.home / ".bashrc": "export NCCL_SOCKET_IFNAME=eth9\n",
        }
    )
    modules = {"LOADEDMODULES": "nccl/2", "_LMFILES_": "/modules/nccl/2.lua"}
    assert "set by the module nccl/2" in on_machine(NCCL_SOCKET_IFNAME="ib0", **modules).out
    assert ".bashrc:1" in on_machine(NCCL_SOCKET_IFNAME="eth9", **modules).out
    assert (
        on_machine(NCCL_SOCKET_IFNAME="x", **modules).finding("nccl-wrong-interface")["evidence"][0]
        == "NCCL_SOCKET_IFNAME=x"
    )
