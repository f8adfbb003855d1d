// Which installed packages a repair may replace. The name is not enough: on an index, the name of a local or
// private package may belong to a stranger.
#pragma once

#include "install/conda.h"
#include "repair/releases.h"
#include "repair/unpacked_wheels.h"

namespace gpuready::repair {

class KeptPackages {
public:
  KeptPackages(const RepairInputs& inputs, const snapshot::Environment& environment,
               const catalog::Catalog& catalog, const install::CondaEnvironment& conda,
               ReleaseIndex& releases, UnpackedWheels& wheels)
      : m_inputs(inputs),
        m_environment(environment),
        m_catalog(catalog),
        m_conda(conda),
        m_releases(releases),
        m_wheels(wheels) {}

  // A sentence. Nothing if the package may be replaced, or is not installed.
  std::optional<std::string> why_kept(const std::string& name);
  // The index that its releases must come from; empty for the usual ones.
  std::string index_of(const std::string& name) const;

private:
  bool uses_only_public_indexes() const;
  std::optional<std::string> judge(const snapshot::Package& package);
  bool is_on_index(const snapshot::Package& package);

  const RepairInputs& m_inputs;
  const snapshot::Environment& m_environment;
  const catalog::Catalog& m_catalog;
  const install::CondaEnvironment& m_conda;
  ReleaseIndex& m_releases;
  UnpackedWheels& m_wheels;
  std::map<std::string, std::optional<std::string>> m_reasons;
};

}  // namespace gpuready::repair
