#pragma once

#include "checks/checks.h"

namespace gpuready::checks {

// Code and an installed package that do not fit together.
struct VersionSkew {
  std::string package;               // empty for the user's own code
  std::string provider;              // empty for Python itself
  bool provider_is_too_new = false;  // if false, that is not known
  std::string suitable_provider;     // a requirement, if the code shows one
};

// Adds `finding` with the fixes that move one of the two. `check` is offline, so it knows which releases
// would fit only where the installed metadata says so.
void add_skew_finding(const CheckInput& input, const VersionSkew& skew, Finding finding, Report& report);

}  // namespace gpuready::checks
