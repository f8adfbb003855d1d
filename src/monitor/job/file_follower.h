#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/descriptor.h"

namespace gpuready::monitor {

// Reads what a job writes to a regular file from now on, like `tail -f`. It changes neither the file nor the
// offset of the job's descriptors.
class FileFollower {
public:
  // `streams` are the job's descriptors for that one file. Nothing if it may not be read.
  static std::optional<FileFollower> open(const std::vector<int>& streams);

  // The reading process must keep these open.
  std::vector<int> descriptors() const;
  // Becomes readable when the file changes. It is -1 unless the job appends, since then others may too.
  int changes() const { return m_changes.number(); }
  // The next piece; empty when there is no more yet.
  std::string read_new();
  // Skips all but the last `bytes` of what is unread.
  void skip_to_last(std::int64_t bytes);
  // Whether text that other programs appended was skipped.
  bool skipped_others() const { return m_skipped_others; }

private:
  void move_to(std::int64_t position);
  std::int64_t size() const;
  std::int64_t job_offset() const;

  os::Descriptor m_file;
  os::Descriptor m_changes;
  std::vector<os::Descriptor> m_streams;
  bool m_appends = false;
  std::int64_t m_position = 0;
  // The size before the job. The text up to there may be older than the job.
  std::int64_t m_old_size = 0;
  // The bytes just before the position. If they change, the file was truncated and rewritten.
  std::string m_last_bytes;
  bool m_truncated = false;
  bool m_skipped_others = false;
};

}  // namespace gpuready::monitor
