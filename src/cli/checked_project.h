#pragma once

#include "checks/checks.h"
#include "setup/saved_environment.h"

namespace gpuready::cli {

// What the project that a command is run in adds to its flags: an environment, and a target.
class CheckedProject {
public:
  // `python` is what --python says. Fails for settings that cannot be read, and if the environment or the
  // settings would have to be taken from another user's files.
  static Result<CheckedProject> find(setup::ProjectSearch search, const std::optional<std::string>& python);

  // The .venv to read, if neither --python nor an activated environment comes first. It may be absent.
  const std::optional<std::string>& environment() const { return m_environment; }

  // The target that setup saved, if the machine shows no sign of a GPU. A broken driver is such a sign.
  std::optional<snapshot::TargetFlags> target_for(const snapshot::Snapshot& snapshot,
                                                  const catalog::Catalog& catalog) const;
  const std::string& folder() const { return m_folder; }

  // For the report's summary: the project, and what of it was not used.
  std::vector<report::Row> rows() const;

private:
  Result<void> choose_environment(const setup::ProjectSearch& search);

  std::string m_folder;  // empty outside a project
  std::optional<setup::SavedEnvironment> m_saved;
  std::optional<std::string> m_environment;
  Strings m_remarks;
};

// The warnings about a machine that has no GPU, such as a job that was granted none. A saved target must not
// hide them.
std::vector<report::Finding> warnings_without_gpu(const snapshot::Snapshot& snapshot,
                                                  const catalog::Catalog& catalog);

}  // namespace gpuready::cli
