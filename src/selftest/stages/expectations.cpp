#include "selftest/stages/expectations.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "snapshot/gpus.h"
#include "snapshot/throttling.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

GpuSpeeds speeds_of(const TestInput& input, const std::string& name) {
  const std::string model = input.catalog.gpu_named(name).value_or(catalog::GpuModel()).name;
  GpuSpeeds speeds;
  // A variant sorts after its model.
  for (const auto& [key, known] : input.known.speed) {
    if (key == model ||
        (key.starts_with(model + " ") && contains(lower(name), lower(key.substr(model.size() + 1))))) {
      speeds = known;
    }
  }
  return speeds;
}

std::optional<Range> range_below(std::optional<double> peak, double share) {
  return peak ? std::optional(Range{*peak * share, *peak}) : std::nullopt;
}

Strings throttling(const Sensors& sensors) {
  Strings reasons = snapshot::throttling_faults(sensors.throttle_reasons);
  if ((sensors.throttle_reasons & nvidia::nvml::k_clocks_set_low) != 0) {
    reasons.insert(reasons.begin(), "its clocks were set low");
  }
  if (sensors.watts_limit && sensors.watts_limit < sensors.usual_watts_limit) {
    reasons.push_back(fmt::format("its power is limited to {} W of {} W", *sensors.watts_limit,
                                  *sensors.usual_watts_limit));
  }
  if (sensors.clock && sensors.top_clock && *sensors.clock * 3 < *sensors.top_clock * 2) {
    reasons.push_back(fmt::format("it ran at {} of {} MHz", *sensors.clock, *sensors.top_clock));
  }
  return reasons;
}

}  // namespace

report::Report check_only(const TestInput& input, const std::vector<Device>& devices) {
  snapshot::Snapshot narrowed{.machine = input.snapshot.machine};
  narrowed.machine.nvml.gpus =
      filtered(snapshot::machine_gpus(narrowed.machine, input.catalog), [&](const snapshot::Gpu& gpu) {
        return any(devices, [&](const Device& device) { return device.address == gpu.address; });
      });
  report::Report report;
  if (narrowed.machine.nvml.gpus.size() != devices.size()) {
    report.skip({cause::pcie_acs_redirect}, "the GPUs' places on the PCIe bus cannot be seen from here");
    return report;
  }
  std::erase_if(narrowed.machine.pci,
                [](const snapshot::PciDevice& device) { return device.role == snapshot::PciRole::rdma; });
  // Callers ask about PCIe only when they know that it is used.
  for (snapshot::Gpu& gpu : narrowed.machine.nvml.gpus) {
    gpu.nvlink = false;
  }
  const snapshot::Target target;
  checks::check_pcie({narrowed, target, input.catalog}, report);
  return report;
}

Expectations::Expectations(const TestInput& input, const Device& device)
    : m_known(input.known), m_device(device), m_speeds(speeds_of(input, device.name)) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const auto* listed =
      first(machine.nvml.gpus, [&](const snapshot::Gpu& gpu) { return gpu.address == device.address; });
  const snapshot::Gpu gpu = listed != nullptr ? *listed : snapshot::Gpu{.name = device.name};
  const snapshot::PciDevice* card = machine.pci_device(device.address);
  m_coupled = snapshot::is_coupled(gpu, input.catalog) || device.integrated;
  m_virtual = machine.surroundings.virtual_machine;
  m_uplinks = m_coupled ? std::vector<snapshot::Uplink>() : snapshot::uplinks_above(machine, device.address);
  m_width = gpu.link_width || card == nullptr ? gpu.link_width : card->link_width;
  // A link that is narrow by the machine's design is all that can be expected.
  const bool too_narrow = m_width && !snapshot::is_narrow_by_design(machine, device.address, *m_width);
  const auto limit = gpu.link_width_limit || card == nullptr ? gpu.link_width_limit : card->link_width_limit;
  m_due_width = too_narrow ? std::max(m_width, limit) : m_width;
}

std::optional<double> Expectations::link_speed(std::optional<int> generation,
                                               std::optional<int> width) const {
  const auto lane = m_known.pcie_lane.find(std::to_string(generation.value_or(m_speeds.pcie.value_or(0))));
  return width > 0 && lane != m_known.pcie_lane.end() ? std::optional(lane->second * *width) : std::nullopt;
}

std::optional<double> Expectations::pcie_speed_to(const Expectations& peer) const {
  std::optional<double> speed = link_speed(m_device.link_generation, m_width);
  for (const snapshot::Uplink& link : m_uplinks) {
    // Copies turn at the first switch that the two share.
    const bool shared =
        any(peer.m_uplinks, [&](const snapshot::Uplink& other) { return other.address == link.address; });
    if (const auto above = shared ? std::nullopt : link_speed(link.due_generation, link.due_width)) {
      speed = std::min(speed, above);
    }
  }
  return speed;
}

