#include "monitor/job/file_follower.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace gpuready::monitor {

std::optional<FileFollower> FileFollower::open(const std::vector<int>& streams) {
  const std::string path = fmt::format("/proc/self/fd/{}", streams.front());
  FileFollower follower;
  follower.m_file = os::above_standard_streams(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!follower.m_file) {
    return std::nullopt;
  }
  for (const int stream : streams) {
    follower.m_streams.push_back(os::duplicate(stream));
  }
  follower.m_appends = (fcntl(streams.front(), F_GETFL) & O_APPEND) != 0;
  follower.m_old_size = follower.size();
  follower.move_to(follower.m_appends ? follower.m_old_size
                                      : std::min(follower.job_offset(), follower.m_old_size));
  if (follower.m_appends) {
    follower.m_changes = os::above_standard_streams(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    inotify_add_watch(follower.m_changes.number(), path.c_str(), IN_MODIFY);
  }
  return follower;
}

std::vector<int> FileFollower::descriptors() const {
  std::vector<int> numbers{m_file.number(), m_changes.number()};
  for (const os::Descriptor& stream : m_streams) {
    numbers.push_back(stream.number());
  }
  return numbers;
}

std::int64_t FileFollower::size() const {
  struct stat status {};
  return fstat(m_file.number(), &status) == 0 ? status.st_size : 0;
}

std::int64_t FileFollower::job_offset() const {
  std::int64_t offset = 0;
  for (const os::Descriptor& stream : m_streams) {
    offset = std::max<std::int64_t>(offset, lseek(stream.number(), 0, SEEK_CUR));
  }
  return offset;
}

void FileFollower::move_to(std::int64_t position) {
  const std::int64_t length = std::min<std::int64_t>(position, 64);
  m_position = position;
  m_last_bytes = os::read_at(m_file.number(), position - length, length);
}

std::string FileFollower::read_new() {
  constexpr std::int64_t k_piece = 256 << 10;
  os::read_some(m_changes.number());
  const std::int64_t now = size();
  const auto known = static_cast<std::int64_t>(m_last_bytes.size());
  // Log rotation truncates the file, and so does the job's own `> /dev/stderr`.
  if (now < std::max(m_position, m_old_size) ||
      os::read_at(m_file.number(), m_position - known, known) != m_last_bytes) {
    move_to(0);
    m_old_size = 0;
    m_truncated = true;
  }
  // The job's offset is where its last write ended. In a log that is appended to, what lies beyond that was
  // written by others.
  const bool may_be_foreign = !m_truncated && (m_appends || now == m_old_size);
  const std::int64_t end = may_be_foreign ? std::min(now, job_offset()) : now;
  if (end <= m_position) {
    if (m_appends && now > m_position) {
      m_skipped_others = true;
      move_to(now);
    }
    return "";
  }
  const auto start = std::clamp<std::int64_t>(lseek(m_file.number(), m_position, SEEK_DATA), m_position, end);
  std::string bytes = os::read_at(m_file.number(), start, std::min(end - start, k_piece));
  move_to(start + static_cast<std::int64_t>(bytes.size()));
  return bytes;
}

void FileFollower::skip_to_last(std::int64_t bytes) {
  move_to(std::max(m_position, (m_appends ? std::min(size(), job_offset()) : size()) - bytes));
}

}  // namespace gpuready::monitor
