#include "setup/index_facts.h"

#include "plan/extension_sources.h"
#include "util/ranges.h"

namespace gpuready::setup {

plan::IndexFacts initial_facts(const SetupInputs& inputs) {
  plan::IndexFacts facts;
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

bool learn_versions(const LockedPackages& packages, const plan::Stack& stack,
                    const plan::PlanProblem& problem, plan::IndexFacts& facts) {
  Strings pinned;
  for (const plan::ExtensionSource& extension : stack.extensions) {
    pinned.push_back(extension.name);
    append(pinned, plan::siblings_of(extension, stack, problem));
  }
  for (const project::LockedPackage& package : packages) {
    if (!has(pinned, package.name) && plan::affects_plan(package.name, problem)) {
      facts.versions[package.name] = package.is_from_index ? package.version : "";
    }
  }
  const plan::PackageNeeds& before = problem.needs;
  const plan::PackageNeeds after = plan::PlanProblem(problem.request, facts, problem.catalog).needs;
  return after.extensions.size() != before.extensions.size() || after.package_set != before.package_set ||
         !all(after.rules, [&](const auto* rule) { return has(before.rules, rule); });
}

void learn_default_wheels(const LockedPackages& packages, const plan::PlanProblem& problem,
                          plan::IndexFacts& facts) {
  for (const project::LockedPackage& package : packages) {
    const catalog::Extension* data = find_mapped(problem.stacks.extension, package.name);
    if (data != nullptr && data->build && data->siblings.empty() && !data->unlisted &&
        package.is_from_index && !package.wheels.empty()) {
      facts.default_wheels[package.name] = package.wheels.front().url;
    }
  }
}

void learn_from_conflict(const install::UvFailure& conflict, const plan::Stack& failed,
                         const plan::PlanProblem& problem, plan::IndexFacts& facts) {
  // A dependency that is not on the default index can be found only after the plan has given it a source.
  for (const std::string& name : conflict.packages) {
    const catalog::Extension* data = find_mapped(problem.stacks.extension, name);
    const bool is_elsewhere = data != nullptr ? data->unlisted
                                              : failed.release->companions.contains(name) &&
                                                    failed.source != plan::TorchSource::default_index;
    if (is_elsewhere && !problem.needs.includes(name)) {
      facts.versions.emplace(name, "");
      return;
    }
  }
  const auto is_named = [&](const std::string& name) { return conflict.packages.contains(name); };
  const bool concerns_torch = any(conflict.packages, [&](const std::string& name) {
    return plan::is_torch_or_companion(name, problem.catalog) || name == "cuda-toolkit";
  });
  for (const plan::ExtensionSource& extension : failed.extensions) {
    if (!is_named(extension.name) && !any(plan::siblings_of(extension, failed, problem), is_named)) {
      continue;
    }
    if (concerns_torch || is_named("triton") || conflict.concerns_python) {
      facts.failed_extension_sources.insert(plan::extension_source_key(extension, failed));
    } else {
      facts.failed_releases.emplace(extension.name, extension.version);
    }
    return;
  }
  // If the conflict concerns neither torch nor Python, the empty pattern rules out every stack.
  plan::StackPattern& pattern = facts.failed_stacks.emplace_back();
  if (concerns_torch) {
    pattern = {.torch = failed.version, .cuda = failed.build->cuda, .source = failed.source};
  }
  if (conflict.concerns_python) {
    pattern.python = failed.python.series;
  }
}

bool learn_from_failed_build(const install::UvFailure& failure, const plan::PythonOption& python,
                             const plan::PlanProblem& problem, install::TempProject& temp_project,
                             plan::IndexFacts& facts, install::ResolverHints& hints) {
  const std::string& module = failure.missing_module;
  Strings& imports = hints.build_imports[failure.package];
  if (module == "torch") {
    add_once(imports, module);
    add_once(facts.built_with_torch, failure.package);
    return hints.assumed_metadata.emplace(failure.package, failure.version.empty() ? "0" : "").second;
  }
  if (!failure.version.empty() && !problem.request.fixed_python) {
    const auto has_wheel = [&](const auto& entry) {
      return entry.first != python.series && !facts.without_wheels[entry.first].contains(failure.package);
    };
    if (any(compare_pythons({failure.package + "==" + failure.version}, problem, temp_project, facts),
            has_wheel)) {
      facts.failed_stacks.push_back({.python = python.series});
      return true;
    }
  }
  if (!problem.stacks.build_tools.contains(module) || has(imports, module)) {
    return false;
  }
  imports.push_back(module);
  return true;
}

std::map<std::string, install::Resolved> compare_pythons(const Strings& requirements,
                                                         const plan::PlanProblem& problem,
                                                         install::TempProject& temp_project,
                                                         plan::IndexFacts& facts) {
  Strings pythons;
  for (const plan::Stack& stack : plan::rank_stacks(problem)) {
    add_once(pythons, stack.python.series);
  }
  std::vector<install::Resolved> answers = temp_project.best_releases(requirements, pythons);
  std::map<std::string, install::Resolved> by_python;
  for (std::size_t i = 0; i < pythons.size(); ++i) {
    std::set<std::string>& lacking = facts.without_wheels[pythons[i]];
    if (answers[i]) {
      for (const project::LockedPackage& package : without_wheels(*answers[i], problem)) {
        lacking.insert(package.name);
      }
    } else {
      for (const std::string& text : requirements) {
        lacking.insert(project::requirement_name(text));
      }
    }
    by_python.emplace(pythons[i], std::move(answers[i]));
  }
  return by_python;
}

LockedPackages without_wheels(const LockedPackages& packages, const plan::PlanProblem& problem) {
  return filtered(packages, [&](const project::LockedPackage& package) {
    return package.is_from_index && package.wheels.empty() &&
           !problem.stacks.extension.contains(package.name);
  });
}

Strings requirements_from_indexes(const SetupInputs& inputs, const plan::PlanProblem& problem) {
  const project::Declarations declared = inputs.project.all();
  Strings texts;
  for (const formats::Requirement& line : problem.request.requirements) {
    const auto* sources = find_mapped(declared.sources, line.name);
    const catalog::Extension* data = find_mapped(problem.stacks.extension, line.name);
    const auto gives_it_a_url = [&](const auto& other) {
      return other.name == line.name && !other.url.empty();
    };
    if (line.url.empty() && !any(declared.overrides, gives_it_a_url) &&
        !plan::is_torch_or_companion(line.name, problem.catalog) &&
        (sources == nullptr || sources->front().index) && (data == nullptr || !data->unlisted)) {
      texts.push_back(line.text);
    }
  }
  return texts;
}

std::string source_of_url(const std::string& url, const SetupInputs& inputs) {
  const project::Declarations declared = inputs.project.all();
  Strings sources = mapped(declared.indexes, [](const project::IndexEntry& index) { return index.url; });
  append(sources, declared.find_links);
  sources.push_back(inputs.indexes.default_url);
  std::erase_if(sources,
                [&](const std::string& source) { return source.empty() || !url.starts_with(source); });
  // Of several prefixes of one text, the longest sorts last.
  return sources.empty() ? url : *std::max_element(sources.begin(), sources.end());
}

Result<void> leave_out_conda_only_packages(SetupInputs& inputs, const install::Uv& uv,
                                           const catalog::Catalog& catalog) {
  std::vector<project::Dependency>& dependencies = inputs.project.copied.dependencies;
  auto translated =
      filtered(dependencies, [](const project::Dependency& line) { return line.is_translated; });
  if (translated.empty()) {
    return {};
  }
  const auto stacks = plan::rank_stacks(plan::PlanProblem(inputs.request, {}, catalog));
  if (stacks.empty()) {
    return {};
  }
  auto temp_project = TRY(install::TempProject::create(inputs.project, {}, inputs.request, uv, catalog));
  std::set<std::string> absent;
  const auto is_absent_line = [&](const formats::Requirement& line) { return absent.contains(line.text); };
  // The installer stops at the first package that it cannot find, so ask again until it finds all the rest.
  do {
    const Strings texts = mapped(translated, [](const project::Dependency& line) { return line.text; });
    const install::Resolved found = temp_project.best_releases(texts, {stacks.front().python.series}).front();
    for (const project::Dependency& line : translated) {
      if (!found && found.error().packages.contains(line.name)) {
        absent.insert(line.text);
      }
    }
  } while (std::erase_if(translated, is_absent_line) > 0 && !translated.empty() && os::interruption() == 0);
  if (!absent.empty()) {
    inputs.project.left_out.push_back(tr("conda's packages that the index does not have: {packages}",
                                         join(Strings(absent.begin(), absent.end()), ", ")));
    std::erase_if(dependencies, is_absent_line);
    std::erase_if(inputs.request.requirements, is_absent_line);
  }
  return {};
}

}  // namespace gpuready::setup
