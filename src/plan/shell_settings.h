#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/fields.h"
#include "util/result.h"
#include "util/text.h"

namespace gpuready::plan {

// What a project needs at each login. In values, {project} stands for the project's folder.
struct ShellSettings {
  // With any, `module purge` comes first: a default module may bring the wrong compiler.
  Strings modules;
  std::map<std::string, std::string> set;
  std::map<std::string, Strings> prepend;  // folders, for colon-separated variables
  Strings unset;
  GPUREADY_FIELDS(modules, set, prepend, unset)

  bool empty() const { return modules.empty() && set.empty() && prepend.empty() && unset.empty(); }
  // Refuses names that a shell would take for code or for an option.
  Result<void> validate() const;
  // These settings with the user's `own` on top, and {project} filled in.
  ShellSettings merged(const ShellSettings& own, const std::string& folder) const;
  // The new value of each variable that they change; nothing for one that is removed.
  std::map<std::string, std::optional<std::string>> applied_to(
      const std::map<std::string, std::string>& variables) const;
};

GPUREADY_ENUM(Shell, bash, zsh, fish)

// Lines that are safe to run twice. `environment` is the virtual environment to activate, if there is one.
std::string shell_lines(const ShellSettings& settings, const std::optional<std::string>& environment,
                        Shell shell);

}  // namespace gpuready::plan
