// Whether Fabric Manager has set up the NVSwitches, and whether the GPUs' NVLinks are active. From the H100
// on, NVML reports the fabric's state. For older GPUs, and without NVML, the only sign is the service's
// process.
#include <map>

#include "checks/folding.h"
#include "checks/registry.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class NvlinkChecker {
public:
  NvlinkChecker(const CheckInput& input, Report& report) : m_input(input), m_report(report) {}

  void run() {
    // The switches may show even where no GPU is listed.
    if (m_all_gpus.empty() && snapshot::driver_is_reachable(m_machine)) {
      check_service_process();
    }
    if (m_report.has_finding(cause::fabric_manager_down) ||
        !require(Fact::reachable_driver, {cause::fabric_manager_down, cause::gpu_hardware_fault}, m_input,
                 m_report)) {
      return;
    }
    if (any(m_gpus, [](const snapshot::Gpu& gpu) { return gpu.fabric_ready.has_value(); })) {
      check_fabric_state();
    } else if (!m_gpus.empty()) {
      check_service_process();
    }
    if (!m_report.has_finding(cause::fabric_manager_down) && m_all_gpus.size() > 1) {
      for (const snapshot::Gpu& gpu : m_gpus) {
        check_links(gpu);
      }
      m_link_findings.move_to(m_report);
    }
  }

