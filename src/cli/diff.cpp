#include "diff/diff.h"

#include "cli/machine_flags.h"
#include "cli/output.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

class DiffCommand final : public Subcommand {
public:
  std::string name() const override { return "diff"; }
  std::string help() const override {
    return "Show what differs between snapshots; with many, which is the odd one out";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"snapshots", "FILE", "Two or more snapshots, or a folder of .json files", &m_paths}};
    append(flags, m_output.flags());
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    Strings paths;
    for (const std::string& path : m_paths) {
      if (const auto usable = os::require_readable(path); !usable && path != "-") {
        return fail("{}: {}", path, usable.error().message);
      }
      append(paths, os::is_folder(path) ? os::glob_paths(join_path(path, "*.json")) : Strings{path});
    }
    if (paths.size() < 2) {
      return fail("diff needs at least two snapshots; `gpuready snapshot > today.json` makes one");
    }
    std::vector<Result<diff::Traits>> traits(paths.size());
    parallel_for(paths.size(), [&](std::size_t i) {
      traits[i] = load_snapshot(paths[i]).map(
          [&](const snapshot::Snapshot& snapshot) { return diff::traits_of(snapshot, catalog); });
    });
    std::vector<diff::NamedTraits> named;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (!traits[i]) {
        return fail(traits[i].error());
      }
      named.push_back({paths[i], std::move(*traits[i])});
    }
    return m_output.validate(catalog).and_then(
        [&] { return m_output.print(diff::compare_snapshots(named), catalog); });
  }

private:
  Strings m_paths;
  Output m_output;
};

}  // namespace

SubcommandPointer make_diff_command() {
  return std::make_unique<DiffCommand>();
}

}  // namespace gpuready::cli
