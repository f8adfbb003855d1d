#pragma once

#include <optional>
#include <string_view>

#include "util/text.h"

namespace gpuready::formats {

// The ACS control register, or 0 for a device without one. Nothing if the bytes are too few to tell: the
// kernel gives only the first 64 to a reader without CAP_SYS_ADMIN.
std::optional<int> read_acs_control(std::string_view config);

// The set bits that redirect peer-to-peer traffic to the root complex, named as lspci names them.
Strings acs_redirect_bits(int control);

}  // namespace gpuready::formats
