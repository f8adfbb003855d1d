#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"

namespace gpuready::checks {

void check_installation(const CheckInput& input, const snapshot::Environment& environment,
                        report::Report& report) {
  const snapshot::Python& python = environment.python;
  if (python.problem) {
    report.add({cause::python_broken,
                report::Severity::error,
                python.prefix,
                "This environment's Python cannot start, or cannot find its packages.",
                {*python.problem}});
  }
  const snapshot::Package* torch = environment.package("torch");
  const bool torch_is_partial = torch != nullptr && (!environment.torch || environment.torch->problem);
  if (torch_is_partial) {
    report.add(with_package_remedies(
        {cause::package_damaged,
         report::Severity::error,
         torch->title(),
         "torch is only partly installed.",
         {environment.torch
              ? fmt::format("{}/version.py: {}", environment.torch->folder, *environment.torch->problem)
              : fmt::format("{} has no torch folder", torch->folder)}},
        input, environment, "torch"));
  }
  for (const snapshot::PathProblem& metadata : environment.broken_metadata) {
    if (torch_is_partial && metadata.package == "torch") {
      continue;
    }
    report.add(with_package_remedies({cause::package_damaged,
                                      report::Severity::warning,
                                      environment.title_of(metadata.package),
                                      "Its files and its record of them do not agree.",
                                      {fmt::format("{}: {}", metadata.path, metadata.reason)}},
                                     input, environment, metadata.package));
  }
  for (const snapshot::PathProblem& folder : environment.unread) {
    report.skip({cause::ext_abi_mismatch, cause::library_damaged},
                fmt::format("{} was not read: {}", folder.path, folder.reason));
  }
}

}  // namespace gpuready::checks
