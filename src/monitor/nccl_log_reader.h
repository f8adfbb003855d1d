#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace gpuready::monitor {

// Follows the log files of NCCL, of which each process has its own.
class NcclLogReader {
public:
  // A `skipped` file is read only once its size changes.
  enum class OldFiles { skipped, read };

  // `setting` is a value of NCCL_DEBUG_FILE, or empty.
  NcclLogReader(const std::string& setting, OldFiles old_files);

  // The whole lines written since the last call.
  std::string read_new();

private:
  std::string m_pattern;
  std::map<std::string, std::uint64_t> m_old_sizes;
  std::map<std::string, std::uint64_t> m_offsets;
};

}  // namespace gpuready::monitor
