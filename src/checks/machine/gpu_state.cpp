// The state that NVML reports for the GPUs that a job started here would use. Hidden GPUs may belong to other
// users, and are left out.
#include "checks/folding.h"
#include "checks/registry.h"
#include "snapshot/gpus.h"
#include "snapshot/throttling.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

void check_memory_errors(const snapshot::Gpu& gpu, GpuFindings& findings) {
  const auto add = [&](const std::string& state, Severity severity, const std::string& summary,
                       const std::string& evidence, const report::FixKey& remedy) {
    findings.add(gpu, state, {cause::gpu_hardware_fault, severity, "", summary, {evidence}, {{remedy, {}}}});
  };
  if (gpu.problem) {
    add("unreachable", Severity::error, tr("The driver lists this GPU but cannot reach it."), *gpu.problem,
        fix::reset);
  } else if (gpu.remap_failed == true) {
    add("remap_failed", Severity::error, tr("Its memory has bad rows that could not be replaced."),
        tr("row remapping has failed"), fix::replace);
  } else if (gpu.uncorrected_errors > 0) {
    add("ecc", Severity::error, tr("Its memory has had errors that could not be corrected."),
        tr_plural("{count} uncorrected ECC error since the driver was loaded",
                  "{count} uncorrected ECC errors since the driver was loaded", *gpu.uncorrected_errors),
        fix::reset);
  } else if (gpu.remap_pending == true) {
    add("remap_pending", Severity::warning,
        tr("A bad row of its memory stays in use until the GPU is reset."), tr("row remapping is pending"),
        fix::reset);
  }
}

void check_modes(const snapshot::Gpu& gpu, GpuFindings& findings) {
  const auto add = [&](const std::string& state, const report::CauseId& id, Severity severity,
                       const std::string& summary, const std::string& evidence) {
    findings.add(gpu, state, {id, severity, "", summary, {evidence}});
  };
  if (gpu.mig_instances == 0) {
    add("no_instance", cause::gpu_mig_mode, Severity::error,
        tr("It is in MIG mode with no instance that can be used from here."), tr("MIG is enabled"));
  } else if (gpu.mig_instances) {
    add("split", cause::gpu_mig_mode, Severity::note,
        tr("It is split by MIG: each instance has only a part of its memory, and NCCL cannot join "
           "instances."),
        tr_plural("{count} MIG instance", "{count} MIG instances", *gpu.mig_instances));
  }
  // The MPS server holds the GPU in order to share it.
  const bool is_taken =
      any(gpu.processes, [](const snapshot::GpuProcess& process) { return !contains(process.name, "mps"); });
  if (gpu.compute_mode == snapshot::ComputeMode::prohibited) {
    add("prohibited", cause::gpu_exclusive_mode, Severity::error,
        tr("It is set to refuse all CUDA programs."), tr("compute mode Prohibited"));
  } else if (gpu.compute_mode == snapshot::ComputeMode::exclusive) {
    add("exclusive", cause::gpu_exclusive_mode, is_taken ? Severity::error : Severity::note,
        is_taken ? tr("It admits one process at a time, and another has it.")
                 : tr("It admits one process at a time."),
        tr("compute mode Exclusive_Process"));
  }
}

std::string describe_process(const snapshot::GpuProcess& process) {
  const std::string name =
      process.name.empty() ? std::to_string(process.id) : fmt::format("{} ({})", process.id, process.name);
  return process.memory ? tr("process {id} with {size}", name, format_bytes(*process.memory))
                        : tr("process {id}", name);
}

void check_used_memory(const CheckInput& input, const snapshot::Gpu& gpu, GpuFindings& findings) {
  // A desktop and the driver itself take about a gigabyte.
  constexpr std::int64_t k_ordinary_use = std::int64_t{1536} << 20;
  if (!gpu.memory_total || gpu.memory_used <= std::max(k_ordinary_use, *gpu.memory_total / 10)) {
    return;
  }
  const std::string used = format_bytes(*gpu.memory_used);
  const std::string total = format_bytes(*gpu.memory_total);
  Finding finding{cause::gpu_memory_held_by_others, Severity::warning, "",
                  tr("Other processes hold part of its memory.")};
  if (!gpu.processes.empty()) {
    finding.evidence = {tr("{used} of {total} is in use, by {processes}", used, total,
                           format_list(mapped(gpu.processes, describe_process), 3))};
  } else if (snapshot::is_coupled(gpu, input.catalog)) {
    finding.severity = Severity::note;
    finding.summary = tr("Its memory is shared with the CPU, and Linux's file cache counts as used there.");
    finding.evidence = {tr("{used} of {total} is in use", used, total)};
    finding.values[fix::file_cache] = {};
  } else {
    finding.evidence = {
        tr("{used} of {total} is in use, by processes that cannot be seen from here", used, total)};
  }
  findings.add(gpu, "used", std::move(finding));
}

void check_gpu_state(const CheckInput& input, Report& report) {
  GpuFindings findings;
  for (const snapshot::Gpu& gpu : snapshot::visible_gpus(input.snapshot, input.catalog).gpus) {
    check_memory_errors(gpu, findings);
    check_modes(gpu, findings);
    if (gpu.mig_instances) {
      report.skip({cause::gpu_memory_held_by_others}, tr("the memory of MIG instances is not read"));
    } else {
      check_used_memory(input, gpu, findings);
    }
    if (const Strings reasons = snapshot::throttling_faults(gpu.throttle_reasons.value_or(0));
        !reasons.empty()) {
      findings.add(gpu, "throttled",
                   {cause::gpu_throttled,
                    Severity::warning,
                    "",
                    tr("It is slowing itself down."),
                    {tr("throttled: {reasons}", format_list(reasons))}});
    }
    if (!gpu.problem && (!gpu.throttle_reasons || (!gpu.memory_used && !gpu.mig_instances))) {
      report.skip({cause::gpu_throttled, cause::gpu_memory_held_by_others},
                  tr("this driver does not give all of its readings"));
    }
  }
  findings.move_to(report);
}

}  // namespace

Check gpu_state_check() {
  return {.topic = Topic::gpus,
          .causes = {cause::gpu_hardware_fault, cause::gpu_throttled, cause::gpu_mig_mode,
                     cause::gpu_exclusive_mode, cause::gpu_memory_held_by_others},
          .needs = {Fact::gpu_readings},
          .run = check_gpu_state};
}

}  // namespace gpuready::checks
