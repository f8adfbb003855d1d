import pytest

from support.environments import write
from support.program import REPOSITORY
from support.stand_ins import StandIns, assert_shellcheck_passes

AWKWARD = [
    "a b",
    "it's",
    '"$HOME"',
    "$(touch ran)",
    "`touch ran`",
    "",
    "[1,2]",
    "*",
    "x\n#PBS -q y",
    "{launch}",
    "日本語",
]
ABCI2 = REPOSITORY / "examples/abci2.toml"
# Skips a launcher's own flags, and runs the rest.
PASS_ON = 'while [[ $1 != gpuready && $1 != singularity && $1 != apptainer ]]; do shift; done; exec "$@"'


@pytest.fixture
def job(gpuready):
    def emit(site, *flags, command=("train.py",)):
        return gpuready("emit", "job", "--site", site, "--time=2:00:00", *flags, "--", *command)

    return emit


@pytest.fixture
def cluster(tmp_path):
    tools = StandIns(tmp_path / "tools")
    tools.add("module")
    tools.add("torchrun", "other", then='echo "$PWD $SAVED $MINE"; exit "${STATUS:-0}"')
    tools.add(
        "gpuready", then='if [[ $1 == env ]]; then echo export SAVED=saved; else shift 2; exec "$@"; fi'
    )
    tools.add("srun", "mpirun", "singularity", "apptainer", then=PASS_ON)
    tools.add("scontrol", then="echo node1; echo node2")
    project = write(tmp_path / "my project/nodes", "node1\nnode1\nnode2\n").parent
    tools.variables |= {
        "PBS_O_WORKDIR": str(project),
        "PBS_NODEFILE": f"{project}/nodes",
        "PBS_JOBID": "12.pbs1",
    }
    tools.variables |= {"SLURM_JOB_ID": "12", "SGE_O_WORKDIR": str(project), "JOB_ID": "12"}

    def submit(outcome, **variables):
        assert outcome.status == 0, outcome.err
        script = write(tmp_path / "job.sh", outcome.out)
        assert_shellcheck_passes(script)
        return tools.run(script, **variables)

    tools.submit = submit
    return tools


def directives(outcome):
    return [line.split(" ", 1)[1] for line in outcome.out.split("\n\n")[0].splitlines()[1:]]


def test_abci(job, cluster):
    outcome = job("abci3", "--nodes=2", "--account=gaa50000", "--module=nccl/2.25/2.25.1-1")
    assert directives(outcome) == [
        "-N train",
        "-P gaa50000",
        "-q rt_HF",
        "-l select=2",
        "-l walltime=02:00:00",
        "-j oe",
    ]
    assert "64 points (14,080 JPY)" in outcome.out and "2026-07-05" in outcome.out
    assert cluster.submit(outcome).stdout.endswith("my project saved \n")
    assert cluster.calls("module") == [
        ["purge"],
        ["load", "cuda/12.8/12.8.1"],
        ["load", "nccl/2.25/2.25.1-1", "hpcx/2.20"],
    ]
    (mpirun,), (torchrun,) = cluster.calls("mpirun"), cluster.calls("torchrun")
    assert "ppr:1:node" in mpirun and {"SAVED", "PATH"} <= set(mpirun) and "PBS_JOBID" not in mpirun
    flags = dict(word.split("=") for word in torchrun[:-1])
    assert (flags["--nnodes"], flags["--nproc-per-node"], flags["--rdzv-id"]) == ("2", "8", "12.pbs1")
    assert flags["--rdzv-endpoint"].startswith("node1:2") and torchrun[-1] == "train.py"


def test_the_default_resource_is_the_smallest_that_allows_the_job(job):
    assert "-q rt_HG" in directives(job("abci3")) and "-q rt_HF" in directives(job("abci3", "--gpus=2"))
    assert "-q short-g" in directives(job("miyabi")) and "-q regular-g" in directives(
        job("miyabi", "--nodes=9")
    )


def test_miyabi(job):
    outcome = job("miyabi", "--account=gx00", "--resource=regular-g", "--nodes=4")
    assert {"-W group_list=gx00", "-l select=4:mpiprocs=1"} <= set(directives(outcome))
    assert "8 tokens" in outcome.out and "export TORCH_CUDA_ARCH_LIST=9.0" in outcome.out
    assert outcome.out.index("module purge") < outcome.out.index("module load cuda/12.9")
    nameless = job("miyabi")
    assert "group_list" not in " ".join(directives(nameless)) and "--account" in nameless.err


