#pragma once

#include "explain/rule_match.h"
#include "report/report.h"

namespace gpuready::explain {

// The values for a cause's fixes: the match's own captures, the versions and names elsewhere in the logs, and
// values derived from those.
report::FixValues values_from_logs(const RuleMatch& match, const LogEvidence& evidence,
                                   const catalog::Catalog& catalog);

// A log does not show where a package was installed from, so only well-known packages get a command.
std::vector<report::Remedy> remedies_from_logs(const RuleMatch& match, const report::FixValues& values,
                                               const catalog::Catalog& catalog);

}  // namespace gpuready::explain
