#include "plan/stack.h"

#include <numeric>

#include "plan/supplies.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

bool runs_on_gpu(const catalog::TorchBuild& build, int capability, const catalog::Catalog& catalog) {
  return any(build.sass,
             [&](int arch) { return catalog.cuda.runs_on({.arch = arch}, capability, build.cuda); });
}

bool meets_requirement(const Stack& stack, const formats::Requirement& requirement) {
  const auto companion = stack.release->companions.find(requirement.name);
  const bool is_torch = requirement.name == "torch";
  if ((!is_torch && companion == stack.release->companions.end()) ||
      requirement.accepts((is_torch ? stack.version : companion->second) + stack.local_version)) {
    return true;
  }
  return !requirement.marker.empty() &&
         formats::evaluate_marker(requirement.marker, formats::marker_values(stack.python.version,
                                                                             stack.build->platform)) == false;
}

bool meets_all(const Stack& stack, const std::vector<formats::Requirement>& requirements) {
  return all(requirements,
             [&](const formats::Requirement& requirement) { return meets_requirement(stack, requirement); });
}

bool matches_stack(const StackPattern& pattern, const Stack& stack) {
  return pattern.python.value_or(stack.python.series) == stack.python.series &&
         pattern.torch.value_or(stack.version) == stack.version &&
         pattern.cuda.value_or(stack.build->cuda) == stack.build->cuda &&
         pattern.source.value_or(stack.source) == stack.source;
}

std::vector<PythonOption> python_options(const PlanProblem& problem) {
  if (problem.request.fixed_python) {
    return {*problem.request.fixed_python};
  }
  std::vector<PythonOption> options;
  const auto offer = [&](const PythonOption& option) {
    const bool allowed = all(problem.request.requires_python, [&](const formats::Specifier& s) {
      return s.accepts(option.version == option.series ? option.series + ".99" : option.version);
    });
    if (allowed && !any(options, [&](const PythonOption& known) { return known.series == option.series; })) {
      options.push_back(option);
    }
  };
  std::vector<PythonOption> installed = problem.request.pythons;
  if (!installed.empty()) {
    std::stable_sort(
        installed.begin() + 1, installed.end(),
        [](const PythonOption& a, const PythonOption& b) { return formats::is_older(b.version, a.version); });
  }
  std::for_each(installed.begin(), installed.end(), offer);
  for (const std::string& series : problem.catalog.torch.download_pythons) {
    offer({series, series});
  }
  // A condition may rule out the newest patch release, and name another.
  for (const formats::Specifier& bound : problem.request.requires_python) {
    if (const auto named = formats::Version::parse(bound.version); named && named->release.size() > 1) {
      offer({formats::major_minor(bound.version),
             fmt::format("{}.{}", formats::major_minor(bound.version), named->part(2))});
    }
  }
  return options;
}

using Rank = std::vector<std::int64_t>;

// Each number decides only if all before it are equal, and lower is better.
Rank rank_of(const Stack& stack, const PlanProblem& problem) {
  const PlanRequest& request = problem.request;
  const IndexFacts& facts = problem.facts;
  const std::string& series = stack.python.series;
  const bool is_old_python = formats::is_older(series, problem.catalog.torch.oldest_preferred_python);
  const bool changes = !stack.is_one_of(request.kept_torch);
  const bool changes_release = !any(request.kept_torch.builds, [&](const std::string& kept) {
    return split_once(kept, "+").first == stack.version;
  });
  const auto python_day = problem.stacks.dates.python.find(series);
  const bool is_python_too_new = facts.cutoff_day && python_day != problem.stacks.dates.python.end() &&
                                 parse_day(python_day->second) > facts.cutoff_day;
  const auto to_build = facts.without_wheels.find(series);
  const bool guessing = !request.target.driver && request.target.gpus.empty();
  const auto native =
      request.target.driver ? problem.catalog.cuda.cuda_of_driver(*request.target.driver) : std::nullopt;
  // A CUDA newer than the driver's works, but cannot compile its own PTX.
  const bool ahead = !native || formats::is_older(*native, stack.build->cuda);
  const formats::Version version = formats::Version::parse(stack.version).value_or(formats::Version());
  const formats::Version cuda = formats::Version::parse(stack.build->cuda).value_or(formats::Version());
  const std::int64_t cuda_order = cuda.part(0) * 100 + cuda.part(1);
  const auto against = [](bool is_worse) { return std::int64_t{is_worse ? 1 : 0}; };
  return {against(request.kept_torch.is_locked && changes_release),
          against(request.kept_torch.is_locked && changes),
          against(facts.newest_torch && formats::is_older(*facts.newest_torch, stack.version)),
          against(!facts.can_download_python && !stack.python.interpreter),
          against(changes && is_old_python),
          against(changes && !meets_assumptions(stack, request.target, problem.catalog)),
          against(request.preferred_cuda.value_or(stack.build->cuda) != stack.build->cuda),
          stack.cost(),
          against(changes),
          against(is_old_python),
          to_build == facts.without_wheels.end() ? 0 : std::ssize(to_build->second),
          against(!meets_all(stack, problem.needs.torch_wishes)),
          days_past_cutoff(stack, facts),
          toolkit_distance(stack, request.target),
          against(broken_limit(problem.needs.preferences, stack) != nullptr),
          against(is_python_too_new),
          against(!stack.python.interpreter),
          against(guessing && stack.source == TorchSource::torch_index),
          -version.part(0),
          -version.part(1),
          -version.part(2),
          static_cast<std::int64_t>(stack.source),
          against(stack.toolkit.version != stack.build->cuda),
          against(ahead),
          ahead ? cuda_order : -cuda_order};
}

}  // namespace

