#include "monitor/gpu_sampler.h"

#include <unistd.h>

#include <chrono>
#include <climits>
#include <thread>

#include "monitor/live/processes.h"
#include "nvidia/nvml.h"
#include "snapshot/throttling.h"
#include "util/ranges.h"

namespace gpuready::monitor {

namespace nvml = nvidia::nvml;

namespace {

// Each reading is one atomic write to the pipe.
static_assert(std::is_trivially_copyable_v<GpuReading> && sizeof(GpuReading) <= PIPE_BUF);

bool has_loaded_cuda(int id) {
  return has_mapped(id, "libcuda");
}

// Fills in the name and the relation, if the id is valid in our PID namespace.
void identify(GpuProcess& process) {
  const auto id = static_cast<int>(process.id);
  const auto status = process_status(id);
  if (!status) {
    return;
  }
  auto ancestor = status;
  for (int depth = 0; ancestor && ancestor->parent != getppid() && depth < 64; ++depth) {
    ancestor = process_status(ancestor->parent);
  }
  // The initial PID namespace always has this number.
  const bool is_host_namespace = os::link_target("/proc/self/ns/pid") == "pid:[4026531836]";
  if (ancestor || is_host_namespace || has_loaded_cuda(id)) {
    process.name.set(status->name);
    if (ancestor) {
      process.relation = GpuProcess::Relation::descendant;
    } else if (status->started < process_status(getppid()).value_or(ProcessStatus()).started) {
      process.relation = GpuProcess::Relation::older;
    }
  }
}

void read_main_memory(GpuReading& reading) {
  const std::string text = os::read_bytes("/proc/meminfo").value_or("");
  const auto bytes = [&](std::string_view label) {
    return static_cast<double>(parse_integer(trim(text_between(text, label, "kB"))).value_or(0)) * 1024;
  };
  reading.is_unified = true;
  reading[Measure::memory_total] = bytes("MemTotal:");
  reading[Measure::memory_free] = bytes("MemAvailable:");
  reading[Measure::memory_used] = bytes("MemTotal:") - bytes("MemAvailable:");
}

class GpuReader {
public:
  GpuReader(const nvml::Library& library, unsigned index) : m_library(library), m_reading{.index = index} {
    const int status = library.call(nvml::k_device, index, &m_device);
    m_reading.driver.set(library.read_text(nvml::k_driver_version).value_or(""));
    if (status != nvml::k_success) {
      m_device = nullptr;
      m_reading.problem.set(library.error_text(status));
      return;
    }
    m_reading.name.set(library.read_text(nvml::k_name, m_device).value_or(tr("NVIDIA GPU")));
    m_reading.uuid.set(library.read_text(nvml::k_uuid, m_device).value_or(""));
    if (const auto pci = library.read<nvml::PciInfo>(nvml::k_pci_info, m_device)) {
      m_reading.address.set(fmt::format("{:08X}:{:02X}:{:02X}.0", pci->domain, pci->bus, pci->device));
    }
  }

  // What is not wanted keeps its last value.
  const GpuReading& read(const Measures& wanted) {
    const Measures readable = m_device != nullptr ? wanted : Measures();
    const auto wants = [&](const std::vector<Measure>& measures) {
      return (readable & measures_of(measures)).any();
    };
    const auto before = m_reading[Measure::memory_used];
    if (wants(
            {Measure::memory_total, Measure::memory_used, Measure::memory_free, Measure::memory_reserved})) {
      read_memory();
    }
    if (wants({Measure::utilization, Measure::memory_utilization})) {
      const auto rates = m_library.read<nvml::Utilization>(nvml::k_utilization, m_device);
      m_reading[Measure::utilization] = rates ? std::optional<double>(rates->gpu) : std::nullopt;
      m_reading[Measure::memory_utilization] = rates ? std::optional<double>(rates->memory) : std::nullopt;
    }
    read_numbers(readable);
    m_reading.time = os::steady_seconds();
    if (wants({Measure::fp32_activity, Measure::tensor_activity})) {
      read_unit_activity();
    }
    m_reading.unix_milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(
                                      std::chrono::system_clock::now().time_since_epoch())
                                      .count();
    m_memory_changed = !m_reading.is_unified && before && before != m_reading[Measure::memory_used];
    // The list is slow to get, and hardly changes unless memory does.
    if (wants({Measure::processes}) &&
        (m_memory_changed || m_reading.is_unified || m_reading.time > m_process_list_time + 0.5)) {
      read_processes();
    }
    return m_reading;
  }

