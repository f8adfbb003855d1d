"""With those of job_scripts.py, one mistake for each rule of src/jobs/rules, and healthy twins."""

from support import job_scripts
from support.job_scripts import (
    ACCELERATE,
    ALONE,
    C10D,
    MEGATRON,
    STATIC,
    TRAINER,
    Mistake,
    conflict,
    deepspeed,
    directive,
    pbs,
    shell_slip,
    slurm,
)

FOUR = "--ntasks-per-node=4"
MEET = "export MASTER_ADDR=$first MASTER_PORT=29500"
BY_TORCHRUN = {"train.py": "dist.init_process_group('nccl')\ngpu = os.environ['LOCAL_RANK']\n"}
LAUNCH = "accelerate launch --config_file a.yaml train.py"
USES_TRAINER = f"{ALONE} train.py --per_device_train_batch_size 1 --save_strategy"
WITH_DEEPSPEED = ACCELERATE.replace("MULTI_GPU", "DEEPSPEED") + "deepspeed_config:\n"
WITH_FSDP = ACCELERATE.replace("MULTI_GPU", "FSDP") + "fsdp_config:\n"
WITH_FILE = WITH_DEEPSPEED + "  deepspeed_config_file: ds.json\n"
AT_PORT = C10D.removesuffix("29500")
HOSTS = "$(scontrol show hostnames)"
RANKED = f"{STATIC} --node-rank $i train.py"


def warning(text, place, words, cause="launch-mismatch", **files):
    return Mistake(text, place, words, cause, "warning", **files)


def doubtful_slip(text, place, words, **files):
    return warning(text, place, words, "script-error", **files)


def doubtful_conflict(body, files, place, words):
    return conflict(body, files, place, words, severity="warning")


def zero(stage, **settings):
    return deepspeed(zero_optimization={"stage": stage, **settings})


def each_host(command, end="& i=$((i + 1))", hosts=HOSTS, before=""):
    """The loop is on line 6."""
    return slurm(f"{before}i=0; for h in {hosts}; do {command} {end}; done; wait")


def in_tasks(assignments):
    return slurm(f"{MEET}; srun bash -c '{assignments} python train.py'", tasks=FOUR)


DIRECTIVES = {
    "shebang without a slash": shell_slip(directive("-N 1").replace("/bin", "bin"), 1, "first slash"),
    "disabled GPUs": doubtful_slip(f"#!/bin/bash\n#SBATCH -N 1\n# SBATCH -G 4\n{ALONE} t.py", 3, "a comment"),
    "variable in a name": doubtful_slip(directive("--job-name=$NAME"), 2, "literally"),
    "home sign": doubtful_slip(directive("--output=~/log"), 2, "named ~"),
    "node too small": warning(directive("--gpus-per-node=16"), 2, "has only 8"),
    "gres against GPUs": warning(directive("--gres=gpu:2", "--gpus-per-node=4"), 3, "different numbers"),
    "GPUs against tasks": Mistake(
        directive("-n 2", "--ntasks-per-node=1", "--gpus=2", "--gpus-per-node=2"), 4, "add up to 4"
    ),
    "repeated": doubtful_slip(directive("-N 2", "-N 1"), 3, "the later one"),
    "memory without a unit": doubtful_slip(directive("--mem=64") + "python t.py", 2, "--mem=64G"),
    "unknown option": doubtful_slip(directive("--framework=torch"), 2, "unless a plugin"),
    "placeholder in an option": doubtful_slip("torchrun --nproc_per_node GPUS t.py", 1, "placeholder"),
    "Slurm's line in PBS": doubtful_slip(pbs("#PBS -N a\n#SBATCH -t 5"), 4, "qsub ignores it"),
    "PBS time": shell_slip(pbs("#PBS -l walltime=2h"), 3, "refuses this time"),
    "time in select": shell_slip(pbs("true", "1:walltime=60"), 2, "inside the select"),
    "space in select": shell_slip(pbs("true", "1: ngpus=4"), 2, "a space in it"),
    "PBS's misspelt variable": doubtful_slip(pbs("cd $PBS_WORKDIR"), 3, "$PBS_O_WORKDIR"),
    "Grid Engine at home": doubtful_slip(f"#$ -l rt_F=1\n{ALONE} a.py\n{ALONE} b.py", 2, "-cwd"),
    "part of a node": Mistake(f"#$ -l node_h=1\n#$ -cwd\n{ALONE} t.py", 3, "for them is 2"),
    "queue of one GPU": Mistake(pbs(f"#PBS -q rt_HG\n{ALONE} /t.py", "1"), 4, "for them is 1"),
}

