#include "selftest/cluster/merge.h"

#include "catalog/cause_ids.h"
#include "checks/folding.h"
#include "formats/json_codec.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::size_t k_max_lines = 8;

std::string names_of(const Nodes& nodes, std::size_t total) {
  return nodes.size() == total && total > 2 ? tr_plural("all {count} node", "all {count} nodes", total)
                                            : list_nodes(nodes);
}

// Faster than add_once(), for nodes that arrive in order.
void add_node_once(Nodes& nodes, const NodeReport& node) {
  if (nodes.empty() || nodes.back() != &node) {
    nodes.push_back(&node);
  }
}

// Findings with the same cause, severity and summary become one. Summaries beyond the third join the third.
void merge_findings(const std::vector<NodeReport>& nodes, Report& report) {
  constexpr std::size_t k_max_summaries = 3;
  constexpr std::size_t k_max_quoted = 2;
  struct Group {
    Finding finding;
    Nodes nodes;
  };
  std::map<std::pair<report::CauseId, Severity>, std::vector<Group>> causes;
  for (const NodeReport& node : nodes) {
    for (const report::FindingRecord& own : node.findings) {
      const Finding& finding = own.finding;
      std::vector<Group>& groups = causes[{finding.id, finding.severity}];
      Group* group =
          first(groups, [&](const Group& other) { return other.finding.summary == finding.summary; });
      if (group == nullptr) {
        if (groups.size() < k_max_summaries) {
          groups.emplace_back(Group{own.whole()}).finding.evidence.clear();
        }
        group = &groups.back();
      }
      add_node_once(group->nodes, node);
      if (group->nodes.size() <= k_max_quoted) {
        append(group->finding.evidence, mapped(finding.evidence, [&](const std::string& line) {
                 return fmt::format("{}: {}", node.name, line);
               }));
      }
      if (group->finding.subject != finding.subject) {
        group->finding.subject.clear();
      }
    }
  }
  for (auto& [cause, groups] : causes) {
    for (Group& group : groups) {
      Finding& finding = group.finding;
      const std::string names = names_of(group.nodes, nodes.size());
      finding.subject = finding.subject.empty() ? names : tr("{subject} on {nodes}", finding.subject, names);
      checks::shorten(finding.evidence, k_max_lines);
      report.add(std::move(finding));
    }
  }
}

void merge_skipped(const std::vector<NodeReport>& nodes, Report& report) {
  constexpr std::size_t k_max_reasons = 4;
  std::map<report::CauseId, std::map<std::string, Nodes>> by_cause;
  for (const NodeReport& node : nodes) {
    for (const report::Skipped& skipped : node.skipped) {
      auto& reasons = by_cause[skipped.id];
      const bool has_room = reasons.size() < k_max_reasons || reasons.contains(skipped.reason);
      add_node_once(reasons[has_room ? skipped.reason : tr("for other reasons")], node);
    }
  }
  for (const auto& [id, reasons] : by_cause) {
    for (const auto& [reason, which] : reasons) {
      report.skip({id}, which.size() == nodes.size()
                            ? reason
                            : tr("on {nodes}: {reason}", names_of(which, nodes.size()), reason));
    }
  }
}

struct NodeMeasurement {
  const NodeReport* node;
  Measurement measurement;
};

class MeasurementMerger {
public:
  MeasurementMerger(const Knowledge& data, TestResults& results) : m_data(data), m_results(results) {}

  // All `entries` have the same name, and come from nodes with the same GPU model.
  void merge(const std::string& label, std::vector<NodeMeasurement> entries) {
    std::stable_sort(entries.begin(), entries.end(), [](const NodeMeasurement& a, const NodeMeasurement& b) {
      return std::pair(a.measurement.status == MeasurementStatus::pass, a.measurement.value) <
             std::pair(b.measurement.status == MeasurementStatus::pass, b.measurement.value);
    });
    std::vector<double> speeds;
    for (const NodeMeasurement& each : entries) {
      if (each.measurement.is_speed()) {
        speeds.push_back(*each.measurement.value);
      }
    }
    const double median = speeds.empty() ? 0 : median_of(speeds);
    std::size_t failed = 0;
    for (NodeMeasurement& each : entries) {
      compare_with_median(*each.node, each.measurement, median);
      const bool is_failure = each.measurement.status == MeasurementStatus::fail;
      if ((is_failure && ++failed <= k_max_lines) || &each == &entries.front()) {
        m_results.measurements.emplace_back(each.measurement).subject.insert(0, each.node->name + ": ");
      }
    }
    Strings& row =
        m_rows.emplace_back(Strings{label, fmt::format("{}/{}", entries.size() - failed, entries.size())});
    if (!speeds.empty()) {
      const auto [slowest, fastest] = std::minmax_element(speeds.begin(), speeds.end());
      const Measurement& best = entries.back().measurement;
      append(row, {format_speed(*slowest), format_speed(median), format_speed(*fastest), best.unit});
      if (best.expected) {
        row.back() = tr("{unit}, expected {low} to {high}", best.unit, format_speed(best.expected->front()),
                        format_speed(best.expected->back()));
      }
    }
  }

