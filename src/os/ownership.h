#pragma once

#include <optional>
#include <string>

// Checks against files and programs that another user of a shared machine has placed.
namespace gpuready::os {

// The name of the first untrusted user who owns `path` or anything in its chain of links. This user, root and
// the caller of sudo are trusted. Nothing for an absent path.
std::optional<std::string> untrusted_owner(const std::string& path);

// Whether anyone but its owner may add files to the folder.
bool is_shared_folder(const std::string& path);

// Searches only the absolute entries of PATH, because another user may own the current folder.
std::optional<std::string> find_tool(const std::string& name);

}  // namespace gpuready::os
