#pragma once

#include <string>
#include <vector>

#include "os/files.h"
#include "os/process.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// The environment and the code that a check reads. Nothing in them may be run, however its path is spelt.
class InspectedFiles {
public:
  // `python` may be null. `projects` are the user's own files and folders of source.
  InspectedFiles(const snapshot::Python* python, const Strings& projects);

  // Whether the file that `path` leads to is inside.
  bool contain_target_of(const std::string& path) const;
  // Whether that file is inside, or any link on the way to it.
  bool contain_link_or_target_of(const std::string& path) const;
  // Whether a program is inside or, for a script, a path that it names.
  bool are_used_by(const std::string& program) const;
  // The changes after which no variable leads a child inside, as PATH, LD_PRELOAD or OMPI_CC could.
  // `programs` are those that the child may look for on PATH.
  os::VariableChanges isolating_variables(const Strings& programs) const;

private:
  bool are_named_in(std::string_view text) const;

  std::vector<os::FileIdentity> m_roots;
};

}  // namespace gpuready::probe