  void finish(std::size_t total) {
    if (m_rows.size() > 1) {
      m_results.report.sections.push_back(
          {.title = tr("Each node by itself, at its worst GPU or pair"), .drawing = draw_table(m_rows)});
    }
    if (!m_slow.empty()) {
      checks::shorten(m_evidence, k_max_lines);
      m_results.report.add({cause::node_slow, Severity::warning, names_of(m_slow, total),
                            tr("Its speeds are well below those of the nodes with the same GPUs."),
                            m_evidence});
    }
  }

private:
  void compare_with_median(const NodeReport& node, Measurement& measurement, double median) {
    // With one GPU, an all-reduce is a copy so short that its time is noise.
    const bool is_noise = node.gpus == 1 && measurement.name.starts_with("all-reduce");
    if (measurement.status == MeasurementStatus::pass && measurement.is_speed() && !is_noise &&
        measurement.value < median * m_data.least.node) {
      measurement.status = MeasurementStatus::fail;
      add_once(m_slow, &node);
      m_evidence.push_back(tr("{node}: {name} of {subject} is {value} {unit}, and the median {median}",
                              node.name, measurement.name, measurement.subject,
                              format_speed(*measurement.value), measurement.unit, format_speed(median)));
    }
  }

  const Knowledge& m_data;
  TestResults& m_results;
  std::vector<Strings> m_rows{{"", tr("passed"), tr("slowest"), tr("median"), tr("fastest"), ""}};
  Nodes m_slow;
  Strings m_evidence;
};

void merge_measurements(const std::vector<NodeReport>& nodes, const Knowledge& data, TestResults& results) {
  using Kind = std::pair<std::string, std::string>;  // a measurement's name, and a GPU model
  std::vector<Kind> kinds;                           // in the order in which they ran
  std::map<Kind, std::vector<NodeMeasurement>> by_kind;
  for (const NodeReport& node : nodes) {
    for (const Measurement& measurement : node.figures) {
      const auto [entry, is_new] = by_kind.try_emplace({measurement.name, node.gpu_model});
      if (is_new) {
        kinds.push_back(entry->first);
      }
      entry->second.push_back({&node, measurement});
    }
  }
  const bool mixed = any(kinds, [&](const Kind& kind) { return kind.second != kinds.front().second; });
  MeasurementMerger merger(data, results);
  for (const Kind& kind : kinds) {
    merger.merge(mixed ? fmt::format("{} ({})", kind.first, kind.second) : kind.first,
                 std::move(by_kind.at(kind)));
  }
  merger.finish(nodes.size());
}

using TraitValues = std::map<std::string_view, std::map<std::string_view, Nodes>>;

// For each trait that differs between nodes: the nodes with each value. An absent trait has an empty value.
TraitValues differing_traits(const std::vector<NodeReport>& nodes) {
  std::map<std::string_view, Nodes> alike;
  for (const NodeReport& node : nodes) {
    alike[node.traits].push_back(&node);
  }
  std::map<std::string_view, std::size_t> holders;
  for (const auto& entry : alike) {
    for (const std::string_view line : lines(entry.first)) {
      ++holders[line];
    }
  }
  TraitValues values;
  for (const auto& [line, count] : holders) {
    if (count < alike.size()) {
      values.try_emplace(split_once(line, "\t").first);
    }
  }
  for (const auto& [text, group] : alike) {
    std::map<std::string_view, std::string_view> own;
    for (const std::string_view line : lines(text)) {
      if (values.contains(split_once(line, "\t").first)) {
        own.insert(split_once(line, "\t"));
      }
    }
    for (auto& [label, by_value] : values) {
      append(by_value[own[label]], group);
    }
  }
  return values;
}

