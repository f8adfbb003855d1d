#pragma once

#include <cstdint>
#include <string_view>

namespace gpuready::monitor {

// The source line of the instruction with this index, from a code object's co_linetable in Python 3.`minor`.
// An instruction without a line gets that of the one before it. Any bytes are safe to pass.
int line_of_instruction(std::string_view table, int minor, int first_line, std::int64_t instruction);

}  // namespace gpuready::monitor
