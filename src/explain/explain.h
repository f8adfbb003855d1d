#pragma once

#include <string_view>
#include <vector>

#include "explain/sighting.h"
#include "report/report.h"

namespace gpuready::explain {

// What is known of the job's end apart from its log.
enum class JobEnd { unknown, failed, succeeded };

// The findings in a log's text, root cause first. Catalog::explain fills in their explanations and fixes.
// A failure that no rule knows gives the warning `unknown-failure`, with the first real error as evidence.
Result<std::vector<report::Finding>> explain_log(std::string_view text, const catalog::Catalog& catalog,
                                                 JobEnd end = JobEnd::failed);

// The same for logs that a LogScanner has read.
std::vector<report::Finding> diagnose(const LogEvidence& evidence, const Rulebook& book, JobEnd end);

// Says in each finding of `report` whether the checks of this machine bear it out, and takes their fixes.
void confirm_findings(report::Report& report, const report::Report& checked, const Rulebook& book);

}  // namespace gpuready::explain
