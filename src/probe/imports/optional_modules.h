#pragma once

#include "catalog/python_api.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// The requirement of `importer` that is not installed and would provide the module, if there is one.
std::optional<std::string> missing_requirement_for(const snapshot::Environment& environment,
                                                   const snapshot::Package& importer,
                                                   std::string_view module);

// Whether it is no fault that the main import `target` of `package` stops at a missing module, which
// `importer` asks for.
bool is_optional_module(const snapshot::Environment& environment, const snapshot::Package& package,
                        std::string_view target, const snapshot::Package& importer, const std::string& module,
                        const catalog::PythonApiKnowledge& knowledge);

}  // namespace gpuready::probe
