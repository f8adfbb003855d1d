#include "diff/diff.h"

#include "formats/json.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::diff {
namespace {

struct Difference {
  std::string name;
  std::optional<std::string> baseline;
  std::optional<std::string> value;
  GPUREADY_FIELDS(name, baseline, value)
};

struct SnapshotGroup {
  Strings snapshots;
  std::vector<Difference> differences;
  const Traits* traits = nullptr;
  GPUREADY_FIELDS(snapshots, differences)
};

std::vector<Difference> differences_between(const Traits& baseline, const Traits& other) {
  std::map<std::string, Difference> by_name;
  for (const auto& [name, value] : baseline) {
    by_name[name] = {name, value};
  }
  for (const auto& [name, value] : other) {
    by_name.emplace(name, Difference{name}).first->second.value = value;
  }
  return filtered(mapped(by_name, [](const auto& entry) { return entry.second; }),
                  [](const Difference& d) { return d.baseline != d.value; });
}

// Long search paths are easier to compare by what was added and removed.
std::string describe_difference(const Difference& difference) {
  if (difference.baseline && difference.value &&
      (difference.name.ends_with("PATH") || difference.name.ends_with("MODULES"))) {
    const auto before = split(*difference.baseline, ':');
    const auto after = split(*difference.value, ':');
    Strings changes;
    for (const auto& [sign, these, those] :
         {std::tuple("-", &before, &after), std::tuple("+", &after, &before)}) {
      for (const std::string_view entry : *these) {
        append(changes, has(*those, entry) ? Strings() : Strings{fmt::format("{}{}", sign, entry)});
      }
    }
    return changes.empty() ? "the same entries in another order" : join(changes, " ");
  }
  return fmt::format("{} -> {}", difference.baseline.value_or("(none)"), difference.value.value_or("(none)"));
}

}  // namespace

report::Report compare_snapshots(const std::vector<NamedTraits>& snapshots) {
  constexpr std::size_t k_most_groups_shown = 12;
  std::vector<SnapshotGroup> groups;
  for (const NamedTraits& snapshot : snapshots) {
    auto* group = first(groups, [&](const SnapshotGroup& known) { return *known.traits == snapshot.traits; });
    (group != nullptr ? *group : groups.emplace_back(SnapshotGroup{.traits = &snapshot.traits}))
        .snapshots.push_back(snapshot.name);
  }
  std::stable_sort(groups.begin(), groups.end(), [](const SnapshotGroup& a, const SnapshotGroup& b) {
    return a.snapshots.size() > b.snapshots.size();
  });
  report::Report report;
  const std::string baseline = groups.front().snapshots.size() == 1
                                   ? groups.front().snapshots.front()
                                   : fmt::format("the {} alike", groups.front().snapshots.size());
  if (groups.front().snapshots.size() > 1 && groups.size() > 1) {
    report.sections.push_back({.rows = {{fmt::format("{} alike", groups.front().snapshots.size()),
                                         format_list(groups.front().snapshots, 4)}}});
  }
  for (std::size_t i = 1; i < groups.size(); ++i) {
    groups[i].differences = differences_between(*groups.front().traits, *groups[i].traits);
    if (i <= k_most_groups_shown) {
      report.sections.push_back({fmt::format("From {} to {}", baseline, format_list(groups[i].snapshots, 4)),
                                 mapped(groups[i].differences, [](const Difference& d) {
                                   return report::Row{d.name, describe_difference(d)};
                                 })});
    }
  }
  const std::size_t odd = snapshots.size() - groups.front().snapshots.size();
  report.success = odd == 0 ? fmt::format("The {} snapshots do not differ.", snapshots.size())
                   : snapshots.size() == 2
                       ? fmt::format("{}.", counted(groups.back().differences.size(), "difference"))
                       : fmt::format("{} of {} snapshots differ{} from {}.{}", odd, snapshots.size(),
                                     odd == 1 ? "s" : "", baseline,
                                     groups.size() > k_most_groups_shown + 1
                                         ? " --json lists the groups that are not shown."
                                         : "");
  report.attachments["groups"] = formats::json_text(formats::encode(groups));
  return report;
}

}  // namespace gpuready::diff
