#include "plan/plan.h"

#include "catalog/cause_ids.h"
#include "formats/json.h"
#include "plan/builds.h"
#include "plan/refusal.h"
#include "plan/supplies.h"
#include "util/dates.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

std::string describe_target(const snapshot::Target& target) {
  return fmt::format("{}, driver {}, {}, glibc {}",
                     target.gpus.empty() ? "GPU unknown" : target.describe_gpus(),
                     target.driver.value_or("unknown"), target.platform, target.glibc);
}

std::string why_python(const Stack& stack, const PlanProblem& problem) {
  const PythonOption& python = stack.python;
  const std::string place =
      python.interpreter ? "installed at " + *python.interpreter : "it will be downloaded";
  if (problem.request.fixed_python) {
    return fmt::format("{}; {}", problem.request.fixed_python_reason, place);
  }
  return python.interpreter ? "already " + place : "no installed Python suits as well, so " + place;
}

std::string why_torch(const Stack& stack, const PlanProblem& problem, const std::string& held_back) {
  if (stack.is_one_of(problem.request.kept_torch)) {
    return "the project has it already and it still suits; --upgrade looks for a newer one";
  }
  if (problem.request.kept_torch.is_locked &&
      any(problem.request.kept_torch.builds,
          [&](const std::string& kept) { return split_once(kept, "+").first == stack.version; })) {
    return "the project's lock has this release, in a build that does not suit; --upgrade looks for a newer "
           "one";
  }
  // The reason is what stands in the way of the next release up.
  std::optional<Stack> next;
  std::vector<Obstacle> obstacles;
  const auto is_newer = [&](const Stack& other) {
    return other.python.series == stack.python.series && other.build->platform == stack.build->platform &&
           formats::is_older(stack.version, other.version);
  };
  for (const Stack& other : all_stacks(problem, is_newer)) {
    auto found = obstacles_of(other, problem);
    if (!next || formats::is_older(other.version, next->version) ||
        (other.version == next->version &&
         std::pair(found.size(), other.cost()) < std::pair(obstacles.size(), next->cost()))) {
      next = other;
      obstacles = std::move(found);
    }
  }
  if (!next) {
    return "the newest release known";
  }
  const auto* costlier = first(next->supplies, [&](const Supply& other) {
    return any(stack.supplies,
               [&](const Supply& ours) { return ours.name == other.name && ours.cost < other.cost; });
  });
  if (obstacles.empty() && days_past_cutoff(*next, problem.facts) > 0) {
    return "the nearest in time to the packages that the project pins";
  }
  if (obstacles.empty() && problem.request.preferred_cuda == stack.build->cuda &&
      next->build->cuda != stack.build->cuda) {
    return fmt::format("the newest for CUDA {}, which the project names", stack.build->cuda);
  }
  if (obstacles.empty() && !problem.needs.torch_wishes.empty() && held_back.empty()) {
    return "the newest that also suits the extras and groups that are left out";
  }
  if (obstacles.empty() && costlier != nullptr) {
    return fmt::format("the newest for which {} need not be compiled", costlier->name);
  }
  if (obstacles.empty() &&
      toolkit_distance(*next, problem.request.target) > toolkit_distance(stack, problem.request.target)) {
    return fmt::format("the newest that goes with CUDA toolkit {}", stack.toolkit.version);
  }
  if (obstacles.empty() && !held_back.empty()) {
    return "the newest available: " + held_back;
  }
  if (obstacles.empty() && meets_assumptions(*next, problem.request.target, problem.catalog)) {
    return "the newest that goes with the other choices";
  }
  const std::string_view unknown = problem.request.target.driver         ? "GPU"
                                   : problem.request.target.gpus.empty() ? "GPU and driver"
                                                                         : "driver";
  return obstacles.empty() ? fmt::format("the newest that is safe without knowing the {}", unknown)
                           : fmt::format("the newest that suits: {} {}", next->full_version(),
                                         describe_obstacle(obstacles.front(), *next, problem));
}

