#pragma once

#include "project/requirement_files.h"

// Reads conda and pixi files. Python packages are translated to their PyPI names, and all other entries are
// reported as left out. Errors name the file.
namespace gpuready::project {

Result<void> read_conda_environment(const std::string& path, DeclarationReader& reader,
                                    RequirementFileReader& pip_files);

// `manifest` is a whole pixi.toml, or [tool.pixi]. Reads the default environment's features and `features`.
Result<void> read_pixi_manifest(const formats::Json& manifest, const std::string& path,
                                const Strings& features, DeclarationReader& reader);

}  // namespace gpuready::project
