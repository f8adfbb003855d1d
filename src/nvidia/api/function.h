#pragma once

// The headers beside this one declare the parts of NVIDIA's libraries that are used, so that building needs
// no toolkit. A comment gives NVIDIA's name for each type, member and constant. tests/cli/test_nvidia.py
// compares them all with NVIDIA's headers, and fails on a line that it cannot compare.

namespace gpuready::nvidia {

// A function of a library that is loaded at run time. The first name that the library has is called.
template <typename Signature>
struct Function {
  const char* name;
  const char* other_name = nullptr;
};

// Any of NVIDIA's opaque pointers.
using Handle = void*;
// A device pointer.
using Address = unsigned long long;

}  // namespace gpuready::nvidia
