#pragma once

#include <optional>
#include <string>

// Checks against files and programs that another user of a shared machine has placed.
namespace gpuready::os {

// The name of the owner of `path`, of a link on the way to its target, or of that target, if this is neither
// the user nor root. Under sudo, the user who called it counts as the user. Nothing for an absent path.
std::optional<std::string> other_owner(const std::string& path);

// Whether anyone but its owner may add files to the folder.
bool is_shared_folder(const std::string& path);

// A program that gpuready runs for itself. Relative entries of PATH are passed over, since the current folder
// may be anybody's.
std::optional<std::string> find_tool(const std::string& name);
// A colon-separated list without its relative and empty entries.
std::string absolute_entries(std::string_view list);

}  // namespace gpuready::os
