#pragma once

// Adds requirement lines and packages to a Project, for all file formats. A line may name a folder, and the
// package in that folder has lines of its own, so one class reads both. declaration_reader.cpp has the
// functions for lines, and local_packages.cpp has those for packages.

#include <compare>
#include <set>

#include "project/package_files.h"

namespace gpuready::project {

// One list of a package's dependencies: the required ones, an extra, or a dependency group.
struct DependencyList {
  enum class Kind { required, extra, group };

  Kind kind = Kind::required;
  std::string name;  // normalised

  // clang-tidy 14 takes the 0 in the generated comparison for a pointer.
  // NOLINTNEXTLINE(modernize-use-nullptr)
  auto operator<=>(const DependencyList&) const = default;
};

class DeclarationReader {
public:
  struct Line {
    std::string text;  // a requirement, a path or a URL
    std::string origin;
    bool is_editable = false;
    Strings hashes;
  };

  DeclarationReader(Project& result, const ProjectRequest& asked, ProjectTools& callbacks)
      : project(result), request(asked), tools(callbacks) {}

  // Paths are relative to the project's folder, as they are when pip runs there.
  Result<void> add_dependency(const Line& line, Declarations& into);
  // Parses a constraint or an override, which does not install the folder that it names.
  Result<Dependency> parse_line(const Line& line);
  // Expands ${NAME}, and moves a password to the project's logins. Fails if a secret would stay in the URL.
  Result<std::string> expand_url(std::string_view written);
  // PyTorch's own indexes are not added: they only set the preferred CUDA version.
  Result<void> add_index(std::string_view url, IndexEntry::Role role, const std::string& origin,
                         Declarations& into);
  Result<void> add_find_links(std::string_view location, const std::string& base, const std::string& origin,
                              Declarations& into);
  // `table` is [tool.uv] or a whole uv.toml. Paths in it are relative to `base`.
  Result<void> add_uv_settings(const formats::Json& table, const std::string& base, const std::string& origin,
                               Declarations& into);

  // Adds the package in the project's folder. Call it once, before any line can name that folder.
  Result<void> add_root(PackageDescription package);
  // Records which of the root's extras and groups were chosen. Call it after all lines are added.
  void record_extras_and_groups();

  void leave_out(std::string message) { project.left_out.push_back(std::move(message)); }
  std::string display_path(const std::string& path) const;

  Project& project;
  const ProjectRequest& request;
  ProjectTools& tools;

private:
  using Members = std::map<std::string, std::string>;  // from package name to folder

  struct Package {
    PackageDescription description;
    std::string name;
    std::set<DependencyList> chosen_lists;
    std::set<DependencyList> read_lists;
  };

  Result<std::string> with_package_name(const std::string& text);
  bool take_torch_index(const std::string& url, const std::string& origin);

  Error with_submodule_hint(const std::string& problem) const;
  Result<void> open_package(const std::string& folder, bool needs_extras);
  bool record_local_package(const std::string& name, const std::string& folder);
  void install_root();
  Result<void> add_local(Dependency dependency, SourceEntry source, Declarations& into);
  Result<void> add_lists(const std::string& folder, const std::vector<DependencyList>& lists);
  Result<void> add_list(const std::string& folder, const DependencyList& list);
  Result<void> add_package_line(const std::string& folder, Dependency dependency);
  Result<std::vector<SourceEntry>> sources_for(const std::string& folder, const std::string& name);
  Result<void> resolve_source(SourceEntry& source, const std::string& name, const std::string& folder);
  const Members& workspace_members();
  Result<void> add_member(const std::string& name, const std::string& folder);

  std::map<std::string, Package> m_packages;  // by folder
  std::optional<Members> m_members;
};

}  // namespace gpuready::project
