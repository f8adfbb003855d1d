#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/libraries.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// A library or source file in the environment.
struct SiteFile {
  std::string path;
  std::string module;  // dotted, as Python would import it
  std::string package;
  std::optional<std::int64_t> recorded_size;
  bool absent = false;  // listed in RECORD, but deleted
};

struct SourceFolder {
  std::string path;
  Strings names;  // of its .py files, without the extension
};

// What is installed in an environment.
struct SiteContents {
  std::vector<snapshot::Package> packages;
  std::vector<snapshot::PathProblem> broken_metadata;
  std::vector<snapshot::PathProblem> unread;
  std::vector<SiteFile> libraries;  // sorted by path
  // Each top-level module's folders; only a namespace package has several.
  std::map<std::string, Strings, std::less<>> module_folders;
  std::map<std::string, std::string, std::less<>> module_files;

  // By dotted name, which the folders of a namespace package share.
  std::multimap<std::string, SourceFolder, std::less<>> source_folders;
  std::vector<snapshot::SharedFile> shared_files;
  std::map<std::string, std::string> metadata_folders;  // by package

  // The .py file of a dotted module name.
  std::optional<std::string> source_of(std::string_view module) const;
};

// Whether Python could import a file of this name: x.so, x.abi3.so or x.cpython-*.so, but not x.mpich.so.
bool has_module_name(std::string_view path);
// False if the file's name is tagged for another version of Python.
bool is_for_python(std::string_view path, const snapshot::Python& python);

// Also adds to the search path what .pth files and editable installs put there.
SiteContents read_site(snapshot::Python& python, const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