def test_generic_sites_leave_out_what_was_not_given(job):
    assert directives(job("pbs"))[1] == "-l select=1:ncpus=4:ngpus=1:mpiprocs=1"
    assert "-l select=1:ncpus=8:ngpus=2:mem=64gb:mpiprocs=1" in directives(
        job("pbs", "--gpus=2", "--memory=64")
    )
    plain, full = (
        directives(job("slurm")),
        directives(job("slurm", "--resource=gpu", "--account=lab", "--memory=64")),
    )
    assert set(full) - set(plain) == {"--partition=gpu", "--account=lab", "--mem=64G"}


def test_the_toolkit_follows_the_projects_torch(job, gpuready):
    write(
        gpuready.home / "pyproject.toml", '[project]\nname = "p"\n[tool.gpuready]\ntorch = "2.11.0+cu130"\n'
    )
    assert "module load cuda/13.0/13.0.1\n" in job("abci3").out
    assert "cuda/13" not in job("abci3", "--module=cuda/12.6/12.6.1").out


@pytest.mark.parametrize("site", ["abci3", "miyabi", "slurm", "pbs", ABCI2])
@pytest.mark.parametrize("flags", [["--nodes=1"], ["--nodes=2"], ["--nodes=2", "--image=my $image.sif"]])
def test_arguments_stay_text_and_the_status_is_the_commands(job, cluster, tmp_path, site, flags):
    outcome = job(site, *flags, "--env=MINE=$(touch ran) 'x'", command=["python", "my train.py", *AWKWARD])
    done = cluster.submit(outcome, STATUS=7)
    assert done.returncode == 7 and done.stdout.endswith("$(touch ran) 'x'\n"), done.stderr
    assert cluster.calls("torchrun")[0][-len(AWKWARD) - 1 :] == ["my train.py", *AWKWARD]
    assert cluster.calls("gpuready")[-1][:3] == ["run", "--", "torchrun"] and not list(tmp_path.rglob("ran"))
    assert "\n#PBS -q y" not in outcome.out
    containers = cluster.calls("apptainer") + cluster.calls("singularity")
    assert [("--nv" in call, "my $image.sif" in call) for call in containers] == [(True, True)] * (
        len(flags) - 1
    )


TOKEN = "hf_" + "aB3" * 11


@pytest.mark.parametrize(
    "flags, arguments, secret",
    [
        (["--env=HF_TOKEN=s3cret"], [], "s3cret"),
        (["--env=WANDB_API_KEY=0123abc"], [], "0123abc"),
        (["--env=AWS_SECRET_ACCESS_KEY=wJa/lrX"], [], "wJa/lrX"),
        (["--env=GPUREADY_JOB_KEY=s3cret"], [], "s3cret"),
        (["--env=MINE=" + TOKEN], [], TOKEN),
        (["--env=DB=postgres://me:s3cret@db/runs"], [], "s3cret"),
        (["--secret=HF_TOKEN=" + TOKEN], [], TOKEN),
        ([], ["--api-key", "s3cret"], "s3cret"),
        ([], ["curl", "-u", "me:s3cret"], "s3cret"),
        (["--env=HTTPS_PROXY=me:s3cret@proxy:8080"], [], "s3cret"),
        ([], ["--hub_token=s3cret"], "s3cret"),
        ([], ["logger.password=s3cret"], "s3cret"),
        ([], ["--options", f'{{"auth": "{TOKEN}"}}'], TOKEN),
        ([], ["--data=https://x.test/a?token=s3cret"], "s3cret"),
    ],
)
def test_no_credential_is_written_into_a_script(job, flags, arguments, secret):
    outcome = job("slurm", *flags, command=["train.py", *arguments])
    assert (
        (outcome.status, outcome.out) == (2, "") and "--secret" in outcome.err and secret not in outcome.err
    )


