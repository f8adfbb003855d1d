#pragma once

// The experiments on one GPU.

#include "selftest/experiments/driver.h"
#include "selftest/experiments/sensors.h"
#include "selftest/knowledge.h"

namespace gpuready::selftest {

// What the parent has settled for one GPU's worker.
struct GpuOrders {
  Device device;
  KernelCode code;
  Sizes sizes;
  bool uses_bf16 = false;
  std::optional<int> nvml_index;
  std::optional<std::string> near_cpus;
  Strings cublas_paths;  // in order of preference
  os::Seconds burn{};
  // GPUs may share one link to the host, so they measure it one at a time.
  const os::Turnstile* host_link = nullptr;
};

class GpuBench {
public:
  GpuBench(const GpuOrders& given, const Reporter& given_reporter);

  // The most that an experiment may allocate now, in whole mebibytes. Most of a busy GPU is left alone.
  std::size_t allowance() const;
  // For each of `count` buffers that would like to be `mebibytes` large.
  std::size_t share_of_allowance(int mebibytes, std::size_t count) const;
  // For Context::time(): reads the sensors into `reading`.
  std::function<void()> sense_into(Reading& reading) const;

  const GpuOrders& orders;
  const Reporter& reporter;
  const bool near_memory;
  const Driver driver;
  const Context context;
  const SensorReader sensors;

private:
  bool m_busy;
};

// As much memory as is allowed, holding one long pattern.
class PatternField {
public:
  explicit PatternField(const GpuBench& bench);

  void fill(Pattern pattern) const;
  void check(Pattern pattern) const;
  std::size_t bytes() const { return m_bytes; }

private:
  const Context& m_context;
  std::vector<Buffer> m_chunks;
  std::size_t m_bytes = 0;
};

void add_vectors(const GpuBench& bench);
// Shows that the verifying kernels find a wrong word, before anything is trusted to them.
void find_planted_word(const GpuBench& bench);
void test_memory(const GpuBench& bench);
void copy_on_device(const GpuBench& bench);
void copy_with_host(const GpuBench& bench);
void multiply_matrices(const GpuBench& bench);
void burn(const GpuBench& bench);

Experiment gpu_experiment(const GpuOrders& orders, os::Seconds patience);

}  // namespace gpuready::selftest
