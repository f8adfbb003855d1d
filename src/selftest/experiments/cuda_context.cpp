#include "selftest/experiments/cuda_context.h"

#include <algorithm>
#include <array>

namespace gpuready::selftest {
namespace {

nvidia::DynamicLibrary open_driver() {
  const auto library = nvidia::DynamicLibrary::open("libcuda.so.1");
  const auto found = library ? library : nvidia::DynamicLibrary::open("/usr/lib/wsl/lib/libcuda.so.1");
  if (!found) {
    throw WorkerError(library.error().message, CudaDriver::k_no_library);
  }
  return *found;
}

Device describe_device(const CudaDriver& driver, int ordinal) {
  const int handle = driver.get<int>(cu::k_device, ordinal);
  const auto attribute = [&](cu::Attribute which) { return driver.get<int>(cu::k_attribute, which, handle); };
  const auto text = [&](const auto& function) {
    std::array<char, 256> buffer{};
    driver.call(function, buffer.data(), static_cast<int>(buffer.size() - 1), handle);
    return std::string(buffer.data());
  };
  Device device{.ordinal = ordinal,
                .name = text(cu::k_name),
                .address = lower(text(cu::k_pci_address)),
                .capability = attribute(cu::Attribute::capability_major) * 10 +
                              attribute(cu::Attribute::capability_minor),
                .integrated = attribute(cu::Attribute::integrated) != 0};
  for (const unsigned char byte : driver.get<cu::Uuid>(cu::k_uuid, handle).bytes) {
    device.uuid += fmt::format("{:02x}", byte);
  }
  // Data moves on both edges of the clock. An integrated GPU reports its clock in other units.
  const double speed =
      2e3 * attribute(cu::Attribute::memory_kilohertz) * attribute(cu::Attribute::memory_bus_bits) / 8 / 1e9;
  if (speed > 0 && !device.integrated) {
    device.memory_speed = speed;
  }
  return device;
}

}  // namespace

CudaDriver::CudaDriver() : m_library(open_driver()) {
  call(cu::k_init, 0U);
}

void CudaDriver::require(const char* function, int status) const {
  if (status == nvidia::DynamicLibrary::k_no_such_function) {
    throw WorkerError(tr("libcuda.so.1 has no {function}", function), status);
  }
  if (status != 0) {
    const char* name = nullptr;
    m_library.call(cu::k_error_name, status, &name);
    throw WorkerError(
        tr("{function} returned {name} ({status})", function, name != nullptr ? name : "?", status), status);
  }
}

std::vector<Device> CudaDriver::devices() const {
  std::vector<Device> found(get<int>(cu::k_device_count));
  for (int ordinal = 0; ordinal < std::ssize(found); ++ordinal) {
    found[ordinal] = describe_device(*this, ordinal);
  }
  return found;
}

DeviceBuffer::DeviceBuffer(const CudaContext& context, std::size_t bytes)
    : m_context(context), m_address(0), m_bytes(bytes) {
  context.call(cu::k_allocate, &m_address, bytes);
}

DeviceBuffer::DeviceBuffer(DeviceBuffer&& other) noexcept
    : m_context(other.m_context), m_address(std::exchange(other.m_address, 0)), m_bytes(other.m_bytes) {}

DeviceBuffer::~DeviceBuffer() {
  // cuMemFree waits for queued work, which may never end after a failure. The worker is exiting anyway.
  if (m_address != 0 && std::uncaught_exceptions() == 0) {
    m_context.driver().library().call(cu::k_set_context, m_context.handle());
    m_context.driver().library().call(cu::k_free, m_address);
  }
}

CudaContext::CudaContext(const CudaDriver& driver, const Device& device, const KernelCode& code)
    : m_driver(driver),
      m_code(code),
      m_device(driver.get<int>(cu::k_device, device.ordinal)),
      m_handle(driver.get<nvidia::Handle>(cu::k_retain_context, m_device)) {
  call(cu::k_load_module, &m_module, code.compute_70.c_str());
  call(cu::k_create_event, &m_started, 0U);
  call(cu::k_create_event, &m_finished, 0U);
  const kernels::Mismatches none;
  call(cu::k_allocate, &m_mismatches, sizeof(none));
  call(cu::k_upload, m_mismatches, &none, sizeof(none));
}

nvidia::Handle CudaContext::kernel_of(nvidia::Handle module, const char* name) const {
  nvidia::Handle function = nullptr;
  call(cu::k_find_kernel, &function, module, name);
  return function;
}

nvidia::Handle CudaContext::bf16_kernel() const {
  nvidia::Handle module = nullptr;
  call(cu::k_load_module, &module, m_code.compute_80.c_str());
  nvidia::Handle function = kernel_of(module, "multiply_bf16");
  call(cu::k_set_kernel_attribute, function, cu::KernelAttribute::max_shared_bytes,
       kernels::k_bf16_tiling.shared_bytes);
  return function;
}

void CudaContext::fill(const DeviceBuffer& buffer, const Pattern& pattern) const {
  launch_elementwise("fill_pattern", buffer.quads(), buffer.address(), buffer.quads(), pattern.start,
                     pattern.seed, pattern.flip);
}

void CudaContext::check(const DeviceBuffer& buffer, const Pattern& pattern) const {
  launch_elementwise("check_pattern", buffer.quads(), buffer.address(), buffer.quads(), pattern.start,
                     pattern.seed, pattern.flip, m_mismatches);
}

void CudaContext::compare(const DeviceBuffer& found, const DeviceBuffer& wanted) const {
  launch_elementwise("compare_quads", found.quads(), found.address(), wanted.address(), found.quads(),
                     m_mismatches);
}

kernels::Mismatches CudaContext::take_mismatches() const {
  kernels::Mismatches found;
  const kernels::Mismatches none;
  call(cu::k_download, &found, m_mismatches, sizeof(found));
  call(cu::k_upload, m_mismatches, &none, sizeof(none));
  return found;
}

double CudaContext::time(const std::function<void()>& enqueue,
                         const std::function<void()>& while_running) const {
  call(cu::k_record_event, m_started, nvidia::Handle());
  enqueue();
  call(cu::k_record_event, m_finished, nvidia::Handle());
  if (while_running) {
    while_running();
  }
  call(cu::k_synchronize_event, m_finished);
  float milliseconds = 0;
  call(cu::k_elapsed_time, &milliseconds, m_started, m_finished);
  return std::max(milliseconds * 1e-3, 1e-9);
}

double CudaContext::median_time(const std::function<void()>& enqueue,
                                const std::function<void()>& while_running) const {
  constexpr double k_sample_seconds = 0.02;
  constexpr double k_max_repeats = 32;
  // Warm up: the first run loads the kernel and brings the link to full speed.
  enqueue();
  const double once = time(enqueue);
  const auto repeats = static_cast<int>(std::clamp(k_sample_seconds / once, 1.0, k_max_repeats));
  const auto repeat = [&] {
    for (int i = 0; i < repeats; ++i) {
      enqueue();
    }
  };
  std::vector<double> samples(once > 5 * k_sample_seconds ? 1 : 3);
  for (double& sample : samples) {
    // The GPU is already busy when the clock starts, so the host's delays are not timed.
    enqueue();
    sample = time(repeat, &sample == &samples.back() ? while_running : nullptr) / repeats;
  }
  return median_of(samples);
}

std::pair<std::size_t, std::size_t> CudaContext::memory() const {
  std::pair<std::size_t, std::size_t> bytes;
  call(cu::k_memory, &bytes.first, &bytes.second);
  return bytes;
}

std::optional<std::string> describe_mismatches(const kernels::Mismatches& mismatches) {
  if (mismatches.count == 0) {
    return std::nullopt;
  }
  return tr_plural("{count} wrong word, the first at byte {offset:#x}; the wrong bits are {bits:#010x}",
                   "{count} wrong words, the first at byte {offset:#x}; the wrong bits are {bits:#010x}",
                   mismatches.count, mismatches.first * sizeof(Word), mismatches.bits);
}

}  // namespace gpuready::selftest
