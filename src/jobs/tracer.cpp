#include "jobs/tracer.h"

#include "jobs/activation.h"
#include "jobs/evaluator/text_tools.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;
using Status = Outcome::Status;

constexpr std::size_t k_most_launches = 200;
constexpr std::size_t k_most_jobs = 20;
constexpr int k_deepest_command = 40;
constexpr int k_long_sleep = 600;
// The work of reading a file or a table of options, in the units of ShellLog::work_left.
constexpr int k_work_of_program = 100;

// What the commands around the current one have decided.
struct Context {
  Placement placement;
  std::optional<Activation> activation;
  std::optional<Location> container_without_gpus;
};

Values words_after(const Values& words, std::size_t count) {
  return {words.begin() + static_cast<std::ptrdiff_t>(std::min(count, words.size())), words.end()};
}

Invocation with_words(Invocation invocation, Values words) {
  invocation.words = std::move(words);
  return invocation;
}

bool is_shell_script(const ScriptFile& file, const std::string& name) {
  const std::string_view first_line = split_once(file.content.text, "\n").first;
  if (!first_line.starts_with("#!")) {
    return name.ends_with(".sh");
  }
  return matches_any({"*/bash*", "*/sh", "*/sh *", "*/dash*", "* bash*", "* sh", "*zsh*", "*ksh*"},
                     trim(first_line));
}

class Tracer final : public World {
public:
  Tracer(const TraceInput& input, JobFiles files, std::vector<Job>& jobs)
      : m_input(input), m_knowledge(input.knowledge), m_files(std::move(files)), m_jobs(jobs) {}

  void trace_script(const ScriptFile& script, std::string bytes, const VariableTable& variables,
                    const std::optional<Options>& submit_options, const Invocation& caller) {
    const std::size_t index = reserve_job();
    const Input& content = script.content;
    m_job = {content.source.start, std::move(bytes), content.text,
             read_directives(content.text, content.source, submit_options, m_knowledge)};
    m_job.allocation = allocation_of(m_job.directives, m_knowledge);
    m_context.placement = script_placement(m_job.allocation);
    State state = initial_state(variables, m_input.system.current_folder, m_job.directives, m_job.allocation,
                                m_knowledge);
    const bool is_batch = m_job.allocation.scheduler != Scheduler::none;
    state.script_name = content.source.start.file + (is_batch ? marked(Mark::script_copy) : "");
    // Whatever submits a script may pass it any variable.
    state.has_unread_settings = submit_options.has_value();
    if (content.text.starts_with("#!") && !is_shell_script(script, "")) {
      note_unread(content.source.start, content.source.start.file);
    } else {
      Shell shell(std::move(state), *this, m_job.log);
      shell.run_script(content, {.is_conditional = caller.is_conditional});
      m_job.state = shell.state();
      m_job.activation = activation_in(m_job.state);
    }
    m_jobs[index] = std::move(m_job);
  }

  void trace_command(const Strings& command) {
    const std::size_t index = reserve_job();
    m_job.allocation = live_allocation(m_input.variables);
    m_context.placement = live_placement(m_input.variables, m_job.allocation, m_knowledge);
    State state = initial_state(m_input.variables, m_input.system.current_folder, {}, {}, m_knowledge);
    Value output;
    run({mapped(command, from_outside)}, state, output);
    m_jobs[index] = std::move(m_job);
  }

  Outcome run(const Invocation& invocation, State& state, Value& output) override {
    const Override depth(m_depth, m_depth + 1);
    if (m_depth > k_deepest_command) {
      m_job.log.work_left = 0;
    }
    if (invocation.words.empty() || m_job.log.is_exhausted()) {
      return {Status::unknown};
    }
    if (has_mark(invocation.words.front(), Mark::dropped)) {
      return run(with_words(invocation, words_after(invocation.words, 1)), state, output);
    }
    if (std::exchange(m_follows_launch, false) && invocation.words.front().starts_with("--")) {
      m_job.launches.back().is_cut_short = true;
      m_job.launches.back().arguments.is_complete = false;
    }
    if (const auto printed = run_text_tool(invocation, state, *this)) {
      m_job.log.work_left -= static_cast<std::int64_t>(printed->size() / 16);
      output += *printed;
      return {Status::presumed};
    }
    const Values words = mapped(without_dropped(invocation.words), without_tags);
    if (run_site_command(words, invocation, state, output)) {
      return {Status::presumed};
    }
    m_job.log.work_left -= k_work_of_program;
    const std::string name(file_name(words.front()));
    const std::string subcommand = words.size() > 1 ? name + " " + words[1] : "";
    if (const Program* program = find_program(subcommand)) {
      run_program(*program, subcommand, with_words(invocation, words_after(invocation.words, 2)), state,
                  output);
    } else if (const Program* plain = find_program(name)) {
      const Override activation(
          m_context.activation,
          m_context.activation ? m_context.activation
                               : environment_of_program(words.front(), invocation.location, state, m_files));
      run_program(*plain, name, with_words(invocation, words_after(invocation.words, 1)), state, output);
    } else {
      run_unlisted(name, invocation, state, output);
    }
    return {Status::presumed};
  }

