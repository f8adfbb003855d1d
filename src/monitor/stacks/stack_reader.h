#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "monitor/stacks/python_layout.h"
#include "monitor/stacks/python_runtime.h"

namespace gpuready::monitor {

struct PythonFunction {
  std::string file;
  std::string name;
};

struct PythonFrame {
  std::shared_ptr<const PythonFunction> function;
  int line = 0;
  // A hash of the addresses that its variables hold. It changes as a loop goes on. Values are never read.
  std::uint64_t variables = 0;
};

// Outermost frame first.
using PythonStack = std::vector<PythonFrame>;

// Reads the Python stacks of another process while that runs.
class StackReader {
public:
  // `memory` is the process's /proc/PID/mem.
  static Result<StackReader> attach(os::Descriptor memory, const PythonRuntime& runtime,
                                    const PythonLayouts& layouts);

  // Nothing if the stack changed under each of several attempts, or the process has ended.
  std::optional<PythonStack> main_thread();
  // The other threads that are in Python code, newest first.
  std::vector<PythonStack> other_threads();

private:
  struct Code {
    std::uint64_t identity = 0;
    std::shared_ptr<const PythonFunction> function;
    std::string line_table;
    int first_line = 0;
    std::size_t local_count = 0;
    std::uint64_t copies = 0;
  };

  std::string bytes_at(std::uint64_t address, std::size_t size) const;
  std::uint64_t word_at(std::uint64_t address) const;
  std::optional<std::string> text_at(std::uint64_t address) const;
  bool is_code_type(std::uint64_t type);
  const Code* code_at(std::uint64_t address);
  std::uint64_t hash_of_globals(std::uint64_t dictionary) const;
  std::optional<std::int64_t> instruction_index(std::string_view frame, std::uint64_t address,
                                                const Code& code) const;
  std::vector<std::uint64_t> thread_states() const;
  std::optional<PythonStack> walk(std::uint64_t thread);

  os::Descriptor m_memory;
  PythonRuntime m_runtime;
  PythonLayout m_layout;
  bool m_is_free_threaded = false;
  std::uint64_t m_code_type = 0;
  std::unordered_map<std::uint64_t, Code> m_codes;
  std::shared_ptr<const PythonFunction> m_outermost;  // of the main thread
};

// Mixes `value` into `hash`.
constexpr std::uint64_t combine_hash(std::uint64_t hash, std::uint64_t value) {
  return ((hash << 5 | hash >> 59) ^ value) * 0x9E3779B97F4A7C15;
}

}  // namespace gpuready::monitor
