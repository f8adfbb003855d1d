#pragma once

#include <string_view>
#include <vector>

#include "explain/rule_match.h"
#include "report/report.h"

namespace gpuready::explain {

// What the caller knows about the job's result, apart from its log.
enum class JobResult { unknown, failed, succeeded };

// The findings in a log's text, root cause first. The catalogue adds their explanations and fixes. A failure
// that no rule recognises gives the warning `unknown-failure`, with the first real error as evidence.
Result<std::vector<report::Finding>> explain_log(std::string_view text, const catalog::Catalog& catalog,
                                                 JobResult result = JobResult::failed);

// The same for logs that a LogScanner has read.
std::vector<report::Finding> diagnose(const LogEvidence& evidence, const RuleSet& rule_set, JobResult result);

// Marks each finding of `report` as confirmed or not by `checked`, the checks of this machine. A confirmed
// finding takes the check's fixes.
void confirm_findings(report::Report& report, const report::Report& checked, const RuleSet& rule_set);

}  // namespace gpuready::explain
