#pragma once

#include <array>
#include <numeric>

#include "util/fields.h"

namespace gpuready::fit {

// What a tensor on the GPU is for. Buffers are cuBLAS's workspace and the copies that GPUs exchange.
GPUREADY_ENUM(MemoryPart, weights, gradients, optimizer, activations, logits, kv_cache, buffers)
constexpr std::size_t k_part_count = 7;

// Bytes by part. Sizes are doubles throughout fit: exact up to 8 PiB, and safe from overflow beyond.
struct MemoryUsage {
  std::array<double, k_part_count> bytes{};

  double& operator[](MemoryPart part) { return bytes[static_cast<std::size_t>(part)]; }
  double operator[](MemoryPart part) const { return bytes[static_cast<std::size_t>(part)]; }
  double total() const { return std::accumulate(bytes.begin(), bytes.end(), 0.0); }

  MemoryUsage plus(const MemoryUsage& other, double times = 1) const {
    MemoryUsage sum = *this;
    for (std::size_t i = 0; i < k_part_count; ++i) {
      sum.bytes[i] += other.bytes[i] * times;
    }
    return sum;
  }
  MemoryUsage minus(const MemoryUsage& other) const { return plus(other, -1); }
};

}  // namespace gpuready::fit
