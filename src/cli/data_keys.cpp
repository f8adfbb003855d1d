#include "cli/data_keys.h"

#include "catalog/manual.h"
#include "catalog/sites.h"
#include "catalog/stacks.h"
#include "catalog/topics.h"
#include "emit/host_knowledge.h"
#include "explain/rules.h"
#include "fit/knowledge.h"
#include "formats/known_keys.h"
#include "formats/toml_update.h"
#include "selftest/knowledge.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

struct SelftestData {
  selftest::Knowledge selftest;
  GPUREADY_FIELDS(selftest)
};

void add_key_names(formats::KnownKeys& keys, const Strings& names) {
  for (const std::string& name : names) {
    keys.member(name);
  }
}

formats::KnownKeys known_data_keys() {
  formats::KnownKeys keys =
      formats::KnownKeys::of<catalog::DataHeader, catalog::Catalog, explain::LogKnowledge,
                             catalog::StackKnowledge, catalog::Sites, fit::FitKnowledge, emit::HostKnowledge,
                             catalog::ManualKnowledge, SelftestData>();
  // These are for people, tests and scripts; the program does not read them.
  keys.member("sources");
  add_key_names(keys.member("rule").each_entry(), {"examples", "examples_of", "healthy"});
  keys.member("wheel_source").each_entry().member("listing");
  // `fit` reads these without a struct.
  keys.member("activation");
  keys.member("unknown_family").member("refused_keys");
  add_key_names(keys.member("family").each_entry(),
                {"like", "helper", "text", "inexact_keys", "keys", "values"});
  return keys;
}

// Each field of a model's shape is used by some built-in family.
void add_shape_fields(formats::KnownKeys& family) {
  std::ignore = catalog::read_data_files(
      catalog::embedded_data_files(), {"models"}, [&](const formats::Json& json) -> Result<void> {
        for (const formats::Json& built_in : formats::value_in(json, "/family")) {
          for (const std::string table : {"/keys", "/values"}) {
            for (const auto& field : formats::value_in(built_in, table).items()) {
              family.member("keys").member(field.key());
              family.member("values").member(field.key());
            }
          }
        }
        return {};
      });
}

}  // namespace

Result<void> check_data_keys(const std::vector<catalog::DataFile>& files) {
  if (!any(files, [](const catalog::DataFile& file) { return file.users_own; })) {
    return {};
  }
  formats::KnownKeys keys = known_data_keys();
  return catalog::read_data_files(files, {}, [&](const formats::Json& json) {
    if (json.contains("family")) {
      add_shape_fields(keys.member("family").each_entry());
    }
    return keys.check(json);
  });
}

}  // namespace gpuready::cli
