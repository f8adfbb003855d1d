#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/process.h"

namespace gpuready::monitor {

// In bytes, percent, watts, degrees Celsius and MHz.
enum class Measure {
  memory_total,
  memory_used,
  memory_free,
  memory_reserved,
  utilization,
  memory_utilization,
  power,
  power_limit,
  temperature,
  sm_clock,
  memory_clock,
  fan,
  performance_state,
  throttle_reasons,
  processes,
  fp32_activity,
  tensor_activity,
  count
};
using Measures = std::bitset<static_cast<std::size_t>(Measure::count)>;

Measures measures_of(const std::vector<Measure>& measures);
// What the summary of a job and the live view need.
Measures overview_measures();
// How busy the GPU's units are. The driver says so from Hopper on.
Measures unit_activity_measures();

template <std::size_t Size>
struct FixedText {
  std::array<char, Size> characters{};

  void set(std::string_view text) {
    characters.fill('\0');
    text.copy(characters.data(), Size - 1);
  }
  std::string text() const { return characters.data(); }
};

struct GpuProcess {
  // To the job's supervisor. In a container the driver gives the host's process ids, so it is `unknown`.
  enum class Relation { unknown, descendant, older };

  unsigned id = 0;
  Relation relation = Relation::unknown;
  std::optional<double> memory;
  FixedText<16> name;
};

// One GPU at one moment. It is sent through a pipe as raw bytes.
struct GpuReading {
  unsigned index = 0;
  double time = 0;  // steady_seconds()
  std::int64_t unix_milliseconds = 0;
  FixedText<64> name;
  FixedText<48> uuid;
  FixedText<24> address;
  FixedText<24> driver;
  FixedText<120> problem;          // why the GPU does not answer
  bool is_driver_failure = false;  // no GPU answers, and only `problem` is set
  // The GPU shares the CPU's memory, and the memory figures are the whole machine's.
  bool is_unified = false;
  std::array<std::optional<double>, Measures().size()> values;
  std::array<GpuProcess, 40> process_list;

  const std::optional<double>& operator[](Measure measure) const {
    return values.at(static_cast<std::size_t>(measure));
  }
  std::optional<double>& operator[](Measure measure) { return values.at(static_cast<std::size_t>(measure)); }
  // By heat or a power brake. Reaching the power limit is normal, and does not count.
  bool is_throttled() const;
  bool is_power_capped() const;
  std::span<const GpuProcess> processes() const {
    return {process_list.data(), static_cast<std::size_t>((*this)[Measure::processes].value_or(0))};
  }
};

// A reading of each GPU.
using GpuSample = std::vector<GpuReading>;

// Calls `take` with each sample until it returns false. Without an interval, it samples quickly until GPU
// memory is first used and while that use changes, and slowly otherwise.
Result<void> sample_gpus(const Measures& wanted, std::optional<double> interval,
                         const std::function<bool(const GpuSample&)>& take);

// Runs sample_gpus() in a helper process, because a call into the driver can hang or crash.
class GpuSampler {
public:
  GpuSampler(Measures wanted, std::optional<double> interval);

  int descriptor() const { return m_pipe.number(); }
  // The next reading. Call it when the descriptor is readable. An error is final.
  Result<GpuReading> receive();
  // Call this when a forked process has taken over the receiving.
  void close_descriptor() { m_pipe.close(); }

private:
  os::Descriptor m_pipe;
  os::Process m_helper;
};

// The processes in our PID namespace that have loaded CUDA, as "name (id)".
Strings local_cuda_processes();

}  // namespace gpuready::monitor
