// The findings of `check`, as things to repair.
#pragma once

#include <set>

#include "catalog/catalog.h"
#include "snapshot/snapshot.h"
#include "snapshot/target.h"

namespace gpuready::repair {

// An error, or a warning that `fix` removes if it can.
struct Fault {
  report::Finding finding;
  // The same for this fault under other versions of the two packages.
  std::string key;
  // The package that fails, and the one that does not suit it. Either may be empty.
  std::string package;
  std::string provider;
  // Set if only a real import shows the fault. Then no candidate can be judged before it is installed.
  std::optional<snapshot::RealImport> real_import;

  bool is_error() const { return finding.severity == report::Severity::error; }
  bool concerns(const std::string& name) const { return name == package || name == provider; }
  // For the reason of a change.
  std::string description() const { return fmt::format("{}: {}", finding.subject, finding.summary); }
};

struct Diagnosis {
  snapshot::Snapshot snapshot;
  snapshot::Target target;
  report::Report report;
  std::vector<Fault> faults;  // errors first
  // What these need was not known until they were built, so their unmet requirements are faults too.
  Strings built_packages;

  const snapshot::Environment& environment() const { return snapshot.environment.value(); }
  // The main imports that were really run, and failed or succeeded.
  std::set<std::string> failed_imports() const;
  std::set<std::string> working_imports() const;
  std::set<std::string> hanging_imports() const;
};

std::vector<Fault> faults_in(const report::Report& report, const snapshot::Environment& environment,
                             const catalog::Catalog& catalog, const Strings& built_packages = {});

bool has_fault(const std::vector<Fault>& faults, const std::string& key);

}  // namespace gpuready::repair
