// Turns the ranked matches into findings: a subject, a summary, quoted lines and the values for the fixes.
#include "explain/explain.h"

#include "catalog/cause_ids.h"
#include "explain/root_cause.h"
#include "explain/scanner.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

report::CauseId cause_of(const RuleMatch& match) {
  return match.cause.empty() ? cause::unknown_failure : match.cause;
}

// "0-3, 7 and 9"
std::string number_ranges(const std::set<int>& numbers) {
  Strings ranges;
  for (auto number = numbers.begin(); number != numbers.end();) {
    const int low = *number;
    int high = low;
    while (++number != numbers.end() && *number == high + 1) {
      high = *number;
    }
    ranges.push_back(low == high ? std::to_string(low) : fmt::format("{}-{}", low, high));
  }
  return format_list(ranges);
}

// "rank 3 on node7"; empty if the logs do not say.
std::string describe_processes(const RuleMatch& match, const LogEvidence& evidence) {
  std::set<std::string> names = match.hosts;
  const auto look_up_hosts = [&](const std::set<int>& numbers, const std::map<int, std::string>& host_of) {
    if (!names.empty()) {
      return;
    }
    for (const int number : numbers) {
      if (host_of.contains(number)) {
        names.insert(host_of.at(number));
      }
    }
  };
  look_up_hosts(match.ranks, evidence.host_of_rank);
  look_up_hosts(match.tasks, evidence.host_of_task);
  std::string hosts = format_list({names.begin(), names.end()}, 4);
  if (const std::size_t count = match.ranks.size(); count > 0) {
    const std::string ranks = number_ranges(match.ranks);
    return hosts.empty() ? tr_plural("rank {ranks}", "{count} ranks ({ranks})", count, ranks)
                         : tr_plural("rank {ranks} on {hosts}", "{count} ranks ({ranks}) on {hosts}", count,
                                     ranks, hosts);
  }
  if (const std::size_t count = match.tasks.size(); count > 0) {
    const std::string tasks = number_ranges(match.tasks);
    return hosts.empty() ? tr_plural("task {tasks}", "{count} tasks ({tasks})", count, tasks)
                         : tr_plural("task {tasks} on {hosts}", "{count} tasks ({tasks}) on {hosts}", count,
                                     tasks, hosts);
  }
  return hosts;
}

// An error that names no rank and was printed once belongs to the rank that the launcher saw fail first.
RuleMatch with_inferred_rank(RuleMatch root, const LogEvidence& evidence) {
  if (!root.ranks.empty() || !root.tasks.empty() || evidence.files.size() != 1) {
    return root;
  }
  if (evidence.host_of_rank.size() == 1) {
    root.ranks.insert(evidence.host_of_rank.begin()->first);
  } else if (evidence.first_to_fail.size() == 1 && root.count == 1) {
    root.ranks.insert(evidence.first_to_fail.front());
  }
  return root;
}

// A log line as evidence shows it.
struct Quote {
  std::string location;
  std::string text;

  bool operator==(const Quote&) const = default;
  std::string format() const { return fmt::format("{}: {}", location, text); }
};

Quote quote(const RuleMatch& match, const LogEvidence& evidence, std::size_t longest) {
  std::string text = match.text.substr(0, next_character_start(match.text, longest));
  if (text.size() < match.text.size()) {
    text += "...";
  }
  if (match.count > 1) {
    text = tr_plural("{line} ({count} time)", "{line} ({count} times)", match.count, text);
  }
  if (evidence.files.size() > 1) {
    return {fmt::format("{}:{}", evidence.files[match.file].name, match.line), text};
  }
  return {tr("line {number}", match.line), text};
}

// The first of the rule's sentences for which the logs gave every value.
std::string summary_of(const RuleMatch& match, const report::FixValues& values,
                       const catalog::Catalog& catalog) {
  if (match.cause.empty() && match.says.empty()) {
    if (match.role >= Role::echo || match.is_process_exit) {
      return tr(
          "The job failed for an unknown reason: the log shows only what followed, not the error itself.");
    }
    return tr(
        "The reason is unknown to gpuready: this is the first real error, and it matches no known fault "
        "of the machine or the installation.");
  }
  for (const std::string& sentence : match.says) {
    if (auto filled = catalog::fill_sentence(sentence, values)) {
      return std::move(*filled);
    }
  }
  return tr("{title}.", catalog.cause.at(cause_of(match)).title);
}

// The package and the processes, as far as they are known, or else the log's name.
std::string subject_of(const RuleMatch& match, const report::FixValues& values, const LogEvidence& evidence) {
  const std::string processes = describe_processes(match, evidence);
  Strings parts;
  // A package that only other lines name may be unrelated, so the processes are preferred to it.
  if (values.contains(fix::package) && (match.values.contains(fix::package.text()) || processes.empty())) {
    parts.push_back(values.at(fix::package).front());
  }
  if (!processes.empty()) {
    parts.push_back(processes);
  }
  return parts.empty() ? evidence.files[match.file].name : join(parts, ", ");
}

