#pragma once

#include "probe/probe.h"
#include "setup/resolver.h"
#include "setup/working_command.h"

namespace gpuready::setup {

// The machine that the command runs on, and the target that it plans for.
struct PlanningMachine {
  probe::ProbeRequest probe;
  snapshot::Snapshot snapshot;
  snapshot::Target target;
};

// Reads and plans one project, as often as is needed. Pipes are read, and build code is run, only once.
class PlanningSession {
public:
  PlanningSession(const PlanningMachine& machine, const catalog::StackKnowledge& stacks,
                  const catalog::Catalog& catalog)
      : m_machine(machine), m_stacks(stacks), m_catalog(catalog) {}

  Result<SetupInputs> read(const SetupOptions& options);
  // The same, with the versions of a separate project's local packages that only their builds know. With a
  // made-up version, the installer would install such a package again at each run.
  Result<SetupInputs> read_for_install(const SetupOptions& options);
  // If the request is refused, the refusal offers a command that works, if one can be found.
  Result<PlanAttempt> plan(const SetupOptions& options, SetupInputs inputs);

  // The installer, with the project's indexes. The error says why it could not be fetched.
  Result<install::Uv> uv_for(const install::IndexSettings& indexes);
  void avoid_python_downloads() { m_can_download_python = false; }
  bool can_download_python() const { return m_can_download_python; }

private:
  Result<PlanAttempt> resolve(const SetupOptions& options, SetupInputs inputs, Progress progress);
  // For a project that is still being read. It completes the project's indexes.
  Result<install::Uv> uv_while_reading(project::Project& project);
  Result<project::BuiltMetadata> metadata_of(const std::string& folder, project::Project project,
                                             const std::optional<std::string>& python);
  std::optional<std::string> fetch_package_name(const std::string& url, project::Project project);
  void set_up_tools(const SetupOptions& options);

  const PlanningMachine& m_machine;
  const catalog::StackKnowledge& m_stacks;
  const catalog::Catalog& m_catalog;
  project::ProjectTools m_tools;
  std::optional<std::string> m_uv_path;
  std::map<std::string, Result<project::BuiltMetadata>> m_metadata_by_folder;
  std::map<std::string, std::optional<std::string>> m_name_by_url;
  bool m_can_download_python = install::can_download_python();
};

}  // namespace gpuready::setup