  bool memory_changed() const { return m_memory_changed; }

private:
  void read_memory() {
    nvml::MemoryV2 memory;
    nvml::Memory old{};
    int status = m_library.call(nvml::k_memory_v2, m_device, &memory);
    if (status != nvml::k_success) {
      status = m_library.call(nvml::k_memory, m_device, &old);
      memory = {.total = old.total, .free = old.free, .used = old.used};
    }
    const auto known = [&](unsigned long long bytes) {
      return status == nvml::k_success ? std::optional<double>(bytes) : std::nullopt;
    };
    m_reading[Measure::memory_total] = known(memory.total);
    m_reading[Measure::memory_used] = known(memory.used);
    m_reading[Measure::memory_free] = known(memory.free);
    m_reading[Measure::memory_reserved] = known(memory.reserved);
    m_reading.problem.set(
        status == nvml::k_success || status == nvml::k_not_supported ? "" : m_library.error_text(status));
    if (status == nvml::k_not_supported || (status == nvml::k_success && memory.total == 0)) {
      read_main_memory(m_reading);
    }
  }

  void read_numbers(const Measures& wanted) {
    const auto take = [&](Measure measure, double unit, const auto& function, auto... selector) {
      if (wanted.test(static_cast<std::size_t>(measure))) {
        const auto value = m_library.read<unsigned>(function, m_device, selector...);
        m_reading[measure] = value ? std::optional(*value * unit) : std::nullopt;
      }
    };
    take(Measure::power, 1e-3, nvml::k_power);
    take(Measure::power_limit, 1e-3, nvml::k_power_limit);
    take(Measure::temperature, 1, nvml::k_temperature, nvml::TemperatureSensor::core);
    take(Measure::sm_clock, 1, nvml::k_clock, nvml::Clock::multiprocessor);
    take(Measure::memory_clock, 1, nvml::k_clock, nvml::Clock::memory);
    take(Measure::fan, 1, nvml::k_fan);
    if (wanted.test(static_cast<std::size_t>(Measure::performance_state))) {
      const auto state = m_library.read<nvml::PerformanceState>(nvml::k_performance_state, m_device);
      m_reading[Measure::performance_state] = state && *state <= nvml::PerformanceState::p15
                                                  ? std::optional<double>(static_cast<int>(*state))
                                                  : std::nullopt;
    }
    if (wanted.test(static_cast<std::size_t>(Measure::throttle_reasons))) {
      m_reading[Measure::throttle_reasons] =
          m_library.read<unsigned long long>(nvml::k_throttle_reasons, m_device);
    }
  }