  std::optional<ScriptFile> file_to_source(const Value& path, const Location& location,
                                           State& state) override {
    const Value bare = without_tags(path);
    if (source_activation_script(bare, location, state) || matches_any(m_knowledge.setup_files, bare)) {
      return std::nullopt;
    }
    auto file = open(path, state);
    if (!file) {
      note_unread(location, shown(path));
      doubt_variables(state);
    }
    return file;
  }

  Input read(const Value& path, const State& state) override {
    if (const auto hosts = host_file(without_tags(path), m_job.allocation)) {
      return {*hosts};
    }
    // What a file on this machine holds now says little about what the job will read.
    const auto file = m_files.open_written(path, state.folder);
    if (!file || m_job.log.is_exhausted()) {
      return {marked(Mark::unknown)};
    }
    m_job.log.work_left -= static_cast<std::int64_t>(file->content.text.size() / 16);
    return file->content;
  }

  void write(const Value& path, Input content, const State& state) override {
    if (path != "/dev/null" && !parse_integer(path)) {
      m_files.write(path, state.folder, std::move(content));
    }
  }

private:
  std::size_t reserve_job() {
    m_jobs.emplace_back();
    return m_jobs.size() - 1;
  }

  bool is_recording() const { return m_job.log.rehearsals == 0; }

  void note_unread(const Location& location, std::string name) {
    if (is_recording()) {
      m_job.log.incidents.push_back({Incident::Kind::unread_file, location, std::move(name)});
    }
  }

  // A file of settings that cannot be read may replace what the script has set so far.
  static void doubt_variables(State& state) {
    state.has_unread_settings = true;
    for (auto& [name, variable] : state.variables) {
      if (variable.origin && variable.elements.size() == 1 &&
          !has_mark(variable.elements[0], Mark::assumed)) {
        variable.elements[0] = tagged(variable.elements[0], marked(Mark::assumed, name));
      }
    }
  }

  std::optional<ScriptFile> open(const Value& path, const State& state) {
    m_job.log.work_left -= k_work_of_program;
    return m_files.open(path, state.folder);
  }

  const Program* find_program(const std::string& command) const {
    const auto* entry = first(m_knowledge.program, [&](const auto& each) {
      return any(each.second.commands, [&](const std::string& pattern) {
        return contains(pattern, " ") == contains(command, " ") && matches_pattern(pattern, command);
      });
    });
    return entry != nullptr ? &entry->second : nullptr;
  }

  // Commands whose effect on the shell, or whose output, matters later.
  bool run_site_command(const Values& words, const Invocation& invocation, State& state, Value& output) {
    const std::string name(file_name(words.front()));
    if (name == "hostname") {
      output += state.value_of("HOSTNAME") + "\n";
    } else if (name == "scontrol" && words.size() > 2 && words[1] == "show" &&
               words[2].starts_with("hostname")) {
      const Value list = without_tags(state.value_of("SLURM_JOB_NODELIST"));
      const bool is_whole_job = !is_open(list) && !known(list) && (words.size() == 3 || words[3] == list);
      output += is_whole_job ? host_lines(m_job.allocation.nodes, Number{1}) : marked(Mark::unknown) + "\n";
    } else if (name == "module" || name == "ml" || name == "spack") {
      m_job.loads_modules = true;
    } else if (has(Values{"conda", "mamba", "micromamba"}, name) && words.size() > 1 &&
               words[1] == "activate") {
      activate_conda(words.size() > 2 ? words.back() : "base", invocation.location, state);
    } else if (name == "wait") {
      m_job.abandoned.reset();
      m_has_waited = true;
    } else {
      return false;
    }
    return true;
  }

  Activation activation_in(const State& state) const {
    return m_context.activation ? *m_context.activation : active_environment(state, m_files);
  }

