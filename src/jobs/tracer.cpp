#include <array>

#include "jobs/evaluator/text_tools.h"
#include "jobs/tracer_walk.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;
using Status = Outcome::Status;

constexpr std::size_t k_most_jobs = 20;
constexpr int k_deepest_command = 40;
// The work of reading a file or a table of options, in the units of ShellLog::work_left.
constexpr int k_work_of_program = 100;
constexpr int k_work_of_guess = 1000;
constexpr std::int64_t k_most_listed_gpus = 64;

// As in `which torchrun`.
bool is_lookup(const Values& words) {
  return matches_any({"which *", "command -v *", "type -p *", "type -P *"}, join(words, " ")) &&
         words.size() <= 3;
}

// A job that asks for one of these has it. Whether it has srun or mpirun is a real question.
bool is_python_or_launcher(const Program* program) {
  return program != nullptr &&
         has(std::array{Role::python, Role::torchrun, Role::accelerate, Role::deepspeed}, program->role);
}

// Whether it prints one line for each GPU.
bool lists_gpus(const Values& words) {
  return matches_any(
      {"nvidia-smi -L", "nvidia-smi --list-gpus", "nvidia-smi --query-gpu=* --format=csv,noheader"},
      join(words, " "));
}

}  // namespace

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

void Tracer::trace_script(const ScriptFile& script, std::string bytes, const VariableTable& variables,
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

void Tracer::trace_command(const Strings& command) {
  const std::size_t index = reserve_job();
  m_job.allocation = live_allocation(m_input.variables);
  m_context.placement = live_placement(m_input.variables, m_job.allocation, m_knowledge);
  State state = initial_state(m_input.variables, m_input.system.current_folder, {}, {}, m_knowledge);
  Value output;
  run({mapped(command, from_outside)}, state, output);
  m_jobs[index] = std::move(m_job);
}

Outcome Tracer::run(const Invocation& invocation, State& state, Value& output) {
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
  if (std::exchange(m_follows_launch, false) && invocation.words.front().starts_with('-')) {
    m_job.launches.back().is_cut_short = true;
    m_job.launches.back().arguments.is_complete = false;
  }
  note_edits(invocation, state);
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

std::optional<ScriptFile> Tracer::file_to_source(const Value& path, const Location& location, State& state) {
  const Value bare = without_tags(path);
  if (source_activation_script(bare, location, state) || matches_any(m_knowledge.setup_files, bare)) {
    return std::nullopt;
  }
  if (auto file = open(path, state)) {
    note_windows_lines(*file, location);
    return file;
  }
  doubt_variables(state);
  auto file = guess(path, location, state);
  if (!file) {
    note_unread(location, shown(path));
  }
  return file;
}

Input Tracer::read(const Value& path, const State& state) {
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

void Tracer::write(const Value& path, Input content, const State& state) {
  if (path != "/dev/null" && !parse_integer(path)) {
    m_files.write(path, state.folder, std::move(content));
  }
}

std::size_t Tracer::reserve_job() {
  m_jobs.emplace_back();
  return m_jobs.size() - 1;
}

bool Tracer::is_recording() const {
  return m_job.log.rehearsals == 0;
}

void Tracer::note_unread(const Location& location, std::string name) {
  if (is_recording()) {
    m_job.log.incidents.push_back({Incident::Kind::unread_file, location, std::move(name)});
  }
}

void Tracer::note_windows_lines(const ScriptFile& file, const Location& caller) {
  if (is_recording() && file.has_windows_lines && file.path != m_job.location.file) {
    m_job.log.incidents.push_back({Incident::Kind::windows_lines, caller, std::string(file_name(file.path))});
  }
}

// A file of settings that cannot be read may replace what the script has set so far.
void Tracer::doubt_variables(State& state) {
  state.has_unread_settings = true;
  for (auto& [name, variable] : state.variables) {
    if (variable.origin && variable.elements.size() == 1 && !has_mark(variable.elements[0], Mark::assumed)) {
      variable.elements[0] = tagged(variable.elements[0], marked(Mark::assumed, name));
    }
  }
}

std::optional<ScriptFile> Tracer::open(const Value& path, const State& state) {
  m_job.log.work_left -= k_work_of_program;
  return m_files.open(path, state.folder);
}

// For a script in a folder that is unknown, or is only on the cluster.
std::optional<ScriptFile> Tracer::guess(const Value& path, const Location& caller, const State& state) {
  m_job.log.work_left -= k_work_of_guess;
  auto file = m_files.guess(path, state.folder);
  if (!file || file->path == caller.file || file->path == m_job.location.file) {
    return std::nullopt;
  }
  file->tags = marked(Mark::assumed, k_assumed_file);
  return file;
}

const Program* Tracer::find_program(const std::string& command) const {
  const auto* entry = first(m_knowledge.program, [&](const auto& each) {
    return any(each.second.commands, [&](const std::string& pattern) {
      return contains(pattern, " ") == contains(command, " ") && matches_pattern(pattern, command);
    });
  });
  return entry != nullptr ? &entry->second : nullptr;
}

// With --exclusive, the job gets more GPUs than it asks for.
Count Tracer::count_own_gpus() const {
  const Placement& placement = m_context.placement;
  const Count& gpus = placement.gpus_per_task ? placement.gpus_per_task : placement.gpus_per_node;
  return m_job.allocation.has_whole_nodes || exceeds(gpus, k_most_listed_gpus) ? std::nullopt : gpus;
}

// Keeps a file that a tool has changed from being judged by its old text.
void Tracer::note_edits(const Invocation& invocation, const State& state) {
  for (const FileEdit& edit : edits_of(invocation, state, *this)) {
    write(edit.path, {edit.text, {invocation.location, false}}, state);
  }
}

// Commands whose effect on the shell, or whose output, matters later.
bool Tracer::run_site_command(const Values& words, const Invocation& invocation, State& state,
                              Value& output) {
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
  } else if (is_lookup(words) &&
             (words.back() == "accelerate" || is_python_or_launcher(find_program(words.back())))) {
    output += marked(Mark::word, "PATH") + "/" + words.back() + "\n";
  } else if (const Count gpus = lists_gpus(words) ? count_own_gpus() : std::nullopt) {
    for (std::int64_t gpu = 0; gpu < gpus->value; ++gpu) {
      output += marked(Mark::word, "GPU") + gpus->tags + "\n";
    }
  } else if (name == "wait") {
    m_job.abandoned.reset();
    m_has_waited = true;
  } else {
    return false;
  }
  return true;
}

Activation Tracer::activation_in(const State& state) const {
  return m_context.activation ? *m_context.activation : active_environment(state, m_files);
}

void Tracer::note_work(const Invocation& invocation, Role role) {
  m_job.has_background_work = m_job.has_background_work || invocation.in_background;
  const Starter starter = m_context.placement.starter;
  if (!is_recording() || starter == Starter::unknown) {
    return;
  }
  if (invocation.in_background) {
    const bool is_launcher = has(std::array{Role::torchrun, Role::accelerate, Role::deepspeed}, role);
    m_job.abandoned = {invocation.location, is_launcher};
  } else if (role == Role::python && starter == Starter::none && m_job.abandoned &&
             m_job.abandoned->is_launcher) {
    m_job.abandoned->is_last = false;
  } else {
    m_job.abandoned.reset();
  }
}

void Tracer::add_launch(Role role, const std::string& name, const Options& options,
                        const Invocation& invocation, const State& state) {
  note_work(invocation, role);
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
                m_job.log.open_loops > 0,
                state.tasks_diverged ? Placement{.starter = Starter::unknown} : m_context.placement,
                options,
                parse_script_arguments(words_after(options.rest, 1), invocation.location),
                state,
                activation_in(state),
                m_context.container_without_gpus,
                std::exchange(m_has_waited, false),
                tags_of(join(invocation.words, ""))};
  m_follows_launch = true;
  launch.assumptions = m_context.assumptions;
  add_launch_files(launch, m_files);
  if (const Option* hosts = options.find("hostfile"); hosts != nullptr && !launch.host_list) {
    launch.host_list = host_file(without_tags(hosts->value), m_job.allocation);
  }
  m_job.log.work_left -= launch.code ? std::ssize(launch.code->content.text) / 16 : 0;
  m_job.launches.push_back(std::move(launch));
}

void Tracer::submit(const Options& options, const Invocation& invocation, const State& state) {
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
