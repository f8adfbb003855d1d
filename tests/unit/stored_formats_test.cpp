// The files in tests/stored stand for what users have kept. Add to them; never regenerate one.
#include "formats/json_codec.h"
#include "plan/project_settings.h"
#include "snapshot/snapshot.h"
#include "support.h"
#include "system/files.h"

namespace gpuready {

TEST_CASE("every value in a stored snapshot survives being read") {
  const std::string stored = read_text(STORED_FILES "/snapshot-1.json").value();
  const Json again = parse_json(write_snapshot(read_snapshot(stored).value())).value();
  for (const Json& change : Json::diff(parse_json(stored).value(), again)) {
    CAPTURE(change.dump());
    CHECK(change["op"] == "add");
  }
}

TEST_CASE("a stored project keeps its settings") {
  const auto settings = ProjectSettings::parse(read_text(STORED_FILES "/project-1.toml").value()).value();
  CHECK(settings.created);
  CHECK(settings.torch == "2.10.0+cu128");
}

}  // namespace gpuready
