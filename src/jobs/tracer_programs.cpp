// Follows srun, shells, containers and other wrappers to the programs that they start.
#include "jobs/tracer_walk.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

constexpr int k_long_sleep = 600;
// In the units of ShellLog::work_left.
constexpr int k_work_of_options = 400;

bool prints_gpu_count(const Options& python, const State& state) {
  const Variable* choice = find_mapped(state.variables, "CUDA_VISIBLE_DEVICES");
  return python.has("c") && (choice == nullptr || !choice->origin) &&
         replace_all(without_tags(join(python.rest, "")), " ", "") ==
             "importtorch;print(torch.cuda.device_count())";
}

Value unknown_output(const State& state, Mark in_task) {
  return marked(state.is_task ? in_task : Mark::unknown);
}

}  // namespace

// `invocation` holds only the arguments.
void Tracer::run_program(const Program& program, const std::string& name, const Invocation& invocation,
                         State& state, Value& output) {
  m_job.log.work_left -= k_work_of_options;
  const Options options = parse_options(invocation.words, invocation.location, program, m_knowledge);
  switch (program.role) {
    case Role::torchrun:
    case Role::accelerate:
    case Role::deepspeed:
      add_launch(program.role, name, options, invocation, state);
      break;
    case Role::python:
      if (const Count gpus = prints_gpu_count(options, state) ? count_own_gpus() : std::nullopt) {
        output += gpus->text() + "\n";
        return;
      }
      run_python(options, invocation, state, output);
      break;
    case Role::shell:
      run_shell(options, invocation, state, output);
      return;
    case Role::submit:
      submit(options, invocation, state);
      break;
    case Role::remote_shell:
      run_remote(program, name, options, invocation, state, output);
      return;
    case Role::remote:
    case Role::other:
      m_job.has_remote_commands = true;
      run_unknown(invocation, state);
      break;
    default:
      run_wrapped(program, {program.role, name, invocation.location, invocation.is_conditional, options},
                  invocation, state, output);
      return;
  }
  // As in python -c 'import socket; s = socket.socket(); s.bind(("", 0)); ...'.
  const bool draws_number = program.role == Role::python && options.has("c") &&
                            matches_any({"*.bind(*", "*randint*"}, join(options.rest, " "));
  output += unknown_output(state, draws_number ? Mark::random : Mark::per_task);
}

void Tracer::run_wrapped(const Program& program, Step step, const Invocation& invocation, const State& outer,
                         Value& output) {
  const Override context(m_context, m_context);
  const Options& options = step.options;
  State state = outer;
  Values command = words_after(options.rest, program.operands);
  if (program.role == Role::srun || program.role == Role::mpirun) {
    enter_tasks(step, invocation, state);
  } else if (program.role == Role::container) {
    enter_container(program, step, state);
  } else if (program.role == Role::project_runner && !m_context.activation) {
    m_context.activation = {Activation::Kind::project, ".venv", m_files.find_folder(".venv", state.folder),
                            step.location};
  } else if (program.role == Role::conda_runner && (options.has("prefix") || options.has("name"))) {
    activate_conda(options.find(options.has("prefix") ? "prefix" : "name")->value, step.location, state);
  }
  for (const Option& option : options.given) {
    const bool sets_variables = program.role == Role::mpirun
                                    ? option.name == "x" || option.name.ends_with("env")
                                    : option.name == "env" || option.name == "export";
    // A comma may start the next variable, or belong to a list.
    const std::size_t assignments = sets_variables ? split(option.value, '=').size() - 1 : 0;
    if (assignments > 1 || (assignments == 1 && !set_variable(option.value, state, step.location))) {
      state.has_unread_settings = true;
    }
  }
  while (program.role == Role::env && !command.empty() &&
         (has_mark(command.front(), Mark::dropped) || set_variable(command.front(), state, step.location))) {
    command.erase(command.begin());
  }
  step.options.rest = without_dropped(command);
  // An unknown word may hold the command too.
  if (command.empty() && any(options.rest, is_open)) {
    step.options.is_complete = false;
  }
  if (is_recording() && m_job.steps.size() < k_most_launches) {
    m_job.steps.push_back(step);
  }
  // The rules report a leading assignment. The rest is followed as it was meant.
  while (!command.empty() && set_variable(command.front(), state, step.location)) {
    command.erase(command.begin());
  }
  const bool prints_once =
      equals(m_context.placement.tasks, 1) || m_context.placement.starter == Starter::none;
  Value printed;
  run(with_words(invocation, std::move(command)), state, printed);
  output += prints_once ? printed : marked(Mark::unknown);
}

