#pragma once

// Finds the smallest change of NCCL's settings under which an all-reduce really works.

#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// One all-reduce, on one node or many.
struct Attempt {
  bool worked = false;
  double speed = 0;  // bus bandwidth in GB/s
  std::string version;
  std::string network;
  Strings evidence;  // empty if the ranks were stopped because others had failed
  bool hung = false;
  Strings hinted_remedies;
  std::optional<std::string> log_file;
  std::optional<std::string> absent;  // why there is no NCCL
  GPUREADY_FIELDS(worked, speed, version, network, evidence, hung, hinted_remedies, log_file, absent)
};

struct RemedyScope {
  std::size_t gpus = 1;
  bool many_nodes = false;
};

// The names of those that would change something on this node.
Strings remedies_that_apply(const TestInput& input, RemedyScope scope);
// The names of those whose signs are in `text`.
Strings remedies_hinted_by(const Knowledge& known, std::string_view text);
// Names that this node does not know change nothing, so another node cannot set what it likes.
os::VariableChanges changes_for(const Knowledge& known, const Strings& remedies);
// "unset A; export B=1"
std::string as_shell(const os::VariableChanges& changes);

struct Cure {
  Strings remedies;  // none if it simply worked the next time
  Attempt attempt;
};

struct Search {
  std::optional<Cure> cure;
  Strings in_vain;  // the remedies tried
};

using Attempter = std::function<Attempt(const Strings& remedies)>;

Search search_for_cure(const TestInput& input, Strings candidates, const Strings& hinted,
                       const Attempter& attempt);

// The finding for a failed all-reduce, with the cure as its first fix.
report::Finding failure_finding(const TestInput& input, const std::string& subject, const Attempt& failed,
                                const Search& search, std::size_t ranks);

}  // namespace gpuready::selftest
