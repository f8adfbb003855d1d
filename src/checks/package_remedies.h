#pragma once

#include <string>

#include "checks/checks.h"
#include "formats/packaging/requirement.h"

// Remedies that change packages. A package is asked for by name only where that cannot fetch a stranger's
// package of the same name.
namespace gpuready::checks {

// The actions on `package`, which may be empty, in this environment.
std::vector<report::Remedy> remedies_in(const snapshot::Environment& environment,
                                        const catalog::Catalog& catalog, const std::string& package = "");

// Builds a fitting environment for the target.
report::Remedy setup_remedy(const CheckInput& input, const snapshot::Environment& environment);

// `finding` with remedies_in(), setup_remedy(), {package}, and {matching}: the release of `package` that was
// built for the installed torch.
report::Finding with_package_remedies(report::Finding finding, const CheckInput& input,
                                      const snapshot::Environment& environment, const std::string& package);

// Whether installing what `package` requires would fetch the package that it means, and replace no local one.
bool can_install_by_name(const snapshot::Environment& environment, const catalog::Catalog& catalog,
                         const snapshot::Package& package, const formats::Requirement& requirement);

}  // namespace gpuready::checks
