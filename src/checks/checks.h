#pragma once

#include "catalog/catalog.h"
#include "report/report.h"
#include "snapshot/snapshot.h"
#include "snapshot/target.h"

namespace gpuready::checks {

enum class Detail { normal, verbose };

struct CheckInput {
  const snapshot::Snapshot& snapshot;
  const snapshot::Target& target;
  const catalog::Catalog& catalog;
  Detail detail = Detail::normal;
};

constexpr std::string_view k_no_torch =
    "torch is not installed; `gpuready setup torch` builds an environment with it";

report::Report run_checks(const CheckInput& input);

// Each check judges one subject, in a file of its own, and is listed in checks.cpp.

// These judge this machine's hardware, and are skipped when another is the target.
void check_driver(const CheckInput& input, report::Report& report);
void check_gpu_health(const CheckInput& input, report::Report& report);
void check_pcie(const CheckInput& input, report::Report& report);
void check_limits(const CheckInput& input, report::Report& report);
// A part of check_driver, for a driver that can be reached.
void check_fabric(const CheckInput& input, report::Report& report);

void check_disks(const CheckInput& input, report::Report& report);
void check_nccl_network(const CheckInput& input, report::Report& report);
void check_nccl_settings(const CheckInput& input, report::Report& report);

void check_installation(const CheckInput& input, const snapshot::Environment& environment,
                        report::Report& report);
void check_portability(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report);
void check_torch_build(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report);
void check_loading(const CheckInput& input, const snapshot::Environment& environment, report::Report& report);
void check_shadowing(const CheckInput& input, const snapshot::Environment& environment,
                     report::Report& report);
void check_gpu_code(const CheckInput& input, const snapshot::Environment& environment,
                    report::Report& report);
void check_package_builds(const CheckInput& input, const snapshot::Environment& environment,
                          report::Report& report);
void check_compiling(const CheckInput& input, const snapshot::Environment& environment,
                     report::Report& report);
void check_torch_calls(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report);
void check_requirements(const CheckInput& input, const snapshot::Environment& environment,
                        report::Report& report);

bool lacks_kernels(const snapshot::Environment& environment, const catalog::PackageKnowledge& known);

report::Section summarize(const CheckInput& input);
report::Section draw_topology(const CheckInput& input);

}  // namespace gpuready::checks
