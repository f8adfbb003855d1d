// Shell lines that do not do what they seem to.
#include "jobs/rules/findings.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// Jinja and its kin fill such a script in before any shell reads it.
bool has_template_syntax(const Value& text) {
  return contains(text, "{%") || contains(text, "{{");
}

std::optional<Problem> describe_incident(const Incident& incident, const Job& job) {
  using Kind = Incident::Kind;
  Problem problem{cause::script_error};
  switch (incident.kind) {
    case Kind::syntax_error:
      problem.summary = tr("The shell will stop at a syntax error: {reason}.", incident.text);
      problem.fix = tr("Correct this line or an earlier one. `bash -n` checks a script without running it.");
      break;
    case Kind::unclosed_document:
      problem.severity = Severity::warning;
      problem.summary =
          tr("This here-document never ends, so the rest of the script is its text and does not run.");
      problem.fix = tr("Put its closing word on a line of its own, with no spaces around it.");
      break;
    case Kind::lost_arguments:
      problem.summary =
          tr("The shell takes {option} for a command of its own, so the command above does not get "
             "it, nor anything after it.",
             incident.text);
      problem.fix =
          tr("End each line of the command with a backslash. Put no space, comment or empty line after one.");
      if (!any(job.launches, [&](const Launch& launch) { return launch.is_cut_short; })) {
        problem.severity = Severity::warning;
      }
      break;
    case Kind::escaped_space:
      problem.summary =
          tr("A space follows the backslash at the end of a line, so the command ends there, and gets "
             "that space as an argument.");
      problem.fix = tr("Remove everything after the backslash.");
      problem.severity = Severity::warning;
      break;
    case Kind::spaced_assignment:
      problem.summary = tr("With a space before =, this line does not set {name}.", incident.text);
      problem.fix = tr("Write {name}=value, with no spaces.", incident.text);
      break;
    case Kind::unsplit_list:
      problem.summary =
          tr("The array {name} has one element, which holds all the hosts. Its other elements are empty.",
             incident.text);
      problem.fix =
          tr("Remove the quotes from the list between the parentheses, so that the shell splits it.");
      break;
    case Kind::copy_path:
      problem.severity = Severity::warning;
      problem.summary =
          tr("The scheduler runs a copy of this script from its own folder, so {file} is not beside $0.",
             incident.text);
      problem.fix = tr("Start the path from $SLURM_SUBMIT_DIR, $PBS_O_WORKDIR or $SGE_O_WORKDIR.");
      break;
    case Kind::unread_file:
      return std::nullopt;
  }
  return problem;
}

void check_incidents(const Job& job, Findings& findings) {
  const auto& incidents = job.log.incidents;
  for (const Incident& incident : incidents) {
    const auto problem = describe_incident(incident, job);
    // The lost arguments are the better evidence for a backslash and a space.
    const bool is_explained = incident.kind == Incident::Kind::escaped_space &&
                              &incident != &incidents.back() &&
                              (&incident + 1)->kind == Incident::Kind::lost_arguments;
    if (!problem) {
      findings.skip(cause::script_error, incident.location,
                    tr("{file} could not be followed", incident.text));
    } else if (incident.kind == Incident::Kind::syntax_error && has_template_syntax(job.text)) {
      findings.skip(cause::script_error, incident.location,
                    tr("the script is a template, and no valid shell yet"));
    } else if (!is_explained) {
      findings.add({tr("the shell"), incident.location, incident.is_conditional}, *problem);
    }
  }
  if (job.log.is_exhausted()) {
    for (const report::CauseId id : {cause::script_error, cause::launch_mismatch, cause::config_conflict}) {
      findings.skip(id, job.location, tr("the script does too much to be followed to its end"));
    }
  }
}