SHELL = {
    "unquoted arguments": shell_slip("ARGS=--lr 1", 1, "in quotes"),
    "full-width space": shell_slip("torchrun\u3000--nproc_per_node 4 t.py", 1, "full-width"),
    "no-break space in a directive": shell_slip(directive("\u00a0-N 2"), 2, "no-break space"),
    "sourced CRLF": doubtful_slip(". ./env.sh", 1, "env.sh has Windows", files={"env.sh": "A=1\r\n"}),
    "open here-document": doubtful_slip("cat <<E\ntext\n E\n", 1, "never ends"),
    "no launch": shell_slip("accelerate train.py", 1, "`accelerate launch`"),
    "sourced beside $0": doubtful_slip(slurm('. "$(dirname "$0")/env.sh"'), 6, "env.sh is not beside"),
    "script beside $0": doubtful_slip(slurm('srun python "$(dirname "$0")/t.py"'), 6, "t.py is not beside"),
    "own guard": doubtful_slip(
        slurm(f"n=$((8 / 16))\nif ((n < 1)); then\nexit 1; fi; srun {C10D} t.py"), 8, "stops itself"
    ),
    "after a usage guard": Mistake(
        slurm(f'a=${{1:-}}; [ -z "$a" ] && exit 1\n{C10D} t.py $a'), 7, "only on the first node"
    ),
    "only a plain script waits": doubtful_slip(slurm(f"srun {C10D} t.py &\npython plot.py"), 6, "waits"),
    "assignment for a script": shell_slip(f"{ALONE} A=1 t.py", 1, "assignment to A"),
    "option after the script": doubtful_slip("torchrun t.py --nproc_per_node 4", 1, "goes to the script"),
    "file after -m": shell_slip(f"{ALONE} -m t.py", 1, "name of a module"),
    "python before torchrun": shell_slip("python torchrun t.py", 1, "command of its own"),
    "single quotes": doubtful_slip("RATE=1; python t.py '$RATE'", 1, "the text $RATE"),
    "typographic argument": doubtful_slip("python t.py \u2013lr 1", 1, "typographic"),
    "unexported argument": doubtful_slip("a=1; bash -c 'python t.py $a'", 1, "empty here"),
    "address never set": doubtful_slip(
        slurm(f"srun {C10D} t.py".replace("$first", "$MASTER_ADDR")), 6, "has not set"
    ),
    "misspelt file": doubtful_slip("python trian.py", 1, "has train.py", files={"train.py": ""}),
    "missing config": doubtful_slip(slurm(TRAINER, 1), 6, "ds.json was not", files={"train.py": ""}),
    "space after a backslash in the launcher": shell_slip(
        slurm("srun torchrun --nnodes 2 \\ \n --nproc-per-node 4 t.py"), 7, "for a command of its own"
    ),
}

STEPS = {
    "srun alone": doubtful_slip(slurm("srun --label\ntrue"), 6, "no command"),
    "comment after a container": doubtful_slip("apptainer exec --nv \\\n # b\n a.sif true", 1, "no command"),
    "container without GPUs": warning(f"apptainer exec a.sif {ALONE} t.py", 1, "--nv"),
    "step with more CPUs": warning(slurm("srun -c 4 true", gpus="-c 2"), 6, "8 CPUs in all"),
    "export without ALL": doubtful_slip(slurm("export A=1; srun --export=B=2 true"), 6, "Without ALL"),
    "more than the slots": warning(slurm("mpirun -np 4 -x PATH true"), 6, "Open MPI refuses"),
    "address without -x": warning(
        pbs("export MASTER_ADDR=$(hostname); mpirun -np 8 -npernode 4 -x PATH python /t.py", "2:mpiprocs=4"),
        3,
        "no -x",
    ),
    "srun in PBS": warning(pbs("srun true"), 3, "belongs to Slurm"),
    "Horovod": warning(slurm("horovodrun -np 8 python t.py", 1), 6, "horovodrun starts 8"),
    "no tasks for SLURM_NTASKS": doubtful_slip(
        slurm(f"srun {C10D} t.py".replace("--nnodes 2", "--nnodes=$SLURM_NTASKS"), tasks="-t 5"), 6, "not set"
    ),
}

