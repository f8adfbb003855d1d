// The lines of srun, mpirun and other wrappers.
#include "jobs/rules/findings.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// The command after srun or a wrapper is a program's name. No shell looks at it.
std::optional<Problem> check_wrapped_command(const Step& step, const Knowledge& knowledge) {
  const Values command = mapped(step.options.rest, without_tags);
  const bool needs_command = step.role == Role::srun || step.name.ends_with(" exec") ||
                             (step.role == Role::mpirun && step.options.has("np"));
  if (command.empty() && needs_command && step.options.is_complete && step.options.problems.empty() &&
      !step.options.has("version") && !step.options.has("help") && !step.options.has("test-only") &&
      !step.options.has("usage") && !step.options.has("multi-prog")) {
    return Problem{cause::script_error,
                   Severity::warning,
                   tr("{starter} is given no command to run.", step.name),
                   {},
                   tr("If the command is on a later line, end each line before it with a backslash, and put "
                      "no comment between them.")};
  }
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

// Only a warning, since a site may give a job whole cores or whole nodes.
std::optional<Problem> check_step_cpus(const Step& step, const RuleInput& input) {
  const Options& directives = input.job.directives.options;
  const Count each = count_of(directives.find("cpus-per-task"));
  const Count allocated = input.job.allocation.tasks * each;
  const Count wanted =
      step.placement.tasks *
      (step.options.has("cpus-per-task") ? count_of(step.options.find("cpus-per-task")) : Number{1});
  if (!allocated || !exceeds(wanted, allocated->value) || input.job.allocation.has_whole_nodes ||
      step.options.has("overcommit")) {
    return std::nullopt;
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("srun asks for {cpus} CPUs in all, and the job has only {allocated}.", wanted->value,
                    allocated->value),
                 {input.describe_allocation(), directives.find("cpus-per-task")->text()},
                 tr("Ask for more in the directives, or for less on this line."),
                 wanted->tags + allocated->tags};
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
  const Count stated = requested_gpus_per_node(step.options);
  const Count gpus = stated ? stated : step.placement.gpus_per_node;
  if (allocation.gpus_per_node && exceeds(gpus, allocation.gpus_per_node->value) &&
      !input.job.allocation.has_whole_nodes) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("srun asks for {gpus} GPUs on each node, and the job has only {allocated}.",
                      gpus->value, allocation.gpus_per_node->value),
                   {input.describe_allocation()},
                   fix,
                   gpus->tags + allocation.gpus_per_node->tags};
  }
  return check_step_cpus(step, input);
}

std::optional<Problem> check_mpi_size(const Step& step, const RuleInput& input) {
  const Allocation& allocation = input.job.allocation;
  const Placement& placement = step.placement;
  if (step.role != Role::mpirun) {
    return std::nullopt;
  }
  if (allocation.nodes && exceeds(placement.nodes, allocation.nodes->value)) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("With these counts {starter} needs {nodes} nodes, and the job has only {allocated}.",
                      step.name, placement.nodes->value, allocation.nodes->value),
                   {step.options.find("np")->text(), input.describe_allocation()},
                   tr("Make the number of processes equal to the nodes times the processes of each node."),
                   placement.nodes->tags + allocation.nodes->tags};
  }
  // Only Open MPI has -x and --map-by, and only it refuses to exceed the scheduler's slots.
  const bool has_own_slots = any(Strings{"host", "hostfile", "oversubscribe"},
                                 [&](const std::string& name) { return step.options.has(name); });
  const Option* mapping = step.options.find("map-by");
  const bool is_open_mpi = step.options.has("x") || step.options.has("mca") || mapping != nullptr;
  if (!is_open_mpi || has_own_slots || !step.options.is_complete || !allocation.tasks ||
      !exceeds(placement.tasks, allocation.tasks->value) ||
      (mapping != nullptr && contains(lower(mapping->value), "oversubscribe"))) {
    return std::nullopt;
  }
  return Problem{
      cause::launch_mismatch,
      Severity::warning,
      tr("Open MPI refuses to start {tasks} processes in a job whose number of tasks is {allocated}.",
         placement.tasks->value, allocation.tasks->value),
      {input.describe_allocation()},
      tr("Ask for more in the directives, or for less on this line."),
      placement.tasks->tags + allocation.tasks->tags};
}

// The tasks of srun get all variables, unless --export lists some. Those of Open MPI get the ones that -x
// names.
std::optional<Problem> check_passed_variables(const Step& step, const RuleInput& input) {
  const Options& options = step.options;
  const Job& job = input.job;
  // srun repeats the job's --export, unless the script changes the variable that holds it.
  const bool inherits_list =
      !options.has("export") && options.is_complete && !contains(job.text, "_EXPORT_ENV");
  const Option* list = (inherits_list ? job.directives.options : options).find("export");
  if (step.role == Role::srun && list != nullptr && known(list->value) &&
      !contains(lower(list->value), "all") && !job.log.exported_names.empty() &&
      !options.has("container-image")) {
    return Problem{
        cause::script_error,
        Severity::warning,
        tr("Without ALL in --export, the tasks lose the other variables of the script, and PATH too."),
        {},
        tr("Give srun a list that starts with ALL, as in --export=ALL,NAME=value.")};
  }
  const bool passes_address =
      any(options.given, [](const Option& option) { return option.value.starts_with("MASTER_ADDR"); });
  const bool starts_script = any(job.launches, [&](const Launch& launch) {
    return launch.role == Role::python && launch.location == step.location &&
           !has_mark(join(launch.options.rest, ""), Mark::host);
  });
  if (step.role == Role::mpirun && options.has("x") && options.is_complete && !passes_address &&
      starts_script && job.log.exported_names.contains("MASTER_ADDR") && exceeds(step.placement.nodes, 1) &&
      job.allocation.scheduler != Scheduler::slurm) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   tr("Open MPI may not pass MASTER_ADDR to the other nodes, since no -x names it."),
                   {},
                   tr("Add -x MASTER_ADDR -x MASTER_PORT.")};
  }
  return std::nullopt;
}

}  // namespace

void check_steps(const RuleInput& input, Findings& findings) {
  const Scheduler scheduler = input.job.allocation.scheduler;
  for (const Step& step : input.job.steps) {
    const Subject subject{step.name, step.location, step.is_conditional};
    for (const OptionProblem& problem : step.options.problems) {
      findings.add(subject, option_problem(problem, step.name));
    }
    for (const auto& problem : {check_wrapped_command(step, input.knowledge), check_step_size(step, input),
                                check_mpi_size(step, input), check_passed_variables(step, input)}) {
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
