// The bf16 product for Ampere and later: product[i][j] is the sum over k of left[i][k] * right[j][k].
//
// Tensor cores are much faster than memory, so loads are pipelined twice. The operands are copied into shared
// memory several slices ahead, and each warp loads its next fragments while it multiplies the current ones.
#include "patterns.h"

namespace gpuready::selftest::kernels {

constexpr int k_rows = k_bf16_tiling.rows;
constexpr int k_columns = k_bf16_tiling.columns;
constexpr int k_depth = 64;  // of a slice
constexpr int k_steps = k_depth / 16;
constexpr int k_row_bytes = k_depth * 2;
constexpr int k_chunks = k_row_bytes / 16;
constexpr int k_slice_bytes = (k_rows + k_columns) * k_row_bytes;
constexpr int k_stages = k_bf16_tiling.shared_bytes / k_slice_bytes;
constexpr int k_rows_per_copy = k_bf16_tiling.threads / k_chunks;
constexpr int k_copies = (k_rows + k_columns) / k_rows_per_copy;

// The offset of a 16-byte chunk in a slice, swizzled to avoid shared memory bank conflicts.
__device__ inline Word chunk_offset(int row, int chunk) {
  return row * k_row_bytes + (chunk ^ (row % k_chunks)) * 16;
}

// One thread's part in copying slices: the left operand's rows, then the right one's.
struct SliceCopier {
  const Half* left;
  const Half* right;
  Word offset;
  int size;

  __device__ void copy(int piece, int slice, Word stage) const {
    const int row = piece * k_rows_per_copy;
    const Half* from = (row < k_rows ? left + row * size : right + (row - k_rows) * size) + slice * k_depth;
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
                 :
                 : "r"(stage + offset + row * k_row_bytes), "l"(from));
  }
};

__device__ inline void finish_slice() {
  asm volatile("cp.async.commit_group;");
}

__device__ inline void await_slice() {
  asm volatile("cp.async.wait_group %0;" : : "n"(k_stages - 2) : "memory");
  __syncthreads();
}

// A warp's 64 x 16 of each operand.
struct Fragments {
  Word left[4][4];
  Word right[4][4];
};

__device__ inline void load_matrices(Word (&parts)[4], Word address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(address));
}

__device__ inline void load_fragments(Fragments& fragments, Word stage, Word left, Word right, int step) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    load_matrices(fragments.left[i], stage + (left ^ step * 32) + i * 16 * k_row_bytes);
    load_matrices(fragments.right[i], stage + (right ^ step * 32) + i * 16 * k_row_bytes);
  }
}

__device__ inline void multiply_fragments(float (&sums)[4][8][4], const Fragments& fragments) {
#pragma unroll
  for (int n = 0; n < 32; ++n) {
    // Serpentine order, so that each instruction reuses an operand of the previous one.
    const int j = n / 4;
    const int i = j % 2 == 0 ? n % 4 : 3 - n % 4;
    const Word* left = fragments.left[i];
    const Word* right = fragments.right[j / 2] + j % 2 * 2;
    float* sum = sums[i][j];
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
  }
}

__device__ inline void store_sums(const float (&sums)[4][8][4], Half* corner, int size) {
#pragma unroll
  for (int n = 0; n < 64; ++n) {
    const int row = n / 8;
    const int j = n % 8;
    const float* pair = sums[row / 2][j] + row % 2 * 2;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
        : "=r"(*reinterpret_cast<Word*>(corner + row * 8 * size + j * 8))
        : "f"(pair[1]), "f"(pair[0]));
  }
}

extern "C" __global__ void __launch_bounds__(k_bf16_tiling.threads)
    multiply_bf16(const Half* left, const Half* right, Half* product, int size) {
  extern __shared__ __align__(128) char slices[];
  const auto base = static_cast<Word>(__cvta_generic_to_shared(slices));

  // Blocks that run together take a band of tiles, whose operands fit in the L2 cache.
  const int band = size / k_rows % 16 == 0 ? 16 : 1;
  const int band_tiles = band * (size / k_columns);
  const int top = (blockIdx.x / band_tiles * band + blockIdx.x % band) * k_rows;
  const int side = blockIdx.x % band_tiles / band * k_columns;

  const int lane = threadIdx.x % 32;
  const int warp_top = threadIdx.x / 32 % (k_rows / 64) * 64;
  const int warp_side = threadIdx.x / 32 / (k_rows / 64) * 64;
  const Word own_left = chunk_offset(warp_top + lane % 16, lane / 16);
  const Word own_right = chunk_offset(k_rows + warp_side + lane / 16 * 8 + lane % 8, lane / 8 % 2);
  const int row = threadIdx.x / k_chunks;
  const int chunk = threadIdx.x % k_chunks;
  const SliceCopier copier{left + (top + row) * size + chunk * 8, right + (side + row) * size + chunk * 8,
                           chunk_offset(row, chunk), size};

#pragma unroll
  for (int slice = 0; slice < k_stages - 1; ++slice) {
#pragma unroll
    for (int piece = 0; piece < k_copies; ++piece) {
      copier.copy(piece, slice, base + slice * k_slice_bytes);
    }
    finish_slice();
  }
  await_slice();

  float sums[4][8][4] = {};
  Fragments fragments[2];
  Word reading = base;
  Word writing = base + (k_stages - 1) * k_slice_bytes;
  load_fragments(fragments[0], reading, own_left, own_right, 0);
  const int slice_count = size / k_depth;
#pragma unroll 1
  for (int slice = 0; slice < slice_count; ++slice) {
    // Near the end the last slice is copied again, which costs less than a branch.
    const int ahead = min(slice + k_stages - 1, slice_count - 1);
#pragma unroll
    for (int step = 0; step < k_steps; ++step) {
      if (step == k_steps - 1) {
        finish_slice();
        await_slice();
        writing = reading;
        reading = reading == base + (k_stages - 1) * k_slice_bytes ? base : reading + k_slice_bytes;
      }
      load_fragments(fragments[(step + 1) % 2], reading, own_left, own_right, (step + 1) % k_steps);
#pragma unroll
      for (int piece = 0; piece < k_copies; ++piece) {
        if (piece * (k_steps - 1) / k_copies == step) {
          copier.copy(piece, ahead, writing);
        }
      }
      multiply_fragments(sums, fragments[step % 2]);
    }
  }
  asm volatile("cp.async.wait_all;" : : : "memory");
  store_sums(sums, product + (top + warp_top + lane / 4) * size + side + warp_side + lane % 4 * 2, size);
}

}  // namespace gpuready::selftest::kernels
