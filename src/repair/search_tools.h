// What the parts of the search share. It lasts for the whole run, so that nothing is fetched twice.
#pragma once

#include "repair/diagnosis.h"
#include "repair/kept_packages.h"

namespace gpuready::repair {

struct SearchTools {
  // `original` is the state before any change. `temporary` is a folder.
  SearchTools(const RepairInputs& repair_inputs, const Diagnosis& original, const catalog::Catalog& data,
              install::Uv program, install::UvPip uv_pip, os::TemporaryFolder temporary);
  SearchTools(const SearchTools&) = delete;

  // Downloads uv if there is none.
  static Result<std::unique_ptr<SearchTools>> create(const RepairInputs& inputs, const Diagnosis& original,
                                                     const catalog::Catalog& catalog);

  // A change of one package to a release of its index, with its source and size. `index` replaces that one.
  Change change_to(const snapshot::Environment& environment, const std::string& name,
                   const std::string& version, const std::optional<std::string>& index = std::nullopt);
  void fill_size(Change& change);

  const RepairInputs& inputs;
  const catalog::Catalog& catalog;
  const snapshot::Target target;
  install::Uv uv;
  install::UvPip pip;
  os::TemporaryFolder folder;
  install::CondaEnvironment conda;
  ReleaseIndex releases;
  UnpackedWheels wheels;
  KeptPackages kept;
  // What the resolver last had to move for each kind of proposal.
  std::map<std::string, Strings> moved_together;
};

}  // namespace gpuready::repair
