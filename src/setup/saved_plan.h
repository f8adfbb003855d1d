#pragma once

#include "setup/resolution.h"

namespace gpuready::setup {

// A resolution as it is stored in a bundle or in the cache, to be installed again without asking any index.
struct SavedPlan {
  static SavedPlan from(const SetupInputs& inputs, const Resolution& resolution,
                        const std::string& pyproject);
  // The error says what is wrong with the text; the caller names the file.
  static Result<SavedPlan> parse(std::string_view text);

  int schema = 1;
  Strings requirements;
  std::map<std::string, std::string> found;  // IndexFacts::versions
  Strings built_with_torch;
  std::optional<int> cutoff_day;
  plan::PythonOption python;
  std::string torch;
  std::string platform;
  plan::TorchSource source = plan::TorchSource::default_index;
  std::vector<plan::ExtensionSource> supplies;  // Stack::extensions
  plan::ToolkitChoice toolkit;
  plan::Plan plan;
  std::string held_back;  // Resolution::why_not_newer
  std::string default_index;
  bool is_separate = false;
  std::string pyproject_before;
  std::string pyproject;
  GPUREADY_FIELDS(schema, requirements, found, built_with_torch, cutoff_day, python, torch, platform, source,
                  supplies, toolkit, plan, held_back, default_index, is_separate, pyproject_before, pyproject)

  std::string text() const;
  // The result's problem has the saved requirements, and not those of `inputs`.
  Result<Resolution> restore(const SetupInputs& inputs, const catalog::Catalog& catalog) const;
};

// Nothing if the project's files, the request or the machine have changed since the plan was cached.
std::optional<SavedPlan> load_cached_plan(const SetupInputs& inputs, const catalog::Catalog& catalog);
// `inputs` must be read after the installation, as the next run will read them.
void cache_plan(SavedPlan plan, const SetupInputs& inputs, const catalog::Catalog& catalog);

}  // namespace gpuready::setup