std::string why_cuda(const Stack& stack, const Plan& plan, const catalog::Catalog& catalog) {
  std::string source = "PyPI's own build";
  if (stack.source == TorchSource::own_source) {
    source = fmt::format("from {}, which the project names", *plan.torch_index);
  } else if (plan.torch_index) {
    source = fmt::format("from {}, since PyPI's build cannot be used", *plan.torch_index);
  }
  return fmt::format("{}; it runs on driver {} or newer and compute capability {} to {}.x", source,
                     catalog.cuda.oldest_driver_for(stack.build->cuda).value_or("(unknown)"),
                     formats::capability_text(stack.build->sass.front()), stack.build->sass.back() / 10);
}

std::string why_toolkit(const Stack& stack, const PlanProblem& problem) {
  const ToolkitChoice& toolkit = stack.toolkit;
  return fmt::format("for {}; {}", format_list(compiling_packages(stack, problem)),
                     toolkit.kind == ToolkitKind::python_packages ? "NVIDIA's Python packages supply it"
                     : toolkit.kind == ToolkitKind::missing       ? "it has yet to be installed"
                     : toolkit.home.empty()                       ? "the target has it"
                                                                  : "installed in " + toolkit.home);
}

report::Finding announce_build(const Supply& supply, const PlannedPackage& package, const Stack& stack,
                               const PlanProblem& problem) {
  const NeededExtension& extension =
      *first(problem.needs.extensions, [&](const NeededExtension& e) { return e.name == supply.name; });
  const bool never_prebuilt = !problem.stacks.wheels.contains(supply.name);
  report::Finding finding{
      cause::source_build, report::Severity::warning, fmt::format("{} {}", supply.name, supply.version),
      fmt::format(
          "{}, so it will be compiled for compute capability {}, with {} at a time.",
          never_prebuilt ? "It has no ready-made build" : "No ready-made build that suits is available",
          replace_all(package.build_environment.at("TORCH_CUDA_ARCH_LIST"), ";", ", "),
          counted(build_jobs(*extension.known->build, problem.request.host), "job"))};
  PlanRequest trusting = problem.request;
  trusting.takes_volunteers = true;
  const PlanProblem with_volunteers(std::move(trusting), problem.facts, problem.catalog);
  if (choose_supply(extension, stack, with_volunteers).kind == SupplyKind::wheel) {
    finding.values[fix::volunteer] = {};
  } else if (never_prebuilt) {
    finding.values[fix::no_wheels] = {};
  }
  return finding;
}

std::string report_supply(const Supply& supply, const PlannedPackage& package, const Stack& stack,
                          const PlanProblem& problem, report::Report& report) {
  const catalog::Extension& known = problem.stacks.extension.at(supply.name);
  if (const std::string caveat = known.release(supply.version).caveat; !caveat.empty()) {
    report.add({cause::release_incomplete, report::Severity::warning,
                fmt::format("{} {}", supply.name, supply.version), caveat});
  }
  if (supply.kind == SupplyKind::wheel) {
    return "ready-made for this torch, from " + problem.stacks.wheel_source.at(supply.source).title;
  }
  if (supply.kind == SupplyKind::checkout) {
    return fmt::format("a checkout in {}, since its scripts and kernels are used from there",
                       known.checkout->folder);
  }
  report.add(announce_build(supply, package, stack, problem));
  return package.url ? "compiled with its kernels, from " + *package.url : "compiled from its source";
}

void report_unsupported_gpus(const PlanProblem& problem, report::Report& report) {
  for (const catalog::PackageRule* rule : problem.needs.rules) {
    if (const auto* gpu = first(problem.request.target.gpus, [&](const snapshot::TargetGpu& g) {
          return g.capability && *g.capability < rule->supported_from;
        })) {
      const std::string oldest = formats::capability_text(rule->supported_from);
      report.add({cause::gpu_arch_unsupported,
                  report::Severity::warning,
                  rule->when,
                  fmt::format("Its makers do not support the {}, and much of it needs compute capability {}.",
                              gpu->name, oldest),
                  {},
                  {{fix::capability, {oldest}}}});
    }
  }
}

