#pragma once

#include <string>

#include "util/result.h"

namespace gpuready::formats {

// The content of the first member of a zip file whose name ends with `suffix`, checked against its CRC.
Result<std::string> extract_zip_member(std::string_view zip, std::string_view suffix);

}  // namespace gpuready::formats
