// Copies between each two GPUs, and what on the PCIe path may have broken them.
#include "catalog/cause_ids.h"
#include "checks/folding.h"
#include "selftest/experiments/pairs.h"
#include "selftest/stages/expectations.h"
#include "selftest/stages/table.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

class PairJudge {
public:
  PairJudge(const TestInput& input, Results& results)
      : m_input(input), m_results(results), m_topology(input.snapshot.machine, input.catalog) {}

  void judge(const Device& one, const Device& other, const StepResult& step, const std::string& cuda_link) {
    const snapshot::NvlinkRoute route = m_topology.between(one.address, other.address);
    // CUDA's sign of NVLink is atomic operations, which PCIe may carry too.
    const std::string link =
        cuda_link == "nvlink" && route.kind == snapshot::NvlinkRoute::Kind::none ? "pcie" : cuda_link;
    const Limits limits = limits_for(one, other, link, route);
    const std::size_t faults_before = m_faults.size();
    for (const Reading& reading : step.readings) {
      Measurement measurement = Measurement::of(reading, reading.detail, limits.range);
      const std::string what = fmt::format("{} by {}", reading.detail,
                                           reading.name == "peer-copy-kernel" ? "kernel" : "copy engine");
      if (reading.wrong) {
        add_once(m_symptoms, "deliver wrong data");
        m_faults.push_back(fmt::format("{} at {} GB/s: {}", what, figure(reading.value), *reading.wrong));
      } else if (reading.value < limits.collapse) {
        add_once(m_symptoms, "crawl");
        measurement.status = Status::fail;
        m_faults.push_back(fmt::format("{}: {}", what, measurement.describe()));
      } else if (measurement.is_slow()) {
        m_slow.evidence.push_back(fmt::format("{}: {}", what, measurement.describe()));
        m_slow.values[one.busy || other.busy ? fix::busy
                      : limits.is_nvlink     ? fix::nvlink
                                             : fix::unexplained] = {};
      }
      m_cells[reading.name + reading.detail] =
          reading.wrong ? "WRONG" : figure(reading.value) + (measurement.status == Status::fail ? "!" : "");
      m_results.measurements.push_back(std::move(measurement));
    }
    if (step.went_wrong()) {
      judge_loss(one, other, step);
    }
    if (!link.empty()) {
      add_once(m_links, describe_link(link, limits));
    }
    if (m_faults.size() > faults_before) {
      m_pairs.push_back(step.name);
      find_culprit(one, other, link);
    }
  }

  void finish(const std::vector<Device>& devices) {
    report::Section section{"Copies between GPUs, in GB/s from row to column"};
    section.drawing = draw_matrix(devices, "peer-copy-engine", "Copy engine");
    append(section.drawing, draw_matrix(devices, "peer-copy-kernel", "Kernel"));
    append(section.drawing, m_links);
    m_results.report.sections.push_back(std::move(section));
    if (!m_slow.evidence.empty()) {
      checks::shorten(m_slow.evidence, 6);
      m_results.report.add(std::move(m_slow));
    }
    if (!m_faults.empty()) {
      checks::shorten(m_faults, 6);
      checks::shorten(m_culprits, 8);
      append(m_faults, m_culprits);
      m_results.report.add(
          {cause::p2p_broken, report::Severity::error,
           m_pairs.size() == 1 ? m_pairs.front() : counted(m_pairs.size(), "pair") + " of GPUs",
           fmt::format("Copies between these GPUs {}.", format_list(m_symptoms)), m_faults, fix_values()});
    }
  }

private:
  struct Limits {
    std::optional<Range> range;
    double collapse = 0;
    bool is_nvlink = false;  // the range is that of NVLink
  };

