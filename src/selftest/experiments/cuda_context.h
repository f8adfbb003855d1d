#pragma once

// CUDA's driver API. Use it only in workers: every error is thrown as a WorkerError.

#include "nvidia/api/cuda.h"
#include "nvidia/dynamic_library.h"
#include "selftest/experiment_runner.h"
#include "selftest/kernels/patterns.h"

namespace gpuready::selftest {

namespace cu = nvidia::cu;
using kernels::Count;
using kernels::Word;

class CudaDriver {
public:
  // Loads libcuda and calls cuInit. A missing library fails with the status k_no_library.
  CudaDriver();

  static constexpr int k_no_library = -2;

  template <typename Signature, typename... Arguments>
  void call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    require(function.name, m_library.call(function, arguments...));
  }

  // For functions whose first parameter receives the result.
  template <typename T, typename Signature, typename... Arguments>
  T get(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    T value{};
    call(function, &value, arguments...);
    return value;
  }

  const nvidia::DynamicLibrary& library() const { return m_library; }
  std::vector<Device> devices() const;

private:
  void require(const char* function, int status) const;

  nvidia::DynamicLibrary m_library;
};

// The embedded PTX.
struct KernelCode {
  const std::string& compute_70;
  const std::string& compute_80;
};

struct Pattern {
  Word seed = 0;
  Word flip = 0;    // bits to invert
  Count start = 0;  // in quads

  Pattern inverse() const { return {seed, ~flip, start}; }
};

// Nothing if there are none.
std::optional<std::string> describe_mismatches(const kernels::Mismatches& mismatches);

class CudaContext;

class DeviceBuffer {
public:
  DeviceBuffer(const CudaContext& context, std::size_t bytes);
  DeviceBuffer(DeviceBuffer&& other) noexcept;
  ~DeviceBuffer();

  nvidia::Address address() const { return m_address; }
  std::size_t bytes() const { return m_bytes; }
  Count quads() const { return m_bytes / sizeof(kernels::Quad); }

private:
  const CudaContext& m_context;
  nvidia::Address m_address;
  std::size_t m_bytes;
};

// One GPU with our kernels loaded. Work is queued on its default stream, and runs in order.
class CudaContext {
public:
  CudaContext(const CudaDriver& driver, const Device& device, const KernelCode& code);

  // Makes this context current first, so that several can be used side by side.
  template <typename Signature, typename... Arguments>
  void call(const nvidia::Function<Signature>& function, Arguments... arguments) const {
    m_driver.call(cu::k_set_context, m_handle);
    m_driver.call(function, arguments...);
  }

  // Each argument must have the size that the kernel declares.
  template <typename... Arguments>
  void launch(nvidia::Handle function, Count blocks, const kernels::Tiling& shape,
              Arguments... arguments) const {
    std::array<void*, sizeof...(arguments)> pointers{&arguments...};
    call(cu::k_launch, function, static_cast<unsigned>(blocks), 1U, 1U, static_cast<unsigned>(shape.threads),
         1U, 1U, static_cast<unsigned>(shape.shared_bytes), nvidia::Handle(), pointers.data(),
         static_cast<void**>(nullptr));
  }

  // For the kernels of memory.cu.
  template <typename... Arguments>
  void launch_elementwise(const char* name, Count items, Arguments... arguments) const {
    constexpr int k_threads = 512;
    constexpr Count k_per_block = Count{k_threads} * 4;
    launch(kernel(name), items / k_per_block + 1, {.threads = k_threads}, arguments...);
  }

  nvidia::Handle kernel(const char* name) const { return kernel_of(m_module, name); }
  nvidia::Handle bf16_kernel() const;

  void fill(const DeviceBuffer& buffer, const Pattern& pattern) const;
  // These two count mismatches on the GPU. take_mismatches() reads the count.
  void check(const DeviceBuffer& buffer, const Pattern& pattern) const;
  void compare(const DeviceBuffer& found, const DeviceBuffer& wanted) const;
  // Waits for queued work, and resets the count.
  kernels::Mismatches take_mismatches() const;
  std::optional<std::string> take_error() const { return describe_mismatches(take_mismatches()); }

  void finish() const { call(cu::k_synchronize); }

  // The GPU time in seconds of the work that `enqueue` queues. `while_running` is called during that work.
  double time(const std::function<void()>& enqueue,
              const std::function<void()>& while_running = nullptr) const;
  // The median time of one `enqueue`, over repeats that take some tens of milliseconds.
  double median_time(const std::function<void()>& enqueue,
                     const std::function<void()>& while_running = nullptr) const;

  // Free and total bytes.
  std::pair<std::size_t, std::size_t> memory() const;
  const CudaDriver& driver() const { return m_driver; }
  nvidia::Handle handle() const { return m_handle; }
  int device() const { return m_device; }

private:
  nvidia::Handle kernel_of(nvidia::Handle module, const char* name) const;

  const CudaDriver& m_driver;
  const KernelCode& m_code;
  int m_device;
  nvidia::Handle m_handle;
  nvidia::Handle m_module = nullptr;
  nvidia::Handle m_started = nullptr;
  nvidia::Handle m_finished = nullptr;
  nvidia::Address m_mismatches = 0;
};

constexpr double gigabytes_per_second(std::size_t bytes, double seconds) {
  return static_cast<double>(bytes) / seconds / 1e9;
}

}  // namespace gpuready::selftest
