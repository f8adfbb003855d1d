// Lists what is installed. Metadata alone is not enough: editable installs have no list of files, and files
// may have been deleted or overwritten since. So the package folders are walked as well, and the two views
// are compared.
#include "probe/python/site_contents.h"

#include <set>
#include <unordered_map>

#include "formats/packaging/requirement.h"
#include "formats/packaging/version.h"
#include "formats/python/imports.h"
#include "os/files.h"
#include "probe/python/distributions.h"
#include "util/message.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

// One top-level package, and what walking it found.
struct ModuleTree {
  std::string path;
  std::string module;
  std::string package;  // known in advance only for an editable install
  // A source checkout also holds data and build folders, so there only Python packages are entered.
  bool in_checkout = false;
  std::vector<SiteFile> libraries;
  std::vector<snapshot::PathProblem> unread;
  std::multimap<std::string, SourceFolder, std::less<>> sources;
};

bool is_site_folder(std::string_view folder) {
  return folder.ends_with("site-packages") || folder.ends_with("dist-packages");
}

class TreeWalker {
public:
  TreeWalker(ModuleTree& tree, const catalog::LibraryKnowledge& knowledge)
      : m_tree(tree), m_knowledge(knowledge) {}

  // `plain_depth` counts the folders since the last one with an __init__.py.
  void walk(const std::string& folder, const std::string& module, int parent_plain_depth, bool in_package) {
    const auto entries = os::list_folder(folder);
    if (!entries) {
      m_tree.unread.push_back({folder, entries.error().message});
      return;
    }
    const auto holds = [&](std::string_view name) {
      return any(*entries, [&](const os::FolderEntry& e) { return e.name == name; });
    };
    if (m_tree.in_checkout && holds("pyvenv.cfg")) {
      return;
    }
    const bool is_package = holds("__init__.py");
    const int plain_depth = is_package ? 0 : parent_plain_depth + 1;
    in_package |= is_package;
    SourceFolder& sources = m_tree.sources.emplace(module, SourceFolder{folder})->second;
    for (const os::FolderEntry& entry : *entries) {
      if (!entry.is_folder) {
        if (entry.name.ends_with(".py")) {
          sources.names.push_back(entry.name.substr(0, entry.name.size() - 3));
        } else if (is_library_name(entry.name) && (!m_tree.in_checkout || in_package)) {
          m_tree.libraries.push_back({join_path(folder, entry.name),
                                      fmt::format("{}.{}", module, split_once(entry.name, ".").first)});
        }
      } else if (should_enter(folder, entry, plain_depth, in_package)) {
        walk(join_path(folder, entry.name), module + "." + entry.name, plain_depth, in_package);
      }
    }
  }

private:
  bool should_enter(const std::string& folder, const os::FolderEntry& entry, int plain_depth,
                    bool in_package) {
    if (matches_any(m_knowledge.unsearched_folders, entry.name) ||
        (m_tree.in_checkout && plain_depth > (in_package ? 2 : 1))) {
      return false;
    }
    if (!entry.is_link) {
      return true;
    }
    const std::string target = os::real_path(join_path(folder, entry.name)).value_or("/");
    return !is_under(os::real_path(folder).value_or("") + "/", target) &&
           m_followed_links.insert(target).second;
  }

  ModuleTree& m_tree;
  const catalog::LibraryKnowledge& m_knowledge;
  std::set<std::string> m_followed_links;
};

class SiteReader {
public:
  SiteReader(snapshot::Python& python, const catalog::LibraryKnowledge& knowledge)
      : m_python(python), m_knowledge(knowledge) {}

