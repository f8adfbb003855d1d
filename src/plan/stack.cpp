// Lists every combination of a Python and a build of torch, drops the incompatible ones, and sorts the rest.
// There are only a few thousand combinations, so no solver is needed, and a refusal can say what is wrong
// with the nearest ones.
#include "plan/stack.h"

#include <numeric>

#include "plan/extension_sources.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

bool runs_on_all(const catalog::TorchBuild& build, const std::vector<int>& capabilities,
                 const catalog::Catalog& catalog) {
  return all(capabilities, [&](int capability) {
    return any(build.sass,
               [&](int arch) { return catalog.cuda.runs_on({.arch = arch}, capability, build.cuda); });
  });
}

bool meets_all(const Stack& stack, const std::vector<formats::Requirement>& conditions) {
  return all(conditions, [&](const formats::Requirement& condition) {
    const std::string* version =
        condition.name == "torch" ? &stack.version : find_mapped(stack.release->companions, condition.name);
    if (version == nullptr || condition.accepts(*version + stack.local_version)) {
      return true;
    }
    return !condition.marker.empty() &&
           formats::evaluate_marker(condition.marker, formats::marker_values(stack.python.version,
                                                                             stack.build->platform)) == false;
  });
}

bool has_failed(const Stack& stack, const IndexFacts& facts) {
  return any(facts.failed_stacks, [&](const StackPattern& pattern) {
    return pattern.python.value_or(stack.python.series) == stack.python.series &&
           pattern.torch.value_or(stack.version) == stack.version &&
           pattern.cuda.value_or(stack.build->cuda) == stack.build->cuda &&
           pattern.source.value_or(stack.source) == stack.source;
  });
}

// One Python of each allowed series: the default one, the other installed ones, then those to download.
std::vector<PythonOption> candidate_pythons(const PlanProblem& problem) {
  const PlanRequest& request = problem.request;
  if (request.fixed_python) {
    return {*request.fixed_python};
  }
  std::vector<PythonOption> pythons = request.pythons;
  if (!pythons.empty()) {
    std::stable_sort(pythons.begin() + 1, pythons.end(),
                     [](const auto& a, const auto& b) { return formats::is_older(b.version, a.version); });
  }
  for (const std::string& series : problem.catalog.torch.download_pythons) {
    pythons.push_back({series, series});
  }
  // requires-python may exclude the newest patch release, and name another.
  for (const formats::Specifier& bound : request.requires_python) {
    if (const auto named = formats::Version::parse(bound.version); named && named->release.size() > 1) {
      const std::string series = formats::major_minor(bound.version);
      pythons.push_back({series, fmt::format("{}.{}", series, named->part(2))});
    }
  }
  std::set<std::string> seen;
  return filtered(pythons, [&](const PythonOption& python) {
    // A series alone stands for its newest patch release.
    const std::string version = python.version == python.series ? python.series + ".99" : python.version;
    return all(request.requires_python, [&](const auto& bound) { return bound.accepts(version); }) &&
           seen.insert(python.series).second;
  });
}

// Compared element by element, and lower is better. docs/setup.md gives this order to users.
using SortKey = std::vector<std::int64_t>;

SortKey sort_key(const Stack& stack, const PlanProblem& problem) {
  const PlanRequest& request = problem.request;
  const IndexFacts& facts = problem.facts;
  const std::string& series = stack.python.series;
  const bool changes_torch = !stack.has_build_of(request.current_torch);
  const bool is_python_old = formats::is_older(series, problem.catalog.torch.oldest_preferred_python);
  const bool is_python_too_new =
      facts.cutoff_day && parse_day(mapped_or(problem.stacks.dates.python, series)) > facts.cutoff_day;
  const auto* without_wheels = find_mapped(facts.without_wheels, series);
  const bool is_target_unknown = !request.target.driver && request.target.gpus.empty();
  const auto driver_cuda =
      request.target.driver ? problem.catalog.cuda.cuda_of_driver(*request.target.driver) : std::nullopt;
  // Such a build runs, but the driver cannot compile its PTX.
  const bool is_ahead_of_driver = !driver_cuda || formats::is_older(*driver_cuda, stack.build->cuda);
  const formats::Version torch = formats::Version::parse(stack.version).value_or(formats::Version());
  const formats::Version cuda = formats::Version::parse(stack.build->cuda).value_or(formats::Version());
  const std::int64_t cuda_number = cuda.part(0) * 100 + cuda.part(1);
  const auto avoid = [](bool condition) { return static_cast<std::int64_t>(condition); };
  return {avoid(request.current_torch.is_locked && !stack.has_release_of(request.current_torch)),
          avoid(request.current_torch.is_locked && changes_torch),
          avoid(facts.newest_torch && formats::is_older(*facts.newest_torch, stack.version)),
          avoid(!facts.can_download_python && !stack.python.interpreter),
          avoid(changes_torch && is_python_old),
          avoid(changes_torch && !meets_assumptions(stack, problem)),
          avoid(request.preferred_cuda && request.preferred_cuda != stack.build->cuda),
          stack.cost(),
          avoid(changes_torch),
          avoid(is_python_old),
          without_wheels == nullptr ? 0 : std::ssize(*without_wheels),
          avoid(!meets_all(stack, problem.needs.optional_torch_conditions)),
          days_past_cutoff(stack, facts),
          toolkit_penalty(stack, request.target),
          avoid(first_unmet_limit(problem.needs.preferences, stack) != nullptr),
          avoid(is_python_too_new),
          avoid(!stack.python.interpreter),
          avoid(is_target_unknown && stack.source == TorchSource::torch_index),
          -torch.part(0),
          -torch.part(1),
          -torch.part(2),
          static_cast<std::int64_t>(stack.source),
          avoid(stack.toolkit.version != stack.build->cuda),
          avoid(is_ahead_of_driver),
          is_ahead_of_driver ? cuda_number : -cuda_number};
}

}  // namespace

