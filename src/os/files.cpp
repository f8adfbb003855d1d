#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <system_error>

#include "os/dependency_recorder.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::os {
namespace {

constexpr std::size_t k_max_file_size = 64U << 20;

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  const bool found = stat(path.c_str(), &status) == 0;
  DependencyRecorder::record_status(path, found ? &status : nullptr);
  return found ? std::optional(status) : std::nullopt;
}

// Records the failure to open `path`, and returns it.
tl::unexpected<Error> open_failure(const std::string& path) {
  const bool absent = errno == ENOENT || errno == ENOTDIR;
  const bool denied = errno == EACCES;
  auto failure = system_failure();
  // A path behind a folder that we may not enter is as stable as an absent one.
  if (absent || (denied && !status_of(path))) {
    DependencyRecorder::record_status(path, nullptr);
  } else {
    DependencyRecorder::invalidate();
  }
  return failure;
}

tl::unexpected<Error> too_large() {
  return fail("it is larger than {size}", format_bytes(k_max_file_size));
}

}  // namespace

Result<OpenFile> OpenFile::open(const std::string& path) {
  OpenFile file;
  file.m_descriptor = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!file.m_descriptor || fstat(file.m_descriptor.number(), &status) != 0) {
    return open_failure(path);
  }
  DependencyRecorder::record_status(path, &status);
  if (!S_ISREG(status.st_mode)) {
    return fail("it is not a regular file");
  }
  file.m_size = status.st_size;
  file.m_identity = {status.st_dev, status.st_ino};
  return file;
}

std::optional<std::string> OpenFile::read(std::uint64_t offset, std::uint64_t length) const {
  if (!holds(offset, length)) {
    return std::nullopt;
  }
  std::string bytes(length, '\0');
  for (std::uint64_t filled = 0; filled < length;) {
    const ssize_t count = pread(m_descriptor.number(), bytes.data() + filled, length - filled,
                                static_cast<off_t>(offset + filled));
    if (count == 0 || (count < 0 && errno != EINTR)) {
      m_read_problem = count == 0
                           ? tr("it was cut short while it was being read; is an installation running?")
                           : tr("it failed while it was being read: {reason}", system_error_text());
      DependencyRecorder::invalidate();
      return std::nullopt;
    }
    filled += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

Result<std::string> OpenFile::read_start(std::size_t limit) const {
  lseek(m_descriptor.number(), 0, SEEK_SET);
  std::string bytes(std::min<std::size_t>(m_size + 1, limit), '\0');
  std::size_t filled = 0;
  while (filled < limit) {
    if (filled == bytes.size()) {
      bytes.resize(std::min(limit, filled * 2 + 4096));
    }
    const ssize_t count = ::read(m_descriptor.number(), bytes.data() + filled, bytes.size() - filled);
    if (count < 0 && errno != EINTR) {
      DependencyRecorder::invalidate();
      return system_failure();
    }
    filled += std::max<ssize_t>(count, 0);
    // Stopping at the stated size saves one system call for each ordinary file.
    if (count == 0 || (m_size > 0 && filled == m_size)) {
      break;
    }
  }
  bytes.resize(filled);
  return bytes;
}

void OpenFile::expect_scattered_reads() const {
  posix_fadvise(m_descriptor.number(), 0, 0, POSIX_FADV_RANDOM);
}

std::string system_error_text() {
  return std::generic_category().message(errno);
}

tl::unexpected<Error> system_failure() {
  return fail(Error{system_error_text()});
}

Result<std::string> read_bytes(const std::string& path) {
  auto bytes = OpenFile::open(path).and_then(
      [](const OpenFile& file) { return file.read_start(k_max_file_size + 1); });
  return bytes && bytes->size() > k_max_file_size ? too_large() : std::move(bytes);
}

Result<std::string> read_text(const std::string& path) {
  return read_bytes(path).map(decode_text);
}

Result<std::string> read_input(const std::string& path) {
  std::string bytes;
  const auto take = [&](std::string_view piece) {
    bytes += piece;
    return bytes.size() > k_max_file_size ? too_large() : Result<void>();
  };
  TRY(read_in_pieces(path, take));
  return decode_text(std::move(bytes));
}

Result<void> read_in_pieces(const std::string& path,
                            const std::function<Result<void>(std::string_view)>& take) {
  const Descriptor input(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input) {
    return system_failure();
  }
  std::string piece(128U << 10, '\0');
  for (;;) {
    const ssize_t count = read(input.number(), piece.data(), piece.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
      wait_for_input(input.number(), 60);
    } else if (count <= 0) {
      return count == 0 ? Result<void>() : system_failure();
    } else {
      TRY(take({piece.data(), static_cast<std::size_t>(count)}));
    }
  }
}

Result<std::vector<FolderEntry>> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  struct stat status {};
  if (!folder || fstat(dirfd(folder.get()), &status) != 0) {
    return open_failure(path);
  }
  DependencyRecorder::record_status(path, &status);
  std::vector<FolderEntry> entries;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") {
      continue;
    }
    FolderEntry& listed = entries.emplace_back(FolderEntry{std::string(name), entry->d_type == DT_DIR});
    if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
      listed.is_folder = is_folder(join_path(path, name));
      listed.is_link = entry->d_type == DT_LNK || link_target(join_path(path, name));
    }
  }
  std::sort(entries.begin(), entries.end(),
            [](const FolderEntry& a, const FolderEntry& b) { return a.name < b.name; });
  return entries;
}

