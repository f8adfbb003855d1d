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
};

struct ImageRequest {
  std::optional<ImageProject> project;
  std::optional<std::string> lock;  // the text of uv.lock
  bool pins_python = false;         // there is a .python-version
  std::optional<std::string> cuda;
  std::optional<std::string> base;
  std::optional<std::string> gpu;
  std::optional<std::string> driver;
  std::string own_path;
};

Result<Emitted> emit_apptainer(const ImageRequest& request, const BaseImages& images,
                               const catalog::Catalog& catalog);

}  // namespace gpuready::emit
