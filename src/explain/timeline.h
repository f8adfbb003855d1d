#pragma once

#include <array>
#include <vector>

#include "explain/sighting.h"

namespace gpuready::explain {

// The line on which something was seen.
struct Whereabouts {
  std::string_view raw;
  std::optional<std::string_view> label;  // the part that names its rank and host, if that is known
  std::uint64_t line = 0;
  std::uint64_t offset = 0;
  bool read_afresh = true;  // or else the sighting's values are those of an earlier line
};

// Takes one log's sightings in order, keeps a bounded number, and works out what the job did after each.
class Timeline {
public:
  Timeline(const Rulebook& book, LogEvidence& evidence);

  // False while such a line could change nothing, which spares reading most lines of a healthy log.
  bool wants(std::size_t rule) const;
  void add(const Sighting& seen, const Whereabouts& where);
  // Hands the sightings over to the evidence.
  void finish();

private:
  struct Course {
    // The counters when it was last seen.
    std::uint64_t progress = 0;
    std::uint64_t exits = 0;
    std::uint64_t errors = 0;
    std::uint64_t deaths = 0;
    std::optional<std::uint64_t> progress_at_resumption;
    // Before any progress, an error was raised with it; a process ended.
    bool grave = false;
    bool fatal = false;
    bool is_open = false;
    std::uint32_t attributed = 0;
    // Hashes of the latest labels, which need not be parsed again.
    std::array<std::uint32_t, 32> labels{};
  };
  struct Entry : Course {
    Sighting sighting;

    Entry& start_over(const Sighting& seen);
  };

  struct Label {
    std::uint64_t hash = 0;
    std::optional<int> rank;
    std::optional<int> task;
    std::string host;
  };

  const Label& parse_label(std::uint64_t hash, std::string_view line);
  void attribute(Entry& entry, const Sighting& seen, const Whereabouts& where);
  Entry& entry_for(const Sighting& seen);
  bool wants_progress() const;
  void note_trouble(Entry& entry, const Sighting& seen, std::uint64_t line);
  void close_episode();
  void note_good_news(const Sighting& seen, std::uint64_t line);
  bool is_right_after_an_error(std::uint64_t line) const;
  void note_resumption();
  Sequel sequel_at_end(const Entry& entry) const;

  const Rulebook& m_book;
  LogEvidence& m_evidence;
  std::vector<std::vector<Entry>> m_entries;  // by rule
  std::vector<std::uint64_t> m_times_seen;    // by rule
  std::vector<Role> m_roles;                  // by rule
  std::vector<std::size_t> m_troubled_rules;
  std::uint64_t m_progress = 0;
  std::uint64_t m_exits = 0;
  std::uint64_t m_errors = 0;
  std::uint64_t m_deaths = 0;
  std::uint64_t m_line_of_error = 0;
  bool m_error_was_death = false;
  std::vector<Entry*> m_episode;  // the trouble since the last good news
  std::uint64_t m_progress_at_trouble = 0;
  std::optional<std::uint64_t> m_progress_at_ending;
  bool m_unsettled = false;
  bool m_may_restart = false;
  bool m_bar_was_redrawn = false;
  std::string m_failed_package;
  std::vector<Label> m_labels = std::vector<Label>(256);  // the latest, by their hashes
};

}  // namespace gpuready::explain
