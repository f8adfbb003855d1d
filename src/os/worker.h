#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/children.h"
#include "os/process.h"

namespace gpuready::os {

// A copy of this process that sends lines back while it works. It has a process group of its own, and
// whatever it starts ends with it. No other thread may be running when one is made.
class Worker {
public:
  // `work` gets the descriptor to write its lines to, which survives become().
  static Result<Worker> start(const std::function<void(int)>& work, const VariableChanges& variables);
  // Returns when one of them has something to read, or after a moment.
  static void wait_for_any(const std::vector<const Worker*>& workers);

  Worker(Worker&& other) noexcept;
  ~Worker();

  // The whole lines that have arrived. Never blocks.
  Strings take_lines();
  // Nothing while it runs; 128 + N after signal N.
  std::optional<int> status() const;
  void kill() const;
  // Its standard output and error; of a flood, the start and the end.
  const std::string& log() const { return m_log; }

private:
  Worker() = default;

  pid_t m_id = 0;
  Descriptor m_line_source;
  Descriptor m_log_source;
  std::string m_partial_line;
  std::string m_log;
};

// Lets workers that were started after it take turns. A turn ends with its worker, however that ends.
class Turnstile {
public:
  Turnstile();

  bool try_enter() const;
  void leave() const;

private:
  Descriptor m_file;
};

// Confines this process to those of `cpus`, a list such as "0-15,32-47", that it may use. False if there are
// none.
bool move_to_cpus(std::string_view cpus);

}  // namespace gpuready::os