  SiteContents read() {
    // Reading a folder's .pth files lengthens the search path.
    for (std::size_t i = 0; i < m_python.search_path.size(); ++i) {
      read_search_folder(i);
    }
    add_editable_modules();
    parallel_for(m_trees.size(), [&](std::size_t i) {
      if (os::is_folder(m_trees[i].path)) {
        TreeWalker(m_trees[i], m_knowledge).walk(m_trees[i].path, m_trees[i].module, 0, false);
      } else {
        m_trees[i].libraries.push_back({m_trees[i].path, m_trees[i].module});
      }
    });
    assign_owners();
    find_deleted_sources();
    m_site.packages = mapped(m_distributions, [](const Distribution& d) { return d.package; });
    return std::move(m_site);
  }

private:
  void read_search_folder(std::size_t index) {
    const std::string folder = m_python.search_path[index];
    const auto entries = os::list_folder(folder);
    if (!entries) {
      m_site.unread.push_back({folder, entries.error().message});
      return;
    }
    const auto metadata =
        filtered(*entries, [](const os::FolderEntry& e) { return is_metadata_folder(e.name); });
    std::vector<Distribution> found(metadata.size());
    parallel_for(found.size(),
                 [&](std::size_t i) { found[i] = read_distribution(join_path(folder, metadata[i].name)); });
    for (Distribution& distribution : found) {
      add_distribution(std::move(distribution));
    }
    const bool installed = is_site_folder(folder) || any(metadata, [](const os::FolderEntry& e) {
                             return e.name.ends_with(".dist-info");
                           });
    for (const os::FolderEntry& entry : *entries) {
      const std::string path = join_path(folder, entry.name);
      if (entry.name.ends_with(".pth") && is_site_folder(folder) && !entry.name.starts_with('.')) {
        index = add_path_file(path, index);
      } else if (!entry.is_folder && (entry.name.ends_with(".py") || is_library_name(entry.name))) {
        add_module_file(
            {path, std::string(formats::top_module(entry.name)), m_folder_owners[folder], !installed});
      } else if (entry.is_folder && !is_metadata_folder(entry.name) &&
                 !matches_any(m_knowledge.unsearched_folders, entry.name)) {
        add_module_folder({path, entry.name, m_folder_owners[folder], !installed});
      }
    }
  }

  void add_distribution(Distribution distribution) {
    const snapshot::Package& package = distribution.package;
    const auto known = m_by_name.find(package.name);
    if (known == m_by_name.end()) {
      if (distribution.problem) {
        m_site.broken_metadata.push_back({distribution.metadata_folder, *distribution.problem, package.name});
      }
      m_site.metadata_folders.emplace(package.name, distribution.metadata_folder);
      m_by_name.emplace(package.name, m_distributions.size());
      m_distributions.push_back(std::move(distribution));
      return;
    }
    snapshot::Package& earlier = m_distributions[known->second].package;
    if (earlier.folder == package.folder && earlier.version != package.version && !package.version.empty()) {
      m_site.broken_metadata.push_back(
          {distribution.metadata_folder,
           tr("version {version} is recorded in the same folder too", earlier.version), package.name});
    } else if (earlier.modules.empty()) {
      earlier.modules = package.modules;  // An editable install's list is in its checkout.
    }
  }

  // Inserts the file's folders into the search path after `index`, and returns the index of the last one.
  std::size_t add_path_file(const std::string& path, std::size_t index) {
    const PathFile file = read_path_file(path);
    const auto* owner =
        first(m_distributions, [&](const Distribution& d) { return has(d.path_files, file_name(path)); });
    const std::string package = owner != nullptr ? owner->package.name : "";
    for (const std::string& folder : file.folders) {
      if (os::is_folder(folder) && !has(m_python.search_path, folder)) {
        m_python.search_path.insert(m_python.search_path.begin() + static_cast<std::ptrdiff_t>(++index),
                                    folder);
        m_folder_owners[folder] = package;
      } else if (!os::exists(folder) && owner != nullptr && !owner->package.is_managed()) {
        m_site.broken_metadata.push_back(
            {path, tr("it points at {path}, which does not exist", folder), package});
      }
    }
    for (const auto& [module, location] : file.modules) {
      m_editable.push_back({location, module, package, true});
    }
    if (file.builds_on_import) {
      m_site.unread.push_back(
          {path, tr("this editable install builds its libraries when it is imported"), package});
    }
    return index;
  }

