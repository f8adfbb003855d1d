#include "repair/package_files.h"

#include "formats/packaging/package_metadata.h"
#include "os/file_tree.h"
#include "os/files.h"
#include "probe/python/distributions.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

Strings listed_files(const std::string& metadata_folder) {
  Strings files;
  const std::string record = os::read_text(metadata_folder + "/RECORD").value_or("");
  for (const std::string_view line : lines(record)) {
    files.push_back(
        normal_path(join_path(parent_of(metadata_folder), formats::parse_record_line(line).path)));
  }
  // pip wrote this for a package that was installed by its setup.py.
  const std::string installed = os::read_text(metadata_folder + "/installed-files.txt").value_or("");
  for (const std::string_view line : lines(installed)) {
    files.push_back(normal_path(join_path(metadata_folder, line)));
  }
  // A damaged record must not take a whole folder with it.
  std::erase_if(files, [&](const std::string& path) {
    return path == parent_of(metadata_folder) || is_under(metadata_folder, path);
  });
  return files;
}

// Adds the largest parts of `folder` that hold only `files`. Returns true, and adds nothing, if that is all.
bool add_whole_parts(const std::string& folder, const std::set<std::string>& files,
                     std::set<std::string>& parts) {
  Strings whole;
  bool has_other = false;
  for (const std::string& name : os::names_in(folder)) {
    const std::string path = join_path(folder, name);
    const auto below = files.lower_bound(path + "/");
    const bool holds_some = below != files.end() && is_under(*below, path) && os::is_real_folder(path);
    if (holds_some ? add_whole_parts(path, files, parts)
                   : files.contains(path) && !os::is_real_folder(path)) {
      whole.push_back(path);
    } else if (name != "__pycache__") {
      has_other = true;
    }
  }
  if (!has_other && !folder.ends_with("-packages")) {
    return true;
  }
  for (const std::string& path : whole) {
    const Strings bytecode = bytecode_of(path);
    parts.insert(bytecode.begin(), bytecode.end());
    parts.insert(path);
  }
  return false;
}

}  // namespace

PackageFiles::PackageFiles(const Strings& folders) : m_folders(folders.begin(), folders.end()) {
  for (const std::string& folder : folders) {
    for (const std::string& name : filtered(os::names_in(folder), probe::is_metadata_folder)) {
      const std::string package = probe::package_of_metadata_folder(name);
      m_metadata_folders.emplace(package, join_path(folder, name));
      append(m_files[package], listed_files(join_path(folder, name)));
    }
  }
}

bool PackageFiles::is_listed(const std::string& path) const {
  return any(m_metadata_folders, [&](const auto& entry) { return is_under(path, entry.second); }) ||
         any(m_files, [&](const auto& entry) { return has(entry.second, path); });
}

std::set<std::string> PackageFiles::paths_of(const Strings& names) const {
  std::set<std::string> files;
  std::set<std::string> parts;
  for (const auto& [package, folder] : m_metadata_folders) {
    if (has(names, package)) {
      parts.insert(folder);
      const Strings own = filtered(m_files.at(package), [&folder = folder](const std::string& path) {
        return !is_under(path, folder) && !contains(path, "/__pycache__/");
      });
      files.insert(own.begin(), own.end());
    }
  }
  for (const auto& [package, others] : m_files) {
    for (const std::string& path : has(names, package) ? Strings() : others) {
      files.erase(path);
    }
  }
  for (const std::string& folder : m_folders) {
    add_whole_parts(folder, files, parts);
  }
  // Programs, headers and data.
  for (const std::string& path : files) {
    if (!any(m_folders, [&](const std::string& folder) { return is_under(path, folder); }) &&
        !os::is_absent(path) && !os::is_real_folder(path)) {
      parts.insert(path);
    }
  }
  return parts;
}

std::string metadata_folder_in(const std::string& folder, const std::string& name) {
  const Strings entries = os::names_in(folder);
  const std::string* found = first(entries, [&](const std::string& entry) {
    return probe::is_metadata_folder(entry) && probe::package_of_metadata_folder(entry) == name;
  });
  return found != nullptr ? join_path(folder, *found) : "";
}

std::int64_t seconds_since_installation(const snapshot::Package& package) {
  return os::seconds_since_change(metadata_folder_in(package.folder, package.name)).value_or(0);
}

Strings bytecode_of(const std::string& source) {
  if (!source.ends_with(".py")) {
    return {};
  }
  const std::string folder = parent_of(source) + "/__pycache__";
  const std::string_view stem = file_name(source).substr(0, file_name(source).size() - 2);
  return mapped(
      filtered(os::names_in(folder), [&](const std::string& name) { return name.starts_with(stem); }),
      [&](const std::string& name) { return join_path(folder, name); });
}

Strings own_site_folders(const snapshot::Python& python) {
  return filtered(python.search_path, [&](const std::string& folder) {
    return matches_pattern("lib*/python3*/site-packages", relative_to(folder, python.prefix));
  });
}

}  // namespace gpuready::repair
