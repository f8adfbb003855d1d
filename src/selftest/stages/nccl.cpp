// The `nccl` stage: an all-reduce over this node's GPUs.
#include "selftest/stages/nccl.h"

#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "selftest/experiments/all_reduce.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// Drops the host, process and time, so that equal warnings from several ranks compare equal.
Strings nccl_warnings(std::string_view log) {
  Strings warnings;
  for (const std::string_view line : lines(log)) {
    if (const auto [place, text] = split_once(line, " NCCL WARN "); !text.empty()) {
      // untranslated: NCCL's own line
      add_once(warnings,
               fmt::format("{} NCCL WARN {}", place.substr(place.rfind(' ') + 1), trim(text).substr(0, 300)));
    }
  }
  return warnings;
}

std::optional<SpeedRange> all_reduce_range(const TestInput& input,
                                           const std::vector<Measurement>& measurements) {
  // When the NVSwitch computes the sums, the bus bandwidth exceeds the speed of a copy.
  constexpr double k_max_factor = 1.5;
  std::set<double> copies;
  for (const Measurement& each : measurements) {
    if (each.name == "peer-copy-engine" && each.status == MeasurementStatus::pass) {
      copies.insert(*each.value);
    }
  }
  if (copies.empty()) {
    return std::nullopt;
  }
  return SpeedRange{*copies.begin() * input.data.least.all_reduce, *copies.rbegin() * k_max_factor};
}

// Merges the finding with what `check` or the peer copies found of the same fault.
void report_failure(const TestInput& input, Finding finding, const os::VariableChanges& changes,
                    Report& report) {
  if (finding.id == cause::p2p_broken && !report.has_finding(finding.id)) {
    finding.values[fix::acs_unknown] = {};
  }
  merge_finding(report, std::move(finding), [&](const Finding& other) {
    // The other causes can have one finding for each variable. Its fix values identify the variable.
    const auto is_about = [&](const auto& change) {
      return all(checks::setting_values(input.snapshot, change.first),
                 [&](const auto& value) { return has(other.values, value); });
    };
    return other.id == cause::p2p_broken || other.id == cause::shm_too_small || any(changes, is_about);
  });
}

}  // namespace

NcclRanks::NcclRanks(const TestInput& input, std::vector<Device> devices, int first_rank, int size,
                     os::VariableChanges changes)
    : m_input(input),
      m_devices(std::move(devices)),
      m_first_rank(first_rank),
      m_size(size),
      m_changes(std::move(changes)),
      m_runner(input.runner_options) {}

void NcclRanks::start_next(const std::string& id) {
  const NcclRankConfig config{.device = m_devices[m_outcomes.size()],
                              .code = m_input.code(),
                              .nccl_paths = library_paths(m_input, m_input.data.nccl),
                              .bytes = static_cast<std::size_t>(m_input.data.size.all_reduce * k_mebibyte),
                              .rank = m_first_rank + static_cast<int>(m_outcomes.size()),
                              .size = m_size,
                              .id = id};
  m_outcomes.push_back(
      &m_runner.start(all_reduce_experiment(config, m_input.timeout(m_input.data.deadline.nccl), m_changes)));
}

std::string NcclRanks::start_rank_zero() {
  start_next("");
  m_runner.wait([&] { return m_outcomes.front()->notes.contains("id"); });
  return m_outcomes.front()->note("id");
}

AllReduceResult NcclRanks::run(const std::string& id, const std::string& log_name) {
  while (!id.empty() && m_outcomes.size() < m_devices.size()) {
    start_next(id);
  }
  // Once one rank has failed, the others would wait for it until the timeout.
  m_runner.wait([&] {
    return any(m_outcomes,
               [](const ExperimentResult* outcome) { return outcome->first_failure() != nullptr; });
  });
  m_runner.stop();

  AllReduceResult result{.worked = m_outcomes.size() == m_devices.size()};
  std::string log;
  for (const ExperimentResult* outcome : m_outcomes) {
    log += outcome->log;
    const StepResult& sum = outcome->steps.back();
    result.worked &= sum.state == StepState::done && !sum.readings.empty() && !sum.readings.front().wrong;
    for (const Reading& reading : sum.readings) {
      if (result.speed == 0 || reading.value < result.speed) {
        result.speed = reading.value;
      }
    }
    result.version = std::max(result.version, outcome->note("version"));
    if (outcome->notes.contains("load_error")) {
      result.load_error = outcome->note("load_error");
    }
  }
  // untranslated: NCCL's own line
  result.network = trim(text_between(log, "Using network ", "\n"));
  if (!result.worked) {
    describe_failure(result);
  }
  if (!log_name.empty()) {
    result.log_file =
        save_log(m_input, log_name, log, result.worked ? MeasurementStatus::pass : MeasurementStatus::fail);
  }
  return result;
}

