#pragma once

// A fix is pasted into a shell, and its values come from logs, metadata and snapshots that anybody may have
// written. Quoting is not enough: `rm '-rf'` and `unset 'A[$(command)]'` are well quoted. So each value must
// also be of the kind that its place in the command calls for.

#include <string>

#include "util/fields.h"

namespace gpuready::report {

// Stands for a secret that has been taken out.
constexpr std::string_view k_withheld = "(withheld)";

// docs/extending.md describes each.
GPUREADY_ENUM(ArgumentKind, word, name, number, version, path, search_folder, lock_file, python, package,
              requirement, package_location, variable, assignment, nccl_variable, nccl_assignment,
              pci_address, kernel_options, import_statement)

// No kind may be empty, look like an option, or have lost a part to redaction.
bool is_valid_argument(ArgumentKind kind, std::string_view text);

// One word that is the same after it has been shown on a terminal and pasted into bash, zsh or fish.
std::string pasteable_word(std::string_view text);

}  // namespace gpuready::report
