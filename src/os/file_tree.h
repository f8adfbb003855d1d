// Folders as whole trees, for changes that must be undone exactly. No function here changes a file's content
// in place, since that file may be a hard link into an installer's cache.
#pragma once

#include <cstdint>
#include <string>

#include "util/result.h"

namespace gpuready::os {

// A folder, and not a link to one.
bool is_real_folder(const std::string& path);

// Renames `from`, and creates the parents of `to`. If both are folders they are merged, and files of `from`
// replace those in `to`. After an interruption, the same call finishes the move.
Result<void> move_tree(const std::string& from, const std::string& to);

// These three keep the permissions. The last two also keep the time of the last change, and follow no link.
Result<void> make_folder_like(const std::string& path, const std::string& model);
Result<void> copy_exactly(const std::string& from, const std::string& to);
Result<void> link_or_copy(const std::string& from, const std::string& to);

void copy_change_time(const std::string& from, const std::string& to);

// Whether one is a hard link to the other, or an exact copy.
bool are_identical(const std::string& one, const std::string& other);

// Whether `one` was changed after `other`. False if either is missing.
bool is_newer(const std::string& one, const std::string& other);

// Does nothing to a folder, or if there is no such file.
Result<void> remove_file(const std::string& path);
// Returns whether it was removed.
bool remove_folder_if_empty(const std::string& path);

// The sum of the files' sizes.
std::int64_t tree_size(const std::string& path);

// False also for root, if the folder's permissions forbid everyone to write.
bool is_writable_folder(const std::string& path);

}  // namespace gpuready::os
