#pragma once

#include <string>
#include <unordered_map>

#include "os/files.h"

namespace gpuready::probe::imports {

struct ModuleLocation {
  enum class Form { absent, source, compiled, namespace_package };

  Form form = Form::absent;
  std::string file;
  Strings folders;  // of a package
  std::string library;
};

// Finds modules in folders as Python's path finder does. Each folder is listed once.
class ModuleFinder {
public:
  // A module in a folder that cannot be read counts as compiled: it may exist, and nothing is known of it.
  ModuleLocation find(const Strings& folders, std::string_view name);
  // Null if the folder cannot be read.
  const std::vector<os::FolderEntry>* list(const std::string& folder);

private:
  ModuleLocation find_file(const std::string& folder, std::string_view name);

  std::unordered_map<std::string, Result<std::vector<os::FolderEntry>>> m_listings;
};

}  // namespace gpuready::probe::imports
