// An all-reduce over this node's GPUs.
#include "selftest/stages/nccl.h"

#include "catalog/cause_ids.h"
#include "selftest/experiments/all_reduce.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// Without the host, process and time in front, so that ranks that say the same thing can be told.
Strings nccl_warnings(std::string_view log) {
  Strings warnings;
  for (const std::string_view line : lines(log)) {
    if (const auto [place, text] = split_once(line, " NCCL WARN "); !text.empty()) {
      add_once(warnings,
               fmt::format("{} NCCL WARN {}", place.substr(place.rfind(' ') + 1), trim(text).substr(0, 300)));
    }
  }
  return warnings;
}

std::optional<Range> all_reduce_range(const TestInput& input, const std::vector<Measurement>& measurements) {
  // With sums made inside the NVSwitch, bus bandwidth exceeds that of a copy.
  constexpr double k_most = 1.5;
  std::optional<Range> copies;
  for (const Measurement& each : measurements) {
    if (each.name == "peer-copy-engine" && each.status == Status::pass) {
      const Range so_far = copies.value_or(Range{*each.value, *each.value});
      copies = {std::min(so_far.low, *each.value), std::max(so_far.high, *each.value)};
    }
  }
  return copies ? std::optional(Range{copies->low * input.known.least.all_reduce, copies->high * k_most})
                : std::nullopt;
}

report::Finding slow_all_reduce(const TestInput& input, const Measurement& measurement) {
  report::Finding finding{cause::nccl_slow,
                          report::Severity::warning,
                          measurement.subject,
                          "An all-reduce is far slower than copies between these GPUs.",
                          {"bus bandwidth " + measurement.describe()}};
  for (const auto& [name, setting] : input.snapshot.machine.nccl.settings) {
    if (matches_any({"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_MAX_*"}, name) &&
        setting.value != "0") {
      finding.evidence.push_back("likely reason: " + input.snapshot.describe_variable(name));
      if (!setting.file) {
        finding.values[fix::unset].push_back(name);
      }
    }
  }
  return finding;
}

// What `check` or the copies found of the same fault becomes one finding with it.
void report_failure(const TestInput& input, report::Finding finding, const Search& search, Results& results) {
  Strings topics{"GPU", "/dev/shm"};
  for (const auto& change : changes_for(input.known, search.cure.value_or(Cure()).remedies)) {
    topics.push_back(change.first);
  }
  if (finding.id == cause::p2p_broken && !results.report.has_finding(finding.id)) {
    finding.values[fix::acs_unknown] = {};
  }
  results.confirm(std::move(finding), topics);
}

}  // namespace

NcclRanks::NcclRanks(const TestInput& input, std::vector<Device> devices, int first_rank, int size,
                     os::VariableChanges changes)
    : m_input(input),
      m_devices(std::move(devices)),
      m_first_rank(first_rank),
      m_size(size),
      m_changes(std::move(changes)),
      m_supervisor(input.supervision) {}

void NcclRanks::start_next(const std::string& id) {
  const RankOrders orders{.device = m_devices[m_trials.size()],
                          .code = m_input.code(),
                          .nccl_paths = library_paths(m_input, m_input.known.nccl),
                          .bytes = static_cast<std::size_t>(m_input.known.size.all_reduce * k_mebibyte),
                          .rank = m_first_rank + static_cast<int>(m_trials.size()),
                          .size = m_size,
                          .id = id};
  m_trials.push_back(&m_supervisor.start(
      all_reduce_experiment(orders, m_input.patience(m_input.known.deadline.nccl), m_changes)));
}

std::string NcclRanks::start_rank_zero() {
  start_next("");
  m_supervisor.wait([&] { return m_trials.front()->notes.contains("id"); });
  return m_trials.front()->note("id");
}

Attempt NcclRanks::run(const std::string& id, const std::string& log_name) {
  while (!id.empty() && m_trials.size() < m_devices.size()) {
    start_next(id);
  }
  // Once one rank has failed, the others would only wait for it.
  m_supervisor.wait(
      [&] { return any(m_trials, [](const Trial* trial) { return trial->first_fault() != nullptr; }); });
  m_supervisor.stop();

  Attempt attempt{.worked = m_trials.size() == m_devices.size()};
  std::string log;
  for (const Trial* trial : m_trials) {
    log += trial->log;
    const StepResult& sum = trial->steps.back();
    attempt.worked &= sum.ending == Ending::done && !sum.readings.empty() && !sum.readings.front().wrong;
    for (const Reading& reading : sum.readings) {
      attempt.speed = attempt.speed == 0 ? reading.value : std::min(attempt.speed, reading.value);
    }
    attempt.version = std::max(attempt.version, trial->note("version"));
    if (trial->notes.contains("absent")) {
      attempt.absent = trial->note("absent");
    }
  }
  attempt.network = trim(split_once(split_once(log, "Using network ").second, "\n").first);
  if (!attempt.worked) {
    describe_failure(attempt);
  }
  if (!log_name.empty()) {
    attempt.log_file = keep_log(m_input, log_name, log, attempt.worked ? Status::pass : Status::fail);
  }
  return attempt;
}

