#pragma once

#include "os/download.h"
#include "os/variables.h"
#include "project/project.h"

// Combines a project's indexes with the machine's settings for uv and pip. uv ignores pip's settings, but
// many clusters and companies configure only pip, so those are translated.
namespace gpuready::install {

struct IndexSettings {
  std::string default_url;
  os::VariableChanges variables;  // for uv, git and curl
  Strings secret_variables;       // the names of all variables that hold a password
  std::vector<formats::Login> logins;
  std::optional<std::string> certificates;
  bool ignores_project_settings = false;  // UV_CONFIG_FILE or UV_NO_CONFIG is set

  // The request has the login for that server, if there is one.
  os::HttpRequest request_for(const std::string& url) const;
};

// Adds the constraint and override files that variables and pip.conf name, and the uv.toml if there is one.
// `prefix` is an environment whose own pip.conf counts.
void add_machine_files(project::ProjectRequest& request,
                       const std::optional<std::string>& prefix = std::nullopt);

// Completes the project's indexes: adds those from pip's settings, names each index, and adds one for each
// server that has a password. `stored` are the indexes now in pyproject.toml, which keep their names.
// `pip_indexes` has the names of those that came from pip, and is updated.
IndexSettings complete_indexes(project::Project& project, const std::vector<project::IndexEntry>& stored,
                               Strings& pip_indexes, const catalog::Catalog& catalog,
                               const std::optional<std::string>& prefix = std::nullopt);

bool can_download_python();
std::string uv_cache_folder();

}  // namespace gpuready::install
