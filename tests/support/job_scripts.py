"""Job scripts with one known mistake each, healthy ones that resemble them, and programs for bash."""

import json
from dataclasses import dataclass, field


def slurm(body, nodes=2, tasks="--ntasks-per-node=1", gpus="--gpus-per-node=4"):
    """The body starts on line 6."""
    return f"#!/bin/bash\n#SBATCH --nodes={nodes}\n#SBATCH {tasks}\n#SBATCH {gpus}\n{FIRST}\n{body}\n"


def directive(*lines):
    """The directives start on line 2."""
    return "\n".join(["#!/bin/bash", *(f"#SBATCH {line}" for line in lines), "true", ""])


def pbs(body, select="2:ngpus=4:mpiprocs=1"):
    """The body starts on line 3."""
    return f"#!/bin/bash\n#PBS -l select={select}\n{body}\n"


def deepspeed(**settings):
    settings.setdefault("train_batch_size", "auto")
    return {"ds.json": json.dumps(settings, indent=1)}


FIRST = 'first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)'
C10D = "torchrun --nnodes 2 --nproc-per-node 4 --rdzv-backend c10d --rdzv-endpoint $first:29500"
STATIC = "torchrun --nnodes 2 --nproc-per-node 4 --master-addr $first"
ALONE = "torchrun --standalone --nproc-per-node 4"
TRAINER = f"{ALONE} train.py --deepspeed ds.json --output_dir out"
MEGATRON = f"{ALONE} pretrain.py --micro-batch-size 2 --tensor-model-parallel-size"
ACCELERATE = "distributed_type: MULTI_GPU\nnum_machines: 1\nnum_processes: 4\n"
DISTRIBUTED = {"train.py": "dist.init_process_group('nccl')\nrank = os.environ['SLURM_LOCALID']\n"}


@dataclass
class Mistake:
    text: str
    place: int | str  # a line of job.sh, or FILE:LINE
    words: str
    cause: str = "launch-mismatch"
    severity: str = "error"
    files: dict = field(default_factory=dict)


def shell_slip(text, place, words, **more):
    return Mistake(text, place, words, "script-error", **more)


def conflict(body, files, place, words, **more):
    return Mistake(slurm(body, nodes=1), place, words, "config-conflict", files=files, **more)


