#pragma once

#include "checks/checks.h"

namespace gpuready::checks {

// NCCL's facts as a job's NCCL would read them. The version comes from NCCL's package if the library did not
// give one, and the values lose the white space that this version ignores.
snapshot::NcclFacts effective_nccl(const CheckInput& input);

}  // namespace gpuready::checks
