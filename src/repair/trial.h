// Runs `check` on the environment as it would be after some changes. The environment is not touched: the
// checks read a folder of links to its packages and to the unpacked candidates.
#pragma once

#include <memory>

#include "repair/diagnosis.h"
#include "repair/inputs.h"
#include "repair/package_files.h"
#include "repair/unpacked_wheels.h"

namespace gpuready::repair {

struct Judgement {
  snapshot::Environment environment;
  std::vector<Fault> faults;
  // The changes that could not be read. They are assumed to cure the faults that concern them.
  std::size_t unread_changes = 0;
  // Signs that something else will break: main imports that are gone, and calls with unknown keywords.
  std::size_t side_effects = 0;
};

class Trial {
public:
  // `folder` is a temporary one.
  Trial(const RepairInputs& inputs, const Diagnosis& present, const catalog::Catalog& catalog,
        UnpackedWheels& wheels, std::string folder);

  // The present state, as far as its files show it.
  const Judgement& unchanged() const { return m_unchanged; }
  Result<Judgement> judge(const Changes& changes);

private:
  Judgement run_checks(snapshot::Environment environment) const;

  const RepairInputs& m_inputs;
  const Diagnosis& m_present;
  const catalog::Catalog& m_catalog;
  UnpackedWheels& m_wheels;
  std::string m_folder;
  std::optional<PackageFiles> m_files;
  Judgement m_unchanged;
};

}  // namespace gpuready::repair