# sbatch itself refuses each of these.
REFUSED = {
    "variable": shell_slip(directive("--nodes=$N"), 2, "does not replace variables"),
    "misspelt option": shell_slip(directive("--ntask-per-node=1"), 2, "--ntasks-per-node"),
    "underscores": shell_slip(directive("--cpus_per_task=1"), 2, "--cpus-per-task"),
    "ambiguous option": shell_slip(directive("--gpu=1"), 2, "no option --gpu"),
    "one dash": shell_slip(directive("-nodes=2"), 2, "--nodes"),
    "typographic dash": shell_slip(directive("\u2013nodes=2"), 2, "plain hyphens"),
    "spaces": shell_slip(directive("--nodes = 2"), 2, "no space around ="),
    "stray word": shell_slip(directive("--job-name=my job"), 2, "`job`"),
    "time": shell_slip(directive("--time=2h"), 2, "2:30:00"),
    "memory": shell_slip(directive("--mem=1.5G"), 2, "64G"),
    "gres": shell_slip(directive("--gres=4"), 2, "gpu:4"),
    "count before the type": shell_slip(directive("--gres=gpu:4:a100"), 2, "gpu:4"),
    "mail type": shell_slip(directive("--mail-type=FINISH"), 2, "BEGIN, END", severity="warning"),
    "array": shell_slip(directive("--array=1..4"), 2, "0-9"),
    "value for a flag": shell_slip(directive("--hold=1"), 2, "takes no value"),
    "two kinds of memory": shell_slip(directive("--mem=4G", "--mem-per-cpu=1G"), 3, "together with"),
    "two kinds of CPUs": shell_slip(directive("--gpus=1", "-c 2", "--cpus-per-gpu=2"), 4, "together with"),
    "CRLF": shell_slip(directive("--nodes=1").replace("\n", "\r\n"), 1, "Windows line endings"),
    "BOM": shell_slip("\ufeff" + directive("--nodes=1"), 1, "byte-order mark"),
    "no shebang": shell_slip("\n" + directive("--nodes=1"), 1, "#!"),
    "too many tasks": Mistake(directive("-N 2", "-n 16", "--ntasks-per-node=4"), 3, "only 8"),
    "fewer GPUs than nodes": Mistake(directive("-N 2", "--gpus=1"), 3, "whole job's GPUs"),
    "two counts of GPUs": Mistake(directive("-N 2", "--gpus=4", "--gpus-per-node=4"), 3, "add up to 8"),
    "GPUs for each task": Mistake(
        directive("--ntasks-per-node=4", "--gres=gpu:4", "--gpus-per-task=2"), 4, "need 8 GPUs"
    ),
}
# sbatch takes these, and ignores the second node.
IGNORED = {
    "late": shell_slip("#!/bin/bash\nset -e\n#SBATCH --nodes=2\n", 3, "first command"),
    "indented": shell_slip("#!/bin/bash\n  #SBATCH --nodes=2\ntrue\n", 2, "spaces before it"),
    "misspelt prefix": shell_slip(
        directive("-t 5").replace("true", "#SBTACH -N 2"), 3, "does not start with #SBATCH"
    ),
    "fewer tasks than nodes": Mistake(directive("-N 2", "-n 1"), 3, "only 1 of the 2", severity="warning"),
}
# These jobs start, and fail at their last line.
FAILING = {
    "assignment after srun": shell_slip(slurm("srun A=1 true"), 6, "assignment to A"),
    "builtin after srun": shell_slip(slurm("srun source env.sh"), 6, "only inside a shell"),
    "quoted command": shell_slip(slurm('run="python train.py"; srun "$run"'), 6, "one word"),
    "srun's option": shell_slip(slurm("srun --kill-on-bad-exits=1 true"), 6, "--kill-on-bad-exit"),
    "step with more nodes": Mistake(slurm("srun -N 3 -n 3 true"), 6, "only 2"),
    "step with more GPUs": Mistake(slurm("srun --gres=gpu:8 true", gpus="--gres=gpu:4"), 6, "only 4"),
    "syntax": shell_slip(slurm("if true; then\n  true"), 6, "has no `fi`"),
    "spaced assignment": shell_slip(slurm("GPUS = 4"), 6, "does not set GPUS"),
}
MISTAKES = {
    **REFUSED,
    **IGNORED,
    **FAILING,
    "no srun": Mistake(slurm(f"{C10D} train.py"), 6, "only on the first node"),
    "too few nodes": Mistake(slurm(f"srun {C10D} train.py", nodes=1), 6, "has only 1"),
    "too many nodes": Mistake(slurm(f"srun {C10D} train.py", nodes=3), 6, "at most 2"),
    "launcher for each GPU": Mistake(
        slurm(f"srun {C10D} train.py", tasks="--ntasks-per-node=4"), 6, "makes 16 processes"
    ),
    "too few GPUs": Mistake(slurm(f"srun {C10D} train.py", gpus="--gres=gpu:a100:2"), 6, "for them is 2"),
    "hidden GPUs": Mistake(f"CUDA_VISIBLE_DEVICES=0,1 {ALONE} train.py", 1, "for them is 2"),
    "more than the target has": Mistake("torchrun --nproc_per_node=16 train.py", 1, "for them is 8"),
    "through wrappers": Mistake(
        slurm(f"srun apptainer exec --nv a.sif env A=1 uv run gpuready run -- {C10D} t.py", gpus="--gpus=4"),
        6,
        "for them is 2",
    ),
    "in a called script": Mistake(
        slurm("export first; srun bash node.sh 8"),
        "node.sh:2",
        "starts 8 processes",
        files={
            "node.sh": "launch() {\n python -m torch.distributed.run --nproc_per_node $1 t.py; }\nlaunch $1"
        },
    ),
    "in a submitted here-document": Mistake(
        f"sbatch --gres=gpu:2 <<'E'\n#!/bin/bash\n#SBATCH -N 1\n{ALONE} train.py\nE\n", 4, "for them is 2"
    ),
    "only by a default": Mistake(
        slurm("torchrun --nproc-per-node ${GPUS:-8} train.py", nodes=1), 6, "$GPUS", severity="warning"
    ),
    "only under a condition": Mistake(
        slurm("if [ -f x ]; then torchrun --nproc-per-node 8 t.py; fi", nodes=1),
        6,
        "under a condition",
        severity="warning",
    ),
    "standalone": Mistake(slurm(f"srun {ALONE} --nnodes 2 train.py"), 6, "--standalone"),
    "independent copies": Mistake(slurm(f"srun {ALONE} train.py"), 6, "trains alone", severity="warning"),
    "idle nodes": Mistake(slurm(f"{ALONE} train.py"), 6, "only on the first", severity="warning"),
    "idle GPUs": Mistake(slurm("torchrun train.py", nodes=1), 6, "1 of the 4", severity="warning"),
    "early rank": shell_slip(slurm(f"srun {STATIC} --node-rank $SLURM_NODEID t.py"), 6, "replaced once"),
    "no rank": Mistake(slurm(f"srun {STATIC} train.py"), 6, "same rank"),
    "localhost": Mistake(slurm(f"first=localhost; srun {C10D} train.py"), 6, "on itself"),
    "own host": Mistake(slurm(f"srun bash -c 'first=$(hostname); {C10D} train.py'"), 6, "on itself"),
    "node list": Mistake(slurm(f"first=$SLURM_NODELIST; srun {C10D} train.py"), 6, "list of all nodes"),
    "unexported address": Mistake(slurm(f"srun bash -c '{C10D} train.py'"), 6, "without `export`"),
    "random id": Mistake(slurm(f"export first; srun bash -c '{C10D} --rdzv-id $RANDOM t.py'"), 6, "random"),
    "Slurm's unset variable": shell_slip(
        slurm("torchrun --nproc-per-node=$SLURM_GPUS_PER_NODE t.py", 1, gpus="--gres=gpu:4"), 6, "is not set"
    ),
    "Slurm's misspelt variable": shell_slip(
        slurm(f"export first; srun bash -c '{STATIC} --node-rank $SLURM_NODE_ID t.py'"), 6, "$SLURM_NODEID"
    ),
    "launcher's option": shell_slip("torchrun --nprocs_per_node 4 train.py", 1, "--nproc_per_node"),
    "python twice": shell_slip(f"{ALONE} python train.py", 1, "Remove `python`"),
    "unquoted bash -c": shell_slip(slurm(f'run="{C10D} t.py"; srun bash -c $run'), 6, "no script"),
    "lost backslash": shell_slip(f"{ALONE} train.py \\\n --a 1\n --b 2\n", 3, "takes --b for a command"),
    "nothing waits": shell_slip(slurm(f"srun {C10D} train.py &\necho started"), 6, "nothing waits"),
    "hosts in one element": shell_slip(
        slurm('all=("$(scontrol show hostnames)")\necho "${all[1]}"'), 7, "one element"
    ),
    "unexported setting": shell_slip(f"NCCL_DEBUG=INFO\n{ALONE} t.py", 1, "`export`", severity="warning"),
    "one GPU for each task": Mistake(
        slurm("srun python train.py", 1, "--ntasks-per-node=4", "--gpus-per-task=1"),
        6,
        "--gpus-per-node=4",
        severity="warning",
        files=DISTRIBUTED,
    ),
    "more tasks than GPUs": Mistake(
        slurm("srun python train.py", 1, "--ntasks=8"), 6, "8 copies", files=DISTRIBUTED
    ),
    "early RANK": shell_slip(
        slurm("export RANK=$SLURM_PROCID; srun python t.py"), 6, "own rank", severity="warning"
    ),
    "wrong WORLD_SIZE": Mistake(
        slurm("WORLD_SIZE=2 srun python t.py", 1, "--ntasks=4"), 6, "starts 4", severity="warning"
    ),
    "no GPUs": Mistake(slurm(f"{ALONE} t.py", 1, gpus="--time=5"), 6, "asks for GPUs", severity="warning"),
    "behind a site's wrapper": Mistake(slurm(f'srun site_tool bash -c "{STATIC} t.py"'), 6, "same rank"),
    "space after a backslash": shell_slip(f"{ALONE} \\\n t.py \\ \n", 2, "space follows", severity="warning"),
    "accelerate's processes": Mistake(
        slurm("accelerate launch --config_file a.yaml train.py", 1, gpus="--gpus=2"),
        6,
        "a.yaml:3",
        files={"a.yaml": ACCELERATE},
    ),
    "deepspeed without hosts": Mistake(slurm("deepspeed --num_nodes 2 train.py"), 6, "--hostfile"),
    "deepspeed under srun": Mistake(slurm("srun deepspeed --hostfile h train.py"), 6, "2 copies"),
    "PBS variable": shell_slip(pbs("true", select="$N"), 2, "does not replace variables"),
    "PBS without mpirun": Mistake(pbs(f"first=$(hostname); {C10D} /t.py"), 3, "Put mpirun"),
    "PBS at home": shell_slip(pbs(f"{ALONE} train.py", "1:ngpus=4"), 3, "PBS_O_WORKDIR", severity="warning"),
    "Grid Engine's GPUs": Mistake("#$ -l rt_F=1\n#$ -cwd\ntorchrun --nproc_per_node 8 t.py", 3, "is 4"),
    "both precisions": conflict(
        TRAINER, deepspeed(fp16={"enabled": True}, bf16={"enabled": True}), "ds.json:6", "both enabled"
    ),
    "Trainer's precision": conflict(
        f"{TRAINER} --bf16", deepspeed(fp16={"enabled": True}), "ds.json:3", '\\"auto\\"'
    ),
    "Trainer's learning rate": conflict(
        f"{TRAINER} --learning_rate 2e-5", deepspeed(optimizer={"params": {"lr": 1e-5}}), "ds.json:4", "2e-5"
    ),
    "batch": conflict(
        TRAINER, deepspeed(train_batch_size=12, train_micro_batch_size_per_gpu=2), "ds.json:2", "2 x 4"
    ),
    "config that the script writes": conflict(
        f'n=6\ncat > ds.json <<E\n{{"seed": $SEED,\n "train_batch_size": $n}}\nE\n{TRAINER}',
        {},
        9,
        "is 6, which is no multiple of 4",
    ),
    "misspelt ZeRO key": conflict(TRAINER, deepspeed(zero_optimization={"stages": 2}), "ds.json:3", "stage"),
    "accelerate's key": conflict(
        "accelerate launch --config_file a.yaml train.py",
        {"a.yaml": ACCELERATE + "mixed_precison: bf16\n"},
        "a.yaml:4",
        "mixed_precision",
    ),
    "model split": conflict(f"{MEGATRON} 8", {}, 6, "takes 8 GPUs"),
    "global batch": conflict(f"{MEGATRON} 2 --global-batch-size 6", {}, 6, "multiple of 4"),
    "several late directives": shell_slip(
        "#!/bin/bash\nset -e\n#SBATCH -J a\n#SBATCH -N 2\n#SBATCH --export=A=1",
        3,
        'ignored: -J -N 2 --export"',
    ),
    "unexported command": shell_slip(slurm(f"run=\"{C10D} t.py\"; srun bash -c '$run'"), 6, "not exported"),
    "spaced small name": shell_slip('config = "a"', 1, "does not set config"),
    "space after =": shell_slip("GPUS= 4", 1, "space after ="),
    "dollar in an assignment": shell_slip("$GPUS=4", 1, "without the $"),
    "misspelt variable": shell_slip("RATE=1\npython t.py --lr $RAET", 2, "$RATE", severity="warning"),
    "variable set too late": shell_slip("python t.py $RATE\nRATE=1", 1, "job.sh:2", severity="warning"),
    "Slurm's variable in PBS": shell_slip(pbs("cd $SLURM_SUBMIT_DIR"), 3, "another", severity="warning"),
    "array without @": shell_slip("a=(--b 1)\npython t.py $a", 2, "${a[@]}", severity="warning"),
    "tasks in Slurm's short form": shell_slip(slurm("mpirun -N $SLURM_TASKS_PER_NODE a"), 6, "1(x2)"),
    "minutes for hours": shell_slip(directive("--time=48:00"), 2, "48 minutes", severity="warning"),
    "GPUs outside select": shell_slip(pbs("true", "2,ngpus=4"), 2, "outside the select"),
    "misspelt resource": shell_slip(pbs("true", "2:ngpu=4"), 2, "ngpus", severity="warning"),
    "port": Mistake(slurm("MASTER_PORT=128020 srun python t.py"), 6, "65535", severity="warning"),
    "unknown nodes without mpirun": Mistake(
        pbs("a=$(ssh b hostname -i); torchrun --nnodes $N /t.py"), 3, "only on the first", severity="warning"
    ),
    "mpirun's nodes": Mistake(pbs("mpirun -np 12 -npernode 4 python /t.py"), 3, "needs 3 nodes"),
    "mpirun's processes": Mistake(pbs("mpirun -np 16 python /t.py"), 3, "8 copies", severity="warning"),
    "hostfile": Mistake(pbs("deepspeed --hostfile $PBS_NODEFILE /t.py", "2:mpiprocs=1"), 3, "without slots"),
    "Lightning's devices": Mistake(
        slurm("srun python t.py trainer.devices=4"), 6, "each of its 4 devices", severity="warning"
    ),
    "config in an absent folder": conflict(
        f"cd /absent/project; {TRAINER} --bf16",
        deepspeed(fp16={"enabled": True}),
        "ds.json:3",
        "the same files",
        severity="warning",
    ),
    "trailing comma": conflict(TRAINER, {"ds.json": '{"a": 1,\n}'}, "ds.json:2", "a comma stands before"),
    "batch of an unknown launch": conflict(
        "mpirun -np $N python t.py --micro-batch-size 1 --tensor-model-parallel-size 2 --global-batch-size 3",
        {},
        6,
        "one process on each",
        severity="warning",
    ),
    "test without spaces": shell_slip("n=4; [$n -gt 1]", 1, "bracket", severity="warning"),
    "activate as a program": shell_slip("venv/bin/activate", 1, "`source`"),
    "swallowed command": shell_slip("python t.py \\\necho done", 1, "an argument", severity="warning"),
    "GPU without a count": Mistake(slurm(f"{ALONE} t.py", 1, gpus="--gres=gpu:a100"), 6, "for them is 1"),
    "Trainer's betas": conflict(
        f"{TRAINER} --adam_beta2 0.95",
        deepspeed(train_batch_size="auto", optimizer={"params": {"betas": [0.9, 0.999]}}),
        "ds.json:5",
        "Set optimizer.params.betas to",
    ),
    "heads": conflict(f"{MEGATRON} 4 --num-attention-heads 6", {}, 6, "multiple of", severity="warning"),
    "ZeRO with a pipeline": conflict(
        f"{MEGATRON} 1 --pipeline-model-parallel-size 2 --deepspeed_config ds.json",
        deepspeed(zero_optimization={"stage": 2}, train_batch_size=4),
        "ds.json:3",
        "pipeline parallelism",
    ),
}