report::Finding finding_for(const RuleMatch& match, report::Severity severity, const LogEvidence& evidence,
                            const catalog::Catalog& catalog) {
  constexpr std::size_t k_most_lines = 3;
  report::Finding finding{cause_of(match), severity};
  finding.values = values_from_logs(match, evidence, catalog);
  finding.remedies = remedies_from_logs(match, finding.values, catalog);
  finding.summary = summary_of(match, finding.values, catalog);
  if (!match.is_process_exit) {
    finding.evidence.push_back(quote(match, evidence, 500).format());
  }
  append(finding.evidence, match.details);
  RuleMatch merged = match;
  MatchList quoted{&match};
  for (const RuleMatch& other : evidence.matches) {
    if (!has(match.rule->spec.needs, other.rule->name)) {
      if (other.cause != match.cause || other.cause.empty() || other.outcome > match.outcome) {
        continue;
      }
      merged.merge(other);
    }
    const bool repeats = any(quoted, [&](const RuleMatch* shown) {
      return shown->rule == other.rule || shown->message_hash == other.message_hash;
    });
    if (!repeats && !other.is_process_exit && quoted.size() < k_most_lines) {
      quoted.push_back(&other);
      finding.evidence.push_back(quote(other, evidence, 240).format());
    }
  }
  finding.subject = subject_of(merged, finding.values, evidence);
  return finding;
}

// Quotes the first few follow-on errors, one for each rule, and counts the rest.
void add_follow_on_errors(report::Finding& finding, const MatchList& follow_ons,
                          const LogEvidence& evidence) {
  constexpr std::size_t k_most_shown = 3;
  std::vector<const Rule*> shown_rules;
  std::vector<Quote> shown_lines;
  std::uint64_t more = 0;
  for (const RuleMatch* follow_on : follow_ons) {
    const Quote line = quote(*follow_on, evidence, 130);
    // Two rules may match the same line.
    if (follow_on->is_process_exit || has(shown_lines, line)) {
      continue;
    }
    if (shown_lines.size() < k_most_shown && !has(shown_rules, follow_on->rule)) {
      shown_rules.push_back(follow_on->rule);
      shown_lines.push_back(line);
      finding.evidence.push_back(tr("Follows from it, {location}: {line}", line.location, line.text));
    } else {
      more += follow_on->count;
    }
  }
  if (more > 0) {
    finding.evidence.push_back(
        tr_plural("And {count} more follow-on error", "And {count} more follow-on errors", more));
  }
}

}  // namespace

std::vector<report::Finding> diagnose(const LogEvidence& evidence, const RuleSet& rule_set,
                                      JobResult result) {
  const Diagnosis diagnosis = find_root_cause(evidence, result);
  std::vector<report::Finding> findings;
  if (diagnosis.root != nullptr && (diagnosis.root_was_fatal || !diagnosis.root->cause.empty())) {
    const bool known = !diagnosis.root->cause.empty() && diagnosis.root->role != Role::vague;
    findings.push_back(
        finding_for(with_inferred_rank(*diagnosis.root, evidence),
                    known && diagnosis.root_was_fatal ? report::Severity::error : report::Severity::warning,
                    evidence, *rule_set.catalog));
    add_follow_on_errors(findings.back(), diagnosis.follow_ons, evidence);
  }
  for (const RuleMatch* other : diagnosis.others) {
    const auto severity =
        other->outcome == Outcome::recovered ? report::Severity::note : report::Severity::warning;
    std::string& summary =
        findings.emplace_back(finding_for(*other, severity, evidence, *rule_set.catalog)).summary;
    if (other->outcome != Outcome::stopped) {
      summary = join_sentences({summary, tr("The job went on after this.")});
    } else if (diagnosis.root != nullptr) {
      summary = join_sentences({summary, tr("This is also in the log, but is not the first cause.")});
    }
  }
  return findings;
}

Result<std::vector<report::Finding>> explain_log(std::string_view text, const catalog::Catalog& catalog,
                                                 JobResult result) {
  const RuleSet rule_set = TRY(RuleSet::load(catalog));
  LogEvidence evidence;
  LogScanner scanner(rule_set, evidence, tr("the log"));
  TRY(scanner.feed(text));
  TRY(scanner.finish());
  return diagnose(evidence, rule_set, result);
}

void confirm_findings(report::Report& report, const report::Report& checked, const RuleSet& rule_set) {
  for (report::Finding& finding : report.findings) {
    const auto related = rule_set.data.confirmed_by.find(finding.id);
    if (related == rule_set.data.confirmed_by.end()) {
      if (finding.id != cause::unknown_failure) {
        report.skip({finding.id}, tr("a look at this machine can neither confirm nor rule out this cause"));
      }
      continue;
    }
    std::vector<report::CauseId> ids = related->second;
    ids.insert(ids.begin(), finding.id);
    const auto is_related = [&](const auto& entry) { return has(ids, entry.id); };
    const std::vector<report::Finding> detected = filtered(checked.findings, is_related);
    const report::Finding* confirmation = first(detected, [&](const report::Finding& other) {
      return other.id == finding.id && other.values.contains(fix::package) &&
             finding.values.contains(fix::package) &&
             other.values.at(fix::package) == finding.values.at(fix::package);
    });
    if (confirmation == nullptr && !detected.empty()) {
      confirmation = &detected.front();
    }
    if (confirmation != nullptr) {
      finding.evidence.push_back(tr("Confirmed on this machine: [{cause}] {subject}: {summary}",
                                    confirmation->id.text(), confirmation->subject, confirmation->summary));
      append(finding.evidence, confirmation->evidence);
      if (confirmation->id == finding.id) {
        finding.values = confirmation->values;
        finding.remedies = confirmation->remedies;
      }
    } else if (const report::Skipped* skipped = first(checked.skipped, is_related)) {
      report.skip({finding.id}, skipped->reason);
    } else {
      finding.evidence.push_back(
          tr("Not seen on this machine now: it has been mended, or the job ran in another place or with "
             "other settings"));
    }
  }
}

}  // namespace gpuready::explain
