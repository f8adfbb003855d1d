#pragma once

// Anything that touches a GPU may hang or crash, so it happens in a worker process, one named step after
// another. When a worker dies or falls silent, that step is lost and a new worker takes the rest.

#include <list>
#include <map>
#include <stdexcept>

#include "os/worker.h"
#include "selftest/readings.h"

namespace gpuready::selftest {

// Ends a worker, whose CUDA context may be spoilt. Only workers throw it.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& what, std::optional<int> status = std::nullopt)
      : std::runtime_error(what), cuda_status(status) {}

  std::optional<int> cuda_status;
};

// The worker's side.
class Reporter {
public:
  explicit Reporter(int descriptor) : m_descriptor(descriptor) {}

  void step(const std::string& name, const std::function<void()>& work) const;
  // If the worker hangs or crashes now, this is what it was doing.
  void doing(const std::string& activity) const { send({Event::doing, activity}); }
  // Reading a large library from a network file system may take minutes.
  void loading(const std::string& library) const { send({Event::loading, "loading " + library}); }
  void progress(const std::string& line) const { send({Event::progress, line}); }
  void note(const std::string& key, const std::string& text) const { send({Event::note, text, key}); }
  void record(const Reading& reading) const { send({.event = Event::reading, .reading = reading}); }
  void send(const Message& message) const;
  int descriptor() const { return m_descriptor; }

private:
  int m_descriptor;
};

// What every worker does first. Without it no other step can run.
constexpr const char* k_start = "start";

struct Experiment {
  // Those after k_start.
  Strings steps;
  // Runs k_start and then the steps that it is given.
  std::function<void(const Strings&, const Reporter&)> work;
  os::Seconds patience{};
  int restarts = 0;
  os::VariableChanges variables;
};

enum class Ending { not_reached, done, skipped, failed, crashed, hung };

struct StepResult {
  std::string name;
  Ending ending = Ending::not_reached;
  std::string problem;
  std::optional<int> cuda_status;
  std::string activity;
  bool was_loading = false;
  std::vector<Reading> readings;
  std::string log;  // of a step that went wrong

  bool went_wrong() const { return ending > Ending::skipped; }
  // The problem, with the activity that it interrupted.
  std::string describe() const;
};

struct Trial {
  std::vector<StepResult> steps;  // k_start first
  std::map<std::string, std::string> notes;
  std::string log;

  const StepResult* first_fault() const;
  std::string note(const std::string& key) const;
};

struct Supervision {
  os::Seconds loading_patience{};
  // Called many times a second. Returning false abandons the experiments.
  std::function<bool()> keep_going;
  std::function<void(const std::string&)> show_progress;
};

class Supervisor {
public:
  explicit Supervisor(Supervision supervision) : m_supervision(std::move(supervision)) {}
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

  // The trial fills in while wait() runs, and lives as long as this does.
  const Trial& start(Experiment experiment);
  // Until all have ended, `enough` holds, or the user interrupts.
  void wait(const std::function<bool()>& enough = nullptr);
  // Ends the workers, leaving their steps as not reached.
  void stop();

private:
  struct Run {
    Experiment experiment;
    Trial trial;
    std::optional<os::Worker> worker;
    StepResult* current = nullptr;
    bool just_failed = false;
    std::chrono::steady_clock::time_point last_heard;
  };

  static void launch(Run& run);
  static void retire(Run& run);
  void take(Run& run, Message message) const;
  void attend(Run& run) const;

  Supervision m_supervision;
  std::list<Run> m_runs;
};

// Runs them all at once.
std::vector<Trial> run_experiments(const std::vector<Experiment>& experiments,
                                   const Supervision& supervision);

// The last lines of a log, fit to be a finding's evidence.
Strings last_lines(std::string_view log, std::size_t count);

}  // namespace gpuready::selftest
