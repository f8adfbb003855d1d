#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "formats/packaging/requirement.h"

// What a project's files say about its packages, in one form for all the formats.
namespace gpuready::project {

struct Dependency : formats::Requirement {
  std::string origin;  // "requirements.txt, line 3"
  Strings hashes;      // "sha256:..."; the file that is installed must have one of them
  // It was a conda package, and the index may have no such name or version.
  bool is_translated = false;
};

// Where one package comes from, if not from the usual indexes. The names are those of [tool.uv.sources].
struct SourceEntry {
  std::optional<std::string> index, url, git, rev, tag, branch, subdirectory;
  std::optional<std::string> path;  // absolute
  std::optional<bool> editable, workspace, package, lfs;
  std::optional<std::string> marker, extra, group;
  GPUREADY_FIELDS(index, url, git, rev, tag, branch, subdirectory, path, editable, workspace, package, lfs,
                  marker, extra, group)
};

struct IndexEntry {
  // uv asks an extra index before the default one. Poetry and PDM also have indexes that come after it.
  enum class Role { only_named_packages, extra, default_index, after_default };

  std::string name;  // may be empty
  std::string url;   // without a password
  Role role = Role::extra;
  formats::Json options = formats::Json::object();  // its other keys
};

struct Declarations {
  std::vector<Dependency> dependencies;
  std::vector<Dependency> constraints;
  // These replace every requirement on their package. One whose marker never holds removes the package.
  std::vector<Dependency> overrides;
  std::map<std::string, std::vector<SourceEntry>> sources;
  std::vector<IndexEntry> indexes;
  Strings find_links;
  // The installer's other settings, under the names that they have in [tool.uv].
  formats::Json settings = formats::Json::object();

  // A source that this one has already stays, and so does its default index.
  void add(const Declarations& more);
};

// Fails if `text` is not a requirement.
Result<Dependency> parse_dependency(std::string_view text, const std::string& origin);
// The requirement as text, after its members have been changed.
std::string requirement_text(const formats::Requirement& requirement);
// Whether the marker can hold on Linux with this processor, for some Python.
bool may_apply(const std::string& marker, const std::string& platform);

// Gives each `extra == 'name'` or `extra != 'name'` in the marker its value. Empty if it then always holds.
std::string with_extras_decided(std::string_view marker, const Strings& extras);

// The build that an index of PyTorch's holds, by the end of its URL: "cu128", "cpu", "rocm6.4". Else empty.
std::string torch_index_tag(std::string_view url);
// "12.8" for "cu128".
std::optional<std::string> cuda_of_tag(std::string_view tag);

}  // namespace gpuready::project
