#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "explain/anchor.h"
#include "explain/anchor_search.h"
#include "explain/pattern.h"

namespace gpuready::explain {

// What a line says about the job. docs/explain.md describes each. Those up to `exit` are signs of trouble.
GPUREADY_ENUM(Role, fault, verdict, cause, suspect, bug, error, vague, echo, exit, hint, fact, place,
              progress, ending, resumed, installed, script_ended, success)
// Code that reads a message's numbers or names, and may choose another cause.
GPUREADY_ENUM(Judge, none, gpu_memory, symbol, library, xid, caller, own_part, self_import, peer_bandwidth,
              cuda_error, ignored_releases)

constexpr bool is_trouble(Role role) {
  return role <= Role::exit;
}

// A rule as data/logs/ writes it.
struct RuleText {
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
  Judge judge = Judge::none;
  bool exact_case = false;
  bool only_raised = false;
  bool at_end = false;
  bool last_words = false;
  bool self_made = false;
  bool loose = false;
  bool serious = false;
  bool optional = false;
  bool yields = false;
  GPUREADY_FIELDS(role, cause, match, with, except, near, not_near, reads, needs, unless, explains, follows,
                  says, values, omits, judge, exact_case, only_raised, at_end, last_words, self_made, loose,
                  serious, optional, yields)
};

// Whose a symbol is, and what its absence means.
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

struct LineMarks {
  Strings harmless;
  Strings warning;
  Strings recovery;
  Strings raised;
  Strings raised_below;
  Strings fatal;
  Strings may_restart;
  Strings failure;
  Strings advice;
  GPUREADY_FIELDS(harmless, warning, recovery, raised, raised_below, fatal, may_restart, failure, advice)
};

struct LogKnowledge {
  std::map<std::string, RuleText> rule;
  LineMarks marks;
  std::map<std::string, SymbolOwner> symbol_owner;
  std::map<std::string, std::string> package_of_module;
  std::map<report::CauseId, std::vector<report::CauseId>> confirmed_by;
  std::map<std::string, std::string> program_xid;
  std::map<std::string, CudaErrorMeaning> cuda_error;
  GPUREADY_FIELDS(rule, marks, symbol_owner, package_of_module, confirmed_by, program_xid, cuda_error)
};

struct Rule {
  std::string name;
  RuleText text;
  std::vector<Patterns> with;
  Patterns except;
  Patterns near;
  Patterns not_near;
  Patterns reads;
};

// The rules of data/logs/, ready to be run.
struct Rulebook {
  // Patterns of one rule that share their anchor.
  struct Trigger {
    std::size_t rule = 0;
    // It captures a number that says what happened, or where.
    bool minds_digits = false;
    Strings numbers;
    Anchor anchor;
    Patterns patterns;
  };

  // The catalogue must outlive the result. An error names the rule.
  static Result<Rulebook> load(const catalog::Catalog& catalog);

  const catalog::Catalog* catalog = nullptr;
  LogKnowledge knowledge;
  std::vector<Rule> rules;
  std::vector<Trigger> triggers;
  std::vector<std::vector<std::uint32_t>> triggers_by_anchor;
  std::vector<Anchor::Tail> tail_of_anchor;
  AnchorSearch anchors;  // its ids are indexes into those two
  Patterns harmless;
  Patterns warning;
  Patterns recovery;
  Patterns raised;
  Patterns raised_below;
  Patterns fatal;
  Patterns may_restart;
  Patterns failure;
  Patterns advice;
};

}  // namespace gpuready::explain
