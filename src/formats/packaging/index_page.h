#pragma once

#include <string>
#include <vector>

namespace gpuready::formats {

struct IndexLink {
  std::string file;
  std::string url;
  std::string sha256;  // empty if the index gives none
};

// The files that an index's page for one project offers, without yanked ones. The page is HTML (PEP 503) or
// JSON (PEP 691): a static index sends the one that it has, whatever was asked for.
std::vector<IndexLink> parse_index_page(std::string_view page, std::string_view page_url);

}  // namespace gpuready::formats
