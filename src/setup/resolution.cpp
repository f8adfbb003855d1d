#include "setup/resolution.h"

#include "catalog/cause_ids.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

// Says where the project asks for each line that `is_relevant` selects.
Strings cite_lines(const SetupInputs& inputs,
                   const std::function<bool(const project::Dependency&)>& is_relevant) {
  Strings evidence;
  const project::Declarations declared = inputs.project.all();
  for (const auto* lines : {&declared.dependencies, &declared.constraints, &declared.overrides}) {
    for (const project::Dependency& line : *lines) {
      if (is_relevant(line) && project::may_apply(line.marker, inputs.request.target.platform)) {
        add_once(evidence, tr("{origin} asks for {requirement}", line.origin, line.text));
      }
    }
  }
  return evidence;
}

// The versions that the project pins, or that its lock has and its requirements still allow.
std::map<std::string, std::string> versions_in_project(const SetupInputs& inputs) {
  std::map<std::string, std::string> versions;
  for (const project::LockedPackage& locked : inputs.preferred_versions) {
    versions[locked.name] = locked.version;
  }
  for (const formats::Requirement& line : inputs.request.requirements) {
    if (const auto pinned = plan::exact_version(line)) {
      versions[line.name] = *pinned;
    } else if (versions.contains(line.name) && !line.accepts(versions[line.name])) {
      versions.erase(line.name);
    }
  }
  return versions;
}

}  // namespace

std::vector<plan::PlannedPackage> planned_packages(const std::vector<project::LockedPackage>& packages,
                                                   const SetupInputs& inputs,
                                                   const install::ResolverHints& hints) {
  return mapped(packages, [&](const project::LockedPackage& package) {
    const auto source = package.wheels.empty() ? plan::PackageSource::build : plan::PackageSource::wheel;
    plan::PlannedPackage planned{package.name, package.version, source};
    // These two kinds were resolved with a made-up version, since their build code was not run.
    if (const project::LocalPackage* local = find_by_name(inputs.project.local_packages, package.name)) {
      planned.version = local->version;
    } else if (hints.assumed_metadata.contains(package.name) && !package.is_from_index) {
      planned.version.clear();
    }
    return planned;
  });
}

Resolution make_resolution(const SetupInputs& inputs, const std::shared_ptr<const plan::PlanProblem>& problem,
                           const plan::Stack& stack, std::vector<plan::PlannedPackage> packages) {
  plan::Plan plan = plan::make_plan(stack, std::move(packages), inputs.project.folder, *problem);
  if (stack.source == plan::TorchSource::torch_index) {
    plan.torch_index = join_path(inputs.torch_index, stack.build->tag());
  } else if (stack.source == plan::TorchSource::own_source) {
    plan.torch_index = problem->request.project_torch->url;
  }
  plan.left_out = inputs.project.left_out;
  if (const auto& cuda = problem->request.preferred_cuda; cuda && cuda != plan.cuda) {
    plan.left_out.push_back(
        tr("CUDA {version}, which the project names: no such build of torch suits and is available", *cuda));
  }
  const install::ResolverHints hints{.torch_index = inputs.torch_index,
                                     .build_imports = inputs.settings.build_imports};
  return {problem, stack, std::move(plan), "", hints};
}

report::Finding describe_conflict(const install::UvFailure& conflict, const SetupInputs& inputs) {
  Strings evidence =
      cite_lines(inputs, [&](const auto& line) { return conflict.packages.contains(line.name); });
  append(evidence, conflict.evidence);
  return {cause::no_solution,
          report::Severity::error,
          tr("the requested packages"),
          tr("uv finds no set of versions that fits together on this target."),
          evidence,
          report::FixValues{{fix::conflict, {}}}};
}

plan::Refusal explain_project_refusal(const plan::PlanProblem& problem, const SetupInputs& inputs) {
  plan::Refusal refusal = plan::explain_refusal(problem);
  const auto is_relevant = [&](const project::Dependency& line) {
    return line.name == "torch" ? line.text != "torch" : refusal.limiting_packages.contains(line.name);
  };
  if (!inputs.project.files_read.empty()) {
    append(refusal.findings.front().evidence, cite_lines(inputs, is_relevant));
  }
  return refusal;
}

ResolverOutcome resolve_offline(const SetupInputs& inputs, plan::IndexFacts facts,
                                const catalog::Catalog& catalog) {
  const auto problem = std::make_shared<const plan::PlanProblem>(inputs.request, std::move(facts), catalog);
  if (plan::Refusal refusal = plan::refuse_packages(*problem); !refusal.findings.empty()) {
    return {.problem = problem, .refusal = std::move(refusal)};
  }
  const std::vector<plan::Stack> stacks = plan::rank_stacks(*problem);
  if (stacks.empty()) {
    return {.problem = problem, .refusal = explain_project_refusal(*problem, inputs)};
  }
  std::vector<plan::PlannedPackage> packages = plan::catalog_packages(stacks.front(), *problem);
  std::map<std::string, std::string> versions = versions_in_project(inputs);
  for (plan::PlannedPackage& package : packages) {
    if (package.version.empty() && !problem->stacks.extension.contains(package.name)) {
      package.version = versions[package.name];
    }
  }
  return {problem, make_resolution(inputs, problem, stacks.front(), std::move(packages))};
}

}  // namespace gpuready::setup