bool Tracer::set_variable(const Value& assignment, State& state, const Location& location) {
  const auto [name, value] = split_once(assignment, "=");
  if (!contains(assignment, "=") || !is_variable_name(name)) {
    return false;
  }
  state.variables[std::string(name)] = {.elements = {Value(value)}, .is_exported = true, .origin = location};
  m_job.log.exported_names.emplace(name);
  return true;
}

void Tracer::enter_tasks(Step& step, const Invocation& invocation, State& state) {
  // srun takes its defaults from variables, which the script may have changed.
  const bool is_unknown =
      m_context.placement.starter != Starter::none || changes_step_defaults(state, m_job.allocation);
  step.placement = step.role == Role::srun ? srun_placement(step.options, m_job.allocation)
                                           : mpirun_placement(step.options, m_job.allocation);
  step.placement.starter_name = step.name;
  m_context.placement = is_unknown ? Placement{.starter = Starter::unknown} : step.placement;
  add_task_variables(state, m_context.placement, m_knowledge);
  if (step.options.has("container-image") || step.options.has("environment") || step.options.has("uenv")) {
    m_context.activation = {Activation::Kind::container, "", std::nullopt, step.location};
  }
  note_work(invocation);
}

void Tracer::enter_container(const Program& program, const Step& step, State& state) {
  const Options& options = step.options;
  m_context.activation = {Activation::Kind::container, "", std::nullopt, step.location};
  // A site's module or variables may supply the driver in another way.
  const bool may_be_configured = m_job.loads_modules || state.has_unread_settings || !options.is_complete ||
                                 any(state.variables, [](const auto& entry) {
                                   return matches_any({"APPTAINER_*", "SINGULARITY_*"}, entry.first);
                                 });
  if (!program.gpu_options.empty() && !may_be_configured &&
      !any(program.gpu_options, [&](const std::string& name) { return options.has(name); })) {
    m_context.container_without_gpus = step.location;
  }
  if (program.clears_variables || options.has("cleanenv") || options.has("containall")) {
    state.variables.clear();
    state.has_unread_settings = true;
  }
  if (program.clears_variables) {
    state.folder = marked(Mark::unknown, "PWD");
  }
}

void Tracer::run_python(const Options& options, const Invocation& invocation, State& state, Value& output) {
  if (options.rest.empty() || options.has("c")) {
    return;
  }
  const std::string module = without_tags(options.rest.front());
  if (const Program* launcher = options.has("m") ? find_program("python " + module) : nullptr) {
    run_program(*launcher, module, with_words(invocation, words_after(options.rest, 1)), state, output);
  } else if (!options.has("m") && contains(module, "/") && !module.ends_with(".py") &&
             matches_any({"torchrun*", "accelerate", "deepspeed"}, file_name(module))) {
    run(with_words(invocation, options.rest), state, output);
  } else if (!options.has("m") || !has(Values{"pip", "venv"}, module)) {
    add_launch(Role::python, "python", {.given = options.given, .rest = options.rest}, invocation, state);
  }
}

void Tracer::run_shell(const Options& options, const Invocation& invocation, const State& state,
                       Value& output) {
  const Values words = without_dropped(options.rest);
  if (options.has("c") && !words.empty()) {
    const Input text{words.front(), {invocation.location, false}};
    run_child(text, words.size() > 1 ? words_after(words, 1) : Values{"bash"}, invocation, state, output);
  } else if (words.empty() && invocation.input) {
    run_child(*invocation.input, {"bash"}, invocation, state, output);
  } else if (const auto file = words.empty() ? std::nullopt : open(words.front(), state)) {
    run_file(*file, words, invocation, state, output);
  } else if (!words.empty() && !run_guessed_file(words, invocation, state, output)) {
    note_unread(invocation.location, shown(words.front()));
    run_unknown(invocation, state);
    output += marked(Mark::unknown);
  }
}