void check_unexported_settings(const RuleInput& input, Findings& findings) {
  const ShellLog& log = input.job.log;
  for (const auto& [name, location] : log.assigned_names) {
    if (matches_any(input.knowledge.settings_variables, name) &&
        !matches_any({"*PATH", "*DIR", "*HOME", "*VERSION", "*TEST*"}, name) &&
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

// The command after srun or a wrapper is a program's name. No shell looks at it.
std::optional<Problem> check_wrapped_command(const Step& step, const Knowledge& knowledge) {
  const Values command = mapped(step.options.rest, without_tags);
  if (command.empty() || step.role == Role::container || !step.options.is_complete ||
      any(step.options.problems,
          [](const OptionProblem& each) { return each.kind == OptionProblem::Kind::unknown; })) {
    return std::nullopt;
  }
  const Value& program = command.front();
  const std::string name(split_once(program, "=").first);
  const Value& basis = step.options.rest.front();
  if (contains(program, "=") && is_variable_name(name)) {
    return Problem{
        cause::script_error,
        Severity::error,
        tr("{starter} takes the assignment to {name} for the name of a program, and will not find it.",
           step.name, name),
        {},
        tr("Export {name} on a line before this one, or put `env` before the assignment.", name),
        basis};
  }
  const Value with_subcommand = command.size() > 1 ? program + " " + command[1] : program;
  if (has(knowledge.shell_only_commands, program) || has(knowledge.shell_only_commands, with_subcommand)) {
    return Problem{
        cause::script_error,
        Severity::error,
        tr("`{command}` works only inside a shell, so {starter} cannot start it.", program, step.name),
        {},
        tr("Put it on its own line before this one. The tasks inherit its variables."),
        basis};
  }
  if (command.size() == 1 && words(program).size() > 1 &&
      (contains(program, " -") || contains(program, ".py"))) {
    return Problem{
        cause::script_error,
        Severity::error,
        tr("The quotes make the whole command one word, which {starter} takes for the name of a program.",
           step.name),
        {},
        tr("Put `bash -c` before the quoted command."),
        basis};
  }
  return std::nullopt;
}

std::optional<Problem> check_step_size(const Step& step, const RuleInput& input) {
  const Allocation& allocation = input.job.allocation;
  if (step.role != Role::srun || allocation.scheduler != Scheduler::slurm || step.options.has("jobid")) {
    return std::nullopt;
  }
  const std::string fix = tr("Ask for more in the directives, or for less on this line.");
  const Count nodes = count_of(step.options.find("nodes"));
  if (allocation.nodes && exceeds(nodes, allocation.nodes->value)) {
    // With the job's number of tasks, srun gives up the nodes that would have none.
    const Options& directives = input.job.directives.options;
    const bool inherits_tasks =
        !step.options.has("ntasks") && (directives.has("ntasks") || directives.has("ntasks-per-node"));
    return Problem{cause::launch_mismatch,
                   inherits_tasks ? Severity::warning : Severity::error,
                   tr("srun asks for {nodes} nodes, and the job has only {allocated}.", nodes->value,
                      allocation.nodes->value),
                   {input.describe_allocation()},
                   fix,
                   nodes->tags + allocation.nodes->tags};
  }
  const Count gpus = requested_gpus_per_node(step.options);
  if (allocation.gpus_per_node && exceeds(gpus, allocation.gpus_per_node->value) &&
      !input.job.directives.options.has("exclusive")) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("srun asks for {gpus} GPUs on each node, and the job has only {allocated}.",
                      gpus->value, allocation.gpus_per_node->value),
                   {input.describe_allocation()},
                   fix,
                   gpus->tags + allocation.gpus_per_node->tags};
  }
  return std::nullopt;
}

}  // namespace

void check_shell(const RuleInput& input, Findings& findings) {
  check_incidents(input.job, findings);
  check_unexported_settings(input, findings);
  if (input.job.abandoned && input.is_batch() && !input.job.log.is_exhausted()) {
    findings.add({"&", *input.job.abandoned}, {cause::script_error,
                                               Severity::error,
                                               tr("This command runs in the background, and nothing waits "
                                                  "for it. The job ends with the script, and "
                                                  "the scheduler then stops the command."),
                                               {},
                                               tr("Remove the &, or add a line with `wait` at the end.")});
  }
}

void check_steps(const RuleInput& input, Findings& findings) {
  const Scheduler scheduler = input.job.allocation.scheduler;
  for (const Step& step : input.job.steps) {
    const Subject subject{step.name, step.location, step.is_conditional};
    for (const OptionProblem& problem : step.options.problems) {
      findings.add(subject, option_problem(problem, step.name));
    }
    for (const auto& problem : {check_wrapped_command(step, input.knowledge), check_step_size(step, input)}) {
      if (problem) {
        findings.add(subject, *problem);
      }
    }
    if (step.role == Role::srun && scheduler != Scheduler::slurm && scheduler != Scheduler::none) {
      findings.add(subject,
                   {cause::launch_mismatch,
                    Severity::warning,
                    tr("srun belongs to Slurm, and this script's directives are for another scheduler."),
                    {},
                    tr("Start the tasks with mpirun.")});
    }
  }
}

}  // namespace gpuready::jobs