void NcclRanks::describe_failure(AllReduceResult& result) const {
  std::map<std::string, std::vector<Device>> by_problem;
  std::string log;
  for (std::size_t i = 0; i < m_outcomes.size(); ++i) {
    if (const StepResult* fault = m_outcomes[i]->first_failure()) {
      by_problem[fault->describe()].push_back(m_devices[i]);
      add_once(result.error_output, fault->error);
      result.hung |= fault->state == StepState::hung;
    }
    for (const Reading& reading : m_outcomes[i]->steps.back().readings) {
      if (reading.wrong) {
        by_problem[tr("the sum is wrong: {details}", *reading.wrong)].push_back(m_devices[i]);
      }
    }
    log += m_outcomes[i]->log + "\n";
  }
  if (by_problem.empty()) {
    return;
  }
  for (const auto& [problem, devices] : by_problem) {
    result.evidence.push_back(fmt::format("{}: {}", describe_devices(devices), problem));
  }
  Strings warnings = nccl_warnings(log);
  result.hinted_workarounds = workarounds_hinted_by(m_input.data, join(warnings, "\n"));
  result.evidence.resize(std::min<std::size_t>(result.evidence.size(), 4));
  warnings.resize(std::min<std::size_t>(warnings.size(), 4));
  const Strings quoted = warnings.empty() ? last_lines(m_outcomes.front()->log, 2) : warnings;
  append(result.evidence, quoted);
  append(result.error_output, quoted);
}

Measurement measurement_of(const AllReduceResult& result, const std::string& name, const std::string& subject,
                           std::optional<SpeedRange> range) {
  if (!result.worked) {
    return {.name = name,
            .subject = subject,
            .status = MeasurementStatus::fail,
            .unit = "GB/s",
            .detail = join(result.evidence, "; ")};
  }
  return Measurement::of(
      {.name = name, .unit = "GB/s", .detail = "NCCL " + result.version, .value = result.speed}, subject,
      range);
}

bool blame_settings(const TestInput& input, const Strings& patterns, Finding& finding) {
  bool found = false;
  for (const auto& [name, setting] : input.snapshot.machine.nccl.settings) {
    if (matches_any(patterns, name) && setting.value != "0") {
      found = true;
      finding.evidence.push_back(tr("likely reason: {reason}", input.snapshot.describe_variable(name)));
      if (!setting.file) {
        finding.values[fix::unset].push_back(name);
      }
    }
  }
  return found;
}

NcclVerdict test_nccl(const TestInput& input, const std::vector<Device>& offered, TestResults& results) {
  Report& report = results.report;
  const std::vector<Device> devices =
      nccl_group(devices_with_free_memory(input, offered, cause::nccl_failed, report), report);
  if (devices.empty()) {
    return {};
  }
  const auto run_with = [&](const Strings& workarounds, const std::string& log_name = "") {
    NcclRanks ranks(input, devices, 0, static_cast<int>(devices.size()),
                    changes_for(input.data, workarounds));
    return ranks.run(ranks.start_rank_zero(), log_name);
  };
  const std::string gpus = describe_devices(devices);
  input.progress(tr("Running NCCL on {gpus}", gpus));
  const AllReduceResult plain = run_with({}, "nccl");
  if (plain.load_error) {
    report.skip({cause::nccl_failed},
                tr("NCCL is neither in the environment nor on the system ({reason})", *plain.load_error));
    return {};
  }
  const bool many = devices.size() > 1;
  const auto describe_speed = [&](const Measurement& measurement) {
    return many ? tr("right, with a bus bandwidth of {speed}", measurement.describe())
                : tr("right; with one GPU, no link is used");
  };
  Measurement measurement = measurement_of(
      plain, "all-reduce", gpus, many ? all_reduce_range(input, results.measurements) : std::nullopt);
  if (plain.worked && !many) {
    measurement.detail = tr("NCCL {version}; with one rank, this is a copy on the GPU", plain.version);
  }
  results.measurements.push_back(measurement);
  report::Section section{"NCCL " + plain.version,
                          {{tr("All-reduce"), plain.worked ? describe_speed(measurement) : tr("FAILED")}}};
  NcclVerdict verdict{.devices = whole_gpus(devices)};
  if (measurement.is_slow()) {
    Finding finding{cause::nccl_slow, Severity::warning, gpus,
                    tr("An all-reduce is far slower than copies between these GPUs.")};
    finding.evidence = {tr("bus bandwidth {speed}", measurement.describe())};
    blame_settings(input, {"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_MAX_*"}, finding);
    report.add(std::move(finding));
  } else if (!plain.worked) {
    Strings hinted = plain.hinted_workarounds;
    for (const Finding& finding : report.findings) {
      if (finding.severity == Severity::error) {
        append(hinted, workarounds_hinted_by(input.data, finding.id.text()));
      }
    }
    const WorkaroundSearch search = search_workarounds(
        input, applicable_workarounds(input, devices.size(), NodeCount::one), hinted, run_with);
    const std::string subject = tr("NCCL on {gpus}", gpus);
    verdict.changes = changes_for(input.data, search.workarounds);
    report_failure(input, nccl_failure_finding(input, subject, plain, search, devices.size()),
                   verdict.changes, report);
    if (search.success) {
      Measurement& fixed =
          results.measurements.emplace_back(measurement_of(*search.success, "all-reduce-with-fix", gpus));
      fixed.detail = to_shell_command(verdict.changes);
      section.rows.push_back(
          {verdict.changes.empty() ? tr("Once more") : tr("With the fix"), describe_speed(fixed)});
    } else {
      verdict = {.is_broken = true};
      add_root_cause(input, join(plain.error_output, "\n"), subject, report);
    }
  }
  if (plain.log_file) {
    section.rows.push_back({tr("Log"), *plain.log_file});
  }
  report.sections.push_back(std::move(section));
  return verdict;
}

}  // namespace gpuready::selftest
