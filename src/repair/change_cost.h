#pragma once

#include "repair/change.h"
#include "repair/inputs.h"

namespace gpuready::repair {

// How unwelcome the changes are. Moving one small package costs about 1. It costs more to leave one of the
// `involved` packages at a version that the project does not allow.
double change_cost(const Changes& changes, const Strings& involved, const snapshot::Environment& environment,
                   const RepairInputs& inputs);

}  // namespace gpuready::repair
