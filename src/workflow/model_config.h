#pragma once

#include <optional>
#include <string>

#include "util/result.h"

namespace gpuready::workflow {

struct ModelConfig {
  std::string origin;  // the file or address, for messages
  std::string text;
};

// `model` is a config.json, a folder with one, - for standard input, or a name on Hugging Face. A name is
// looked up in the hub's local cache first; nothing is written there.
Result<ModelConfig> find_model_config(const std::string& model, const std::optional<std::string>& revision);

}  // namespace gpuready::workflow
