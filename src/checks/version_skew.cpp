#include "checks/version_skew.h"

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// What `package` declares about `provider`. Extras count, since the code in question may belong to one.
std::vector<formats::Requirement> declared_requirements(const snapshot::Environment& environment,
                                                        const snapshot::Package& package,
                                                        const std::string& provider) {
  const formats::MarkerValues markers =
      formats::marker_values(environment.python.version, environment.python.platform);
  std::vector<formats::Requirement> always;
  std::vector<formats::Requirement> for_extras;
  for (const std::string& line : package.requirements) {
    auto requirement = formats::Requirement::parse(line);
    if (!requirement || requirement->name != provider || !requirement->url.empty()) {
      continue;
    }
    if (contains(requirement->marker, "extra")) {
      for_extras.push_back(std::move(*requirement));
    } else if (formats::evaluate_marker(requirement->marker, markers) == true) {
      always.push_back(std::move(*requirement));
    }
  }
  return always.empty() ? for_extras : always;
}

// Whether the requirement starts at an earlier major release than the installed one.
bool predates(const formats::Requirement& requirement, const std::string& version) {
  return any(requirement.specifiers, [&](const formats::Specifier& specifier) {
    return specifier.comparison.starts_with('>') &&
           formats::major_of(specifier.version) < formats::major_of(version);
  });
}

// The packages, and a pin that keeps their upgrade from changing torch.
Strings upgrade_beside_torch(const snapshot::Environment& environment, Strings packages) {
  const snapshot::Package* torch = environment.package("torch");
  if (torch != nullptr && !has(packages, torch->name)) {
    packages.push_back("torch==" + torch->version);
  }
  return packages;
}

}  // namespace

void add_skew_finding(const CheckInput& input, const VersionSkew& skew, Finding finding, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const snapshot::Package* package = environment.package(skew.package);
  const snapshot::Package* provider = environment.package(skew.provider);
  if (skew.provider.empty()) {
    // untranslated: a name
    finding.values[fix::provider] = {"Python"};
    if (package != nullptr) {
      finding.values[fix::newer_package] = upgrade_beside_torch(environment, {package->name});
    } else {
      finding.values[fix::own_code] = {};
    }
  }
  if (provider == nullptr) {
    add_package_finding(input, skew.package, std::move(finding), report);
    return;
  }
  report::FixValues& values = finding.values;
  values[fix::provider] = {provider->name};
  const std::string release(split_once(provider->version, "+").first);
  // Changing torch to suit one package would break the others.
  const bool can_move = provider->name != "torch" && !release.empty() &&
                        can_install_by_name(input, *provider, {.name = provider->name});
  const auto declared = package != nullptr ? declared_requirements(environment, *package, provider->name)
                                           : std::vector<formats::Requirement>();
  const auto is_unmet = [&](const formats::Requirement& requirement) {
    return !requirement.accepts(provider->version);
  };
  const bool is_too_new =
      skew.provider_is_too_new || contains(skew.suitable_provider, "<") ||
      any(declared, [&](const formats::Requirement& requirement) { return predates(requirement, release); });
  const bool has_bound = !declared.empty() && all(declared, is_unmet);
  const bool needs_newer = contains(skew.suitable_provider, ">");
  if (has_bound) {
    finding.evidence.push_back(
        tr("{package} requires {requirement}", package->name, declared.front().unconditional()));
  }
  if (has_bound && can_move) {
    values[fix::requirements] = {declared.front().unconditional()};
  } else if (needs_newer && can_move) {
    values[fix::requirements] = {skew.suitable_provider};
  } else if (package == nullptr) {
    values[fix::own_code] = {};
    if (can_move && !is_too_new) {
      values[fix::newer_provider] = {fmt::format("{}>{}", provider->name, release)};
    }
  } else if (provider->name == "torch") {
    values[fix::beside_torch] = {package->name, "torch==" + provider->version};
  } else if (is_too_new || !can_move) {
    values[fix::newer_package] = upgrade_beside_torch(environment, {package->name});
  } else {
    values[fix::newer_both] = upgrade_beside_torch(environment, {package->name, provider->name});
  }
  const bool may_go_back = can_move && !has_bound && !needs_newer;
  if (may_go_back && !skew.suitable_provider.empty()) {
    values[fix::older_provider] = {skew.suitable_provider};
  } else if (may_go_back) {
    const bool names_major = is_too_new && !skew.provider_is_too_new;
    values[fix::older_provider] = {fmt::format(
        "{}<{}", provider->name, names_major ? std::to_string(formats::major_of(release)) : release)};
  }
  add_package_finding(input, skew.package, std::move(finding), report);
}

}  // namespace gpuready::checks