  // `invocation` holds only the arguments.
  void run_program(const Program& program, const std::string& name, const Invocation& invocation,
                   State& state, Value& output) {
    const Options options = parse_options(invocation.words, invocation.location, program, m_knowledge);
    switch (program.role) {
      case Role::torchrun:
      case Role::accelerate:
      case Role::deepspeed:
        add_launch(program.role, name, options, invocation, state);
        break;
      case Role::python:
        run_python(options, invocation, state, output);
        break;
      case Role::shell:
        run_shell(options, invocation, state, output);
        return;
      case Role::submit:
        submit(options, invocation, state);
        break;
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
    output += derived_from(state.is_task ? marked(Mark::per_task) : "");
  }

  void run_wrapped(const Program& program, Step step, const Invocation& invocation, const State& outer,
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
    while (
        program.role == Role::env && !command.empty() &&
        (has_mark(command.front(), Mark::dropped) || set_variable(command.front(), state, step.location))) {
      command.erase(command.begin());
    }
    step.options.rest = without_dropped(command);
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

  bool set_variable(const Value& assignment, State& state, const Location& location) {
    const auto [name, value] = split_once(assignment, "=");
    if (!contains(assignment, "=") || !is_variable_name(name)) {
      return false;
    }
    state.variables[std::string(name)] = {
        .elements = {Value(value)}, .is_exported = true, .origin = location};
    m_job.log.exported_names.emplace(name);
    return true;
  }

  void enter_tasks(Step& step, const Invocation& invocation, State& state) {
    // srun takes its defaults from variables, which the script may have changed.
    const bool is_unknown =
        m_context.placement.starter != Starter::none || changes_step_defaults(state, m_job.allocation);
    step.placement = step.role == Role::srun ? srun_placement(step.options, m_job.allocation)
                                             : mpirun_placement(step.options, m_job.allocation);
    m_context.placement = is_unknown ? Placement{.starter = Starter::unknown} : step.placement;
    add_task_variables(state, m_context.placement, m_knowledge);
    if (step.options.has("container-image") || step.options.has("environment") || step.options.has("uenv")) {
      m_context.activation = {Activation::Kind::container, "", std::nullopt, step.location};
    }
    note_work(invocation);
  }

  void enter_container(const Program& program, const Step& step, State& state) {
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

  void run_python(const Options& options, const Invocation& invocation, State& state, Value& output) {
    if (options.rest.empty() || options.has("c")) {
      return;
    }
    const std::string module = without_tags(options.rest.front());
    if (const Program* launcher = options.has("m") ? find_program("python " + module) : nullptr) {
      run_program(*launcher, module, with_words(invocation, words_after(options.rest, 1)), state, output);
    } else if (!options.has("m") || !has(Values{"pip", "venv"}, module)) {
      add_launch(Role::python, "python", {.rest = options.rest}, invocation, state);
    }
  }

  void run_shell(const Options& options, const Invocation& invocation, const State& state, Value& output) {
    const Values words = without_dropped(options.rest);
    if (options.has("c") && !words.empty()) {
      const Input text{words.front(), {invocation.location, false}};
      run_child(text, words.size() > 1 ? words_after(words, 1) : Values{"bash"}, invocation, state, output);
    } else if (words.empty() && invocation.input) {
      run_child(*invocation.input, {"bash"}, invocation, state, output);
    } else if (const auto file = words.empty() ? std::nullopt : open(words.front(), state)) {
      run_file(*file, words, invocation, state, output);
    } else if (!words.empty()) {
      note_unread(invocation.location, shown(words.front()));
      m_job.has_remote_commands = m_job.has_remote_commands || invocation.in_background;
      run_unknown(invocation, state);
      output += marked(Mark::unknown);
    }
  }

  void run_file(const ScriptFile& file, Values words, const Invocation& invocation, const State& state,
                Value& output) {
    if (!file.path.empty()) {
      words.front() = file.path;
    }
    run_child(file.content, words, invocation, state, output);
  }

  void run_child(const Input& text, const Values& words, const Invocation& invocation, const State& parent,
                 Value& output) {
    const Override own_shell(m_context.placement.has_own_shell, true);
    State state = parent.for_child();
    state.script_name = words.front();
    state.arguments = word_list(words_after(words, 1));
    Shell shell(std::move(state), *this, m_job.log);
    shell.run_script(text, invocation);
    output += shell.output();
  }

  void run_unlisted(const std::string& name, const Invocation& invocation, State& state, Value& output) {
    const Values& words = invocation.words;
    const auto file = contains(words.front(), "/") ? open(words.front(), state) : std::nullopt;
    if (file && is_shell_script(*file, name)) {
      run_file(*file, without_dropped(words), invocation, state, output);
      return;
    }
    if (name.ends_with(".py") && !contains(words.front(), " ")) {
      add_launch(Role::python, "python", {.rest = words}, invocation, state);
    } else if (is_open(name) && words.size() > 1 && (words[1] == "-m" || words[1] == "-u")) {
      // It is probably $PYTHON, but may hold srun too.
      const Override placement(m_context.placement, Placement{.starter = Starter::unknown});
      run_program(m_knowledge.program.at("python"), "python", with_words(invocation, words_after(words, 1)),
                  state, output);
    } else if (name == "kill" || name == "curl" ||
               (name == "sleep" &&
                (!is_recording() || known_integer(words.back()).value_or(k_long_sleep) >= k_long_sleep))) {
      // A long sleep or a polling loop stands in for `wait`, and a server may be meant to end with the job.
      m_job.abandoned.reset();
    } else if (!has(m_knowledge.helpers, name) && !name.starts_with('-')) {
      run_unknown(invocation, state);
    }
    output += derived_from(state.is_task ? marked(Mark::per_task) : "");
  }

  // An unknown program may start a launcher that is among its arguments, anywhere and any number of times.
  void run_unknown(const Invocation& invocation, const State& outer) {
    note_work(invocation);
    m_job.has_other_programs = true;
    const Values& words = invocation.words;
    const bool is_task =
        m_context.placement.starter == Starter::srun || m_context.placement.starter == Starter::mpirun;
    for (std::size_t at = 1; at < words.size(); ++at) {
      const bool is_launcher =
          words[at] == "torchrun" || (at + 1 < words.size() && words[at + 1] == "launch") ||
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

  void note_work(const Invocation& invocation) {
    m_job.has_background_work = m_job.has_background_work || invocation.in_background;
    if (is_recording() && m_context.placement.starter != Starter::unknown) {
      m_job.abandoned = invocation.in_background ? std::optional(invocation.location) : std::nullopt;
    }
  }

  void add_launch(Role role, const std::string& name, const Options& options, const Invocation& invocation,
                  const State& state) {
    note_work(invocation);
    if (!is_recording()) {
      return;
    }
    if (m_job.launches.size() == k_most_launches) {
      m_job.log.work_left = 0;
      return;
    }
    Launch launch{role,
                  name,
                  invocation.location,
                  invocation.is_conditional,
                  invocation.in_background,
                  state.tasks_diverged ? Placement{.starter = Starter::unknown} : m_context.placement,
                  options,
                  parse_script_arguments(words_after(options.rest, 1), invocation.location),
                  state,
                  activation_in(state),
                  m_context.container_without_gpus,
                  std::exchange(m_has_waited, false),
                  tags_of(join(invocation.words, ""))};
    m_follows_launch = true;
    add_launch_files(launch, m_files);
    m_job.launches.push_back(std::move(launch));
  }

  void submit(const Options& options, const Invocation& invocation, const State& state) {
    std::optional<ScriptFile> script;
    if (const Option* wrapped = options.find("wrap")) {
      script = {"", {"#!/bin/sh\n" + wrapped->value, {invocation.location, false}}};
    } else if (!options.rest.empty()) {
      script = open(options.rest.front(), state);
    } else if (invocation.input) {
      script = {"", *invocation.input};
    }
    // A job that submits itself again is followed only once.
    const bool is_new =
        script && !has(m_submitted, script->content.source.start) &&
        (script->content.source.start != m_job.location || m_job.allocation.scheduler == Scheduler::none);
    if (!is_recording() || !is_new || m_jobs.size() >= k_most_jobs) {
      return;
    }
    m_submitted.push_back(script->content.source.start);
    Tracer tracer(m_input, m_files, m_jobs);
    tracer.m_submitted = m_submitted;
    tracer.trace_script(*script, "", m_input.variables, options, invocation);
  }

  const TraceInput& m_input;
  const Knowledge& m_knowledge;
  JobFiles m_files;
  std::vector<Job>& m_jobs;
  Job m_job;
  Context m_context;
  std::vector<Location> m_submitted;
  int m_depth = 0;
  bool m_has_waited = false;
  bool m_follows_launch = false;  // whether the last program was a launch
};

}  // namespace

std::vector<Job> trace_script(const std::string& path, const std::string& bytes, const TraceInput& input) {
  std::vector<Job> jobs;
  const ScriptFile script{path, {clean_text(bytes), {{path, 1}}}};
  Tracer(input, JobFiles(input.system, path), jobs)
      .trace_script(script, bytes, input.variables, std::nullopt, {});
  return jobs;
}

std::vector<Job> trace_command(const Strings& command, const TraceInput& input) {
  std::vector<Job> jobs;
  Tracer(input, JobFiles(input.system, std::nullopt), jobs).trace_command(command);
  return jobs;
}

}  // namespace gpuready::jobs
