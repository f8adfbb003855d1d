// Variables that are used and not set, or set and not passed on.
#include "jobs/rules/findings.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

// Each is compared with all assigned names.
constexpr std::size_t k_most_compared_names = 200;

void check_unexported_settings(const RuleInput& input, Findings& findings) {
  const ShellLog& log = input.job.log;
  for (const auto& [name, location] : log.assigned_names) {
    if (matches_any(input.knowledge.settings_variables, name) &&
        !matches_any({"*PATH", "*DIR", "NCCL_HOME", "*VERSION", "*TEST*"}, name) &&
        !log.exported_names.contains(name) && !log.read_names.contains(name) && !input.job.launches.empty() &&
        !log.is_exhausted()) {
      findings.add({name, location},
                   {cause::script_error,
                    Severity::warning,
                    tr("{name} is set without `export`, so the programs of this job do not get it.", name),
                    {},
                    tr("Write `export` before {name}= on this line.", name)});
    }
  }
}

// Scripts have many similar names, such as TP_SIZE and PP_SIZE, or OUT_DIR=$OUTDIR.
bool is_slip(const std::string& name, const std::string& meant, const ShellLog& log) {
  if (meant == "PATH" || log.assigned_names.at(meant) == log.missing_names.at(name)) {
    return false;
  }
  const bool is_unused = !log.read_names.contains(meant) && !log.exported_names.contains(meant);
  const bool is_swap = std::is_permutation(name.begin(), name.end(), meant.begin(), meant.end());
  return is_unused || is_swap || (name.size() != meant.size() && edit_distance(name, meant) == 1);
}

// A variable that nothing has set is normally the submitter's business. These are not.
std::optional<Problem> check_missing_name(const std::string& name, const Location& use,
                                          const Strings& assigned, const RuleInput& input) {
  if (const Location* later = find_mapped(input.job.log.assigned_names, name)) {
    // As in PATH=$PATH:/more, or a line that prints a value before it is replaced.
    const bool is_replaced =
        later->file != use.file || later->line <= use.line || input.job.log.exported_names.contains(name);
    const bool is_used = any(input.job.launches, [&](const Launch& launch) {
      return contains(join(launch.options.rest, ""), marked(Mark::inherited, name));
    });
    if (is_replaced || !is_used) {
      return std::nullopt;
    }
    return Problem{cause::script_error,
                   Severity::warning,
                   tr("This line uses ${name}, which the script sets only later.", name),
                   {tr("it is set at {place}", short_place(*later))},
                   tr("Set {name} before it is used.", name)};
  }
  if (auto problem = check_scheduler_variable(name, tr("This line"), input)) {
    // The line may only print it.
    problem->severity = Severity::warning;
    return problem;
  }
  const bool is_from_outside = name.starts_with("SLURM") || has(input.knowledge.login_variables, name);
  const auto meant = name.size() > 3 && !is_from_outside ? corrected_name(name, assigned) : std::nullopt;
  const auto letters = [](const std::string& text) {
    std::string result = text;
    std::erase_if(result, is_digit);
    return result;
  };
  // NAME_1 is no slip for NAME_2.
  if (!meant || letters(*meant) == letters(name) || !is_slip(name, *meant, input.job.log)) {
    return std::nullopt;
  }
  return Problem{cause::script_error,
                 Severity::warning,
                 tr("This line uses ${name}, which the script does not set. It sets ${other}.", name, *meant),
                 {tr("it is set at {place}", short_place(input.job.log.assigned_names.at(*meant)))},
                 tr("Use the same name in both places.")};
}

// The rules for a launcher's options know better what the variable is for.
bool is_in_launcher_option(const std::string& name, const Job& job) {
  return any(job.launches, [&](const Launch& launch) {
    return any(launch.options.given,
               [&](const Option& option) { return label_of(option.value, Mark::inherited) == name; });
  });
}

}  // namespace

std::optional<Problem> check_scheduler_variable(const std::string& name, const std::string& user,
                                                const RuleInput& input) {
  const Scheduler scheduler = input.is_batch() ? input.job.allocation.scheduler : Scheduler::none;
  std::string_view suffix = name;
  const Strings& slurm_names = input.knowledge.slurm.variables;
  const bool is_slurm = consume_prefix(suffix, "SLURM_");
  const bool is_unlisted = is_slurm && scheduler == Scheduler::slurm && !matches_any(slurm_names, suffix);
  // Plug-ins and sites set variables of their own, so only a likely misspelling counts.
  if (const auto meant = is_unlisted ? corrected_name(suffix, slurm_names) : std::nullopt) {
    return Problem{cause::script_error,
                   Severity::error,
                   tr("{option} uses ${name}, and Slurm sets no such variable.", user, name),
                   {},
                   tr("Write ${name}, if that is what you meant.", "SLURM_" + *meant)};
  }
  const bool is_pbs = name.starts_with("PBS_");
  if (const auto meant = is_pbs && scheduler == Scheduler::pbs
                             ? corrected_name(name, {"PBS_O_WORKDIR", "PBS_NODEFILE", "PBS_JOBID"})
                             : std::nullopt) {
    return Problem{cause::script_error,
                   Severity::warning,
                   tr("{option} uses ${name}, and PBS sets no such variable.", user, name),
                   {},
                   tr("Write ${name}, if that is what you meant.", *meant)};
  }
  const bool is_foreign = (is_slurm && scheduler != Scheduler::slurm) ||
                          (is_pbs && scheduler != Scheduler::pbs) ||
                          (name.starts_with("SGE_") && scheduler != Scheduler::grid_engine);
  if (scheduler == Scheduler::none || !is_foreign) {
    return std::nullopt;
  }
  return Problem{cause::script_error,
                 Severity::warning,
                 tr("{option} uses ${name}, which belongs to another scheduler.", user, name),
                 {},
                 tr("Use a variable that this job's scheduler or launcher sets.")};
}

void check_variables(const RuleInput& input, Findings& findings) {
  const ShellLog& log = input.job.log;
  if (log.is_exhausted()) {
    return;
  }
  check_unexported_settings(input, findings);
  Strings assigned;
  for (const auto& [name, location] : log.assigned_names) {
    if (assigned.size() < k_most_compared_names) {
      assigned.push_back(name);
    }
  }
  std::size_t compared = 0;
  for (const auto& [name, location] : log.missing_names) {
    if (log.optional_names.contains(name) || ++compared > k_most_compared_names ||
        is_in_launcher_option(name, input.job)) {
      continue;
    }
    if (auto problem = check_missing_name(name, location, assigned, input)) {
      findings.add({name, location}, std::move(*problem));
    }
  }
}

}  // namespace gpuready::jobs
