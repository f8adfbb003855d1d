#pragma once

#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::probe {

// Runs gpuready with `arguments` inside an Apptainer or Singularity image, with the GPUs, and returns its
// output. This program and `mounts` are mounted read-only. If the image's glibc is too old for this program,
// the gpuready that is installed in the image is used.
Result<std::string> run_in_image(const std::string& image, const Strings& arguments, Strings mounts);

}  // namespace gpuready::probe
