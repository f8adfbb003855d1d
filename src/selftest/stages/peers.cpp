// The `peers` stage: copies between each two GPUs. If they fail, it looks for the cause on their PCIe path.
#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "checks/folding.h"
#include "formats/json_codec.h"
#include "selftest/experiments/pairs.h"
#include "selftest/stages/expected_speeds.h"
#include "snapshot/gpus.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// Runs the PCIe check as if the machine had only these GPUs, so that it finds only what is between them.
Report check_pcie_between(const TestInput& input, const std::vector<Device>& devices) {
  snapshot::Snapshot narrowed{.machine = input.snapshot.machine};
  narrowed.machine.nvml.gpus =
      filtered(snapshot::machine_gpus(narrowed.machine, input.catalog), [&](const snapshot::Gpu& gpu) {
        return any(devices, [&](const Device& device) { return device.address == gpu.address; });
      });
  if (narrowed.machine.nvml.gpus.size() != devices.size()) {
    Report report;
    report.skip({cause::pcie_acs_redirect}, tr("the GPUs' places on the PCIe bus cannot be seen from here"));
    return report;
  }
  std::erase_if(narrowed.machine.pci,
                [](const snapshot::PciDevice& device) { return device.role == snapshot::PciRole::rdma; });
  // The copies went over PCIe, whatever NVML says.
  for (snapshot::Gpu& gpu : narrowed.machine.nvml.gpus) {
    gpu.nvlink = false;
  }
  const snapshot::Target target;
  return checks::run_topics({narrowed, target, input.catalog}, {checks::Topic::pcie});
}

struct LinkLimits {
  std::optional<SpeedRange> range;
  double broken_below = 0;  // GB/s
  bool expects_nvlink = false;
};

std::string describe_link(PeerLink link, const LinkLimits& limits) {
  if (limits.expects_nvlink && link != PeerLink::nvlink) {
    return tr("NVLink should join some of these GPUs, and CUDA does not use it.");
  }
  if (link == PeerLink::host) {
    return tr("Without direct access, copies pass through main memory and kernels cannot make them.");
  }
  const char* name = link == PeerLink::nvlink ? "NVLink" : "PCIe";
  return limits.range ? tr("Over {link}, {low} to {high} is expected.", name, format_speed(limits.range->low),
                           format_speed(limits.range->high))
                      : tr("Over {link}.", name);
}

class PairJudge {
public:
  PairJudge(const TestInput& input, TestResults& results)
      : m_input(input), m_results(results), m_topology(input.snapshot.machine, input.catalog) {}

  void judge(const Device& one, const Device& other, const StepResult& step, PeerLink link) {
    const snapshot::NvlinkRoute route = m_topology.between(one.address, other.address);
    // The worker infers NVLink from atomic operations, which PCIe may support too.
    if (link == PeerLink::nvlink && route.kind == snapshot::NvlinkRoute::Kind::none) {
      link = PeerLink::pcie;
    }
    const LinkLimits limits = limits_for(one, other, link, route);
    const std::vector<PeerCopy> copies = copies_between(one, other, link);
    const std::string pair = tr("{one} and {other}", one.label(), other.label());
    const std::size_t faults_before = m_faults.size();
    for (std::size_t i = 0; i < step.readings.size(); ++i) {
      judge_copy(copies.at(i), step.readings[i], limits);
    }
    if (step.has_failed()) {
      const bool hung = step.state == StepState::hung;
      add_once(m_symptoms,
               hung ? tr("Copies between these GPUs hang.") : tr("Copies between these GPUs fail."));
      m_faults.push_back(fmt::format("{}: {}", pair, step.describe()));
      // The first copy without a reading is the one that failed.
      const PeerCopy& copy = copies[std::min(step.readings.size(), copies.size() - 1)];
      m_results.measurements.push_back(Measurement::failed(copy.name(), copy.route(), step));
      cell_of(copy) = hung ? tr("HUNG") : tr("FAILED");
    }
    if (link != PeerLink::unknown) {
      add_once(m_links, describe_link(link, limits));
    }
    if (m_faults.size() > faults_before) {
      m_broken_pairs.push_back(pair);
      find_cause(one, other, link);
    }
  }

