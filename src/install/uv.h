#pragma once

#include "install/index_settings.h"
#include "os/file_writing.h"
#include "snapshot/target.h"

namespace gpuready::install {

// Makes commands for uv and git that have the project's indexes and passwords, and none of the settings that
// would send them to another project, Python or torch.
class Uv {
public:
  static Result<Uv> create(std::string path, IndexSettings indexes, const catalog::Catalog& catalog);

  os::Command command(const std::string& folder, const Strings& arguments) const;
  // It never asks for a password.
  os::Command git_command(const Strings& arguments, std::optional<os::Seconds> deadline = std::nullopt) const;

  // UV_CONFIG_FILE and UV_NO_CONFIG make uv ignore most of [tool.uv]. If one is set, this gives uv that table
  // of `pyproject` as a file of settings.
  Result<void> use_settings_of(const formats::Json& pyproject);
  void keep_downloads_in(const std::string& cache, const std::string& pythons);
  // `default_index` is the one under which the cache has its files.
  void go_offline(const std::string& default_index);

  const std::string& path() const { return m_path; }
  const IndexSettings& indexes() const { return m_indexes; }

private:
  Uv(std::string path, IndexSettings indexes, os::TemporaryFolder scratch);
  void set_variable(const std::string& name, std::optional<std::string> value);

  std::string m_path;
  IndexSettings m_indexes;
  std::shared_ptr<os::TemporaryFolder> m_scratch;
};

// The target as uv's --python-platform.
std::string uv_platform(const snapshot::Target& target);

}  // namespace gpuready::install
