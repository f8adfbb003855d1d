#pragma once

#include "formats/python/notebook.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// One of the user's scripts or notebooks.
struct UserFile {
  SiteFile file;
  bool is_named = false;  // otherwise it was found in a folder
};

// `projects` are files and folders. What cannot be listed, or is not Python, is added to `unread`.
std::vector<UserFile> list_user_files(const Strings& projects, std::vector<snapshot::PathProblem>& unread);

// The Python in a source file or notebook.
Result<formats::NotebookCode> read_python_code(const std::string& path);

}  // namespace gpuready::probe
