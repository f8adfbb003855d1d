// The state of the GPUs that a job started here would use. The others are someone else's.
#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "checks/folding.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "snapshot/throttling.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

constexpr std::int64_t k_recent_seconds = std::int64_t{24} * 3600;

void add_state(report::Report& report, const snapshot::Gpu& gpu, report::Finding finding) {
  add_for_gpu(report.findings, gpu.index, gpu.title(), std::move(finding));
}

void judge_memory_health(const snapshot::Gpu& gpu, report::Report& report) {
  if (gpu.problem) {
    add_state(report, gpu,
              {cause::gpu_hardware_fault,
               report::Severity::error,
               "",
               "The driver lists this GPU but cannot reach it.",
               {*gpu.problem},
               {{fix::reset, {}}}});
  } else if (gpu.remap_failed == true) {
    add_state(report, gpu,
              {cause::gpu_hardware_fault,
               report::Severity::error,
               "",
               "Its memory has bad rows that could not be replaced.",
               {"row remapping has failed"},
               {{fix::replace, {}}}});
  } else if (gpu.uncorrected_errors > 0) {
    add_state(report, gpu,
              {cause::gpu_hardware_fault,
               report::Severity::error,
               "",
               "Its memory has had errors that could not be corrected.",
               {fmt::format("{} since the driver was loaded",
                            counted(*gpu.uncorrected_errors, "uncorrected ECC error"))},
               {{fix::reset, {}}}});
  } else if (gpu.remap_pending == true) {
    add_state(report, gpu,
              {cause::gpu_hardware_fault,
               report::Severity::warning,
               "",
               "A bad row of its memory stays in use until the GPU is reset.",
               {"row remapping is pending"},
               {{fix::reset, {}}}});
  }
}

void judge_modes(const snapshot::Gpu& gpu, report::Report& report) {
  if (gpu.mig_instances == 0) {
    add_state(report, gpu,
              {cause::gpu_mig_mode,
               report::Severity::error,
               "",
               "It is in MIG mode with no instance that can be used from here.",
               {"MIG is enabled"}});
  } else if (gpu.mig_instances) {
    add_state(
        report, gpu,
        {cause::gpu_mig_mode,
         report::Severity::note,
         "",
         "It is split by MIG: each instance has only a part of its memory, and NCCL cannot join instances.",
         {counted(*gpu.mig_instances, "MIG instance")}});
  }
  const bool taken =
      any(gpu.processes, [](const snapshot::GpuProcess& process) { return !contains(process.name, "mps"); });
  if (gpu.compute_mode == snapshot::ComputeMode::prohibited) {
    add_state(report, gpu,
              {cause::gpu_exclusive_mode,
               report::Severity::error,
               "",
               "It is set to refuse all CUDA programs.",
               {"compute mode Prohibited"}});
  } else if (gpu.compute_mode == snapshot::ComputeMode::exclusive) {
    add_state(
        report, gpu,
        {cause::gpu_exclusive_mode,
         taken ? report::Severity::error : report::Severity::note,
         "",
         taken ? "It admits one process at a time, and another has it." : "It admits one process at a time.",
         {"compute mode Exclusive_Process"}});
  }
}

void judge_held_memory(const CheckInput& input, const snapshot::Gpu& gpu, report::Report& report) {
  // A desktop and the driver itself take about a gigabyte.
  constexpr std::int64_t k_ordinary_use = std::int64_t{1536} << 20;
  if (gpu.mig_instances) {
    report.skip({cause::gpu_memory_held_by_others}, "the memory of MIG instances is not read");
    return;
  }
  if (!gpu.memory_total || gpu.memory_used <= std::max(k_ordinary_use, *gpu.memory_total / 10)) {
    return;
  }
  const std::string use =
      fmt::format("{} of {} is in use", format_bytes(*gpu.memory_used), format_bytes(*gpu.memory_total));
  if (snapshot::is_coupled(gpu, input.catalog) && gpu.processes.empty()) {
    add_state(report, gpu,
              {cause::gpu_memory_held_by_others,
               report::Severity::note,
               "",
               "Its memory is shared with the CPU, and Linux's file cache counts as used there.",
               {use},
               {{fix::file_cache, {}}}});
    return;
  }
  const Strings holders = mapped(gpu.processes, [](const snapshot::GpuProcess& process) {
    return fmt::format("process {}{}{}", process.id, process.name.empty() ? "" : " (" + process.name + ")",
                       process.memory ? " with " + format_bytes(*process.memory) : "");
  });
  add_state(
      report, gpu,
      {cause::gpu_memory_held_by_others,
       report::Severity::warning,
       "",
       "Other processes hold part of its memory.",
       {fmt::format("{}, by {}", use,
                    holders.empty() ? "processes that cannot be seen from here" : format_list(holders, 3))}});
}

void judge_throttling(const snapshot::Gpu& gpu, report::Report& report) {
  const Strings reasons = snapshot::throttling_faults(gpu.throttle_reasons.value_or(0));
  if (!reasons.empty()) {
    add_state(report, gpu,
              {cause::gpu_throttled,
               report::Severity::warning,
               "",
               "It is slowing itself down.",
               {"throttled: " + format_list(reasons)}});
  }
}

