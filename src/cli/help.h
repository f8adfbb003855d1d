#pragma once

#include "cli/command.h"

// What is said to someone who asks for help, or calls the program wrongly.
namespace gpuready::cli {

Result<void> print_program_help(const std::vector<SubcommandPointer>& commands);
// `arguments` follow the command's name. In `emit job --help` they narrow the flags that are shown.
Result<void> print_command_help(Subcommand& command, const Strings& arguments);

std::string unknown_command(const std::string& typed, const std::vector<SubcommandPointer>& commands);
// Why the parser refused `arguments`, or nothing if it is none of the usual slips.
std::optional<std::string> wrong_arguments(Subcommand& command, const Strings& arguments);

}  // namespace gpuready::cli
