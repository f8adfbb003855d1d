#pragma once

#include "snapshot/environment_facts.h"
#include "util/result.h"

// The files of a project's virtual environment. An installation can be killed at any moment, and the folder
// may hold the user's own work. So three marker files in it record whether gpuready created it, whether an
// installation is unfinished, and which packages setup installed.
namespace gpuready::install {

class ProjectEnvironment {
public:
  enum class Owner { nobody, gpuready, user };

  explicit ProjectEnvironment(std::string folder) : m_folder(std::move(folder)) {}

  const std::string& folder() const { return m_folder; }
  std::string interpreter() const { return m_folder + "/bin/python"; }
  Owner owner() const;
  // Nothing unless the interpreter works and installs into this folder. Without pyvenv.cfg, bin/python is
  // only a link to the base Python, and an installer would change the base Python.
  std::optional<snapshot::Python> python() const;
  // The Python version in the path of site-packages, such as "3.12". Works even if the interpreter is broken.
  std::optional<std::string> series() const;

  // Creates the folder if necessary, and marks it as unfinished until end_change().
  Result<void> begin_change() const;
  void end_change() const;
  bool was_interrupted() const;

  // Writes the interpreter's current version into pyvenv.cfg. Returns whether that worked.
  bool refresh_python_version() const;

  Strings package_names() const;
  // Returns those of `names` that have lost files, and so need --reinstall-package. If uv could not even
  // uninstall one, its .dist-info is deleted instead, so that uv sees it as not installed.
  Strings prepare_reinstall(const Strings& names) const;

  // The packages that setup installed. Nothing if the environment has no such list.
  std::optional<Strings> managed_packages() const;
  Result<void> record_managed_packages(const Strings& names) const;
  // Those of `candidates` that no other installed package requires, directly or indirectly.
  Strings unneeded_among(const Strings& candidates) const;
  // Whether it has anything besides a virtual environment's usual files and the managed packages.
  bool has_user_content() const;

private:
  std::string m_folder;
};

}  // namespace gpuready::install
