#pragma once

// The user's own data files. An unknown key in one is an error that names the file and the key.

#include "catalog/sites.h"

namespace gpuready::workflow {

// The built-in data, and the TOML files under GPUREADY_DATA.
Result<catalog::Catalog> load_catalog();

// The keys in `sites` for a value of --site: a known site's name, or a TOML file, whose sites are added.
Result<Strings> find_sites(const std::string& name, catalog::Sites& sites);

}  // namespace gpuready::workflow
