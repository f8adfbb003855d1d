#include "selftest/stages/expected_speeds.h"

#include "catalog/cause_ids.h"
#include "snapshot/gpus.h"
#include "snapshot/throttling.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

GpuSpeeds speeds_of(const TestInput& input, const std::string& name) {
  const std::string model = input.catalog.gpu_named(name).value_or(catalog::GpuModel()).name;
  GpuSpeeds speeds;
  // The last match wins: a variant, such as "H100 PCIe", sorts after its model.
  for (const auto& [key, entry] : input.data.speed) {
    if (key == model ||
        (key.starts_with(model + " ") && contains(lower(name), lower(key.substr(model.size() + 1))))) {
      speeds = entry;
    }
  }
  return speeds;
}

std::optional<SpeedRange> range_below(std::optional<double> peak, double share) {
  return peak ? std::optional(SpeedRange{*peak * share, *peak}) : std::nullopt;
}

Strings throttling(const Sensors& sensors) {
  Strings reasons = snapshot::throttling_faults(sensors.throttle_reasons);
  if ((sensors.throttle_reasons & nvidia::nvml::k_application_clocks) != 0) {
    reasons.insert(reasons.begin(), tr("its clocks were set low"));
  }
  if (sensors.watts_limit && sensors.watts_limit < sensors.default_watts_limit) {
    reasons.push_back(tr("its power is limited to {watts} W of {default} W", *sensors.watts_limit,
                         *sensors.default_watts_limit));
  }
  if (sensors.clock && sensors.max_clock && *sensors.clock * 3 < *sensors.max_clock * 2) {
    reasons.push_back(tr("it ran at {clock} of {max} MHz", *sensors.clock, *sensors.max_clock));
  }
  return reasons;
}

}  // namespace

ExpectedSpeeds::ExpectedSpeeds(const TestInput& input, const Device& device)
    : m_data(input.data), m_device(device), m_speeds(speeds_of(input, device.name)) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const auto* listed =
      first(machine.nvml.gpus, [&](const snapshot::Gpu& gpu) { return gpu.address == device.address; });
  const snapshot::Gpu gpu = listed != nullptr ? *listed : snapshot::Gpu{.name = device.name};
  const snapshot::PciDevice* card = machine.pci_device(device.address);
  m_coupled = snapshot::is_coupled(gpu, input.catalog) || device.integrated;
  m_virtual = machine.surroundings.virtual_machine;
  if (!m_coupled) {
    m_uplinks = snapshot::uplinks_above(machine, device.address);
  }
  m_width = gpu.link_width || card == nullptr ? gpu.link_width : card->link_width;
  // If the slot is narrow by design, expect its current width and no more.
  const bool too_narrow = m_width && !snapshot::is_narrow_by_design(machine, device.address, *m_width);
  const auto limit = gpu.link_width_limit || card == nullptr ? gpu.link_width_limit : card->link_width_limit;
  m_expected_width = too_narrow ? std::max(m_width, limit) : m_width;
}

std::optional<double> ExpectedSpeeds::link_speed(std::optional<int> generation,
                                                 std::optional<int> width) const {
  const double* lane =
      find_mapped(m_data.pcie_lane, std::to_string(generation.value_or(m_speeds.pcie.value_or(0))));
  return width > 0 && lane != nullptr ? std::optional(*lane * *width) : std::nullopt;
}

std::optional<double> ExpectedSpeeds::pcie_speed_to(const ExpectedSpeeds& peer) const {
  std::optional<double> speed = link_speed(m_device.link_generation, m_width);
  for (const snapshot::Uplink& link : m_uplinks) {
    // Copies do not go above the first switch that the two GPUs share.
    const bool shared =
        any(peer.m_uplinks, [&](const snapshot::Uplink& other) { return other.address == link.address; });
    if (const auto above = shared ? std::nullopt : link_speed(link.due_generation, link.due_width)) {
      speed = std::min(speed, above);
    }
  }
  return speed;
}

std::optional<SpeedRange> ExpectedSpeeds::nvlink_range(const snapshot::NvlinkRoute& route) const {
  const SpeedThresholds& least = m_data.least;
  if (route.kind == snapshot::NvlinkRoute::Kind::switched) {
    return range_below(m_speeds.nvlink, least.nvswitch);
  }
  if (route.links && m_speeds.nvlink && m_speeds.nvlinks > 0) {
    return range_below(*m_speeds.nvlink * *route.links / *m_speeds.nvlinks, least.nvlink_pair);
  }
  return range_below(m_speeds.nvlink, least.nvlink);
}

