#pragma once

#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::probe {

// Runs gpuready with these arguments inside an Apptainer or Singularity image, with the GPUs, and gives its
// output. This program and `mounts` are mounted there; where the image's libraries are too old for it, the
// image's own is used.
Result<std::string> run_in_image(const std::string& image, const Strings& arguments, Strings mounts);

}  // namespace gpuready::probe
