#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "explain/anchor.h"
#include "explain/anchor_search.h"
#include "explain/pattern.h"

namespace gpuready::explain {

// What a line says about the job; docs/explain.md describes each. The order matters, because roles are
// compared: those up to `exit` indicate a failure, and those from `progress` on a recovery.
GPUREADY_ENUM(Role, fault, verdict, cause, suspect, bug, error, vague, echo, exit, hint, fact, place,
              progress, ending, resumed, installed, script_ended, success)
// The values of a rule's `judge` key: the code in analyzers.cpp that reads a match's numbers or names.
GPUREADY_ENUM(Analyzer, none, gpu_memory, symbol, library, xid, caller, own_part, self_import, peer_bandwidth,
              cuda_error, ignored_releases)

constexpr bool indicates_failure(Role role) {
  return role <= Role::exit;
}

constexpr bool is_unknown_error(Role role) {
  return role == Role::bug || role == Role::error;
}

// The exits of a process that count as a match of a rule, when gpuready itself saw the process end.
struct ExitCondition {
  std::vector<int> signals;
  std::vector<int> statuses;
  bool any_failure = false;
  GPUREADY_FIELDS(signals, statuses, any_failure)
};

// A rule as it is written in data/logs/. docs/explain.md describes each key.
struct RuleSpec {
  Role role = Role::cause;
  report::CauseId cause;
  Strings match;
  std::vector<Strings> with;
  Strings except;
  Strings near;
  Strings not_near;
  Strings reads;
  Strings needs;
  Strings unless;
  Strings explains;
  Strings follows;
  Strings says;
  Captures values;
  Strings omits;
  Analyzer judge = Analyzer::none;
  bool exact_case = false;
  bool only_raised = false;
  bool at_end = false;
  bool last_words = false;
  bool self_made = false;
  bool loose = false;
  bool serious = false;
  bool optional = false;
  bool yields = false;
  ExitCondition on_exit;
  GPUREADY_FIELDS(role, cause, match, with, except, near, not_near, reads, needs, unless, explains, follows,
                  says, values, omits, judge, exact_case, only_raised, at_end, last_words, self_made, loose,
                  serious, optional, yields, on_exit)
};

// The library that defines some symbols, and the cause if one of them is undefined.
struct SymbolOwner {
  Strings names;
  report::CauseId cause;
  std::string says;
  GPUREADY_FIELDS(names, cause, says)
};

struct CudaErrorMeaning {
  report::CauseId cause;
  std::string meaning;
  GPUREADY_FIELDS(cause, meaning)
};

// Patterns that classify a line, whichever rule matches it. `List` is Strings as written, and Patterns
// compiled.
template <typename List>
struct LineMarks {
  List harmless, warning, recovery, raised, raised_below, fatal, may_restart, failure, advice;
  GPUREADY_FIELDS(harmless, warning, recovery, raised, raised_below, fatal, may_restart, failure, advice)
};

struct SpecialCase {
  Strings says;
  GPUREADY_FIELDS(says)
};

// Sentences for the cases that the analyzers tell apart. They replace those of the rule.
struct SpecialCases {
  SpecialCase torch_lacks_symbol, extension_lacks_symbol, driver_library, cuda_major_library, torch_library;
  GPUREADY_FIELDS(torch_lacks_symbol, extension_lacks_symbol, driver_library, cuda_major_library,
                  torch_library)
};

// All of data/logs/.
struct LogKnowledge {
  std::map<std::string, RuleSpec> rule;
  LineMarks<Strings> marks;
  SpecialCases special_case;
  std::map<std::string, SymbolOwner> symbol_owner;
  std::map<std::string, std::string> package_of_module;
  std::map<report::CauseId, std::vector<report::CauseId>> confirmed_by;
  std::map<std::string, std::string> program_xid;
  std::map<std::string, CudaErrorMeaning> cuda_error;
  GPUREADY_FIELDS(rule, marks, special_case, symbol_owner, package_of_module, confirmed_by, program_xid,
                  cuda_error)
};

// Refuses misspelt names of causes, rules and fix conditions. The error gives the file and the key.
Result<void> check_names(const catalog::Catalog& catalog, const LogKnowledge& data);

struct Rule {
  std::string name;
  RuleSpec spec;
  std::vector<Patterns> with;
  Patterns except;
  Patterns near;
  Patterns not_near;
  Patterns reads;
};

// The rules of data/logs/, compiled and indexed.
struct RuleSet {
  // Patterns of one rule that share an anchor. A hit of the anchor triggers matching them.
  struct Trigger {
    std::size_t rule = 0;
    // Whether it captures a rank or an error code, so that lines with other digits need their own match.
    bool depends_on_digits = false;
    Strings numbers;
    Anchor anchor;
    Patterns patterns;
  };

  // The catalogue must outlive the result.
  static Result<RuleSet> load(const catalog::Catalog& catalog);

  const catalog::Catalog* catalog = nullptr;
  LogKnowledge data;
  std::vector<Rule> rules;
  std::vector<Trigger> triggers;
  std::vector<std::vector<std::uint32_t>> triggers_by_anchor;
  std::vector<Anchor::Tail> tail_of_anchor;
  AnchorSearch anchors;  // its ids index the two vectors above
  LineMarks<Patterns> marks;
};

}  // namespace gpuready::explain
