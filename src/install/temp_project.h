#pragma once

#include "install/stack_entries.h"
#include "install/uv.h"
#include "install/uv_errors.h"
#include "os/variables.h"

namespace gpuready::install {

using Resolved = tl::expected<std::vector<project::LockedPackage>, UvFailure>;

// Limits for one resolution. They are not written into the project; the lock file keeps their effect.
struct VersionLimits {
  std::optional<int> cutoff_day;
  std::set<std::string> dated;                // packages whose release must not be after the cutoff day
  std::set<std::string> with_wheels;          // those among them that must not be built from source
  std::map<std::string, std::string> floors;  // from package to a specifier such as ">=0.6.3"
};

// A uv project in a temporary folder, with the real project's declarations, for the target only. Resolving it
// reads nothing in the real folder except local wheels, and runs none of the project's code.
class TempProject {
public:
  // `preferred` are the versions to keep if they still satisfy the requirements.
  static Result<TempProject> create(const project::Project& project,
                                    const std::vector<project::LockedPackage>& preferred,
                                    const plan::PlanRequest& request, const Uv& uv,
                                    const catalog::Catalog& catalog);

  Resolved resolve(const plan::Stack& stack, const plan::PlanProblem& problem, const ResolverHints& hints,
                   Purpose purpose, const VersionLimits& limits);

  // For each Python version, resolves `requirements` without their dependencies.
  std::vector<Resolved> best_releases(const Strings& requirements, const Strings& python_series);

  // Tests whether indexes answer, by asking each for a torch version that cannot exist: a working index gives
  // `lacks_torch_version`. This goes through uv so that proxies, certificates and passwords apply as they do
  // when installing. The result for the default index, if it is included, comes first.
  std::vector<UvFailure> probe(bool with_default, const Strings& indexes);

  // The name of the package in a repository or an archive.
  std::optional<std::string> name_of_package_at(const std::string& url);

private:
  TempProject(const project::Project& project, const plan::PlanRequest& request, Uv uv,
              const catalog::Catalog& catalog, os::TemporaryFolder folder, std::string preferences);
  std::string result_file(const std::string& series) const;
  formats::Json tables(const project::Declarations& declarations) const;
  Result<void> write_requirement(const std::string& line, const project::Declarations& declarations);
  os::Command compile_command(const std::string& input, const std::string& series,
                              const Strings& arguments) const;
  Result<os::Process> start_compile(const std::string& series, Strings arguments) const;
  Resolved finish_compile(Result<os::Process>& child, const std::string& series) const;

  const project::Project& m_project;
  const plan::PlanRequest& m_request;
  Uv m_uv;
  const catalog::Catalog& m_catalog;
  os::TemporaryFolder m_folder;
  project::Declarations m_declared;
  std::string m_preferences;
};

}  // namespace gpuready::install
