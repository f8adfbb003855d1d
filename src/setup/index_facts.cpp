#include "setup/index_facts.h"

#include "plan/supplies.h"
#include "util/ranges.h"

namespace gpuready::setup {

plan::IndexFacts initial_facts(const SetupInputs& inputs, bool can_download_python) {
  plan::IndexFacts facts{.can_download_python = can_download_python};
  for (const project::LocalPackage& package : inputs.project.local_packages) {
    if (package.builds_with_torch) {
      facts.built_with_torch.push_back(package.name);
    }
  }
  for (const auto& [name, modules] : inputs.settings.build_imports) {
    if (has(modules, "torch")) {
      add_once(facts.built_with_torch, name);
    }
  }
  return facts;
}

bool learn_packages(const std::vector<project::LockedPackage>& packages, const plan::Stack* pinned,
                    const plan::PlanProblem& problem, plan::IndexFacts& facts) {
  Strings own;
  for (const plan::Supply& supply : pinned != nullptr ? pinned->supplies : std::vector<plan::Supply>()) {
    own.push_back(supply.name);
    append(own, plan::siblings_of(supply, *pinned, problem));
  }
  for (const project::LockedPackage& package : packages) {
    if (!has(own, package.name) && plan::affects_plan(package.name, problem)) {
      facts.versions[package.name] = package.is_from_index ? package.version : "";
    }
  }
  const plan::PlanProblem informed(problem.request, facts, problem.catalog);
  const plan::Needs& before = problem.needs;
  return informed.needs.extensions.size() != before.extensions.size() ||
         informed.needs.package_set != before.package_set ||
         !all(informed.needs.rules,
              [&](const catalog::PackageRule* rule) { return has(before.rules, rule); });
}

void rule_out(const plan::Stack& failed, const install::UvFailure& conflict, const plan::PlanProblem& problem,
              plan::IndexFacts& facts) {
  const auto mentions = [&](const std::string& name) { return conflict.packages.contains(name); };
  // Some packages are found only once the plan knows that they are needed, and says where they are.
  for (const std::string& name : conflict.packages) {
    const auto extension = problem.stacks.extension.find(name);
    const bool is_elsewhere =
        extension != problem.stacks.extension.end()
            ? extension->second.unlisted
            : failed.release->companions.contains(name) && failed.source != plan::TorchSource::default_index;
    if (is_elsewhere && !problem.needs.includes(name)) {
      facts.versions.emplace(name, "");
      return;
    }
  }
  const bool concerns_torch = any(conflict.packages, [&](const std::string& name) {
    return plan::is_torch_or_companion(name, problem.catalog) || name == "cuda-toolkit";
  });
  for (const plan::Supply& supply : failed.supplies) {
    if (!mentions(supply.name) && !any(plan::siblings_of(supply, failed, problem), mentions)) {
      continue;
    }
    if (concerns_torch || mentions("triton") || conflict.concerns_python) {
      facts.failed_supplies.insert(plan::supply_key(supply, failed));
    } else {
      facts.failed_releases.emplace(supply.name, supply.version);
    }
    return;
  }
  plan::StackPattern pattern;
  if (concerns_torch) {
    pattern = {.torch = failed.version, .cuda = failed.build->cuda, .source = failed.source};
  }
  if (conflict.concerns_python) {
    pattern.python = failed.python.series;
  }
  facts.failed_stacks.push_back(pattern);
}

}  // namespace gpuready::setup
