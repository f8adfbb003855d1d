"""`check` and `run` on job scripts and configs. test_job_oracles.py asks real bash and Slurm."""

import json

import pytest

from support.environments import write
from support.fake_cuda import FAKES
from support.job_mistakes import HEALTHY, MISTAKES
from support.job_scripts import ACCELERATE, ALONE, C10D, slurm
from support.program import REPOSITORY

CAUSES = ("launch-mismatch", "script-error", "config-conflict")


def job_findings(outcome):
    return [finding for finding in outcome.json["findings"] if finding["id"] in CAUSES]


@pytest.fixture
def check_job(gpuready, tmp_path):
    def run(text, *arguments, files=None, name="job.sh", gpu="H100:8", **variables):
        folder = tmp_path / "my job"
        for file, content in {name: text, **(files or {})}.items():
            write(folder / file, content.encode())
        return gpuready("check", "--json", "--gpu", gpu, name, *arguments, cwd=folder, **variables)

    return run


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gives_one_finding_at_its_line(check_job, tmp_path, name):
    case = MISTAKES[name]
    # An empty machine is quickest to look at.
    outcome = check_job(case.text, "--root", tmp_path / "home", files=case.files, PATH="/absent")
    (finding,) = job_findings(outcome)
    place = f"job.sh:{case.place}" if isinstance(case.place, int) else case.place
    assert (finding["id"], finding["severity"]) == (case.cause, case.severity)
    assert "{file}:{line}".format(**finding["location"]) == f"{tmp_path}/my job/{place}"
    assert case.words in json.dumps(finding, ensure_ascii=False)
    assert outcome.status == (case.severity == "error")


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_script_gives_none(check_job, tmp_path, name):
    assert job_findings(check_job(HEALTHY[name], "--root", tmp_path / "home", PATH="/absent")) == []


def test_what_is_unknown_is_listed(check_job):
    outcome = check_job("source $SETTINGS\ntorchrun --nproc_per_node $GPUS train.py --deepspeed gone.json\n")
    assert job_findings(outcome) == []
    assert "job.sh:1: $SETTINGS could not be followed" in outcome.skipped("script-error")
    assert "job.sh:2: --nproc_per_node=$GPUS" in outcome.skipped("launch-mismatch")
    assert "gone.json could not be read" in outcome.skipped("config-conflict")
    assert "--gpu H100:8" in check_job(f"{ALONE} train.py", gpu="H100").skipped("launch-mismatch")


def test_the_submitters_variables_count(check_job):
    script = slurm("torchrun --nproc_per_node ${GPUS:-4} train.py", nodes=1)
    assert check_job(script).status == 0
    assert check_job(script, GPUS=8).status == 1


def test_nothing_in_a_script_runs(check_job, tmp_path):
    mark = tmp_path / "ran"
    check_job(
        f"touch {mark}; x=$(touch {mark}); echo > {mark}; . ./more.sh", files={"more.sh": f"touch {mark}"}
    )
    assert not mark.exists()


def test_no_secret_of_a_script_is_in_a_report(gpuready, tmp_path):
    secret = "correct-horse"
    write(tmp_path / "ds.json", f'{{"key": "{secret}\n}}')
    body = f"""#SBATCH --export=ALL,TOKEN={secret}
        TOKEN= {secret}
        srun TOKEN={secret} true
        torchrun TOKEN={secret} t.py
        {ALONE} t.py --deepspeed ds.json --output_dir a --key {secret}
        --token={secret}"""
    write(tmp_path / "job.sh", slurm(body, tasks=f"--export ALL TOKEN={secret}"))
    outcome = gpuready("check", "--markdown", "job.sh", cwd=tmp_path)
    assert "not valid JSON" in outcome.out and secret not in outcome.out + outcome.err