void report_assumptions(const Stack& stack, const snapshot::Target& target, const catalog::Catalog& catalog,
                        report::Report& report) {
  Strings assumed;
  if (!any(target.gpus, [](const snapshot::TargetGpu& gpu) { return gpu.capability.has_value(); })) {
    assumed.push_back(fmt::format("a GPU of compute capability {} to {}.x",
                                  formats::capability_text(stack.build->sass.front()),
                                  stack.build->sass.back() / 10));
  }
  if (!target.driver) {
    assumed.push_back(fmt::format("driver {} or newer",
                                  catalog.cuda.oldest_driver_for(stack.build->cuda).value_or("(unknown)")));
  }
  if (!assumed.empty()) {
    const bool lacks_driver = !target.named && !target.gpus.empty() && !target.driver;
    report.add(
        {cause::target_assumed,
         meets_assumptions(stack, target, catalog) ? report::Severity::note : report::Severity::warning,
         lacks_driver                           ? "this machine has a GPU, but no driver is running"
         : target.named || !target.gpus.empty() ? "the target is only partly known"
                                                : "no GPU here, and no target named",
         fmt::format("A CUDA build was chosen on the assumption of {}.", format_list(assumed)),
         {},
         lacks_driver ? report::FixValues{{fix::no_driver, {}}} : report::FixValues()});
  }
}

std::string why_version(const PlannedPackage& package, const PlanRequest& request) {
  const auto pins_it = [&](const formats::Requirement& line) {
    return line.name == package.name && exact_version(line);
  };
  if (request.own_sources.contains(package.name)) {
    return "from the folder or source that the project names";
  }
  return package.version.empty()              ? "its version is chosen when it is installed"
         : any(request.requirements, pins_it) ? "the version that was asked for"
                                              : "chosen by the installer to suit the rest";
}

// A setup.py may choose its CUDA libraries by this machine's toolkit, and not by the torch beside it.
void report_overlaps(const Plan& plan, report::Report& report) {
  const std::string ending = fmt::format("-cu{}", formats::major_of(plan.cuda));
  const Strings libraries =
      filtered(mapped(plan.packages, [](const PlannedPackage& p) { return p.name; }),
               [](const std::string& name) { return matches_pattern("nvidia-*-cu1?", name); });
  for (const std::string& name : libraries) {
    const std::string matching = name.substr(0, name.rfind('-')) + ending;
    if (name != matching && has(libraries, matching)) {
      report.add({cause::cuda_packages_overlap,
                  report::Severity::warning,
                  format_list(Strings{matching, name}),
                  fmt::format("Both would be installed, and torch for CUDA {} needs the first.", plan.cuda),
                  {},
                  {{fix::unwanted, {name}}}});
    }
  }
}

}  // namespace

std::vector<PlannedPackage> catalog_packages(const Stack& stack, const PlanProblem& problem) {
  std::vector<PlannedPackage> packages{{"torch", stack.version + stack.local_version}};
  for (const std::string& name : problem.needs.packages) {
    const auto companion = stack.release->companions.find(name);
    if (name != "torch") {
      packages.push_back({name, companion == stack.release->companions.end() ? "" : companion->second});
    }
  }
  return packages;
}

Plan describe_plan(const Stack& stack, std::vector<PlannedPackage> packages, const std::string& folder,
                   const PlanProblem& problem) {
  const auto entry_for = [&](const std::string& name, const Supply& supply) -> PlannedPackage& {
    auto* package = first(packages, [&](const PlannedPackage& known) { return known.name == name; });
    package = package != nullptr ? package : &packages.emplace_back(PlannedPackage{name});
    package->version = package->version.empty() ? supply.version : package->version;
    package->url = supply.urls.contains(name) ? std::optional(supply.urls.at(name)) : std::nullopt;
    return *package;
  };
  for (const Supply& supply : stack.supplies) {
    const catalog::Extension& known = problem.stacks.extension.at(supply.name);
    for (const std::string& sibling : siblings_of(supply, stack, problem)) {
      entry_for(sibling, supply);
    }
    PlannedPackage& package = entry_for(supply.name, supply);
    package.source = supply.kind == SupplyKind::wheel ? PackageSource::wheel : PackageSource::build;
    if (supply.kind == SupplyKind::checkout) {
      package.url = known.checkout->git.url;
    } else if (supply.kind == SupplyKind::build) {
      package.build_environment = build_variables(supply, stack, problem);
      package.build_environment["MAX_JOBS"] = std::to_string(build_jobs(*known.build, problem.request.host));
      package.url = known.build->git ? std::optional(known.build->git->url) : std::nullopt;
    }
  }
  const ShellSettings shell = plan_shell(stack, problem).merged({}, folder);
  return {.python = stack.python.series,
          .cuda = stack.build->cuda,
          .environment = shell.set,
          .packages = std::move(packages),
          .toolkit = stack.toolkit.version.empty() ? std::nullopt : std::optional(stack.toolkit.version),
          .modules = shell.modules};
}

