#pragma once

#include "monitor/observer.h"

namespace gpuready::monitor {

// Adds what the reader of a shared page needs: the command, the host, the end of the output and the machine.
report::Report with_job_context(report::Report report, const Strings& command, const report::Report& checked,
                                const Observation& observed);
// The page of `run --report`. It is meant to be sent to others, so it holds no credentials.
std::string render_job_page(report::Report report, const std::vector<report::Chart>& charts,
                            const catalog::Catalog& catalog);

}  // namespace gpuready::monitor
