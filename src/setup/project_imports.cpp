#include "setup/project_imports.h"

#include <map>
#include <set>

#include "catalog/cause_ids.h"
#include "formats/python/imports.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr std::size_t k_max_project_files = 5000;
constexpr std::size_t k_max_project_folders = 5000;

// Breadth first, so that the limits drop the deepest folders, such as those of a data set.
std::set<std::string> list_python_files(const std::string& top, report::Report& report) {
  const Strings skipped_folders{".*",           "__pycache__",   "test*",    "doc",     "docs",
                                "example*",     "third*party*",  "3rdparty", "vendor*", "build",
                                "node_modules", "site-packages", "wandb"};
  std::set<std::string> files;
  Strings folders{""};
  for (std::size_t i = 0; i < folders.size(); ++i) {
    if (i >= k_max_project_folders || files.size() >= k_max_project_files) {
      report.skip(
          {cause::import_failed},
          tr("the project is too large to read whole: {folder} and the folders after it were left out",
             folders[i]));
      break;
    }
    const std::string folder = folders[i];
    if (os::exists(fmt::format("{}/{}/pyvenv.cfg", top, folder)) ||
        os::exists(fmt::format("{}/{}/conda-meta", top, folder))) {
      continue;
    }
    for (const os::FolderEntry& entry :
         os::list_folder(join_path(top, folder)).value_or(std::vector<os::FolderEntry>())) {
      if (entry.is_folder && !entry.is_link && !matches_any(skipped_folders, entry.name)) {
        folders.push_back(join_path(folder, entry.name));
      } else if (entry.name.ends_with(".py") &&
                 !matches_any({"setup.py", "conftest.py", "test_*", "*_test.py", "noxfile.py"}, entry.name)) {
        files.insert(join_path(folder, entry.name));
      }
    }
  }
  return files;
}

std::vector<formats::PythonImport> unconditional_imports(const std::string& top, const std::string& file) {
  const std::string text = os::read_text(join_path(top, file)).value_or("");
  const formats::PythonSource source(text);
  const std::vector<bool> always_runs = formats::unconditional_statements(source);
  const std::string package = contains(file, "/") ? replace_all(parent_of(file), "/", ".") : "";
  std::vector<formats::PythonImport> imports;
  for (std::size_t i = 0; i < always_runs.size(); ++i) {
    if (always_runs[i]) {
      append(imports, formats::parse_import(source.statements()[i], package));
    }
  }
  return imports;
}

// The folder in which Python would find `module`, if the module is part of the project. Python looks beside
// the script, and scripts often add a folder above them to sys.path.
std::optional<std::string> find_own_module(const std::string& top, const std::string& file,
                                           std::string_view module) {
  Strings bases{"", "src"};
  for (std::string folder = parent_of(file); folder != "."; folder = parent_of(folder)) {
    if (!os::exists(fmt::format("{}/{}/__init__.py", top, folder)) || folder == parent_of(file)) {
      bases.push_back(folder);
    }
  }
  const auto* base = first(bases, [&](const std::string& place) {
    const std::string path = fmt::format("{}/{}/{}", top, place, split_once(module, ".").first);
    return (os::exists(path + ".py") && normal_path(path + ".py") != join_path(top, file)) ||
           !os::glob_paths(path + "/*.py").empty() || !os::glob_paths(path + "/*/*.py").empty();
  });
  return base == nullptr ? std::nullopt : std::optional(*base);
}

bool is_entry_file(const std::string& file) {
  const auto parts = split(file.starts_with("src/") ? std::string_view(file).substr(4) : file, '/');
  return parts.size() == 1 || (parts.size() == 2 && parts.back().starts_with("__"));
}

}  // namespace

std::vector<ProjectImport> find_project_imports(const std::string& folder, report::Report& report) {
  std::set<std::string> unread = list_python_files(folder, report);
  Strings queue;
  std::copy_if(unread.begin(), unread.end(), std::back_inserter(queue), is_entry_file);
  std::map<std::pair<std::string, std::string>, ProjectImport> found;
  std::map<std::pair<std::string, std::string>, std::optional<std::string>> bases;
  // First the entry files and all that they import, then the remaining files.
  for (const bool is_main : {true, false}) {
    while (!queue.empty()) {
      const std::string file = queue.back();
      queue.pop_back();
      if (unread.erase(file) == 0) {
        continue;
      }
      for (const formats::PythonImport& line : unconditional_imports(folder, file)) {
        const auto [base, is_new] =
            bases.try_emplace({parent_of(file), std::string(split_once(line.module, ".").first)});
        if (is_new) {
          base->second = find_own_module(folder, file, line.module);
        }
        const std::string member = line.member == "*" ? "" : line.member;
        if (!base->second && !line.module.empty()) {
          found.try_emplace({line.module, member}, ProjectImport{line.module, member, file, is_main});
          continue;
        }
        std::string path = base->second.value_or("");
        const std::string dotted = line.module + "." + member;
        for (const std::string_view part : split(dotted, '.')) {
          path = join_path(path, part);
          append(queue, {path + ".py", path + "/__init__.py"});
        }
      }
    }
    queue.assign(unread.begin(), unread.end());
  }
  return mapped(found, [](const auto& entry) { return entry.second; });
}

}  // namespace gpuready::setup