bool ExpectedSpeeds::host_path_is_hidden(const Reading& reading) const {
  const Sensors& sensors = reading.sensors;
  const bool is_degraded = m_width != m_expected_width ||
                           (sensors.link_generation && sensors.link_generation < sensors.max_link_generation);
  return m_virtual && !m_coupled && !is_degraded;
}

std::optional<SpeedRange> ExpectedSpeeds::host_range(const Reading& reading, double median) const {
  const SpeedThresholds& least = m_data.least;
  if (m_coupled) {
    return range_below(m_speeds.host, least.host);
  }
  std::optional<double> peak = link_speed(reading.sensors.max_link_generation, m_expected_width);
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
    range->low = std::min(range->low, std::max(least.virtual_link, median * least.virtual_sibling));
  }
  return range;
}

std::optional<SpeedRange> ExpectedSpeeds::matmul_range(const Reading& reading) const {
  const SpeedThresholds& least = m_data.least;
  double share = m_speeds.power_limited ? least.matmul_power_limited : least.matmul;
  if (reading.kind == ReadingKind::burn_speed) {
    share *= least.burn;
  }
  if (reading.uses_own_kernel) {
    // The fp16 kernel uses Volta's instructions on every GPU.
    const int major = m_device.capability < m_data.bf16_from ? 7 : m_device.capability / 10;
    const double* own = find_mapped(least.own_kernel, std::to_string(major));
    if (own == nullptr) {
      return std::nullopt;
    }
    share *= *own;
  }
  return range_below(m_speeds.tflops, share);
}

std::optional<SpeedRange> ExpectedSpeeds::range_for(const Reading& reading, double median) const {
  if (m_device.instance || reading.kind <= ReadingKind::count) {
    return std::nullopt;
  }
  if (reading.kind == ReadingKind::memory_speed) {
    return range_below(m_device.memory_speed, m_data.least.memory);
  }
  return reading.kind == ReadingKind::host_speed ? host_range(reading, median) : matmul_range(reading);
}

void ExpectedSpeeds::add_slowness_reasons(const Reading& reading, Finding& finding) const {
  const Sensors& sensors = reading.sensors;
  const auto add_reason = [&](const report::FixKey& fix, const std::string& reason) {
    if (finding.values.emplace(fix, Strings()).second) {
      finding.evidence.push_back(tr("likely reason: {reason}", reason));
    }
  };
  if (m_device.busy) {
    add_reason(fix::busy, tr("another process is using this GPU"));
  }
  if (reading.kind != ReadingKind::host_speed) {
    if (const std::string reasons = join(throttling(sensors), "; "); !reasons.empty()) {
      add_reason(fix::throttled, sensors.celsius
                                     ? tr("throttling ({reasons}) at {celsius} C", reasons, *sensors.celsius)
                                     : tr("throttling ({reasons})", reasons));
    }
    return;
  }
  if (m_width && m_width < m_expected_width) {
    add_reason(fix::link,
               tr("its PCIe link is narrow, x{width} of x{expected}", *m_width, *m_expected_width));
  } else if (sensors.link_generation && sensors.link_generation < sensors.max_link_generation) {
    add_reason(fix::link, tr("under load its PCIe link ran at generation {generation} of {expected}",
                             *sensors.link_generation, *sensors.max_link_generation));
  }
  for (const snapshot::Uplink& link : m_uplinks) {
    if (link.width && link.width < link.due_width) {
      add_reason(fix::link, tr("the link above the PCIe switch {address} is narrow, x{width} of x{expected}",
                               link.address, *link.width, *link.due_width));
    } else if (link.generation && link.generation < link.due_generation) {
      add_reason(fix::link,
                 tr("the link above the PCIe switch {address} runs at generation {generation} of {expected}",
                    link.address, *link.generation, *link.due_generation));
    }
  }
  if (sensors.far_from_memory) {
    add_reason(fix::numa,
               tr("this job has none of the CPUs on the GPU's NUMA node, so its memory is far from the GPU"));
  }
}

}  // namespace gpuready::selftest
