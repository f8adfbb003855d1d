#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/project_change.h"
#include "system/download.h"

namespace gpuready {

// What makes uv ignore most of [tool.uv] in pyproject.toml: a variable, or a uv.toml beside it.
struct Mask {
  std::optional<std::string> variable;
  std::string file;  // read instead, unless empty
};

// The user's package indexes. uv reads its own settings; pip's, which it ignores, are carried over.
struct IndexSettings {
  std::string default_url;  // with its credentials
  // Indexes that the project must name, so that a later plain `uv sync` uses them too.
  std::vector<IndexEntry> entries;
  std::vector<IndexEntry> known;
  VariableChanges variables;
  std::optional<std::string> certificates;
  std::optional<Mask> mask;

  Download request_for(const std::string& url) const {
    return {url, {"Accept: text/html, */*"}, variables, certificates};
  }
  // Names an index for the project. Its credentials go to uv through variables, never into a file.
  IndexEntry entry_for(const std::string& url, IndexEntry::Role role);
  void keep_login_out_of(std::string& url);
};

IndexSettings read_index_settings(const Project& project, const std::string& folder, const Catalog& catalog);

}  // namespace gpuready
