// uv for an environment that no lock file describes. Such an environment holds packages that are on no index,
// and ranges that are already unmet. So uv is never asked about it as a whole: most packages are given to it
// as facts, and it chooses only the rest. Nothing here writes into the environment.
#pragma once

#include <map>
#include <set>

#include "install/step.h"
#include "install/uv.h"
#include "os/file_writing.h"
#include "project/declarations.h"
#include "snapshot/environment_facts.h"

namespace gpuready::install {

struct WantedPackage {
  std::string name;
  std::string versions;  // such as "==1.2" or ">1,<=2"; may be empty
  std::string index;     // its URL, if it is not one of the usual indexes
  std::string url;       // of a wheel or a repository; it replaces the two above
};

// uv takes this description on trust, and neither asks an index for the package nor builds it.
struct DescribedPackage {
  std::string name;
  Strings versions;
  Strings requirements;
  Strings extras;
};

using Versions = std::map<std::string, std::string>;

struct PartialRequest {
  std::vector<WantedPackage> wanted;
  std::vector<DescribedPackage> described;
  Strings constraints;
  Strings overrides;
  Versions preferred;
  // Releases from after this day are not used. Some packages may have a day of their own.
  std::optional<int> cutoff_day;
  std::map<std::string, int> own_cutoff_days;
};

class UvPip {
public:
  // Of `declared`, only the indexes and the installer's settings are used. `flags` go to every command.
  static Result<UvPip> create(Uv uv, const project::Declarations& declared, const snapshot::Python& python,
                              Strings flags);

  // Builds nothing.
  tl::expected<Versions, UvFailure> resolve(const PartialRequest& request);

  // These two install the packages into a folder, without their dependencies. The first makes a folder like
  // site-packages, and takes only wheels. The second makes one like the environment's prefix, and its
  // command must be run before the next call.
  StepResult unpack(const std::vector<WantedPackage>& packages, const std::string& folder,
                    const Strings& flags = {});
  Result<os::Command> stage_command(const std::vector<WantedPackage>& packages, const std::string& folder,
                                    const Strings& flags);

private:
  UvPip(Uv uv, os::TemporaryFolder folder) : m_uv(std::move(uv)), m_folder(std::move(folder)) {}
  bool has_no_index() const;
  Strings refresh_flags(const std::vector<WantedPackage>& packages);
  formats::Json tables_for(const std::vector<WantedPackage>& packages) const;
  Result<void> describe(const std::vector<DescribedPackage>& packages, formats::Json& tables) const;
  Result<os::Command> command(const formats::Json& tables, Strings arguments);

  Uv m_uv;
  os::TemporaryFolder m_folder;
  project::Declarations m_declared;
  Strings m_flags;
  std::set<std::string> m_refreshed;
};

}  // namespace gpuready::install
