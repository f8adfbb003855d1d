#pragma once

#include <string>

#include "checks/checks.h"
#include "formats/packaging/requirement.h"

// Remedies that change packages.
namespace gpuready::checks {

// The actions on `package`, which may be empty, in this environment.
std::vector<report::Remedy> remedies_in(const snapshot::Environment& environment,
                                        const catalog::Catalog& catalog, const std::string& package = "");

// The `gpuready setup` command that builds a new environment for the target.
report::Remedy setup_remedy(const CheckInput& input);

// The flags with which `gpuready fix` works on this environment and target.
Strings repair_arguments(const CheckInput& input);

report::PackageOrigin origin_of(const snapshot::Environment& environment, const catalog::Catalog& catalog,
                                const snapshot::Package& package);

// Adds `finding` to the report with remedies_in(), setup_remedy(), {package} and {matching}, which is the
// release of `package` that was built for the installed torch.
Finding& add_package_finding(const CheckInput& input, const std::string& package, Finding finding,
                             Report& report);

// Whether it is safe to install a requirement of `package` by its name: that fetches the intended package,
// and replaces no local one.
bool can_install_by_name(const CheckInput& input, const snapshot::Package& package,
                         const formats::Requirement& requirement);

}  // namespace gpuready::checks
