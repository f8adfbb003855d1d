#include "formats/packaging/index_page.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "util/dates.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

std::string absolute_url(std::string_view link, std::string_view page_url) {
  const auto [scheme, location] = split_once(page_url, "://");
  const auto [host, path] = split_once(location, "/");
  if (contains(link, "://")) {
    return std::string(link);
  }
  if (link.starts_with("//")) {
    return fmt::format("{}:{}", scheme, link);
  }
  return fmt::format("{}://{}{}", scheme, host, normal_path(join_path(fmt::format("/{}", path), link)));
}

IndexLink parse_link(std::string_view link, std::string_view page_url) {
  const auto [url, fragment] = split_once(link, "#");
  return {std::string(file_name(split_once(url, "?").first)), absolute_url(url, page_url),
          std::string(split_once(fragment, "sha256=").second)};
}

std::vector<IndexLink> links_in_json(const Json& page, std::string_view page_url) {
  std::vector<IndexLink> links;
  for (const Json& file : value_in(page, "/files")) {
    const Json& yanked = value_in(file, "/yanked");
    if (const std::string url = text_in(file, "/url"); !url.empty()) {
      links.push_back(parse_link(url, page_url));
      links.back().is_yanked = !yanked.is_null() && yanked != false;
      if (const std::string sha256 = text_in(file, "/hashes/sha256"); !sha256.empty()) {
        links.back().sha256 = sha256;
      }
      links.back().requires_python = text_in(file, "/requires-python");
      links.back().upload_day = parse_day(text_in(file, "/upload-time"));
      if (const Json& size = value_in(file, "/size"); size.is_number_unsigned()) {
        links.back().size = size.get<std::int64_t>();
      }
    }
  }
  return links;
}

std::string attribute_of(std::string_view anchor, std::string_view name) {
  const std::string_view quoted = split_once(anchor, fmt::format("{}=", name)).second;
  const std::string_view quote = quoted.substr(0, 1);
  const std::string_view value = quoted.empty() ? "" : text_between(quoted, quote, quote);
  return replace_all(replace_all(replace_all(value, "&gt;", ">"), "&lt;", "<"), "&amp;", "&");
}

std::vector<IndexLink> links_in_html(std::string_view html, std::string_view page_url) {
  std::vector<IndexLink> links;
  while (!(html = split_once(html, "<a ").second).empty()) {
    const std::string_view anchor = split_once(split_once(html, "<a ").first, "</a").first;
    if (const std::string url = attribute_of(anchor, "href"); !url.empty()) {
      IndexLink& link = links.emplace_back(parse_link(url, page_url));
      link.is_yanked = contains(anchor, "data-yanked");
      link.requires_python = attribute_of(anchor, "data-requires-python");
      link.upload_day = parse_day(attribute_of(anchor, "data-upload-time"));
    }
  }
  return links;
}

}  // namespace

std::vector<IndexLink> parse_index_page(std::string_view page, std::string_view page_url) {
  return filtered(parse_whole_index_page(page, page_url),
                  [](const IndexLink& link) { return !link.is_yanked; });
}

std::vector<IndexLink> parse_whole_index_page(std::string_view page, std::string_view page_url) {
  if (trim(page).starts_with('{')) {
    return links_in_json(parse_json(page).value_or(Json()), page_url);
  }
  return links_in_html(page, page_url);
}

}  // namespace gpuready::formats
