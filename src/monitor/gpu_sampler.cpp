#include "monitor/gpu_sampler.h"

#include <unistd.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "nvidia/nvml.h"
#include "os/process.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

static_assert(std::is_trivially_copyable_v<GpuReading>);

struct ProcessStatus {
  std::string name;
  std::int64_t parent = 0;
  std::int64_t started = 0;
};

std::optional<ProcessStatus> status_of_process(std::int64_t id) {
  const std::string text = os::read_bytes(fmt::format("/proc/{}/stat", id)).value_or("");
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  const auto fields = words(std::string_view(text).substr(std::min(close + 1, text.size())));
  if (open == std::string::npos || fields.size() < 20) {
    return std::nullopt;
  }
  return ProcessStatus{text.substr(open + 1, close - open - 1), parse_integer(fields[1]).value_or(0),
                       parse_integer(fields[19]).value_or(0)};
}

bool has_loaded_cuda(std::int64_t id) {
  return contains(os::read_bytes(fmt::format("/proc/{}/maps", id)).value_or(""), "libcuda");
}

void identify(GpuProcessUse& process) {
  const auto status = status_of_process(process.id);
  if (!status) {
    return;
  }
  auto ancestor = status;
  for (int depth = 0; ancestor && ancestor->parent != getppid() && depth < 64; ++depth) {
    ancestor = status_of_process(ancestor->parent);
  }
  // The kernel gives the machine's own namespace this number.
  const bool ids_are_ours = os::link_target("/proc/self/ns/pid") == "pid:[4026531836]";
  if (ancestor || ids_are_ours || has_loaded_cuda(process.id)) {
    process.name.set(status->name);
    const bool older = status->started < status_of_process(getppid()).value_or(ProcessStatus()).started;
    process.kin = ancestor ? GpuProcessUse::Kin::descendant : older ? GpuProcessUse::Kin::older : process.kin;
  }
}

void read_main_memory(GpuReading& reading) {
  const std::string text = os::read_bytes("/proc/meminfo").value_or("");
  const auto bytes = [&](std::string_view label) {
    return static_cast<double>(
               parse_integer(trim(split_once(split_once(text, label).second, "kB").first)).value_or(0)) *
           1024;
  };
  reading.unified = true;
  reading[Measure::memory_total] = bytes("MemTotal:");
  reading[Measure::memory_free] = bytes("MemAvailable:");
  reading[Measure::memory_used] = bytes("MemTotal:") - bytes("MemAvailable:");
}

class GpuMeter {
public:
  GpuMeter(const nvidia::nvml::Library& library, unsigned index, unsigned count)
      : m_library(library), m_reading{.index = index, .gpu_count = count} {
    const int status = library.call(nvidia::nvml::k_device, index, &m_device);
    m_reading.driver.set(library.read_text(nvidia::nvml::k_driver_version).value_or(""));
    if (status != nvidia::nvml::k_success) {
      m_device = nullptr;
      m_reading.problem.set(library.error_text(status));
      return;
    }
    m_reading.name.set(library.read_text(nvidia::nvml::k_name, m_device).value_or("NVIDIA GPU"));
    m_reading.uuid.set(library.read_text(nvidia::nvml::k_uuid, m_device).value_or(""));
    if (const auto pci = library.read<nvidia::nvml::PciInfo>(nvidia::nvml::k_pci_info, m_device)) {
      m_reading.address.set(fmt::format("{:08X}:{:02X}:{:02X}.0", pci->domain, pci->bus, pci->device));
    }
  }

  // What is not wanted keeps its last value.
  const GpuReading& read(const Measures& wanted) {
    const auto wants = [&](const std::vector<Measure>& measures) {
      return m_device != nullptr && (wanted & measures_of(measures)).any();
    };
    const auto before = m_reading[Measure::memory_used];
    if (wants(
            {Measure::memory_total, Measure::memory_used, Measure::memory_free, Measure::memory_reserved})) {
      read_memory();
    }
    if (wants({Measure::utilization, Measure::memory_utilization})) {
      const auto rates = m_library.read<nvidia::nvml::Utilization>(nvidia::nvml::k_utilization, m_device);
      m_reading[Measure::utilization] = rates ? std::optional<double>(rates->gpu) : std::nullopt;
      m_reading[Measure::memory_utilization] = rates ? std::optional<double>(rates->memory) : std::nullopt;
    }
    read_numbers(m_device != nullptr ? wanted : Measures());
    m_reading.time = os::steady_seconds();
    m_reading.unix_milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(
                                      std::chrono::system_clock::now().time_since_epoch())
                                      .count();
    m_memory_moved = !m_reading.unified && before && before != m_reading[Measure::memory_used];
    // The list is slow to get, and hardly changes unless memory does.
    if (wants({Measure::processes}) &&
        (m_memory_moved || m_reading.unified || m_reading.time > m_listed + 0.5)) {
      read_processes();
    }
    return m_reading;
  }

