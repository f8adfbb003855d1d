#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/fields.h"
#include "util/result.h"
#include "util/text.h"

namespace gpuready::plan {

// What `gpuready env` applies to a shell. In values, {project} stands for the project's folder.
struct ShellSettings {
  // `module purge` runs before these are loaded, since a default module may bring the wrong compiler.
  Strings modules;
  std::map<std::string, std::string> set;
  std::map<std::string, Strings> prepend;  // folders, for colon-separated variables
  Strings unset;
  GPUREADY_FIELDS(modules, set, prepend, unset)

  bool empty() const { return modules.empty() && set.empty() && prepend.empty() && unset.empty(); }
  // Fails on a name that a shell would read as code or as an option.
  Result<void> validate() const;
  // These settings overridden by the user's, with {project} filled in.
  ShellSettings merged(const ShellSettings& user, const std::string& folder) const;
  // The new value of each variable that they change; nothing for one that is removed.
  std::map<std::string, std::optional<std::string>> applied_to(
      const std::map<std::string, std::string>& variables) const;
};

GPUREADY_ENUM(Shell, bash, zsh, fish)

// Shell code that is safe to run twice. `environment` is the virtual environment to activate, if any.
std::string shell_lines(const ShellSettings& settings, const std::optional<std::string>& environment,
                        Shell shell);

}  // namespace gpuready::plan
