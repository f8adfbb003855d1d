#include "explain/explain.h"

#include "catalog/cause_ids.h"
#include "explain/fix_values.h"
#include "explain/root_cause.h"
#include "explain/scanner.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

report::CauseId id_of(const Sighting& sighting) {
  return sighting.cause.empty() ? cause::unknown_failure : sighting.cause;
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
std::string place_of(Sighting all, const LogEvidence& evidence) {
  const auto add_hosts = [&](const std::set<int>& numbers, const std::map<int, std::string>& hosts) {
    const bool known = !all.hosts.empty();
    for (const int number : numbers) {
      if (!known && hosts.contains(number)) {
        all.hosts.insert(hosts.at(number));
      }
    }
  };
  add_hosts(all.ranks, evidence.host_of_rank);
  add_hosts(all.tasks, evidence.host_of_task);
  const std::set<int>& numbers = all.ranks.empty() ? all.tasks : all.ranks;
  const std::string_view noun = all.ranks.empty() ? "task" : "rank";
  Strings parts;
  if (!numbers.empty()) {
    parts.push_back(numbers.size() == 1
                        ? fmt::format("{} {}", noun, *numbers.begin())
                        : fmt::format("{} ({})", counted(numbers.size(), noun), number_ranges(numbers)));
  }
  if (!all.hosts.empty()) {
    parts.push_back(format_list({all.hosts.begin(), all.hosts.end()}, 4));
  }
  return join(parts, " on ");
}

// An error that names no rank, and was printed once, is that of the rank which the launcher saw fail first.
Sighting with_rank(Sighting root, const LogEvidence& evidence) {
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

std::string quoted_line(const Sighting& sighting, const LogEvidence& evidence, std::size_t longest = 500) {
  const std::string& file = evidence.files[sighting.file].name;
  std::size_t length = std::min(longest, sighting.text.size());
  while (length < sighting.text.size() && (sighting.text[length] & 0xC0) == 0x80) {
    ++length;
  }
  return fmt::format("{}{}: {}{}{}", evidence.files.size() > 1 ? file + ":" : "line ", sighting.line,
                     sighting.text.substr(0, length), length < sighting.text.size() ? "..." : "",
                     sighting.count > 1 ? fmt::format(" ({} times)", sighting.count) : "");
}

// The first of the rule's sentences for which the logs gave every value.
std::string summary_of(const Sighting& sighting, const report::FixValues& values,
                       const catalog::Catalog& catalog) {
  if (sighting.cause.empty() && sighting.says.empty()) {
    return sighting.role >= Role::echo ? "The job failed for an unknown reason: the log shows only what "
                                         "followed, not the error itself."
                                       : "The reason is unknown to gpuready: this is the first real error, "
                                         "and it matches no known fault "
                                         "of the machine or the installation.";
  }
  for (const std::string& sentence : sighting.says) {
    if (auto filled = catalog::fill_sentence(sentence, values)) {
      return std::move(*filled);
    }
  }
  return catalog.cause.at(id_of(sighting)).title + ".";
}

report::Finding finding_for(const Sighting& sighting, report::Severity severity, const LogEvidence& evidence,
                            const catalog::Catalog& catalog) {
  constexpr std::size_t k_most_lines = 3;
  report::Finding finding{id_of(sighting), severity};
  finding.values = values_from_logs(sighting, evidence, catalog);
  finding.remedies = remedies_from_logs(sighting, finding.values, catalog);
  finding.summary = summary_of(sighting, finding.values, catalog);
  finding.evidence = {quoted_line(sighting, evidence)};
  append(finding.evidence, sighting.details);
  Sighting all = sighting;
  std::vector<const Sighting*> quoted{&sighting};
  for (const Sighting& other : evidence.sightings) {
    const bool supports = has(sighting.rule->text.needs, other.rule->name);
    if (!supports &&
        (other.cause != sighting.cause || other.cause.empty() || other.sequel > sighting.sequel)) {
      continue;
    }
    all.absorb(supports ? Sighting() : other);
    const bool repeats = any(quoted, [&](const Sighting* shown) {
      return shown->rule == other.rule || shown->shape == other.shape;
    });
    if (!repeats && quoted.size() < k_most_lines) {
      quoted.push_back(&other);
      finding.evidence.push_back(quoted_line(other, evidence, 240));
    }
  }
  const std::string place = place_of(all, evidence);
  const bool about_package = sighting.values.contains(fix::package.text()) ||
                             (place.empty() && finding.values.contains(fix::package));
  const std::string package =
      about_package && finding.values.contains(fix::package) ? finding.values.at(fix::package).front() : "";
  finding.subject = package.empty() ? place : place.empty() ? package : package + ", " + place;
  finding.subject = finding.subject.empty() ? evidence.files[sighting.file].name : finding.subject;
  return finding;
}

void fold_followers(report::Finding& finding, const Sightings& followers, const LogEvidence& evidence) {
  constexpr std::size_t k_most_shown = 3;
  std::vector<const Rule*> shown;
  std::uint64_t more = 0;
  for (const Sighting* follower : followers) {
    const std::string line = quoted_line(*follower, evidence, 130);
    if (has(finding.evidence, "Follows from it, " + line)) {
      continue;  // Two rules know the same line.
    }
    if (shown.size() < k_most_shown && !has(shown, follower->rule)) {
      shown.push_back(follower->rule);
      finding.evidence.push_back("Follows from it, " + line);
    } else {
      more += follower->count;
    }
  }
  if (more > 0) {
    finding.evidence.push_back(fmt::format("And {}", counted(more, "more follow-on error")));
  }
}

}  // namespace

std::vector<report::Finding> diagnose(const LogEvidence& evidence, const Rulebook& book, JobEnd end) {
  const Story story = find_root_cause(evidence, end);
  std::vector<report::Finding> findings;
  if (story.root != nullptr && (story.root_was_fatal || !story.root->cause.empty())) {
    const bool known = !story.root->cause.empty() && story.root->role != Role::vague;
    findings.push_back(
        finding_for(with_rank(*story.root, evidence),
                    known && story.root_was_fatal ? report::Severity::error : report::Severity::warning,
                    evidence, *book.catalog));
    fold_followers(findings.back(), story.followers, evidence);
  }
  for (const Sighting* other : story.others) {
    const bool over = other->sequel == Sequel::succeeded;
    findings.push_back(finding_for(*other, over ? report::Severity::note : report::Severity::warning,
                                   evidence, *book.catalog));
    findings.back().summary += other->sequel != Sequel::nothing ? " The job went on after this."
                               : story.root != nullptr
                                   ? " This is also in the log, but is not the first cause."
                                   : "";
  }
  return findings;
}

Result<std::vector<report::Finding>> explain_log(std::string_view text, const catalog::Catalog& catalog,
                                                 JobEnd end) {
  return Rulebook::load(catalog).and_then([&](const Rulebook& book) {
    LogEvidence evidence;
    LogScanner scanner(book, evidence, "the log");
    return scanner.feed(text).and_then([&] { return scanner.finish(); }).map([&] {
      return diagnose(evidence, book, end);
    });
  });
}

void confirm_findings(report::Report& report, const report::Report& checked, const Rulebook& book) {
  for (report::Finding& finding : report.findings) {
    const auto related = book.knowledge.confirmed_by.find(finding.id);
    if (related == book.knowledge.confirmed_by.end()) {
      if (finding.id != cause::unknown_failure) {
        report.skip({finding.id}, "a look at this machine can neither confirm nor rule out this cause");
      }
      continue;
    }
    std::vector<report::CauseId> ids = related->second;
    ids.insert(ids.begin(), finding.id);
    const auto is_related = [&](const auto& entry) { return has(ids, entry.id); };
    const std::vector<report::Finding> seen = filtered(checked.findings, is_related);
    const report::Finding* same = first(seen, [&](const report::Finding& other) {
      return other.id == finding.id && other.values.contains(fix::package) &&
             finding.values.contains(fix::package) &&
             other.values.at(fix::package) == finding.values.at(fix::package);
    });
    same = same != nullptr || seen.empty() ? same : &seen.front();
    if (same != nullptr) {
      finding.evidence.push_back(fmt::format("Confirmed on this machine: [{}] {}: {}", same->id.text(),
                                             same->subject, same->summary));
      append(finding.evidence, same->evidence);
      if (same->id == finding.id) {
        finding.values = same->values;
        finding.remedies = same->remedies;
      }
    } else if (const report::Skipped* skipped = first(checked.skipped, is_related)) {
      report.skip({finding.id}, skipped->reason);
    } else {
      finding.evidence.emplace_back(
          "Not seen on this machine now: it has been mended, or the job ran in another place or with other "
          "settings");
    }
  }
}

}  // namespace gpuready::explain
