#include "plan/needs.h"

#include "formats/packaging/wheel_name.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

formats::Requirement known_requirement(const std::string& text) {
  return formats::Requirement::parse(text).value();
}

std::vector<Limit> limits_of(const Strings& conditions, const std::string& package,
                             const std::string& because = "") {
  return mapped(conditions, [&](const std::string& text) {
    return Limit{known_requirement(text), package, because};
  });
}

bool triggers(const formats::Requirement& present, const formats::Requirement& when,
              const IndexFacts& facts) {
  if (present.name != when.name ||
      !all(when.extras, [&](const std::string& extra) { return has(present.extras, extra); })) {
    return false;
  }
  const auto version =
      facts.versions.contains(present.name) ? facts.versions.at(present.name) : exact_version(present);
  return when.specifiers.empty() || (version && when.accepts(*version));
}

// A wheel that the plan did not choose may require any torch, but its name says which one it was built for.
std::vector<Limit> limits_in_name(const std::string& package, const std::string& file) {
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
  return limits_of(conditions, package, "its wheel is built for that");
}

NeededExtension choose_releases(const std::string& name, const catalog::Extension& known,
                                const std::vector<formats::Requirement>& requirements,
                                const IndexFacts& facts) {
  const auto conditions = filtered(requirements, [&](const formats::Requirement& r) {
    return r.name == name || has(known.siblings, r.name);
  });
  NeededExtension needed{name, &known};
  Strings versions =
      mapped(known.releases, [](const catalog::ExtensionRelease& release) { return release.version; });
  // What the resolver took with the package unpinned is the newest that the index and the other packages
  // allow.
  if (const auto found = facts.versions.find(name);
      found != facts.versions.end() && !known.unlisted && !found->second.empty()) {
    std::erase_if(versions,
                  [&](const std::string& version) { return formats::is_older(found->second, version); });
    if (!has(versions, found->second)) {
      versions.insert(versions.size() < known.releases.size() ? versions.begin() : versions.end(),
                      found->second);
    }
  }
  for (const formats::Requirement& condition : conditions) {
    needed.own_source |= !condition.url.empty();
    if (!condition.specifiers.empty()) {
      add_once(needed.conditions, condition.unconditional());
    }
    if (const auto pinned = exact_version(condition); pinned && !known.unlisted) {
      add_once(versions, *pinned);
    }
  }
  for (const std::string& version : versions) {
    if (!facts.failed_releases.contains({name, version}) &&
        all(conditions, [&](const formats::Requirement& r) {
          return r.accepts(version) || exact_version(r) == version;
        })) {
      const catalog::ExtensionRelease release = known.release(version);
      needed.options.push_back(
          {release, limits_of(release.limits, name), limits_of(release.build_limits, name)});
      append(needed.options.back().build_limits,
             limits_of(known.build ? known.build->limits : Strings(), name));
    }
  }
  return needed;
}

// Whether the user or their index has said where the extension comes from, in a way that leaves nothing to
// plan.
bool is_left_to_user(const std::string& name, const catalog::Extension& known, const PlanRequest& request,
                     const IndexFacts& facts) {
  return request.own_sources.contains(name) || facts.default_wheels.contains(name) ||
         any(request.requirements, [&](const formats::Requirement& r) {
           return r.name == name && !r.url.empty() &&
                  (formats::WheelName::parse(r.url) || !known.build || !known.build->git);
         });
}

// The data lists only some releases. The index may have a wheel or a source of the one that is asked for.
bool is_left_to_index(const NeededExtension& extension, const PlanRequest& request, const IndexFacts& facts) {
  const auto has_failed = [&](const auto& release) { return release.first == extension.name; };
  if (extension.known->unlisted || any(facts.failed_releases, has_failed)) {
    return false;
  }
  const auto wheels = request.stacks->wheels.find(extension.name);
  const auto is_listed = [&](const ReleaseOption& option) {
    return wheels != request.stacks->wheels.end() && any(wheels->second, [&](const auto& source) {
             return any(source.second, [&](const catalog::WheelRow& row) {
               return has(row.versions, option.release.version);
             });
           });
  };
  return extension.known->build ? extension.options.empty() : !any(extension.options, is_listed);
}

