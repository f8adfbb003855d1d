#pragma once

#include "snapshot/environment_facts.h"

// Finds where packages were installed from. Installers record that only for folders and URLs, and not for
// indexes.
namespace gpuready::probe {

// From the files in the package's .dist-info or .egg-info.
void read_origin(snapshot::Package& package, const std::string& metadata_folder);

// From the installers' settings, and from the project that the environment lies in.
void read_indexes(snapshot::Environment& environment);

}  // namespace gpuready::probe
