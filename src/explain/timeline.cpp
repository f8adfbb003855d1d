#include "explain/timeline.h"

#include "catalog/cause_ids.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_entries_per_rule = 8;
constexpr std::uint64_t k_enough_facts = 256;
constexpr std::size_t k_most_ranks = 16384;
// After this many, repeats of a message are counted without parsing their rank.
constexpr std::uint32_t k_most_labels_parsed = 32768;
// Thresholds in lines of progress after an error. Other ranks may print a step or two after one has died.
constexpr std::uint64_t k_some_progress = 3;
// If the log ends with this many, the job was still working.
constexpr std::uint64_t k_steady_progress = 4;
// After this many, the error did not end the job.
constexpr std::uint64_t k_long_progress = 40;

std::string normalize_spelling(std::string_view text) {
  return replace_all(lower(text), "_", "-");
}

std::optional<int> captured_number(const RuleMatch& match, const std::string& name) {
  const std::string* text = find_mapped(match.values, name);
  const auto number = text == nullptr ? std::nullopt : parse_integer(*text);
  return number && std::in_range<int>(*number) ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

void record_host(const RuleMatch& incoming, LogEvidence& evidence) {
  const auto host = incoming.values.find("host");
  const auto rank = captured_number(incoming, "rank");
  const auto number = rank ? rank : captured_number(incoming, "task");
  auto& hosts = rank ? evidence.host_of_rank : evidence.host_of_task;
  if (host != incoming.values.end() && number && hosts.size() < k_most_ranks) {
    hosts[*number] = host->second;
  }
  if (rank && incoming.values.contains("first_to_fail") && evidence.first_to_fail.size() < k_most_ranks) {
    evidence.first_to_fail.push_back(*rank);
  }
}

}  // namespace

Timeline::Timeline(const RuleSet& rule_set, LogEvidence& evidence)
    : m_rule_set(rule_set),
      m_evidence(evidence),
      m_entries(rule_set.rules.size()),
      m_match_counts(rule_set.rules.size()),
      m_roles(mapped(rule_set.rules, [](const Rule& rule) { return rule.spec.role; })) {}

bool Timeline::wants_progress() const {
  // A huge log with an error every few lines would otherwise be matched in full.
  constexpr std::uint64_t k_most_progress_read = 20000;
  const std::uint64_t wanted = m_progress < k_most_progress_read ? k_long_progress : k_steady_progress;
  return m_has_open_failure && m_progress - m_progress_at_failure < wanted;
}

bool Timeline::wants(std::size_t rule) const {
  switch (m_roles[rule]) {
    case Role::progress:
      return wants_progress();
    case Role::ending:
      return m_has_open_failure && m_progress > m_progress_at_failure && m_progress_at_ending != m_progress;
    case Role::resumed:
    case Role::installed:
    case Role::script_ended:
    case Role::success:
      return m_has_open_failure;
    case Role::fact:
    case Role::hint:
      return m_match_counts[rule] < k_enough_facts;
    case Role::place:
      return m_match_counts[rule] < k_most_ranks;
    default:
      return true;
  }
}

// Assigns in place, which reuses the buffers of the old match.
Timeline::Entry& Timeline::Entry::reset(const RuleMatch& incoming) {
  static_cast<History&>(*this) = {};
  match = incoming;
  return *this;
}

// Finds or makes room for a message. When the rule has no room left, a resolved or milder message is
// replaced.
Timeline::Entry& Timeline::entry_for(const RuleMatch& incoming) {
  std::vector<Entry>& entries = m_entries[incoming.rule - m_rule_set.rules.data()];
  Entry* entry = first(entries, [&](const Entry& other) { return other.match.same_message(incoming); });
  if (entry != nullptr && entry->match.outcome != Outcome::recovered) {
    return *entry;
  }
  if (entry == nullptr && entries.size() < k_entries_per_rule) {
    if (entries.empty() && indicates_failure(incoming.rule->spec.role)) {
      m_failure_rules.push_back(incoming.rule - m_rule_set.rules.data());
    }
    entries.reserve(k_entries_per_rule);  // m_episode points at them.
    return entries.emplace_back().reset(incoming);
  }
  if (entry == nullptr) {
    entry = first(entries, [&](const Entry& other) {
      return other.match.outcome == Outcome::recovered || other.progress + k_some_progress <= m_progress ||
             other.match.level > incoming.level || other.match.role > incoming.role;
    });
  }
  if (entry != nullptr) {
    return entry->reset(incoming);
  }
  // Otherwise it counts as a repeat of a message with the same cause.
  entry = first(entries, [&](const Entry& other) { return other.match.cause == incoming.cause; });
  return entry != nullptr ? *entry : entries.back().reset(incoming);
}

