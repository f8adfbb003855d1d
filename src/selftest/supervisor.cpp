#include "selftest/supervisor.h"

#include <cstring>

#include "selftest/wire.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::selftest {
namespace {

bool is_pending(const StepResult& step) {
  return step.ending == Ending::not_reached;
}

std::string describe_exit(int status) {
  return status > 128
             ? fmt::format("the process died of signal {} ({})", status - 128, strsignal(status - 128))
             : fmt::format("the process ended with status {}", status);
}

}  // namespace

void Reporter::send(const Message& message) const {
  os::write_all(m_descriptor, to_wire(message) + "\n");
}

void Reporter::step(const std::string& name, const std::function<void()>& work) const {
  send({Event::begin, name});
  work();
  send({Event::done});
}

std::string StepResult::describe() const {
  return activity.empty() ? problem : fmt::format("{}, while {}", problem, activity);
}

const StepResult* Trial::first_fault() const {
  return first(steps, [](const StepResult& step) { return step.went_wrong(); });
}

std::string Trial::note(const std::string& key) const {
  return notes.contains(key) ? notes.at(key) : "";
}

Supervisor::~Supervisor() {
  stop();
}

const Trial& Supervisor::start(Experiment experiment) {
  Run& run = m_runs.emplace_back(Run{std::move(experiment), {{{k_start}}}});
  for (const std::string& name : run.experiment.steps) {
    run.trial.steps.push_back({name});
  }
  launch(run);
  return run.trial;
}

void Supervisor::launch(Run& run) {
  run.current = &run.trial.steps.front();
  *run.current = {k_start};
  Strings remaining =
      mapped(filtered(run.trial.steps, is_pending), [](const StepResult& s) { return s.name; });
  remaining.erase(remaining.begin());
  const auto work = [&](int descriptor) {
    const Reporter reporter(descriptor);
    try {
      run.experiment.work(remaining, reporter);
    } catch (const Failure& failure) {
      reporter.send({.event = Event::failed, .text = failure.what(), .code = failure.cuda_status});
    }
  };
  if (auto worker = os::Worker::start(work, run.experiment.variables)) {
    run.worker.emplace(std::move(*worker));
    run.last_heard = std::chrono::steady_clock::now();
  } else {
    *run.current = {k_start, Ending::failed, worker.error().message};
  }
}

void Supervisor::retire(Run& run) {
  for (StepResult& step : run.trial.steps) {
    if (step.went_wrong() && step.log.empty()) {
      step.log = run.worker->log();
    }
  }
  run.trial.log += run.worker->log();
  run.worker.reset();
}

void Supervisor::take(Run& run, Message message) const {
  run.last_heard = std::chrono::steady_clock::now();
  if (message.event == Event::begin) {
    run.current = first(run.trial.steps, [&](const StepResult& step) { return step.name == message.text; });
  }
  if (run.current == nullptr) {
    return;
  }
  StepResult& step = *run.current;
  switch (message.event) {
    case Event::begin:
    case Event::doing:
    case Event::loading:
      step.activity = message.event == Event::begin ? "" : message.text;
      step.was_loading = message.event == Event::loading;
      break;
    case Event::progress:
      m_supervision.show_progress(message.text);
      break;
    case Event::note:
      run.trial.notes[message.key] = message.text;
      break;
    case Event::reading:
      step.readings.push_back(message.reading.value_or(Reading()));
      break;
    case Event::done:
    case Event::skipped:
    case Event::failed:
      step.ending = message.event == Event::done      ? Ending::done
                    : message.event == Event::skipped ? Ending::skipped
                                                      : Ending::failed;
      step.problem = message.text;
      step.cuda_status = message.code;
      run.current = nullptr;
      run.just_failed = message.event == Event::failed;
      break;
  }
}

void Supervisor::attend(Run& run) const {
  // Asked first, so that whatever it said before ending is among the lines.
  const auto status = run.worker->status();
  for (const std::string& line : run.worker->take_lines()) {
    if (auto message = from_wire<Message>(line)) {
      take(run, std::move(*message));
    }
  }
  const bool loading = run.current != nullptr && run.current->was_loading;
  const os::Seconds patience = loading ? m_supervision.loading_patience : run.experiment.patience;
  if (!status && std::chrono::steady_clock::now() - run.last_heard < patience) {
    return;
  }
  // Between steps, a worker may leave only after a failure. Otherwise the next step takes the blame.
  StepResult* next = run.just_failed ? nullptr : first(run.trial.steps, is_pending);
  if (StepResult* lost = run.current != nullptr ? run.current : next) {
    lost->ending = status ? Ending::crashed : Ending::hung;
    lost->problem =
        status ? describe_exit(*status) : fmt::format("no progress in {:g} seconds", patience.count());
  }
  retire(run);
  if (run.trial.steps.front().ending == Ending::done && any(run.trial.steps, is_pending) &&
      run.experiment.restarts-- > 0) {
    launch(run);
  }
}

void Supervisor::wait(const std::function<bool()>& enough) {
  while (!enough || !enough()) {
    std::vector<const os::Worker*> workers;
    for (const Run& run : m_runs) {
      if (run.worker) {
        workers.push_back(&*run.worker);
      }
    }
    if (workers.empty()) {
      return;
    }
    if (os::interruption() != 0 || !m_supervision.keep_going()) {
      return stop();
    }
    os::Worker::wait_for_any(workers);
    for (Run& run : m_runs) {
      if (run.worker) {
        attend(run);
      }
    }
  }
}

void Supervisor::stop() {
  for (const Run& run : m_runs) {
    if (run.worker) {
      run.worker->kill();
    }
  }
  for (Run& run : m_runs) {
    if (run.worker) {
      run.worker->take_lines();
      retire(run);
    }
  }
}

std::vector<Trial> run_experiments(const std::vector<Experiment>& experiments,
                                   const Supervision& supervision) {
  Supervisor supervisor(supervision);
  const auto trials = mapped(experiments, [&](const Experiment& each) { return &supervisor.start(each); });
  supervisor.wait();
  return mapped(trials, [](const Trial* trial) { return *trial; });
}

Strings last_lines(std::string_view log, std::size_t count) {
  constexpr std::size_t k_longest = 400;
  const std::string text = without_credentials(without_escapes(log));
  Strings kept;
  for (const std::string_view line : lines(text)) {
    if (!trim(line).empty()) {
      kept.emplace_back(trim(line).substr(0, k_longest));
    }
  }
  kept.erase(kept.begin(), kept.end() - static_cast<std::ptrdiff_t>(std::min(count, kept.size())));
  return kept;
}

}  // namespace gpuready::selftest
