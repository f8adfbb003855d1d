#pragma once

#include <functional>
#include <optional>

#include "catalog/catalog.h"
#include "os/process.h"

namespace gpuready::monitor {

// With `strict`, the job starts only after a check of its own Python environment that finds no error.
enum class CheckMode { none, advisory, strict };

struct JobRequest {
  Strings command;
  os::VariableChanges variables;
  CheckMode check = CheckMode::advisory;
  std::optional<std::string> python;  // the environment to check, if not the command's own
};

// Adds the check's evidence and fixes to the findings of `summary` that have the same cause. A mistake in
// the command takes the place of its symptom. Returns that report with the check's other findings too.
report::Report merge_check(report::Report& summary, const report::Report& checked);

// Runs `check` for a job that is about to start, in a helper process that has the job's variables.
class Preflight {
public:
  // After `failed`, the reason has been printed.
  enum class Verdict : char { start, refuse, failed, crashed, unfinished };

  // `judge` is called in the helper, whose standard output is our standard error.
  Preflight(const JobRequest& job, const catalog::Catalog& catalog,
            const std::function<Verdict(const report::Report&)>& judge);

  Verdict wait(double seconds) const;
  // The check's report, if it has finished. It works in any process that has descriptor() open.
  std::optional<report::Report> report() const;
  int descriptor() const { return m_report_file.number(); }
  void stop() { m_helper = os::Process(); }

private:
  os::Descriptor m_report_file;
  os::Descriptor m_verdict;
  os::Process m_helper;
};

}  // namespace gpuready::monitor