LAUNCHERS = {
    "multi_gpu for one": Mistake("accelerate launch --multi_gpu --num_processes 1 t.py", 1, "only one"),
    "two ways to choose GPUs": Mistake("deepspeed --num_gpus 2 --include a:0,1 t.py", 1, "together with"),
    "no directive for nodes": warning(
        directive("--gpus-per-node=4") + f"first=$(hostname); srun {C10D} t.py", 4, "asks for more than one"
    ),
    "few tasks": Mistake(slurm(f"srun -n 1 {C10D} t.py"), 6, "starts only 1"),
    "few nodes in a step": warning(slurm(f"srun -N 1 -n 1 {ALONE} t.py"), 6, "uses only 1 of them"),
    "accelerate with pdsh under srun": warning(
        slurm("srun accelerate launch --use_deepspeed --num_machines 2 --num_processes 8 t.py"), 6, "standard"
    ),
    "accelerate's total": Mistake(
        slurm("accelerate launch --num_machines $N --num_processes 8 t.py", 1), 6, "8 processes in all"
    ),
    "uneven processes": warning("accelerate launch --num_machines 2 --num_processes 3 t.py", 1, "divide"),
    "empty GPU list": warning(slurm(f"CUDA_VISIBLE_DEVICES= {ALONE} t.py", 1), 6, "is empty"),
    "GPU number": warning(
        slurm(f"export CUDA_VISIBLE_DEVICES=4,5,6,7; {ALONE} a.py\n{ALONE} b.py", 1), 6, "no GPU 4"
    ),
    "exclusive for a user": Mistake(slurm(f"{ALONE} t.py", 1, "--exclusive=user", "--gpus=1"), 6, "is 1"),
    "after a doubled placeholder": Mistake(
        "bash -c 'torchrun --nproc-per-node 9 <<your_path>>/t.py'", 1, "9 processes"
    ),
    "launchers on unknown nodes": Mistake(
        directive(FOUR, "--gpus-per-node=4")
        + "srun torchrun --nnodes $SLURM_NNODES --nproc-per-node $N t.py",
        5,
        "one copy",
    ),
    "unknown launchers for each GPU": warning(
        pbs("mpiexec -n 8 -ppn 4 torchrun --nnodes $A --nproc-per-node $B /t.py"), 3, "one copy"
    ),
    "found with which": Mistake(
        slurm(f"python $(which torchrun) {C10D.removeprefix('torchrun')} t.py"), 6, "only on the first"
    ),
    "GPUs counted by nvidia-smi": Mistake(
        slurm("torchrun --nproc-per-node $((2 * $(nvidia-smi -L | wc -l))) t.py", 1), 6, "starts 8 processes"
    ),
    "GPUs counted by torch": Mistake(
        slurm(
            "n=$(python -c 'import torch; print(torch.cuda.device_count())')\n"
            "torchrun --nproc-per-node $((n + 1)) t.py",
            1,
        ),
        7,
        "starts 5 processes",
    ),
    "a loop gives one finding": Mistake(
        slurm("for n in 4 8; do CUDA_VISIBLE_DEVICES=0,1,2,3,4 torchrun --nproc-per-node $n t.py; done", 1),
        6,
        "starts 8 processes",
    ),
    "beside a monitor": Mistake(slurm(f"gpustat -i &\n{C10D} t.py"), 7, "only on the first node"),
    "slots": Mistake(slurm("echo a slots=8 > h; deepspeed -H h t.py"), 6, "hostfile starts 8"),
    "slots added by sed": Mistake(
        pbs("cat $PBS_NODEFILE > h; sed -i 's/$/ slots=8/' h; deepspeed -H h /t.py"), 3, "hostfile starts 8"
    ),
    "short hostfile": Mistake(slurm("echo a slots=4 > h; deepspeed -H h --num_nodes 2 t.py"), 6, "only 1"),
    "login node": Mistake(slurm(f"first=$SLURM_SUBMIT_HOST; srun {C10D} t.py"), 6, "login node"),
    "last node": Mistake(
        slurm(f"export first=$(scontrol show hostnames | tail -1); srun bash -c 'i=$SLURM_NODEID; {RANKED}'"),
        6,
        "another one",
    ),
    "loopback interface": Mistake(slurm(f"export NCCL_SOCKET_IFNAME=lo; srun {C10D} t.py"), 6, "loopback"),
    "rank too high": Mistake("torchrun --nnodes 2 --node_rank 2 --master_addr a t.py", 1, "no rank 2"),
    "id of each node": Mistake(
        slurm(f"export first; srun bash -c '{C10D} --rdzv-id $SLURM_NODEID t.py'"), 6, "another value"
    ),
    "port of each node": Mistake(
        slurm(f"export first; srun bash -c '{AT_PORT}$(shuf -i 2000-3000 -n 1) t.py'"), 6, "random"
    ),
    "port 0": warning(slurm(f"srun {AT_PORT}0 t.py"), 6, "port 0"),
    "low port": warning(slurm(f"srun {AT_PORT}80 t.py"), 6, "Only root"),
    "shared port": warning("torchrun a.py &\ntorchrun b.py", 2, "still hold port 29500"),
}