private:
  report::FixValues service_values() const {
    if (const auto version = m_driver.module_version ? m_driver.module_version : m_machine.nvml.driver) {
      return {{fix::driver, {*version}}};
    }
    // `in_log` selects the wording of the fix that names no version.
    return {{fix::in_log, {}}};
  }

  void report_fabric_down(Strings evidence, report::FixValues values) {
    m_report.add({cause::fabric_manager_down, Severity::error, "NVSwitch",
                  tr("The GPUs are joined by NVSwitch, and the service that sets it up has not done so."),
                  std::move(evidence), std::move(values)});
  }

  void check_fabric_state() {
    // Without a fabric_problem, `false` may also mean that the GPU has no fabric.
    const std::vector<snapshot::Gpu> waiting = filtered(m_gpus, [&](const snapshot::Gpu& gpu) {
      return gpu.fabric_ready == false && (gpu.fabric_problem || m_topology.is_on_switch_board(gpu.address));
    });
    if (waiting.empty()) {
      return;
    }
    if (m_all_gpus.size() == 1 && waiting.front().nvlink == false) {
      m_report.skip(
          {cause::fabric_manager_down},
          tr("a single GPU without NVLinks may need no fabric; `gpuready test` shows whether CUDA starts"));
      return;
    }
    std::map<std::optional<std::string>, Strings> indexes_by_problem;
    for (const snapshot::Gpu& gpu : waiting) {
      indexes_by_problem[gpu.fabric_problem].push_back(std::to_string(gpu.index));
    }
    Strings evidence;
    for (const auto& [problem, indexes] : indexes_by_problem) {
      const std::string line = tr_plural("NVML says that the fabric is not ready for GPU {indexes}",
                                         "NVML says that the fabric is not ready for GPUs {indexes}",
                                         indexes.size(), join(indexes, ", "));
      evidence.push_back(problem ? fmt::format("{}: {}", line, *problem) : line);
    }
    if (snapshot::is_coupled(waiting.front(), m_input.catalog)) {
      evidence.push_back(tr("the service runs on the rack's switches, and not on this machine"));
      report_fabric_down(evidence, {{fix::rack, {}}});
    } else {
      report_fabric_down(evidence, service_values());
    }
  }

  void check_service_process() {
    const auto is_switched = [&](const snapshot::Gpu& gpu) {
      return m_topology.is_on_switch_board(gpu.address);
    };
    const bool has_switches = m_driver.nvswitches != 0 || m_driver.nvswitch_management_port ||
                              (m_all_gpus.size() > 1 && any(m_gpus, is_switched));
    if (!has_switches || m_driver.fabric_manager_running == true) {
      return;
    }
    // The host of a virtual machine may keep the switches, and run the service itself.
    const bool should_run_here =
        m_driver.nvswitches > 0 || (m_machine.nvml.gpus.empty() && (m_driver.nvswitch_management_port ||
                                                                    !m_machine.surroundings.virtual_machine));
    if (!should_run_here) {
      m_report.skip({cause::fabric_manager_down},
                    tr("neither the switches nor the fabric's state can be seen from here"));
    } else if (!m_driver.fabric_manager_running) {
      m_report.skip({cause::fabric_manager_down}, tr("the host's services cannot be seen from here"));
    } else if (m_driver.nvswitches > 0) {
      report_fabric_down(
          {tr_plural("there is {count} NVSwitch and no nv-fabricmanager process",
                     "there are {count} NVSwitches and no nv-fabricmanager process", m_driver.nvswitches)},
          service_values());
    } else {
      report_fabric_down({tr("there are NVSwitches and no nv-fabricmanager process")}, service_values());
    }
  }

  // Some models leave links unused. A GPU is therefore compared with the others of its model, and on a switch
  // board also with the catalogue.
  void check_links(const snapshot::Gpu& gpu) {
    const bool is_switched = m_topology.is_on_switch_board(gpu.address);
    // MIG on one GPU also turns off the direct links of its peers.
    if (!is_switched &&
        any(m_all_gpus, [](const snapshot::Gpu& other) { return other.mig_instances.has_value(); })) {
      return;
    }
    const auto model = m_input.catalog.gpu_named(gpu.name);
    int expected = model && is_switched ? model->switch_links : 0;
    for (const snapshot::Gpu& other : m_all_gpus) {
      if (other.name == gpu.name) {
        expected = std::max(expected, snapshot::active_nvlinks(other));
      }
    }
    const auto add = [&](const std::string& evidence) {
      m_link_findings.add(gpu, "down",
                          {cause::gpu_hardware_fault,
                           Severity::warning,
                           "",
                           tr("NVLinks are down, so copies to other GPUs are slower."),
                           {evidence},
                           {{fix::reset, {}}}});
    };
    const int active = snapshot::active_nvlinks(gpu);
    if (gpu.nvlink == false && m_topology.is_on_nvlink_board(gpu.address)) {
      add(tr("none of its links is active"));
    } else if (active > 0 && active < expected) {
      add(tr_plural("{count} link is active, where this model has {expected}",
                    "{count} links are active, where this model has {expected}", active, expected));
    } else if (gpu.nvlink == false && m_topology.is_sxm_module(gpu.address)) {
      m_report.skip(
          {cause::gpu_hardware_fault},
          tr("no NVLink is active on any GPU; it cannot be told whether the machine was built that way"));
    }
  }

  const CheckInput& m_input;
  Report& m_report;
  const snapshot::Machine& m_machine = m_input.snapshot.machine;
  const snapshot::DriverFiles& m_driver = m_machine.driver;
  snapshot::NvlinkTopology m_topology{m_machine, m_input.catalog};
  std::vector<snapshot::Gpu> m_all_gpus = snapshot::machine_gpus(m_machine, m_input.catalog);
  // MIG turns NVLink off, and the driver then starts CUDA without the fabric.
  std::vector<snapshot::Gpu> m_gpus =
      filtered(snapshot::visible_gpus(m_input.snapshot, m_input.catalog).gpus,
               [](const snapshot::Gpu& gpu) { return !gpu.mig_instances && !gpu.problem; });
  GpuFindings m_link_findings;
};

}  // namespace

Check nvlink_check() {
  return {.topic = Topic::driver,
          .causes = {cause::fabric_manager_down, cause::gpu_hardware_fault},
          .needs = {Fact::this_machine},
          .run = [](const CheckInput& input, Report& report) { NvlinkChecker(input, report).run(); }};
}

}  // namespace gpuready::checks
