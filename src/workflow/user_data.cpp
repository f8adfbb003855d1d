#include "workflow/user_data.h"

#include "catalog/manual.h"
#include "catalog/sites.h"
#include "catalog/stacks.h"
#include "catalog/topics.h"
#include "emit/host_knowledge.h"
#include "explain/rules.h"
#include "fit/fit_knowledge.h"
#include "formats/json.h"
#include "formats/known_keys.h"
#include "formats/toml_update.h"
#include "jobs/knowledge.h"
#include "monitor/live/knowledge.h"
#include "os/files.h"
#include "os/variables.h"
#include "selftest/knowledge.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::workflow {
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

// One file may mix all kinds of data, and each command reads only some kinds, so this lists the keys of all.
formats::KnownKeys known_data_keys() {
  formats::KnownKeys keys =
      formats::KnownKeys::of<catalog::DataHeader, catalog::Catalog, explain::LogKnowledge,
                             catalog::StackKnowledge, catalog::Sites, fit::FitKnowledge, emit::HostKnowledge,
                             catalog::ManualKnowledge, SelftestData, jobs::JobData, monitor::LiveData>();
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

// The valid fields of a model family are those that some built-in family uses.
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

Result<void> reject_unknown_keys(const std::vector<catalog::DataFile>& files) {
  formats::KnownKeys keys = known_data_keys();
  return catalog::read_data_files(files, {}, [&](const formats::Json& json) {
    if (json.contains("family")) {
      add_shape_fields(keys.member("family").each_entry());
    }
    return keys.check(json);
  });
}

Result<void> add_data_folder(const std::string& folder, std::vector<catalog::DataFile>& files) {
  if (const auto usable = os::require_folder(folder); !usable) {
    return fail("GPUREADY_DATA={path}: {reason}", folder, usable.error().message);
  }
  // The search below would skip an unreadable subfolder silently.
  for (const os::FolderEntry& entry : os::list_folder(folder).value_or(std::vector<os::FolderEntry>())) {
    const std::string path = join_path(folder, entry.name);
    if (const auto usable = os::require_folder(path);
        entry.is_folder && !usable && entry.name != "lost+found") {
      return fail("{path}: {reason}", path, usable.error().message);
    }
  }
  Strings paths = os::glob_paths(join_path(folder, "*.toml"));
  append(paths, os::glob_paths(join_path(folder, "*/*.toml")));
  for (const std::string& path : paths) {
    const auto text = os::read_text(path);
    if (!text) {
      return fail("{path}: {reason}", path, text.error().message);
    }
    files.push_back({path, *text, true});
  }
  return reject_unknown_keys(files);
}

}  // namespace

Result<catalog::Catalog> load_catalog() {
  std::vector<catalog::DataFile> files = catalog::embedded_data_files();
  if (const auto folder = os::variable("GPUREADY_DATA")) {
    if (const auto added = add_data_folder(*folder, files); !added) {
      return fail(added.error());
    }
  }
  return catalog::Catalog::load(files);
}

Result<Strings> find_sites(const std::string& name, catalog::Sites& sites) {
  const Strings known = mapped(sites.site, [](const auto& entry) { return entry.first; });
  if (const auto* match = first(known, [&](const std::string& each) { return lower(each) == lower(name); })) {
    return Strings{*match};
  }
  if (os::is_absent(name) && name != "-" && !name.ends_with(".toml")) {
    return fail("--site {name}: {reason} A site of your own is a TOML file.", name,
                expected_one_of(name, known));
  }
  const auto text = os::read_input(name);
  if (!text) {
    return fail("--site {name}: {reason}", name, text.error().message);
  }
  const catalog::DataFile file{name, *text, true};
  return reject_unknown_keys({file}).and_then([&] { return sites.add_file(file); });
}

}  // namespace gpuready::workflow
