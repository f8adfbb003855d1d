#include "os/file_writing.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "os/special_files.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "util/paths.h"

namespace gpuready::os {

Result<void> make_folders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) {
    return fail("cannot create {path}: {reason}", path, error.message());
  }
  return {};
}

void make_link(const std::string& target, const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_symlink(target, path, ignored);
}

Result<void> copy_file(const std::string& from, const std::string& to) {
  std::error_code error;
  if (identity_of(from) != identity_of(to) || !exists(from)) {
    unlink(to.c_str());
    std::filesystem::copy_file(from, to, error);
  }
  if (error) {
    unlink(to.c_str());
    return fail("cannot copy {source} to {destination}: {reason}", from, to, error.message());
  }
  return {};
}

void remove_tree(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

Result<void> create_empty_file(const std::string& path) {
  if (!Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666))) {
    return fail("cannot create {path}: {reason}", path, system_error_text());
  }
  return {};
}

Result<void> rename_path(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) {
    return fail("cannot rename {source} to {destination}: {reason}", from, to, system_error_text());
  }
  return {};
}

Result<void> move_into_place(const std::string& from, const std::string& to) {
  struct stat old {};
  struct stat fresh {};
  const bool replaces =
      stat(to.c_str(), &old) == 0 && stat(from.c_str(), &fresh) == 0 && S_ISREG(old.st_mode);
  // A rename would break a hard link, or change the file's owner. Such a file is overwritten instead.
  if (!replaces || (old.st_nlink == 1 && old.st_uid == fresh.st_uid) || access(to.c_str(), W_OK) != 0) {
    return rename_path(from, to);
  }
  const auto content = read_bytes(from);
  const Descriptor file(open(to.c_str(), O_WRONLY | O_CLOEXEC));
  const auto size = static_cast<off_t>(content ? content->size() : 0);
  // The space is reserved first, so that a full disk leaves the old content.
  const bool has_room = size == 0 || fallocate(file.number(), FALLOC_FL_KEEP_SIZE, 0, size) == 0 ||
                        (errno != ENOSPC && errno != EDQUOT);
  if (!content || !file || !has_room || !write_all(file.number(), *content) ||
      ftruncate(file.number(), size) != 0 || fsync(file.number()) != 0) {
    return fail("cannot write {path}: {reason}", to, system_error_text());
  }
  unlink(from.c_str());
  return {};
}

Result<void> write_file_like(const std::string& path, std::string_view content, const std::string& model,
                             FileMode mode) {
  const std::string temporary = fmt::format("{}.{}.new", path, getpid());
  // In a shared folder, another user may own a file of that name, and could read or change the result.
  unlink(temporary.c_str());
  const bool is_private = mode == FileMode::private_data || mode == FileMode::private_cache;
  const int permissions = (is_private ? 0600 : 0666) | (mode == FileMode::program ? 0111 : 0);
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
  struct stat old {};
  if (file && stat(model.c_str(), &old) == 0) {
    std::ignore = fchown(file.number(), old.st_uid, old.st_gid);
    fchmod(file.number(), old.st_mode & 0777);
  }
  const bool is_written = file && write_all(file.number(), content) &&
                          (mode == FileMode::private_cache || fsync(file.number()) == 0);
  auto placed = is_written ? move_into_place(temporary, path)
                           : fail("cannot write {path}: {reason}", path, system_error_text());
  if (!placed) {
    unlink(temporary.c_str());
  }
  return placed;
}

Result<void> write_file(const std::string& path, std::string_view content, FileMode mode) {
  if (mode != FileMode::private_cache && is_special_file(path)) {
    return write_into_special_file(path, content);
  }
  const std::string target = follow_links(path);
  // Let the kernel follow the link too. It refuses a loop, and another user's link in a folder such as /tmp.
  if (target != path && access(path.c_str(), F_OK) != 0 && errno != ENOENT) {
    return fail("cannot write {path}: {reason}", path, system_error_text());
  }
  return write_file_like(target, content, target, mode);
}

void remove_unfinished_writes(const std::string& path) {
  const std::string prefix = fmt::format("{}.", file_name(path));
  for (const std::string& name : names_in(parent_of(path))) {
    if (name.starts_with(prefix) && name.ends_with(".new") &&
        parse_integer(split_once(name.substr(prefix.size()), ".new").first)) {
      unlink(join_path(parent_of(path), name).c_str());
    }
  }
}

Result<TemporaryFolder> TemporaryFolder::create() {
  const std::string parent = absolute_path(variable("TMPDIR").value_or("/tmp"));
  std::string path = join_path(parent, program_name() + "-XXXXXX");
  if (mkdtemp(path.data()) == nullptr) {
    return fail("cannot create a temporary folder in {folder}: {reason}. Point TMPDIR at another place",
                parent, system_error_text());
  }
  return TemporaryFolder(std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  remove_tree(m_path);
}

Result<Descriptor> lock_folder(const std::string& path) {
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Other failures mean that the file system has no locks, which must not stop the work.
  if (folder && flock(folder.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail("another {program} is working in {folder}; wait for it to finish", program_name(), path);
  }
  return folder;
}

}  // namespace gpuready::os
