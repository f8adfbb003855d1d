// Everything that runs on Volta and later. Each product is of square matrices whose size is a multiple of
// 256: product[i][j] is the sum over k of left[i][k] * right[j][k].
#include "memory.cu"

namespace gpuready::selftest::kernels {

// The exact product, from the integer units, against which the tensor cores are checked. The operands are
// bytes, four to a word.
extern "C" __global__ void __launch_bounds__(k_reference_tiling.threads)
    multiply_exactly(const int* left, const int* right, Half* product, int size, int is_bf16) {
  constexpr int k_tile = k_reference_tiling.rows;
  constexpr int k_depth = 16;
  __shared__ int lefts[k_tile][k_depth + 1];
  __shared__ int rights[k_tile][k_depth + 1];
  const int top = blockIdx.x / (size / k_tile) * k_tile;
  const int side = blockIdx.x % (size / k_tile) * k_tile;
  const int x = threadIdx.x % 16;
  const int y = threadIdx.x / 16;
  int sums[4][4] = {};
  for (int start = 0; start < size / 4; start += k_depth) {
    for (int row = y; row < k_tile; row += 16) {
      lefts[row][x] = left[(top + row) * (size / 4) + start + x];
      rights[row][x] = right[(side + row) * (size / 4) + start + x];
    }
    __syncthreads();
#pragma unroll 2
    for (int k = 0; k < k_depth; ++k) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        asm("dp4a.s32.s32 %0, %1, %2, %0;"
            : "+r"(sums[i / 4][i % 4])
            : "r"(lefts[y + i / 4 * 16][k]), "r"(rights[x + i % 4 * 16][k]));
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    product[(top + y + i / 4 * 16) * size + side + x + i % 4 * 16] =
        to_half(sums[i / 4][i % 4], 2 * k_operand_shift, is_bf16 != 0);
  }
}

// One thread's registers of a 16 x 16 WMMA fragment. The layout is opaque.
struct Fragment {
  Word parts[8];
};

struct Sums {
  float parts[8];
};

#define EIGHT(constraint, a)                                                                      \
  constraint(a.parts[0]), constraint(a.parts[1]), constraint(a.parts[2]), constraint(a.parts[3]), \
      constraint(a.parts[4]), constraint(a.parts[5]), constraint(a.parts[6]), constraint(a.parts[7])

__device__ inline Fragment load_left(const Half* tile, int stride) {
  Fragment fragment;
  asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;"
               : EIGHT("=r", fragment)
               : "l"(__cvta_generic_to_shared(tile)), "r"(stride)
               : "memory");
  return fragment;
}

__device__ inline Fragment load_right(const Half* tile, int stride) {
  Fragment fragment;
  asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;"
               : EIGHT("=r", fragment)
               : "l"(__cvta_generic_to_shared(tile)), "r"(stride)
               : "memory");
  return fragment;
}

__device__ inline void accumulate(Sums& sums, const Fragment& left, const Fragment& right) {
  asm volatile(
      "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, "
      "{%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19,%20,%21,%22,%23}, {%0,%1,%2,%3,%4,%5,%6,%7};"
      : EIGHT("+f", sums)
      : EIGHT("r", left), EIGHT("r", right));
}

// Goes through shared memory, since fp32 sums can be stored only as fp32.
__device__ inline void store_as_fp16(const Sums& sums, float* scratch, Half* corner, int size) {
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%8], {%0,%1,%2,%3,%4,%5,%6,%7}, 16;"
               :
               : EIGHT("f", sums), "l"(__cvta_generic_to_shared(scratch))
               : "memory");
  __syncwarp();
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < 256; i += 32) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(corner[i / 16 * size + i % 16]) : "f"(scratch[i]));
  }
  __syncwarp();
}

// For Volta and Turing, which lack bf16. Each of eight warps makes 64 x 32 of the tile.
extern "C" __global__ void __launch_bounds__(k_fp16_tiling.threads)
    multiply_fp16(const Half* left, const Half* right, Half* product, int size) {
  constexpr int k_tile = k_fp16_tiling.rows;
  constexpr int k_depth = 64;
  constexpr int k_stride = k_depth + 8;  // The padding avoids shared memory bank conflicts.
  __shared__ __align__(32) Half lefts[k_tile][k_stride];
  __shared__ __align__(32) Half rights[k_tile][k_stride];
  __shared__ __align__(32) float scratch[8][256];
  const int top = blockIdx.x / (size / k_tile) * k_tile;
  const int side = blockIdx.x % (size / k_tile) * k_tile;
  const int warp = threadIdx.x / 32;
  const int warp_top = warp / 4 * 64;
  const int warp_side = warp % 4 * 32;
  Sums sums[4][2] = {};
  for (int start = 0; start < size; start += k_depth) {
#pragma unroll
    for (int pass = 0; pass < 4; ++pass) {
      const int row = pass * 32 + threadIdx.x / 8;
      const int column = threadIdx.x % 8 * 8;
      *reinterpret_cast<uint4*>(&lefts[row][column]) =
          *reinterpret_cast<const uint4*>(&left[(top + row) * size + start + column]);
      *reinterpret_cast<uint4*>(&rights[row][column]) =
          *reinterpret_cast<const uint4*>(&right[(side + row) * size + start + column]);
    }
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < k_depth; k += 16) {
      const Fragment near = load_right(&rights[warp_side][k], k_stride);
      const Fragment far = load_right(&rights[warp_side + 16][k], k_stride);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Fragment rows = load_left(&lefts[warp_top + i * 16][k], k_stride);
        accumulate(sums[i][0], rows, near);
        accumulate(sums[i][1], rows, far);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    store_as_fp16(sums[i / 2][i % 2], scratch[warp],
                  &product[(top + warp_top + i / 2 * 16) * size + side + warp_side + i % 2 * 16], size);
  }
}

}  // namespace gpuready::selftest::kernels
