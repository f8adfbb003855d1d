// Kernels that fill, copy and verify memory. They work with any grid, even one thread, because the tests'
// fake driver runs this file on the CPU.
#include "patterns.h"

namespace gpuready::selftest::kernels {

__device__ inline Count first_index() {
  return static_cast<Count>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline Count grid_size() {
  return static_cast<Count>(gridDim.x) * blockDim.x;
}

__device__ inline Quad pattern_quad(Count index, Word seed, Word flip) {
  Quad quad;
  for (int i = 0; i < 4; ++i) {
    quad.words[i] = pattern_word(index * 4 + i, seed) ^ flip;
  }
  return quad;
}

__device__ inline void tally(Quad found, Quad wanted, Count index, Mismatches& own) {
  Word differing = 0;
  for (int i = 0; i < 4; ++i) {
    differing |= found.words[i] ^ wanted.words[i];
  }
  if (differing == 0) {
    return;
  }
  own.bits |= differing;
  for (int i = 0; i < 4; ++i) {
    if (found.words[i] != wanted.words[i] && own.count++ == 0) {
      own.first = index * 4 + i;
    }
  }
}

__device__ inline void publish(const Mismatches& own, Mismatches* total) {
  if (own.count != 0) {
    atomicAdd(&total->count, own.count);
    atomicMin(&total->first, own.first);
    atomicOr(&total->bits, own.bits);
  }
}

// `start` is the index of the first quad in the pattern, which continues from one buffer to the next.
extern "C" __global__ void fill_pattern(Quad* data, Count quads, Count start, Word seed, Word flip) {
  for (Count i = first_index(); i < quads; i += grid_size()) {
    data[i] = pattern_quad(start + i, seed, flip);
  }
}

extern "C" __global__ void check_pattern(const Quad* data, Count quads, Count start, Word seed, Word flip,
                                         Mismatches* total) {
  Mismatches own;
  for (Count i = first_index(); i < quads; i += grid_size()) {
    tally(data[i], pattern_quad(start + i, seed, flip), start + i, own);
  }
  publish(own, total);
}

extern "C" __global__ void compare_quads(const Quad* found, const Quad* wanted, Count quads,
                                         Mismatches* total) {
  Mismatches own;
  for (Count i = first_index(); i < quads; i += grid_size()) {
    tally(found[i], wanted[i], i, own);
  }
  publish(own, total);
}

extern "C" __global__ void copy_quads(Quad* to, const Quad* from, Count quads) {
  for (Count i = first_index(); i < quads; i += grid_size()) {
    to[i] = from[i];
  }
}

extern "C" __global__ void add_vectors(const float* left, const float* right, float* sum, Count count) {
  for (Count i = first_index(); i < count; i += grid_size()) {
    sum[i] = left[i] + right[i];
  }
}

// Fills with small integers, so that the sum of several buffers is exact and this kernel can predict it.
extern "C" __global__ void fill_numbers(float* data, Count count, Word scale, Word offset) {
  for (Count i = first_index(); i < count; i += grid_size()) {
    data[i] = static_cast<float>(pattern_word(i, 0) % 256 * scale + offset);
  }
}

extern "C" __global__ void fill_operand(signed char* whole, Half* halves, Count count, Word seed,
                                        int is_bf16) {
  for (Count i = first_index(); i < count; i += grid_size()) {
    const int value = operand_value(i, seed);
    whole[i] = static_cast<signed char>(value);
    halves[i] = to_half(value, k_operand_shift, is_bf16 != 0);
  }
}

}  // namespace gpuready::selftest::kernels
