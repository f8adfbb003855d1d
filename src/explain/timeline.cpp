#include "explain/timeline.h"

#include "catalog/cause_ids.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_kept_of_a_rule = 8;
constexpr std::uint64_t k_enough_facts = 256;
constexpr std::size_t k_most_ranks = 16384;
// Later repeats of a message are counted without asking which rank they came from.
constexpr std::uint32_t k_repeats_attributed = 32768;
// Other ranks may print a step or two after one has died.
constexpr std::uint64_t k_enough_progress = 3;
// A log that ends in this much is that of a job at work.
constexpr std::uint64_t k_steady_progress = 4;
// After this much, whatever ended the job was something else.
constexpr std::uint64_t k_long_progress = 40;

std::string package_spelling(std::string_view text) {
  return replace_all(lower(text), "_", "-");
}

std::optional<int> captured_number(const Sighting& sighting, const std::string& name) {
  const auto found = sighting.values.find(name);
  const auto number = found == sighting.values.end() ? std::nullopt : parse_integer(found->second);
  return number && std::in_range<int>(*number) ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

void note_place(const Sighting& seen, LogEvidence& evidence) {
  const auto host = seen.values.find("host");
  const auto rank = captured_number(seen, "rank");
  const auto number = rank ? rank : captured_number(seen, "task");
  auto& hosts = rank ? evidence.host_of_rank : evidence.host_of_task;
  if (host != seen.values.end() && number && hosts.size() < k_most_ranks) {
    hosts[*number] = host->second;
  }
  if (rank && seen.values.contains("first_to_fail") && evidence.first_to_fail.size() < k_most_ranks) {
    evidence.first_to_fail.push_back(*rank);
  }
}

}  // namespace

Timeline::Timeline(const Rulebook& book, LogEvidence& evidence)
    : m_book(book),
      m_evidence(evidence),
      m_entries(book.rules.size()),
      m_times_seen(book.rules.size()),
      m_roles(mapped(book.rules, [](const Rule& rule) { return rule.text.role; })) {}

bool Timeline::wants_progress() const {
  // A huge log with an error every few lines would otherwise be matched in full.
  constexpr std::uint64_t k_most_progress_read = 20000;
  const std::uint64_t wanted = m_progress < k_most_progress_read ? k_long_progress : k_steady_progress;
  return m_unsettled && m_progress - m_progress_at_trouble < wanted;
}

bool Timeline::wants(std::size_t rule) const {
  switch (m_roles[rule]) {
    case Role::progress:
      return wants_progress();
    case Role::ending:
      return m_unsettled && m_progress > m_progress_at_trouble && m_progress_at_ending != m_progress;
    case Role::resumed:
    case Role::installed:
    case Role::script_ended:
    case Role::success:
      return m_unsettled;
    case Role::fact:
    case Role::hint:
      return m_times_seen[rule] < k_enough_facts;
    case Role::place:
      return m_times_seen[rule] < k_most_ranks;
    default:
      return true;
  }
}

// In place, which keeps the sighting's buffers.
Timeline::Entry& Timeline::Entry::start_over(const Sighting& seen) {
  static_cast<Course&>(*this) = {};
  sighting = seen;
  return *this;
}

// The first messages of a rule are kept, and the latest.
Timeline::Entry& Timeline::entry_for(const Sighting& seen) {
  std::vector<Entry>& entries = m_entries[seen.rule - m_book.rules.data()];
  Entry* entry = first(entries, [&](const Entry& known) { return known.sighting.same_message(seen); });
  if (entry != nullptr && entry->sighting.sequel != Sequel::succeeded) {
    return *entry;
  }
  if (entry == nullptr && entries.size() < k_kept_of_a_rule) {
    if (entries.empty() && is_trouble(seen.rule->text.role)) {
      m_troubled_rules.push_back(seen.rule - m_book.rules.data());
    }
    entries.reserve(k_kept_of_a_rule);  // m_episode points at them.
    return entries.emplace_back().start_over(seen);
  }
  entry = entry != nullptr ? entry : first(entries, [&](const Entry& known) {
    return known.sighting.sequel == Sequel::succeeded || known.progress + k_enough_progress <= m_progress ||
           known.sighting.tone > seen.tone || known.sighting.role > seen.role;
  });
  if (entry != nullptr) {
    return entry->start_over(seen);
  }
  // With no room, it counts as a repeat of one that has the same cause.
  entry = first(entries, [&](const Entry& known) { return known.sighting.cause == seen.cause; });
  return entry != nullptr ? *entry : entries.back().start_over(seen);
}

