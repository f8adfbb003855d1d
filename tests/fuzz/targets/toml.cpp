#include "../targets.h"
#include "formats/json.h"
#include "formats/packaging/uv_overrides.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

// An edit may be refused. One that is not must do its job and no more.
void try_edit(std::string_view text, formats::Json wanted, const formats::Json& change) {
  formats::merge_values(wanted, change);
  if (const auto edited = formats::update_toml(std::string(text), wanted)) {
    insist(formats::canonical_text(formats::parse_toml(*edited).value()) == formats::canonical_text(wanted),
           "an edit is made or refused");
    std::ignore = formats::update_toml(*edited, formats::parse_toml(text).value());
  }
}

}  // namespace

void fuzz_toml(std::string_view bytes) {
  const auto quoted = formats::parse_toml("key = " + formats::toml_string(bytes));
  insist(quoted && formats::toml_string(quoted->at("key").get<std::string>()) == formats::toml_string(bytes),
         "any text can be written as a string");
  const auto document = formats::parse_toml(bytes);
  if (!document) {
    return;
  }
  formats::find_torch_exclusion(bytes, "x86_64");
  insist(formats::update_toml(std::string(bytes), *document) == bytes,
         "a document that is as wanted stays as it is");
  std::ignore = formats::update_toml(std::string(bytes), formats::Json::object());
  try_edit(bytes, *document, {{"tool", {{"uv", {{"package", false}}}}}});
  try_edit(bytes, *document, {{"project", {{"dependencies", Strings{"torch>2"}}}}});
  try_edit(bytes, *document, {{"tool", {{"uv", {{"index", formats::Json::array({{{"name", "new"}}})}}}}}});
}

}  // namespace gpuready
