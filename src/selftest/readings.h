#pragma once

// What workers measure and send to the parent process, where the stages judge it.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "util/fields.h"
#include "util/message.h"

namespace gpuready::selftest {

// A GPU or MIG instance, as CUDA sees it.
struct Device {
  int ordinal = 0;  // CUDA's number for it
  int index = 0;    // nvidia-smi's number, which reports use
  std::string name;
  std::string uuid;
  std::string address;
  int capability = 0;
  std::optional<double> memory_speed;  // GB/s, from the memory's clock and width
  bool integrated = false;             // it shares main memory with the CPU
  bool busy = false;                   // other processes use it
  std::optional<std::int64_t> free_memory;
  std::optional<int> link_generation;  // PCIe generation under load
  std::optional<int> instance;         // nvidia-smi's number for a MIG instance
  GPUREADY_FIELDS(ordinal, name, uuid, address, capability, memory_speed, integrated)

  std::string label() const {
    return instance ? tr("GPU {index} MIG {instance}", index, *instance) : tr("GPU {index}", index);
  }
};

// Read under load, because an idle GPU lowers its clocks and its link's speed.
struct Sensors {
  std::optional<int> celsius;
  std::optional<int> watts;
  std::optional<int> watts_limit;
  std::optional<int> default_watts_limit;
  std::optional<int> clock;
  std::optional<int> max_clock;
  std::optional<int> link_generation;
  std::optional<int> max_link_generation;
  std::int64_t throttle_reasons = 0;
  bool far_from_memory = false;  // the worker could not run on the GPU's NUMA node
  GPUREADY_FIELDS(celsius, watts, watts_limit, default_watts_limit, clock, max_clock, link_generation,
                  max_link_generation, throttle_reasons, far_from_memory)
};

// Selects the expected range. Kinds up to `count` have none.
GPUREADY_ENUM(ReadingKind, check, count, memory_speed, host_speed, matmul_speed, burn_speed)

struct Reading {
  // `name` and `unit` appear in the JSON report, and are not translated.
  std::string name;
  ReadingKind kind = ReadingKind::check;
  std::string unit;
  std::string detail;
  double value = 0;
  std::optional<std::string> wrong;  // describes a result that failed verification
  Sensors sensors;
  bool uses_own_kernel = false;  // a matrix product without cuBLAS
  GPUREADY_FIELDS(name, kind, unit, detail, value, wrong, sensors, uses_own_kernel)
};

inline bool is_wrong(const Reading& reading) {
  return reading.wrong.has_value();
}

// data/selftest/stack.py sends these too. Each event restarts the timeout; `loading` selects the longer one.
GPUREADY_ENUM(WorkerEvent, begin, doing, loading, progress, note, reading, done, skipped, failed)

struct WorkerMessage {
  WorkerEvent event = WorkerEvent::doing;
  std::string text;
  std::string key;  // for a note
  std::optional<int> cuda_status;
  std::optional<Reading> reading;
  GPUREADY_FIELDS(event, text, key, cuda_status, reading)
};

// Of an even number of values, the upper middle one. `values` must not be empty.
inline double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace gpuready::selftest
