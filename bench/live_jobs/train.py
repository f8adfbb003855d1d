"""A small language model under torchrun, with one case of develop.py or score.py planted in it."""

import argparse
import importlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from planting import CASES, Scene

parser = argparse.ArgumentParser(description=__doc__)
for name in ("half", "case", "framework", "backend", "folder", "server"):
    parser.add_argument(name)
for name in ("target", "pause", "seconds"):
    parser.add_argument(name, type=int)
arguments = parser.parse_args()
importlib.import_module(arguments.half)
case = CASES[arguments.case]
rank = int(os.environ["RANK"])
device = torch.device("cuda:0" if arguments.backend == "nccl" else "cpu")
scene = Scene(rank, arguments.target, Path(arguments.folder), arguments.server, arguments.pause, device)
WIDTH, LENGTH, BATCH = (512, 256, 16) if arguments.backend == "nccl" else (96, 48, 8)
FAULT_STEP = 12


def plant(hook: str, is_due: bool) -> None:
    if case.hook == hook and (rank == scene.target or case.on_all) and (is_due or case.repeats):
        if not case.repeats:
            print(f"planted at {time.time()}", flush=True)
        case.function(scene)


class Tokens(torch.utils.data.Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.served = getattr(self, "served", 0) + 1
        worker = torch.utils.data.get_worker_info()
        plant("item", self.served == FAULT_STEP * BATCH and (not worker or worker.id == 0))
        tokens = torch.arange(index, index + LENGTH) % 500
        return {"input_ids": tokens, "labels": tokens}


class Clock:
    """Ends all ranks at the same step, some seconds after the last pause."""

    def __init__(self) -> None:
        self.start = time.time()

    def is_over(self, step: int) -> bool:
        if step % 8 != 0:
            return False
        if step <= 4 * FAULT_STEP and not case.repeats:
            self.start = time.time()
        over = torch.tensor([time.time() - self.start > arguments.seconds], device=device, dtype=torch.int32)
        dist.all_reduce(over)
        return bool(over.item())


def with_trainer() -> None:
    import transformers

    clock = Clock()

    class Planter(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, _: Any, state: Any, control: Any, **more: Any) -> None:
            scene.model = more["model"]
            plant("step", state.global_step == FAULT_STEP)
            control.should_training_stop = clock.is_over(state.global_step)

    shape = {"n_embd": WIDTH, "n_layer": 2, "n_head": 4, "n_positions": LENGTH, "vocab_size": 500}
    settings = transformers.TrainingArguments(
        str(scene.folder / "out"),
        per_device_train_batch_size=BATCH,
        max_steps=100_000,
        logging_steps=10,
        save_strategy="no",
        report_to=[],
        use_cpu=device.type == "cpu",
        bf16=device.type == "cuda",
        ddp_backend=arguments.backend,
        ddp_find_unused_parameters=False,
        dataloader_num_workers=case.workers,
    )
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape, bos_token_id=0, eos_token_id=0))
    transformers.Trainer(model, settings, train_dataset=Tokens(), callbacks=[Planter()]).train()


def build_model() -> Any:
    layers = [torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True) for _ in range(2)]
    model = torch.nn.Sequential(torch.nn.Embedding(500, WIDTH), *layers, torch.nn.Linear(WIDTH, 500))
    scene.model = model.to(device)
    if arguments.framework == "ddp":
        return torch.nn.parallel.DistributedDataParallel(model)
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh(device.type, (dist.get_world_size(),))
    for part in (*layers, model):
        fully_shard(part, mesh=mesh)
    return model


def batches() -> Iterator[Any]:
    loader = torch.utils.data.DataLoader(Tokens(), BATCH, num_workers=case.workers)
    for batch in loader:
        yield batch["input_ids"].to(device)


def with_own_loop() -> None:
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    clock = Clock()
    for step, tokens in enumerate(batches(), 1):
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if not case.is_silent:
            value = loss.item()
            if rank == 0 and step % 5 == 0:
                print(f"step {step} loss {value:.4f}")
        plant("step", step == FAULT_STEP)
        if clock.is_over(step):
            break


if arguments.backend == "nccl":
    # NCCL lets ranks share a GPU if they seem to be on different machines.
    os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo", "LOCAL_RANK": "0"}
plant("start", True)
dist.init_process_group(arguments.backend)
with_trainer() if arguments.framework == "trainer" else with_own_loop()
dist.barrier()
dist.destroy_process_group()