  void add_editable_modules() {
    for (const ModuleTree& tree : m_editable) {
      if (os::is_folder(tree.path)) {
        add_module_folder(tree);
        continue;
      }
      const Strings files = os::glob_paths(tree.path + ".*");
      if (files.empty()) {
        m_site.broken_metadata.push_back(
            {tree.path, tr("the source folder of this editable install does not exist"), tree.package});
      }
      for (const std::string& file : files) {
        if (file.ends_with(".py") || is_library_name(file)) {
          add_module_file({file, tree.module, tree.package, true});
        }
      }
    }
  }

  void add_module_file(ModuleTree tree) {
    if (tree.path.ends_with(".py")) {
      m_site.module_files.emplace(tree.module, tree.path);
    } else {
      m_trees.push_back(std::move(tree));
    }
  }

  // A regular package hides later folders of the same name. The folders of a namespace package are combined.
  void add_module_folder(ModuleTree tree) {
    Strings& folders = m_site.module_folders[tree.module];
    const bool follows_regular = !folders.empty() && os::exists(folders.front() + "/__init__.py");
    if (follows_regular && !has(m_knowledge.searched_on_every_path, tree.module)) {
      m_hidden_folders.push_back(tree.path);
      return;
    }
    const bool goes_first = !folders.empty() && !follows_regular && os::exists(tree.path + "/__init__.py");
    folders.insert(goes_first ? folders.begin() : folders.end(), tree.path);
    m_trees.push_back(std::move(tree));
  }

  void assign_owners() {
    std::unordered_map<std::string, std::pair<const Distribution*, const formats::RecordedFile*>> recorded;
    std::unordered_map<std::string, std::string> module_owners;
    for (const Distribution& distribution : m_distributions) {
      for (const formats::RecordedFile& file : distribution.libraries) {
        const auto [entry, added] = recorded.emplace(file.path, std::pair(&distribution, &file));
        if (!added && entry->second.first != &distribution) {
          add_shared_file(*entry->second.first, *entry->second.second, distribution, file);
        }
      }
      for (const std::string& module : distribution.package.modules) {
        module_owners.emplace(module, distribution.package.name);
      }
    }
    for (ModuleTree& tree : m_trees) {
      if (tree.package.empty()) {
        tree.package = module_owners.emplace(tree.module, formats::normalize_name(tree.module)).first->second;
      } else if (os::exists(tree.path + "/__init__.py")) {
        add_once(m_distributions[m_by_name.at(tree.package)].package.modules, tree.module);
      }
      for (SiteFile& file : tree.libraries) {
        const auto record = recorded.extract(file.path);
        file.package = record ? record.mapped().first->package.name : tree.package;
        file.recorded_size = record ? record.mapped().second->size : std::nullopt;
      }
      append(m_site.libraries, std::move(tree.libraries));
      append(m_site.unread, std::move(tree.unread));
      m_site.source_folders.merge(tree.sources);
    }
    for (const auto& [path, record] : recorded) {
      add_if_deleted(record.first->package, path);
    }
    std::sort(m_site.libraries.begin(), m_site.libraries.end(),
              [](const SiteFile& a, const SiteFile& b) { return a.path < b.path; });
  }

  // Two packages list the same library. Its size shows which of them was installed last.
  void add_shared_file(const Distribution& a, const formats::RecordedFile& a_file, const Distribution& b,
                       const formats::RecordedFile& b_file) {
    const auto size = static_cast<std::int64_t>(os::file_size(a_file.path).value_or(0));
    m_site.shared_files.push_back({a_file.path, {a.package.name, b.package.name}});
    if ((a_file.size == size) != (b_file.size == size)) {
      m_site.shared_files.back().written_by = (a_file.size == size ? a : b).package.name;
    }
  }

