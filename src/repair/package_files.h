// Which files are a package's, so that it can be taken out of an environment, or out of a view of one.
#pragma once

#include <set>

#include "snapshot/environment_facts.h"

namespace gpuready::repair {

class PackageFiles {
public:
  // Reads the records of the packages in `folders`.
  explicit PackageFiles(const Strings& folders);

  // The absolute paths that go when these packages are removed, with their bytecode. A folder that holds
  // nothing else stands for its content. A file that another package lists too stays.
  std::set<std::string> paths_of(const Strings& names) const;
  // Whether a package lists this absolute path.
  bool is_listed(const std::string& path) const;

private:
  std::set<std::string> m_folders;
  std::multimap<std::string, std::string> m_metadata_folders;  // by package
  std::map<std::string, Strings> m_files;                      // by package
};

// A package's .dist-info or .egg-info in `folder`. Empty if there is none.
std::string metadata_folder_in(const std::string& folder, const std::string& name);

// That folder's time is that of the installation; the files' may be those of a cache.
std::int64_t seconds_since_installation(const snapshot::Package& package);

// The files that Python has compiled from `source`. There are none unless it is a .py file.
Strings bytecode_of(const std::string& source);

// The folders that uv installs into. Packages elsewhere on the search path belong to someone else.
Strings own_site_folders(const snapshot::Python& python);

}  // namespace gpuready::repair
