#pragma once

#include <set>

#include "project/package_files.h"

// The part of reading that all formats share. A line may name a folder, whose package has lines of its own,
// so lines and packages are read by one class.
namespace gpuready::project {

class DeclarationReader {
public:
  struct Line {
    std::string text;  // a requirement, a path or a URL
    std::string origin;
    bool is_editable = false;
    Strings hashes;
  };

  DeclarationReader(Project& into, const ProjectRequest& asked, ProjectTools& with)
      : project(into), request(asked), tools(with) {}

  // Paths are relative to the project's folder, as they are for a pip that runs there.
  Result<void> add_dependency(const Line& line, Declarations& into);
  // For a constraint or an override.
  Result<Dependency> parse_line(const Line& line);
  // Fills in ${NAME}, and moves a password into the project's logins. Refuses a secret that would stay in it.
  Result<std::string> clean_url(std::string_view written);
  // PyTorch's own indexes are left to the plan, which prefers their CUDA.
  Result<void> add_index(std::string_view url, IndexEntry::Role role, const std::string& origin,
                         Declarations& into);
  Result<void> add_find_links(std::string_view place, const std::string& base, const std::string& origin,
                              Declarations& into);
  // [tool.uv], or a whole uv.toml. Paths in it are relative to `base`.
  Result<void> add_uv_settings(const formats::Json& table, const std::string& base, const std::string& origin,
                               Declarations& into);

  // The package in the project's folder. Call it once, before any line can name that folder.
  Result<void> add_root(PackageDescription package);
  // Lists the root's extras and groups that nothing has asked for.
  void finish();

  void leave_out(std::string what) { project.left_out.push_back(std::move(what)); }
  std::string shown_path(const std::string& path) const;

  Project& project;
  const ProjectRequest& request;
  ProjectTools& tools;

private:
  using Members = std::map<std::string, std::string>;  // names and folders

  struct Package {
    PackageDescription description;
    std::string name;
    std::set<std::string> sections;  // "", "extra:NAME" and "group:NAME", once they are chosen
    std::set<std::string> sections_read;
  };

  Result<std::string> with_name(const std::string& text);
  bool is_left_to_plan(const std::string& url, const std::string& origin);
  Result<Package*> open_package(const std::string& folder, bool needs_extras);
  Result<void> add_local(const Dependency& dependency, SourceEntry source, Declarations& into);
  void install_root();
  Result<void> add_sections(const std::string& folder, const Strings& sections);
  Result<void> add_section(const std::string& folder, const std::string& section);
  Result<void> add_package_line(const std::string& folder, const std::string& text,
                                const std::string& origin);
  Result<std::vector<SourceEntry>> sources_for(const std::string& folder, const std::string& name);
  Result<void> complete_source(SourceEntry& source, const std::string& name, const std::string& folder);
  const Members& workspace_members();
  Strings chosen_sections() const;
  Result<void> add_members(const Members& members);

  std::map<std::string, Package> m_packages;  // by folder
  std::optional<Members> m_members;
};

}  // namespace gpuready::project
