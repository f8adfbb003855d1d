#pragma once

#include <map>
#include <optional>
#include <string>

#include "os/process.h"

namespace gpuready::monitor {

// Follows the files in which NCCL logs.
class NcclWarnings {
public:
  // Files that are there already are skipped until they change.
  enum class OldFiles { skipped, read };

  // `setting` is a value of NCCL_DEBUG_FILE, or empty.
  NcclWarnings(const std::string& setting, OldFiles old_files);

  // The whole lines written since the last call.
  std::string read_new();

private:
  std::string m_pattern;
  // What was there before the job.
  std::map<std::string, std::uint64_t> m_old_sizes;
  std::map<std::string, std::uint64_t> m_read;
};

// The value that the job will have.
std::optional<std::string> job_variable(const os::VariableChanges& changes, const std::string& name);

}  // namespace gpuready::monitor
