#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/packaging/package_metadata.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// One .dist-info or .egg-info folder.
struct Distribution {
  snapshot::Package package;
  std::string metadata_folder;
  std::optional<std::string> problem;
  std::vector<formats::RecordedFile> libraries;  // with absolute paths
  Strings sources;                               // its .py files, below the package folder
  Strings path_files;                            // the names of its .pth files
};

bool is_metadata_folder(std::string_view name);
// The normalised name of the package that such a folder is named after.
std::string package_of_metadata_folder(std::string_view name);
bool is_library_name(std::string_view name);
Distribution read_distribution(const std::string& metadata_folder);

// What a .pth file makes importable.
struct PathFile {
  Strings folders;
  std::map<std::string, std::string> modules;  // from an editable install's finder
  bool builds_on_import = false;
};

PathFile read_path_file(const std::string& path);

}  // namespace gpuready::probe