void report_plan(const Plan& plan, const Stack& stack, const PlanProblem& problem,
                 const std::string& held_back, report::Report& report) {
  report::Section section{"Plan",
                          {{"Target", describe_target(problem.request.target)},
                           {"Python " + plan.python, why_python(stack, problem)},
                           {"torch " + stack.version, why_torch(stack, problem, held_back)},
                           {"CUDA " + plan.cuda, why_cuda(stack, plan, problem.catalog)}}};
  if (plan.toolkit) {
    section.rows.push_back({"Toolkit " + *plan.toolkit, why_toolkit(stack, problem)});
  }
  // A long list of packages would hide the choices that matter.
  constexpr std::size_t k_most_named_rows = 12;
  const bool names_all = problem.needs.packages.size() <= k_most_named_rows;
  std::size_t others = 0;
  Strings from_source;
  for (const PlannedPackage& package : plan.packages) {
    const std::string label(trim(fmt::format("{} {}", package.name, split_once(package.version, "+").first)));
    if (const auto* supply = first(stack.supplies, [&](const Supply& s) { return s.name == package.name; })) {
      section.rows.push_back({label, report_supply(*supply, package, stack, problem, report)});
      continue;
    }
    if (stack.release->companions.contains(package.name)) {
      section.rows.push_back({label, "the release made for this torch"});
    } else if (package.name != "torch") {
      const auto* leader = first(
          stack.supplies, [&](const Supply& s) { return has(siblings_of(s, stack, problem), package.name); });
      if (leader != nullptr) {
        section.rows.push_back({label, "the release that goes with " + leader->name});
      } else if (problem.needs.includes(package.name) &&
                 (names_all || problem.stacks.dates.supported_days.contains(package.name))) {
        section.rows.push_back({label, why_version(package, problem.request)});
      } else {
        ++others;
      }
    }
    if (has(problem.facts.built_with_torch, package.name)) {
      report.add({cause::source_build, report::Severity::warning, label,
                  "It has no wheel for this target, so it will be built against the planned torch."});
    } else if (package.source == PackageSource::build &&
               !problem.request.own_sources.contains(package.name)) {
      from_source.push_back(label);
    }
  }
  if (!from_source.empty()) {
    report.add({cause::source_build, report::Severity::note, format_list(from_source),
                "There is no wheel for this target, so the source will be built."});
  }
  if (others > 0) {
    section.rows.push_back(
        {"Dependencies", fmt::format("{}; --json lists them", counted(others, "more package"))});
  }
  if (const auto cutoff = problem.facts.cutoff_day) {
    section.rows.push_back({"Released before " + day_text(*cutoff),
                            "since the project pins older releases, unpinned packages are from that time; "
                            "--newest takes today's"});
  }
  if (!plan.environment.empty()) {
    Strings settings = mapped(plan.modules, [](const std::string& name) { return "module " + name; });
    append(settings,
           mapped(plan.environment, [](const auto& entry) { return entry.first + "=" + entry.second; }));
    section.rows.push_back(
        {"At each login", fmt::format("`gpuready env` gives {}", format_list(settings, settings.size()))});
  }
  report_unsupported_gpus(problem, report);
  report_overlaps(plan, report);
  report.sections.push_back(std::move(section));
  report.attachments["plan"] = formats::json_text(formats::encode(plan));
  report_assumptions(stack, problem.request.target, problem.catalog, report);
  snapshot::judge_driver_age(problem.request.target, problem.catalog, report);
}

}  // namespace gpuready::plan