std::vector<ExtensionSource> Stack::builds() const {
  return filtered(extensions, [](const auto& extension) { return extension.kind == SourceKind::build; });
}

int Stack::cost() const {
  return std::accumulate(extensions.begin(), extensions.end(), 0,
                         [](int sum, const auto& extension) { return sum + extension.cost; });
}

bool Stack::has_build_of(const CurrentTorch& current) const {
  return has(current.builds, full_version()) || (local_version.empty() && has(current.builds, version));
}

bool Stack::has_release_of(const CurrentTorch& current) const {
  return has(mapped(current.builds, public_version), version);
}

const catalog::TorchBuild* find_build(const catalog::TorchRelease& release, std::string_view platform,
                                      std::string_view tag) {
  return first(release.builds,
               [&](const auto& build) { return build.platform == platform && build.tag() == tag; });
}

int days_past_cutoff(const Stack& stack, const IndexFacts& facts) {
  return facts.cutoff_day ? std::max(0, parse_day(stack.release->released).value_or(0) - *facts.cutoff_day)
                          : 0;
}

int toolkit_penalty(const Stack& stack, const snapshot::Target& target) {
  const ToolkitChoice& toolkit = stack.toolkit;
  if (toolkit.kind == ToolkitKind::missing) {
    return 3;
  }
  // A Linux distribution's own CUDA 11 should not hold torch back by years.
  if (toolkit.kind == ToolkitKind::installed && !target.toolkit && formats::major_of(toolkit.version) < 12) {
    return 2;
  }
  return toolkit.kind == ToolkitKind::python_packages ? 1 : 0;
}

std::vector<Stack> all_stacks(const PlanProblem& problem, const std::function<bool(const Stack&)>& filter) {
  std::vector<Stack> stacks;
  const auto add = [&](Stack stack) {
    if (filter && !filter(stack)) {
      return;
    }
    if (stack.build->platform == problem.request.target.platform) {
      for (const NeededExtension& extension : problem.needs.extensions) {
        stack.extensions.push_back(choose_extension_source(extension, stack, problem));
      }
      stack.toolkit = choose_toolkit(stack, problem);
    }
    stacks.push_back(std::move(stack));
  };
  for (const PythonOption& python : candidate_pythons(problem)) {
    for (const auto& [version, release] : problem.catalog.torch.release) {
      for (const catalog::TorchBuild& build : release.builds) {
        const std::string local = "+" + build.tag();
        if (const auto& source = problem.request.project_torch) {
          add({python, version, &release, &build, TorchSource::own_source, source->tag.empty() ? "" : local});
          continue;
        }
        if (build.on_pypi) {
          add({python, version, &release, &build, TorchSource::default_index});
        }
        if (!problem.request.requires_pypi_torch) {
          add({python, version, &release, &build, TorchSource::torch_index, local});
        }
      }
    }
  }
  return stacks;
}

std::vector<Incompatibility> find_incompatibilities(const Stack& stack, const PlanProblem& problem) {
  using enum Incompatibility;
  const snapshot::Target& target = problem.request.target;
  const auto& named = problem.request.project_torch;
  const catalog::TorchBuild& build = *stack.build;
  std::vector<Incompatibility> found;
  const auto require = [&](Incompatibility kind, bool holds) {
    if (!holds) {
      found.push_back(kind);
    }
  };
  require(requirement, meets_all(stack, problem.needs.torch_conditions));
  require(platform, build.platform == target.platform);
  require(source, !named || (named->tag.empty() ? build.on_pypi : named->tag == build.tag()));
  require(glibc, !formats::is_older(target.glibc, build.glibc));
  require(gpu, runs_on_all(build, problem.capabilities, problem.catalog));
  require(driver, !target.driver || problem.catalog.cuda.driver_runs(*target.driver, build.cuda) == true);
  require(python, has(stack.release->python, stack.python.series));
  require(limit, first_unmet_limit(problem.needs.limits, stack) == nullptr);
  require(extension, all(stack.extensions, [](const auto& each) { return each.kind != SourceKind::none; }));
  // Without --toolkit, a missing toolkit is no obstacle: the user is told which one to install.
  require(toolkit, !target.toolkit || stack.toolkit.kind != ToolkitKind::missing || stack.builds().empty());
  return found;
}

bool meets_assumptions(const Stack& stack, const PlanProblem& problem) {
  const catalog::Catalog& catalog = problem.catalog;
  return (problem.request.target.driver ||
          catalog.cuda.driver_runs(catalog.torch.assumed_driver, stack.build->cuda) == true) &&
         (!problem.capabilities.empty() ||
          runs_on_all(*stack.build, catalog.torch.assumed_capabilities, catalog));
}

std::vector<Stack> rank_stacks(const PlanProblem& problem) {
  // The first two tests repeat find_incompatibilities(), but are much quicker.
  const auto suits = [&](const Stack& stack) {
    return stack.build->platform == problem.request.target.platform &&
           has(stack.release->python, stack.python.series) && !has_failed(stack, problem.facts) &&
           find_incompatibilities(stack, problem).empty();
  };
  std::multimap<SortKey, Stack> ranked;
  for (Stack& stack : all_stacks(problem, suits)) {
    if (stack.extensions.empty() || suits(stack)) {
      SortKey key = sort_key(stack, problem);
      ranked.emplace(std::move(key), std::move(stack));
    }
  }
  return mapped(ranked, [](const auto& entry) { return entry.second; });
}

}  // namespace gpuready::plan
