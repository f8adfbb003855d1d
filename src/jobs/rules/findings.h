#pragma once

#include "catalog/cause_ids.h"
#include "jobs/job.h"
#include "jobs/jobs.h"

namespace gpuready::jobs {

using report::Severity;

// What a rule has found, before it is weighed.
struct Problem {
  report::CauseId cause;
  Severity severity = Severity::error;
  std::string summary;
  Strings evidence;
  std::string fix;
  // The values that the rule relied on. Their tags show whether it assumed something.
  Value basis;
  report::FixValues values;
};

// What a finding is about.
struct Subject {
  std::string name;
  Location location;
  bool is_conditional = false;
};

class Findings {
public:
  explicit Findings(report::Report& report) : m_report(report) {}

  // Doubt costs one step: an error becomes a warning, and a warning is only listed as not checked. There is
  // doubt if the command may not run, or if the problem rests on a default that the submitter may replace.
  void add(const Subject& subject, Problem problem);
  // `reason` starts in lower case, and follows the location.
  void skip(const report::CauseId& cause, const Location& location, const std::string& reason);

private:
  report::Report& m_report;
};

// The GPUs of each node, where no directive gives them.
struct NodeGpus {
  Count count;
  std::string name;
  std::optional<int> capability;  // of the oldest
  // If false, they are this machine's, which say nothing about a scheduler's nodes.
  bool is_named = false;
};

struct RuleInput {
  const Job& job;
  const Knowledge& knowledge;
  const NodeGpus& target;

  bool is_batch() const { return job.allocation.scheduler != Scheduler::none && !job.allocation.is_live; }
  bool target_applies() const { return target.is_named || !is_batch(); }
  std::string describe_allocation() const;
};

// A mistake in a command line or a directive, in the words of the program `name`.
Problem option_problem(const OptionProblem& problem, const std::string& name);
// A value that data/jobs/ does not list for the setting or argument `name`.
std::optional<Problem> check_choice(const std::string& name, const Value& value, const std::string& evidence,
                                    const Knowledge& knowledge);
// Why a value is empty, if it came from a variable.
std::optional<std::string> why_empty(const Value& value);
// The use of a variable of the wrong scheduler, or of one that Slurm does not have. `user` is what uses it.
std::optional<Problem> check_scheduler_variable(const std::string& name, const std::string& user,
                                                const RuleInput& input);

void check_directives(const RuleInput& input, Findings& findings);
void check_shell(const RuleInput& input, Findings& findings);
void check_resource_lists(const RuleInput& input, Findings& findings);
void check_variables(const RuleInput& input, Findings& findings);
void check_steps(const RuleInput& input, Findings& findings);
// All rules.
void check_job(const RuleInput& input, Findings& findings);

}  // namespace gpuready::jobs
