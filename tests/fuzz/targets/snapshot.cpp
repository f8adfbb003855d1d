#include <fstream>

#include "../targets.h"
#include "checks/checks.h"
#include "diff/diff.h"
#include "formats/json.h"
#include "reporting.h"

namespace gpuready {
namespace {

// Any path leads somewhere: a step that names nothing takes a member by its hash, or at the end makes one.
// A value that is not JSON is a string.
void edit_snapshot(formats::Json& snapshot, std::string_view path, std::string_view value) {
  formats::Json* place = &snapshot;
  const auto steps = split(path.substr(path.starts_with('/') ? 1 : 0), '/');
  for (std::size_t i = 0; i < steps.size() && place->is_structured(); ++i) {
    const std::string step(steps[i]);
    const std::size_t number = parse_integer(step).value_or(std::hash<std::string>()(step));
    if (place->is_array()) {
      const std::size_t index = number % (place->size() + 1);
      if (index == place->size()) {
        place->push_back(place->empty() ? formats::Json::object() : formats::Json(place->front()));
      }
      place = &(*place)[index];
    } else if (place->contains(step) || place->empty() || i + 1 == steps.size()) {
      place = &(*place)[step];
    } else {
      place = &*std::next(place->begin(), static_cast<std::ptrdiff_t>(number % place->size()));
    }
  }
  *place = formats::parse_json(value).value_or(formats::Json(value));
}

// Changing bytes seldom leaves a snapshot valid, so most inputs are lines of "/path/in/the/stored/one value".
std::string snapshot_from(std::string_view bytes) {
  if (!bytes.starts_with('/')) {
    return std::string(bytes);
  }
  static const formats::Json stored = [] {
    std::string text;
    std::getline(std::ifstream(STORED_FILES "/snapshot-1.json"), text, '\0');
    return formats::parse_json(text).value();
  }();
  formats::Json snapshot = stored;
  auto edits = lines(bytes);
  edits.resize(std::min<std::size_t>(edits.size(), 12));
  for (const std::string_view edit : edits) {
    if (edit.starts_with('/')) {
      edit_snapshot(snapshot, split_once(edit, " ").first, split_once(edit, " ").second);
    }
  }
  return snapshot.dump(-1, ' ', false, formats::Json::error_handler_t::replace);
}

}  // namespace

void fuzz_snapshot(std::string_view bytes) {
  const auto snapshot = snapshot::read_snapshot(snapshot_from(bytes));
  if (!snapshot) {
    insist(!snapshot.error().message.empty(), "a refusal has a reason");
    return;
  }
  const catalog::Catalog& catalog = fuzzing_catalog();
  const std::size_t choice = std::hash<std::string_view>()(bytes);
  snapshot::Target target = snapshot::target_of(*snapshot, catalog);
  target.named = choice % 8 == 0;
  render_safely(checks::run_checks(
      {*snapshot, target, catalog, choice / 8 % 2 == 0 ? checks::Detail::normal : checks::Detail::verbose}));
  if (choice / 16 % 4 == 0) {
    const std::string written = snapshot::write_snapshot(*snapshot);
    const auto again = snapshot::read_snapshot(written);
    insist(again && snapshot::write_snapshot(*again) == written, "a snapshot reads back as it was written");
    const diff::Traits traits = diff::traits_of(*snapshot, catalog);
    insist(traits == diff::traits_of(*again, catalog), "a snapshot does not differ from its copy");
    render_safely(diff::compare_snapshots(
        {{"a", traits}, {"b", diff::traits_of(snapshot::redacted(*snapshot), catalog)}, {"c", {}}}));
  }
}

}  // namespace gpuready
