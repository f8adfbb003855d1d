// Mistakes in the launcher's own command line.
#include "jobs/rules/launch_rules.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

std::optional<Problem> check_script_word(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Options& options = launch.options;
  if (!options.is_complete || options.has("help") || !options.problems.empty()) {
    return std::nullopt;
  }
  const Value script = without_tags(launch.script());
  if (options.rest.empty()) {
    return Problem{
        cause::script_error,
        Severity::error,
        tr("{launcher} is given no script to run.", launch.name),
        {},
        tr("Put the script after the options. After `bash -c`, put the whole command in quotes."),
        join(mapped(options.given, [](const Option& option) { return tags_of(option.value); }), "") +
            launch.word_tags};
  }
  if (matches_any({"python", "python3", "python3.*"}, file_name(script)) && !options.has("no_python")) {
    return Problem{cause::script_error,
                   Severity::error,
                   tr("{launcher} starts Python by itself, and takes `{word}` for the name of the script.",
                      launch.name, script),
                   {},
                   tr("Remove `{word}`.", script),
                   launch.script()};
  }
  if (const std::string name(split_once(script, "=").first);
      contains(script, "=") && is_variable_name(name)) {
    return Problem{
        cause::script_error,
        Severity::error,
        tr("{launcher} takes the assignment to {name} for the name of the script.", launch.name, name),
        {},
        tr("Move the assignment before {launcher}, or add the dashes if it is an option.", launch.name),
        launch.script()};
  }
  // These names belong to one launcher, so a training script rarely has them.
  for (const char* name :
       {"nproc_per_node", "rdzv_endpoint", "rdzv_backend", "num_processes", "num_machines"}) {
    const Option* late = launch.arguments.find(name);
    const bool is_own = (launch.role == Role::accelerate) == std::string_view(name).starts_with("num_");
    if (late != nullptr && is_own && launch.role != Role::deepspeed && !options.has(name) &&
        options.given.size() < 3 && !launch.code_mentions({name, replace_all(name, "_", "-")})) {
      return Problem{
          cause::script_error,
          Severity::warning,
          tr("{option} comes after the script's name, so it goes to the script and not to {launcher}.",
             late->typed, launch.name),
          {},
          tr("Move it before the script's name.")};
    }
  }
  return std::nullopt;
}

std::optional<Problem> check_option_pairs(const LaunchInput& input) {
  const Launch& launch = input.launch;
  Strings pair;
  if (launch.role == Role::accelerate) {
    pair = filtered(input.knowledge.accelerate.exclusive_options,
                    [&](const std::string& name) { return launch.options.has(name); });
  } else if (launch.role == Role::deepspeed) {
    for (const Strings& names : {Strings{"num_gpus", "num_nodes"}, Strings{"include", "exclude"}}) {
      if (const auto* name = first(names, [&](const std::string& each) {
            const Option* option = launch.options.find(each);
            return option != nullptr && is_empty(option->value) == false && known(option->value) != "-1";
          })) {
        pair.push_back(*name);
      }
    }
  }
  if (pair.size() > 1) {
    return Problem{
        cause::launch_mismatch,
        Severity::error,
        tr("{launcher} refuses --{option} together with --{other}.", launch.name, pair[0], pair[1]),
        {},
        tr("Remove one of them.")};
  }
  const Option* backend = launch.options.find("rdzv_backend");
  if (auto problem = backend != nullptr
                         ? check_choice(backend->name, backend->value, backend->text(), input.knowledge)
                         : std::nullopt) {
    problem->cause = cause::launch_mismatch;
    return problem;
  }
  if (const Count total = count_of(launch.options.find("num_processes"));
      launch.options.has("multi_gpu") && equals(total, 1)) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("accelerate refuses --multi_gpu with only one process."),
                   {input.topology.processes.evidence},
                   tr("Remove --multi_gpu, or start more processes."),
                   total->tags};
  }
  return std::nullopt;
}