void Tracer::run_file(const ScriptFile& file, Values words, const Invocation& invocation, const State& state,
                      Value& output) {
  if (!file.path.empty()) {
    words.front() = file.path;
  }
  note_windows_lines(file, invocation.location);
  run_child(file.content, words, invocation, state, output);
}

bool Tracer::run_guessed_file(const Values& words, const Invocation& invocation, const State& state,
                              Value& output) {
  const auto file = guess(words.front(), invocation.location, state);
  if (!file || !is_shell_script(*file, file->path)) {
    return false;
  }
  const Override assumptions(m_context.assumptions, file->tags);
  run_file(*file, words, invocation, state, output);
  return true;
}

void Tracer::run_child(const Input& text, const Values& words, const Invocation& invocation,
                       const State& parent, Value& output) {
  const Override own_shell(m_context.placement.has_own_shell, true);
  State state = parent.for_child();
  state.script_name = words.front();
  state.arguments = word_list(words_after(words, 1));
  Shell shell(std::move(state), *this, m_job.log);
  shell.run_script(text, invocation);
  output += shell.output();
}

void Tracer::run_unlisted(const std::string& name, const Invocation& invocation, State& state,
                          Value& output) {
  const Values& words = invocation.words;
  const auto file = contains(words.front(), "/") ? open(words.front(), state) : std::nullopt;
  if (file && is_shell_script(*file, name)) {
    run_file(*file, without_dropped(words), invocation, state, output);
    return;
  }
  if (name.ends_with(".sh") && run_guessed_file(without_dropped(words), invocation, state, output)) {
    return;
  }
  if (name.ends_with(".py") && !contains(words.front(), " ")) {
    add_launch(Role::python, "python", {.rest = words}, invocation, state);
  } else if (is_open(name) && words.size() > 1 && (words[1] == "-m" || words[1] == "-u")) {
    // It is probably $PYTHON, but may hold srun too.
    const Override placement(m_context.placement, Placement{.starter = Starter::unknown});
    run_program(m_knowledge.program.at("python"), "python", with_words(invocation, words_after(words, 1)),
                state, output);
  } else if ((name == "kill" && !has_mark(words.back(), Mark::inherited)) || name == "curl" ||
             (name == "sleep" &&
              (!is_recording() || known_integer(words.back()).value_or(k_long_sleep) >= k_long_sleep))) {
    // A long sleep or a polling loop stands in for `wait`, and a server may be meant to end with the job.
    m_job.abandoned.reset();
  } else if (!has(m_knowledge.helpers, name) && !name.starts_with('-') &&
             !(words.size() > 1 && has(m_knowledge.helpers, name + " " + words[1]))) {
    run_unknown(invocation, state);
  }
  output += unknown_output(state, name == "shuf" ? Mark::random : Mark::per_task);
}

// An unknown program may start a launcher that is among its arguments, anywhere and any number of times.
void Tracer::run_unknown(const Invocation& invocation, const State& outer) {
  note_work(invocation);
  m_job.has_other_programs = true;
  const Values& words = invocation.words;
  const Starter starter = m_context.placement.starter;
  const bool is_task = starter == Starter::srun || starter == Starter::mpirun;
  // It may leave work running over ssh. So may anything in the background, which is not followed either.
  if (starter == Starter::remote || invocation.in_background) {
    m_job.has_remote_commands = true;
  }
  for (std::size_t at = 1; at < words.size(); ++at) {
    const bool is_launcher = words[at] == "torchrun" ||
                             (at + 1 < words.size() && words[at + 1] == "launch") ||
                             (at + 1 < words.size() && words[at + 1] == "-c" && words[at].ends_with("sh")) ||
                             (is_task && matches_any({"python", "python3", "deepspeed"}, words[at])) ||
                             (words[at].starts_with("python") && is_open(words.front()));
    if (is_launcher) {
      const Override context(m_context, m_context);
      // Inside a task, it is a wrapper such as a site's container tool.
      if (!is_task) {
        m_context.placement = {.starter = Starter::unknown};
      }
      m_context.placement.has_own_shell = true;
      m_context.activation = {Activation::Kind::container, "", std::nullopt, invocation.location};
      State state = outer;
      state.has_unread_settings = true;
      Value output;
      run(with_words(invocation, words_after(words, at)), state, output);
      return;
    }
  }
}

}  // namespace gpuready::jobs
