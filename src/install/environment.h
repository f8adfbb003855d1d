#pragma once

#include <optional>
#include <string>

#include "snapshot/environment_facts.h"
#include "util/result.h"

// A project's virtual environment, as files. An installation can be killed at any moment, and the folder may
// hold the user's own work, so three files inside it record who made it, whether an installation was cut
// short, and which packages setup put there.
namespace gpuready::install {

struct InstalledPackage {
  std::string name;
  std::string info_folder;
  Strings requirements;
  bool has_metadata = false;
};

class ProjectEnvironment {
public:
  enum class Owner { nobody, gpuready, user };

  explicit ProjectEnvironment(std::string folder) : m_folder(std::move(folder)) {}

  const std::string& folder() const { return m_folder; }
  std::string interpreter() const { return m_folder + "/bin/python"; }
  Owner owner() const;
  // Nothing unless the interpreter works and installs into this folder. Without pyvenv.cfg, bin/python is
  // only a link to the base Python, and an installer would change that one.
  std::optional<snapshot::Python> python() const;
  // Of the folder that packages are in, even if the interpreter is broken.
  std::optional<std::string> series() const;

  // Creates the folder if there is none, and records that it is being changed.
  Result<void> begin_change() const;
  void end_change() const;
  bool was_interrupted() const;

  // Brings the version in pyvenv.cfg up to date after a patch upgrade of the base Python.
  Result<void> record_python_version(const std::string& version) const;

  std::vector<InstalledPackage> packages() const;
  // The packages that lack some of their files. The record of one that cannot be uninstalled is removed.
  Strings clear_damaged_packages(const Strings& names) const;

  // The packages that setup installed. Nothing for an environment that has no such record.
  std::optional<Strings> own_packages() const;
  Result<void> record_own_packages(const Strings& names) const;
  // Those of `candidates` that no other installed package requires, directly or not.
  Strings unneeded_among(const Strings& candidates) const;
  // Whether it holds anything but a virtual environment's usual files and `own` packages.
  bool holds_users_work(const Strings& own) const;

private:
  std::string m_folder;
};

}  // namespace gpuready::install
