#pragma once

#include "nvidia/api/function.h"

namespace gpuready::nvidia::cublas {

enum class Operation {  // cublasOperation_t
  as_stored = 0,        // CUBLAS_OP_N
  transposed = 1,       // CUBLAS_OP_T
};

enum class Type {  // cudaDataType
  fp16 = 2,        // CUDA_R_16F
  bf16 = 14,       // CUDA_R_16BF
};

enum class ComputeType {  // cublasComputeType_t
  fp32 = 68,              // CUBLAS_COMPUTE_32F
};

enum class Algorithm {  // cublasGemmAlgo_t
  any = -1,             // CUBLAS_GEMM_DEFAULT
};

enum class MathMode {             // cublasMath_t
  full_precision_reduction = 16,  // CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
};

constexpr Function<const char*(int)> k_status_name{"cublasGetStatusName"};
constexpr Function<int(Handle*)> k_create{"cublasCreate_v2"};
constexpr Function<int(Handle, int*)> k_version{"cublasGetVersion_v2"};
constexpr Function<int(Handle, MathMode)> k_set_math_mode{"cublasSetMathMode"};
constexpr Function<int(Handle, Operation, Operation, int, int, int, const void*, Address, Type, int, Address,
                       Type, int, const void*, Address, Type, int, ComputeType, Algorithm)>
    k_gemm{"cublasGemmEx"};

}  // namespace gpuready::nvidia::cublas
