#include "checks/checks.h"

#include "catalog/cause_ids.h"

namespace gpuready::checks {

report::Report run_checks(const CheckInput& input) {
  report::Report report{.sections = {summarize(input)}};
  if (input.target.named) {
    report.skip({cause::driver_not_loaded, cause::gpu_not_visible, cause::gpu_hardware_fault,
                 cause::pcie_acs_redirect, cause::iommu_translating, cause::shm_too_small},
                "a target was named, so this machine's GPUs, driver and container were not judged");
    snapshot::judge_driver_age(input.target, input.catalog, report);
  } else {
    for (const auto check : {check_driver, check_gpu_health, check_pcie, check_limits}) {
      check(input, report);
    }
  }
  for (const auto check : {check_nccl_network, check_nccl_settings, check_disks}) {
    check(input, report);
  }
  const auto& environment = input.snapshot.environment;
  if (environment) {
    for (const auto check :
         {check_installation, check_portability, check_torch_build, check_loading, check_shadowing,
          check_gpu_code, check_package_builds, check_compiling, check_torch_calls, check_requirements}) {
      check(input, *environment, report);
    }
  } else {
    report.skip(
        {cause::ext_abi_mismatch, cause::cuda_library_missing, cause::cuda_library_shadowed,
         cause::glibc_too_old, cause::library_damaged, cause::gpu_arch_unsupported, cause::torch_cpu_build,
         cause::driver_too_old, cause::requirement_unmet, cause::api_version_mismatch,
         cause::host_compiler_unsupported},
        "no Python environment was found: " + input.snapshot.no_environment.value_or("none was looked for"));
  }
  const bool complete = environment && environment->torch && !input.target.gpus.empty();
  report.success = !complete            ? "No error in what could be checked."
                   : input.target.named ? "No error found for the target."
                                        : "Ready: no error found.";
  return report;
}

}  // namespace gpuready::checks
