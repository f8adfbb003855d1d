#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "explain/log_line.h"
#include "explain/rules.h"
#include "util/ranges.h"

namespace gpuready::explain {

enum class LogLevel {
  raised,   // an exception or a fatal error
  plain,    // nothing shows whether it was fatal
  caught,   // the program says that it continues
  warning,  // part of a warning
};

// What the job did after an error.
enum class Outcome { stopped, continued, recovered };

// One message that a rule matched, with all its repeats from any rank.
struct RuleMatch {
  const Rule* rule = nullptr;
  // Copied from the rule. An analyzer may change them.
  Role role = Role::cause;
  report::CauseId cause;
  Strings says;

  Captures values;
  LogLevel level = LogLevel::plain;
  bool uncaught = false;  // it ended its process
  bool may_restart = false;
  bool is_process_exit = false;  // it comes from a ProcessExit, and has no text
  std::string text;
  Strings details;               // further lines of evidence
  Strings line_rules;            // every rule that matched the line
  std::size_t message_hash = 0;  // equal for messages that differ only in their digits
  std::size_t weight = 0;        // the length of the pattern's literal text
  int lines_above = 0;           // if the message is wrapped, how far above this line it starts

  std::size_t file = 0;
  std::uint64_t line = 0;
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
  std::set<int> ranks;
  std::set<int> tasks;
  std::set<std::string> hosts;
  Outcome outcome = Outcome::stopped;
  bool then_exited = false;

  // Empty if there is none.
  std::string value(const std::string& name) const { return mapped_or(values, name); }
  // Whether one of `names` is its cause, or a rule that matched its line.
  bool is_any_of(const Strings& names) const;
  bool same_message(const RuleMatch& other) const;
  bool is_before(const RuleMatch& other) const {
    return std::tie(file, offset) < std::tie(other.file, other.offset);
  }
  void merge(const RuleMatch& repeat);
};

// What is kept of the logs of one job. Its size is bounded, however long they are.
struct LogEvidence {
  struct File {
    std::string name;
    std::uint64_t lines = 0;
  };

  std::vector<File> files;
  std::vector<RuleMatch> matches;
  std::map<int, std::string> host_of_rank;
  std::map<int, std::string> host_of_task;
  std::vector<int> first_to_fail;  // a rank from each launcher's report
};

// How a process ended. The default stands for success, and for an unknown end.
struct ProcessExit {
  int status = 0;
  int signal = 0;
};

// Runs the triggers whose anchors were found on a line.
std::vector<RuleMatch> match_line(const LineContext& context, std::span<const std::uint32_t> triggers,
                                  const RuleSet& rule_set);
// Runs the rules that have `on_exit`. `log_end` is the last part of the process's output.
std::vector<RuleMatch> match_exit(ProcessExit exit, std::string_view log_end, const RuleSet& rule_set);

// Runs the rule's analyzer. False if the match turns out to mean nothing.
bool analyze_match(RuleMatch& match, const LineContext& context, const RuleSet& rule_set);
void analyze_gpu_memory(RuleMatch& match, const LineContext& context);

// The values for a cause's fixes: the match's own captures, the versions and names elsewhere in the logs, and
// values derived from those.
report::FixValues values_from_logs(const RuleMatch& match, const LogEvidence& evidence,
                                   const catalog::Catalog& catalog);

// A log does not show where a package was installed from, so only well-known packages get a command.
std::vector<report::Remedy> remedies_from_logs(const RuleMatch& match, const report::FixValues& values,
                                               const catalog::Catalog& catalog);

}  // namespace gpuready::explain
