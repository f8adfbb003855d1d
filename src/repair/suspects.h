// Which packages may not fit together, when a real import fails and the source does not show why.
#pragma once

#include "repair/releases.h"

namespace gpuready::repair {

struct SuspectPair {
  std::string importer;
  std::string provider;  // empty if the importer may be wrong by itself
  double doubt = 0;
};

// From the traceback, the message, the order of installation and the release dates.
std::vector<SuspectPair> find_suspects(const snapshot::RealImport& failure,
                                       const snapshot::Environment& environment, ReleaseIndex& releases);

}  // namespace gpuready::repair
