#pragma once

#include "report/report.h"
#include "setup/saved_environment.h"
#include "snapshot/target.h"

namespace gpuready::workflow {

// The project in which a command runs. It supplies the default environment and the default target.
class CheckedProject {
public:
  // `python` is the value of --python. Fails if the settings are unreadable, or if the environment or the
  // settings that are needed belong to another user.
  static Result<CheckedProject> find(setup::ProjectSearch search, const std::optional<std::string>& python);

  // The .venv to read, unless --python or an activated environment takes precedence. It may not exist.
  const std::optional<std::string>& environment() const { return m_environment; }

  // The target that setup saved, if this machine has neither a GPU nor a driver, not even a broken one.
  std::optional<snapshot::TargetFlags> saved_target(const snapshot::Snapshot& snapshot,
                                                    const catalog::Catalog& catalog) const;
  const std::string& folder() const { return m_folder; }

  // Names the project, and those parts of it that were not used.
  std::vector<report::Row> summary_rows() const;

private:
  Result<void> choose_environment(const setup::ProjectSearch& search);

  std::string m_folder;  // empty outside a project
  std::optional<setup::SavedEnvironment> m_saved;
  std::optional<std::string> m_environment;
  Strings m_remarks;
};

// Judges this machine's driver, whatever the target is.
report::Report check_local_driver(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog);

}  // namespace gpuready::workflow