void Timeline::add(const RuleMatch& incoming, const LogLocation& location) {
  const std::size_t rule = incoming.rule - m_rule_set.rules.data();
  if (!wants(rule)) {
    return;
  }
  ++m_match_counts[rule];
  if (incoming.role >= Role::progress) {
    record_recovery(incoming, location.line);
    return;
  }
  if (incoming.role == Role::place) {
    record_host(incoming, m_evidence);
    return;
  }
  if (indicates_failure(incoming.role) &&
      (incoming.level != LogLevel::warning || incoming.role <= Role::suspect)) {
    m_has_open_failure = true;
    m_progress_at_failure = m_progress;
    m_progress_at_ending.reset();
    m_bar_was_redrawn = false;
  }
  if (incoming.role == Role::exit) {
    ++m_exits;
    m_may_restart = incoming.may_restart;
    if (incoming.values.contains(fix::package.text())) {
      m_failed_package = incoming.value(fix::package.text());
    }
  }
  Entry& entry = entry_for(incoming);
  RuleMatch& stored = entry.match;
  if (stored.count++ == 0) {
    stored.file = m_evidence.files.size() - 1;
    stored.line = location.line;
    stored.offset = location.offset;
  }
  entry.progress = m_progress;
  entry.exits = m_exits - (incoming.role == Role::exit ? 1 : 0);
  if (indicates_failure(incoming.role)) {
    record_failure(entry, incoming, location.line);
    record_labels(entry, incoming, location);
  }
}

// A failure often prints several messages, and only the last shows that the process ended. So errors are
// grouped into an episode, and close_episode() marks the earlier ones.
void Timeline::record_failure(Entry& entry, const RuleMatch& incoming, std::uint64_t line) {
  constexpr std::uint64_t k_longest_message = 5;
  constexpr std::size_t k_longest_episode = 4096;
  const bool raised = incoming.level == LogLevel::raised;
  entry.progress_at_resumption.reset();
  entry.errors = m_errors;
  entry.deaths = m_deaths;
  entry.with_error =
      incoming.level == LogLevel::plain && m_errors > 0 && line <= m_last_error_line + k_longest_message;
  entry.with_death = entry.with_error && m_error_was_death;
  if (raised || incoming.role == Role::exit) {
    ++m_errors;
    m_last_error_line = line;
    m_error_was_death = incoming.uncaught || incoming.role >= Role::echo;
    m_deaths += m_error_was_death ? 1 : 0;
  }
  if (!std::exchange(entry.in_episode, true)) {
    m_episode.push_back(&entry);
  }
  if (m_episode.size() > k_longest_episode) {
    close_episode();
  }
}

void Timeline::close_episode() {
  for (Entry* entry : m_episode) {
    const bool is_error = entry->match.level <= LogLevel::plain;
    entry->with_error = entry->with_error || (is_error && entry->errors != m_errors);
    entry->with_death = entry->with_death || (is_error && entry->deaths != m_deaths);
    entry->in_episode = false;
  }
  m_episode.clear();
}

const Timeline::Label& Timeline::parse_label(std::uint64_t hash, std::string_view line) {
  Label& label = m_labels[hash % m_labels.size()];
  if (label.hash != hash) {
    const LinePrefix prefix = parse_prefix(line);
    label = {hash, prefix.rank, prefix.task, std::string(prefix.host)};
  }
  return label;
}

void Timeline::record_labels(Entry& entry, const RuleMatch& incoming, const LogLocation& location) {
  if (entry.labels_parsed >= k_most_labels_parsed) {
    return;
  }
  RuleMatch& stored = entry.match;
  const std::uint64_t hash = std::hash<std::string_view>()(location.label.value_or(location.raw));
  const auto label = static_cast<std::uint32_t>(hash >> 32);
  const bool repeated = std::exchange(entry.labels[hash % entry.labels.size()], label) == label;
  if ((repeated && !location.matched_in_full) ||
      stored.ranks.size() + stored.tasks.size() + stored.hosts.size() >= k_most_ranks) {
    return;
  }
  ++entry.labels_parsed;
  const Label& prefix = parse_label(hash, location.raw);
  if (prefix.rank) {
    stored.ranks.insert(*prefix.rank);
  }
  if (const auto task = prefix.task ? prefix.task : captured_number(incoming, "task")) {
    stored.tasks.insert(*task);
  }
  const auto named = incoming.values.find("host");
  if (named != incoming.values.end() || !prefix.host.empty()) {
    stored.hosts.insert(named != incoming.values.end() ? named->second : prefix.host);
  }
}

void Timeline::record_resumption() {
  for (const std::size_t rule : m_failure_rules) {
    for (Entry& entry : m_entries[rule]) {
      entry.progress_at_resumption = entry.progress_at_resumption.value_or(m_progress);
    }
  }
}

bool Timeline::is_right_after_an_error(std::uint64_t line) const {
  constexpr std::uint64_t k_longest_epilogue = 14;
  return m_errors > 0 && m_progress == m_progress_at_failure &&
         line <= m_last_error_line + k_longest_epilogue;
}

