#pragma once

#include "emit/host_knowledge.h"
#include "emit/template.h"
#include "plan/project_settings.h"

namespace gpuready::emit {

struct ImageProject {
  plan::ProjectSettings settings;
  bool is_separate = false;  // its pyproject.toml and lock are in .gpuready
  bool is_workspace = false;
  bool builds_with_torch = false;

  // "12.8" for torch 2.10.0+cu128.
  std::optional<std::string> cuda_of_torch() const;
};

struct ImageRequest {
  std::optional<std::string> base;
  std::optional<std::string> gpu;
  std::optional<std::string> driver;
  std::optional<ImageProject> project;
  std::optional<std::string> lock;  // the text of uv.lock
  bool has_python_version_file = false;
  std::string gpuready_path;

  // Relative to the project's folder.
  std::string_view lock_folder() const {
    return project && project->is_separate ? plan::k_separate_folder : "";
  }
};

Result<GeneratedFile> emit_apptainer(const ImageRequest& request, const BaseImages& images,
                                     const catalog::Catalog& catalog);

}  // namespace gpuready::emit
