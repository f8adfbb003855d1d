// Which releases of one package are worth trying against a fault.
#pragma once

#include "repair/search_tools.h"

namespace gpuready::repair {

struct VersionMove {
  enum class Role { importer, provider };

  std::string name;
  Role role = Role::provider;
  // When the package on the other side of the fault was released.
  std::optional<int> partner_day;
  // What the release must meet, besides the project's pins.
  std::vector<formats::Requirement> conditions;
  double doubt = 0;
};

// One proposal for each release, with only its change, doubt and day. `obstacles` gets the reason if there
// are none.
std::vector<Proposal> propose_versions(const VersionMove& move, const snapshot::Environment& environment,
                                       SearchTools& tools, Strings& obstacles);

}  // namespace gpuready::repair
