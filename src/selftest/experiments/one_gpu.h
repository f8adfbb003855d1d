#pragma once

// The experiments on one GPU.

#include "nvidia/nvml.h"
#include "os/process_mutex.h"
#include "selftest/experiments/cuda_context.h"
#include "selftest/knowledge.h"

namespace gpuready::selftest {

namespace nvml = nvidia::nvml;

struct GpuTestConfig {
  Device device;
  KernelCode code;
  TestSizes sizes;
  bool uses_bf16 = false;
  std::optional<int> nvml_index;
  std::optional<std::string> near_cpus;
  Strings cublas_paths;  // in order of preference
  os::Seconds burn{};
  // GPUs may share one link to the host, so they measure it one at a time.
  const os::ProcessMutex* host_link = nullptr;
};

// Reads one GPU's sensors through NVML. Without NVML, every reading is absent.
class SensorReader {
public:
  explicit SensorReader(std::optional<int> nvml_index);

  Sensors read() const;
  std::optional<std::int64_t> uncorrected_errors() const;

private:
  std::optional<nvml::Library> m_library;
  nvml::Device m_device = nullptr;
};

// The state that the steps of one worker share.
class GpuSession {
public:
  GpuSession(const GpuTestConfig& test_config, const StepReporter& step_reporter);

  // The bytes that a step may allocate now, rounded to MiB. Most of a busy GPU's memory stays free.
  std::size_t memory_budget() const;
  // The bytes for each of `count` buffers: `mebibytes`, or less if the budget is too small.
  std::size_t buffer_size(int mebibytes, std::size_t count) const;
  // A callback for CudaContext::time() that stores the sensors in `reading`.
  std::function<void()> sensor_recorder(Reading& reading) const;

  const GpuTestConfig& config;
  const StepReporter& reporter;
  const bool near_memory;
  const CudaDriver driver;
  const CudaContext context;
  const SensorReader sensors;

private:
  bool m_busy;
};

// The whole memory budget, in chunks that hold one continuous pattern.
class PatternMemory {
public:
  explicit PatternMemory(const GpuSession& session);

  void fill(Pattern pattern) const;
  void check(Pattern pattern) const;
  std::size_t bytes() const { return m_bytes; }

private:
  const CudaContext& m_context;
  std::vector<DeviceBuffer> m_chunks;
  std::size_t m_bytes = 0;
};

void add_vectors(const GpuSession& session);
// Proves that the verifying kernels detect a wrong word. The later steps rely on them.
void find_planted_word(const GpuSession& session);
void test_memory(const GpuSession& session);
void copy_on_device(const GpuSession& session);
void copy_with_host(const GpuSession& session);
void multiply_matrices(const GpuSession& session);
void burn(const GpuSession& session);

Experiment gpu_experiment(const GpuTestConfig& config, os::Seconds timeout);

}  // namespace gpuready::selftest