  // The figures are for the time between two samples. Profilers need the same counters, so an idle GPU is
  // left alone.
  void read_unit_activity() {
    constexpr double k_longest_interval = 32;
    if (m_lacks_unit_activity || m_reading[Measure::utilization].value_or(0) == 0 ||
        m_reading.time < m_unit_sample_time + m_unit_interval) {
      return;
    }
    const bool is_first = m_unit_samples[0] == nullptr;
    for (nvml::GpmSample& sample : m_unit_samples) {
      m_lacks_unit_activity |= is_first && m_library.call(nvml::k_gpm_allocate, &sample) != nvml::k_success;
    }
    std::swap(m_unit_samples[0], m_unit_samples[1]);
    m_unit_sample_time = m_reading.time;
    // The counters add up between two samples, so rare ones lose nothing.
    m_unit_interval = std::min(2 * m_unit_interval, k_longest_interval);
    m_lacks_unit_activity = m_lacks_unit_activity || m_library.call(nvml::k_gpm_sample, m_device,
                                                                    m_unit_samples[1]) != nvml::k_success;
    const auto request = std::make_unique<nvml::GpmRequest>(
        nvml::GpmRequest{nvml::k_gpm_request_version,
                         2,
                         m_unit_samples[0],
                         m_unit_samples[1],
                         {{{nvml::k_gpm_fp32_activity}, {nvml::k_gpm_tensor_activity}}}});
    const bool is_read =
        !is_first && !m_lacks_unit_activity &&
        m_library.call(nvml::k_gpm_metrics, request.get()) == nvml::k_success &&
        all(std::span(request->metrics).first(2), [](const nvml::GpmMetric& metric) {
          return metric.status == nvml::k_success && metric.value >= 0 && metric.value <= 100;
        });
    m_reading[Measure::fp32_activity] = is_read ? std::optional(request->metrics[0].value) : std::nullopt;
    m_reading[Measure::tensor_activity] = is_read ? std::optional(request->metrics[1].value) : std::nullopt;
  }

  void read_processes() {
    std::vector<nvml::ProcessInfo> listed(512);
    auto count = static_cast<unsigned>(listed.size());
    const int status = m_library.call(nvml::k_processes, m_device, &count, listed.data());
    listed.resize(status == nvml::k_success ? std::min<std::size_t>(count, m_reading.process_list.size())
                                            : 0);
    const std::vector<GpuProcess> before(m_reading.processes().begin(), m_reading.processes().end());
    for (std::size_t i = 0; i < listed.size(); ++i) {
      const GpuProcess* known = first(before, [&](const GpuProcess& use) { return use.id == listed[i].id; });
      GpuProcess& process = m_reading.process_list.at(i) =
          known != nullptr ? *known : GpuProcess{listed[i].id};
      process.memory = listed[i].memory == nvml::k_value_not_available
                           ? std::nullopt
                           : std::optional<double>(listed[i].memory);
      if (known == nullptr) {
        identify(process);
      }
    }
    m_reading[Measure::processes] =
        status == nvml::k_success ? std::optional<double>(listed.size()) : std::nullopt;
    m_process_list_time = m_reading.time;
  }

