#pragma once

#include <cstdint>
#include <string>

#include "util/fields.h"

namespace gpuready::fit {

GPUREADY_ENUM(Mode, full, lora, qlora, infer)
// Pure bf16, or fp32 weights under autocast.
GPUREADY_ENUM(Precision, bf16, mixed)
GPUREADY_ENUM(AttentionCode, sdpa, eager)
// What the GPUs divide among them: nothing, the optimizer's state, gradients too, weights too.
GPUREADY_ENUM(Sharding, ddp, zero1, zero2, fsdp)

// What one GPU computes, which decides the memory of each layer.
struct Computation {
  Mode mode = Mode::full;
  Precision precision = Precision::bf16;
  std::int64_t batch = 1;
  std::int64_t sequence = 1024;
  bool checkpointing = false;
  std::int64_t lora_rank = 16;
  std::int64_t weight_bits = 16;  // of the linear layers, when they are frozen
  std::int64_t tensor_parallel = 1;
  AttentionCode attention = AttentionCode::sdpa;
  bool state_space_kernels = false;
  bool flash_kernels = true;

  bool operator==(const Computation&) const = default;
  bool trains() const { return mode != Mode::infer; }
  bool adapts() const { return mode == Mode::lora || mode == Mode::qlora; }
};

struct Workload : Computation {
  std::string optimizer = "adamw";
  std::int64_t accumulation = 1;
  std::int64_t gpus = 1;
  Sharding sharding = Sharding::ddp;
  std::int64_t copies = 1;
};

}  // namespace gpuready::fit
