#pragma once

#include "os/download.h"
#include "project/project.h"

// The machine's own settings for uv and pip, joined with a project's indexes. uv reads its own settings;
// pip's, which it ignores, are carried over.
namespace gpuready::install {

struct IndexSettings {
  std::string default_url;
  // The variables for uv, git and curl, and the names of all variables that hold a password.
  os::VariableChanges variables;
  Strings secret_variables;
  std::vector<formats::Login> logins;
  std::optional<std::string> certificates;
  bool ignores_project_settings = false;

  // With the login for that server, if there is one.
  os::Download request_for(const std::string& url) const;
};

// Fills in the files that variables and pip's settings name, and the uv.toml that replaces [tool.uv].
void add_machine_files(project::ProjectRequest& request);

// Completes the project's indexes: adds those of pip's settings, gives each a name, and adds one for each
// server that has a password. `stored` are those in pyproject.toml now, and keep their names. `pip_indexes`
// names those among them that came from pip, and is brought up to date.
IndexSettings settle_indexes(project::Project& project, const std::vector<project::IndexEntry>& stored,
                             Strings& pip_indexes, const catalog::Catalog& catalog);

// Whether uv may download a Python.
bool can_download_python();
// Where uv keeps downloads and builds.
std::string uv_cache_folder();

}  // namespace gpuready::install
