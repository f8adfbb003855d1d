#pragma once

#include <cstdint>
#include <string>

#include "util/fields.h"

namespace gpuready::fit {

GPUREADY_ENUM(Mode, full, lora, qlora, infer)
// Pure bf16, or fp32 weights under autocast.
GPUREADY_ENUM(Precision, bf16, mixed)
GPUREADY_ENUM(AttentionKernel, sdpa, eager)
// What is sharded among the GPUs. Each adds to the one before: nothing, the optimizer's state, gradients,
// weights.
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
  AttentionKernel attention = AttentionKernel::sdpa;
  bool state_space_kernels = false;
  bool flash_kernels = true;

  bool operator==(const Computation&) const = default;
  bool trains() const { return mode != Mode::infer; }
  bool uses_lora() const { return mode == Mode::lora || mode == Mode::qlora; }
};

struct Workload : Computation {
  std::string optimizer = "adamw";
  std::int64_t accumulation = 1;
  std::int64_t gpus = 1;
  Sharding sharding = Sharding::ddp;
  std::int64_t copies = 1;

  // How many groups of GPUs train on different data.
  double replicas() const {
    return trains() ? static_cast<double>(gpus) / static_cast<double>(tensor_parallel) : 1;
  }
};

}  // namespace gpuready::fit