PARTNERS = {
    "ssh with more processes": Mistake(
        each_host(f'ssh $h "cd $PWD; {RANKED}"').replace("per-node 4", "per-node 8"), 6, "starts 8 processes"
    ),
    "ssh without &": Mistake(each_host(f'ssh $h "cd $PWD; {RANKED}"', "; i=$((i + 1))"), 6, "only after"),
    "ssh with one rank": Mistake(each_host(f'ssh -p 22 $h "cd $PWD; {RANKED}"', "& :"), 6, "the rank 0"),
    "ssh to localhost's meeting": Mistake(
        each_host(f'ssh $h "cd $PWD; {RANKED}"', before="first=localhost; "), 6, "on itself"
    ),
    "ssh with its own host": Mistake(
        each_host(f'ssh $h "cd $PWD; {RANKED}"'.replace("$first", "\\$(hostname)")), 6, "on itself"
    ),
    "ssh without cd": doubtful_slip(each_host(f'ssh $h "{RANKED}"'), 6, "home folder"),
    "ssh in single quotes": doubtful_slip(
        each_host(f"ssh $h '{C10D} /t.py'", before="export first; "), 6, "does not have $first"
    ),
    "ssh without the environment": doubtful_slip(
        each_host(f'ssh $h "cd $PWD; {RANKED}"', before=". v/bin/activate; "), 6, "job.sh:6 activates"
    ),
    "ssh to too few": Mistake(
        each_host(f'ssh $h "cd $PWD; {RANKED}"').replace("nnodes 2", "nnodes 3"), 6, "starts it 2 times"
    ),
    "pdsh with one rank": Mistake(slurm(f'pdsh -w $SLURM_NODELIST "{STATIC} /t.py"'), 6, "same rank"),
    "pbsdsh with one rank": Mistake(
        pbs(f'first=$(hostname); for i in 0 1; do pbsdsh -n $i -- bash -c "{STATIC} /t.py" & done; wait'),
        3,
        "the rank 0",
    ),
    "steps without &": Mistake(each_host(f"srun -N1 -n1 -w $h {RANKED}", "; i=$((i + 1))"), 6, "only after"),
    "steps with one rank": Mistake(each_host(f"srun -N1 -n1 -w $h {RANKED}", "& :"), 6, "the rank 0"),
    "steps from 1": Mistake(slurm(f"i=1; srun -N1 -n1 {RANKED} & wait"), 6, "starts only 1"),
    "a loop without a starter": warning(each_host(RANKED), 6, "first node"),
}

