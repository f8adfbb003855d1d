#include "plan/extension_sources.h"

#include "util/placeholders.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

// A wheel of a release that lacks a feature is worse than another wheel, and better than any build.
constexpr int k_caveat_cost = 1;

bool wheel_suits(const catalog::WheelRow& row, const Stack& stack, const PlanProblem& problem) {
  const std::string& cuda = stack.build->cuda;
  const auto runs_on = [&](int capability) {
    return any(row.sass, [&](int arch) { return problem.catalog.cuda.runs_on({.arch = arch}, capability); });
  };
  return has(row.python, stack.python.series) && has(row.platforms, stack.build->platform) &&
         has(row.torch, stack.version.substr(0, stack.version.rfind('.'))) &&
         (has(row.cuda, cuda) || has(row.cuda, split_once(cuda, ".").first)) &&
         (row.glibc.empty() || !formats::is_older(problem.request.target.glibc, row.glibc)) &&
         (row.sass.empty() || all(problem.capabilities, runs_on));
}

std::optional<ExtensionSource> best_wheel(const std::string& name, const catalog::ExtensionRelease& release,
                                          const Stack& stack, const PlanProblem& problem) {
  const auto* wheels = find_mapped(problem.stacks.wheels, name);
  if (wheels == nullptr) {
    return std::nullopt;
  }
  const auto& sources = problem.stacks.wheel_source;
  std::optional<ExtensionSource> best;
  for (const auto& [source, rows] : *wheels) {
    const catalog::WheelRow* row = first(rows, [&](const catalog::WheelRow& each) {
      return has(each.versions, release.version) && wheel_suits(each, stack, problem);
    });
    if (row == nullptr || (sources.at(source).volunteer && !problem.request.allows_volunteer_wheels) ||
        problem.facts.unreachable_wheel_sources.contains(source) ||
        (best && sources.at(best->source).order < sources.at(source).order)) {
      continue;
    }
    const int cost = release.caveat.empty() ? 0 : k_caveat_cost;
    const ExtensionSource wheel{name, release.version, SourceKind::wheel, source, cost, row->file_cuda};
    if (!problem.facts.failed_extension_sources.contains(extension_source_key(wheel, stack))) {
      best = wheel;
    }
  }
  return best;
}

}  // namespace

const StackLimit* first_unmet_limit(const std::vector<StackLimit>& limits, const Stack& stack) {
  return first(limits, [&](const StackLimit& limit) {
    const formats::Requirement& condition = limit.condition;
    if (condition.name.empty()) {
      return !any(stack.release->builds, [&](const catalog::TorchBuild& other) {
        return other.on_pypi && formats::major_of(other.cuda) == formats::major_of(stack.build->cuda);
      });
    }
    if (condition.name == "torch") {
      return !condition.accepts(stack.version);
    }
    return !condition.accepts(condition.name == "cuda" ? stack.build->cuda : stack.python.series);
  });
}

ExtensionSource choose_extension_source(const NeededExtension& extension, const Stack& stack,
                                        const PlanProblem& problem) {
  for (const CandidateRelease& candidate : extension.releases) {
    if (auto wheel = best_wheel(extension.name, candidate.release, stack, problem);
        wheel && !extension.own_source && first_unmet_limit(candidate.limits, stack) == nullptr) {
      return std::move(*wheel);
    }
  }
  const catalog::Extension& data = *extension.data;
  const SourceKind kind = data.checkout ? SourceKind::checkout : SourceKind::build;
  for (const CandidateRelease& candidate : extension.releases) {
    ExtensionSource build{extension.name, candidate.release.version, kind, "",
                          data.build ? data.build->cost : 0};
    if ((data.build || data.checkout) && first_unmet_limit(candidate.limits, stack) == nullptr &&
        first_unmet_limit(candidate.build_limits, stack) == nullptr &&
        !problem.facts.failed_extension_sources.contains(extension_source_key(build, stack))) {
      return build;
    }
  }
  return {extension.name};
}

Strings packages_using_nvcc(const Stack& stack, const PlanProblem& problem) {
  Strings names = problem.needs.nvcc_users;
  for (const ExtensionSource& extension : stack.builds()) {
    add_once(names, extension.name);
  }
  return names;
}

std::optional<std::string> package_needing_exact_toolkit(const Stack& stack, const PlanProblem& problem) {
  for (const std::string& name : packages_using_nvcc(stack, problem)) {
    if (const auto from = problem.catalog.about(name).needs_exact_toolkit_from;
        from && formats::major_of(stack.build->cuda) >= *from) {
      return name;
    }
  }
  return std::nullopt;
}

bool toolkit_supports(const std::string& version, int capability, const catalog::Catalog& catalog) {
  const catalog::CudaRelease* release = find_mapped(catalog.cuda.release, version);
  return release == nullptr || release->targets.empty() || has(release->targets, capability);
}

ToolkitChoice choose_toolkit(const Stack& stack, const PlanProblem& problem) {
  if (packages_using_nvcc(stack, problem).empty()) {
    return {};
  }
  const std::string& cuda = stack.build->cuda;
  const std::vector<ToolkitChoice>& installed = problem.request.host.toolkits;
  if (const auto* exact = first(installed, [&](const auto& toolkit) { return toolkit.version == cuda; })) {
    return *exact;
  }
  const auto* same_major = first(installed, [&](const ToolkitChoice& toolkit) {
    return formats::major_of(toolkit.version) == formats::major_of(cuda) &&
           all(problem.capabilities, [&](int capability) {
             return toolkit_supports(toolkit.version, capability, problem.catalog);
           });
  });
  if (same_major != nullptr && !package_needing_exact_toolkit(stack, problem)) {
    return *same_major;
  }
  const bool has_python_packages = !formats::is_older(cuda, problem.stacks.python_toolkit.from_cuda);
  return {has_python_packages ? ToolkitKind::python_packages : ToolkitKind::missing, cuda};
}

Strings siblings_of(const ExtensionSource& extension, const Stack& stack, const PlanProblem& problem) {
  return mapped(problem.stacks.extension.at(extension.name).siblings,
                [&](const std::string& name) { return fill_placeholders_for(stack, name); });
}

std::string extension_source_key(const ExtensionSource& extension, const Stack& stack) {
  return join(
      {extension.name, extension.version, extension.source, stack.full_version(), stack.python.series}, " ");
}

std::string fill_placeholders_for(const Stack& stack, std::string_view pattern) {
  return fill_known_placeholders(pattern,
                                 {{"cuda", stack.build->cuda},
                                  {"cuda_major", std::to_string(formats::major_of(stack.build->cuda))},
                                  {"cuda_tag", stack.build->tag()},
                                  {"torch", formats::major_minor(stack.version)},
                                  {"abi", stack.build->has_cxx11_abi() ? "TRUE" : "FALSE"},
                                  {"python", "cp" + replace_all(stack.python.series, ".", "")},
                                  {"platform", stack.build->platform}});
}

}  // namespace gpuready::plan
