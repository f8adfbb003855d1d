import re
import subprocess

import pytest

from support.environments import write
from support.program import BINARY, REPOSITORY, fake_gpus


def test_a_healthy_machine_gets_a_short_summary(with_gpus):
    outcome = with_gpus("count=2 cuda=12080")("check")
    assert outcome.status == 0
    assert "2 x NVIDIA A100-SXM4-40GB (compute capability 8.0), 40 GiB each" in outcome.out
    assert "570.86.15 (CUDA 12.8)" in outcome.out
    assert "2.8.0+cu128, built for CUDA 12.8" in outcome.out
    assert outcome.out.splitlines()[-1].startswith("Ready")
    assert len(outcome.out.splitlines()) < 20


@pytest.mark.parametrize(("setting", "words"), [("hang=1", "no answer in 1 seconds"), ("crash=1", "crashed")])
def test_a_sick_driver_is_a_finding(gpuready, env, setting, words):
    outcome = gpuready("--json", "--python", env.folder, "--driver-timeout", 1, **fake_gpus(setting))
    assert words in outcome.finding("gpu-hardware-fault")["text"]


def test_the_json_report(check, env):
    env.package("ext", requires=["torch>=3"])
    report = check(gpu="B200").json
    assert report["schema"] == 1
    assert [f["severity"] for f in report["findings"]] == ["error", "warning"]
    assert {"id", "severity", "subject", "summary", "evidence", "fix"} <= report["findings"][0].keys()
    assert report["findings"][0]["fix"][0].keys() == {"text", "command"}
    assert report["skipped"][0].keys() == {"id", "reason"}


def test_ignore_changes_the_status_and_says_so(check):
    outcome = check("--ignore", "gpu-arch-unsupported", gpu="B200")
    assert (outcome.status, outcome.ids()) == (0, [])
    assert "Ignored: gpu-arch-unsupported" in outcome.json["verdict"]


def test_colour_only_on_a_terminal_that_wants_it(gpuready, env):
    arguments = ("check", "--python", env.folder, "--gpu", "B200")
    assert "\x1b[1;31merror" in gpuready.on_terminal(*arguments)
    assert "\x1b" not in gpuready.on_terminal(*arguments, NO_COLOR=1)
    assert "\x1b" not in gpuready.on_terminal(*arguments, TERM="dumb")
    assert "\x1b" not in gpuready(*arguments).out


def test_a_narrow_terminal_wraps_prose_but_not_commands(gpuready, env):
    screen = gpuready.on_terminal("check", "--python", env.folder, "--gpu", "B200", columns=40, NO_COLOR=1)
    long = [line.strip() for line in screen.splitlines() if len(line) > 40 and " " in line.strip()]
    pointer = f"gpuready fix --dry-run --python '{env.python}' --gpu B200"
    assert long == ["gpuready setup torch --gpu B200 --dir new-project", pointer]


def test_text_from_packages_stays_text(gpuready, env):
    write(env.package("ext") / "METADATA", "Name: ext\nVersion: 1<b>\x1b[2J\nRequires-Dist: gone\n")
    arguments = ("check", "--python", env.folder, "--gpu", "A100")
    assert "ext 1<b>\\x1b[2J" in gpuready(*arguments).out
    markdown = gpuready(*arguments, "--markdown").out
    assert "## warning `requirement-unmet`: ext 1&lt;b&gt;" in markdown
    assert "\x1b" not in markdown
    assert "```sh\n" in markdown


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["chek"], "'chek' is not a command"),
        (["check", "--nonsense"], "--nonsense"),
        (["check", "--gpu"], "--gpu"),
        (["check", "--gpu", "MI300"], "--gpu MI300"),
        (["check", "--gpu", "A100:0"], "--gpu A100:0"),
        (["check", "--driver", "12.8"], "--driver 12.8"),
        (["check", "--platform", "mips"], "--platform mips"),
        (["check", "--root", "/nowhere"], "--root /nowhere"),
        (["check", "--json", "--markdown"], "--markdown"),
        (["check", "--ignore", "abi"], "ext-abi-mismatch"),
        (["causes", "nothing"], "nothing"),
        (["plan"], "name what to install"),
        (["plan", "torch=2"], "'=2'"),
        (["plan", "torch", "--python", "2.7"], "--python 2.7"),
    ],
)
def test_a_wrong_call(gpuready, arguments, named):
    outcome = gpuready(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err


def test_every_command_has_help(gpuready):
    commands = re.findall(r"^  (\w+) ", gpuready("--help").out.split("\nCommands\n")[1], re.MULTILINE)
    assert "check" in commands
    for command in commands:
        assert f"gpuready {command}" in gpuready(command, "--help").out


def test_a_full_disk_under_the_report_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run([BINARY, "causes"], stdout=full, stderr=subprocess.PIPE).returncode == 2


def test_causes(gpuready):
    assert re.search(r"^driver-too-old +The NVIDIA driver", gpuready("causes").out, re.MULTILINE)
    assert "Within one major version" in gpuready("causes", "driver-too-old").out


def test_data_can_be_added_without_a_rebuild(check, tmp_path):
    site = write(tmp_path / "data/site.toml", "[gpu.X9]\ncapability = 130\n")
    assert check(gpu="x9", GPUREADY_DATA=site.parent).ids() == ["gpu-arch-unsupported"]
    for text, reason in [
        ("[gpu.X9]\ncapability = 'new'", "gpu.X9.capability should be a whole number"),
        ("schema = 2", "its schema is 2"),
        ("[gpu", "line 1 is not valid TOML"),
    ]:
        write(site, text)
        assert f"{site}: {reason}" in check(GPUREADY_DATA=site.parent).err


def test_every_command_takes_a_copy_of_all_the_data(gpuready):
    """The user's files are read by each command, so no two topics may use one key."""
    calls = (("plan", "--offline", "torch"), ("explain",), ("emit", "host", "--os", "al2023"))
    assert [gpuready(*call, stdin="done", GPUREADY_DATA=REPOSITORY / "data").status for call in calls] == [
        0,
        0,
        0,
    ]