Strings names_in(const std::string& folder) {
  const auto entries = list_folder(folder);
  return entries ? mapped(*entries, [](const FolderEntry& entry) { return entry.name; }) : Strings();
}

Result<Strings> files_under(const std::string& folder) {
  const std::vector<FolderEntry> entries = TRY(list_folder(folder));
  Strings files;
  for (const FolderEntry& entry : entries) {
    const std::string path = join_path(folder, entry.name);
    if (entry.name.starts_with('.') || (entry.is_folder && entry.is_link)) {
      continue;
    }
    if (entry.is_folder) {
      // A folder that cannot be listed is returned as a file, so that reading it gives the error.
      append(files, files_under(path).value_or(Strings{path}));
    } else if (OpenFile::open(path) || access(path.c_str(), R_OK) != 0) {
      files.push_back(path);
    }
  }
  return files;
}

Strings glob_paths(const std::string& pattern) {
  if (pattern.find_first_of("*?") == std::string::npos) {
    return exists(pattern) ? Strings{pattern} : Strings();
  }
  Strings paths;
  const std::string parent = parent_of(pattern);
  for (const std::string& folder : exists(parent) ? Strings{parent} : glob_paths(parent)) {
    for (const std::string& name : names_in(folder)) {
      if (matches_pattern(file_name(pattern), name)) {
        paths.push_back(join_path(folder, name));
      }
    }
  }
  return paths;
}

bool exists(const std::string& path) {
  return status_of(path).has_value();
}

bool is_absent(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

Result<void> require_current_folder(const std::string& path) {
  return path.starts_with('/') || real_path(".") ? Result<void>()
                                                 : fail("the current folder has been deleted; cd to another");
}

Result<void> require_readable(const std::string& path) {
  if (is_absent(path)) {
    return fail("there is no such file or folder");
  }
  return access(path.c_str(), is_folder(path) ? R_OK | X_OK : R_OK) == 0 ? Result<void>() : system_failure();
}

Result<void> require_folder(const std::string& path) {
  if (is_absent(path)) {
    return fail("there is no such folder");
  }
  return exists(path) && !is_folder(path) ? fail("it is not a folder") : require_readable(path);
}

bool can_write_in(std::string folder) {
  for (folder = absolute_path(folder); folder != "/" && is_absent(folder);) {
    folder = parent_of(folder);
  }
  return is_folder(folder) && access(folder.c_str(), W_OK | X_OK) == 0;
}

bool is_folder(const std::string& path) {
  const auto status = status_of(path);
  return status && S_ISDIR(status->st_mode);
}

bool is_executable(const std::string& path) {
  return file_size(path) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::uint64_t> file_size(const std::string& path) {
  const auto status = status_of(path);
  return status && S_ISREG(status->st_mode) ? std::optional<std::uint64_t>(status->st_size) : std::nullopt;
}

std::optional<std::int64_t> seconds_since_change(const std::string& path) {
  const auto status = status_of(path);
  return status ? std::optional(time(nullptr) - status->st_mtim.tv_sec) : std::nullopt;
}

std::optional<DiskSpace> disk_space(const std::string& path) {
  struct statvfs disk {};
  if (statvfs(path.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return std::nullopt;
  }
  return DiskSpace{static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize),
                   static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize)};
}

std::optional<FileIdentity> identity_of(const std::string& path) {
  const auto status = status_of(path);
  return status ? std::optional(FileIdentity(status->st_dev, status->st_ino)) : std::nullopt;
}

std::optional<std::string> link_target(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  auto result = length > 0 ? std::optional(std::string(target.data(), length)) : std::nullopt;
  DependencyRecorder::record(DependencyRecorder::Kind::link, path, result);
  return result;
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  auto result = realpath(path.c_str(), resolved.data()) != nullptr
                    ? std::optional<std::string>(resolved.data())
                    : std::nullopt;
  DependencyRecorder::record(DependencyRecorder::Kind::real_path, path, result);
  return result;
}

std::string absolute_path(const std::string& path) {
  // If the current folder has been deleted, only /proc still has a name for it.
  return normal_path(path.starts_with('/') ? path
                                           : join_path(real_path(".").value_or("/proc/self/cwd"), path));
}

}  // namespace gpuready::os
