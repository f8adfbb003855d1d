#pragma once

#include "setup/alternatives.h"
#include "setup/workflow.h"

namespace gpuready::setup {

// Reads and plans one project, as often as is needed. Pipes are read, and build code is run, only once.
class Planner {
public:
  Planner(const PlanningMachine& machine, std::shared_ptr<const catalog::StackKnowledge> stacks,
          const catalog::Catalog& catalog)
      : m_machine(machine), m_stacks(std::move(stacks)), m_catalog(catalog) {}

  // With `needs_versions`, the packages of a separate project are also asked for versions that only a build
  // knows.
  Result<SetupInputs> read(const SetupOptions& options, bool needs_versions);
  // Afterwards there is a resolution, or the report says why not and offers a command that works.
  Result<PlanAttempt> plan(const SetupOptions& options, SetupInputs inputs);

  // The installer, with the project's indexes. The error says why it could not be fetched.
  Result<install::Uv> uv_for(const install::IndexSettings& indexes);
  void avoid_python_downloads() { m_can_download_python = false; }
  bool can_download() const { return m_can_download_python; }

private:
  Result<PlanAttempt> resolve(const SetupOptions& options, SetupInputs inputs, bool shows_progress);
  void give_tools(const SetupOptions& options);
  Result<project::BuiltMetadata> metadata_of(const std::string& folder, const project::Project& project,
                                             const SetupOptions& options);

  const PlanningMachine& m_machine;
  std::shared_ptr<const catalog::StackKnowledge> m_stacks;
  const catalog::Catalog& m_catalog;
  project::ProjectTools m_tools;
  std::optional<std::string> m_uv_path;
  std::map<std::string, Result<project::BuiltMetadata>> m_metadata;  // by folder
  std::map<std::string, std::optional<std::string>> m_names;         // by URL
  bool m_can_download_python = install::can_download_python();
};

}  // namespace gpuready::setup