void NcclRanks::describe_failure(Attempt& attempt) const {
  std::map<std::string, std::vector<Device>> by_problem;
  Strings warnings;
  for (std::size_t i = 0; i < m_trials.size(); ++i) {
    if (const StepResult* fault = m_trials[i]->first_fault()) {
      by_problem[fault->describe()].push_back(m_devices[i]);
      attempt.hung |= fault->ending == Ending::hung;
    }
    for (const Reading& reading : m_trials[i]->steps.back().readings) {
      if (reading.wrong) {
        by_problem["the sum has " + *reading.wrong].push_back(m_devices[i]);
      }
    }
    for (const std::string& warning : nccl_warnings(m_trials[i]->log)) {
      add_once(warnings, warning);
    }
  }
  if (by_problem.empty()) {
    return;
  }
  for (const auto& [problem, devices] : by_problem) {
    attempt.evidence.push_back(fmt::format("{}: {}", labels_of(devices), problem));
  }
  attempt.hinted_remedies = remedies_hinted_by(m_input.known, join(warnings, "\n"));
  attempt.evidence.resize(std::min<std::size_t>(attempt.evidence.size(), 4));
  warnings.resize(std::min<std::size_t>(warnings.size(), 4));
  append(attempt.evidence, warnings.empty() ? last_lines(m_trials.front()->log, 2) : warnings);
}

Measurement measurement_of(const Attempt& attempt, const std::string& name, const std::string& subject,
                           std::optional<Range> range) {
  if (!attempt.worked) {
    return {.name = name,
            .subject = subject,
            .status = Status::fail,
            .unit = "GB/s",
            .detail = join(attempt.evidence, "; ")};
  }
  return Measurement::of({name, attempt.speed, "GB/s", "NCCL " + attempt.version}, subject, range);
}

NcclVerdict test_nccl(const TestInput& input, const std::vector<Device>& devices, Results& results) {
  const auto attempt = [&](const Strings& remedies, const std::string& log_name) {
    NcclRanks ranks(input, devices, 0, static_cast<int>(devices.size()), changes_for(input.known, remedies));
    return ranks.run(ranks.start_rank_zero(), log_name);
  };
  const std::string subject = labels_of(devices);
  input.progress("Running NCCL on " + subject);
  const Attempt plain = attempt({}, "nccl");
  if (plain.absent) {
    results.report.skip(
        {cause::nccl_failed},
        fmt::format("NCCL is neither in the environment nor on the system ({})", *plain.absent));
    return {};
  }
  const bool many = devices.size() > 1;
  const auto range = many ? all_reduce_range(input, results.measurements) : std::nullopt;
  const auto describe_speed = [&](const Measurement& measurement) {
    return many ? "right, with a bus bandwidth of " + measurement.describe()
                : "right; with one GPU, no link is used";
  };
  Measurement measurement = measurement_of(plain, "all-reduce", subject, range);
  measurement.detail += plain.worked && !many ? "; with one rank, this is a copy on the GPU" : "";
  results.measurements.push_back(measurement);
  report::Section section{"NCCL " + plain.version,
                          {{"All-reduce", plain.worked ? describe_speed(measurement) : "FAILED"}}};
  NcclVerdict verdict{NcclVerdict::State::works};
  if (measurement.is_slow()) {
    results.report.add(slow_all_reduce(input, measurement));
  } else if (!plain.worked) {
    Strings hinted = plain.hinted_remedies;
    for (const report::Finding& finding : results.report.findings) {
      append(hinted, finding.severity == report::Severity::error
                         ? remedies_hinted_by(input.known, finding.id.text())
                         : Strings());
    }
    const Search search = search_for_cure(input, remedies_that_apply(input, {devices.size()}), hinted,
                                          [&](const Strings& remedies) { return attempt(remedies, ""); });
    report_failure(input, failure_finding(input, "NCCL on " + subject, plain, search, devices.size()), search,
                   results);
    if (!search.cure) {
      verdict.state = NcclVerdict::State::broken;
      add_root_cause(input, join(plain.evidence, "\n"), "NCCL on " + subject, results.report);
    } else {
      verdict.changes = changes_for(input.known, search.cure->remedies);
      Measurement& cured = results.measurements.emplace_back(
          measurement_of(search.cure->attempt, "all-reduce-with-fix", subject));
      cured.detail = as_shell(verdict.changes);
      section.rows.push_back({verdict.changes.empty() ? "Once more" : "With the fix", describe_speed(cured)});
    }
  }
  if (plain.log_file) {
    section.rows.push_back({"Log", *plain.log_file});
  }
  results.report.sections.push_back(std::move(section));
  return verdict;
}

}  // namespace gpuready::selftest
