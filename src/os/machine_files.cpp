#include "os/machine_files.h"

#include "os/files.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::os {

std::string MachineFiles::locate(std::string_view path) const {
  return path.starts_with('/') ? m_root + std::string(path) : std::string(path);
}

std::string MachineFiles::unrooted(std::string_view path) const {
  return std::string(is_under(path, m_root) ? path.substr(m_root.size()) : path);
}

std::string MachineFiles::resolve(const std::string& path) const {
  if (is_live()) {
    return real_path(path).value_or(path);
  }
  std::string resolved = "/";
  std::string rest = path;
  for (int steps = 0; !rest.empty() && steps < 1000; ++steps) {
    const auto [name, after] = split_once(rest, "/");
    const std::string next = normal_path(join_path(resolved, name));
    rest = std::string(after);
    if (const auto target = link_target(locate(next))) {
      rest = fmt::format("{}/{}", unrooted(*target), rest);
      if (rest.starts_with('/')) {
        resolved = "/";
      }
    } else {
      resolved = next;
    }
  }
  return resolved;
}

std::optional<std::string> MachineFiles::find_program(const std::string& name) const {
  for (const std::string& folder : contains(name, "/") ? Strings{""} : path_variable("PATH")) {
    // A link such as Debian's c++ must lead to the /etc/alternatives under the root.
    const std::string path = join_path(folder, name);
    if (is_executable(locate(is_live() || !path.starts_with('/') ? path : resolve(path)))) {
      return absolute_path(path);
    }
  }
  return std::nullopt;
}

bool MachineFiles::has(std::string_view path) const {
  return exists(locate(path));
}

std::optional<std::string> MachineFiles::text(std::string_view path) const {
  const auto content = read_text(locate(path));
  return content ? std::optional(std::string(trim(*content))) : std::nullopt;
}

std::optional<std::int64_t> MachineFiles::number(std::string_view path, int base) const {
  return parse_integer(text(path).value_or(""), base);
}

Strings MachineFiles::names(std::string_view folder) const {
  return names_in(locate(folder));
}

Strings MachineFiles::glob(std::string_view pattern) const {
  return mapped(glob_paths(locate(pattern)), [&](const std::string& path) { return unrooted(path); });
}

}  // namespace gpuready::os
