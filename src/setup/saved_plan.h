#pragma once

#include "setup/resolver.h"

namespace gpuready::setup {

// A resolution in a form that can be stored, to be carried out again without asking any index.
struct SavedPlan {
  static SavedPlan of(const SetupInputs& inputs, const Resolution& resolution, const std::string& pyproject);
  // The error says what is wrong with the text; the caller names the file.
  static Result<SavedPlan> parse(std::string_view text);

  int schema = 1;
  Strings requirements;
  std::map<std::string, std::string> found;
  Strings built_with_torch;
  std::optional<int> cutoff_day;
  plan::PythonOption python;
  std::string torch;
  std::string platform;
  plan::TorchSource source = plan::TorchSource::default_index;
  std::vector<plan::Supply> supplies;
  plan::ToolkitChoice toolkit;
  plan::Plan plan;
  std::string held_back;
  std::string default_index;
  bool is_separate = false;
  std::string pyproject_before;
  std::string pyproject;
  GPUREADY_FIELDS(schema, requirements, found, built_with_torch, cutoff_day, python, torch, platform, source,
                  supplies, toolkit, plan, held_back, default_index, is_separate, pyproject_before, pyproject)

  std::string text() const;
  // Its problem has the saved requirements in place of those of `inputs`.
  Result<Resolution> restore(const SetupInputs& inputs, const catalog::Catalog& catalog) const;
};

// A second run finds its plan in the cache, as long as the project's files, the request and the machine are
// the same.
std::optional<SavedPlan> recall_plan(const SetupInputs& inputs, const catalog::Catalog& catalog);
// `inputs` are as a second run would read them.
void remember_plan(SavedPlan plan, const SetupInputs& inputs, const catalog::Catalog& catalog);

}  // namespace gpuready::setup
