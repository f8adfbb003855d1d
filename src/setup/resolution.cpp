#include "setup/resolution.h"

#include "catalog/cause_ids.h"
#include "plan/refusal.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

Strings lines_about(const std::set<std::string>& packages, const SetupInputs& inputs) {
  Strings evidence;
  const project::Declarations declared = inputs.project.all();
  for (const auto* lines : {&declared.dependencies, &declared.constraints, &declared.overrides}) {
    for (const project::Dependency& line : *lines) {
      if (packages.contains(line.name) && project::may_apply(line.marker, inputs.request.target.platform)) {
        add_once(evidence, fmt::format("{} asks for {}", line.origin, line.text));
      }
    }
  }
  return evidence;
}

}  // namespace

std::vector<plan::PlannedPackage> planned_packages(const std::vector<project::LockedPackage>& packages,
                                                   const SetupInputs& inputs,
                                                   const install::ResolverAids& aids) {
  return mapped(packages, [&](const project::LockedPackage& package) {
    plan::PlannedPackage planned{
        package.name, package.version,
        package.wheels.empty() ? plan::PackageSource::build : plan::PackageSource::wheel};
    if (const auto* local = first(inputs.project.local_packages,
                                  [&](const project::LocalPackage& p) { return p.name == package.name; })) {
      planned.version = local->version;
    } else if (aids.unasked.contains(package.name) && !package.is_from_index) {
      planned.version.clear();
    }
    return planned;
  });
}

Resolution describe_resolution(const SetupInputs& inputs,
                               const std::shared_ptr<const plan::PlanProblem>& problem,
                               const plan::Stack& stack, std::vector<plan::PlannedPackage> packages) {
  plan::Plan plan = plan::describe_plan(stack, std::move(packages), inputs.project.folder, *problem);
  if (stack.source == plan::TorchSource::torch_index) {
    plan.torch_index = join_path(inputs.torch_index, stack.build->tag());
  } else if (stack.source == plan::TorchSource::own_source) {
    plan.torch_index = problem->request.own_torch->url;
  }
  plan.left_out = inputs.project.left_out;
  if (const auto& cuda = problem->request.preferred_cuda; cuda && cuda != plan.cuda) {
    plan.left_out.push_back(
        fmt::format("CUDA {}, which the project names: no such build of torch suits and can be had", *cuda));
  }
  return {problem,
          stack,
          std::move(plan),
          "",
          {.torch_index = inputs.torch_index, .build_imports = inputs.settings.build_imports}};
}

report::Finding describe_conflict(const install::UvFailure& conflict, const SetupInputs& inputs) {
  Strings evidence = lines_about(conflict.packages, inputs);
  append(evidence, conflict.evidence);
  return {cause::no_solution,
          report::Severity::error,
          "the requested packages",
          "uv finds no set of versions that fits together on this target.",
          evidence,
          {{fix::conflict, {}}}};
}

report::Finding describe_refusal(const plan::PlanProblem& problem, const SetupInputs& inputs) {
  report::Finding finding = plan::explain_refusal(problem);
  std::set<std::string> packages{"torch"};
  for (const report::FixKey key : {fix::package, fix::unpinned}) {
    if (const auto named = finding.values.find(key); named != finding.values.end()) {
      packages.insert(named->second.front());
    }
  }
  if (!inputs.project.files_read.empty()) {
    append(finding.evidence, filtered(lines_about(packages, inputs),
                                      [](const std::string& line) { return !line.ends_with(" torch"); }));
  }
  return finding;
}

ResolverOutcome resolve_from_data(const SetupInputs& inputs, plan::IndexFacts facts,
                                  const catalog::Catalog& catalog) {
  ResolverOutcome outcome{
      .problem = std::make_shared<const plan::PlanProblem>(inputs.request, std::move(facts), catalog)};
  const plan::PlanProblem& problem = *outcome.problem;
  if (plan::refuse_packages(problem, outcome.report)) {
    return outcome;
  }
  const std::vector<plan::Stack> stacks = plan::rank_stacks(problem);
  if (stacks.empty()) {
    outcome.report.add(describe_refusal(problem, inputs));
    return outcome;
  }
  std::vector<plan::PlannedPackage> packages = plan::catalog_packages(stacks.front(), problem);
  std::map<std::string, std::string> known;
  for (const project::LockedPackage& locked : inputs.preferred) {
    known[locked.name] = locked.version;
  }
  for (const formats::Requirement& line : problem.request.requirements) {
    if (const auto pinned = plan::exact_version(line);
        pinned || (known.contains(line.name) && !line.accepts(known[line.name]))) {
      known[line.name] = pinned.value_or("");
    }
  }
  for (plan::PlannedPackage& package : packages) {
    if (package.version.empty() && !problem.stacks.extension.contains(package.name)) {
      package.version = known[package.name];
    }
  }
  outcome.resolution = describe_resolution(inputs, outcome.problem, stacks.front(), std::move(packages));
  return outcome;
}

}  // namespace gpuready::setup