TASKS = {
    "rank in a sourced file": shell_slip(
        slurm(f"{MEET}; . env.sh\nsrun python train.py", tasks=FOUR),
        7,
        "RANK=0 (env.sh:1)",
        files={"env.sh": "export RANK=$SLURM_PROCID", **BY_TORCHRUN},
    ),
    "rank in a file of an absent folder": doubtful_slip(
        slurm(f"{MEET}; . $WORK/project/env.sh\nsrun python train.py", tasks=FOUR),
        7,
        "the same files",
        files={"env.sh": "export RANK=$SLURM_PROCID", **BY_TORCHRUN},
    ),
    "early rank of MPI": shell_slip(
        pbs("export RANK=${PMI_RANK:-0}; cd $PBS_O_WORKDIR; mpiexec -n 8 -ppn 4 python train.py"),
        3,
        "$PMI_RANK is replaced once",
        files=BY_TORCHRUN,
    ),
    "local for global rank": warning(in_tasks("RANK=$SLURM_LOCALID"), 6, "same rank"),
    "global for local rank": warning(in_tasks("LOCAL_RANK=$SLURM_PROCID"), 6, "$SLURM_LOCALID"),
    "constant rank": warning(in_tasks("RANK=0"), 6, "same rank", files=BY_TORCHRUN),
    "no rank for the tasks": warning(in_tasks(""), 6, "does not set those", files=BY_TORCHRUN),
    "unexported MASTER_ADDR": warning(slurm("MASTER_ADDR=$first; srun python t.py"), 6, "do not get MASTER"),
    "empty WORLD_SIZE": doubtful_slip(
        slurm("WORLD_SIZE=$SLURM_GPUS srun python t.py"), 6, "WORLD_SIZE is empty"
    ),
    "formula": doubtful_slip(slurm("WORLD_SIZE=$SLURM_NNODES*4 srun python t.py"), 6, "a formula"),
    "Lightning's tasks": warning(
        slurm("srun python t.py", tasks="--ntasks=8"), 6, "Lightning", files={"t.py": "import lightning"}
    ),
    "stated nodes": warning(slurm("srun python t.py --n_nodes 1"), 6, "nodes is 1, and it is 2"),
    "stated GPUs": warning(directive("--gres=gpu:4") + "python t.py --gpus 8", 4, "use 8 GPUs"),
    "stated processes": warning(slurm(f"srun {C10D} t.py --world_size 4"), 6, "expect 4 processes"),
    "plain python among other programs": warning(
        slurm("site_tool\npython train.py\npython plot.py", tasks=FOUR),
        7,
        "only on the first",
        files={"train.py": '"""Start it with srun."""\n' + BY_TORCHRUN["train.py"]},
    ),
}

ARGUMENTS = {
    "both flags": conflict(f"{USES_TRAINER} no --fp16 --bf16", {}, 6, "both --fp16 and --bf16"),
    "rate below its least": doubtful_conflict(f"{MEGATRON} 1 --lr 1e-5 --min-lr 1e-4", {}, 6, "less than"),
    "two lengths": doubtful_conflict(f"{MEGATRON} 1 --train-iters 5 --train-samples 5", {}, 6, "only one"),
    "best model": conflict(
        f"{USES_TRAINER} epoch --eval_strategy steps --load_best_model_at_end", {}, 6, "same strategy"
    ),
    "unknown strategy": doubtful_conflict(f"{USES_TRAINER} epochs", {}, 6, "no known value"),
    "batch of any script": doubtful_conflict(
        f"{ALONE} t.py --global-batch-size 12 --micro-batch-size 2", {}, 6, "a multiple of 8"
    ),
    "FSDP and DeepSpeed": doubtful_conflict(f"{TRAINER} --fsdp full_shard", {}, 6, "both FSDP"),
    "Trainer's default precision": doubtful_conflict(
        TRAINER, deepspeed(bf16={"enabled": True}), "ds.json:3", "--bf16 is not given"
    ),
    "Trainer's default clipping": doubtful_conflict(
        TRAINER, deepspeed(gradient_clipping=0.5), "ds.json:2", "1.0 by default"
    ),
    "Trainer in a module": conflict(
        f"{ALONE} -m a.train --deepspeed_config ds.json --bf16",
        {"a/train.py": "TrainingArguments()", **deepspeed(fp16={"enabled": True})},
        "ds.json:3",
        "The Trainer will stop",
    ),
    "script's precision": doubtful_conflict(
        f"{ALONE} t.py --deepspeed_config ds.json --bf16",
        deepspeed(fp16={"enabled": True}),
        "ds.json:3",
        "is given --bf16",
    ),
}

