#include "../targets.h"
#include "catalog/topics.h"
#include "formats/shell/syntax.h"
#include "jobs/rules/findings.h"
#include "jobs/tracer.h"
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
  const jobs::FileSystem files{[&](const std::string&) { return Result<std::string>(bytes); },
                               [](const std::string&) { return Strings(); }, "/work"};
  static const jobs::Knowledge k_knowledge =
      catalog::read_topic<jobs::JobData>(catalog::Catalog{catalog::embedded_data_files()}, "jobs")
          .value()
          .jobs;
  const jobs::NodeGpus gpus{jobs::Number{8}, "H100", 90, true};
  report::Report report;
  jobs::Findings findings(report);
  for (const jobs::Job& job :
       jobs::trace_script("/work/job.sh", std::string(bytes), {k_knowledge, files, {}})) {
    jobs::check_job({job, k_knowledge, gpus}, findings);
  }
  for (const report::Finding& finding : report.findings) {
    insist(finding.location && finding.location->line >= 1, "each finding has a file and a line");
    insist(!has(finding.subject + finding.summary + join(finding.evidence, ""), jobs::k_mark_start),
           "no mark is shown");
  }
}

}  // namespace gpuready
