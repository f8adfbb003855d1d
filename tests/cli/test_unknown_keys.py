"""Files that people write refuse unknown keys and names; those that programs write do not."""

import json

import pytest

from support.environments import write
from support.program import REPOSITORY


@pytest.mark.parametrize(
    ("text", "key", "nearest"),
    [
        ("[pakage.x]", "pakage", "package"),
        (
            "[package.fast-ops]\noldest_capabilty = 80",
            "package.fast-ops.oldest_capabilty",
            "oldest_capability",
        ),
        ('[cause.x]\nfix = [{ text = "a" }, { comand = "b" }]', "cause.x.fix[1].comand", "command"),
        ('[rule.x]\nmatches = ["a"]', "rule.x.matches", "match"),
        (
            '[torch.release."2.9.0"]\nbuilds = [{ cude = "1" }]',
            'torch.release."2.9.0".builds[0].cude',
            "cuda",
        ),
        ("[extension.x.build]\ntool = []", "extension.x.build.tool", "tools"),
        ("[site.x.resource.a]\nlimits = [{ hour = 1 }]", "site.x.resource.a.limits[0].hour", "hours"),
        ("[selftest.deadline]\nlodaing = 1", "selftest.deadline.lodaing", "loading"),
        ("[overhead]\ncontext_mb = 1", "overhead.context_mb", "context_mib"),
        ("[host]\nBranch = 1", "host.Branch", "branch"),
        ("[family.x]\nvalues = { kv_head = 8 }", "family.x.values.kv_head", "kv_heads"),
    ],
)
def test_any_command_refuses_any_kind_of_data(gpuready, tmp_path, text, key, nearest):
    path = write(tmp_path / "data/mine/x.toml", text)
    outcome = gpuready("causes", GPUREADY_DATA=tmp_path / "data")
    assert outcome.status == 2 and f"{path}: {key} is not a field. Did you mean {nearest}" in outcome.err


def test_all_built_in_data_has_only_known_keys(gpuready):
    outcome = gpuready("causes", GPUREADY_DATA=REPOSITORY / "data")
    assert outcome.status == 0, outcome


OWN_CAUSE = '[cause.own]\ntitle = "Own"\nexplanation = "Own."\n'
OWN_RULE = '[rule.own]\nmatch = ["no seat for <seat>"]\n'
DISK_RULE = OWN_RULE + 'cause = "disk-full"\n'


@pytest.mark.parametrize(
    ("text", "key", "wrong", "nearest"),
    [
        (OWN_RULE + 'cause = "disk-ful"', "rule.own.cause", "disk-ful", "disk-full"),
        (DISK_RULE + 'explains = ["shm-to-small"]', "rule.own.explains", "shm-to-small", "shm-too-small"),
        (DISK_RULE + 'unless = ["job-faild"]', "rule.own.unless", "job-faild", "job-failed"),
        (DISK_RULE + 'values = { file_sise = "" }', "rule.own.values.file_sise", "file_sise", "file_size"),
        (DISK_RULE + 'values = { pakage = "apex" }', "rule.own.values.pakage", "pakage", "package"),
        (DISK_RULE + 'omits = ["in_lgo"]', "rule.own.omits", "in_lgo", "in_log"),
        (OWN_CAUSE + 'fix = [{ when = "secure_bot" }]', "cause.own.fix", "secure_bot", "secure_boot"),
        (DISK_RULE + OWN_CAUSE + 'fix = [{ unless = "saet" }]', "cause.own.fix", "saet", "seat"),
        (OWN_CAUSE + 'kinds = { pakage = "package" }', "cause.own.kinds.pakage", "pakage", "package"),
        ('[cause.disk-ful]\nfix = [{ text = "Ask us." }]', "cause.disk-ful", "disk-ful", "disk-full"),
        ("[confirmed_by]\ndisk-ful = []", "confirmed_by.disk-ful", "disk-ful", "disk-full"),
        ('[confirmed_by]\npreempted = ["disk-ful"]', "confirmed_by.preempted", "disk-ful", "disk-full"),
        ('[cuda_error.999]\ncause = "disk-ful"', "cuda_error.999.cause", "disk-ful", "disk-full"),
        ('[symbol_owner.own]\ncause = "disk-ful"', "symbol_owner.own.cause", "disk-ful", "disk-full"),
    ],
)
def test_a_misspelt_cause_or_condition_is_refused(gpuready, tmp_path, text, key, wrong, nearest):
    path = write(tmp_path / "data/own.toml", text)
    outcome = gpuready("explain", stdin="", GPUREADY_DATA=path.parent)
    assert outcome.status == 2 and f"{path}: {key}: " in outcome.err
    assert f"'{wrong}'" in outcome.err and f"Did you mean {nearest}?" in outcome.err


