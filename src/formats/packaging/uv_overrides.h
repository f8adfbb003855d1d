#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuready::formats {

// The entry of a pyproject.toml's [tool.uv] that makes uv leave torch out on this platform, as Megatron-LM's
// "torch; sys_platform == 'never'" does.
std::optional<std::string> find_torch_exclusion(std::string_view pyproject, std::string_view platform);

}  // namespace gpuready::formats