// A variable that nothing in the script has set is normally the submitter's business. These are not.
std::optional<Problem> check_inherited(const Option& option, const std::string& name,
                                       const LaunchInput& input) {
  const ShellLog& log = input.job.log;
  Problem problem{
      cause::script_error, Severity::warning,
      tr("{option} uses ${name}, which the script has not set at this point.", option.typed, name)};
  const bool is_slurm = name.starts_with("SLURM_");
  if (const Location* later = find_mapped(log.assigned_names, name)) {
    // NAME=$NAME documents an input.
    if (input.launch.state.variables.contains(name) && is_open(input.launch.state.value_of(name))) {
      return std::nullopt;
    }
    problem.evidence = {tr("it is set only later, or in another shell, at {place}", short_place(*later))};
    problem.fix = tr("Set {name} before it is used.", name);
  } else if (auto wrong = check_scheduler_variable(name, option.typed, input)) {
    return wrong;
  } else if (const auto meant = corrected_name(
                 name, mapped(log.assigned_names, [](const auto& entry) { return entry.first; }));
             meant && !is_slurm && name.size() > 3 && input.launch.state.variables.contains(*meant)) {
    problem.fix = tr("Write ${name}, if that is what you meant.", *meant);
  } else if (input.is_batch() &&
             has(Strings{"master_addr", "rdzv_endpoint", "main_process_ip"}, option.name) &&
             label_of(split_once(option.value, ":").first, Mark::inherited) == name &&
             matches_any({"master*", "main*", "head*", "first*", "rdzv*"}, lower(name))) {
    problem.fix = tr("Set {name} to the job's first node, which is known only once the job runs.", name);
  } else {
    return std::nullopt;
  }
  return problem;
}

bool has_relative_script(const Launch& launch) {
  const auto script = known(launch.script());
  return script && script->ends_with(".py") && !script->starts_with('/');
}

std::optional<Problem> check_home_folder(const LaunchInput& input, const std::string& script) {
  const Launch& launch = input.launch;
  const bool is_at_home =
      launch.code && launch.code->path == normal_path(join_path(launch.state.value_of("HOME"), script));
  // The first such launch has the finding.
  const Launch* earliest = first(input.job.launches, [&](const Launch& each) {
    return has_mark(each.state.folder, Mark::home_folder) && has_relative_script(each);
  });
  if (earliest != &launch || is_at_home || launch.activation.kind == Activation::Kind::container) {
    return std::nullopt;
  }
  Problem problem{cause::script_error, Severity::warning};
  if (launch.placement.starter == Placement::Starter::remote) {
    problem.summary =
        tr("The remote command starts in your home folder, and looks for {file} there.", script);
    problem.fix =
        tr("Let the remote command change to the job's folder first, as in `ssh $node \"cd $PWD; ...\"`.");
  } else if (input.job.allocation.scheduler != Scheduler::pbs) {
    problem.summary = tr("The job starts in your home folder, and looks for {file} there.", script);
    problem.fix = tr("Add the directive `#$ -cwd`.");
  } else if (any(input.knowledge.submit_folder_signs,
                 [&](const std::string& sign) { return contains(input.job.text, sign); })) {
    return std::nullopt;
  } else {
    problem.summary =
        tr("At most sites, PBS starts the job in your home folder, and looks for {file} there.", script);
    problem.fix = tr("Add `cd \"$PBS_O_WORKDIR\"` after the directives. That is right at every site.");
  }
  return problem;
}

}  // namespace

std::optional<Problem> check_launcher_line(const LaunchInput& input) {
  const Launch& launch = input.launch;
  if (launch.role == Role::python) {
    return std::nullopt;
  }
  const auto& problems = launch.options.problems;
  if (!problems.empty()) {
    const auto* certain =
        first(problems, [](const OptionProblem& each) { return each.kind != OptionProblem::Kind::unknown; });
    return option_problem(certain != nullptr ? *certain : problems.front(), launch.name);
  }
  auto problem = check_script_word(input);
  return problem ? problem : check_option_pairs(input);
}

std::optional<Problem> check_launcher_variables(const LaunchInput& input) {
  for (const Option& option : input.launch.options.given) {
    const auto name = label_of(option.value, Mark::inherited);
    if (auto problem =
            name && is_variable_name(*name) ? check_inherited(option, *name, input) : std::nullopt) {
      return problem;
    }
  }
  return std::nullopt;
}

