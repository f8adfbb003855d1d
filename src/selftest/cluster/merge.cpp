#include "selftest/cluster/merge.h"

#include "catalog/cause_ids.h"
#include "selftest/stages/table.h"
#include "selftest/wire.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::size_t k_most_named = 5;
constexpr std::size_t k_most_lines = 8;

using Nodes = std::vector<const NodeReport*>;

std::string names_of(const Nodes& nodes, std::size_t total) {
  return nodes.size() == total && total > 2
             ? fmt::format("all {} nodes", total)
             : format_list(mapped(nodes, [](const NodeReport* node) { return node->name; }), k_most_named);
}

void add_node_once(Nodes& nodes, const NodeReport& node) {
  if (nodes.empty() || nodes.back() != &node) {
    nodes.push_back(&node);
  }
}

void limit_lines(Strings& evidence, std::string_view what) {
  if (evidence.size() > k_most_lines + 1) {
    const std::size_t more = evidence.size() - k_most_lines;
    evidence.resize(k_most_lines);
    evidence.push_back(fmt::format("and {} more {}", more, what));
  }
}

// Nodes that say the same thing share a finding. Past three wordings of one cause, the rest share the third.
void merge_findings(const std::vector<NodeReport>& nodes, report::Report& report) {
  constexpr std::size_t k_most_wordings = 3;
  constexpr std::size_t k_most_quoted = 2;
  struct Group {
    report::Finding finding;
    Nodes nodes;
  };
  std::map<std::pair<report::CauseId, report::Severity>, std::vector<Group>> causes;
  for (const NodeReport& node : nodes) {
    for (const report::FindingRecord& own : node.findings) {
      const report::Finding& finding = own.finding;
      std::vector<Group>& groups = causes[{finding.id, finding.severity}];
      Group* group =
          first(groups, [&](const Group& known) { return known.finding.summary == finding.summary; });
      if (group == nullptr && groups.size() < k_most_wordings) {
        group = &groups.emplace_back(Group{{finding.id,
                                            finding.severity,
                                            finding.subject,
                                            finding.summary,
                                            {},
                                            own.values,
                                            "",
                                            finding.fix,
                                            own.remedies}});
      }
      group = group != nullptr ? group : &groups.back();
      add_node_once(group->nodes, node);
      if (group->nodes.size() <= k_most_quoted) {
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
      report::Finding& finding = group.finding;
      finding.subject = fmt::format("{}{}{}", finding.subject, finding.subject.empty() ? "" : " on ",
                                    names_of(group.nodes, nodes.size()));
      limit_lines(finding.evidence, "lines");
      report.add(std::move(finding));
    }
  }
}

void merge_skipped(const std::vector<NodeReport>& nodes, report::Report& report) {
  constexpr std::size_t k_most_reasons = 4;
  std::map<report::CauseId, std::map<std::string, Nodes>> by_cause;
  for (const NodeReport& node : nodes) {
    for (const report::Skipped& skipped : node.skipped) {
      auto& reasons = by_cause[skipped.id];
      const bool has_room = reasons.size() < k_most_reasons || reasons.contains(skipped.reason);
      add_node_once(reasons[has_room ? skipped.reason : "for other reasons"], node);
    }
  }
  for (const auto& [id, reasons] : by_cause) {
    for (const auto& [reason, which] : reasons) {
      report.skip({id}, which.size() == nodes.size()
                            ? reason
                            : fmt::format("on {}, {}", names_of(which, nodes.size()), reason));
    }
  }
}

struct NodeFigure {
  const NodeReport* node;
  const Measurement* measurement;

  double value() const { return measurement->value.value_or(0); }
  Measurement with_node() const {
    Measurement named = *measurement;
    named.subject = fmt::format("{}: {}", node->name, named.subject);
    return named;
  }
};

bool is_worse(const Measurement& one, const Measurement& other) {
  return one.status != other.status ? one.status == Status::fail
                                    : one.is_speed() && other.is_speed() && one.value < other.value;
}

class FigureMerger {
public:
  FigureMerger(const Knowledge& known, Results& results) : m_known(known), m_results(results) {}

  // `figures` have one name, and come from nodes with the same GPUs.
  void merge(const std::string& label, std::vector<NodeFigure> figures) {
    std::stable_sort(figures.begin(), figures.end(), [](const NodeFigure& a, const NodeFigure& b) {
      return std::pair(a.measurement->status == Status::pass, a.value()) <
             std::pair(b.measurement->status == Status::pass, b.value());
    });
    const auto speeds =
        mapped(filtered(figures, [](const NodeFigure& each) { return each.measurement->is_speed(); }),
               [](const NodeFigure& each) { return each.value(); });
    std::size_t failed = 0;
    for (const NodeFigure& each : figures) {
      Measurement named = each.with_node();
      if (named.status == Status::pass && named.is_speed() && lags(each, speeds)) {
        named.status = Status::fail;
      }
      failed += named.status == Status::fail ? 1 : 0;
      if (&each == &figures.front() || (named.status == Status::fail && failed <= k_most_lines)) {
        m_results.measurements.push_back(std::move(named));
      }
    }
    m_median.reset();
    Strings row{label, fmt::format("{}/{}", figures.size() - failed, figures.size())};
    if (!speeds.empty()) {
      const auto [slowest, fastest] = std::minmax_element(speeds.begin(), speeds.end());
      const Measurement& typical = *figures.back().measurement;
      append(row, {figure(*slowest), figure(median_of(speeds)), figure(*fastest),
                   typical.unit + (typical.expected
                                       ? fmt::format(", expected {} to {}", figure(typical.expected->front()),
                                                     figure(typical.expected->back()))
                                       : "")});
    }
    m_rows.push_back(std::move(row));
  }

  void finish(std::size_t total) {
    if (m_rows.size() > 1) {
      m_results.report.sections.push_back(
          {.title = "Each node by itself, at its worst GPU or pair", .drawing = draw_table(m_rows)});
    }
    if (!m_slow.empty()) {
      limit_lines(m_evidence, "figures");
      m_results.report.add({cause::node_slow, report::Severity::warning, names_of(m_slow, total),
                            "Its figures are well below those of the nodes with the same GPUs.", m_evidence});
    }
  }

private:
  bool lags(const NodeFigure& each, const std::vector<double>& speeds) {
    m_median = m_median ? m_median : median_of(speeds);
    // With one GPU, an all-reduce is a copy so short that its time is noise.
    if (each.value() >= *m_median * m_known.least.node ||
        (each.node->gpus == 1 && each.measurement->name.starts_with("all-reduce"))) {
      return false;
    }
    add_once(m_slow, each.node);
    m_evidence.push_back(fmt::format("{}: {} of {} is {} {}, and the median {}", each.node->name,
                                     each.measurement->name, each.measurement->subject, figure(each.value()),
                                     each.measurement->unit, figure(*m_median)));
    return true;
  }

  const Knowledge& m_known;
  Results& m_results;
  std::optional<double> m_median;
  std::vector<Strings> m_rows{{"", "passed", "slowest", "median", "fastest", ""}};
  Nodes m_slow;
  Strings m_evidence;
};

void merge_figures(const std::vector<NodeReport>& nodes, const Knowledge& known, Results& results) {
  using Kind = std::pair<std::string, std::string>;
  std::vector<Kind> kinds;  // in the order in which they ran
  std::map<Kind, std::vector<NodeFigure>> by_kind;
  for (const NodeReport& node : nodes) {
    for (const Measurement& measurement : node.figures) {
      const auto [entry, is_new] = by_kind.try_emplace({measurement.name, node.gpu_model});
      append(kinds, is_new ? std::vector{entry->first} : std::vector<Kind>());
      entry->second.push_back({&node, &measurement});
    }
  }
  const bool mixed = any(kinds, [&](const Kind& kind) { return kind.second != kinds.front().second; });
  FigureMerger merger(known, results);
  for (const Kind& kind : kinds) {
    merger.merge(mixed ? fmt::format("{} ({})", kind.first, kind.second) : kind.first,
                 std::move(by_kind.at(kind)));
  }
  merger.finish(nodes.size());
}

using TraitValues = std::map<std::string_view, std::map<std::string_view, Nodes>>;

// For each label that is not the same everywhere: the nodes with each value.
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
      append(by_value[own.contains(label) ? own.at(label) : "none"], group);
    }
  }
  return values;
}

