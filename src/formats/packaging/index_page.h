#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuready::formats {

struct IndexLink {
  std::string file;
  std::string url;
  std::string sha256;  // empty if the index gives none
  std::string requires_python;
  std::optional<int> upload_day;
  std::optional<std::int64_t> size;
  bool is_yanked = false;
};

// The files that an index's page for one project offers, without yanked ones. The page is HTML (PEP 503) or
// JSON (PEP 691): a static index sends the one that it has, whatever was asked for.
std::vector<IndexLink> parse_index_page(std::string_view page, std::string_view page_url);
// The same, with the yanked ones.
std::vector<IndexLink> parse_whole_index_page(std::string_view page, std::string_view page_url);

}  // namespace gpuready::formats