  const nvml::Library& m_library;
  nvml::Device m_device = nullptr;
  GpuReading m_reading;
  bool m_memory_changed = false;
  double m_process_list_time = -1;
  std::array<nvml::GpmSample, 2> m_unit_samples{};
  double m_unit_sample_time = -1;
  double m_unit_interval = 1;
  bool m_lacks_unit_activity = false;
};

Result<unsigned> count_gpus(const std::optional<nvml::Library>& library) {
  if (!library) {
    return fail("NVIDIA's driver library, libnvidia-ml.so.1, is not here");
  }
  unsigned count = 0;
  int status = library->call(nvml::k_init);
  if (status == nvml::k_success) {
    status = library->call(nvml::k_device_count, &count);
  }
  if (status != nvml::k_success) {
    return fail("the NVIDIA driver does not work: {reason}", library->error_text(status));
  }
  return count > 0 ? Result<unsigned>(count) : fail("the NVIDIA driver shows no GPU");
}

std::uint64_t throttle_reasons(const GpuReading& reading) {
  return static_cast<std::uint64_t>(reading[Measure::throttle_reasons].value_or(0));
}

std::string_view bytes_of(const GpuReading& reading) {
  return {reinterpret_cast<const char*>(&reading), sizeof reading};
}

void send_samples(int pipe, const Measures& wanted, std::optional<double> interval) {
  const auto sampled = sample_gpus(wanted, interval, [&](const GpuSample& sample) {
    return all(sample, [&](const GpuReading& reading) { return os::write_all(pipe, bytes_of(reading)); });
  });
  if (!sampled) {
    GpuReading failure{.is_driver_failure = true};
    failure.problem.set(sampled.error().message);
    os::write_all(pipe, bytes_of(failure));
  }
}

}  // namespace

Result<void> sample_gpus(const Measures& wanted, std::optional<double> interval,
                         const std::function<bool(const GpuSample&)>& take) {
  // Even the briefest CUDA process holds GPU memory for 0.1 s, so the fast interval cannot miss it.
  constexpr double k_fast_interval = 0.04;
  constexpr double k_slow_interval = 0.25;
  const auto library = nvml::Library::open();
  const unsigned count = TRY(count_gpus(library));
  std::vector<GpuReader> readers;
  readers.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    readers.emplace_back(*library, index);
  }
  // These change slowly, so they are read at most once in a slow interval.
  Measures slow = measures_of({Measure::temperature, Measure::fan, Measure::power_limit});
  if (!interval) {
    slow |= measures_of({Measure::power, Measure::throttle_reasons});
  }
  GpuSample sample(count);
  std::optional<double> last_change;
  for (double due = os::steady_seconds(), last_full_sample = -1;;) {
    Measures measures = wanted & ~slow;
    if (due >= last_full_sample + k_slow_interval * 0.9) {
      measures = wanted;
      last_full_sample = due;
    }
    for (unsigned index = 0; index < count; ++index) {
      sample[index] = readers[index].read(measures);
      if (readers[index].memory_changed()) {
        last_change = due;
      }
    }
    if (!take(sample)) {
      return {};
    }
    const bool is_stable = last_change && due >= *last_change + 3;
    due = std::max(due + interval.value_or(is_stable ? k_slow_interval : k_fast_interval),
                   os::steady_seconds());
    std::this_thread::sleep_for(os::Seconds(due - os::steady_seconds()));
  }
}

bool GpuReading::is_throttled() const {
  return !snapshot::throttling_faults(throttle_reasons(*this)).empty();
}

bool GpuReading::is_power_capped() const {
  return (throttle_reasons(*this) & nvml::k_power_cap) != 0;
}

Measures measures_of(const std::vector<Measure>& measures) {
  Measures set;
  for (const Measure measure : measures) {
    set.set(static_cast<std::size_t>(measure));
  }
  return set;
}

Measures overview_measures() {
  return measures_of({Measure::memory_used, Measure::utilization, Measure::power, Measure::power_limit,
                      Measure::temperature, Measure::throttle_reasons, Measure::processes});
}

Measures unit_activity_measures() {
  return measures_of({Measure::fp32_activity, Measure::tensor_activity});
}

GpuSampler::GpuSampler(Measures wanted, std::optional<double> interval) {
  os::Pipe samples = os::Pipe::open();
  const int pipe = samples.write_end.number();
  m_helper = os::Process::fork_helper("gpu-sampler", {pipe}, [&] { send_samples(pipe, wanted, interval); });
  m_pipe = std::move(samples.read_end);
}

Result<GpuReading> GpuSampler::receive() {
  GpuReading reading;
  const bool has_arrived = read(m_pipe.number(), &reading, sizeof reading) == sizeof reading;
  if (has_arrived && !reading.is_driver_failure) {
    return reading;
  }
  close_descriptor();
  return has_arrived ? fail(Error{reading.problem.text()}) : fail("the NVIDIA driver's library crashed");
}

Strings local_cuda_processes() {
  Strings found;
  for (const int id : all_process_ids()) {
    const auto status = has_loaded_cuda(id) ? process_status(id) : std::nullopt;
    if (status && id != getpid()) {
      found.push_back(fmt::format("{} ({})", status->name, id));
    }
  }
  return found;
}

}  // namespace gpuready::monitor
