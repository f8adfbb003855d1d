#include "diff/diff.h"

#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "workflow/commands.h"

namespace gpuready::workflow {

Result<report::Report> run_diff(const Strings& paths, const catalog::Catalog& catalog) {
  Strings files;
  for (const std::string& path : paths) {
    if (const auto readable = os::require_readable(path); !readable && path != "-") {
      return fail("{path}: {reason}", path, readable.error().message);
    }
    append(files, os::is_folder(path) ? os::glob_paths(join_path(path, "*.json")) : Strings{path});
  }
  if (files.size() < 2) {
    return fail("diff needs at least two snapshots; `gpuready snapshot > today.json` makes one");
  }
  std::vector<diff::NamedTraits> traits(files.size());
  std::vector<Result<void>> loaded(files.size());
  parallel_for(files.size(), [&](std::size_t i) {
    loaded[i] = load_snapshot(files[i]).map([&](const snapshot::Snapshot& snapshot) {
      traits[i] = {files[i], diff::traits_of(snapshot, catalog)};
    });
  });
  if (const auto* failed = first(loaded, [](const Result<void>& each) { return !each; })) {
    return fail(failed->error());
  }
  return diff::compare_snapshots(traits);
}

}  // namespace gpuready::workflow
