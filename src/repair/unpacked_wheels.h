// Candidate wheels, unpacked into temporary folders so that they can be read. None of their code runs.
#pragma once

#include "repair/change.h"

namespace gpuready::repair {

constexpr std::int64_t k_largest_early_download = std::int64_t{50} << 20;

class UnpackedWheels {
public:
  UnpackedWheels(install::UvPip& pip, std::string folder) : m_pip(pip), m_folder(std::move(folder)) {}

  // A folder like site-packages that holds the change's wheel. Nothing if there is no wheel, or if it is
  // large and not in uv's cache: the user has not agreed to a long download yet.
  std::optional<std::string> folder_for(const Change& change);

private:
  install::UvPip& m_pip;
  std::string m_folder;
  std::map<std::string, std::optional<std::string>> m_unpacked;
  std::int64_t m_fetched_bytes = 0;
};

}  // namespace gpuready::repair
