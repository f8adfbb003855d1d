#pragma once

#include "formats/packaging/url_login.h"
#include "os/process.h"
#include "project/declarations.h"

// Gets each password to its own server without writing it to a file.
//
// uv reads a password from a variable that is named after an index, and then uses it for all URLs on that
// index's server. So each server with a password has an index in the project, and an index is named after its
// server: a name then never passes from one server to another.
namespace gpuready::install {

// The name that `known` has for this URL, or else a new one that none of them has.
std::string index_name_for(const std::string& url, const std::vector<project::IndexEntry>& known);

// For each login that none of `declared` serves, an index that no package is looked up in. Its name is new
// among `known`.
std::vector<project::IndexEntry> indexes_for_logins(const std::vector<formats::Login>& logins,
                                                    std::vector<project::IndexEntry> declared,
                                                    std::vector<project::IndexEntry> known);

// What gives uv and git the logins.
os::VariableChanges login_variables(const std::vector<formats::Login>& logins,
                                    const std::vector<project::IndexEntry>& indexes);

}  // namespace gpuready::install
