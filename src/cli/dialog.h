// Questions to the user. They go to standard error, so that standard output holds only the report.
#pragma once

#include "catalog/catalog.h"

namespace gpuready::cli {

// Whether there is a terminal to ask at.
bool can_ask();

void show_preview(report::Report preview, const catalog::Catalog& catalog);

// Enter alone means yes.
bool user_agrees(const std::string& question);

}  // namespace gpuready::cli
