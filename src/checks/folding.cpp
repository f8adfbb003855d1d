#include "checks/folding.h"

#include "catalog/cause_ids.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {

void add_for_gpu(std::vector<report::Finding>& findings, int index, const std::string& title,
                 report::Finding finding) {
  const std::string number = std::to_string(index);
  for (std::string& line : finding.evidence) {
    line = fmt::format("GPU {}: {}", index, line);
  }
  report::Finding* same = first(findings, [&](const report::Finding& known) {
    return known.id == finding.id && known.summary == finding.summary && known.severity == finding.severity;
  });
  if (same == nullptr) {
    finding.subject = title;
    finding.values[fix::index] = {number};
    findings.push_back(std::move(finding));
    return;
  }
  if (std::string& indexes = same->values[fix::index].front(); !has(split(indexes, ','), number)) {
    indexes += "," + number;
    same->subject = "GPUs " + replace_all(indexes, ",", ", ");
  }
  append(same->evidence, std::move(finding.evidence));
  same->values.merge(finding.values);
}

void shorten(Strings& evidence, std::size_t most, std::string_view remark) {
  if (evidence.size() > most + 1) {
    const std::size_t more = evidence.size() - most;
    evidence.resize(most);
    evidence.push_back(fmt::format("and {} more{}", more, remark));
  }
}

}  // namespace gpuready::checks
