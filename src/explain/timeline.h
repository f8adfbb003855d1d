#pragma once

#include <array>
#include <vector>

#include "explain/rule_match.h"

namespace gpuready::explain {

// The line on which a rule matched.
struct LogLocation {
  std::string_view raw;
  std::optional<std::string_view> label;  // the part that names its rank and host, if that is known
  std::uint64_t line = 0;
  std::uint64_t offset = 0;
  bool matched_in_full = true;  // false if the match, with its values, is cached from an earlier line
};

// Most errors in a long log are handled. This class takes one log's matches in order, keeps a bounded number,
// and decides each error's Outcome from the progress, exits and success messages that follow it.
// docs/explain.md lists the cases.
class Timeline {
public:
  Timeline(const RuleSet& rule_set, LogEvidence& evidence);

  // False while a match of this rule could change nothing. Most lines of a healthy log then need no matching.
  bool wants(std::size_t rule) const;
  void add(const RuleMatch& incoming, const LogLocation& location);
  // Moves the matches into the evidence.
  void finish();

private:
  struct History {
    // The timeline's counters when the message last appeared.
    std::uint64_t progress = 0;
    std::uint64_t exits = 0;
    std::uint64_t errors = 0;
    std::uint64_t deaths = 0;
    std::optional<std::uint64_t> progress_at_resumption;
    bool with_error = false;  // an error was raised with it, or after it and before any progress
    bool with_death = false;  // likewise, a process ended
    bool in_episode = false;  // it is in m_episode
    std::uint32_t labels_parsed = 0;
    // Hashes of the latest labels, which need not be parsed again.
    std::array<std::uint32_t, 32> labels{};
  };
  struct Entry : History {
    RuleMatch match;

    Entry& reset(const RuleMatch& incoming);
  };

  struct Label {
    std::uint64_t hash = 0;
    std::optional<int> rank;
    std::optional<int> task;
    std::string host;
  };

  const Label& parse_label(std::uint64_t hash, std::string_view line);
  void record_labels(Entry& entry, const RuleMatch& incoming, const LogLocation& location);
  Entry& entry_for(const RuleMatch& incoming);
  bool wants_progress() const;
  void record_failure(Entry& entry, const RuleMatch& incoming, std::uint64_t line);
  void close_episode();
  void record_recovery(const RuleMatch& incoming, std::uint64_t line);
  void record_success(const RuleMatch& incoming);
  bool is_right_after_an_error(std::uint64_t line) const;
  void record_resumption();
  Outcome final_outcome(const Entry& entry) const;

  const RuleSet& m_rule_set;
  LogEvidence& m_evidence;
  std::vector<std::vector<Entry>> m_entries;  // by rule
  std::vector<std::uint64_t> m_match_counts;  // by rule
  std::vector<Role> m_roles;                  // by rule
  std::vector<std::size_t> m_failure_rules;
  std::uint64_t m_progress = 0;
  std::uint64_t m_exits = 0;
  std::uint64_t m_errors = 0;
  std::uint64_t m_deaths = 0;
  std::uint64_t m_last_error_line = 0;
  bool m_error_was_death = false;
  std::vector<Entry*> m_episode;  // the errors since the last sign of recovery
  std::uint64_t m_progress_at_failure = 0;
  std::optional<std::uint64_t> m_progress_at_ending;
  bool m_has_open_failure = false;  // the job has not recovered from some error
  bool m_may_restart = false;
  bool m_bar_was_redrawn = false;
  std::string m_failed_package;
  std::vector<Label> m_labels = std::vector<Label>(256);  // a cache, indexed by hash
};

}  // namespace gpuready::explain