void Timeline::add(const Sighting& seen, const Whereabouts& where) {
  const std::size_t rule = seen.rule - m_book.rules.data();
  if (!wants(rule)) {
    return;
  }
  ++m_times_seen[rule];
  if (seen.role >= Role::progress) {
    note_good_news(seen, where.line);
    return;
  }
  if (seen.role == Role::place) {
    note_place(seen, m_evidence);
    return;
  }
  if (is_trouble(seen.role) && (seen.tone != Tone::warning || seen.role <= Role::suspect)) {
    m_unsettled = true;
    m_progress_at_trouble = m_progress;
    m_progress_at_ending.reset();
    m_bar_was_redrawn = false;
  }
  if (seen.role == Role::exit) {
    ++m_exits;
    m_may_restart = seen.may_restart;
    m_failed_package =
        seen.values.contains(fix::package.text()) ? seen.values.at(fix::package.text()) : m_failed_package;
  }
  Entry& entry = entry_for(seen);
  Sighting& kept = entry.sighting;
  if (kept.count++ == 0) {
    kept.file = m_evidence.files.size() - 1;
    kept.line = where.line;
    kept.offset = where.offset;
  }
  entry.progress = m_progress;
  entry.exits = m_exits - (seen.role == Role::exit ? 1 : 0);
  if (is_trouble(seen.role)) {
    note_trouble(entry, seen, where.line);
    attribute(entry, seen, where);
  }
}

// A failure is often told in several messages, of which only the last shows that the process ended.
void Timeline::note_trouble(Entry& entry, const Sighting& seen, std::uint64_t line) {
  constexpr std::uint64_t k_lines_of_a_message = 5;
  constexpr std::size_t k_longest_episode = 4096;
  const bool raised = seen.tone == Tone::raised;
  entry.progress_at_resumption.reset();
  entry.errors = m_errors;
  entry.deaths = m_deaths;
  entry.grave = seen.tone == Tone::plain && m_errors > 0 && line <= m_line_of_error + k_lines_of_a_message;
  entry.fatal = entry.grave && m_error_was_death;
  if (raised || seen.role == Role::exit) {
    ++m_errors;
    m_line_of_error = line;
    m_error_was_death = seen.uncaught || seen.role >= Role::echo;
    m_deaths += m_error_was_death ? 1 : 0;
  }
  if (!std::exchange(entry.is_open, true)) {
    m_episode.push_back(&entry);
  }
  if (m_episode.size() > k_longest_episode) {
    close_episode();
  }
}