std::vector<Supply> Stack::builds() const {
  return filtered(supplies, [](const Supply& supply) { return supply.kind == SupplyKind::build; });
}

int Stack::cost() const {
  return std::accumulate(supplies.begin(), supplies.end(), 0,
                         [](int sum, const Supply& supply) { return sum + supply.cost; });
}

bool Stack::is_one_of(const KeptTorch& kept) const {
  return has(kept.builds, full_version()) || (local_version.empty() && has(kept.builds, version));
}

int days_past_cutoff(const Stack& stack, const IndexFacts& facts) {
  return facts.cutoff_day ? std::max(0, parse_day(stack.release->released).value_or(0) - *facts.cutoff_day)
                          : 0;
}

int toolkit_distance(const Stack& stack, const snapshot::Target& target) {
  // A distribution's own CUDA 11 should not hold torch back by years.
  const bool dated = stack.toolkit.kind == ToolkitKind::installed && !target.toolkit &&
                     formats::major_of(stack.toolkit.version) < 12;
  return stack.toolkit.kind == ToolkitKind::missing           ? 3
         : dated                                              ? 2
         : stack.toolkit.kind == ToolkitKind::python_packages ? 1
                                                              : 0;
}

std::vector<Stack> all_stacks(const PlanProblem& problem, const std::function<bool(const Stack&)>& wanted) {
  std::vector<Stack> stacks;
  const auto offer = [&](Stack stack) {
    if (wanted && !wanted(stack)) {
      return;
    }
    if (stack.build->platform == problem.request.target.platform) {
      stack.supplies = mapped(problem.needs.extensions, [&](const NeededExtension& extension) {
        return choose_supply(extension, stack, problem);
      });
      stack.toolkit = choose_toolkit(stack, problem);
    }
    stacks.push_back(std::move(stack));
  };
  for (const PythonOption& python : python_options(problem)) {
    for (const auto& [version, release] : problem.catalog.torch.release) {
      for (const catalog::TorchBuild& build : release.builds) {
        const std::string local = "+" + build.tag();
        if (const auto& own = problem.request.own_torch) {
          offer({python, version, &release, &build, TorchSource::own_source, own->tag.empty() ? "" : local});
          continue;
        }
        if (build.on_pypi) {
          offer({python, version, &release, &build, TorchSource::default_index});
        }
        if (!problem.request.needs_default_torch) {
          offer({python, version, &release, &build, TorchSource::torch_index, local});
        }
      }
    }
  }
  return stacks;
}

std::vector<Obstacle> obstacles_of(const Stack& stack, const PlanProblem& problem) {
  const snapshot::Target& target = problem.request.target;
  const catalog::TorchBuild& build = *stack.build;
  std::vector<Obstacle> obstacles;
  const auto require = [&](Obstacle obstacle, bool holds) {
    if (!holds) {
      obstacles.push_back(obstacle);
    }
  };
  const auto& own = problem.request.own_torch;
  require(Obstacle::requirement, meets_all(stack, problem.needs.torch_conditions));
  require(Obstacle::platform, build.platform == target.platform);
  require(Obstacle::source, !own || (own->tag.empty() ? build.on_pypi : own->tag == build.tag()));
  require(Obstacle::glibc, !formats::is_older(target.glibc, build.glibc));
  require(Obstacle::gpu, all(target.gpus, [&](const snapshot::TargetGpu& gpu) {
            return !gpu.capability || runs_on_gpu(build, *gpu.capability, problem.catalog);
          }));
  require(Obstacle::driver,
          !target.driver || problem.catalog.cuda.driver_runs(*target.driver, build.cuda) == true);
  require(Obstacle::python, has(stack.release->python, stack.python.series));
  require(Obstacle::limit, broken_limit(problem.needs.limits, stack) == nullptr);
  require(Obstacle::supply,
          !any(stack.supplies, [](const Supply& supply) { return supply.kind == SupplyKind::none; }));
  // Without --toolkit, the user is told which one to install.
  require(Obstacle::toolkit,
          !target.toolkit || stack.toolkit.kind != ToolkitKind::missing || stack.builds().empty());
  return obstacles;
}

bool meets_assumptions(const Stack& stack, const snapshot::Target& target, const catalog::Catalog& catalog) {
  const bool gpu_known =
      any(target.gpus, [](const snapshot::TargetGpu& gpu) { return gpu.capability.has_value(); });
  const auto covers = [&](int capability) { return runs_on_gpu(*stack.build, capability, catalog); };
  return (target.driver ||
          catalog.cuda.driver_runs(catalog.torch.assumed_driver, stack.build->cuda) == true) &&
         (gpu_known || all(catalog.torch.assumed_capabilities, covers));
}

std::vector<Stack> rank_stacks(const PlanProblem& problem) {
  std::vector<std::pair<Rank, Stack>> ranked;
  const auto suits = [&](const Stack& stack) {
    return stack.build->platform == problem.request.target.platform &&
           has(stack.release->python, stack.python.series) &&
           !any(problem.facts.failed_stacks,
                [&](const StackPattern& p) { return matches_stack(p, stack); }) &&
           obstacles_of(stack, problem).empty();
  };
  for (Stack& stack : all_stacks(problem, suits)) {
    if (stack.supplies.empty() || suits(stack)) {
      ranked.emplace_back(rank_of(stack, problem), std::move(stack));
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  return mapped(ranked, [](const auto& entry) { return entry.second; });
}

}  // namespace gpuready::plan
