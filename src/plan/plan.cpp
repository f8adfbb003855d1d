#include "plan/plan.h"

#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "util/ranges.h"

namespace gpuready::plan {

std::vector<PlannedPackage> catalog_packages(const Stack& stack, const PlanProblem& problem) {
  std::vector<PlannedPackage> packages{{"torch", stack.version + stack.local_version}};
  for (const std::string& name : problem.needs.packages) {
    if (name != "torch") {
      packages.push_back({name, mapped_or(stack.release->companions, name)});
    }
  }
  return packages;
}

Plan make_plan(const Stack& stack, std::vector<PlannedPackage> packages, const std::string& folder,
               const PlanProblem& problem) {
  const auto add_or_update = [&](const std::string& name,
                                 const ExtensionSource& extension) -> PlannedPackage& {
    PlannedPackage* listed = find_by_name(packages, name);
    PlannedPackage& package = listed != nullptr ? *listed : packages.emplace_back(PlannedPackage{name});
    if (package.version.empty()) {
      package.version = extension.version;
    }
    if (const std::string* url = find_mapped(extension.urls, name)) {
      package.url = *url;
    }
    return package;
  };
  for (const ExtensionSource& extension : stack.extensions) {
    const catalog::Extension& data = problem.stacks.extension.at(extension.name);
    for (const std::string& sibling : siblings_of(extension, stack, problem)) {
      add_or_update(sibling, extension);
    }
    PlannedPackage& package = add_or_update(extension.name, extension);
    package.source = extension.kind == SourceKind::wheel ? PackageSource::wheel : PackageSource::build;
    if (extension.kind == SourceKind::checkout) {
      package.url = data.checkout->git.url;
    } else if (extension.kind == SourceKind::build) {
      package.build_environment = build_variables(extension, stack, problem);
      package.build_environment["MAX_JOBS"] = std::to_string(build_jobs(*data.build, problem.request.host));
      package.url = data.build->git ? std::optional(data.build->git->url) : std::nullopt;
    }
  }
  const ShellSettings shell = shell_settings_for(stack, problem).merged({}, folder);
  return {.python = stack.python.series,
          .cuda = stack.build->cuda,
          .environment = shell.set,
          .packages = std::move(packages),
          .toolkit = stack.toolkit.version.empty() ? std::nullopt : std::optional(stack.toolkit.version),
          .modules = shell.modules};
}

}  // namespace gpuready::plan
