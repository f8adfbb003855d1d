#include "repair/search_tools.h"

#include "install/uv_program.h"
#include "os/this_process.h"
#include "util/ranges.h"

namespace gpuready::repair {

SearchTools::SearchTools(const RepairInputs& repair_inputs, const Diagnosis& original,
                         const catalog::Catalog& data, install::Uv program, install::UvPip uv_pip,
                         os::TemporaryFolder temporary)
    : inputs(repair_inputs),
      catalog(data),
      target(original.target),
      uv(std::move(program)),
      pip(std::move(uv_pip)),
      folder(std::move(temporary)),
      conda(inputs.python.prefix, target.driver ? catalog.cuda.cuda_of_driver(*target.driver) : std::nullopt),
      releases(inputs, original.environment(), target),
      wheels(pip, folder.path() + "/wheels"),
      kept(inputs, original.environment(), catalog, conda, releases, wheels) {}

Result<std::unique_ptr<SearchTools>> SearchTools::create(const RepairInputs& inputs,
                                                         const Diagnosis& original,
                                                         const catalog::Catalog& catalog) {
  const std::string program = TRY(install::obtain_uv(inputs.indexes));
  const install::Uv uv = TRY(install::Uv::create(program, inputs.indexes, catalog));
  Strings flags;
  if (formats::is_older(original.target.glibc, os::host_glibc())) {
    snapshot::Target oldest = original.target;
    oldest.platform = inputs.python.platform;
    flags = {"--python-platform", install::uv_platform(oldest)};
  }
  auto pip = TRY(install::UvPip::create(uv, inputs.project.all(), inputs.python, flags));
  auto folder = TRY(os::TemporaryFolder::create());
  return std::make_unique<SearchTools>(inputs, original, catalog, uv, std::move(pip), std::move(folder));
}

Change SearchTools::change_to(const snapshot::Environment& environment, const std::string& name,
                              const std::string& version, const std::optional<std::string>& index) {
  Change change{.name = name, .to = version, .index = index.value_or(kept.index_of(name))};
  if (const snapshot::Package* installed = environment.package(name)) {
    change.from = installed->version;
  }
  if (conda.names().contains(name)) {
    change.source = ChangeSource::conda;
  } else if (const Release* release = releases.find(name, version, change.index);
             release != nullptr && !release->wheel) {
    change.source = ChangeSource::build;
    change.builds_with_torch = any(environment.binaries, [&](const snapshot::Binary& binary) {
      return binary.package == name && binary.links_torch;
    });
  }
  return change;
}

void SearchTools::fill_size(Change& change) {
  if (!change.to || change.is_from_repository()) {
    return;
  }
  std::optional<formats::IndexLink> file = formats::IndexLink{.url = change.url};
  if (change.url.empty()) {
    const Release* release = releases.find(change.name, *change.to, change.index);
    file = release == nullptr ? std::nullopt
                              : (change.source == ChangeSource::build ? release->source : release->wheel);
  }
  if (change.from && formats::is_older(*change.to, *change.from)) {
    change.years_back = (releases.day_of(change.name, *change.from).value_or(0) -
                         releases.day_of(change.name, *change.to).value_or(1 << 20)) /
                        365;
  }
  change.wheel_bytes = file ? releases.size_of(*file) : std::nullopt;
  if (change.source != ChangeSource::conda) {
    change.download_bytes = change.wheel_bytes;
  }
}

}  // namespace gpuready::repair
