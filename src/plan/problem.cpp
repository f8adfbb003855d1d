// Package metadata leaves out much that decides a stack: which torch an extension was compiled against, or
// which CUDA versions a release ships libraries for. The rules in data/stacks/ supply that. This file applies
// them to the requested and the resolved packages, and lists the candidate releases of each extension.
#include "plan/problem.h"

#include "formats/packaging/wheel_name.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

// The data's requirements were validated when it was loaded.
formats::Requirement parse_valid_requirement(const std::string& text) {
  return formats::Requirement::parse(text).value();
}

std::vector<StackLimit> parse_limits(const Strings& conditions, const std::string& package,
                                     const std::string& reason = "") {
  return mapped(conditions, [&](const std::string& text) {
    return StackLimit{parse_valid_requirement(text), package, reason};
  });
}

bool triggers_rule(const formats::Requirement& package, const formats::Requirement& trigger,
                   const IndexFacts& facts) {
  if (package.name != trigger.name ||
      !all(trigger.extras, [&](const std::string& extra) { return has(package.extras, extra); })) {
    return false;
  }
  const auto version =
      facts.versions.contains(package.name) ? facts.versions.at(package.name) : exact_version(package);
  return trigger.specifiers.empty() || (version && trigger.accepts(*version));
}

// The metadata of an extension's wheel may accept any torch, but its file name says what it was built for.
std::vector<StackLimit> limits_in_file_name(const std::string& package, const std::string& file) {
  const auto wheel = formats::WheelName::parse(file);
  if (!wheel || wheel->torch.empty()) {
    return {};
  }
  Strings conditions{fmt::format("torch=={}.*", wheel->torch)};
  if (formats::major_of(wheel->cuda) > 0) {
    conditions.push_back(fmt::format("cuda=={}.*", formats::major_of(wheel->cuda)));
  }
  if (wheel->abi_tag.starts_with("cp3") && parse_integer(wheel->abi_tag.substr(3))) {
    conditions.push_back(fmt::format("python==3.{}.*", wheel->abi_tag.substr(3)));
  }
  return parse_limits(conditions, package, tr("its wheel is built for that"));
}

NeededExtension list_candidate_releases(const std::string& name, const catalog::Extension& data,
                                        const std::vector<formats::Requirement>& requirements,
                                        const IndexFacts& facts) {
  const auto conditions = filtered(
      requirements, [&](const auto& line) { return line.name == name || has(data.siblings, line.name); });
  NeededExtension needed{name, &data};
  Strings versions = mapped(data.releases, [](const auto& release) { return release.version; });
  // The version that was resolved without a pin is the newest that the index and the other packages allow.
  if (const std::string newest = mapped_or(facts.versions, name); !newest.empty() && !data.unlisted) {
    const std::size_t dropped =
        std::erase_if(versions, [&](const std::string& other) { return formats::is_older(newest, other); });
    if (!has(versions, newest)) {
      versions.insert(dropped > 0 ? versions.begin() : versions.end(), newest);
    }
  }
  for (const formats::Requirement& condition : conditions) {
    needed.own_source |= !condition.url.empty();
    if (!condition.specifiers.empty()) {
      add_once(needed.conditions, condition.unconditional());
    }
    if (const auto pinned = exact_version(condition); pinned && !data.unlisted) {
      add_once(versions, *pinned);
    }
  }
  for (const std::string& version : versions) {
    if (!facts.failed_releases.contains({name, version}) &&
        all(conditions, [&](const auto& condition) { return accepts_release(condition, version); })) {
      catalog::ExtensionRelease release = data.release(version);
      if (data.build) {
        append(release.build_limits, data.build->limits);
      }
      needed.releases.push_back(
          {release, parse_limits(release.limits, name), parse_limits(release.build_limits, name)});
    }
  }
  return needed;
}

// True if the project or its default index supplies the extension, so that there is nothing to plan.
bool is_left_to_project(const std::string& name, const catalog::Extension& data, const PlanRequest& request,
                        const IndexFacts& facts) {
  return request.own_sources.contains(name) || facts.default_wheels.contains(name) ||
         any(request.requirements, [&](const formats::Requirement& line) {
           return line.name == name && !line.url.empty() &&
                  (formats::WheelName::parse(line.url) || !data.build || !data.build->git);
         });
}

// True if the data does not list the requested release. The index may still have a wheel or source of it.
bool is_left_to_index(const NeededExtension& extension, const PlanRequest& request, const IndexFacts& facts) {
  if (extension.data->unlisted ||
      any(facts.failed_releases, [&](const auto& release) { return release.first == extension.name; })) {
    return false;
  }
  if (extension.data->build) {
    return extension.releases.empty();
  }
  const auto* wheels = find_mapped(request.stacks->wheels, extension.name);
  const auto lists_a_candidate = [&](const catalog::WheelRow& row) {
    return any(extension.releases, [&](const auto& each) { return has(row.versions, each.release.version); });
  };
  return wheels == nullptr ||
         !any(*wheels, [&](const auto& source) { return any(source.second, lists_a_candidate); });
}

