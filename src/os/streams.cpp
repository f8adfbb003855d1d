#include "os/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::os {

Result<void> read_in_pieces(const std::string& path,
                            const std::function<Result<void>(std::string_view)>& take) {
  const Descriptor input(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input) {
    return fail("{}", system_error_text());
  }
  std::string piece(128U << 10, '\0');
  for (;;) {
    const ssize_t count = read(input.number(), piece.data(), piece.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
      pollfd readable{input.number(), POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (count <= 0) {
      return count == 0 ? Result<void>() : fail("{}", system_error_text());
    } else if (auto taken = take({piece.data(), static_cast<std::size_t>(count)}); !taken) {
      return taken;
    }
  }
}

Result<Strings> files_under(const std::string& folder) {
  return list_folder(folder).map([&](const std::vector<FolderEntry>& entries) {
    Strings files;
    for (const FolderEntry& entry : entries) {
      const std::string path = join_path(folder, entry.name);
      if (entry.name.starts_with('.') || (entry.is_folder && entry.is_link)) {
        continue;
      }
      if (entry.is_folder) {
        // One that cannot be listed is kept, so that reading it says why.
        append(files, files_under(path).value_or(Strings{path}));
      } else if (OpenFile::open(path) || access(path.c_str(), R_OK) != 0) {
        files.push_back(path);
      }
    }
    return files;
  });
}

}  // namespace gpuready::os
