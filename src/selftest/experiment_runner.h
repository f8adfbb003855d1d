#pragma once

// Any call to a GPU may hang or crash, so each experiment runs in a worker process, as a list of named steps.
// The worker sends events as lines of JSON. If it dies or times out, the current step is marked as failed and
// a new worker runs the remaining steps.

#include <list>
#include <map>
#include <stdexcept>

#include "os/process.h"
#include "selftest/readings.h"
#include "util/ranges.h"

namespace gpuready::selftest {

// Thrown only in workers. It ends the worker, because its CUDA context may be corrupt.
struct WorkerError : std::runtime_error {
  explicit WorkerError(const std::string& what, std::optional<int> status = std::nullopt)
      : std::runtime_error(what), cuda_status(status) {}

  std::optional<int> cuda_status;
};

// Sends a worker's events to the runner.
class StepReporter {
public:
  explicit StepReporter(int descriptor) : m_descriptor(descriptor) {}

  void step(const std::string& name, const std::function<void()>& work) const;
  // The report shows `activity` if the worker fails before the next call.
  void set_activity(const std::string& activity) const { send({WorkerEvent::doing, activity}); }
  // Selects the longer timeout: reading a large library from a network file system may take minutes.
  void loading(const std::string& library) const {
    send({WorkerEvent::loading, tr("loading {library}", library)});
  }
  void progress(const std::string& line) const { send({WorkerEvent::progress, line}); }
  void note(const std::string& key, const std::string& text) const { send({WorkerEvent::note, text, key}); }
  void record(const Reading& reading) const { send({.event = WorkerEvent::reading, .reading = reading}); }
  void send(const WorkerMessage& message) const;
  int descriptor() const { return m_descriptor; }

private:
  int m_descriptor;
};

// The first step of every worker. If it fails, no other step runs.
constexpr const char* k_start_step = "start";

struct Experiment {
  Strings steps;  // without k_start_step
  // Runs k_start_step and then the steps that it is given.
  std::function<void(const Strings&, const StepReporter&)> work;
  os::Seconds timeout{};
  int restarts = 0;
  os::VariableChanges variables;
};

enum class StepState { not_reached, done, skipped, failed, crashed, hung };

struct StepResult {
  std::string name;
  StepState state = StepState::not_reached;
  std::string error;
  std::optional<int> cuda_status;
  std::string activity;
  bool was_loading = false;
  std::vector<Reading> readings;
  std::string log;  // kept only if the step failed

  bool has_failed() const { return state > StepState::skipped; }
  // The error and the last activity.
  std::string describe() const;
};

struct ExperimentResult {
  std::vector<StepResult> steps;  // k_start_step first
  std::map<std::string, std::string> notes;
  std::string log;

  const StepResult* first_failure() const;
  std::string note(const std::string& key) const { return mapped_or(notes, key); }
};

struct RunnerOptions {
  os::Seconds loading_timeout{};
  // Called many times a second. Returning false stops the experiments.
  std::function<bool()> should_continue;
  std::function<void(const std::string&)> show_progress;
};

class ExperimentRunner {
public:
  explicit ExperimentRunner(RunnerOptions options) : m_options(std::move(options)) {}
  ExperimentRunner(const ExperimentRunner&) = delete;
  ~ExperimentRunner() { stop(); }

  // wait() fills in the result, which lives as long as the runner.
  const ExperimentResult& start(Experiment experiment);
  // Returns when all workers have ended, `is_done` returns true, or the user interrupts.
  void wait(const std::function<bool()>& is_done = nullptr);
  // Kills the workers. Their unfinished steps stay `not_reached`.
  void stop();

private:
  struct Run {
    Experiment experiment;
    ExperimentResult outcome;
    std::optional<os::Process> worker;
    StepResult* current = nullptr;
    bool just_failed = false;
    std::chrono::steady_clock::time_point last_message_time;
  };

  static void launch(Run& run);
  static void release_worker(Run& run);
  void handle_message(Run& run, const WorkerMessage& message) const;
  void poll(Run& run) const;

  RunnerOptions m_options;
  std::list<Run> m_runs;
};

// Runs the experiments in parallel.
std::vector<ExperimentResult> run_experiments(const std::vector<Experiment>& experiments,
                                              const RunnerOptions& options);

// The last non-empty lines of a log, shortened and without credentials or terminal escapes.
Strings last_lines(std::string_view log, std::size_t count);

}  // namespace gpuready::selftest