def test_a_config_by_itself(check_job):
    sizes = '\ufeff{\r\n"train_batch_size": 9,\r\n"gradient_accumulation_steps": 2}'
    assert check_job(sizes, name="ds.json").finding("config-conflict")["location"]["line"] == 2
    broken = check_job('{"bf16": {},\n\n}', name="ds.json").finding("config-conflict")
    assert (broken["severity"], broken["location"]["line"]) == ("warning", 3)
    both = '{"bf16": {"enabled": true}, "fp16": {"enabled": true},}'
    assert check_job(both, name="ds.json").ids("error") == ["config-conflict"]
    assert job_findings(check_job(ACCELERATE, name="a.yaml")) == []
    assert (
        check_job(ACCELERATE, name="a.yaml", gpu="H100:2").finding("launch-mismatch")["severity"] == "warning"
    )
    assert "no config of" in check_job('{"a": 1}', name="a.json").skipped("config-conflict")
    assert "no bf16" in check_job('{"bf16": {"enabled": true}}', name="ds.json", gpu="V100").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932", "euc-jp"])
def test_sourced_files_and_configs_in_other_encodings(gpuready, tmp_path, encoding):
    # In Shift_JIS, the last byte of the comment is a backslash.
    write(tmp_path / "env.sh", "# 性能\nGPUS=8\n".encode(encoding))
    write(tmp_path / "a.yaml", f"# 性能\r\n{ACCELERATE}".encode(encoding))
    script = slurm(
        ". env.sh; accelerate launch --config_file a.yaml --num_machines 1 --num_processes $GPUS t.py", 1
    )
    outcome = gpuready("check", "--json", write(tmp_path / "job.sh", script), cwd=tmp_path)
    assert "starts 8 processes" in outcome.finding("launch-mismatch")["summary"]
    if encoding != "utf-16":
        # accelerate reads its file as UTF-8.
        assert ("config-conflict" in outcome.ids()) == (not encoding.startswith("utf-8"))


def test_the_scripts_variables_go_through_the_other_checks(check_job):
    outcome = check_job(slurm(f"export NCCL_DEBUGG=INFO NCCL_SOCKET_IFNAME=absent0\nsrun {C10D} train.py"))
    finding = outcome.finding("nccl-setting-ignored")
    assert finding["location"]["line"] == 6 and "job.sh:6" in finding["evidence"][0]
    assert "the job's nodes" in outcome.skipped("nccl-wrong-interface") and outcome.status == 0
    assert "nccl-setting-ignored" not in check_job("unset NCCL_DEBUGG", NCCL_DEBUGG=1).ids()


def test_the_activated_environment_and_the_launched_code_are_checked(check_job, env):
    code = {"train.py": "import torch\ntorch.load('a', no_such_keyword=1)\n"}
    direct = check_job("", "--python", env.folder, "train.py", files=code)
    outcome = check_job(f"source '{env.folder}/bin/activate'\npython train.py\n", files=code)
    assert outcome.ids() == direct.ids()
    assert outcome.json["sections"][0] == direct.json["sections"][0]
    missing = check_job("conda activate elsewhere\npython train.py\n", files=code)
    assert "job.sh:1 chooses cannot be read here" in missing.out


def test_the_location_is_in_every_format(gpuready, tmp_path):
    script = write(tmp_path / "job.sh", MISTAKES["variable"].text)
    assert f"\n  {script}:2\n" in gpuready("check", script).out
    assert "job.sh:2" in gpuready("check", "--markdown", script).out


def test_a_script_is_judged_beside_a_snapshot(gpuready, tmp_path):
    script = write(tmp_path / "job.sh", MISTAKES["no srun"].text)
    outcome = gpuready("check", "--json", "--snapshot", "-", script, stdin=gpuready("snapshot").out)
    assert outcome.finding("launch-mismatch")["location"]["line"] == 6


@pytest.mark.parametrize(
    "flags",
    [
        ["--site=slurm", "--gpus=4"],
        ["--site=slurm", "--gpus=4", "--nodes=2"],
        ["--site=slurm", "--gpus=4", "--nodes=2", "--image=a.sif"],
        ["--site=pbs", "--gpus=1", "--nodes=4"],
        ["--site=pbs", "--gpus=4", "--nodes=2", "--image=a.sif"],
        ["--site=abci3", "--nodes=2", "--account=g"],
        ["--site=miyabi", "--nodes=2", "--account=g"],
        [f"--site={REPOSITORY}/examples/abci2.toml", "--nodes=2", "--account=g"],
    ],
)
def test_emitted_scripts_are_clean(gpuready, check_job, flags):
    emitted = gpuready("emit", "job", "--time=1:00:00", *flags, "--", "train.py")
    outcome = check_job(emitted.out, files={"train.py": ""})
    assert emitted.status == 0 and job_findings(outcome) == []
    assert "torchrun train.py" in json.dumps(outcome.json["sections"])


