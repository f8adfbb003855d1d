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

// A long search path is shown as the entries that were removed and added.
std::string describe_difference(const Difference& difference) {
  const auto& [name, baseline, value] = difference;
  if (!baseline || !value || !(name.ends_with("PATH") || name.ends_with("MODULES"))) {
    return fmt::format("{} -> {}", baseline.value_or(tr("(none)")), value.value_or(tr("(none)")));
  }
  Strings changes;
  const auto add_missing = [&](char sign, std::string_view from, std::string_view other) {
    const auto others = split(other, ':');
    for (const std::string_view entry : split(from, ':')) {
      if (!has(others, entry)) {
        changes.push_back(fmt::format("{}{}", sign, entry));
      }
    }
  };
  add_missing('-', *baseline, *value);
  add_missing('+', *value, *baseline);
  return changes.empty() ? tr("the same entries in another order") : join(changes, " ");
}

// The largest group comes first.
std::vector<SnapshotGroup> group_equal(const std::vector<NamedTraits>& snapshots) {
  std::vector<SnapshotGroup> groups;
  for (const NamedTraits& snapshot : snapshots) {
    if (auto* group =
            first(groups, [&](const SnapshotGroup& known) { return *known.traits == snapshot.traits; })) {
      group->snapshots.push_back(snapshot.name);
    } else {
      groups.push_back({.snapshots = {snapshot.name}, .traits = &snapshot.traits});
    }
  }
  std::stable_sort(groups.begin(), groups.end(), [](const SnapshotGroup& a, const SnapshotGroup& b) {
    return a.snapshots.size() > b.snapshots.size();
  });
  return groups;
}

std::string verdict_of(const std::vector<SnapshotGroup>& groups, std::size_t total) {
  const Strings& baseline = groups.front().snapshots;
  const std::size_t differing = total - baseline.size();
  if (differing == 0) {
    return tr("The {total} snapshots do not differ.", total);
  }
  if (total == 2) {
    return tr_plural("{count} difference.", "{count} differences.", groups.back().differences.size());
  }
  if (baseline.size() == 1) {
    return tr_plural("{count} of {total} snapshots differs from {baseline}.",
                     "{count} of {total} snapshots differ from {baseline}.", differing, total,
                     baseline.front());
  }
  return tr_plural("{count} of {total} snapshots differs from the {equal} alike.",
                   "{count} of {total} snapshots differ from the {equal} alike.", differing, total,
                   baseline.size());
}

}  // namespace

report::Report compare_snapshots(const std::vector<NamedTraits>& snapshots) {
  constexpr std::size_t k_max_groups_shown = 12;
  std::vector<SnapshotGroup> groups = group_equal(snapshots);
  const Strings& baseline = groups.front().snapshots;
  report::Report report;
  if (baseline.size() > 1 && groups.size() > 1) {
    report.sections.push_back({.rows = {{tr("{equal} alike", baseline.size()), format_list(baseline, 4)}}});
  }
  for (std::size_t i = 1; i < groups.size(); ++i) {
    groups[i].differences = differences_between(*groups.front().traits, *groups[i].traits);
    if (i <= k_max_groups_shown) {
      const std::string names = format_list(groups[i].snapshots, 4);
      report.sections.push_back({baseline.size() == 1
                                     ? tr("From {baseline} to {others}", baseline.front(), names)
                                     : tr("From the {equal} alike to {others}", baseline.size(), names),
                                 mapped(groups[i].differences, [](const Difference& d) {
                                   return report::Row{d.name, describe_difference(d)};
                                 })});
    }
  }
  report.success = verdict_of(groups, snapshots.size());
  if (groups.size() > k_max_groups_shown + 1) {
    report.success = join_sentences({report.success, tr("--json lists the groups that are not shown.")});
  }
  report.attachments["groups"] = formats::json_text(formats::encode(groups));
  return report;
}

}  // namespace gpuready::diff
