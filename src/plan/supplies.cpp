#include "plan/supplies.h"

#include "util/ranges.h"

namespace gpuready {
namespace {

// Less than any build, and more than a wheel without one.
constexpr int k_caveat_cost = 1;

bool row_suits(const WheelRow& row, const Stack& stack, const Target& target, const Catalog& catalog) {
  const std::string& cuda = stack.build->cuda;
  const auto runs = [&](const TargetGpu& gpu) {
    return !gpu.capability ||
           any(row.sass, [&](int arch) { return catalog.cuda.runs_on({.arch = arch}, *gpu.capability); });
  };
  return has(row.python, stack.python.series) && has(row.platforms, stack.build->platform) &&
         has(row.torch, stack.version.substr(0, stack.version.rfind('.'))) &&
         (has(row.cuda, cuda) || has(row.cuda, cut(cuda, ".").first)) &&
         (row.glibc.empty() || !is_older(target.glibc, row.glibc)) &&
         (row.sass.empty() || all(target.gpus, runs));
}

std::optional<Supply> best_wheel(const std::string& name, const ReleaseOption& option, const Stack& stack,
                                 const PlanRequest& request, const Catalog& catalog) {
  const auto known = request.stacks->wheels.find(name);
  if (known == request.stacks->wheels.end()) {
    return std::nullopt;
  }
  const auto& sources = request.stacks->wheel_source;
  const ExtensionRelease& release = option.release;
  std::optional<Supply> best;
  for (const auto& [source, rows] : known->second) {
    const bool listed = any(rows, [&](const WheelRow& row) {
      return has(row.versions, release.version) && row_suits(row, stack, request.target, catalog);
    });
    if (!listed || (sources.at(source).volunteer && !request.takes_volunteers) ||
        has(request.ruled_out, source) ||
        (best && sources.at(best->source).order < sources.at(source).order)) {
      continue;
    }
    const Supply wheel{name, release.version, SupplyKind::wheel, source,
                       release.caveat.empty() ? 0 : k_caveat_cost};
    best = has(request.ruled_out, supply_key(wheel, stack)) ? best : wheel;
  }
  return best;
}

}  // namespace

const Limit* broken_limit(const std::vector<Limit>& limits, const Stack& stack) {
  return first(limits, [&](const Limit& limit) {
    const std::string& subject = limit.condition.name;
    return !limit.condition.accepts(subject == "torch"  ? stack.version
                                    : subject == "cuda" ? stack.build->cuda
                                                        : stack.python.series);
  });
}

Supply choose_supply(const NeededExtension& extension, const Stack& stack, const PlanRequest& request,
                     const Catalog& catalog) {
  const Extension& known = *extension.known;
  for (const ReleaseOption& option : extension.options) {
    if (auto wheel =
            extension.own_source ? std::nullopt : best_wheel(extension.name, option, stack, request, catalog);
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
        !has(request.ruled_out, supply_key(supply, stack))) {
      return supply;
    }
  }
  return {extension.name};
}

Strings compiling_packages(const Stack& stack, const PlanRequest& request, const Catalog& catalog) {
  return filtered(request.needs.packages, [&](const std::string& name) {
    const auto known = catalog.package.find(name);
    return (known != catalog.package.end() && known->second.compiles == RunTimeBuild::cuda_code) ||
           any(stack.supplies,
               [&](const Supply& supply) { return supply.name == name && supply.kind == SupplyKind::build; });
  });
}

std::optional<std::string> exact_toolkit_package(const Stack& stack, const PlanRequest& request,
                                                 const Catalog& catalog) {
  for (const std::string& name : compiling_packages(stack, request, catalog)) {
    if (const auto from = catalog.about(name).needs_exact_toolkit_from;
        from && major_of(stack.build->cuda) >= *from) {
      return name;
    }
  }
  return std::nullopt;
}

ToolkitChoice choose_toolkit(const Stack& stack, const PlanRequest& request, const Catalog& catalog) {
  if (compiling_packages(stack, request, catalog).empty()) {
    return {};
  }
  const std::string& cuda = stack.build->cuda;
  const auto knows_gpus = [&](const ToolkitChoice& toolkit) {
    const auto release = catalog.cuda.release.find(toolkit.version);
    return release == catalog.cuda.release.end() || release->second.targets.empty() ||
           all(request.target.gpus, [&](const TargetGpu& gpu) {
             return !gpu.capability || has(release->second.targets, *gpu.capability);
           });
  };
  const ToolkitChoice* toolkit =
      first(request.toolkits, [&](const ToolkitChoice& t) { return t.version == cuda; });
  if (toolkit == nullptr && !exact_toolkit_package(stack, request, catalog)) {
    toolkit = first(request.toolkits, [&](const ToolkitChoice& t) {
      return major_of(t.version) == major_of(cuda) && knows_gpus(t);
    });
  }
  if (toolkit != nullptr) {
    return *toolkit;
  }
  return {is_older(cuda, request.stacks->python_toolkit.from_cuda) ? ToolkitKind::missing
                                                                   : ToolkitKind::python_packages,
          cuda};
}

Strings siblings_of(const Supply& supply, const Stack& stack, const PlanRequest& request) {
  return mapped(request.stacks->extension.at(supply.name).siblings,
                [&](const std::string& name) { return filled_for(stack, name); });
}

std::string supply_key(const Supply& supply, const Stack& stack) {
  return join({supply.name, supply.version, supply.source, stack.full_version(), stack.python.series}, " ");
}

std::string filled_for(const Stack& stack, std::string pattern) {
  const std::map<std::string, std::string> values{
      {"{cuda}", stack.build->cuda},
      {"{cuda_major}", std::to_string(major_of(stack.build->cuda))},
      {"{file_cuda}", std::to_string(major_of(stack.build->cuda))},
      {"{cuda_tag}", stack.build->tag()},
      {"{torch}", major_minor(stack.version)},
      {"{abi}", stack.build->has_cxx11_abi() ? "TRUE" : "FALSE"},
      {"{python}", "cp" + replace_all(stack.python.series, ".", "")},
      {"{platform}", stack.build->platform}};
  for (const auto& [name, value] : values) {
    pattern = replace_all(pattern, name, value);
  }
  return pattern;
}

}  // namespace gpuready
