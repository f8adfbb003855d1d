#pragma once

#include "cli/command.h"

// The text of --help, and the messages for a wrong command line.
namespace gpuready::cli {

std::string program_help();
// Shows only the flags that apply to the typed arguments, as in `emit job --help`.
std::string command_help(Subcommand& command);
Suggestion version_flag();

Error unknown_command_error(const std::string& typed);
// Why the parser refused the typed arguments. Nothing if it is not one of the common mistakes.
std::optional<Error> argument_error(Subcommand& command);

}  // namespace gpuready::cli