def test_run_judges_its_command_by_the_live_allocation(gpuready, tmp_path):
    launcher = write(tmp_path / "bin/torchrun", "#!/usr/bin/awk BEGIN{print(42)}\n")
    launcher.chmod(0o755)
    job = {"SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": 2, "SLURM_GPUS_ON_NODE": 4}
    step = {**job, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_NODES": 2, "SLURM_STEP_NUM_TASKS": 2}

    def run(variables):
        options = C10D.replace("$first", "node1").split()[1:]
        return gpuready("run", "--strict", "--", launcher, *options, "-m", "train", **variables)

    assert "only on the first node" in run(job).err
    assert "makes 16 processes" in run({**step, "SLURM_STEP_NUM_TASKS": 8}).err
    assert "launch-mismatch" not in run(step).err


@pytest.mark.parametrize("devices", [None, "0,1,2,3"])
@pytest.mark.parametrize("last_words", ["RuntimeError: CUDA error: invalid device ordinal", "Stopped."])
def test_run_gives_one_finding_for_too_few_gpus(gpuready, tmp_path, last_words, devices):
    launcher = write(tmp_path / "bin/torchrun", f'#!/usr/bin/awk BEGIN{{print("{last_words}");exit(1)}}\n')
    launcher.chmod(0o755)
    command = [launcher, "--nproc-per-node=4", "-m", "train"]
    driver = {"FAKE_NVML": "count=2", "LD_LIBRARY_PATH": f"{FAKES}:{FAKES}/cuda"}
    outcome = gpuready("run", "--json", "--", *command, **driver, CUDA_VISIBLE_DEVICES=devices)
    (finding,) = json.loads(outcome.err)["findings"]
    assert finding["id"] == "launch-mismatch" and "The job then failed" in json.dumps(finding["evidence"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#" * (1 << 20) + "\n", "larger than 1 MiB"),
        ("$(" * 5000, "nested more than"),
        ("a\0b", "not a text file"),
        ("a\n" * 50_001, "more than 50000 commands"),
    ],
    ids=["size", "nesting", "binary", "commands"],
)
def test_a_script_past_a_limit_is_refused(check_job, text, reason):
    outcome = check_job(text)
    assert outcome.status == 2 and reason in outcome.err


@pytest.mark.parametrize(
    "text",
    [
        "f() { f; f; }; f",
        ". ./job.sh; . ./job.sh",
        "bash job.sh",
        "for a in {1..60}; do " * 6 + "x=$x$x.;" + " done;" * 6,
    ],
)
def test_endless_work_is_cut_short(check_job, text):
    assert "too much to be followed" in check_job(text).skipped("script-error")


@pytest.mark.parametrize(
    "line", ["export CXX={tools}/g++", "export PATH={tools}:$PATH", "export CUDA_HOME={tools}/.."]
)
def test_no_program_that_a_script_chooses_is_run(check_job, env, tmp_path, line):
    for name in ("g++", "gcc", "c++", "nvcc"):
        write(tmp_path / "tools/bin" / name, f"#!/bin/sh\ntouch {tmp_path}/ran\n").chmod(0o755)
    script = f"#!/bin/bash\n{line.format(tools=tmp_path / 'tools/bin')}\ntorchrun train.py\n"
    assert check_job(script, "--python", env.folder).json["sections"]
    assert not (tmp_path / "ran").exists()


def test_a_missing_package_counts_only_in_the_jobs_own_environment(check_job, env):
    files = {"train.py": "import absent\nimport absent.part\n"}
    unknown = check_job(slurm(f"module load python\nsrun {C10D} train.py"), files=files)
    assert "requirement-unmet" not in unknown.ids()
    assert any("the job's code imports" in each["reason"] for each in unknown.json["skipped"])
    known = check_job(slurm(f"source {env.folder}/bin/activate\nsrun {C10D} train.py"), files=files)
    assert known.ids("warning").count("requirement-unmet") == 1 and known.status == 0
