#pragma once

#include "install/index_settings.h"
#include "os/file_writing.h"
#include "snapshot/target.h"

namespace gpuready::install {

// Builds commands for uv and git. They get the project's indexes and passwords, but none of the user's
// variables that would select another project, Python or torch.
class Uv {
public:
  static Result<Uv> create(std::string path, IndexSettings indexes, const catalog::Catalog& catalog);

  os::Command command(const std::string& folder, const Strings& arguments) const;
  // git never prompts for a password.
  os::Command git_command(const Strings& arguments, std::optional<os::Seconds> deadline = std::nullopt) const;

  // UV_CONFIG_FILE and UV_NO_CONFIG make uv ignore most of [tool.uv]. If one of them is set, this passes that
  // table of `pyproject` to uv in a separate uv.toml.
  Result<void> use_settings_of(const formats::Json& pyproject);
  // Writes `pyproject` into a temporary folder, and makes later commands use its settings.
  Result<void> write_temp_project(const std::string& folder, formats::Json pyproject);
  void keep_downloads_in(const std::string& cache, const std::string& pythons);
  // `default_index` must be the index that filled the cache, because uv's cache is keyed by index.
  void go_offline(const std::string& default_index);

  const std::string& path() const { return m_path; }
  const IndexSettings& indexes() const { return m_indexes; }

private:
  Uv(std::string path, IndexSettings indexes, os::TemporaryFolder scratch);

  std::string m_path;
  IndexSettings m_indexes;
  std::shared_ptr<os::TemporaryFolder> m_scratch;
};

// The target as uv's --python-platform.
std::string uv_platform(const snapshot::Target& target);

}  // namespace gpuready::install