std::optional<Range> Expectations::nvlink_range(const snapshot::NvlinkRoute& route) const {
  const Shares& least = m_known.least;
  if (route.kind == snapshot::NvlinkRoute::Kind::switched) {
    return range_below(m_speeds.nvlink, least.nvswitch);
  }
  if (route.links && m_speeds.nvlink && m_speeds.nvlinks > 0) {
    return range_below(*m_speeds.nvlink * *route.links / *m_speeds.nvlinks, least.nvlink_pair);
  }
  return range_below(m_speeds.nvlink, least.nvlink);
}

bool Expectations::host_path_is_hidden(const Reading& reading) const {
  const Sensors& sensors = reading.sensors;
  const bool is_degraded = m_width != m_due_width ||
                           (sensors.link_generation && sensors.link_generation < sensors.top_link_generation);
  return m_virtual && !m_coupled && !is_degraded;
}

std::optional<Range> Expectations::host_range(const Reading& reading, double typical) const {
  const Shares& least = m_known.least;
  if (m_coupled) {
    return range_below(m_speeds.host, least.host);
  }
  std::optional<double> peak = link_speed(reading.sensors.top_link_generation, m_due_width);
  if (m_speeds.host) {
    peak = std::min(peak, m_speeds.host);
  }
  for (const snapshot::Uplink& link : m_uplinks) {
    if (const auto above = link_speed(link.due_generation, link.due_width)) {
      peak = std::min(peak, above);
    }
  }
  auto range = range_below(peak, least.host);
  if (range && host_path_is_hidden(reading)) {
    range->low = std::min(range->low, std::max(least.virtual_link, typical * least.virtual_sibling));
  }
  return range;
}

std::optional<Range> Expectations::matmul_range(const Reading& reading) const {
  const Shares& least = m_known.least;
  double share = m_speeds.power_limited ? least.matmul_power_limited : least.matmul;
  share *= reading.name == "burn" ? least.burn : 1;
  if (contains(reading.detail, "own kernel")) {
    // The fp16 kernel is Volta's, whatever it runs on.
    const auto own = least.own_kernel.find(
        contains(reading.detail, "fp16") ? "7" : std::to_string(m_device.capability / 10));
    if (own == least.own_kernel.end()) {
      return std::nullopt;
    }
    share *= own->second;
  }
  return range_below(m_speeds.tflops, share);
}

std::optional<Range> Expectations::range_for(const Reading& reading, double typical) const {
  if (m_device.instance) {
    return std::nullopt;
  }
  if (reading.unit == "TFLOP/s") {
    return matmul_range(reading);
  }
  if (contains(reading.name, "host")) {
    return host_range(reading, typical);
  }
  return reading.unit == "GB/s" ? range_below(m_device.memory_speed, m_known.least.memory) : std::nullopt;
}

void Expectations::explain(const Reading& reading, report::Finding& finding) const {
  const Sensors& sensors = reading.sensors;
  const auto add_reason = [&](const report::FixKey& fix, const std::string& reason) {
    if (finding.values.emplace(fix, Strings()).second) {
      finding.evidence.push_back("likely reason: " + reason);
    }
  };
  if (m_device.busy) {
    add_reason(fix::busy, "another process is using this GPU");
  }
  if (!contains(reading.name, "host")) {
    if (const Strings reasons = throttling(sensors); !reasons.empty()) {
      add_reason(fix::throttled,
                 fmt::format("throttling ({}){}", join(reasons, "; "),
                             sensors.celsius ? fmt::format(" at {} C", *sensors.celsius) : ""));
    }
    return;
  }
  if (m_width && m_width < m_due_width) {
    add_reason(fix::link, fmt::format("its PCIe link is narrow, x{} of x{}", *m_width, *m_due_width));
  } else if (sensors.link_generation && sensors.link_generation < sensors.top_link_generation) {
    add_reason(fix::link, fmt::format("under load its PCIe link ran at generation {} of {}",
                                      *sensors.link_generation, *sensors.top_link_generation));
  }
  for (const snapshot::Uplink& link : m_uplinks) {
    if (link.width && link.width < link.due_width) {
      add_reason(fix::link, fmt::format("the link above the PCIe switch {} is narrow, x{} of x{}",
                                        link.address, *link.width, *link.due_width));
    } else if (link.generation && link.generation < link.due_generation) {
      add_reason(fix::link, fmt::format("the link above the PCIe switch {} runs at generation {} of {}",
                                        link.address, *link.generation, *link.due_generation));
    }
  }
  if (sensors.far_from_memory) {
    add_reason(fix::numa,
               "this job has none of the CPUs on the GPU's NUMA node, so its memory is far from the GPU");
  }
}

}  // namespace gpuready::selftest
