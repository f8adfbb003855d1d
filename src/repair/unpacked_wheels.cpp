#include "repair/unpacked_wheels.h"

namespace gpuready::repair {
namespace {

constexpr std::int64_t k_most_early_downloads = std::int64_t{400} << 20;

}  // namespace

std::optional<std::string> UnpackedWheels::folder_for(const Change& change) {
  if (!change.to || change.source == ChangeSource::build ||
      (change.source == ChangeSource::conda && change.is_reinstall())) {
    return std::nullopt;
  }
  const auto [entry, is_new] = m_unpacked.emplace(signature_of({{change.name, change}}), std::nullopt);
  if (!is_new) {
    return entry->second;
  }
  const bool is_small = change.wheel_bytes && *change.wheel_bytes <= k_largest_early_download &&
                        m_fetched_bytes < k_most_early_downloads;
  Strings flags;
  if (is_small) {
    m_fetched_bytes += *change.wheel_bytes;
    flags = change.cache_flags();
  } else if (change.avoids_cache || (change.source == ChangeSource::conda && !change.wheel_bytes)) {
    return std::nullopt;
  } else {
    flags = {"--offline", "--link-mode=symlink"};
  }
  const std::string folder = fmt::format("{}/{}", m_folder, m_unpacked.size());
  if (m_pip.unpack({change.wanted()}, folder, flags)) {
    entry->second = folder;
  }
  return entry->second;
}

}  // namespace gpuready::repair
