#pragma once

#include "catalog/catalog.h"
#include "os/host.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// Its result may be cached, so it must learn of the world only through os/files.h and variable().
snapshot::Environment probe_environment(snapshot::Python python, const Strings& projects,
                                        const os::MachineFiles& files, const catalog::Catalog& catalog);

}  // namespace gpuready::probe
