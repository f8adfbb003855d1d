#include "../targets.h"
#include "formats/shell/syntax.h"
#include "jobs/evaluator/value.h"
#include "jobs/jobs.h"
#include "util/ranges.h"

namespace gpuready {

void fuzz_shell(std::string_view bytes) {
  const auto line_count = std::ssize(split(bytes, '\n'));
  const auto script = formats::shell::parse_script(bytes);
  insist(script || (script.error().line >= 1 && script.error().line <= line_count),
         "a syntax error is on a line of the script");
  insist(!script || std::is_sorted(script->comment_lines.begin(), script->comment_lines.end()),
         "comments are listed in order");

  // Every file that the script names has the script's own text, so that it also sources and calls itself.
  static const catalog::Catalog k_catalog = catalog::Catalog::load(catalog::embedded_data_files()).value();
  const jobs::FileSystem files{[&](const std::string&) { return Result<std::string>(bytes); },
                               [](const std::string&) { return Strings(); }, "/work"};
  const auto check = jobs::JobCheck::of_files({"/work/job.sh"}, {files}, k_catalog);
  if (!check) {
    return;
  }
  const report::Report report = check->judge({}, jobs::JobCheck::GpuCount::unknown);
  for (const report::Finding& finding : report.findings) {
    insist(finding.location && finding.location->line >= 1, "each finding has a file and a line");
    insist(!has(finding.subject + finding.summary + join(finding.evidence, ""), jobs::k_mark_start),
           "no mark is shown");
  }
}

}  // namespace gpuready
