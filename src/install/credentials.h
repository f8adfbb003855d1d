#pragma once

#include "formats/packaging/url_login.h"
#include "os/process.h"
#include "project/declarations.h"

// Passes each password to its own server, without writing it to a file.
//
// uv reads a password from a variable that is named after an index, and uses it for all URLs on that index's
// server. So the project gets an index for each server that has a password. The index is named after the
// server, so a name, and with it a password, never moves from one server to another.
namespace gpuready::install {

// The name that `known` has for this URL, or else a name that is not in `known`.
std::string index_name_for(const std::string& url, const std::vector<project::IndexEntry>& known);

// An explicit index for each login that has none in `declared`. The new names avoid those in `known`.
std::vector<project::IndexEntry> indexes_for_logins(const std::vector<formats::Login>& logins,
                                                    std::vector<project::IndexEntry> declared,
                                                    std::vector<project::IndexEntry> known);

// The variables that pass the logins to uv and git.
os::VariableChanges login_variables(const std::vector<formats::Login>& logins,
                                    const std::vector<project::IndexEntry>& indexes);

}  // namespace gpuready::install
