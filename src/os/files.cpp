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

#include "os/observations.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::os {
namespace {

constexpr std::size_t k_largest_file = 64U << 20;

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  const bool found = stat(path.c_str(), &status) == 0;
  Observations::note_status(path, found ? &status : nullptr);
  return found ? std::optional(status) : std::nullopt;
}

// For a path that could not be opened.
tl::unexpected<Error> open_failure(const std::string& path) {
  const bool absent = errno == ENOENT || errno == ENOTDIR;
  const bool denied = errno == EACCES;
  auto failure = fail("{}", system_error_text());
  // Run paths often point into a builder's home folder, which others may not enter.
  if (absent || (denied && !status_of(path))) {
    Observations::note_status(path, nullptr);
  } else {
    Observations::spoil();
  }
  return failure;
}

Result<std::string> read_stream(int descriptor, std::size_t expected, std::size_t limit) {
  std::string bytes(std::min(expected + 1, limit), '\0');
  std::size_t filled = 0;
  while (filled < limit) {
    if (filled == bytes.size()) {
      bytes.resize(std::min(limit, filled * 2 + 4096));
    }
    const ssize_t count = ::read(descriptor, bytes.data() + filled, bytes.size() - filled);
    if (count < 0 && errno != EINTR) {
      Observations::spoil();
      return fail("{}", system_error_text());
    }
    filled += std::max<ssize_t>(count, 0);
    // Stopping at the stated size spares a system call for each ordinary file.
    if (count == 0 || (expected > 0 && filled == expected)) {
      break;
    }
  }
  bytes.resize(filled);
  return bytes;
}

Result<std::string> within_limit(std::string bytes) {
  if (bytes.size() > k_largest_file) {
    return fail("it is larger than {}", format_bytes(k_largest_file));
  }
  return bytes;
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(m_number, other.m_number);
  return *this;
}

Descriptor::~Descriptor() {
  if (m_number >= 0) {
    close(m_number);
  }
}

Result<OpenFile> OpenFile::open(const std::string& path) {
  OpenFile file;
  file.m_descriptor = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!file.m_descriptor || fstat(file.m_descriptor.number(), &status) != 0) {
    return open_failure(path);
  }
  Observations::note_status(path, &status);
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
      m_read_problem = count == 0 ? "it was cut short while it was being read; is an installation running?"
                                  : "it failed while it was being read: " + system_error_text();
      Observations::spoil();
      return std::nullopt;
    }
    filled += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

Result<std::string> OpenFile::read_start(std::size_t limit) const {
  lseek(m_descriptor.number(), 0, SEEK_SET);
  return read_stream(m_descriptor.number(), m_size, limit);
}

void OpenFile::expect_scattered_reads() const {
  posix_fadvise(m_descriptor.number(), 0, 0, POSIX_FADV_RANDOM);
}

std::string system_error_text() {
  return std::generic_category().message(errno);
}

Result<std::string> read_bytes(const std::string& path) {
  return OpenFile::open(path)
      .and_then([](const OpenFile& file) { return file.read_start(k_largest_file + 1); })
      .and_then(within_limit);
}

Result<std::string> read_text(const std::string& path) {
  return read_bytes(path).map(decode_text);
}

Result<std::string> read_input(const std::string& path) {
  const Descriptor input(path == "-" ? dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input) {
    return fail("{}", system_error_text());
  }
  return read_stream(input.number(), 0, k_largest_file + 1).and_then(within_limit).map(decode_text);
}

Result<std::vector<FolderEntry>> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  struct stat status {};
  if (!folder || fstat(dirfd(folder.get()), &status) != 0) {
    return open_failure(path);
  }
  Observations::note_status(path, &status);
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
  return access(path.c_str(), is_folder(path) ? R_OK | X_OK : R_OK) == 0 ? Result<void>()
                                                                         : fail("{}", system_error_text());
}

Result<void> require_folder(const std::string& path) {
  return is_absent(path)                    ? fail("there is no such folder")
         : exists(path) && !is_folder(path) ? fail("it is not a folder")
                                            : require_readable(path);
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
  auto answer = length > 0 ? std::optional(std::string(target.data(), length)) : std::nullopt;
  Observations::note(Observations::Question::link, path, answer);
  return answer;
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  auto answer = realpath(path.c_str(), resolved.data()) != nullptr
                    ? std::optional<std::string>(resolved.data())
                    : std::nullopt;
  Observations::note(Observations::Question::real_path, path, answer);
  return answer;
}

std::string absolute_path(const std::string& path) {
  // A deleted folder has no other name.
  return normal_path(path.starts_with('/') ? path
                                           : join_path(real_path(".").value_or("/proc/self/cwd"), path));
}

}  // namespace gpuready::os
