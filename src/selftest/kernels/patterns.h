#pragma once

// What the kernels and the host must agree on. It includes nothing, since NVRTC has no standard library.

#ifdef __CUDACC__
#define GPUREADY_SHARED __device__ inline
#else
#define GPUREADY_SHARED inline
#endif

namespace gpuready::selftest::kernels {

using Word = unsigned;
using Count = unsigned long long;
using Half = unsigned short;

// Memory is read and written four words at a time.
struct alignas(16) Quad {
  Word words[4];
};

struct Mismatches {
  Count count = 0;
  Count first = ~0ULL;  // the lowest index of a wrong word
  Word bits = 0;        // the OR of all wrong bits
};

// Adjacent words, and words a power of two apart, all differ, so addressing faults are detected too.
GPUREADY_SHARED Word pattern_word(Count index, Word seed) {
  const Word mixed =
      (static_cast<Word>(index) + static_cast<Word>(index >> 32) * 0x85EBCA6BU + seed) * 0x9E3779B1U;
  return mixed ^ (mixed >> 15);
}

// A matrix entry is this integer divided by 2^7. It fills bf16's significand, so it draws power as real data
// does, yet sums of products stay far below 2^24, where fp32 adds exactly in any order.
constexpr int k_operand_shift = 7;

GPUREADY_SHARED int operand_value(Count index, Word seed) {
  return static_cast<int>(pattern_word(pattern_word(index, seed), seed) % 255) - 127;
}

// value / 2^shift as bf16 or fp16, rounded to the nearest even. `shift` is at most 14: no subnormals.
GPUREADY_SHARED Half to_half(int value, int shift, bool is_bf16) {
  const auto exact = static_cast<float>(value);
#ifdef __CUDACC__
  const Word bits = __float_as_uint(exact);
#else
  const auto bits = __builtin_bit_cast(Word, exact);
#endif
  const int dropped = is_bf16 ? 16 : 13;
  const Word magnitude = (bits & 0x7FFFFFFFU) - (static_cast<Word>(shift + (is_bf16 ? 0 : 112)) << 23);
  const Word rounded = (magnitude + (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1)) >> dropped;
  return value == 0 ? 0 : static_cast<Half>(rounded | (bits >> 31 << 15));
}

// How a matrix kernel is launched: one block for each tile of the product.
struct Tiling {
  int rows;
  int columns;
  int threads;
  int shared_bytes;
};

constexpr Tiling k_reference_tiling{64, 64, 256, 0};
constexpr Tiling k_fp16_tiling{128, 128, 256, 0};
// The most shared memory that every GPU from Ampere on gives a block is 99 KiB.
constexpr Tiling k_bf16_tiling{128, 128, 128, 96 * 1024};

}  // namespace gpuready::selftest::kernels
