#include "checks/registry.h"

#include <span>
#include <stdexcept>

#include "checks/package_remedies.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

struct FactStatus {
  std::optional<Fact> includes;
  bool available = false;
  std::string skip_reason;
};

FactStatus status_of(Fact fact, const CheckInput& input) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const auto& environment = input.snapshot.environment;
  const auto& error = input.snapshot.no_environment;
  switch (fact) {
    case Fact::this_machine:
      return {{},
              !input.target.named,
              tr("a target was named, so this machine's GPUs, driver and container were not judged")};
    case Fact::visible_gpu:
      return {Fact::this_machine, !snapshot::visible_gpus(input.snapshot, input.catalog).gpus.empty(),
              tr("no GPU is visible here")};
    case Fact::reachable_driver:
      return {Fact::visible_gpu, snapshot::driver_is_reachable(machine), tr("the driver cannot be reached")};
    case Fact::gpu_readings:
      return {Fact::reachable_driver, !machine.nvml.gpus.empty(),
              tr("the driver was not asked for the GPUs' state")};
    case Fact::environment:
      return {{},
              environment.has_value(),
              error ? tr("no Python environment was found: {reason}", *error)
                    : tr("no Python environment was looked for")};
    case Fact::torch:
      return {Fact::environment, environment && environment->torch, no_torch_reason()};
    case Fact::torch_build:
      return {Fact::torch, environment && environment->torch && !environment->torch->problem,
              tr("torch's build is unknown")};
    case Fact::target_gpu:
      return {{}, !input.target.gpus.empty(), tr("there is no GPU to compare with; name one with --gpu")};
    case Fact::target_driver:
      return {
          {}, input.target.driver.has_value(), tr("the driver's version is unknown; name it with --driver")};
  }
  return {};
}

template <typename Entry>
void assert_declared(const Check& check, const std::vector<Entry>& entries, std::size_t from) {
  for (const Entry& entry : std::span(entries).subspan(from)) {
    if (!has(check.causes, entry.id)) {
      // untranslated: for developers
      throw std::logic_error("a check does not declare the cause " + entry.id.text());
    }
  }
}

}  // namespace

std::string no_torch_reason() {
  return tr("torch is not installed; `gpuready setup torch` builds an environment with it");
}

bool require(Fact fact, const std::vector<report::CauseId>& causes, const CheckInput& input, Report& report) {
  const FactStatus status = status_of(fact, input);
  if (status.includes && !require(*status.includes, causes, input, report)) {
    return false;
  }
  if (!status.available) {
    report.skip(causes, status.skip_reason);
  }
  return status.available;
}

void run_check(const Check& check, const CheckInput& input, Report& report) {
  const std::size_t earlier_findings = report.findings.size();
  const std::size_t earlier_skips = report.skipped.size();
  if (all(check.needs, [&](Fact fact) { return require(fact, check.causes, input, report); })) {
    check.run(input, report);
  }
  assert_declared(check, report.findings, earlier_findings);
  assert_declared(check, report.skipped, earlier_skips);
}

Report run_topics(const CheckInput& input, const std::vector<Topic>& topics) {
  std::multimap<Topic, const Check*> ordered;
  for (const auto& [name, check] : all_checks()) {
    if (topics.empty() || has(topics, check.topic)) {
      ordered.emplace(check.topic, &check);
    }
  }
  Report report;
  for (const auto& [topic, check] : ordered) {
    run_check(*check, input, report);
  }
  for (Finding& finding : report.findings) {
    if (finding.severity == Severity::error && input.snapshot.environment) {
      finding.values[fix::repair] = repair_arguments(input);
    }
  }
  return report;
}

Report run_checks(const CheckInput& input) {
  Report report = run_topics(input, {});
  report.sections.insert(report.sections.begin(), summarize(input));
  if (!input.snapshot.environment || !input.environment().torch || input.target.gpus.empty()) {
    report.success = tr("No error in what could be checked.");
  } else {
    report.success = input.target.named ? tr("No error found for the target.") : tr("Ready: no error found.");
  }
  return report;
}

}  // namespace gpuready::checks
