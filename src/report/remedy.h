#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::report {

// Action            Its arguments
// set_variable      NAME=value
// unset_variable    Names
// prepend_folder    A variable's name, and the folder
// remove_lock       Paths of build locks
// install           Requirements
// uninstall         Names of packages
// upgrade           Requirements, one of them for `package`
// replace           The same. Dependencies stay as they are.
// build_with_torch  The same. The build sees the installed torch.
// reinstall         None: `package` is installed again from where it came.
// restore           The same, for a package that another one needs
// rebuild           NAME=value for the build, which compiles `package` from its source
// build             The same, but the package's own build may choose a ready-made wheel.
// setup             The words after `gpuready`
// script_install    A version, for VERSION in `script`
GPUREADY_ENUM(Action, set_variable, unset_variable, prepend_folder, remove_lock, install, uninstall, upgrade,
              replace, build_with_torch, reinstall, restore, rebuild, build, setup, script_install)

GPUREADY_ENUM(PackageTool, pip, uv, conda)

// The tool that changes an environment. Without `python`, it changes the active environment.
struct PackageInstaller {
  PackageTool tool = PackageTool::pip;
  std::optional<std::string> python;
  std::string prefix;  // for conda
  GPUREADY_FIELDS(tool, python, prefix)
};

GPUREADY_ENUM(OriginKind, unknown, index, location, editable)

// Where a package can be reinstalled from. The name is not enough: on PyPI it may be an unrelated package.
struct PackageOrigin {
  std::string name;
  std::string version;
  OriginKind kind = OriginKind::unknown;
  // The folder or URL of the package, or of its index. Empty for the index that the tool uses anyway.
  std::string place;
  GPUREADY_FIELDS(name, version, kind, place)
};

// A change that fixes a finding. It is a value, so that its arguments are validated before they become shell
// text.
struct Remedy {
  Action action = Action::install;
  Strings arguments;
  PackageInstaller installer;
  PackageOrigin package;
  std::string script;  // from data/
  GPUREADY_FIELDS(action, arguments, installer, package, script)

  // True if the action needs the package's origin, and that is unknown or cannot supply it.
  bool lacks_origin() const;
};

// The command to paste. Nothing if an argument is not of the action's kind, or lacks_origin().
std::optional<std::string> shell_text(const Remedy& remedy);

// For the manual, where arguments such as <folder> stand for values.
std::string example_text(Action action, Strings arguments);

// True if the action needs an installer or a package, so that a cause's data alone cannot describe it.
constexpr bool needs_installer(Action action) {
  return action >= Action::install;
}

// Every action on `package`, and those on other packages in its environment.
std::vector<Remedy> package_remedies(const PackageInstaller& installer, const PackageOrigin& package,
                                     const std::map<std::string, std::string>& build_variables);

}  // namespace gpuready::report