DEEPSPEED = {
    "misspelt section": doubtful_conflict(
        TRAINER, deepspeed(zero_optimisation={}), "ds.json:2", "ignores it"
    ),
    "stage": conflict(TRAINER, zero(4), "ds.json:3", "stages 0 to 3"),
    "offload device": conflict(TRAINER, zero(3, offload_param={"device": "gpu"}), "ds.json:5", "this device"),
    "NVMe": doubtful_conflict(TRAINER, zero(3, offload_param={"device": "nvme"}), "ds.json:5", "nvme_path"),
    "early offload": doubtful_conflict(
        TRAINER, zero(2, offload_param={"device": "cpu"}), "ds.json:5", "effect"
    ),
    "quoted number": doubtful_conflict(TRAINER, deepspeed(train_batch_size="32"), "ds.json:2", "quotes"),
    "amp": conflict(
        TRAINER, deepspeed(amp={"enabled": True}, zero_optimization={"stage": 1}), "ds.json:3", "refuses amp"
    ),
    "JSON with a BOM": conflict(TRAINER, {"ds.json": "\ufeff" + deepspeed()["ds.json"]}, "ds.json:1", "BOM"),
    "no batch": doubtful_conflict(TRAINER, {"ds.json": '{"steps_per_print": 1}'}, 6, "no batch size"),
    "product with a trailing comma": conflict(
        f"{ALONE} t.py --deepspeed_config ds.json",
        {
            "ds.json": '{\n"train_batch_size": 16, // all GPUs\n"train_micro_batch_size_per_gpu": 2,\n'
            '"gradient_accumulation_steps": 1,\n}'
        },
        "ds.json:2",
        "must be 2 x 1 x 4",
    ),
    "auto without the Trainer": doubtful_conflict(
        f"{ALONE} t.py --deepspeed_config ds.json",
        {"t.py": "deepspeed.initialize(args)", **deepspeed()},
        "ds.json:2",
        "uses DeepSpeed directly",
    ),
}


def in_accelerate_file(text, line, words, severity="warning", command=LAUNCH, files=None):
    place = 6 if line is None else f"a.yaml:{line}"
    return conflict(command, {"a.yaml": text, **(files or {})}, place, words, severity=severity)


ACCELERATE_FILES = {
    "broken YAML": in_accelerate_file("a: [", 1, "cannot read", "error"),
    "no space after a key": in_accelerate_file("debug:false\n" + ACCELERATE, 1, "cannot read", "error"),
    "precision's name": in_accelerate_file(ACCELERATE + "mixed_precision: half", 4, "the value of", "error"),
    "CPU and GPUs": in_accelerate_file(ACCELERATE + "use_cpu: true", 4, "both the CPU"),
    "unused section": in_accelerate_file(ACCELERATE + "fsdp_config:\n  fsdp_version: 2", 5, "is FSDP"),
    "type for one process": in_accelerate_file(ACCELERATE.replace("MULTI_GPU", "'NO'"), None, "one process"),
    "FSDP's loading": in_accelerate_file(
        WITH_FSDP + "  fsdp_cpu_ram_efficient_loading: true\n  fsdp_sync_module_states: false", 6, "loading"
    ),
    "FSDP's checkpoints": in_accelerate_file(
        WITH_FSDP + "  fsdp_activation_checkpointing: true",
        None,
        "activation checkpointing",
        command=f"{LAUNCH} --gradient_checkpointing",
    ),
    "multi_gpu over FSDP": in_accelerate_file(
        WITH_FSDP, None, "choice of FSDP", command=LAUNCH.replace("launch", "launch --multi_gpu")
    ),
    "accelerate's offload": in_accelerate_file(
        WITH_DEEPSPEED + "  zero_stage: 2\n  offload_param_device: cpu", 6, "no effect"
    ),
    "accelerate's steps": in_accelerate_file(
        WITH_DEEPSPEED + "  gradient_accumulation_steps: 2",
        None,
        "another value",
        command=f"{LAUNCH} --gradient_accumulation_steps 4",
    ),
    "stage beside a file": in_accelerate_file(WITH_FILE + "  zero_stage: 2", 6, "zero_stage beside", "error"),
    "precision beside a file": in_accelerate_file(
        WITH_FILE + "mixed_precision: bf16", None, "mixed_precision beside", "error"
    ),
    "precision against the script": in_accelerate_file(
        ACCELERATE + "mixed_precision: bf16", None, "is given --fp16", command=f"{LAUNCH} --fp16"
    ),
    "precision against DeepSpeed": conflict(
        LAUNCH.replace("launch", "launch --mixed_precision bf16"),
        {"a.yaml": WITH_FILE, **deepspeed(fp16={"enabled": True})},
        "ds.json:3",
        "file enables fp16",
    ),
}

