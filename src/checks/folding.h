#pragma once

#include "report/report.h"

// Keeps a report short when many things fail alike.
namespace gpuready::checks {

// GPUs in the same state share a finding, with lines of evidence each. `title` is the subject while it has
// one.
void add_for_gpu(std::vector<report::Finding>& findings, int index, const std::string& title,
                 report::Finding finding);
// Replaces the lines beyond `most` by their number, and `remark`.
void shorten(Strings& evidence, std::size_t most, std::string_view remark = "");

}  // namespace gpuready::checks
