// Whether the interpreter starts, and whether the packages were installed completely.
#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "util/message.h"

namespace gpuready::checks {
namespace {

void check_damaged_packages(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const snapshot::Python& python = environment.python;
  const auto& torch = environment.torch;
  if (python.problem) {
    report.add({cause::python_broken,
                Severity::error,
                python.prefix,
                tr("This environment's Python cannot start, or cannot find its packages."),
                {*python.problem}});
  }
  if (environment.has_unfinished_repair) {
    report.add({cause::repair_unfinished, Severity::error, python.prefix,
                tr("A repair of this environment did not finish, so its packages may be incomplete."),
                Strings(), report::FixValues{{fix::folder, {python.prefix}}}});
  }
  const snapshot::Package* torch_package = environment.package("torch");
  const bool is_torch_partial = torch_package != nullptr && (!torch || torch->problem);
  if (is_torch_partial) {
    const std::string evidence = torch ? fmt::format("{}/version.py: {}", torch->folder, *torch->problem)
                                       : tr("{folder} has no torch folder", torch_package->folder);
    add_package_finding(input, "torch",
                        {cause::package_damaged,
                         Severity::error,
                         torch_package->title(),
                         tr("torch is only partly installed."),
                         {evidence}},
                        report);
  }
  for (const snapshot::PathProblem& metadata : environment.broken_metadata) {
    if (!is_torch_partial || metadata.package != "torch") {
      add_package_finding(input, metadata.package,
                          {cause::package_damaged,
                           Severity::warning,
                           environment.title_of(metadata.package),
                           tr("Its files and its record of them do not agree."),
                           {fmt::format("{}: {}", metadata.path, metadata.reason)}},
                          report);
    }
  }
  if (!torch && input.snapshot.torch_exclusion) {
    report.add({cause::torch_excluded,
                Severity::warning,
                "torch",
                tr("It is not installed, and in this project uv will report success without installing it."),
                {*input.snapshot.torch_exclusion},
                {{fix::python, {python.interpreter}}}});
  }
}

}  // namespace

Check damaged_packages_check() {
  return {.topic = Topic::installation,
          .causes = {cause::python_broken, cause::package_damaged, cause::torch_excluded,
                     cause::repair_unfinished},
          .needs = {Fact::environment},
          .run = check_damaged_packages};
}

}  // namespace gpuready::checks
