#pragma once

#include "checks/checks.h"

namespace gpuready::checks {

// NCCL's facts as the version that a job would load sees them: with that version, taken from its package if
// the library did not tell, and without the white space that it strips or that ends a number.
snapshot::NcclFacts nccl_as_loaded(const CheckInput& input);

}  // namespace gpuready::checks
