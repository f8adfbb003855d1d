#pragma once

#include <array>
#include <numeric>

#include "util/fields.h"

namespace gpuready::fit {

// What a tensor on the GPU is for. Buffers are cuBLAS's workspace and the copies that GPUs exchange.
GPUREADY_ENUM(Part, weights, gradients, optimizer, activations, logits, kv_cache, buffers)
constexpr std::size_t k_part_count = 7;

// Bytes by part. Sizes are doubles throughout fit: exact up to 8 PiB, and safe from overflow beyond.
struct Usage {
  std::array<double, k_part_count> bytes{};

  double& operator[](Part part) { return bytes[static_cast<std::size_t>(part)]; }
  double operator[](Part part) const { return bytes[static_cast<std::size_t>(part)]; }
  double total() const { return std::accumulate(bytes.begin(), bytes.end(), 0.0); }

  Usage plus(const Usage& other, double times = 1) const {
    Usage sum = *this;
    for (std::size_t i = 0; i < k_part_count; ++i) {
      sum.bytes[i] += other.bytes[i] * times;
    }
    return sum;
  }
  Usage minus(const Usage& other) const { return plus(other, -1); }
};

}  // namespace gpuready::fit