void compare_nodes(const std::vector<NodeReport>& nodes, const Knowledge& known, report::Report& report) {
  constexpr std::size_t k_longest_value = 60;
  const auto brief = [](std::string_view value) {
    return value.size() > k_longest_value ? fmt::format("{}...", value.substr(0, k_longest_value))
                                          : std::string(value);
  };
  std::map<report::Severity, std::pair<std::set<const NodeReport*>, Strings>> odd;
  std::map<report::Severity, std::size_t> leading_lines;
  for (auto& [label, by_value] : differing_traits(nodes)) {
    // The usual value is the commonest, and in a tie that of the lowest rank.
    std::vector<std::pair<std::string_view, Nodes>> groups(by_value.begin(), by_value.end());
    for (auto& group : groups) {
      std::sort(group.second.begin(), group.second.end());
    }
    std::sort(groups.begin(), groups.end(), [](const auto& a, const auto& b) {
      return std::pair(b.second.size(), a.second.front()) < std::pair(a.second.size(), b.second.front());
    });
    const report::Severity severity =
        matches_any(known.traits_that_matter, label) ? report::Severity::warning : report::Severity::note;
    auto& [which, evidence] = odd[severity];
    const std::size_t named_before = which.size();
    Strings parts;
    for (std::size_t i = 1; i < groups.size(); ++i) {
      which.insert(groups[i].second.begin(), groups[i].second.end());
      parts.push_back(
          fmt::format("{} on {}", brief(groups[i].first), names_of(groups[i].second, nodes.size())));
    }
    const Nodes& usual = groups.front().second;
    // A line that names a further node goes ahead, so that one very different node does not crowd it out.
    const std::size_t place = which.size() > named_before ? leading_lines[severity]++ : evidence.size();
    evidence.insert(
        evidence.begin() + static_cast<std::ptrdiff_t>(place),
        fmt::format("{} is {}, but {} on {}", label, format_list(parts, 3), brief(groups.front().first),
                    usual.size() == 1 ? usual.front()->name : counted(usual.size(), "other")));
  }
  for (auto& [severity, found] : odd) {
    limit_lines(found.second, "differences");
    report.add({cause::node_differs, severity,
                names_of({found.first.begin(), found.first.end()}, nodes.size()),
                severity == report::Severity::warning
                    ? "Its hardware, driver, packages or NCCL settings are not those of the others."
                    : "It differs from the others in ways that seldom matter.",
                found.second});
  }
}

// For programs: every node, with one line's worth of facts.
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

std::vector<Measurement> worst_of_each(const std::vector<Measurement>& measurements) {
  std::vector<Measurement> worst;
  for (const Measurement& each : measurements) {
    Measurement* known = first(worst, [&](const Measurement& other) { return other.name == each.name; });
    if (known == nullptr) {
      worst.push_back(each);
    } else if (is_worse(each, *known)) {
      *known = each;
    }
  }
  return worst;
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

void merge_nodes(const std::vector<NodeReport>& nodes, const Knowledge& known, Results& results) {
  merge_findings(nodes, results.report);
  merge_figures(nodes, known, results);
  compare_nodes(nodes, known, results.report);
  merge_skipped(nodes, results.report);
  results.report.attachments["nodes"] = to_wire(mapped(nodes, entry_for));
}

}  // namespace gpuready::selftest
