#include "probe/imports/module_finder.h"

#include <algorithm>

#include "util/paths.h"

namespace gpuready::probe::imports {
namespace {

auto first_entry_from(const std::vector<os::FolderEntry>& entries, std::string_view name) {
  return std::partition_point(entries.begin(), entries.end(),
                              [&](const os::FolderEntry& entry) { return entry.name < name; });
}

}  // namespace

const std::vector<os::FolderEntry>* ModuleFinder::list(const std::string& folder) {
  auto listing = m_listings.find(folder);
  if (listing == m_listings.end()) {
    listing = m_listings.emplace(folder, os::list_folder(folder)).first;
  }
  return listing->second ? &*listing->second : nullptr;
}

ModuleLocation ModuleFinder::find_file(const std::string& folder, std::string_view name) {
  const auto* entries = list(folder);
  if (entries == nullptr) {
    return {os::is_absent(folder) ? ModuleLocation::Form::absent : ModuleLocation::Form::compiled};
  }
  ModuleLocation found;
  const std::string start = std::string(name) + ".";
  for (auto entry = first_entry_from(*entries, start);
       entry != entries->end() && entry->name.starts_with(start); ++entry) {
    const std::string_view ending = std::string_view(entry->name).substr(name.size());
    if (ending == ".py") {
      found.file = join_path(folder, entry->name);
      found.form = std::max(found.form, ModuleLocation::Form::source);
    } else if (ending.ends_with(".so") || ending == ".pyc") {
      found.form = ModuleLocation::Form::compiled;
      found.library = join_path(folder, entry->name);
    }
  }
  return found;
}

ModuleLocation ModuleFinder::find(const Strings& folders, std::string_view name) {
  ModuleLocation portions;
  for (const std::string& folder : folders) {
    if (const auto* entries = list(folder)) {
      const auto entry = first_entry_from(*entries, name);
      if (entry != entries->end() && entry->name == name && entry->is_folder) {
        const std::string path = join_path(folder, name);
        if (ModuleLocation package = find_file(path, "__init__");
            package.form != ModuleLocation::Form::absent) {
          package.folders = {path};
          return package;
        }
        portions.form = ModuleLocation::Form::namespace_package;
        portions.folders.push_back(path);
      }
    }
    if (ModuleLocation file = find_file(folder, name); file.form != ModuleLocation::Form::absent) {
      return file;
    }
  }
  return portions;
}

}  // namespace gpuready::probe::imports
