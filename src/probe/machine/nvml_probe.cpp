#include "probe/machine/nvml_probe.h"

#include "formats/json_codec.h"
#include "nvidia/nvml.h"
#include "os/machine_files.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

namespace nvml = nvidia::nvml;

std::string pci_address_text(const nvml::PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

void query_usage(const nvml::Library& library, nvml::Device device, snapshot::Gpu& gpu) {
  // Version 1 of this call counts the driver's own reservation as used.
  if (const auto memory = library.read<nvml::MemoryV2>(nvml::k_memory_v2, device)) {
    gpu.memory_total = memory->total;
    gpu.memory_used = memory->used;
  } else if (const auto old = library.read<nvml::Memory>(nvml::k_memory, device)) {
    gpu.memory_total = old->total;
    gpu.memory_used = old->used;
  }
  std::vector<nvml::ProcessInfo> processes(256);
  auto count = static_cast<unsigned>(processes.size());
  const int status = library.call(nvml::k_processes, device, &count, processes.data());
  processes.resize(status == nvml::k_success ? std::min<std::size_t>(count, processes.size()) : 0);
  for (const nvml::ProcessInfo& process : processes) {
    // In a container NVML gives the host's process ids, which may belong to unrelated processes here.
    const bool uses_gpu =
        contains(os::read_text(fmt::format("/proc/{}/maps", process.id)).value_or("libcuda"), "libcuda");
    gpu.processes.push_back(
        {static_cast<int>(process.id),
         uses_gpu ? os::MachineFiles().text(fmt::format("/proc/{}/comm", process.id)).value_or("") : "",
         process.memory == nvml::k_value_not_available ? std::nullopt
                                                       : std::optional<std::int64_t>(process.memory)});
  }
  if (const auto mode = library.read<nvml::ComputeMode>(nvml::k_compute_mode, device)) {
    gpu.compute_mode = snapshot::ComputeMode::exclusive;
    if (*mode == nvml::ComputeMode::shared) {
      gpu.compute_mode = snapshot::ComputeMode::shared;
    } else if (*mode == nvml::ComputeMode::prohibited) {
      gpu.compute_mode = snapshot::ComputeMode::prohibited;
    }
  }
  unsigned mig = 0;
  if (library.read<unsigned>(nvml::k_mig_mode, device, &mig) && mig == nvml::k_mig_on) {
    gpu.mig_instances = 0;
    const unsigned max_instances = library.read<unsigned>(nvml::k_max_mig_devices, device).value_or(0);
    for (unsigned i = 0; i < max_instances; ++i) {
      if (const auto instance = library.read<nvml::Device>(nvml::k_mig_device, device, i)) {
        ++*gpu.mig_instances;
        gpu.mig_uuids.resize(i);
        gpu.mig_uuids.push_back(library.read_text(nvml::k_uuid, *instance).value_or(""));
      }
    }
  }
}

void query_health(const nvml::Library& library, nvml::Device device, snapshot::Gpu& gpu) {
  gpu.uncorrected_errors = library.read<unsigned long long>(
      nvml::k_memory_errors, device, nvml::MemoryError::uncorrected, nvml::EccCounter::driver_load);
  unsigned corrected_rows = 0;
  unsigned uncorrected_rows = 0;
  unsigned pending = 0;
  if (const auto failed = library.read<unsigned>(nvml::k_remapped_rows, device, &corrected_rows,
                                                 &uncorrected_rows, &pending)) {
    gpu.remap_pending = pending != 0;
    gpu.remap_failed = *failed != 0;
  }
  gpu.throttle_reasons = library.read<unsigned long long>(nvml::k_throttle_reasons, device);
  gpu.link_width = library.read<unsigned>(nvml::k_link_width, device);
  gpu.link_width_limit = library.read<unsigned>(nvml::k_max_link_width, device);
}

snapshot::NvlinkGroup query_link_end(const nvml::Library& library, nvml::Device device, unsigned link) {
  const auto end = library.read<nvml::NvLinkDeviceType>(nvml::k_nvlink_device_type, device, link);
  if (end == nvml::NvLinkDeviceType::nvswitch || end == nvml::NvLinkDeviceType::cpu) {
    return {end == nvml::NvLinkDeviceType::cpu ? snapshot::NvlinkEnd::cpu : snapshot::NvlinkEnd::nvswitch};
  }
  const auto peer = end == nvml::NvLinkDeviceType::gpu
                        ? library.read<nvml::PciInfo>(nvml::k_nvlink_peer, device, link)
                        : std::nullopt;
  return peer ? snapshot::NvlinkGroup{snapshot::NvlinkEnd::gpu, pci_address_text(*peer)}
              : snapshot::NvlinkGroup();
}

void query_nvlinks(const nvml::Library& library, nvml::Device device, snapshot::Gpu& gpu) {
  // More than any GPU has. A card's links need not be numbered from 0 or without gaps.
  constexpr unsigned k_max_links = 64;
  for (unsigned link = 0; link < k_max_links; ++link) {
    const auto state = library.read<nvml::EnableState>(nvml::k_nvlink_state, device, link);
    if (!state) {
      continue;
    }
    if (*state != nvml::EnableState::off) {
      // If one link goes to a switch, they all do. Skipping the other queries saves time.
      const bool uses_switch =
          !gpu.nvlinks.empty() && gpu.nvlinks.front().end == snapshot::NvlinkEnd::nvswitch;
      const snapshot::NvlinkGroup found =
          uses_switch ? gpu.nvlinks.front() : query_link_end(library, device, link);
      snapshot::NvlinkGroup* group = first(gpu.nvlinks, [&](const snapshot::NvlinkGroup& known) {
        return known.end == found.end && known.address == found.address;
      });
      if (group == nullptr) {
        group = &gpu.nvlinks.emplace_back(found);
      }
      ++group->links;
    }
    gpu.nvlink = !gpu.nvlinks.empty();
  }
}

void query_fabric(const nvml::Library& library, nvml::Device device, snapshot::Gpu& gpu) {
  const auto fabric = library.read<nvml::FabricInfo>(nvml::k_fabric, device);
  if (!fabric || fabric->state == nvml::k_no_fabric) {
    return;
  }
  // The status means something only once registration has ended.
  if (fabric->state != nvml::k_fabric_completed) {
    gpu.fabric_problem = fabric->state == nvml::k_fabric_not_started ? tr("registration has not started")
                                                                     : tr("registration has not finished");
  } else if (fabric->status == nvml::k_not_supported) {
    return;
  } else if (fabric->status != nvml::k_success) {
    gpu.fabric_problem = tr("registration failed: {reason}", library.error_text(fabric->status));
  }
  gpu.fabric_ready = !gpu.fabric_problem;
}

snapshot::Gpu query_gpu(const nvml::Library& library, unsigned index) {
  snapshot::Gpu gpu{.index = static_cast<int>(index)};
  nvml::Device device = nullptr;
  const int status = library.call(nvml::k_device, index, &device);
  if (status != nvml::k_success) {
    gpu.name = tr("GPU {index}", index);
    gpu.problem = library.error_text(status);
    return gpu;
  }
  gpu.name = library.read_text(nvml::k_name, device).value_or("NVIDIA GPU");
  gpu.uuid = library.read_text(nvml::k_uuid, device).value_or("");
  if (const auto pci = library.read<nvml::PciInfo>(nvml::k_pci_info, device)) {
    gpu.address = pci_address_text(*pci);
  }
  int major = 0;
  if (const auto minor = library.read<int>(nvml::k_capability, device, &major)) {
    gpu.capability = major * 10 + *minor;
  }
  query_usage(library, device, gpu);
  query_health(library, device, gpu);
  query_nvlinks(library, device, gpu);
  query_fabric(library, device, gpu);
  return gpu;
}

snapshot::Nvml query_nvml() {
  const auto library = nvml::Library::open();
  if (!library) {
    return {.state = snapshot::NvmlState::absent};
  }
  unsigned count = 0;
  int status = library->call(nvml::k_init);
  if (status == nvml::k_success) {
    status = library->call(nvml::k_device_count, &count);
  }
  if (status != nvml::k_success) {
    return {snapshot::NvmlState::failed, status, library->error_text(status)};
  }
  snapshot::Nvml answer{.state = snapshot::NvmlState::working,
                        .driver = library->read_text(nvml::k_driver_version)};
  if (const auto cuda = library->read<int>(nvml::k_cuda_version)) {
    answer.cuda = fmt::format("{}.{}", *cuda / 1000, *cuda % 1000 / 10);
  }
  for (unsigned index = 0; index < count; ++index) {
    answer.gpus.push_back(query_gpu(*library, index));
  }
  return answer;
}

}  // namespace

NvmlProbe::NvmlProbe(os::Seconds deadline)
    : m_deadline(deadline),
      m_child(os::Process::fork_function([] { return formats::json_line(query_nvml()); }, deadline)) {}

snapshot::Nvml NvmlProbe::finish() {
  if (!m_child) {
    return {.state = snapshot::NvmlState::not_asked, .error = m_child.error().message};
  }
  const os::ProcessResult completion = m_child->wait();
  if (completion.timed_out) {
    return {.state = snapshot::NvmlState::hung,
            .error = tr("NVML gave no answer in {seconds:g} seconds", m_deadline.count())};
  }
  return formats::parse_json_as<snapshot::Nvml>(completion.output)
      .value_or(snapshot::Nvml{.state = snapshot::NvmlState::hung,
                               .error = tr("NVML crashed (exit status {status})", completion.status)});
}

}  // namespace gpuready::probe