  void finish(const std::vector<Device>& devices) {
    Report& report = m_results.report;
    report::Section section{tr("Copies between GPUs, in GB/s from row to column")};
    section.drawing = draw_matrix(devices, CopyMethod::engine);
    append(section.drawing, draw_matrix(devices, CopyMethod::kernel));
    append(section.drawing, m_links);
    report.sections.push_back(std::move(section));
    if (!m_slow.evidence.empty()) {
      checks::shorten(m_slow.evidence, 6);
      report.add(std::move(m_slow));
    }
    if (m_faults.empty()) {
      return;
    }
    // The new finding replaces those of `check`, unless they name other bridges, such as a network card's.
    std::erase_if(report.findings, [&](const Finding& finding) {
      const auto is_named = [&](const std::string& bridge) { return has(m_bridges, bridge); };
      return has(m_confirmed, finding.id) &&
             (!finding.values.contains(fix::bridges) || all(finding.values.at(fix::bridges), is_named));
    });
    if (!m_bridges.empty()) {
      m_values[fix::bridges] = m_bridges;
      m_values[fix::kernel_option].push_back("pci=disable_acs_redir=" + join(m_bridges, ";"));
    } else if (!m_values.contains(fix::acs_unknown)) {
      m_values[fix::not_acs] = {};
    }
    checks::shorten(m_faults, 6);
    checks::shorten(m_causes, 8);
    append(m_faults, m_causes);
    const std::size_t count = m_broken_pairs.size();
    report.add({cause::p2p_broken, Severity::error,
                count == 1 ? m_broken_pairs.front()
                           : tr_plural("{count} pair of GPUs", "{count} pairs of GPUs", count),
                join_sentences(m_symptoms), m_faults, m_values});
  }

private:
  std::string& cell_of(const PeerCopy& copy) {
    return m_cells[copy.method][{copy.from.ordinal, copy.to.ordinal}];
  }

  void judge_copy(const PeerCopy& copy, const Reading& reading, const LinkLimits& limits) {
    Measurement& measurement =
        m_results.measurements.emplace_back(Measurement::of(reading, copy.route(), limits.range));
    const std::string speed = fmt::format("{}: {}", copy.describe(), measurement.describe());
    if (reading.wrong) {
      add_once(m_symptoms, tr("Copies between these GPUs deliver wrong data."));
      m_faults.push_back(tr("{copy} at {speed} GB/s: {error}", copy.describe(), format_speed(reading.value),
                            *reading.wrong));
      cell_of(copy) = tr("WRONG");
      return;
    }
    if (reading.value < limits.broken_below) {
      add_once(m_symptoms, tr("Copies between these GPUs are extremely slow."));
      measurement.status = MeasurementStatus::fail;
      m_faults.push_back(speed);
    } else if (measurement.is_slow()) {
      m_slow.evidence.push_back(speed);
      const report::FixKey if_idle = limits.expects_nvlink ? fix::nvlink : fix::unexplained;
      m_slow.values[copy.from.busy || copy.to.busy ? report::FixKey(fix::busy) : if_idle] = {};
    }
    cell_of(copy) = format_speed(reading.value) + (measurement.status == MeasurementStatus::fail ? "!" : "");
  }

  LinkLimits limits_for(const Device& one, const Device& other, PeerLink link,
                        const snapshot::NvlinkRoute& route) const {
    // Assumed for an unknown link: generation 3 with 16 lanes, the slowest in common use.
    constexpr double k_default_pcie_speed = 15.75;
    // GPUs that are built for NVLink must reach its speed, even if CUDA uses another path.
    const bool expects_nvlink =
        link == PeerLink::nvlink || route.links ||
        (m_topology.is_on_nvlink_board(one.address) && m_topology.is_on_nvlink_board(other.address));
    if (link == PeerLink::host && !expects_nvlink) {
      return {};
    }
    const SpeedThresholds& least = m_input.data.least;
    const ExpectedSpeeds near(m_input, one);
    const ExpectedSpeeds far(m_input, other);
    const auto pcie = std::min(near.pcie_speed_to(far), far.pcie_speed_to(near));
    double assured = pcie.value_or(k_default_pcie_speed);
    if (m_input.snapshot.machine.surroundings.virtual_machine) {
      assured = std::min(assured, least.virtual_link / least.pcie_peer);
    }
    LinkLimits limits{
        .broken_below = one.busy || other.busy || link == PeerLink::host ? 0 : assured * least.collapse,
        .expects_nvlink = expects_nvlink};
    const auto nvlink = near.nvlink_range(m_topology.is_on_switch_board(one.address)
                                              ? snapshot::NvlinkRoute{snapshot::NvlinkRoute::Kind::switched}
                                              : route);
    if (expects_nvlink && nvlink) {
      limits.range = nvlink;
    } else if (pcie && link == PeerLink::pcie) {
      limits.range = {assured * least.pcie_peer, *pcie};
    } else {
      m_results.report.skip({cause::gpu_slow},
                            tr("no expected range is known for the link between these GPUs"));
    }
    return limits;
  }

