// Whether the NVSwitches have been set up, and whether the GPUs' NVLinks are active.
#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "checks/folding.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class FabricJudge {
public:
  FabricJudge(const CheckInput& input, report::Report& report)
      : m_input(input),
        m_report(report),
        m_machine(input.snapshot.machine),
        m_topology(m_machine, input.catalog),
        m_all(snapshot::machine_gpus(m_machine, input.catalog)),
        // MIG turns NVLink off, and the driver then starts CUDA without the fabric.
        m_gpus(filtered(snapshot::visible_gpus(input.snapshot, input.catalog).gpus,
                        [](const snapshot::Gpu& gpu) { return !gpu.mig_instances && !gpu.problem; })) {}

  void run() {
    if (m_gpus.empty() && !m_all.empty()) {
      return;
    }
    if (any(m_gpus, [](const snapshot::Gpu& gpu) { return gpu.fabric_ready.has_value(); })) {
      judge_registration();
    } else {
      judge_service();
    }
    if (!m_report.has_finding(cause::fabric_manager_down) && m_all.size() > 1) {
      for (const snapshot::Gpu& gpu : m_gpus) {
        judge_nvlinks(gpu);
      }
    }
  }

private:
  report::FixValues service_values() const {
    return {{fix::driver,
             {m_machine.driver.module_version.value_or(m_machine.nvml.driver.value_or("the driver's"))}}};
  }

  void report_down(Strings evidence, report::FixValues values) {
    m_report.add({cause::fabric_manager_down, report::Severity::error, "NVSwitch",
                  "The GPUs are joined by NVSwitch, and the service that sets it up has not done so.",
                  std::move(evidence), std::move(values)});
  }

  void judge_registration() {
    // A snapshot without the reason has `false` for "not supported" too.
    const std::vector<snapshot::Gpu> waiting = filtered(m_gpus, [&](const snapshot::Gpu& gpu) {
      return gpu.fabric_ready == false && (gpu.fabric_problem || m_topology.is_on_switch_board(gpu.address));
    });
    if (waiting.empty()) {
      return;
    }
    if (m_all.size() == 1 && waiting.front().nvlink == false) {
      m_report.skip(
          {cause::fabric_manager_down},
          "a single GPU without NVLinks may need no fabric; `gpuready test` shows whether CUDA starts");
      return;
    }
    std::map<std::string, Strings> by_problem;
    for (const snapshot::Gpu& gpu : waiting) {
      by_problem[gpu.fabric_problem ? ": " + *gpu.fabric_problem : ""].push_back(std::to_string(gpu.index));
    }
    Strings evidence = mapped(by_problem, [](const auto& entry) {
      return fmt::format("NVML says that the fabric is not ready for {} {}{}",
                         entry.second.size() == 1 ? "GPU" : "GPUs", join(entry.second, ", "), entry.first);
    });
    if (snapshot::is_coupled(waiting.front(), m_input.catalog)) {
      evidence.emplace_back("the service runs on the rack's switches, and not on this machine");
      report_down(evidence, {{fix::rack, {}}});
    } else {
      report_down(evidence, service_values());
    }
  }

  // Before the H100, and without NVML, only the service's process tells.
  void judge_service() {
    const snapshot::DriverFiles& driver = m_machine.driver;
    const bool switched = m_all.size() > 1 && any(m_gpus, [&](const snapshot::Gpu& gpu) {
                            return m_topology.is_on_switch_board(gpu.address);
                          });
    if ((driver.nvswitches == 0 && !driver.nvswitch_management_port && !switched) ||
        driver.fabric_manager_running == true) {
      return;
    }
    // A virtual machine's host may keep the switches, and run the service itself.
    const bool runs_here = driver.nvswitches > 0 ||
                           (m_machine.nvml.gpus.empty() &&
                            (driver.nvswitch_management_port || !m_machine.surroundings.virtual_machine));
    if (!runs_here) {
      m_report.skip({cause::fabric_manager_down},
                    "neither the switches nor the fabric's state can be seen from here");
    } else if (!driver.fabric_manager_running) {
      m_report.skip({cause::fabric_manager_down}, "the host's services cannot be seen from here");
    } else {
      report_down({fmt::format("there are {} and no nv-fabricmanager process",
                               driver.nvswitches > 0 ? counted(driver.nvswitches, "NVSwitch", "NVSwitches")
                                                     : "NVSwitches")},
                  service_values());
    }
  }

  // Some models leave links unused, so a GPU is compared with the others of its model, and on a switch board
  // with the data.
  void judge_nvlinks(const snapshot::Gpu& gpu) {
    // MIG on one GPU also turns off the direct links of its peers.
    if (!m_topology.is_on_switch_board(gpu.address) &&
        any(m_all, [](const snapshot::Gpu& other) { return other.mig_instances.has_value(); })) {
      return;
    }
    const auto model = m_input.catalog.gpu_named(gpu.name);
    int most = model && m_topology.is_on_switch_board(gpu.address) ? model->switch_links : 0;
    for (const snapshot::Gpu& other : m_all) {
      most = std::max(most, other.name == gpu.name ? snapshot::active_nvlinks(other) : 0);
    }
    const int active = snapshot::active_nvlinks(gpu);
    std::string evidence;
    if (gpu.nvlink == false && m_topology.is_on_nvlink_board(gpu.address)) {
      evidence = "none of its links is active";
    } else if (active > 0 && active < most) {
      evidence =
          fmt::format("{} active, where this model has {}", counted(active, "link is", "links are"), most);
    } else {
      if (gpu.nvlink == false && m_topology.is_module(gpu.address)) {
        m_report.skip(
            {cause::gpu_hardware_fault},
            "no NVLink is active on any GPU; it cannot be told whether the machine was built that way");
      }
      return;
    }
    add_for_gpu(m_report.findings, gpu.index, gpu.title(),
                {cause::gpu_hardware_fault,
                 report::Severity::warning,
                 "",
                 "NVLinks are down, so copies to other GPUs are slower.",
                 {evidence},
                 {{fix::reset, {}}}});
  }

  const CheckInput& m_input;
  report::Report& m_report;
  const snapshot::Machine& m_machine;
  snapshot::NvlinkTopology m_topology;
  std::vector<snapshot::Gpu> m_all;
  std::vector<snapshot::Gpu> m_gpus;
};

}  // namespace

void check_fabric(const CheckInput& input, report::Report& report) {
  FabricJudge(input, report).run();
}

}  // namespace gpuready::checks
