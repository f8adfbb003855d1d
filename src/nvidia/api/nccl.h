#pragma once

#include <array>
#include <cstddef>

#include "nvidia/api/function.h"

namespace gpuready::nvidia::nccl {

enum class Type {  // ncclDataType_t
  fp32 = 7,        // ncclFloat32
};

enum class Operation {  // ncclRedOp_t
  sum = 0,              // ncclSum
};

struct Id {                              // ncclUniqueId
  std::array<unsigned char, 128> bytes;  // internal
};

constexpr Function<const char*(int)> k_error_text{"ncclGetErrorString"};
constexpr Function<int(int*)> k_version{"ncclGetVersion"};
constexpr Function<int(Id*)> k_unique_id{"ncclGetUniqueId"};
constexpr Function<int(Handle*, int, Id, int)> k_init_rank{"ncclCommInitRank"};
constexpr Function<int(Handle)> k_destroy{"ncclCommDestroy"};
constexpr Function<int(Address, Address, std::size_t, Type, Operation, Handle, Handle)> k_all_reduce{
    "ncclAllReduce"};

}  // namespace gpuready::nvidia::nccl