  bool memory_moved() const { return m_memory_moved; }

private:
  void read_memory() {
    nvidia::nvml::MemoryV2 memory;
    nvidia::nvml::Memory old{};
    int status = m_library.call(nvidia::nvml::k_memory_v2, m_device, &memory);
    if (status != nvidia::nvml::k_success) {
      status = m_library.call(nvidia::nvml::k_memory, m_device, &old);
      memory = {.total = old.total, .free = old.free, .used = old.used};
    }
    const auto known = [&](unsigned long long bytes) {
      return status == nvidia::nvml::k_success ? std::optional<double>(bytes) : std::nullopt;
    };
    m_reading[Measure::memory_total] = known(memory.total);
    m_reading[Measure::memory_used] = known(memory.used);
    m_reading[Measure::memory_free] = known(memory.free);
    m_reading[Measure::memory_reserved] = known(memory.reserved);
    m_reading.problem.set(status == nvidia::nvml::k_success || status == nvidia::nvml::k_not_supported
                              ? ""
                              : m_library.error_text(status));
    if (status == nvidia::nvml::k_not_supported || (status == nvidia::nvml::k_success && memory.total == 0)) {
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
    take(Measure::power, 1e-3, nvidia::nvml::k_power);
    take(Measure::power_limit, 1e-3, nvidia::nvml::k_power_limit);
    take(Measure::temperature, 1, nvidia::nvml::k_temperature, nvidia::nvml::Thermometer::core);
    take(Measure::sm_clock, 1, nvidia::nvml::k_clock, nvidia::nvml::Clock::multiprocessor);
    take(Measure::memory_clock, 1, nvidia::nvml::k_clock, nvidia::nvml::Clock::memory);
    take(Measure::fan, 1, nvidia::nvml::k_fan);
    if (wanted.test(static_cast<std::size_t>(Measure::performance_state))) {
      const auto state =
          m_library.read<nvidia::nvml::PerformanceState>(nvidia::nvml::k_performance_state, m_device);
      m_reading[Measure::performance_state] = state && *state <= nvidia::nvml::PerformanceState::p15
                                                  ? std::optional<double>(static_cast<int>(*state))
                                                  : std::nullopt;
    }
    if (wanted.test(static_cast<std::size_t>(Measure::throttle_reasons))) {
      m_reading[Measure::throttle_reasons] =
          m_library.read<unsigned long long>(nvidia::nvml::k_throttle_reasons, m_device);
    }
  }

  void read_processes() {
    std::vector<nvidia::nvml::ProcessInfo> listed(512);
    auto count = static_cast<unsigned>(listed.size());
    const int status = m_library.call(nvidia::nvml::k_processes, m_device, &count, listed.data());
    listed.resize(
        status == nvidia::nvml::k_success ? std::min<std::size_t>(count, m_reading.process_list.size()) : 0);
    const std::vector<GpuProcessUse> before(m_reading.processes().begin(), m_reading.processes().end());
    for (std::size_t i = 0; i < listed.size(); ++i) {
      const GpuProcessUse* known =
          first(before, [&](const GpuProcessUse& use) { return use.id == listed[i].id; });
      GpuProcessUse& process = m_reading.process_list.at(i) =
          known != nullptr ? *known : GpuProcessUse{listed[i].id};
      process.memory = listed[i].memory == nvidia::nvml::k_unknown_amount
                           ? std::nullopt
                           : std::optional<double>(listed[i].memory);
      if (known == nullptr) {
        identify(process);
      }
    }
    m_reading[Measure::processes] =
        status == nvidia::nvml::k_success ? std::optional<double>(listed.size()) : std::nullopt;
    m_listed = m_reading.time;
  }

  const nvidia::nvml::Library& m_library;
  nvidia::nvml::Device m_device = nullptr;
  GpuReading m_reading;
  bool m_memory_moved = false;
  double m_listed = -1;
};

Result<unsigned> count_gpus(const std::optional<nvidia::nvml::Library>& library) {
  if (!library) {
    return fail("NVIDIA's driver library, libnvidia-ml.so.1, is not here");
  }
  unsigned count = 0;
  int status = library->call(nvidia::nvml::k_init);
  status = status == nvidia::nvml::k_success ? library->call(nvidia::nvml::k_device_count, &count) : status;
  if (status != nvidia::nvml::k_success) {
    return fail("the NVIDIA driver does not work: {}", library->error_text(status));
  }
  return count > 0 ? Result<unsigned>(count) : fail("the NVIDIA driver shows no GPU");
}

std::string_view bytes_of(const GpuReading& reading) {
  return {reinterpret_cast<const char*>(&reading), sizeof reading};
}

void send_samples(int pipe, const Measures& wanted, std::optional<double> interval) {
  const auto sampled = sample_gpus(wanted, interval, [&](const GpuSample& sample) {
    return all(sample, [&](const GpuReading& reading) { return os::write_all(pipe, bytes_of(reading)); });
  });
  if (!sampled) {
    GpuReading failure;
    failure.problem.set(sampled.error().message);
    os::write_all(pipe, bytes_of(failure));
  }
}

}  // namespace

