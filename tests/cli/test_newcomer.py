"""A newcomer's slips get a way forward, and the words of a report can be looked up."""

import platform

import pytest

from support.environments import write


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("chekc", "Did you mean check?"),
        ("install torch", "use `gpuready setup`"),
        ("frobnicate", "The commands are check, fix, plan"),
        ("help chek", "Did you mean check?"),
        ("check --gpus A100", "check has no flag --gpus. Did you mean --gpu?"),
        ("--pyton=.venv", "Did you mean --python?"),
        ("check -v", "check has no flag -v. See `gpuready check --help`."),
        ("check --json --gpu", "--gpu needs a value: NAME[:COUNT]"),
        ("check --gpu H10", "Did you mean A10, H100 or H20?"),
        ("check --python 3.77", "a program such as python3.77"),
        ("check --ignore ext-abi-mismach", "Did you mean ext-abi-mismatch?"),
        ("watch now", "watch does not expect 'now'"),
        ("snapshot out.json", "gpuready snapshot > FILE"),
        ("run train.py --epochs 3", "put -- before the command"),
        ("plan torch --cuda 12.4", "follows from the driver"),
        ("plan pytorch --offline", "ask for torch."),
        ("plan Flash_Attention --offline", "ask for flash-attn."),
        ("plan requirements.txt --offline", "Pass a requirements file with -r"),
        ("emit jobs", "Did you mean job?"),
        ("emit job train.py", "A job's command goes after --"),
        ("emit job --site abci", "Did you mean abci3?"),
        ("emit terraform", "one of aws, gcp\n"),
        ("emit terraform --site gcp --resource t4", "that have it are n1-standard-8-t4\n"),
        ("emit host --os ubuntu", "Did you mean ubuntu2204 or ubuntu2404?"),
    ],
)
def test_a_slip(gpuready, call, answer):
    outcome = gpuready(*call.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert answer in outcome.err


def test_a_misleading_name_can_be_insisted_on(gpuready):
    assert gpuready("plan", "flash-attention>=0", "--gpu", "A100", "--offline").status == 0


def test_a_message_in_the_place_of_a_log(gpuready):
    assert "paste it" in gpuready("explain", "CUDA out of memory").err
    assert "paste it" not in gpuready("explain", "job.log").err


def test_help_fits_the_terminal_and_the_kind(gpuready, tmp_path):
    screen = gpuready.on_terminal("help", "setup", columns=80, NO_COLOR=1)
    assert max(map(len, screen.splitlines())) <= 80 and "\nFor another machine" in screen
    job = gpuready("emit", "job", "--help", GPUREADY_DATA=tmp_path / "absent").out
    assert "--time" in job and "--spot" not in job and "main.tf" not in job
    assert gpuready("version").out == gpuready("--version").out


def test_words_are_explained(gpuready):
    words = [entry["word"] for entry in gpuready("causes", "[p2p-broken]", "--json").json["words"]]
    assert {"ACS", "IOMMU", "NCCL", "bridge"} <= set(words) and "wheel" not in words
    assert "GPUs of a job exchange data" in gpuready("causes", "nccl").out
    assert "$ gpuready setup torch" in gpuready("causes", "driver-too-old").out


def test_only_a_terminal_is_pointed_to_them(gpuready, env):
    call = ("check", "--python", env.folder, "--driver", "570", "--gpu")
    assert "gpuready causes gpu-arch-unsupported" in gpuready.on_terminal(*call, "B200")
    assert "gpuready causes" not in gpuready(*call, "B200").out + gpuready.on_terminal(*call, "A100")


def test_the_same_fixes_are_not_repeated(gpuready, tmp_path):
    rule = '[package.{}]\noldest_capability = 80\nwithout_it = "Do without."\n'
    data = write(tmp_path / "data/two.toml", rule.format("one") + rule.format("two")).parent
    report = gpuready("plan", "one", "two", "--gpu", "T4", "--offline", GPUREADY_DATA=data).out
    assert (report.count("Fix: Do without."), report.count("Fix: As above.")) == (1, 1)


def test_a_plan_does_not_send_a_machine_without_a_driver_to_nvidia_smi(gpuready, machine):
    machine.gpu()
    machine.without_driver()
    outcome = gpuready("plan", "torch", "--offline", "--json", "--root", machine.root)
    assert outcome.finding("target-assumed")["commands"] == ["gpuready check"]


def test_a_plan_does_not_promise_a_setup_that_would_stop(gpuready, machine):
    call = ("plan", "--offline", "--json", "--root", machine.root, "--gpu", "A100", "--driver", "570")
    assert "Once this machine has what compiling needs" in gpuready(*call, "apex").json["verdict"]
    assert "Once" not in gpuready(*call, "torch").json["verdict"]


def test_a_job_says_when_it_will_start_a_script_many_times(gpuready):
    call = ("emit", "job", "--site", "abci3", "--time", "1:00:00", "--resource")
    assert "8 copies" in gpuready(*call, "rt_HF", "--", "python", "a.py").err
    assert "copies" not in gpuready(*call, "rt_HG", "--", "python", "a.py").err
    assert "torchrun" not in gpuready(*call, "rt_HF", "--", "env", "python", "a.py").out


def test_one_token_is_singular(gpuready):
    assert (
        "most 1 token for" in gpuready("emit", "job", "--site", "miyabi", "--time", "1:00:00", "--", "a").out
    )


def test_the_host_script_is_for_this_system_by_default(gpuready):
    release = platform.freedesktop_os_release()
    named = gpuready("emit", "host", "--os", release["ID"] + release.get("VERSION_ID", "").split(".")[0])
    unnamed = gpuready("emit", "host")
    assert (unnamed.status, unnamed.out) == (named.status, named.out)
