#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "explain/log_line.h"
#include "explain/rules.h"

namespace gpuready::explain {

enum class Tone {
  raised,   // an exception or a fatal error
  plain,    // stated, with nothing to say whether it was fatal
  caught,   // the program says that it carries on
  warning,  // part of a warning
};

// What became of the job after a sign of trouble.
enum class Sequel { nothing, went_on, succeeded };

// One message that a rule recognised, however many times and ranks repeated it.
struct Sighting {
  const Rule* rule = nullptr;
  // The rule's own, unless its judge chose others.
  Role role = Role::cause;
  report::CauseId cause;
  Strings says;

  Captures values;
  Tone tone = Tone::plain;
  bool uncaught = false;  // it ended its process
  bool may_restart = false;
  std::string text;
  Strings details;         // what was worked out from it, and lines that go with it
  Strings line_rules;      // every rule that recognised the line
  std::size_t shape = 0;   // the same for messages that differ only in their numbers
  std::size_t weight = 0;  // how much of the line the pattern spells out
  int lines_above = 0;     // if it was wrapped

  std::size_t file = 0;
  std::uint64_t line = 0;
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
  std::set<int> ranks;
  std::set<int> tasks;
  std::set<std::string> hosts;
  Sequel sequel = Sequel::nothing;
  bool then_exited = false;

  bool is(const std::string& rule_or_cause) const;
  bool same_message(const Sighting& other) const;
  bool is_before(const Sighting& other) const {
    return std::tie(file, offset) < std::tie(other.file, other.offset);
  }
  void absorb(const Sighting& repeat);
};

// All that is kept of any number of logs, of any size.
struct LogEvidence {
  struct File {
    std::string name;
    std::uint64_t lines = 0;
  };

  std::vector<File> files;
  std::vector<Sighting> sightings;
  std::map<int, std::string> host_of_rank;
  std::map<int, std::string> host_of_task;
  std::vector<int> first_to_fail;  // a rank from each launcher's report
};

// Runs the triggers whose anchors were found on a line.
std::vector<Sighting> read_passage(const Passage& passage, std::span<const std::uint32_t> triggers,
                                   const Rulebook& book);

// Runs the rule's judge. False if the line turns out to show nothing.
bool judge(Sighting& sighting, const Passage& passage, const Rulebook& book);
void judge_gpu_memory(Sighting& sighting, const Passage& passage);

}  // namespace gpuready::explain
