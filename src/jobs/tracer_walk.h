#pragma once

// The walk behind tracer.h. tracer.cpp is the shell's world and records what is found; tracer_programs.cpp
// follows one program to those that it starts, and tracer_remote.cpp does so over ssh.

#include "jobs/tracer.h"

namespace gpuready::jobs {

// Of launches, and of steps.
constexpr std::size_t k_most_launches = 200;

Values words_after(const Values& words, std::size_t count);
Invocation with_words(Invocation invocation, Values words);
bool is_shell_script(const ScriptFile& file, const std::string& name);

class Tracer final : public World {
public:
  Tracer(const TraceInput& input, JobFiles files, std::vector<Job>& jobs)
      : m_input(input), m_knowledge(input.knowledge), m_files(std::move(files)), m_jobs(jobs) {}

  void trace_script(const ScriptFile& script, std::string bytes, const VariableTable& variables,
                    const std::optional<Options>& submit_options, const Invocation& caller);
  void trace_command(const Strings& command);
  Outcome run(const Invocation& invocation, State& state, Value& output) override;
  std::optional<ScriptFile> file_to_source(const Value& path, const Location& location,
                                           State& state) override;
  Input read(const Value& path, const State& state) override;
  void write(const Value& path, Input content, const State& state) override;

private:
  // What the commands around the current one have decided.
  struct Context {
    Placement placement;
    std::optional<Activation> activation;
    std::optional<Location> container_without_gpus;
    Value assumptions;
  };

  // tracer.cpp
  std::size_t reserve_job();
  bool is_recording() const;
  void note_unread(const Location& location, std::string name);
  void note_windows_lines(const ScriptFile& file, const Location& caller);
  static void doubt_variables(State& state);
  std::optional<ScriptFile> open(const Value& path, const State& state);
  std::optional<ScriptFile> guess(const Value& path, const Location& caller, const State& state);
  const Program* find_program(const std::string& command) const;
  Count count_own_gpus() const;
  void note_edits(const Invocation& invocation, const State& state);
  bool run_site_command(const Values& words, const Invocation& invocation, State& state, Value& output);
  Activation activation_in(const State& state) const;
  void note_work(const Invocation& invocation, Role role = Role::other);
  void add_launch(Role role, const std::string& name, const Options& options, const Invocation& invocation,
                  const State& state);
  void submit(const Options& options, const Invocation& invocation, const State& state);

  // tracer_programs.cpp
  void run_program(const Program& program, const std::string& name, const Invocation& invocation,
                   State& state, Value& output);
  void run_wrapped(const Program& program, Step step, const Invocation& invocation, const State& outer,
                   Value& output);
  bool set_variable(const Value& assignment, State& state, const Location& location);
  void enter_tasks(Step& step, const Invocation& invocation, State& state);
  void enter_container(const Program& program, const Step& step, State& state);
  void run_python(const Options& options, const Invocation& invocation, State& state, Value& output);
  void run_shell(const Options& options, const Invocation& invocation, const State& state, Value& output);
  void run_file(const ScriptFile& file, Values words, const Invocation& invocation, const State& state,
                Value& output);
  bool run_guessed_file(const Values& words, const Invocation& invocation, const State& state, Value& output);
  void run_child(const Input& text, const Values& words, const Invocation& invocation, const State& parent,
                 Value& output);
  void run_unlisted(const std::string& name, const Invocation& invocation, State& state, Value& output);
  void run_unknown(const Invocation& invocation, const State& outer);

  // tracer_remote.cpp
  void run_remote(const Program& program, const std::string& name, const Options& options,
                  Invocation invocation, const State& local, Value& output);
  void run_remote_text(const Input& text, const Invocation& invocation, const State& local,
                       const State& remote, Value& output);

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

}  // namespace gpuready::jobs
