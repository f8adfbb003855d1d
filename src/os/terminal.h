#pragma once

#include <optional>
#include <string_view>

// The standard streams, and the terminal behind them.
namespace gpuready::os {

// Opens /dev/null in place of each closed standard stream, so that no later file gets its number. Reading
// standard input and writing standard output still fail.
void reserve_standard_streams();
bool has_controlling_terminal();
bool is_terminal(int descriptor);
// Nothing when the descriptor is not a terminal.
std::optional<std::size_t> terminal_width(int descriptor);
// Prints one line on standard error, with control characters escaped.
void print_to_stderr(std::string_view line);

}  // namespace gpuready::os