  Limits limits_for(const Device& one, const Device& other, const std::string& link,
                    const snapshot::NvlinkRoute& route) const {
    // For a link that is not known: the slowest in use, generation 3 with 16 lanes.
    constexpr double k_modest_link = 15.75;
    // GPUs that were built to use NVLink are held to its speed, whichever way CUDA takes.
    const bool is_nvlink =
        link == "nvlink" || route.links ||
        (m_topology.is_on_nvlink_board(one.address) && m_topology.is_on_nvlink_board(other.address));
    if (link == "host" && !is_nvlink) {
      return {};
    }
    const Shares& least = m_input.known.least;
    const Expectations near(m_input, one);
    const Expectations far(m_input, other);
    const auto pcie = std::min(near.pcie_speed_to(far), far.pcie_speed_to(near));
    double assured = pcie.value_or(k_modest_link);
    if (m_input.snapshot.machine.surroundings.virtual_machine) {
      assured = std::min(assured, least.virtual_link / least.pcie_peer);
    }
    Limits limits{.collapse = one.busy || other.busy || link == "host" ? 0 : assured * least.collapse,
                  .is_nvlink = is_nvlink};
    const auto nvlink = near.nvlink_range(m_topology.is_on_switch_board(one.address)
                                              ? snapshot::NvlinkRoute{snapshot::NvlinkRoute::Kind::switched}
                                              : route);
    if (is_nvlink && nvlink) {
      limits.range = nvlink;
    } else if (pcie && link == "pcie") {
      limits.range = {assured * least.pcie_peer, *pcie};
    } else {
      m_results.report.skip({cause::gpu_slow}, "no expected range is known for the link between these GPUs");
    }
    return limits;
  }

  static std::string describe_link(const std::string& link, const Limits& limits) {
    if (limits.is_nvlink && link != "nvlink") {
      return "NVLink should join some of these GPUs, and CUDA does not use it.";
    }
    if (link == "host") {
      return "Without direct access, copies pass through main memory and kernels cannot make them.";
    }
    return fmt::format("Over {}{}.", link == "nvlink" ? "NVLink" : "PCIe",
                       limits.range ? fmt::format(", {} to {} is expected", figure(limits.range->low),
                                                  figure(limits.range->high))
                                    : "");
  }

  void judge_loss(const Device& one, const Device& other, const StepResult& step) {
    add_once(m_symptoms, step.ending == Ending::hung ? "hang" : "fail");
    m_faults.push_back(fmt::format("{}: {}", step.name, step.describe()));
    const std::string method = contains(step.activity, "kernel") ? "peer-copy-kernel" : "peer-copy-engine";
    const std::string route =
        contains(step.activity, route_name(other, one)) ? route_name(other, one) : route_name(one, other);
    m_results.measurements.push_back(Measurement::lost(method, route, step));
    m_cells[method + route] = step.ending == Ending::hung ? "HUNG" : "FAILED";
  }

  void find_culprit(const Device& one, const Device& other, const std::string& link) {
    if (link == "nvlink") {
      m_values[fix::nvlink] = {};
      add_once(m_culprits, "NVLink joins them, so PCIe's settings play no part");
      return;
    }
    if (m_input.snapshot.machine.surroundings.virtual_machine) {
      m_values[fix::virtual_machine] = {};
      add_once(m_culprits, "this is a virtual machine, which cannot see the host's PCIe bridges");
      return;
    }
    report::Report path = check_only(m_input, {one, other});
    const auto* unread =
        first(path.skipped, [](const report::Skipped& s) { return s.id == cause::pcie_acs_redirect; });
    if (unread != nullptr) {
      m_values[fix::acs_unknown] = {};
      add_once(m_culprits, "ACS is the usual cause, but " + unread->reason);
    } else if (!path.has_finding(cause::pcie_acs_redirect)) {
      add_once(m_culprits, "no bridge between them has ACS redirection on");
    }
    for (report::Finding& finding : path.findings) {
      if (finding.id == cause::pcie_acs_redirect || finding.id == cause::iommu_translating) {
        add_culprit(finding);
      }
    }
  }

