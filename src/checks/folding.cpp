#include "checks/folding.h"

#include "catalog/cause_ids.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {

void GpuFindings::add(int index, const std::string& title, const std::string& state, Finding finding) {
  Group* group = first(m_groups, [&](const Group& known) {
    return known.state == state && known.finding.id == finding.id &&
           known.finding.severity == finding.severity;
  });
  const Strings evidence = std::exchange(finding.evidence, {});
  if (group == nullptr) {
    group = &m_groups.emplace_back(Group{state, std::move(finding)});
  } else {
    group->finding.values.merge(finding.values);
  }
  for (const std::string& line : evidence) {
    group->finding.evidence.push_back(tr("GPU {index}: {evidence}", index, line));
  }
  add_once(group->indexes, std::to_string(index));
  group->finding.subject =
      group->indexes.size() == 1 ? title : tr("GPUs {indexes}", join(group->indexes, ", "));
  group->finding.values[fix::index] = {join(group->indexes, ",")};
}

void GpuFindings::move_to(Report& report) {
  for (Group& group : std::exchange(m_groups, {})) {
    report.add(std::move(group.finding));
  }
}

void shorten(Strings& evidence, std::size_t limit) {
  if (evidence.size() > limit + 1) {
    evidence[limit] = tr_plural("and {count} more", "and {count} more", evidence.size() - limit);
    evidence.resize(limit + 1);
  }
}

void shorten_unless_verbose(Strings& evidence, std::size_t limit, Detail detail) {
  if (detail == Detail::normal && evidence.size() > limit + 1) {
    evidence[limit] = tr_plural("and {count} more (--verbose lists it)",
                                "and {count} more (--verbose lists them)", evidence.size() - limit);
    evidence.resize(limit + 1);
  }
}

}  // namespace gpuready::checks
