#include "util/paths.h"

#include <algorithm>

#include "util/text.h"

namespace gpuready::inline util {

std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string join_path(std::string_view folder, std::string_view name) {
  if (name.starts_with('/') || folder.empty()) {
    return std::string(name);
  }
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

std::string normal_path(std::string_view path) {
  const bool absolute = path.starts_with('/');
  Strings parts;
  for (const std::string_view part : split(path, '/')) {
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (!part.empty() && part != "." && !(part == ".." && absolute)) {
      parts.emplace_back(part);
    }
  }
  return (absolute ? "/" : parts.empty() ? "." : "") + join(parts, "/");
}

bool is_under(std::string_view path, std::string_view folder) {
  return !folder.empty() && path.size() > folder.size() && path.starts_with(folder) &&
         (folder.ends_with('/') || path[folder.size()] == '/');
}

std::string_view relative_to(std::string_view path, std::string_view folder) {
  return is_under(path, folder) ? path.substr(folder.size() + (folder.ends_with('/') ? 0 : 1)) : path;
}

std::string without_credentials(std::string_view text) {
  std::string result;
  for (std::size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://")) {
    result.append(text.substr(0, at + 3));
    text.remove_prefix(at + 3);
    std::string_view url = text.substr(0, text.find_first_of(" \t\r\n`\""));
    text.remove_prefix(url.size());
    const std::string_view authority = url.substr(0, url.find('/'));
    const std::string_view after_colon = split_once(authority.substr(authority.find(']') + 1), ":").second;
    const bool has_password =
        !contains(authority, "@") && after_colon.find_first_not_of("0123456789") != std::string_view::npos;
    if (has_password && contains(url, "@")) {
      url.remove_prefix(url.find('@') + 1);  // People leave a slash in a password as it is.
    } else if (has_password && url.ends_with("...")) {
      url = "...";  // The line was cut off before the host.
    } else if (!authority.starts_with("git@")) {
      url.remove_prefix(authority.rfind('@') + 1);
    }
    result.append(split_once(url, "?").first);
  }
  return result.append(text);
}

}  // namespace gpuready::inline util
