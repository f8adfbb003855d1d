#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/helper.h"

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
  count
};
using Measures = std::bitset<static_cast<std::size_t>(Measure::count)>;

Measures measures_of(const std::vector<Measure>& measures);

template <std::size_t Size>
struct FixedText {
  std::array<char, Size> characters{};

  void set(std::string_view text) {
    characters.fill('\0');
    text.copy(characters.data(), Size - 1);
  }
  std::string text() const { return characters.data(); }
};

struct GpuProcessUse {
  // Inside a container the driver gives the host's ids, which tell nothing: those are `unknown`.
  enum class Kin { unknown, descendant, older };

  unsigned id = 0;
  Kin kin = Kin::unknown;
  std::optional<double> memory;
  FixedText<16> name;
};

// One GPU at one moment. It crosses a pipe as it is.
struct GpuReading {
  unsigned index = 0;
  unsigned gpu_count = 0;
  double time = 0;  // steady_seconds()
  std::int64_t unix_milliseconds = 0;
  FixedText<64> name;
  FixedText<48> uuid;
  FixedText<24> address;
  FixedText<24> driver;
  FixedText<120> problem;  // with no GPUs, why
  // Its memory is the machine's main memory, and the figures are that memory's.
  bool unified = false;
  std::array<std::optional<double>, Measures().size()> values;
  std::array<GpuProcessUse, 40> process_list;

  const std::optional<double>& operator[](Measure measure) const {
    return values.at(static_cast<std::size_t>(measure));
  }
  std::optional<double>& operator[](Measure measure) { return values.at(static_cast<std::size_t>(measure)); }
  std::span<const GpuProcessUse> processes() const {
    return {process_list.data(), static_cast<std::size_t>((*this)[Measure::processes].value_or(0))};
  }
};

// A reading of each GPU.
using GpuSample = std::vector<GpuReading>;

// Calls `take` with each sample until it returns false. Without an interval it suits itself to a job: quick
// until memory is used and whenever that changes.
Result<void> sample_gpus(const Measures& wanted, std::optional<double> interval,
                         const std::function<bool(const GpuSample&)>& take);

// Does that in a process of its own, because a call into the driver can hang or crash.
class GpuSampler {
public:
  GpuSampler(Measures wanted, std::optional<double> interval);

  int descriptor() const { return m_pipe.number(); }
  // The samples that have arrived. Call it when the descriptor has input. An error is final.
  Result<std::vector<GpuSample>> receive();
  // For when another process has taken over the receiving.
  void close_descriptor() { m_pipe = os::Descriptor(); }

private:
  os::Descriptor m_pipe;
  os::Helper m_helper;
  std::string m_received;
  GpuSample m_incomplete;
};

// The processes that can be seen from here and have loaded CUDA, as "name (id)".
Strings local_cuda_processes();

}  // namespace gpuready::monitor
