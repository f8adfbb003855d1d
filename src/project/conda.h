#pragma once

#include "project/requirement_files.h"

// conda's and pixi's files. Their Python packages are translated to PyPI's names, and the rest is named as
// left out. An error names the file.
namespace gpuready::project {

Result<void> read_conda_environment(const std::string& path, DeclarationReader& reader,
                                    RequirementFileReader& pip_files);

// `manifest` is a whole pixi.toml, or [tool.pixi]. Of its features, the default environment's are read, and
// those in `features`.
Result<void> read_pixi_manifest(const formats::Json& manifest, const std::string& path,
                                const Strings& features, DeclarationReader& reader);

}  // namespace gpuready::project