HEALTHY = {
    "an array joined into its first element": slurm(
        f'ARGS=(--a 1 --b 2)\nARGS="${{ARGS[@]}} --c 3"\nsrun {C10D} train.py $ARGS'
    ),
    "a variable of a plug-in": slurm(f"srun {C10D} train.py --image $SLURM_SPANK_SHIFTER_IMAGE"),
    "c10d": slurm(f"srun {C10D} train.py"),
    "early rank with c10d": slurm(f"srun {C10D} --node-rank $SLURM_PROCID train.py"),
    "escaped rank": slurm(f'srun bash -c "{STATIC} --node-rank \\$SLURM_NODEID train.py"'),
    "a step for each node": slurm(
        f"i=0; for h in $(scontrol show hostnames); do\nsrun -N1 -n1 -w $h {STATIC} --node-rank $i t.py &\n"
        "((i++)); done; wait"
    ),
    "ssh to the second node": slurm(f"ssh other {STATIC} --node-rank 1 /t.py &\n{STATIC} --node-rank 0 t.py"),
    "all GPUs for one task": slurm(f"srun {C10D} train.py", tasks="--ntasks=2", gpus="--gpus-per-task=4"),
    "nodes from the command line": directive("--gpus-per-node=4 # sbatch -N 2")
    + f"{FIRST}; srun {C10D} t.py",
    "unknown starter": slurm(f"$STARTER {C10D} train.py"),
    "unknown options": slurm('srun torchrun "${OPTIONS[@]}" train.py'),
    "branch on the nodes": slurm(
        f"if ((SLURM_NNODES > 1)); then srun {C10D} train.py; else torchrun --nproc-per-node 99 train.py; fi"
    ),
    "polling in place of wait": slurm(f"srun {C10D} t.py &\nwhile ! test -f done; do sleep 9; done"),
    "notes after exit": f"{ALONE} t.py | tr -d ' '\nexit\nit's (not) shell\n",
    "a step for each unknown host": slurm(f"for h in $HOSTS; do srun -N1 -n1 -w $h {C10D} t.py & done; wait"),
    "srun's defaults replaced": slurm(
        f"export SLURM_NTASKS=2 SLURM_NTASKS_PER_NODE=1; srun {C10D} t.py", tasks="--ntasks=8"
    ),
    "env with = in a value": slurm(f"srun env NCCL_IB_HCA==mlx5 {C10D} t.py"),
    "after exit": slurm(f"srun {C10D} train.py\nexit\n--old-option 1"),
    "started by hand on each node": "torchrun --nnodes 2 --node_rank $1 --master_addr $2 train.py",
    "placeholders": directive("--nodes=<number of nodes>", "--account=<yours>", "--time={{ time }}"),
    "placeholder in a command": f"DATA=<path to data>\n{ALONE} train.py $DATA",
    "disabled directives": "#!/bin/bash\n#SBATCH -N 1\n##SBATCH -N $N\n# SBATCH -N 2\ntrue\n",
    "directives as text": directive("-N 1") + "cat > next.sh <<E\n#SBATCH --nodes=$N\nE\n",
    "abbreviations": directive("--part=all -N1 --time 1-2 --mem=4gb # a comment", "--job-name='a b'"),
    "deepspeed over ssh": slurm("deepspeed --hostfile hosts --num_nodes 2 --num_gpus 4 train.py"),
    "PBS with mpirun": pbs(
        f"cd $PBS_O_WORKDIR; first=$(head -1 $PBS_NODEFILE)\nmpirun -np 2 --map-by ppr:1:node {C10D} train.py"
    ),
    "empty variable for one command": "CUDA_VISIBLE_DEVICES= python t.py; IFS= read; echo = 1",
    "similar names": "TP_SIZE=1; OUT_DIR=$OUTDIR; python t.py $TP_SIZE $PP_SIZE",
    "either scheduler": pbs('id=${SLURM_JOB_ID:-$PBS_JOBID}; [ -n "$SLURM_NNODES" ] && echo $SLURM_NNODES'),
    "hostfile with slots": slurm(
        'for h in $(scontrol show hostnames); do echo "$h slots=4"; done > hosts\ndeepspeed -H hosts t.py'
    ),
    "Grid Engine's late directive": "#$ -cwd\ntrue\n#$ -o $HOME/log.$JOB_ID\n",
}