  void add_culprit(report::Finding& finding) {
    for (const std::string& line : finding.evidence) {
      // A bridge is named once, however many pairs it spoils.
      if (!any(m_culprits, [&](const std::string& known) {
            return split_once(known, ",").first == split_once(line, ",").first;
          })) {
        m_culprits.push_back(line);
      }
    }
    for (const std::string& bridge : finding.values[fix::bridges]) {
      add_once(m_values[fix::bridges], bridge);
    }
    if (finding.id == cause::iommu_translating && finding.values.contains(fix::kernel_option)) {
      m_values[fix::kernel_option] = finding.values.at(fix::kernel_option);
    }
    // The suspicion is now part of the proof.
    std::erase_if(m_results.report.findings, [&](const report::Finding& suspicion) {
      return suspicion.id == finding.id && !contains(join(suspicion.evidence, " "), "network card");
    });
  }

  report::FixValues fix_values() const {
    report::FixValues values = m_values;
    if (values.contains(fix::bridges)) {
      values[fix::kernel_option].push_back("pci=disable_acs_redir=" + join(values.at(fix::bridges), ";"));
    } else if (!values.contains(fix::acs_unknown)) {
      values[fix::not_acs] = {};
    }
    return values;
  }

  Strings draw_matrix(const std::vector<Device>& devices, const std::string& method,
                      const std::string& title) const {
    if (!any(m_cells, [&](const auto& cell) { return cell.first.starts_with(method); })) {
      return {};
    }
    std::vector<Strings> rows{{fmt::format("{:<11}", title)}};
    for (const Device& from : devices) {
      rows.front().push_back(from.label());
      Strings row{from.label()};
      for (const Device& to : devices) {
        const auto cell = m_cells.find(method + route_name(from, to));
        row.push_back(cell != m_cells.end() ? cell->second : from.ordinal == to.ordinal ? "." : "-");
      }
      row.emplace_back();
      rows.push_back(std::move(row));
    }
    return draw_table(rows);
  }

  const TestInput& m_input;
  Results& m_results;
  snapshot::NvlinkTopology m_topology;
  std::map<std::string, std::string> m_cells;
  Strings m_links;
  Strings m_pairs;
  Strings m_symptoms;
  Strings m_faults;
  Strings m_culprits;
  report::FixValues m_values;
  report::Finding m_slow{cause::gpu_slow, report::Severity::warning, "links between GPUs",
                         "Copies between GPUs are below the range for their link."};
};

}  // namespace

void test_pairs(const TestInput& input, const std::vector<Device>& offered, Results& results) {
  const std::vector<Device> devices = whole_gpus(offered);
  if (devices.size() < offered.size()) {
    results.report.skip({cause::p2p_broken}, "copies to and from MIG instances are not tested");
  } else if (devices.size() < 2) {
    results.report.skip({cause::p2p_broken}, "copies between GPUs take two GPUs");
  }
  if (devices.size() < 2) {
    return;
  }
  const auto pairs = pairs_of(devices.size());
  input.progress(fmt::format("Copying between {} of GPUs", counted(pairs.size(), "pair")));
  const PairOrders orders{devices, input.code(),
                          static_cast<std::size_t>(input.known.size.peer_copy * k_mebibyte)};
  const Trial trial =
      run_experiments({pair_experiment(orders, input.patience(input.known.deadline.peer))}, input.supervision)
          .front();
  if (trial.steps.front().went_wrong()) {
    results.report.add(step_finding(input, trial.steps.front(), labels_of(devices)));
  }
  PairJudge judge(input, results);
  std::size_t unrun = 0;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const StepResult& step = trial.steps[i + 1];
    if (step.ending == Ending::not_reached) {
      ++unrun;
    } else {
      judge.judge(devices[pairs[i].first], devices[pairs[i].second], step, trial.note(step.name));
    }
  }
  judge.finish(devices);
  if (unrun > 0) {
    results.report.skip({cause::p2p_broken}, fmt::format("after these failures, {} of GPUs went untested",
                                                         counted(unrun, "pair")));
  }
}

}  // namespace gpuready::selftest
