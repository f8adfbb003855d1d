// The only file that compiles fmt's implementation. Without FMT_HEADER_ONLY, the others see only its
// declarations.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace gpuready::inline util {

// fmt::format calls fmt::vformat, which is inline here. Taking its address makes the compiler emit it.
[[gnu::used]] std::string (*fmt_entry_point)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace gpuready::inline util