  void find_cause(const Device& one, const Device& other, PeerLink link) {
    if (link == PeerLink::nvlink) {
      m_values[fix::nvlink] = {};
      return add_once(m_causes, tr("NVLink joins them, so PCIe's settings play no part"));
    }
    if (m_input.snapshot.machine.surroundings.virtual_machine) {
      m_values[fix::virtual_machine] = {};
      return add_once(m_causes, tr("this is a virtual machine, which cannot see the host's PCIe bridges"));
    }
    Report path = check_pcie_between(m_input, {one, other});
    if (const auto* unread =
            first(path.skipped, [](const report::Skipped& s) { return s.id == cause::pcie_acs_redirect; })) {
      m_values[fix::acs_unknown] = {};
      add_once(m_causes, tr("ACS is the usual cause, but it could not be checked: {reason}", unread->reason));
    } else if (!path.has_finding(cause::pcie_acs_redirect)) {
      add_once(m_causes, tr("no bridge between them has ACS redirection on"));
    }
    for (Finding& finding : path.findings) {
      if (finding.id == cause::pcie_acs_redirect || finding.id == cause::iommu_translating) {
        add_cause(finding);
      }
    }
  }

  void add_cause(Finding& finding) {
    add_once(m_confirmed, finding.id);
    // The ACS check gives one line of evidence for each bridge. Name each bridge once, for its first pair.
    const Strings& bridges = finding.values[fix::bridges];
    for (std::size_t i = 0; i < finding.evidence.size(); ++i) {
      if (i >= bridges.size() || !has(m_bridges, bridges[i])) {
        add_once(m_causes, finding.evidence[i]);
      }
    }
    for (const std::string& bridge : bridges) {
      add_once(m_bridges, bridge);
    }
    if (finding.id == cause::iommu_translating && finding.values.contains(fix::kernel_option)) {
      m_values[fix::kernel_option] = finding.values.at(fix::kernel_option);
    }
  }

  Strings draw_matrix(const std::vector<Device>& devices, CopyMethod method) {
    if (!m_cells.contains(method)) {
      return {};
    }
    const std::string title = method == CopyMethod::engine ? tr("Copy engine") : tr("Kernel");
    std::vector<Strings> rows{{fmt::format("{:<11}", title)}};
    for (const Device& from : devices) {
      rows.front().push_back(from.label());
      cell_of({from, from, method}) = ".";
      Strings row{from.label()};
      for (const Device& to : devices) {
        const std::string& cell = cell_of({from, to, method});
        row.push_back(cell.empty() ? "-" : cell);
      }
      row.emplace_back();
      rows.push_back(std::move(row));
    }
    return draw_table(rows);
  }

  const TestInput& m_input;
  TestResults& m_results;
  snapshot::NvlinkTopology m_topology;
  std::map<CopyMethod, std::map<std::pair<int, int>, std::string>> m_cells;
  Strings m_links;
  Finding m_slow{cause::gpu_slow, Severity::warning, tr("links between GPUs"),
                 tr("Copies between GPUs are below the range for their link.")};
  // The parts of the p2p-broken finding.
  Strings m_broken_pairs;
  Strings m_symptoms;
  Strings m_faults;
  Strings m_causes;
  Strings m_bridges;
  std::vector<report::CauseId> m_confirmed;
  report::FixValues m_values;
};

}  // namespace

void test_pairs(const TestInput& input, const std::vector<Device>& offered, TestResults& results) {
  const std::vector<Device> devices = whole_gpus(offered);
  if (devices.size() < offered.size()) {
    results.report.skip({cause::p2p_broken}, tr("copies to and from MIG instances are not tested"));
  } else if (devices.size() < 2) {
    results.report.skip({cause::p2p_broken}, tr("copies between GPUs need at least two GPUs"));
  }
  if (devices.size() < 2) {
    return;
  }
  const auto pairs = pairs_of(devices.size());
  input.progress(tr_plural("Copying between {count} pair of GPUs", "Copying between {count} pairs of GPUs",
                           pairs.size()));
  const PairConfig config{devices, input.code(),
                          static_cast<std::size_t>(input.data.size.peer_copy * k_mebibyte)};
  const Experiment experiment = pair_experiment(config, input.timeout(input.data.deadline.peer));
  const ExperimentResult outcome = run_experiments({experiment}, input.runner_options).front();
  if (outcome.steps.front().has_failed()) {
    results.report.add(step_finding(input, outcome.steps.front(), describe_devices(devices)));
  }
  PairJudge judge(input, results);
  std::size_t not_run = 0;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const StepResult& step = outcome.steps[i + 1];
    if (step.state == StepState::not_reached) {
      ++not_run;
    } else {
      const PeerLink link =
          formats::parse_json_as<PeerLink>(outcome.note(step.name)).value_or(PeerLink::unknown);
      judge.judge(devices[pairs[i].first], devices[pairs[i].second], step, link);
    }
  }
  judge.finish(devices);
  if (not_run > 0) {
    results.report.skip({cause::p2p_broken},
                        tr_plural("after these failures, {count} pair of GPUs was not tested",
                                  "after these failures, {count} pairs of GPUs were not tested", not_run));
  }
}

}  // namespace gpuready::selftest
