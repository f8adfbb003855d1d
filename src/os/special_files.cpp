#include "os/special_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "util/paths.h"

namespace gpuready::os {
namespace {

std::string real_folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  return real_path(folder).value_or(parent_of(path));
}

bool is_descriptor_link(const std::string& path) {
  const std::string folder = real_folder_of(path);
  return folder == "/dev/fd" || (is_under(folder, "/proc") && folder.ends_with("/fd"));
}

}  // namespace

std::string follow_links(const std::string& path) {
  constexpr int k_max_links = 40;
  std::string current = path;
  for (int count = 0; count < k_max_links && !is_descriptor_link(current); ++count) {
    const auto target = link_target(current);
    if (!target) {
      break;
    }
    current = target->starts_with('/') ? *target : real_folder_of(current) + "/" + *target;
  }
  return current;
}

std::optional<int> descriptor_named_by(const std::string& path) {
  const std::string current = follow_links(path);
  const std::string folder = real_folder_of(current);
  const std::int64_t number = parse_integer(file_name(current)).value_or(-1);
  if (number >= 0 && number <= INT_MAX &&
      (folder == "/dev/fd" || folder == real_path("/proc/self/fd").value_or("/proc/self/fd"))) {
    return static_cast<int>(number);
  }
  const auto identity = identity_of(path);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (identity && identity == identity_of_descriptor(stream) &&
        (fcntl(stream, F_GETFL) & O_ACCMODE) != O_RDONLY) {
      return stream;
    }
  }
  return std::nullopt;
}

bool is_special_file(const std::string& path) {
  struct stat status {};
  return descriptor_named_by(path) || is_descriptor_link(follow_links(path)) ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

Result<void> write_into_special_file(const std::string& path, std::string_view content) {
  // A second open() of our own stream would have its own offset, and the writes would overwrite each other.
  const auto own = descriptor_named_by(path);
  const Descriptor file =
      own ? duplicate(*own) : Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
  if (!file || !write_all(file.number(), content)) {
    return fail("cannot write {path}: {reason}", path, system_error_text());
  }
  return {};
}

}  // namespace gpuready::os