def test_words_that_only_resemble_credentials_are_written(job):
    variables = (
        "TOKENIZERS_PARALLELISM=false MAX_TOKENS=4096 HF_TOKEN_PATH=/a/b HF_HUB_DISABLE_IMPLICIT_TOKEN=1"
    )
    arguments = "--eos-token end --my_token [X] --sort-key length --use_auth_token --out hf_models --url ssh://git@h/r"
    variables += " CACHE_KEY=v2 SSL_KEY=/work/me/k.pem"
    arguments += " --hf_token $HF_TOKEN --model hf_BertForMaskedLM_large --key image --pass 2 --token 4096"
    arguments += (
        " docker://ubuntu:22.04@sha256:abc s3://b/x?partition_key=2024 --revision 0123456789abcdef0123"
    )
    flags = [f"--env={each}" for each in variables.split()]
    assert job("slurm", *flags, command=["train.py", *arguments.split()]).status == 0


def test_a_secret_is_read_when_the_job_starts(job, cluster, tmp_path):
    outcome = job("pbs", "--nodes=2", "--secret=MINE=~/my $token")
    assert cluster.submit(outcome, HOME=str(tmp_path)).returncode == 1 and cluster.calls("torchrun") == []
    write(tmp_path / "my $token", TOKEN + "\n")
    assert cluster.submit(outcome, HOME=str(tmp_path)).stdout.endswith(f" {TOKEN}\n")
    (mpirun,) = cluster.calls("mpirun")
    assert "MINE" in mpirun and TOKEN not in " ".join(mpirun)


def test_a_requeued_job_keeps_its_log(job):
    assert "--open-mode=append" in directives(job("slurm"))


def test_other_commands_run_as_they_are(job, cluster):
    outcome = job("slurm", "--nodes=2", command=["other", "x.py"])
    cluster.submit(outcome)
    assert cluster.calls("other") == [["x.py"]] and cluster.calls("torchrun") == cluster.calls("srun") == []
    assert "first node" in outcome.err


def test_a_failed_preparation_stops_the_job(job, cluster):
    cluster.add("gpuready", then="exit 2")
    assert cluster.submit(job("slurm")).returncode == 2 and cluster.calls("gpuready") == [["env"]]


@pytest.mark.parametrize(
    "site, flags, said",
    [
        ("abci3", ["--resource=rt_HG", "--nodes=2"], "at most 1 node"),
        ("abci3", ["--nodes=129"], "at most 128 nodes"),
        ("abci3", ["--time=168:00:01"], "168 hours"),
        ("abci3", ["--resource=rt_HG", "--gpus=2"], "1 GPU"),
        ("abci3", ["--resource=rt_F"], "rt_HF"),
        ("miyabi", ["--resource=debug-g"], "30 minutes"),
        ("miyabi", ["--nodes=129", "--time=1-01:00:00"], "24 hours"),
        (ABCI2, ["--resource=rt_AF", "--nodes=64", "--time=37:00:00"], "2304 node-hours"),
        ("slurm", ["--time=1:30"], "H:MM:SS"),
        ("slurm", ["--time=1:60:00"], "H:MM:SS"),
        ("slurm", ["--account=a\n#SBATCH --qos=x"], "--account"),
        ("slurm", ["--resource=a b"], "--resource"),
        ("slurm", ["--name=$(id)"], "--name"),
        ("slurm", ["--module=-x"], "--module"),
        ("slurm", ["--env=A;B=1"], "--env"),
        ("slurm", ["--spot"], "--spot is not for `emit job`"),
        ("gcp", [], "emit terraform"),
    ],
)
def test_refusals(job, site, flags, said):
    outcome = job(site, *flags)
    assert (outcome.status, outcome.out) == (2, "") and said in outcome.err


def test_the_limit_itself_is_allowed(job):
    assert job("abci3", "--nodes=128", "--time=168:00:00").status == 0
    assert job("miyabi", "--resource=debug-g", "--time=0:30:00").status == 0


def test_what_mpirun_would_take_is_refused(job):
    assert "mpirun" in job("abci3", "--nodes=2", command=["t.py", "--sep", ":"]).err
    assert job("slurm", "--nodes=2", command=["t.py", "--sep", ":"]).status == 0


def test_the_threads_that_pbs_grants_are_shared_among_the_gpus(job, cluster):
    cluster.add("torchrun", then='echo "$OMP_NUM_THREADS"')
    for flags, threads in [((), "8"), (("--env=OMP_NUM_THREADS=2",), "2")]:
        script = job("pbs", "--gpus=4", "--cpus=32", *flags)
        assert cluster.submit(script, OMP_NUM_THREADS="32").stdout == threads + "\n"
