#include "os/file_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/file_writing.h"
#include "os/files.h"
#include "util/paths.h"

namespace gpuready::os {
namespace {

std::optional<struct stat> own_status(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

Result<void> move_entries(const std::string& from, const std::string& to) {
  const auto entries = list_folder(from);
  if (!entries) {
    return fail("cannot read {path}: {reason}", from, entries.error().message);
  }
  for (const FolderEntry& entry : *entries) {
    TRY(move_tree(join_path(from, entry.name), join_path(to, entry.name)));
  }
  remove_folder_if_empty(from);
  return {};
}

}  // namespace

bool is_real_folder(const std::string& path) {
  const auto status = own_status(path);
  return status && S_ISDIR(status->st_mode);
}

Result<void> move_tree(const std::string& from, const std::string& to) {
  const bool moves_folder = is_real_folder(from);
  if (moves_folder && is_folder(to)) {
    return move_entries(from, to);
  }
  TRY(make_folders(parent_of(to)));
  if (moves_folder) {
    TRY(remove_file(to));
  }
  if (rename(from.c_str(), to.c_str()) == 0) {
    return remove_file(from);  // Between two links to one file, rename() does nothing.
  }
  if (errno != EXDEV) {
    return fail("cannot rename {source} to {destination}: {reason}", from, to, system_error_text());
  }
  // Another file system, or a folder in a lower layer of a container's image.
  if (moves_folder) {
    TRY(make_folder_like(to, from));
    return move_entries(from, to);
  }
  TRY(copy_exactly(from, to));
  return remove_file(from);
}

Result<void> make_folder_like(const std::string& path, const std::string& model) {
  TRY(make_folders(path));
  if (const auto status = own_status(model)) {
    std::ignore = chown(path.c_str(), status->st_uid, status->st_gid);
    chmod(path.c_str(), (status->st_mode & ALLPERMS) | S_IRWXU);
  }
  return {};
}

Result<void> copy_exactly(const std::string& from, const std::string& to) {
  // A kill must not leave half a file under the final name.
  const std::string temporary = to + ".copying";
  TRY(remove_file(temporary));
  if (const auto target = link_target(from)) {
    make_link(*target, temporary);
  } else {
    TRY(copy_file(from, temporary));
  }
  copy_change_time(from, temporary);
  return rename_path(temporary, to);
}

Result<void> link_or_copy(const std::string& from, const std::string& to) {
  return link(from.c_str(), to.c_str()) == 0 ? Result<void>() : copy_exactly(from, to);
}

void copy_change_time(const std::string& from, const std::string& to) {
  if (const auto status = own_status(from)) {
    const std::array times{status->st_atim, status->st_mtim};
    utimensat(AT_FDCWD, to.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
}

bool are_identical(const std::string& one, const std::string& other) {
  const auto a = own_status(one);
  const auto b = own_status(other);
  if (!a || !b) {
    return false;
  }
  if (a->st_dev == b->st_dev && a->st_ino == b->st_ino) {
    return true;
  }
  if (a->st_mode != b->st_mode || a->st_size != b->st_size || a->st_mtim.tv_sec != b->st_mtim.tv_sec ||
      a->st_mtim.tv_nsec != b->st_mtim.tv_nsec) {
    return false;
  }
  if (S_ISLNK(a->st_mode)) {
    return link_target(one) == link_target(other);
  }
  const auto content = read_bytes(one);
  return content && *content == read_bytes(other).value_or("");
}

bool is_newer(const std::string& one, const std::string& other) {
  const auto a = own_status(one);
  const auto b = own_status(other);
  return a && b &&
         std::pair(a->st_mtim.tv_sec, a->st_mtim.tv_nsec) > std::pair(b->st_mtim.tv_sec, b->st_mtim.tv_nsec);
}

Result<void> remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR && errno != EISDIR) {
    return fail("cannot remove {path}: {reason}", path, system_error_text());
  }
  return {};
}

bool remove_folder_if_empty(const std::string& path) {
  return rmdir(path.c_str()) == 0;
}

std::int64_t tree_size(const std::string& path) {
  const auto status = own_status(path);
  if (!status || !S_ISDIR(status->st_mode)) {
    return status ? status->st_size : 0;
  }
  std::int64_t size = 0;
  for (const std::string& name : names_in(path)) {
    size += tree_size(join_path(path, name));
  }
  return size;
}

bool is_writable_folder(const std::string& path) {
  struct stat status {};
  return access(path.c_str(), W_OK) == 0 && stat(path.c_str(), &status) == 0 &&
         (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) != 0;
}

}  // namespace gpuready::os
