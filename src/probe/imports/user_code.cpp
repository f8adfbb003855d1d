#include "probe/imports/user_code.h"

#include "formats/python/imports.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

bool is_python_file(std::string_view name) {
  return lower(name).ends_with(".py") || lower(name).ends_with(".ipynb");
}

void add_folder_files(const std::string& folder, const std::string& module, std::vector<UserFile>& files,
                      std::vector<snapshot::PathProblem>& unread) {
  const auto entries = os::list_folder(folder);
  if (!entries) {
    unread.push_back({folder, entries.error().message});
    return;
  }
  if (has_name(*entries, "pyvenv.cfg") || has_name(*entries, "conda-meta")) {
    return;
  }
  for (const os::FolderEntry& entry : *entries) {
    const std::string_view stem = split_once(entry.name, ".").first;
    const std::string name = stem == "__init__" ? module : formats::join_dotted(module, stem);
    if (!entry.is_folder && is_python_file(entry.name)) {
      files.push_back({{join_path(folder, entry.name), name}});
    } else if (entry.is_folder && !entry.is_link && !stem.empty() &&
               !has(Strings{"__pycache__", "site-packages", "node_modules"}, entry.name)) {
      add_folder_files(join_path(folder, entry.name), name == "src" ? "" : name, files, unread);
    }
  }
}

}  // namespace

std::vector<UserFile> list_user_files(const Strings& projects, std::vector<snapshot::PathProblem>& unread) {
  std::vector<UserFile> files;
  for (const std::string& project : projects) {
    if (os::is_folder(project)) {
      add_folder_files(project, os::exists(project + "/__init__.py") ? std::string(file_name(project)) : "",
                       files, unread);
    } else if (contains(file_name(project), ".") && !is_python_file(project)) {
      unread.push_back({project, tr("only .py and .ipynb files are read")});
    } else {
      files.push_back({{project, "__main__"}, true});
    }
  }
  return files;
}

Result<formats::NotebookCode> read_python_code(const std::string& path) {
  std::string text = TRY(os::read_text(path));
  return lower(path).ends_with(".ipynb") ? formats::read_notebook(text)
                                         : formats::NotebookCode{std::move(text)};
}

}  // namespace gpuready::probe
