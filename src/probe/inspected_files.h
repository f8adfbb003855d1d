#pragma once

#include <string>
#include <vector>

#include "os/files.h"
#include "os/process.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// `check` runs compilers to ask for their versions, but promises to run nothing from the environment and the
// code that it inspects. This class tells whether a path is inside those folders, through any link or bind
// mount.
class InspectedFiles {
public:
  // `python` may be null. `projects` are the user's own files and folders of source.
  InspectedFiles(const snapshot::Python* python, const Strings& projects);

  // Whether `path`, with its links resolved, is inside.
  bool contains_target(const std::string& path) const;
  // Whether that file or any link on the way to it is inside.
  bool contains_link_or_target(const std::string& path) const;
  // Whether the program is inside, or is a script that names a path inside.
  bool is_used_by(const std::string& program) const;
  // The changes that remove inside paths from all variables, such as PATH, LD_PRELOAD and OMPI_CC. `programs`
  // are those that the child may look for on PATH.
  os::VariableChanges isolating_variables(const Strings& programs) const;

private:
  bool is_named_in(std::string_view text) const;

  std::vector<os::FileIdentity> m_roots;
};

}  // namespace gpuready::probe
