#include "report/report.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::report {

std::string severity_label(Severity severity) {
  if (severity == Severity::error) {
    return tr("error");
  }
  return severity == Severity::warning ? tr("warning") : tr("note");
}

std::string Location::text() const {
  return fmt::format("{}:{}", file, line);
}

Finding FindingRecord::whole() const {
  Finding result = finding;
  result.values = values;
  result.remedies = remedies;
  return result;
}

void Report::skip(const std::vector<CauseId>& ids, const std::string& reason) {
  for (const CauseId& id : ids) {
    if (!any(skipped, [&](const Skipped& known) { return known.id == id && known.reason == reason; })) {
      skipped.push_back({id, reason});
    }
  }
}

void Report::merge(Report other) {
  append(sections, std::move(other.sections));
  append(findings, std::move(other.findings));
  append(skipped, std::move(other.skipped));
  attachments.merge(other.attachments);
}

void Report::ignore(const std::vector<CauseId>& ids) {
  ignored = filtered(ids, [&](const CauseId& id) { return has_finding(id); });
  std::erase_if(findings, [&](const Finding& finding) { return has(ids, finding.id); });
}

void Report::sort_worst_first() {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity < b.severity; });
}

std::size_t Report::count(Severity severity) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& f) { return f.severity == severity; });
}

bool Report::has_finding(const CauseId& id) const {
  return any(findings, [&](const Finding& finding) { return finding.id == id; });
}

std::string Report::verdict() const {
  const std::size_t errors = count(Severity::error);
  const std::size_t warnings = count(Severity::warning);
  Strings sentences{errors == 0 ? success : failure};
  if (errors > 0 && failure.empty()) {
    sentences.push_back(tr_plural("Not ready: {count} error.", "Not ready: {count} errors.", errors));
  }
  if (warnings > 0) {
    sentences.push_back(tr_plural("{count} warning to look at.", "{count} warnings to look at.", warnings));
  }
  if (!ignored.empty()) {
    sentences.push_back(
        tr("Ignored: {causes}.", join(mapped(ignored, [](const CauseId& id) { return id.text(); }), ", ")));
  }
  return std::string(trim(join_sentences(sentences)));
}

std::vector<Row> Report::skipped_by_reason() const {
  std::vector<Row> rows;
  for (const Skipped& check : skipped) {
    if (Row* row = first(rows, [&](const Row& known) { return known.text == check.reason; })) {
      row->label += ", " + check.id.text();
    } else {
      rows.push_back({check.id.text(), check.reason});
    }
  }
  return rows;
}

}  // namespace gpuready::report