Result<void> sample_gpus(const Measures& wanted, std::optional<double> interval,
                         const std::function<bool(const GpuSample&)>& take) {
  // A process that opens a GPU holds its memory for a tenth of a second at least.
  constexpr double k_quick = 0.04;
  constexpr double k_calm = 0.25;
  const auto library = nvidia::nvml::Library::open();
  const auto count = count_gpus(library);
  if (!count) {
    return fail(count.error());
  }
  std::vector<GpuMeter> meters;
  meters.reserve(*count);
  for (unsigned index = 0; index < *count; ++index) {
    meters.emplace_back(*library, index, *count);
  }
  // What changes slowly is read only at the calm pace.
  Measures slow = measures_of({Measure::temperature, Measure::fan, Measure::power_limit});
  slow |= interval ? Measures() : measures_of({Measure::power, Measure::throttle_reasons});
  GpuSample sample(*count);
  std::optional<double> moved;
  for (double due = os::steady_seconds(), full = -1;;) {
    const bool in_full = due >= full + k_calm * 0.9;
    full = in_full ? due : full;
    for (unsigned index = 0; index < *count; ++index) {
      sample[index] = meters[index].read(in_full ? wanted : wanted & ~slow);
      moved = meters[index].memory_moved() ? due : moved;
    }
    if (!take(sample)) {
      return {};
    }
    due = std::max(due + interval.value_or(!moved || due < *moved + 3 ? k_quick : k_calm),
                   os::steady_seconds());
    std::this_thread::sleep_for(os::Seconds(due - os::steady_seconds()));
  }
}

Measures measures_of(const std::vector<Measure>& measures) {
  Measures set;
  for (const Measure measure : measures) {
    set.set(static_cast<std::size_t>(measure));
  }
  return set;
}

GpuSampler::GpuSampler(Measures wanted, std::optional<double> interval) {
  os::PipeEnds ends = os::PipeEnds::open();
  const int pipe = ends.writing.number();
  m_helper = os::Helper::start("gpu-sampler", {pipe}, [&] { send_samples(pipe, wanted, interval); });
  m_pipe = std::move(ends.reading);
}

Result<std::vector<GpuSample>> GpuSampler::receive() {
  const std::string bytes = os::read_some(m_pipe.number());
  if (bytes.empty()) {
    close_descriptor();
    return fail("the NVIDIA driver's library crashed");
  }
  m_received += bytes;
  std::vector<GpuSample> samples;
  std::size_t taken = 0;
  for (; m_received.size() - taken >= sizeof(GpuReading); taken += sizeof(GpuReading)) {
    GpuReading& reading = m_incomplete.emplace_back();
    std::memcpy(&reading, m_received.data() + taken, sizeof reading);
    if (reading.gpu_count == 0) {
      close_descriptor();
      return fail("{}", reading.problem.text());
    }
    if (m_incomplete.size() == reading.gpu_count) {
      samples.push_back(std::exchange(m_incomplete, {}));
    }
  }
  m_received.erase(0, taken);
  return samples;
}

Strings local_cuda_processes() {
  Strings found;
  for (const std::string& name : os::names_in("/proc")) {
    const auto id = parse_integer(name);
    const auto status = id && has_loaded_cuda(*id) ? status_of_process(*id) : std::nullopt;
    if (status && *id != getpid()) {
      found.push_back(fmt::format("{} ({})", status->name, *id));
    }
  }
  return found;
}

}  // namespace gpuready::monitor