void apply_rule(const catalog::PackageRule& rule, const std::string& package, const PlanRequest& request,
                Needs& needs) {
  needs.rules.push_back(&rule);
  append(needs.added, rule.adds);
  append(needs.limits, limits_of(rule.limits, package, rule.because));
  if (!rule.prefers_python.empty()) {
    append(needs.preferences, limits_of({rule.prefers_python}, package));
  }
  if (rule.needs_default_cuda && !request.own_sources.contains(package) && !request.own_torch) {
    needs.limits.push_back({{.text = "the CUDA version of PyPI's torch"}, package, rule.because});
  }
}

Needs work_out_needs(const PlanRequest& request, const IndexFacts& facts, const catalog::Catalog& catalog) {
  Needs needs;
  std::vector<formats::Requirement> present = request.requirements;
  append(present,
         mapped(facts.versions, [](const auto& entry) { return formats::Requirement{.name = entry.first}; }));
  const auto rules = mapped(request.stacks->package_rule, [](const auto& entry) {
    return std::pair(known_requirement(entry.second.when), &entry.second);
  });
  for (std::size_t i = 0; i < present.size(); ++i) {
    const formats::Requirement package = present[i];
    if (needs.package_set.insert(package.name).second) {
      needs.packages.push_back(package.name);
      if (catalog.about(package.name).compiles == catalog::RunTimeBuild::cuda_code) {
        needs.cuda_compilers.push_back(package.name);
      }
    }
    append(needs.limits, limits_in_name(package.name, package.url));
    for (const auto* files : {&facts.default_wheels, &request.own_sources}) {
      if (const auto file = files->find(package.name); file != files->end()) {
        append(needs.limits, limits_in_name(package.name, file->second));
      }
    }
    for (const auto& [when, rule] : rules) {
      if (triggers(package, when, facts) && !has(needs.rules, rule)) {
        apply_rule(*rule, package.name, request, needs);
        append(present, mapped(rule->brings, known_requirement));
        append(present, mapped(rule->adds, known_requirement));
      }
    }
  }
  for (const std::string& name : facts.built_with_torch) {
    add_once(needs.cuda_compilers, name);
  }
  append(present, request.constraints);
  const auto is_on_torch = [&](const formats::Requirement& r) {
    return !r.specifiers.empty() && is_torch_or_companion(r.name, catalog);
  };
  needs.torch_conditions = filtered(present, is_on_torch);
  needs.torch_wishes = filtered(request.optional_requirements, is_on_torch);
  for (const auto& [name, known] : request.stacks->extension) {
    if (!needs.includes(name) || is_left_to_user(name, known, request, facts)) {
      continue;
    }
    if (NeededExtension extension = choose_releases(name, known, present, facts);
        !is_left_to_index(extension, request, facts)) {
      needs.extensions.push_back(std::move(extension));
      append(needs.limits, limits_of(known.limits, name));
    }
  }
  return needs;
}

}  // namespace

PlanProblem::PlanProblem(PlanRequest asked, IndexFacts learnt, const catalog::Catalog& known)
    : request(std::move(asked)),
      facts(std::move(learnt)),
      catalog(known),
      stacks(*request.stacks),
      needs(work_out_needs(request, facts, catalog)) {}

bool is_torch_or_companion(const std::string& name, const catalog::Catalog& catalog) {
  return name == "torch" || any(catalog.torch.release,
                                [&](const auto& entry) { return entry.second.companions.contains(name); });
}

bool affects_plan(const std::string& name, const PlanProblem& problem) {
  const catalog::PackageKnowledge known = problem.catalog.about(name);
  const auto is_about_it = [&](const auto& entry) {
    return entry.second.when.starts_with(name) && known_requirement(entry.second.when).name == name;
  };
  return name != "torch" &&
         (problem.stacks.extension.contains(name) || is_torch_or_companion(name, problem.catalog) ||
          known.compiles == catalog::RunTimeBuild::cuda_code || known.oldest_capability > 0 ||
          any(problem.stacks.package_rule, is_about_it));
}

std::optional<std::string> exact_version(const formats::Requirement& requirement) {
  const auto* pin = first(requirement.specifiers, [](const formats::Specifier& specifier) {
    return specifier.comparison.starts_with("==") && !specifier.version.ends_with('*');
  });
  return pin == nullptr ? std::nullopt : std::optional<std::string>(split_once(pin->version, "+").first);
}

}  // namespace gpuready::plan
