#pragma once

#include "install/stack_entries.h"
#include "install/uv.h"
#include "install/uv_errors.h"

namespace gpuready::install {

using Resolved = tl::expected<std::vector<project::LockedPackage>, UvFailure>;

// Limits on one resolution that are not written into the project: its lock keeps their effect.
struct VersionLimits {
  std::optional<int> cutoff_day;
  // These must be from before the cutoff. The second set has those among them that must not become source
  // builds.
  std::set<std::string> dated;
  std::set<std::string> with_wheels;
  std::map<std::string, std::string> floors;  // a package, and a condition such as ">=0.6.3"
};

// A uv project in a temporary folder that says what the real one says, for the target alone. Resolving it
// reads nothing in the real folder but local wheels, and runs none of its code.
class Draft {
public:
  // `preferred` are the versions to keep where they still suit.
  static Result<Draft> create(const project::Project& project,
                              const std::vector<project::LockedPackage>& preferred,
                              const plan::PlanRequest& request, const Uv& uv,
                              const catalog::Catalog& catalog);

  Resolved resolve(const plan::Stack& stack, const plan::PlanProblem& problem, const ResolverAids& aids,
                   Purpose purpose, const VersionLimits& limits);

  // For each Python, the release that each of `requirements` would get if it had no dependencies.
  std::vector<Resolved> best_releases(const Strings& requirements, const Strings& python_series);

  // Asks the default index, and each of `indexes`, for a torch that cannot exist: only an index that answers
  // lets uv say so. Going through uv means that proxies, certificates and passwords are those of the
  // installation. The answers are in that order, with the default index left out unless `with_default` is
  // set.
  std::vector<UvFailure> probe(bool with_default, const Strings& indexes);

  // The name of the package in a repository or an archive.
  std::optional<std::string> name_of_package_at(const std::string& url);

private:
  Draft(const project::Project& project, const plan::PlanRequest& request, Uv uv,
        const catalog::Catalog& catalog, os::TemporaryFolder folder);
  formats::Json tables(const project::Declarations& declarations) const;
  Result<void> write(const formats::Json& pyproject);
  Result<os::Child> start(const std::string& input, const std::string& series, const Strings& arguments,
                          const os::VariableChanges& variables = {},
                          std::optional<os::Seconds> deadline = std::nullopt) const;
  Result<os::Child> start_compile(const std::string& series, Strings arguments) const;
  Resolved finish_compile(Result<os::Child>& child, const std::string& series) const;

  const project::Project& m_project;
  const plan::PlanRequest& m_request;
  Uv m_uv;
  const catalog::Catalog& m_catalog;
  os::TemporaryFolder m_folder;
  project::Declarations m_declared;
  std::string m_preferences;
};

}  // namespace gpuready::install
