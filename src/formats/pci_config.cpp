#include "formats/pci_config.h"

#include "util/byte_source.h"

namespace gpuready::formats {
namespace {

constexpr std::size_t k_extended_start = 0x100;

bool is_express(std::string_view config) {
  constexpr std::uint8_t k_express_capability = 0x10;
  std::size_t at = value_at<std::uint8_t>(config, 0x34) & 0xFC;
  for (int hops = 0; hops < 48 && at >= 0x40; ++hops, at = value_at<std::uint8_t>(config, at + 1) & 0xFC) {
    if (value_at<std::uint8_t>(config, at) == k_express_capability) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<int> read_acs_control(std::string_view config) {
  constexpr std::uint32_t k_acs_capability = 0x000D;
  if (config.size() <= k_extended_start) {
    return config.size() == k_extended_start && !is_express(config) ? std::optional(0) : std::nullopt;
  }
  std::size_t at = k_extended_start;
  for (int hops = 0; hops < 480 && at >= k_extended_start; ++hops) {
    const auto header = value_at<std::uint32_t>(config, at);
    if (at + 8 > config.size() || header == 0xFFFFFFFF) {
      return std::nullopt;
    }
    if ((header & 0xFFFF) == k_acs_capability) {
      return value_at<std::uint16_t>(config, at + 6);
    }
    at = header >> 20 & 0xFFC;
  }
  return 0;
}

Strings acs_redirect_bits(int control) {
  Strings names;
  for (const auto& [bit, name] :
       {std::pair(0x04, "ReqRedir"), std::pair(0x08, "CmpltRedir"), std::pair(0x20, "EgressCtrl")}) {
    if ((control & bit) != 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace gpuready::formats
