#pragma once

#include <functional>
#include <optional>

#include "catalog/catalog.h"
#include "os/helper.h"
#include "os/process.h"

namespace gpuready::monitor {

// Lets the check's findings bear out the job's. The result has the others too, which people have already
// seen.
report::Report join_check(report::Report& report, const report::Report& checked);

// Runs `check` for a job that is about to start, in a process of its own and with the job's variables.
class Preflight {
public:
  // With `exact`, a Python job whose own environment cannot be found is `failed`.
  enum class Scope { best_effort, exact };
  // After `failed`, the reason has been printed.
  enum class Verdict : char { go, stop, failed, crashed, unfinished };

  // `announce` is called in that process, whose standard output is our standard error. It says whether the
  // job should be stopped.
  Preflight(const Strings& command, const os::VariableChanges& variables,
            const std::optional<std::string>& python, Scope scope, const catalog::Catalog& catalog,
            const std::function<bool(const report::Report&)>& announce);

  Verdict wait(double seconds) const;
  // The check's report, if it has finished. Any process that keeps descriptor() can ask.
  std::optional<report::Report> report() const;
  int descriptor() const { return m_stored.number(); }
  void stop() { m_helper = os::Helper(); }

private:
  os::Descriptor m_stored;
  os::Descriptor m_verdict;
  os::Helper m_helper;
};

}  // namespace gpuready::monitor