std::optional<Problem> check_script_words(const LaunchInput& input) {
  const Launch& launch = input.launch;
  if ((launch.options.has("m") || launch.options.has("module")) &&
      without_tags(launch.script()).ends_with(".py")) {
    return Problem{cause::script_error,
                   Severity::error,
                   tr("-m takes the name of a module, and not that of a file."),
                   {},
                   tr("Remove -m, or write the name with dots and without .py."),
                   launch.script()};
  }
  if (launch.role == Role::python && without_tags(launch.script()) == "torchrun") {
    return Problem{cause::script_error,
                   Severity::error,
                   tr("torchrun is a command of its own, and Python will not find it."),
                   {},
                   tr("Start the line with torchrun."),
                   launch.script()};
  }
  for (const Value& word : launch.options.rest) {
    if (has(Values{"echo", "srun"}, word) && !launch.options.has("no_python") &&
        &word != &launch.options.rest.front() && !(&word - 1)->starts_with("--launcher")) {
      return Problem{cause::script_error,
                     Severity::warning,
                     tr("The command `{command}` has become an argument of the script.", word),
                     {},
                     tr("Remove the backslash from the last line of the script's command.")};
    }
    const std::string_view literal = split_once(word, "$").second;
    if (const std::string name(literal.starts_with('{') ? text_between(literal, "{", "}") : literal);
        input.job.log.assigned_names.contains(name) && lower(name) != name) {
      return Problem{cause::script_error,
                     Severity::warning,
                     tr("The script gets the text ${name}, and not the variable's value.", name),
                     {},
                     tr("Use double quotes around it, and no backslash before the $."),
                     word};
    }
    if (matches_any({"\u2013*", "\u2014*", "\u201c*", "*=\u201c*"}, word)) {
      return Problem{
          cause::script_error,
          Severity::warning,
          tr("An argument has a typographic dash or quote, which programs take for ordinary text."),
          {},
          tr("Type it again with plain hyphens and quotes."),
          word};
    }
    if (const auto name = label_of(word, Mark::unexported)) {
      return Problem{cause::script_error,
                     Severity::warning,
                     tr("The script's arguments use ${name}, which is empty here.", *name),
                     {*why_empty(word)},
                     tr("Write `export` before {name}= where it is set.", *name),
                     word};
    }
  }
  return std::nullopt;
}

std::optional<Problem> check_paths(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const auto script = known(launch.script());
  const bool is_relative = has_relative_script(launch);
  if (auto problem = is_relative ? check_home_folder(input, *script) : std::nullopt) {
    return problem;
  }
  if (has_mark(launch.script(), Mark::script_copy) ||
      (is_relative && has_mark(launch.state.folder, Mark::script_copy))) {
    return Problem{
        cause::script_error,
        Severity::warning,
        tr("The scheduler runs a copy of this script from its own folder, so {file} is not beside $0.",
           shown(file_name(launch.script()))),
        {},
        tr("Start the path from $SLURM_SUBMIT_DIR, $PBS_O_WORKDIR or $SGE_O_WORKDIR."),
        launch.script() + (is_relative ? launch.state.folder : "")};
  }
  for (const FileReference& file : launch.unread_files) {
    if (file.similar && launch.activation.kind != Activation::Kind::container) {
      return Problem{cause::script_error,
                     Severity::warning,
                     tr("{file} was not found.", shown(file.path)),
                     {tr("its folder has {file}", *file.similar)},
                     tr("Correct the name."),
                     file.path};
    }
  }
  // If the script is found, the files that are named beside it should be too, unless a program writes them
  // first.
  const bool has_right_folder =
      is_relative && launch.code && !input.job.has_other_programs && &launch == &input.job.launches.front();
  for (const FileReference& file : launch.unread_files) {
    const std::string path = known(file.path).value_or("/");
    if (has_right_folder && file.is_missing && !path.empty() && !path.starts_with('/') &&
        !is_placeholder(path) && !contains(input.job.text, "cp ") && input.is_batch()) {
      return Problem{cause::script_error,     Severity::warning, tr("{file} was not found.", path), {},
                     tr("Correct the name."), file.path};
    }
  }
  const bool is_gpu_work = launch.role != Role::python || launch.placement.gpus_per_node;
  if (launch.container_without_gpus && is_gpu_work && input.topology.uses_gpus) {
    return Problem{
        cause::launch_mismatch,
        Severity::warning,
        tr("The container is started without --nv, so it has no GPU unless the site adds that option."),
        {},
        tr("Add --nv before the image's name.")};
  }
  return std::nullopt;
}

}  // namespace gpuready::jobs