  // Clusters purge old files from scratch space, which leaves packages incomplete.
  void find_deleted_sources() {
    std::vector<Strings> deleted(m_distributions.size());
    parallel_for(deleted.size(), [&](std::size_t i) {
      const snapshot::Package& package = m_distributions[i].package;
      if (package.is_managed()) {
        return;
      }
      const SourceFolder* folder = nullptr;
      for (const std::string& path : std::exchange(m_distributions[i].sources, {})) {
        const std::string parent = parent_of(path);
        if (folder == nullptr || relative_to(folder->path, package.folder) != parent) {
          const auto found = m_site.source_folders.find(replace_all(parent, "/", "."));
          folder = found == m_site.source_folders.end() ? nullptr : &found->second;
        }
        const auto is_optional = [&](std::string_view part) {
          return part == ".." || matches_any(m_knowledge.optional_folders, part);
        };
        const std::string_view name = file_name(path);
        if (!(folder != nullptr && has(folder->names, name.substr(0, name.size() - 3))) &&
            !any(split(path, '/'), is_optional) && is_deleted(join_path(package.folder, path))) {
          deleted[i].push_back(path);
        }
      }
    });
    for (std::size_t i = 0; i < deleted.size(); ++i) {
      if (!deleted[i].empty()) {
        m_site.broken_metadata.push_back(
            {m_distributions[i].metadata_folder,
             tr("it lists files that are gone: {files}", format_list(deleted[i], 3)),
             m_distributions[i].package.name});
      }
    }
  }

  // A file in an unreadable folder does not count as deleted.
  bool is_deleted(const std::string& path) const {
    return !os::exists(path) && !any(m_site.unread, [&](const snapshot::PathProblem& folder) {
      return is_under(path, folder.path);
    });
  }

  void add_if_deleted(const snapshot::Package& package, const std::string& path) {
    const auto covers = [&](const std::string& folder) { return is_under(path, folder); };
    if (!package.is_managed() && is_under(path, package.folder) && is_deleted(path) &&
        !any(m_hidden_folders, covers)) {
      const std::string module =
          replace_all(split_once(relative_to(path, package.folder), ".").first, "/", ".");
      m_site.libraries.push_back({path, module, package.name, std::nullopt, true});
    }
  }

  snapshot::Python& m_python;
  const catalog::LibraryKnowledge& m_knowledge;
  SiteContents m_site;
  std::vector<Distribution> m_distributions;
  std::unordered_map<std::string, std::size_t> m_by_name;
  std::unordered_map<std::string, std::string> m_folder_owners;
  std::vector<ModuleTree> m_trees;
  std::vector<ModuleTree> m_editable;
  Strings m_hidden_folders;
};

}  // namespace

std::optional<std::string> SiteContents::source_of(std::string_view module) const {
  if (const auto file = module_files.find(module); file != module_files.end()) {
    return file->second;
  }
  for (const auto& [folder, name] :
       {std::pair(module, std::string_view("__init__")),
        std::pair(formats::parent_module(module), module.substr(module.rfind('.') + 1))}) {
    const auto [begin, end] = source_folders.equal_range(folder);
    for (auto entry = begin; entry != end; ++entry) {
      if (has(entry->second.names, name)) {
        return fmt::format("{}/{}.py", entry->second.path, name);
      }
    }
  }
  return std::nullopt;
}

bool has_module_name(std::string_view path) {
  const auto [name, suffix] = split_once(file_name(path), ".");
  const bool tagged = suffix.starts_with("cpython-") || suffix.starts_with("abi3");
  return all(name, [](char c) { return is_alphanumeric(c) || c == '_'; }) &&
         (suffix == "so" || (tagged && split_once(suffix, ".").second == "so"));
}

bool is_for_python(std::string_view path, const snapshot::Python& python) {
  const std::string_view tag = split_once(file_name(path), ".cpython-").second;
  return tag.empty() || python.version.empty() ||
         leading_digits(tag) == replace_all(formats::major_minor(python.version), ".", "");
}

SiteContents read_site(snapshot::Python& python, const catalog::LibraryKnowledge& knowledge) {
  return SiteReader(python, knowledge).read();
}

}  // namespace gpuready::probe
