#pragma once

// A fix is pasted into a shell, and its values come from logs, metadata and snapshots that anybody may have
// written. Quoting is not enough: `rm '-rf'` and `unset 'A[$(command)]'` are well quoted. So each value must
// also be of the kind that its position in the command requires.

#include <string>

#include "util/fields.h"

namespace gpuready::report {

// Replaces a redacted secret. It is not translated, because snapshots store it and validation looks for it.
constexpr std::string_view k_withheld = "(withheld)";

// docs/extending.md describes each.
GPUREADY_ENUM(ArgumentKind, word, name, number, version, path, search_folder, lock_file, python, package,
              requirement, package_location, variable, assignment, nccl_variable, nccl_assignment,
              pci_address, kernel_options, import_statement)

// A value of any kind is invalid if it is empty, looks like an option, or is partly redacted.
bool is_valid_argument(ArgumentKind kind, std::string_view text);

// Quotes a word so that it survives being shown on a terminal and pasted into bash, zsh or fish.
std::string pasteable_word(std::string_view text);

}  // namespace gpuready::report
