#include "monitor/nccl_log_reader.h"

#include "os/files.h"
#include "util/paths.h"

namespace gpuready::monitor {

NcclLogReader::NcclLogReader(const std::string& setting, OldFiles old_files) {
  const bool is_stream =
      (is_under(setting, "/dev") && !is_under(setting, "/dev/shm")) || is_under(setting, "/proc");
  if (setting.empty() || is_stream) {
    return;
  }
  m_pattern = os::absolute_path(replace_all(replace_all(setting, "%h", "*"), "%p", "*"));
  if (old_files == OldFiles::skipped) {
    for (const std::string& path : os::glob_paths(m_pattern)) {
      m_old_sizes[path] = os::file_size(path).value_or(0);
    }
  }
}

std::string NcclLogReader::read_new() {
  constexpr std::uint64_t k_max_bytes = 4U << 20;
  std::string text;
  for (const std::string& path : os::glob_paths(m_pattern)) {
    const auto file = os::OpenFile::open(path);
    if (!file || (m_old_sizes.contains(path) && m_old_sizes.at(path) == file->size()) ||
        text.size() > k_max_bytes) {
      continue;
    }
    std::uint64_t& offset = m_offsets[path];
    if (offset > file->size()) {
      offset = 0;
    }
    const std::string fresh = file->read(offset, std::min(file->size() - offset, k_max_bytes)).value_or("");
    const std::size_t whole = fresh.size() == k_max_bytes ? fresh.size() : fresh.rfind('\n') + 1;
    text.append(fresh, 0, whole);
    offset += whole;
  }
  return text;
}

}  // namespace gpuready::monitor