void apply_rule(const catalog::PackageRule& rule, const std::string& package, const PlanRequest& request,
                PackageNeeds& needs) {
  needs.rules.push_back(&rule);
  append(needs.added, rule.adds);
  append(needs.limits, parse_limits(rule.limits, package, rule.because));
  if (!rule.prefers_python.empty()) {
    append(needs.preferences, parse_limits({rule.prefers_python}, package));
  }
  if (rule.needs_default_cuda && !request.own_sources.contains(package) && !request.project_torch) {
    needs.limits.push_back({{}, package, rule.because});
  }
}

PackageNeeds collect_needs(const PlanRequest& request, const IndexFacts& facts,
                           const catalog::Catalog& catalog) {
  PackageNeeds needs;
  std::vector<formats::Requirement> requirements = request.requirements;
  for (const auto& [name, version] : facts.versions) {
    requirements.push_back({.name = name});
  }
  const auto rules = mapped(request.stacks->package_rule, [](const auto& entry) {
    return std::pair(parse_valid_requirement(entry.second.when), &entry.second);
  });
  // A rule may add packages, so the list grows during the loop.
  for (std::size_t i = 0; i < requirements.size(); ++i) {
    const formats::Requirement package = requirements[i];
    if (needs.package_set.insert(package.name).second) {
      needs.packages.push_back(package.name);
      if (catalog.about(package.name).compiles == catalog::RunTimeBuild::cuda_code) {
        needs.nvcc_users.push_back(package.name);
      }
    }
    for (const std::string& file : {package.url, mapped_or(facts.default_wheels, package.name),
                                    mapped_or(request.own_sources, package.name)}) {
      append(needs.limits, limits_in_file_name(package.name, file));
    }
    for (const auto& [trigger, rule] : rules) {
      if (triggers_rule(package, trigger, facts) && !has(needs.rules, rule)) {
        apply_rule(*rule, package.name, request, needs);
        append(requirements, mapped(rule->brings, parse_valid_requirement));
        append(requirements, mapped(rule->adds, parse_valid_requirement));
      }
    }
  }
  for (const std::string& name : facts.built_with_torch) {
    add_once(needs.nvcc_users, name);
  }
  append(requirements, request.constraints);
  const auto limits_torch = [&](const formats::Requirement& line) {
    return !line.specifiers.empty() && is_torch_or_companion(line.name, catalog);
  };
  needs.torch_conditions = filtered(requirements, limits_torch);
  needs.optional_torch_conditions = filtered(request.optional_requirements, limits_torch);
  for (const auto& [name, data] : request.stacks->extension) {
    if (!needs.includes(name) || is_left_to_project(name, data, request, facts)) {
      continue;
    }
    if (NeededExtension extension = list_candidate_releases(name, data, requirements, facts);
        !is_left_to_index(extension, request, facts)) {
      needs.extensions.push_back(std::move(extension));
      append(needs.limits, parse_limits(data.limits, name));
    }
  }
  return needs;
}

std::vector<int> known_capabilities(const snapshot::Target& target) {
  std::set<int> capabilities;
  for (const snapshot::TargetGpu& gpu : target.gpus) {
    if (gpu.capability) {
      capabilities.insert(*gpu.capability);
    }
  }
  return {capabilities.begin(), capabilities.end()};
}

}  // namespace

PlanProblem::PlanProblem(PlanRequest new_request, IndexFacts new_facts, const catalog::Catalog& data)
    : request(std::move(new_request)),
      facts(std::move(new_facts)),
      catalog(data),
      stacks(*request.stacks),
      needs(collect_needs(request, facts, catalog)),
      capabilities(known_capabilities(request.target)) {}

bool is_torch_or_companion(const std::string& name, const catalog::Catalog& catalog) {
  return name == "torch" || any(catalog.torch.release,
                                [&](const auto& entry) { return entry.second.companions.contains(name); });
}

bool affects_plan(const std::string& name, const PlanProblem& problem) {
  const auto data = problem.catalog.about(name);
  const auto is_its_rule = [&](const auto& entry) {
    return entry.second.when.starts_with(name) && parse_valid_requirement(entry.second.when).name == name;
  };
  return name != "torch" &&
         (problem.stacks.extension.contains(name) || is_torch_or_companion(name, problem.catalog) ||
          data.compiles == catalog::RunTimeBuild::cuda_code || data.oldest_capability > 0 ||
          any(problem.stacks.package_rule, is_its_rule));
}

std::string public_version(std::string_view version) {
  return std::string(split_once(version, "+").first);
}

std::optional<std::string> exact_version(const formats::Requirement& requirement) {
  const auto* pin = first(requirement.specifiers, [](const formats::Specifier& specifier) {
    return specifier.comparison.starts_with("==") && !specifier.version.ends_with('*');
  });
  return pin == nullptr ? std::nullopt : std::optional(public_version(pin->version));
}

bool accepts_release(const formats::Requirement& requirement, const std::string& version) {
  return requirement.accepts(version) || exact_version(requirement) == version;
}

}  // namespace gpuready::plan