void judge_link(const CheckInput& input, const snapshot::Gpu& gpu, report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const snapshot::PciDevice* device = machine.pci_device(gpu.address);
  const auto width = gpu.link_width || device == nullptr ? gpu.link_width : device->link_width;
  const auto limit =
      gpu.link_width_limit || device == nullptr ? gpu.link_width_limit : device->link_width_limit;
  if (!width || width >= limit || snapshot::is_coupled(gpu, input.catalog)) {
    return;
  }
  const bool by_design = snapshot::is_narrow_by_design(machine, gpu.address, *width);
  add_state(report, gpu,
            {cause::pcie_link_narrow,
             by_design ? report::Severity::note : report::Severity::warning,
             "",
             by_design ? "It has fewer PCIe lanes than it could use, as the machine was built."
                       : "Its PCIe link runs on fewer lanes than it should.",
             {fmt::format("x{} of x{}", *width, *limit)},
             by_design ? report::FixValues() : report::FixValues{{fix::faulty, {}}}});
}

void judge_uplinks(const CheckInput& input, const snapshot::Gpu& gpu, report::Report& report) {
  for (const snapshot::Uplink& link : snapshot::uplinks_above(input.snapshot.machine, gpu.address)) {
    if (link.width && link.width < link.due_width && !snapshot::is_coupled(gpu, input.catalog)) {
      add_state(report, gpu,
                {cause::pcie_link_narrow,
                 report::Severity::warning,
                 "",
                 "A PCIe link between it and the CPU runs on fewer lanes than it should.",
                 {fmt::format("x{} of x{} above the switch {}", *link.width, *link.due_width, link.address)},
                 {{fix::faulty, {}}}});
    }
  }
}

void judge_xids(const CheckInput& input, const std::vector<snapshot::Gpu>& visible, report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  if (!machine.driver.xids) {
    report.skip({cause::gpu_hardware_fault},
                "the kernel's log of GPU faults (Xids) cannot be read; that usually takes root");
    return;
  }
  for (const snapshot::XidEvent& event : *machine.driver.xids) {
    const auto known = input.catalog.xid.find(std::to_string(event.code));
    const auto at_address = [&](const snapshot::Gpu& gpu) { return gpu.address.starts_with(event.address); };
    // A GPU that fell off the bus is no longer listed; in a job or container, nor are other people's.
    const bool lost = !any(snapshot::machine_gpus(machine, input.catalog), at_address) &&
                      !machine.surroundings.in_job && !machine.surroundings.container;
    if (!any(visible, at_address) && !lost) {
      continue;
    }
    if (known == input.catalog.xid.end()) {
      if (event.code > input.catalog.xids_known_through) {
        report.skip(
            {cause::gpu_hardware_fault},
            fmt::format(
                "the driver logged Xid {}, which is newer than gpuready's table; see NVIDIA's Xid catalog",
                event.code));
      }
      continue;
    }
    const bool recent = event.seconds_ago.value_or(0) < k_recent_seconds;
    const report::Severity severity = known->second.needs_reset && (recent || lost) ? report::Severity::error
                                      : recent ? report::Severity::warning
                                               : report::Severity::note;
    const std::string when = !event.seconds_ago ? "since the machine started"
                             : *event.seconds_ago < 7200
                                 ? fmt::format("last {} minutes ago", *event.seconds_ago / 60)
                                 : fmt::format("last {} hours ago", *event.seconds_ago / 3600);
    report.add({cause::gpu_hardware_fault,
                severity,
                "GPU at " + event.address,
                fmt::format("The driver logged Xid {}: {}.", event.code, known->second.meaning),
                {fmt::format("{} in the kernel's log, {}", counted(event.count, "time"), when)},
                {{fix::reset, {}}}});
  }
}

}  // namespace

void check_gpu_health(const CheckInput& input, report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const std::vector<snapshot::Gpu> gpus = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  for (const snapshot::Gpu& gpu : gpus) {
    judge_memory_health(gpu, report);
    judge_modes(gpu, report);
    judge_held_memory(input, gpu, report);
    judge_throttling(gpu, report);
    judge_link(input, gpu, report);
    judge_uplinks(input, gpu, report);
  }
  if (!gpus.empty() && machine.nvml.gpus.empty()) {
    report.skip({cause::gpu_hardware_fault, cause::gpu_throttled, cause::gpu_mig_mode,
                 cause::gpu_exclusive_mode, cause::gpu_memory_held_by_others},
                machine.nvml.state == snapshot::NvmlState::not_asked
                    ? "the driver was not asked for the GPUs' state"
                    : "the driver did not give the GPUs' state");
  } else if (any(gpus, [](const snapshot::Gpu& gpu) {
               return !gpu.problem && (!gpu.throttle_reasons || (!gpu.memory_used && !gpu.mig_instances));
             })) {
    report.skip({cause::gpu_throttled, cause::gpu_memory_held_by_others},
                "this driver does not give all of its readings");
  }
  if (machine.driver.module_loaded) {
    judge_xids(input, gpus, report);
  }
}

}  // namespace gpuready::checks
