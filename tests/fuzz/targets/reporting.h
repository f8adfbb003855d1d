#pragma once

#include <string>

#include "catalog/catalog.h"

namespace gpuready {

const catalog::Catalog& fuzzing_catalog();

// Renders a report in every form, insists that outside text stayed text, and returns the JSON.
std::string render_safely(report::Report report);

}  // namespace gpuready
