#include "../targets.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "formats/uv_overrides.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

// An edit may be refused. One that is not must do its job and no more.
void try_edit(std::string_view text, Json wanted, const Json& change) {
  merge_values(wanted, change);
  if (const auto edited = update_toml(std::string(text), wanted)) {
    insist(canonical_text(parse_toml(*edited).value()) == canonical_text(wanted),
           "an edit is made or refused");
    std::ignore = update_toml(*edited, parse_toml(text).value());
  }
}

}  // namespace

void fuzz_toml(std::string_view bytes) {
  const auto quoted = parse_toml("key = " + toml_string(bytes));
  insist(quoted && toml_string(quoted->at("key").get<std::string>()) == toml_string(bytes),
         "any text can be written as a string");
  const auto document = parse_toml(bytes);
  if (!document) {
    return;
  }
  find_torch_exclusion(bytes, "x86_64");
  insist(update_toml(std::string(bytes), *document) == bytes, "a document that is as wanted stays as it is");
  std::ignore = update_toml(std::string(bytes), Json::object());
  try_edit(bytes, *document, {{"tool", {{"uv", {{"package", false}}}}}});
  try_edit(bytes, *document, {{"project", {{"dependencies", Strings{"torch>2"}}}}});
  try_edit(bytes, *document, {{"tool", {{"uv", {{"index", Json::array({{{"name", "new"}}})}}}}}});
}

}  // namespace gpuready
