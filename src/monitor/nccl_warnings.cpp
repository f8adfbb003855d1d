#include "monitor/nccl_warnings.h"

#include "os/files.h"
#include "os/host.h"
#include "util/paths.h"

namespace gpuready::monitor {

std::optional<std::string> job_variable(const os::VariableChanges& changes, const std::string& name) {
  const auto inherited = os::all_variables();
  return changes.contains(name)     ? changes.at(name)
         : inherited.contains(name) ? std::optional(inherited.at(name))
                                    : std::nullopt;
}

NcclWarnings::NcclWarnings(const std::string& setting, OldFiles old_files) {
  const bool is_stream =
      (is_under(setting, "/dev") && !is_under(setting, "/dev/shm")) || is_under(setting, "/proc");
  if (setting.empty() || is_stream) {
    return;
  }
  m_pattern = os::absolute_path(replace_all(replace_all(setting, "%h", "*"), "%p", "*"));
  for (const std::string& path : old_files == OldFiles::skipped ? os::glob_paths(m_pattern) : Strings()) {
    m_old_sizes[path] = os::file_size(path).value_or(0);
  }
}

std::string NcclWarnings::read_new() {
  constexpr std::uint64_t k_most_at_once = 4U << 20;
  std::string text;
  for (const std::string& path : m_pattern.empty() ? Strings() : os::glob_paths(m_pattern)) {
    const auto file = os::OpenFile::open(path);
    if (!file || (m_old_sizes.contains(path) && m_old_sizes.at(path) == file->size()) ||
        text.size() > k_most_at_once) {
      continue;
    }
    std::uint64_t& read = m_read[path];
    read = read > file->size() ? 0 : read;
    const std::string fresh = file->read(read, std::min(file->size() - read, k_most_at_once)).value_or("");
    const std::size_t whole = fresh.size() == k_most_at_once ? fresh.size() : fresh.rfind('\n') + 1;
    text.append(fresh, 0, whole);
    read += whole;
  }
  return text;
}

}  // namespace gpuready::monitor