# Each leaves a value in $r.
SHELL_PROGRAMS = [
    'a="x  y"; b=\'$a\'; r="$a|$b|\\$a|\\q"$a',
    "a=(1 '2 3' 4); a+=(5); a[1]=z; r=\"${#a[@]} ${a[1]} ${a[-1]} ${a[*]:1:2} $a\"",
    'f() { r="$r[$#:$1:${2:-none}]"; }; r=; a="p q"; e=; f $a; f "$a"; f $e; f "$e" x; f a{b,c}',
    'p=/a/b/c.tar.gz; r="${p##*/} ${p%.*} ${p%%.*} ${p#*/} ${p/a/X} ${p//a/X} ${p:3:3} ${#p} ${p^^}"',
    'unset u; e=; r="${u-a}.${e-b}.${e:-c}.${u:+d}.${e+f}.${u:=g}.$u"',
    'n=3; ((n *= 2, n++)); r="$((n + 2 * 3 ** 2)) $((7 / 2)) $((-7 % 3)) $((n > 5 ? 010 : 0x10)) $[n-1]"',
    "r=; for i in 1 2 3 4; do [ $i = 2 ] && continue; [[ $i -gt 3 ]] && break; r+=$i; done",
    "r=; for ((i = 0; i < 3; i++)); do r=$r$i; done; while ((i > 0)); do r+=-; i=$((i - 1)); done",
    'r=; until [ "$r" = yy ]; do r+=y; done; for i in {3..1} $(seq 2); do r+=$i; done',
    "m=a100; case $m in v*|p*) r=old ;; [ah]100) r=new ;; *) r=other ;; esac",
    "if [[ abc == a* && ! -z x ]]; then r=1; elif true; then r=2; fi; [ 1 -lt 0 -o a != a ] || r+=3",
    'f() { local x=in; y=set; return; y=late; }; x=out; f; (x=sub); r="$x $y"',
    "x=1; r=$(cat <<E\n$x \\$x \"q\"\nE\n)$(cat <<-'E'\n\t$x\n\tE\n)",
    "r=\"$(printf '%s,' a b)`echo \"c  d\"` $(echo a b c | wc -w) $(printf 'x\\ny\\n' | tail -n 1)\"",
    "export e=1; n=2; r=$(t=3 bash -c 'echo \"$e.$n.$t.$0.$1\"' zero one)",
    'set -- a "b c" d; shift; r="$#:$1"; for w in "$@"; do r+="<$w>"; done',
    "IFS=, read -ra a <<< '0,1,2'; mapfile -t m < <(seq 4); r=\"${#a[@]} ${a[2]} ${m[3]}\"",
    "c='r=$((1 + 2))'; eval \"$c\"; name=r; r=${!name}$(expr 2 \\* 4)",
    'r=":$(dirname /a/b/c) $(basename /a/b.py) $(cd /usr/bin/.. && pwd)" # comment',
    "a=(x y); r=$(IFS=,; echo \"${a[*]}\")\\\n$(echo 0,1,2 | awk -F, '{print NF}')",
    "r=$(echo '8(x4)' | cut -d '(' -f 1)$(echo a:b | cut -d: -f2)$(echo c | cut -d: -f2)",
    "set -- --n 4 --x; while [[ $# -gt 0 ]]; do case $1 in --n) r=$2; shift 2 ;; *) shift ;; esac; done",
]
