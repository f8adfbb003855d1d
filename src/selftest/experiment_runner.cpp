#include "selftest/experiment_runner.h"

#include <cstring>

#include "formats/json_codec.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::selftest {
namespace {

bool is_pending(const StepResult& step) {
  return step.state == StepState::not_reached;
}

std::string describe_exit(int status) {
  return status > 128
             ? tr("the process died of signal {number} ({name})", status - 128, strsignal(status - 128))
             : tr("the process ended with status {status}", status);
}

}  // namespace

void StepReporter::send(const WorkerMessage& message) const {
  os::write_all(m_descriptor, formats::json_line(message) + "\n");
}

void StepReporter::step(const std::string& name, const std::function<void()>& work) const {
  send({WorkerEvent::begin, name});
  work();
  send({WorkerEvent::done});
}

std::string StepResult::describe() const {
  return activity.empty() ? error : tr("{error} (last activity: {activity})", error, activity);
}

const StepResult* ExperimentResult::first_failure() const {
  return first(steps, [](const StepResult& step) { return step.has_failed(); });
}

const ExperimentResult& ExperimentRunner::start(Experiment experiment) {
  Run& run = m_runs.emplace_back(Run{std::move(experiment), {{{k_start_step}}}});
  for (const std::string& name : run.experiment.steps) {
    run.outcome.steps.push_back({name});
  }
  launch(run);
  return run.outcome;
}

void ExperimentRunner::launch(Run& run) {
  run.current = &run.outcome.steps.front();
  *run.current = {k_start_step};
  Strings remaining =
      mapped(filtered(run.outcome.steps, is_pending), [](const StepResult& s) { return s.name; });
  remaining.erase(remaining.begin());
  const auto work = [&](int descriptor) {
    const StepReporter reporter(descriptor);
    try {
      run.experiment.work(remaining, reporter);
    } catch (const WorkerError& failure) {
      reporter.send(
          {.event = WorkerEvent::failed, .text = failure.what(), .cuda_status = failure.cuda_status});
    }
  };
  if (auto worker = os::Process::fork_worker(work, run.experiment.variables)) {
    run.worker.emplace(std::move(*worker));
    run.last_message_time = std::chrono::steady_clock::now();
  } else {
    *run.current = {k_start_step, StepState::failed, worker.error().message};
  }
}

void ExperimentRunner::release_worker(Run& run) {
  for (StepResult& step : run.outcome.steps) {
    if (step.has_failed() && step.log.empty()) {
      step.log = run.worker->log();
    }
  }
  run.outcome.log += run.worker->log();
  run.worker.reset();
}

void ExperimentRunner::handle_message(Run& run, const WorkerMessage& message) const {
  run.last_message_time = std::chrono::steady_clock::now();
  if (message.event == WorkerEvent::begin) {
    run.current = find_by_name(run.outcome.steps, message.text);
  }
  if (run.current == nullptr) {
    return;
  }
  StepResult& step = *run.current;
  const auto end_step = [&](StepState state) {
    step.state = state;
    step.error = message.text;
    step.cuda_status = message.cuda_status;
    run.current = nullptr;
    run.just_failed = state == StepState::failed;
  };
  switch (message.event) {
    case WorkerEvent::begin:
    case WorkerEvent::doing:
    case WorkerEvent::loading:
      step.activity = message.event == WorkerEvent::begin ? "" : message.text;
      step.was_loading = message.event == WorkerEvent::loading;
      return;
    case WorkerEvent::progress:
      return m_options.show_progress(message.text);
    case WorkerEvent::note:
      run.outcome.notes[message.key] = message.text;
      return;
    case WorkerEvent::reading:
      return step.readings.push_back(message.reading.value_or(Reading()));
    case WorkerEvent::done:
      return end_step(StepState::done);
    case WorkerEvent::skipped:
      return end_step(StepState::skipped);
    case WorkerEvent::failed:
      return end_step(StepState::failed);
  }
}

void ExperimentRunner::poll(Run& run) const {
  // Read the status first, so that the lines include everything that the worker sent before it ended.
  const auto status = run.worker->status();
  for (const std::string& line : run.worker->take_lines()) {
    if (const auto message = formats::parse_json_as<WorkerMessage>(line)) {
      handle_message(run, *message);
    }
  }
  const bool loading = run.current != nullptr && run.current->was_loading;
  const os::Seconds timeout = loading ? m_options.loading_timeout : run.experiment.timeout;
  if (!status && std::chrono::steady_clock::now() - run.last_message_time < timeout) {
    return;
  }
  // A worker may exit between steps only after a failure. Any other exit counts against the next step.
  StepResult* next = run.just_failed ? nullptr : first(run.outcome.steps, is_pending);
  if (StepResult* lost = run.current != nullptr ? run.current : next) {
    lost->state = status ? StepState::crashed : StepState::hung;
    lost->error = status ? describe_exit(*status) : tr("no progress in {seconds:g} seconds", timeout.count());
  }
  release_worker(run);
  if (run.outcome.steps.front().state == StepState::done && any(run.outcome.steps, is_pending) &&
      run.experiment.restarts-- > 0) {
    launch(run);
  }
}

void ExperimentRunner::wait(const std::function<bool()>& is_done) {
  while (!is_done || !is_done()) {
    std::vector<const os::Process*> workers;
    for (const Run& run : m_runs) {
      if (run.worker) {
        workers.push_back(&*run.worker);
      }
    }
    if (workers.empty()) {
      return;
    }
    if (os::interruption() != 0 || !m_options.should_continue()) {
      return stop();
    }
    os::Process::wait_for_any(workers);
    for (Run& run : m_runs) {
      if (run.worker) {
        poll(run);
      }
    }
  }
}

void ExperimentRunner::stop() {
  for (const Run& run : m_runs) {
    if (run.worker) {
      run.worker->kill();
    }
  }
  for (Run& run : m_runs) {
    if (run.worker) {
      run.worker->take_lines();
      release_worker(run);
    }
  }
}

std::vector<ExperimentResult> run_experiments(const std::vector<Experiment>& experiments,
                                              const RunnerOptions& options) {
  ExperimentRunner runner(options);
  const auto outcomes = mapped(experiments, [&](const Experiment& each) { return &runner.start(each); });
  runner.wait();
  return mapped(outcomes, [](const ExperimentResult* outcome) { return *outcome; });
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
