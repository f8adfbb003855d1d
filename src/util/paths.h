#pragma once

#include <string>
#include <string_view>

// Paths as text: nothing here looks at the file system.
namespace gpuready::inline util {

std::string_view file_name(std::string_view path);
std::string parent_of(std::string_view path);
// An absolute `name` stands alone.
std::string join_path(std::string_view folder, std::string_view name);
// Removes ".", ".." and repeated slashes.
std::string normal_path(std::string_view path);
bool is_under(std::string_view path, std::string_view folder);
// `path` itself when it is not under `folder`.
std::string_view relative_to(std::string_view path, std::string_view folder);

// The text with the user, password and query of every URL in it removed.
std::string without_credentials(std::string_view text);

}  // namespace gpuready::inline util