void Timeline::close_episode() {
  for (Entry* entry : m_episode) {
    const bool stated = entry->sighting.tone <= Tone::plain;
    entry->grave = entry->grave || (stated && entry->errors != m_errors);
    entry->fatal = entry->fatal || (stated && entry->deaths != m_deaths);
    entry->is_open = false;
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

void Timeline::attribute(Entry& entry, const Sighting& seen, const Whereabouts& where) {
  if (entry.attributed >= k_repeats_attributed) {
    return;
  }
  Sighting& kept = entry.sighting;
  const std::uint64_t hash = std::hash<std::string_view>()(where.label.value_or(where.raw));
  const auto label = static_cast<std::uint32_t>(hash >> 32);
  const bool repeated = std::exchange(entry.labels[hash % entry.labels.size()], label) == label;
  if ((repeated && !where.read_afresh) ||
      kept.ranks.size() + kept.tasks.size() + kept.hosts.size() >= k_most_ranks) {
    return;
  }
  ++entry.attributed;
  const Label& prefix = parse_label(hash, where.raw);
  if (prefix.rank) {
    kept.ranks.insert(*prefix.rank);
  }
  if (const auto task = prefix.task ? prefix.task : captured_number(seen, "task")) {
    kept.tasks.insert(*task);
  }
  const auto named = seen.values.find("host");
  if (named != seen.values.end() || !prefix.host.empty()) {
    kept.hosts.insert(named != seen.values.end() ? named->second : prefix.host);
  }
}

void Timeline::note_resumption() {
  for (const std::size_t rule : m_troubled_rules) {
    for (Entry& entry : m_entries[rule]) {
      entry.progress_at_resumption = entry.progress_at_resumption.value_or(m_progress);
    }
  }
}

bool Timeline::is_right_after_an_error(std::uint64_t line) const {
  constexpr std::uint64_t k_lines_of_an_epilogue = 14;
  return m_errors > 0 && m_progress == m_progress_at_trouble &&
         line <= m_line_of_error + k_lines_of_an_epilogue;
}

void Timeline::note_good_news(const Sighting& seen, std::uint64_t line) {
  if (seen.role == Role::resumed) {
    note_resumption();
    return;
  }
  // A scheduler knows only the status of the script's last command.
  if (seen.role == Role::script_ended && is_right_after_an_error(line)) {
    return;
  }
  // An unfinished progress bar is drawn once more as its program dies.
  if (captured_number(seen, "percent").value_or(100) < 100 && !std::exchange(m_bar_was_redrawn, true)) {
    return;
  }
  close_episode();
  if (m_may_restart && m_progress - m_progress_at_trouble + 1 >= k_steady_progress &&
      seen.role == Role::progress) {
    m_may_restart = false;
    note_resumption();
  }
  if (seen.role == Role::progress || seen.role == Role::ending) {
    m_progress += seen.role == Role::progress ? 1 : 0;
    m_progress_at_ending = seen.role == Role::ending ? m_progress : m_progress_at_ending;
    return;
  }
  // A script may go on after a step has failed, so a later success counts only if the step was done again.
  const bool built_again =
      !m_failed_package.empty() && contains(package_spelling(seen.text), package_spelling(m_failed_package));
  m_unsettled = false;
  for (const std::size_t rule : m_troubled_rules) {
    for (Entry& entry : m_entries[rule]) {
      Sighting& sighting = entry.sighting;
      // Set-up scripts try an import in a process of its own, and install what it lacks.
      const bool crashed = entry.fatal && seen.role != Role::installed;
      const bool stopped =
          entry.exits != m_exits || sighting.role == Role::verdict || crashed || !sighting.ranks.empty();
      // The line that sums up a training has a loss too, and may be flushed after the error that came next.
      const std::uint64_t needed = sighting.tone == Tone::raised && entry.exits == m_exits ? 2 : 1;
      const bool done_again =
          seen.role == Role::installed ? built_again : m_progress - entry.progress >= needed;
      if (sighting.role != Role::fault && (!stopped || done_again)) {
        sighting.sequel = Sequel::succeeded;
      }
      m_unsettled = m_unsettled || sighting.sequel != Sequel::succeeded;
    }
  }
}

Sequel Timeline::sequel_at_end(const Entry& entry) const {
  const Sighting& sighting = entry.sighting;
  const std::uint64_t progress = m_progress - entry.progress;
  const bool of_a_rank = sighting.tone == Tone::raised && !sighting.ranks.empty();
  const bool ended_a_process = entry.fatal || of_a_rank || sighting.role == Role::verdict;
  if (m_progress > entry.progress_at_resumption.value_or(m_progress)) {
    return Sequel::succeeded;
  }
  if (progress >= k_long_progress) {
    return ended_a_process && !m_progress_at_ending ? Sequel::went_on : Sequel::succeeded;
  }
  if (of_a_rank || sighting.role == Role::verdict) {
    return Sequel::nothing;
  }
  // Steps may be flushed after the error that ended them, but none precede a failed import.
  const bool may_be_flushed = entry.fatal && !sighting.rule->text.optional;
  if (!may_be_flushed && !sighting.then_exited && m_progress - m_progress_at_trouble >= k_steady_progress) {
    return Sequel::succeeded;
  }
  // Scripts say "done" whatever happened.
  const bool went_on = progress >= (entry.grave ? k_enough_progress : 1);
  const bool ended_well =
      m_progress_at_ending && !sighting.then_exited && (went_on || (!entry.fatal && progress > 1));
  return ended_well ? Sequel::succeeded : went_on ? Sequel::went_on : Sequel::nothing;
}

void Timeline::finish() {
  close_episode();
  constexpr std::size_t k_kept_across_files = 24;
  for (std::vector<Entry>& entries : m_entries) {
    for (Entry& entry : entries) {
      Sighting& sighting = entry.sighting;
      sighting.then_exited = entry.exits != m_exits;
      if (sighting.sequel == Sequel::nothing && is_trouble(sighting.role) && sighting.role != Role::fault) {
        sighting.sequel = sequel_at_end(entry);
      }
      Sighting* twin = nullptr;
      std::size_t kin = 0;
      for (Sighting& known : m_evidence.sightings) {
        if (known.rule == sighting.rule && known.cause == sighting.cause && known.tone == sighting.tone &&
            known.sequel == sighting.sequel && twin == nullptr &&
            (known.shape == sighting.shape || ++kin >= k_kept_across_files)) {
          twin = &known;
        }
      }
      if (twin != nullptr) {
        twin->absorb(sighting);
      } else {
        m_evidence.sightings.push_back(std::move(sighting));
      }
    }
  }
}

}  // namespace gpuready::explain
