// The files in tests/stored stand for what users have kept. Add to them; never regenerate one.
#include "formats/json.h"
#include "os/files.h"
#include "plan/project_settings.h"
#include "snapshot/snapshot.h"
#include "support.h"

namespace gpuready {

TEST_CASE("every value in a stored snapshot survives being read") {
  const std::string stored = os::read_text(STORED_FILES "/snapshot-1.json").value();
  const formats::Json again =
      formats::parse_json(snapshot::write_snapshot(snapshot::read_snapshot(stored).value())).value();
  for (const formats::Json& change : formats::Json::diff(formats::parse_json(stored).value(), again)) {
    CAPTURE(change.dump());
    CHECK(change["op"] == "add");
  }
}

TEST_CASE("a stored project keeps its settings") {
  const auto settings =
      plan::ProjectSettings::parse(os::read_text(STORED_FILES "/project-1.toml").value()).value();
  CHECK(settings.created);
  CHECK(settings.torch == "2.10.0+cu128");
}

}  // namespace gpuready
