#include "monitor/job_page.h"

#include "catalog/redactor.h"
#include "os/machine_files.h"
#include "os/variables.h"
#include "report/render.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::monitor {

report::Report with_job_context(report::Report report, const Strings& command, const report::Report& checked,
                                const Observation& observed) {
  const os::MachineFiles files;
  std::vector<report::Row>& rows = report.sections.front().rows;
  rows.insert(rows.begin(),
              {{tr("Command"), join(mapped(command, shell_quote), " ")},
               {tr("Host"), files.text("/proc/sys/kernel/hostname").value_or(tr("unknown"))},
               {tr("Ended"), clock_text(time(nullptr), "%Y-%m-%d %H:%M:%S %z", TimeZone::local)}});
  if (!observed.last_lines.empty()) {
    report.sections.push_back({tr("The end of the output"), {}, observed.last_lines});
  }
  if (!checked.sections.empty()) {
    report.sections.push_back({tr("Machine and environment"), checked.sections.front().rows});
  }
  return report;
}

std::string render_job_page(report::Report report, const std::vector<report::Chart>& charts,
                            const catalog::Catalog& catalog) {
  report.sort_worst_first();
  catalog.explain(report);
  return report::render_html(catalog::Redactor(catalog, os::all_variables()).report(std::move(report)),
                             charts);
}

}  // namespace gpuready::monitor
