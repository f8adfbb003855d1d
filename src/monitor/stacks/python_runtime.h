#pragma once

#include <cstdint>
#include <map>

#include "os/descriptor.h"
#include "util/result.h"

namespace gpuready::monitor {

// The interpreter in a running process.
struct PythonRuntime {
  std::uint64_t address = 0;  // of _PyRuntime
  int minor = 0;              // 9 stands for any version before 3.10
};

// Finds the interpreter by the dynamic symbols of a process's program or its libpython. Each file is parsed
// once.
class RuntimeFinder {
public:
  Result<PythonRuntime> find(int pid, int memory);

private:
  // Addresses are relative to the file's first byte in memory.
  struct Symbols {
    std::optional<std::uint64_t> runtime;
    std::optional<std::uint64_t> version;
    bool is_at_least_3_10 = false;
  };

  Symbols symbols_of(const std::string& path);

  std::map<os::FileIdentity, Symbols> m_files;
};

}  // namespace gpuready::monitor
