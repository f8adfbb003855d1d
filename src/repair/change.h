// What a repair does to packages.
#pragma once

#include <map>
#include <optional>

#include "install/uv_pip.h"
#include "util/fields.h"

namespace gpuready::repair {

GPUREADY_ENUM(ChangeSource, wheel, build, conda)

// Installs, replaces or removes one package. With the same version on both sides, it is installed again.
struct Change {
  std::string name;
  std::optional<std::string> from;
  std::optional<std::string> to;
  ChangeSource source = ChangeSource::wheel;
  std::optional<std::int64_t> download_bytes;
  std::string reason;
  GPUREADY_FIELDS(name, from, to, source, download_bytes, reason)

  // As in install::WantedPackage.
  std::string index;
  std::string url;
  // If set, the resolver may choose any release in this range in place of `to`.
  std::string range;
  int years_back = 0;  // how much older the new release is
  // The package whose fault it cures, if that is another.
  std::string needed_by;
  // For a uv project: where pyproject.toml must name it, as a JSON pointer, and whether it needs a source.
  std::string project_list;
  bool adds_source = false;
  // The size of the file that is read to judge the change. conda fetches another.
  std::optional<std::int64_t> wheel_bytes;
  // Installed files are links into uv's cache, so damage to one may be damage to the other.
  bool avoids_cache = false;
  // conda's own name, version and build. It is asked only for some; the others follow from those.
  std::string conda_spec;
  bool is_conda_request = false;
  // For a build that must see the installed torch.
  bool builds_with_torch = false;
  std::map<std::string, std::string> build_variables;
  Strings build_tools;

  bool is_from_repository() const { return url.starts_with("git+"); }
  bool is_reinstall() const { return from == to; }
  Strings cache_flags() const { return avoids_cache ? Strings{"--no-cache"} : Strings(); }
  install::WantedPackage wanted() const { return {name, "==" + to.value(), index, url}; }
};

// By name.
using Changes = std::map<std::string, Change>;

// The effect of `earlier` and then `later`.
Changes combined(Changes earlier, const Changes& later);

// Equal for changes that give the same environment.
std::string signature_of(const Changes& changes);

// A first idea for a repair. The resolver adds what must change with it.
struct Proposal {
  Changes changes;
  // How unlikely it is to work. 1 weighs as much as changing one more package.
  double doubt = 0;
  // What must change with it is chosen from the releases of about this day.
  std::optional<int> day;
  std::string reason;
  // The package that fails, and those of its missing requirements that are safe to install by name.
  std::string package;
  Strings installable;
};

}  // namespace gpuready::repair
