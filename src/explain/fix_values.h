#pragma once

#include "explain/sighting.h"
#include "report/report.h"

namespace gpuready::explain {

// What fills a cause's fixes: the sighting's own values, the versions and names elsewhere in the logs, and
// what follows from them.
report::FixValues values_from_logs(const Sighting& sighting, const LogEvidence& evidence,
                                   const catalog::Catalog& catalog);

// A log shows a module's folder, and not where it came from. So only well-known packages get a command.
std::vector<report::Remedy> remedies_from_logs(const Sighting& sighting, const report::FixValues& values,
                                               const catalog::Catalog& catalog);

}  // namespace gpuready::explain
