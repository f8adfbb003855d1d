#include "plan/supplies.h"

#include "util/ranges.h"

namespace gpuready::plan {
namespace {

// Less than any build, and more than a wheel without one.
constexpr int k_caveat_cost = 1;

bool row_suits(const catalog::WheelRow& row, const Stack& stack, const snapshot::Target& target,
               const catalog::Catalog& catalog) {
  const std::string& cuda = stack.build->cuda;
  const auto runs = [&](const snapshot::TargetGpu& gpu) {
    return !gpu.capability ||
           any(row.sass, [&](int arch) { return catalog.cuda.runs_on({.arch = arch}, *gpu.capability); });
  };
  return has(row.python, stack.python.series) && has(row.platforms, stack.build->platform) &&
         has(row.torch, stack.version.substr(0, stack.version.rfind('.'))) &&
         (has(row.cuda, cuda) || has(row.cuda, split_once(cuda, ".").first)) &&
         (row.glibc.empty() || !formats::is_older(target.glibc, row.glibc)) &&
         (row.sass.empty() || all(target.gpus, runs));
}

std::optional<Supply> best_wheel(const std::string& name, const ReleaseOption& option, const Stack& stack,
                                 const PlanProblem& problem) {
  const auto known = problem.stacks.wheels.find(name);
  if (known == problem.stacks.wheels.end()) {
    return std::nullopt;
  }
  const auto& sources = problem.stacks.wheel_source;
  const catalog::ExtensionRelease& release = option.release;
  std::optional<Supply> best;
  for (const auto& [source, rows] : known->second) {
    const catalog::WheelRow* listed = first(rows, [&](const catalog::WheelRow& row) {
      return has(row.versions, release.version) &&
             row_suits(row, stack, problem.request.target, problem.catalog);
    });
    if (listed == nullptr || (sources.at(source).volunteer && !problem.request.takes_volunteers) ||
        problem.facts.unreachable_sources.contains(source) ||
        (best && sources.at(best->source).order < sources.at(source).order)) {
      continue;
    }
    const Supply wheel{name,
                       release.version,
                       SupplyKind::wheel,
                       source,
                       release.caveat.empty() ? 0 : k_caveat_cost,
                       listed->file_cuda};
    if (!problem.facts.failed_supplies.contains(supply_key(wheel, stack))) {
      best = wheel;
    }
  }
  return best;
}

}  // namespace

const Limit* broken_limit(const std::vector<Limit>& limits, const Stack& stack) {
  return first(limits, [&](const Limit& limit) {
    const std::string& subject = limit.condition.name;
    if (subject.empty()) {
      return !any(stack.release->builds, [&](const catalog::TorchBuild& other) {
        return other.on_pypi && formats::major_of(other.cuda) == formats::major_of(stack.build->cuda);
      });
    }
    return !limit.condition.accepts(subject == "torch"  ? stack.version
                                    : subject == "cuda" ? stack.build->cuda
                                                        : stack.python.series);
  });
}

Supply choose_supply(const NeededExtension& extension, const Stack& stack, const PlanProblem& problem) {
  const catalog::Extension& known = *extension.known;
  for (const ReleaseOption& option : extension.options) {
    if (auto wheel = extension.own_source ? std::nullopt : best_wheel(extension.name, option, stack, problem);
        wheel && broken_limit(option.limits, stack) == nullptr) {
      return std::move(*wheel);
    }
  }
  for (const ReleaseOption& option : extension.options) {
    Supply supply{extension.name, option.release.version,
                  known.checkout ? SupplyKind::checkout : SupplyKind::build, "",
                  known.build ? known.build->cost : 0};
    if ((known.build || known.checkout) && broken_limit(option.limits, stack) == nullptr &&
        broken_limit(option.build_limits, stack) == nullptr &&
        !problem.facts.failed_supplies.contains(supply_key(supply, stack))) {
      return supply;
    }
  }
  return {extension.name};
}

Strings compiling_packages(const Stack& stack, const PlanProblem& problem) {
  Strings names = problem.needs.cuda_compilers;
  for (const Supply& supply : stack.builds()) {
    add_once(names, supply.name);
  }
  return names;
}

std::optional<std::string> exact_toolkit_package(const Stack& stack, const PlanProblem& problem) {
  for (const std::string& name : compiling_packages(stack, problem)) {
    if (const auto from = problem.catalog.about(name).needs_exact_toolkit_from;
        from && formats::major_of(stack.build->cuda) >= *from) {
      return name;
    }
  }
  return std::nullopt;
}

ToolkitChoice choose_toolkit(const Stack& stack, const PlanProblem& problem) {
  if (compiling_packages(stack, problem).empty()) {
    return {};
  }
  const std::string& cuda = stack.build->cuda;
  const auto knows_gpus = [&](const ToolkitChoice& toolkit) {
    const auto release = problem.catalog.cuda.release.find(toolkit.version);
    return release == problem.catalog.cuda.release.end() || release->second.targets.empty() ||
           all(problem.request.target.gpus, [&](const snapshot::TargetGpu& gpu) {
             return !gpu.capability || has(release->second.targets, *gpu.capability);
           });
  };
  const ToolkitChoice* toolkit =
      first(problem.request.host.toolkits, [&](const ToolkitChoice& t) { return t.version == cuda; });
  if (toolkit == nullptr && !exact_toolkit_package(stack, problem)) {
    toolkit = first(problem.request.host.toolkits, [&](const ToolkitChoice& t) {
      return formats::major_of(t.version) == formats::major_of(cuda) && knows_gpus(t);
    });
  }
  if (toolkit != nullptr) {
    return *toolkit;
  }
  return {formats::is_older(cuda, problem.stacks.python_toolkit.from_cuda) ? ToolkitKind::missing
                                                                           : ToolkitKind::python_packages,
          cuda};
}

Strings siblings_of(const Supply& supply, const Stack& stack, const PlanProblem& problem) {
  return mapped(problem.stacks.extension.at(supply.name).siblings,
                [&](const std::string& name) { return filled_for(stack, name); });
}

std::string supply_key(const Supply& supply, const Stack& stack) {
  return join({supply.name, supply.version, supply.source, stack.full_version(), stack.python.series}, " ");
}

std::string filled_for(const Stack& stack, std::string pattern) {
  const std::map<std::string, std::string> values{
      {"{cuda}", stack.build->cuda},
      {"{cuda_major}", std::to_string(formats::major_of(stack.build->cuda))},
      {"{cuda_tag}", stack.build->tag()},
      {"{torch}", formats::major_minor(stack.version)},
      {"{abi}", stack.build->has_cxx11_abi() ? "TRUE" : "FALSE"},
      {"{python}", "cp" + replace_all(stack.python.series, ".", "")},
      {"{platform}", stack.build->platform}};
  for (const auto& [name, value] : values) {
    pattern = replace_all(pattern, name, value);
  }
  return pattern;
}

}  // namespace gpuready::plan