MISTAKES = job_scripts.MISTAKES | DIRECTIVES | SHELL | STEPS | LAUNCHERS | PARTNERS | TASKS
MISTAKES |= ARGUMENTS | DEEPSPEED | ACCELERATE_FILES

HEALTHY = job_scripts.HEALTHY | {
    "ssh to each node": each_host(f'ssh -o BatchMode=yes $h "cd $PWD; {RANKED}"'),
    "ssh with an environment": each_host(
        f'ssh $h "cd $PWD; . v/bin/activate; {RANKED}"', before=". v/bin/activate; "
    ),
    "ssh with a here-document": slurm(
        f"i=0; for h in {HOSTS}; do ssh $h bash <<E &\ncd $PWD; {RANKED}\nE\ni=$((i + 1)); done; wait"
    ),
    "ssh to unknown hosts": each_host(f'ssh $h "cd $PWD; {RANKED}"', hosts="$(cat hosts.txt)"),
    "ssh that detaches": slurm(f'ssh b "nohup {STATIC} --node-rank 1 /t.py &"; {STATIC} t.py'),
    "ssh to an unknown script": slurm(f"ssh b /opt/worker &\n{STATIC} t.py"),
    "the first node calls itself localhost": slurm(
        f"ssh b {STATIC} --node-rank 1 /t.py &\nfirst=localhost; {STATIC} t.py"
    ),
    "ssh by hand": f"first=a; ssh b {STATIC} --node-rank 1 t.py",
    "a sweep of steps": slurm(
        f"for lr in 1 2; do i=0; for h in {HOSTS}; do\n"
        f"srun -N1 -n1 -w $h {RANKED} --lr $lr & i=$((i + 1)); done; wait; done"
    ),
    "pdsh with its rank": slurm(f'pdsh -w $SLURM_NODELIST "{STATIC} --node-rank %n /t.py"'),
    "pbsdsh on each node": pbs(f'first=$(hostname); pbsdsh -u bash -c "cd \\$PBS_O_WORKDIR; {C10D} t.py"'),
    "each task's ranks": in_tasks("RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID"),
    "the rank of LoRA": slurm("srun python t.py --rank 16", tasks=FOUR),
    "a hostfile that sed completes": pbs(
        "cp $PBS_NODEFILE h; sed -e 's/$/ slots=4/' -i h; deepspeed -H h /t.py"
    ),
    "a hostfile that perl completes": pbs(
        "cat $PBS_NODEFILE > h; perl -pi -e 's/a/b/' h; deepspeed -H h /t.py"
    ),
    "a config that sed edits": slurm(
        f"echo '{{\"train_batch_size\": 7}}' > ds.json; sed -i s/7/8/ ds.json; {TRAINER}", 1
    ),
    "a usage guard": slurm('n=${GPUS:-}; [ -n "$n" ] || exit 2; torchrun --nproc-per-node=$n t.py', 1),
    "a site that keeps the folder": pbs(f"#PBS -q casper\n{ALONE} t.py", "1:ngpus=4"),
    "a resource that keeps the folder": pbs(f"#PBS -l wd\n{ALONE} t.py", "1:ngpus=4"),
    "full-width spaces in text": "echo 開始\u3000; python t.py '\u3000' 表\u3000一 # \u3000-",
    "a variable of the login shell": "HOSTS=a; echo $HOST",
}
