#include "probe/python/tool_environment.h"

#include "formats/packaging/package_metadata.h"
#include "os/files.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

bool is_own_tool_environment(const std::string& prefix) {
  const bool made_by_uv = file_name(parent_of(prefix)).starts_with("archive-v") ||
                          os::exists(join_path(prefix, "uv-receipt.toml"));
  if (!made_by_uv) {
    return false;
  }
  const auto entries = os::glob_paths(join_path(prefix, "lib/python3*/site-packages/*.dist-info"));
  return all(entries, [](const std::string& path) {
    return matches_any({"gpuready-*", "uv-*"}, file_name(path));
  });
}

}  // namespace

void leave_tool_environment() {
  const std::string own_folder = parent_of(os::own_path());
  if (!is_own_tool_environment(parent_of(own_folder))) {
    return;
  }
  Strings removed{own_folder};
  // `uv run` activates an overlay environment, which extends the user's own.
  if (const auto active = os::variable("VIRTUAL_ENV")) {
    auto settings = formats::parse_settings(os::read_text(join_path(*active, "pyvenv.cfg")).value_or(""));
    if (const std::string base = settings["extends-environment"]; !base.empty()) {
      removed.push_back(os::real_path(join_path(*active, "bin")).value_or(""));
      const bool is_venv = os::exists(join_path(base, "pyvenv.cfg"));
      os::change_variables({{"VIRTUAL_ENV", is_venv ? std::optional(base) : std::nullopt}});
    }
  }
  const std::string path = os::variable("PATH").value_or("");
  Strings kept;
  for (const std::string_view folder : split(path, ':')) {
    if (const auto real = os::real_path(std::string(folder)); !real || !has(removed, *real)) {
      kept.emplace_back(folder);
    }
  }
  os::change_variables({{"PATH", join(kept, ":")}});
}

}  // namespace gpuready::probe
