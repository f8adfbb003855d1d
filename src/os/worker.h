#pragma once

// The former names, until their callers have been changed.

#include "os/process.h"
#include "os/process_mutex.h"
#include "os/this_process.h"

namespace gpuready::os {

struct Worker : Process {
  explicit Worker(Process&& process) : Process(std::move(process)) {}
  static constexpr auto start = fork_worker;
  static void wait_for_any(const std::vector<const Worker*>& workers) {
    Process::wait_for_any({workers.begin(), workers.end()});
  }
};

struct Turnstile : ProcessMutex {
  bool try_enter() const { return try_lock(); }
  void leave() const { unlock(); }
};

inline std::error_code become(Strings words) {
  return exec(std::move(words));
}

}  // namespace gpuready::os
