#include "probe/machine/kernel_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/files.h"

namespace gpuready::probe {

std::optional<std::string> read_kernel_log(const std::string& path) {
  if (const auto copy = os::file_size(path) ? os::read_text(path) : fail("it is the device")) {
    return *copy;
  }
  const os::Descriptor log(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!log) {
    return std::nullopt;
  }
  // Each read gives one record. The count ends the loop even if the kernel logs faster than we read.
  constexpr int k_most_records = 1'000'000;
  std::string text;
  std::array<char, 8192> record{};
  for (int count = 0; count < k_most_records; ++count) {
    const ssize_t length = read(log.number(), record.data(), record.size());
    // EPIPE says that old records were overwritten meanwhile.
    if (length <= 0 && !(length < 0 && errno == EPIPE)) {
      return length < 0 && errno == EAGAIN ? std::optional(text) : std::nullopt;
    }
    const std::string_view line(record.data(), std::max<ssize_t>(length, 0));
    text += contains(line, "NVRM: ") ? line : "";
  }
  return text;
}

}  // namespace gpuready::probe