std::string shorten_value(std::string_view value) {
  constexpr std::size_t k_max_length = 60;
  if (value.empty()) {
    return tr("none");
  }
  return fmt::format("{}{}", value.substr(0, k_max_length), value.size() > k_max_length ? "..." : "");
}

void compare_nodes(const std::vector<NodeReport>& nodes, const Knowledge& data, Report& report) {
  struct Differences {
    std::set<const NodeReport*> nodes;
    Strings leading;  // the lines that each name a further node
    Strings others;
  };
  std::map<Severity, Differences> by_severity;
  for (auto& [label, by_value] : differing_traits(nodes)) {
    // Put the most common value first. In a tie, the value of the lowest rank wins.
    std::vector<std::pair<std::string_view, Nodes>> groups(by_value.begin(), by_value.end());
    for (auto& group : groups) {
      std::sort(group.second.begin(), group.second.end());
    }
    std::sort(groups.begin(), groups.end(), [](const auto& a, const auto& b) {
      return std::pair(b.second.size(), a.second.front()) < std::pair(a.second.size(), b.second.front());
    });
    const Severity severity =
        matches_any(data.traits_that_matter, label) ? Severity::warning : Severity::note;
    Differences& found = by_severity[severity];
    const std::size_t named_before = found.nodes.size();
    Strings parts;
    for (std::size_t i = 1; i < groups.size(); ++i) {
      found.nodes.insert(groups[i].second.begin(), groups[i].second.end());
      parts.push_back(
          tr("{value} on {nodes}", shorten_value(groups[i].first), names_of(groups[i].second, nodes.size())));
    }
    const std::string value = shorten_value(groups.front().first);
    const Nodes& usual = groups.front().second;
    // Leading lines come first, so that one very different node does not push the others out of the evidence.
    Strings& evidence = found.nodes.size() > named_before ? found.leading : found.others;
    evidence.push_back(usual.size() == 1 ? tr("{trait} is {values}, but {value} on {node}", label,
                                              format_list(parts, 3), value, usual.front()->name)
                                         : tr_plural("{trait} is {values}, but {value} on {count} other",
                                                     "{trait} is {values}, but {value} on {count} others",
                                                     usual.size(), label, format_list(parts, 3), value));
  }
  for (auto& [severity, found] : by_severity) {
    append(found.leading, found.others);
    checks::shorten(found.leading, k_max_lines);
    report.add({cause::node_differs, severity,
                names_of({found.nodes.begin(), found.nodes.end()}, nodes.size()),
                severity == Severity::warning
                    ? tr("Its hardware, driver, packages or NCCL settings are not those of the others.")
                    : tr("It differs from the others in ways that seldom matter."),
                found.leading});
  }
}

// An entry of "nodes" in the JSON report.
struct NodeEntry {
  std::string name;
  int rank = 0;
  int gpus = 0;
  std::vector<report::CauseId> findings;
  std::map<std::string, double> speeds;
  GPUREADY_FIELDS(name, rank, gpus, findings, speeds)
};

NodeEntry entry_for(const NodeReport& node) {
  NodeEntry entry{node.name, node.rank, node.gpus};
  for (const report::FindingRecord& own : node.findings) {
    add_once(entry.findings, own.finding.id);
  }
  for (const Measurement& measurement : node.figures) {
    if (measurement.is_speed()) {
      entry.speeds[measurement.name] = *measurement.value;
    }
  }
  return entry;
}

}  // namespace

std::string list_nodes(const Nodes& nodes) {
  return format_list(mapped(nodes, [](const NodeReport* node) { return node->name; }), 5);
}

void merge_nodes(const std::vector<NodeReport>& nodes, const Knowledge& data, TestResults& results) {
  merge_findings(nodes, results.report);
  merge_measurements(nodes, data, results);
  compare_nodes(nodes, data, results.report);
  merge_skipped(nodes, results.report);
  results.report.attachments["nodes"] = formats::json_line(mapped(nodes, entry_for));
}

}  // namespace gpuready::selftest