@pytest.mark.parametrize(
    "text",
    [
        OWN_CAUSE + 'fix = [{ text = "Do.", when = "uv_cache", unless = "on_our_old_cluster" }]',
        DISK_RULE + 'values = { on_our_old_cluster = "" }\nomits = ["help_desk_ticket"]',
        '[cause.our-own-fault]\nexplanation = "No title."\n[cuda_error.999]\ncause = "our-own-fault"',
        '[confirmed_by]\nour-own-fault = ["another-of-ours"]',
    ],
)
def test_an_unused_name_that_is_no_typo_still_loads(gpuready, tmp_path, text):
    path = write(tmp_path / "data/own.toml", text)
    outcome = gpuready("explain", stdin="all is well\n", GPUREADY_DATA=path.parent)
    assert outcome.status == 0 and "No failure found" in outcome.out, outcome


def test_names_may_come_from_another_file(gpuready, tmp_path):
    write(tmp_path / "data/a.toml", OWN_CAUSE + 'fix = [{ text = "Wait.", when = "seat" }]')
    write(tmp_path / "data/b.toml", OWN_RULE + 'cause = "own"')
    assert "Wait." in gpuready("explain", stdin="no seat for ada\n", GPUREADY_DATA=tmp_path / "data").out


def test_a_data_file_of_the_first_release_loads_whole(gpuready, tmp_path):
    stored = REPOSITORY / "tests/stored"
    write(tmp_path / "data/site.toml", (stored / "data-1.toml").read_text())
    fixes = [f'{{ text = "Do.", when = "{key}" }}' for key in (stored / "fix-keys-1.txt").read_text().split()]
    write(tmp_path / "data/keys.toml", OWN_CAUSE + f"fix = [{', '.join(fixes)}]")
    log = "ERROR: cannot reach licence server lic01 on port 27000\n"
    outcome = gpuready("explain", "--json", stdin=log, GPUREADY_DATA=tmp_path / "data")
    finding = outcome.finding("licence-server-down")
    assert finding["summary"] == "lic01 in room B12 did not answer."
    assert [fix["text"] for fix in finding["fix"]] == [
        "See whether it is up.",
        "Ask about port 27000.",
        "Write to the help desk.",
        "Update it.",
    ]
    assert finding["commands"] == ["ping -c 1 lic01", "pip install licence-client"]


def test_a_site_file(gpuready, tmp_path):
    path = write(tmp_path / "lab.toml", '[site.lab]\nscheduler = "slurm"\n[sheduler.slurm]\n')
    outcome = gpuready("emit", "job", "--site", path, "--", "train.py")
    assert outcome.status == 2 and f"{path}: sheduler is not a field. Did you mean scheduler?" in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.gpuready.env]\nmodule = []", "env.module is not a field. Did you mean modules?"),
        ('[tool.gpuready.env]\nA = "1"', "env.A is not a field; the fields are modules, set, prepend, unset"),
        ("[tool.gpuready.evn]", "evn is not a field. Did you mean env?"),
        ('[tool.gpuready]\ntarget = { gpu = ["T4"] }', "target.gpu is not a field. Did you mean gpus?"),
    ],
)
def test_a_projects_settings(gpuready, text, message):
    path = write(gpuready.home / "pyproject.toml", text)
    for command in (["env"], ["check"], ["plan", "torch", "--offline", "--gpu", "T4"]):
        outcome = gpuready(*command)
        assert (
            (outcome.status, outcome.out) == (2, "") and str(path) in outcome.err and message in outcome.err
        )


@pytest.mark.parametrize("name", ["project-1.toml", "project-1-stack.toml"])
def test_stored_settings_have_only_known_keys(gpuready, name):
    write(gpuready.home / "pyproject.toml", (REPOSITORY / "tests/stored" / name).read_text())
    assert gpuready("env").status == 0


def test_a_snapshot_may_gain_keys(gpuready):
    snapshot = json.loads((REPOSITORY / "tests/stored/snapshot-1.json").read_text())
    known = gpuready("check", "--json", "--snapshot", "-", stdin=json.dumps(snapshot)).json
    snapshot["later"] = snapshot["machine"]["later"] = 1
    assert gpuready("check", "--json", "--snapshot", "-", stdin=json.dumps(snapshot)).json == known