void Timeline::record_recovery(const RuleMatch& incoming, std::uint64_t line) {
  if (incoming.role == Role::resumed) {
    record_resumption();
    return;
  }
  // A scheduler reports only the status of the script's last command, which may have run after the failure.
  if (incoming.role == Role::script_ended && is_right_after_an_error(line)) {
    return;
  }
  // An unfinished progress bar is drawn once more as its program dies.
  if (captured_number(incoming, "percent").value_or(100) < 100 && !std::exchange(m_bar_was_redrawn, true)) {
    return;
  }
  close_episode();
  if (m_may_restart && m_progress - m_progress_at_failure + 1 >= k_steady_progress &&
      incoming.role == Role::progress) {
    m_may_restart = false;
    record_resumption();
  }
  if (incoming.role == Role::progress) {
    ++m_progress;
  } else if (incoming.role == Role::ending) {
    m_progress_at_ending = m_progress;
  } else {
    record_success(incoming);
  }
}

// A script may continue after a step has failed, so a later success counts only if the step was repeated.
void Timeline::record_success(const RuleMatch& incoming) {
  const bool built_again = !m_failed_package.empty() &&
                           contains(normalize_spelling(incoming.text), normalize_spelling(m_failed_package));
  m_has_open_failure = false;
  for (const std::size_t rule : m_failure_rules) {
    for (Entry& entry : m_entries[rule]) {
      RuleMatch& match = entry.match;
      // Set-up scripts try an import in a process of its own, and install what it lacks.
      const bool crashed = entry.with_death && incoming.role != Role::installed;
      const bool stopped =
          entry.exits != m_exits || match.role == Role::verdict || crashed || !match.ranks.empty();
      // A trainer's summary looks like progress too, and may be flushed after the error that followed it.
      const std::uint64_t needed = match.level == LogLevel::raised && entry.exits == m_exits ? 2 : 1;
      const bool done_again =
          incoming.role == Role::installed ? built_again : m_progress - entry.progress >= needed;
      if (match.role != Role::fault && (!stopped || done_again)) {
        match.outcome = Outcome::recovered;
      }
      m_has_open_failure = m_has_open_failure || match.outcome != Outcome::recovered;
    }
  }
}

Outcome Timeline::final_outcome(const Entry& entry) const {
  const RuleMatch& match = entry.match;
  const std::uint64_t progress = m_progress - entry.progress;
  const bool raised_by_rank = match.level == LogLevel::raised && !match.ranks.empty();
  const bool ended_a_process = entry.with_death || raised_by_rank || match.role == Role::verdict;
  if (m_progress > entry.progress_at_resumption.value_or(m_progress)) {
    return Outcome::recovered;
  }
  if (progress >= k_long_progress) {
    return ended_a_process && !m_progress_at_ending ? Outcome::continued : Outcome::recovered;
  }
  if (raised_by_rank || match.role == Role::verdict) {
    return Outcome::stopped;
  }
  // Buffered progress lines can appear after a fatal error. Import errors come before training, so progress
  // after one is real.
  const bool may_be_flushed = entry.with_death && !match.rule->spec.optional;
  if (!may_be_flushed && !match.then_exited && m_progress - m_progress_at_failure >= k_steady_progress) {
    return Outcome::recovered;
  }
  // Scripts print "done" after a failure too, so it counts only after progress.
  const bool continued = progress >= (entry.with_error ? k_some_progress : 1);
  const bool ended_well =
      m_progress_at_ending && !match.then_exited && (continued || (!entry.with_death && progress > 1));
  if (ended_well) {
    return Outcome::recovered;
  }
  return continued ? Outcome::continued : Outcome::stopped;
}

void Timeline::finish() {
  close_episode();
  constexpr std::size_t k_kept_across_files = 24;
  for (std::vector<Entry>& entries : m_entries) {
    for (Entry& entry : entries) {
      RuleMatch& match = entry.match;
      match.then_exited = entry.exits != m_exits;
      if (match.outcome == Outcome::stopped && indicates_failure(match.role) && match.role != Role::fault) {
        match.outcome = final_outcome(entry);
      }
      // Merge it with the same message from another file, or with a similar one if there are too many.
      RuleMatch* duplicate = nullptr;
      std::size_t similar = 0;
      for (RuleMatch& other : m_evidence.matches) {
        if (other.rule == match.rule && other.cause == match.cause && other.level == match.level &&
            other.outcome == match.outcome && duplicate == nullptr &&
            (other.message_hash == match.message_hash || ++similar >= k_kept_across_files)) {
          duplicate = &other;
        }
      }
      if (duplicate != nullptr) {
        duplicate->merge(match);
      } else {
        m_evidence.matches.push_back(std::move(match));
      }
    }
  }
}

}  // namespace gpuready::explain
