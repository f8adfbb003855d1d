#pragma once

#include "formats/json.h"
#include "formats/packaging/requirement.h"
#include "util/ranges.h"

// A project's requirements, sources, indexes and installer settings, independent of the file format.
namespace gpuready::project {

struct Dependency : formats::Requirement {
  std::string origin;  // for messages: "requirements.txt, line 3", or only the path of a package's file
  Strings hashes;      // "sha256:..."; the installed file must have one of them
  // Translated from a conda package, so the index may not have this name or version.
  bool is_translated = false;

  // Whether it is in the project's own [project.dependencies], which setup can edit.
  bool is_in_project_table() const { return origin == "pyproject.toml"; }
};

// An entry of [tool.uv.sources]: where one package comes from, in place of the usual indexes.
struct SourceEntry {
  std::optional<std::string> index, url, git, rev, tag, branch, subdirectory;
  std::optional<std::string> path;  // absolute
  std::optional<bool> editable, workspace, package, lfs;
  std::optional<std::string> marker, extra, group;
  GPUREADY_FIELDS(index, url, git, rev, tag, branch, subdirectory, path, editable, workspace, package, lfs,
                  marker, extra, group)
};

struct IndexEntry {
  // uv searches extra indexes before the default index. Poetry and PDM can also search some after it.
  enum class Role { only_named_packages, extra, default_index, after_default };

  std::string name;  // may be empty
  std::string url;   // without a password
  Role role = Role::extra;
  formats::Json options = formats::Json::object();  // the other keys of [[tool.uv.index]]
};

struct Declarations {
  std::vector<Dependency> dependencies;
  std::vector<Dependency> constraints;
  // An override replaces every requirement on its package. With a false marker, it removes the package.
  std::vector<Dependency> overrides;
  std::map<std::string, std::vector<SourceEntry>> sources;
  std::vector<IndexEntry> indexes;
  Strings find_links;
  // Other installer settings, with the keys of [tool.uv].
  formats::Json settings = formats::Json::object();

  // Existing sources and an existing default index take precedence over those of `more`.
  void add(const Declarations& more);
  const IndexEntry* default_index() const;
};

Strings names_of(const auto& items) {
  return mapped(items, [](const auto& item) { return item.name; });
}

// A function for map_error(), which puts a file or line in front of the message.
inline auto error_in(const std::string& origin) {
  return [origin](const Error& error) { return Error{tr("{origin}: {reason}", origin, error.message)}; };
}

Result<Dependency> parse_dependency(std::string_view text, const std::string& origin);
// The normalised package name. Empty if `text` is not a requirement.
std::string requirement_name(std::string_view text);
// Formats the members again. Use it to update `text` after changing one of them.
std::string requirement_text(const formats::Requirement& requirement);
std::string with_extras(const std::string& name, const Strings& extras);
std::string with_marker(const std::string& requirement, std::string_view marker);
// An override that removes the package from the resolution.
std::string exclusion_override(const std::string& name);
// Whether the marker can be true on Linux with this processor, for some Python version.
bool may_apply(const std::string& marker, const std::string& platform);
// Replaces each `extra == 'name'` and `extra != 'name'` by a constant. Empty if the result is always true.
std::string evaluate_extras(std::string_view marker, const Strings& extras);

// For settings that take either one table or a list of tables.
formats::Json as_array(const formats::Json& value);

// The build tag at the end of a PyTorch index's URL: "cu128", "cpu", "rocm6.4". Empty for other URLs.
std::string torch_index_tag(std::string_view url);
// "12.8" for "cu128".
std::optional<std::string> cuda_of_tag(std::string_view tag);

}  // namespace gpuready::project
