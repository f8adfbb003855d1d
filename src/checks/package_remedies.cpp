// A fix that says `pip install NAME` is dangerous if the package came from a folder or a private index: on
// PyPI, that name may belong to a stranger. This file therefore works out where each package came from, and
// lets a remedy use a bare name only when the name is known to lead to the same package.
#include "checks/package_remedies.h"

#include <map>
#include <set>

#include "catalog/cause_ids.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

report::PackageInstaller installer_for(const snapshot::Environment& environment,
                                       const snapshot::Package* installed) {
  const snapshot::Python& python = environment.python;
  const std::string installer = installed != nullptr ? installed->installer : "";
  report::PackageTool tool = report::PackageTool::pip;
  if (installer == "conda") {
    tool = report::PackageTool::conda;
  } else if (python.kind == snapshot::PythonKind::uv || installer == "uv") {
    tool = report::PackageTool::uv;
  }
  return {tool, python.interpreter, python.prefix};
}

// A tag such as +cu128 is not enough, because other projects put it on their own wheels too.
bool is_from_torch_index(const snapshot::Package& package, const catalog::Catalog& catalog) {
  const std::string_view tag = split_once(package.version, "+").second;
  return (tag == "cpu" || matches_pattern("cu1??", tag)) && !contains(package.version, "dev") &&
         matches_any(catalog.torch_index_packages, package.name);
}

class OriginFinder {
public:
  OriginFinder(const snapshot::Environment& environment, const catalog::Catalog& catalog)
      : m_environment(environment), m_catalog(catalog) {}

  report::PackageOrigin origin_of(const snapshot::Package& package) const {
    report::PackageOrigin origin{package.name, package.version};
    const std::string_view tag = split_once(package.version, "+").second;
    if (package.location) {
      if (!package.location->empty()) {
        origin.kind = package.editable ? report::OriginKind::editable : report::OriginKind::location;
        origin.place = *package.location;
      }
    } else if (const auto source = m_catalog.about(package.name).source) {
      origin.kind = report::OriginKind::location;
      origin.place = *source;
    } else if (package.index) {
      const snapshot::ConfiguredIndexes& indexes = indexes_for(package);
      const bool is_default =
          same_index(*package.index, indexes.default_url.value_or(m_catalog.torch.default_index));
      const bool is_only_index = indexes.other_urls.empty() && m_environment.project_indexes.empty();
      // A folder of wheels cannot be given as an index, and pip treats its extra indexes as equals.
      const bool is_uv = installer_for(m_environment, &package).tool == report::PackageTool::uv;
      if (contains(*package.index, "://") &&
          (is_uv || indexes.other_urls.empty() || is_public_index(*package.index))) {
        origin.kind = report::OriginKind::index;
        origin.place = is_default && (is_only_index || is_public_index(*package.index)) ? "" : *package.index;
      }
    } else if (is_from_torch_index(package, m_catalog)) {
      origin.kind = report::OriginKind::index;
      origin.place = join_path(m_catalog.torch.index, tag);
    } else if (has_own_default_index(package) ||
               (tag.empty() && !package.marked_private && (is_public(package) || !may_be_private(package)))) {
      origin.kind = report::OriginKind::index;
    }
    return origin;
  }

  // What a package from PyPI requires is on PyPI too.
  bool is_public(const snapshot::Package& package) const {
    return any_dependent_or_self(package, [&](const snapshot::Package& each) {
      return !each.location && !each.marked_private && matches_any(m_catalog.public_packages, each.name);
    });
  }

  // Whether the installer uses one private index and no other, so that a name can lead only there.
  bool has_own_default_index(const snapshot::Package& package) const {
    const snapshot::ConfiguredIndexes& indexes = indexes_for(package);
    const auto& url = indexes.default_url;
    const auto is_same = [&](const std::string& other) { return same_index(other, *url); };
    return url && !is_public_index(*url) && !package.is_managed() && all(indexes.other_urls, is_same) &&
           all(private_indexes(), is_same);
  }

  bool may_be_private(const snapshot::Package& package) const {
    return !private_indexes().empty() || any_dependent_or_self(package, [](const snapshot::Package& each) {
      return each.requested || each.location || each.marked_private;
    });
  }

private:
  static bool same_index(std::string_view one, std::string_view other) {
    return normal_path(one) == normal_path(other);
  }

  bool is_public_index(std::string_view url) const {
    return matches_any(m_catalog.public_indexes, lower(url)) || url.starts_with(m_catalog.torch.index);
  }

  const snapshot::ConfiguredIndexes& indexes_for(const snapshot::Package& package) const {
    return installer_for(m_environment, &package).tool == report::PackageTool::uv ? m_environment.uv_indexes
                                                                                  : m_environment.pip_indexes;
  }

  Strings private_indexes() const {
    Strings urls = m_environment.project_indexes;
    for (const auto* indexes : {&m_environment.pip_indexes, &m_environment.uv_indexes}) {
      append(urls, indexes->other_urls);
      if (indexes->default_url) {
        urls.push_back(*indexes->default_url);
      }
    }
    return filtered(urls, [&](const std::string& url) { return !is_public_index(url); });
  }

  // Whether `package`, or one that needs it directly or through others, passes the test.
  template <typename Test>
  bool any_dependent_or_self(const snapshot::Package& package, Test test) const {
    std::vector<const snapshot::Package*> pending{&package};
    std::set<const snapshot::Package*> seen{&package};
    while (!pending.empty()) {
      const snapshot::Package* next = pending.back();
      pending.pop_back();
      if (test(*next)) {
        return true;
      }
      for (const snapshot::Package* dependent : dependents_of(next->name)) {
        if (seen.insert(dependent).second) {
          pending.push_back(dependent);
        }
      }
    }
    return false;
  }

  const std::vector<const snapshot::Package*>& dependents_of(const std::string& name) const {
    if (m_dependents.empty()) {
      for (const snapshot::Package& dependent : m_environment.packages) {
        for (const std::string& line : dependent.requirements) {
          m_dependents[formats::normalize_name(line.substr(0, line.find_first_of(" [(<>=!~@;")))].push_back(
              &dependent);
        }
      }
    }
    return m_dependents[name];
  }

  const snapshot::Environment& m_environment;
  const catalog::Catalog& m_catalog;
  mutable std::map<std::string, std::vector<const snapshot::Package*>> m_dependents;
};

// The index that has torchvision and the like for the installed torch; empty for PyPI.
std::string companion_index(const snapshot::Environment& environment, const catalog::Catalog& catalog,
                            const catalog::TorchRelease& release) {
  const std::string_view tag = split_once(environment.torch->version, "+").second;
  const bool from_pypi =
      tag.empty() || any(release.builds, [&](const catalog::TorchBuild& build) {
        return build.on_pypi && build.tag() == tag && build.platform == environment.python.platform;
      });
  return from_pypi ? "" : join_path(catalog.torch.index, tag);
}

Strings target_arguments(const CheckInput& input) {
  Strings words;
  if (const snapshot::Target& target = input.target; target.named) {
    for (const snapshot::TargetGpu& gpu : target.gpus) {
      const bool is_known = input.catalog.gpu.contains(gpu.name);
      append(words, {"--gpu", is_known ? gpu.name : fmt::format("sm_{}", gpu.capability.value_or(0))});
    }
    if (target.driver && report::is_valid_argument(report::ArgumentKind::version, *target.driver)) {
      append(words, {"--driver", *target.driver});
    }
  }
  return words;
}

}  // namespace

std::vector<report::Remedy> remedies_in(const snapshot::Environment& environment,
                                        const catalog::Catalog& catalog, const std::string& package) {
  const snapshot::Package* installed = environment.package(package);
  return report::package_remedies(installer_for(environment, installed),
                                  installed != nullptr
                                      ? OriginFinder(environment, catalog).origin_of(*installed)
                                      : report::PackageOrigin(),
                                  catalog.about(package).build_variables);
}

report::Remedy setup_remedy(const CheckInput& input) {
  Strings words{"setup", "torch"};
  for (const auto& release : input.catalog.torch.release) {
    for (const auto& companion : release.second.companions) {
      if (input.environment().package(companion.first) != nullptr) {
        add_once(words, companion.first);
      }
    }
  }
  append(words, target_arguments(input));
  append(words, {"--dir", "new-project"});
  return {report::Action::setup, words};
}

Strings repair_arguments(const CheckInput& input) {
  const std::string& python = input.environment().python.interpreter;
  Strings words = report::is_valid_argument(report::ArgumentKind::python, python)
                      ? Strings{"--python", python}
                      : Strings();
  append(words, target_arguments(input));
  return words;
}

report::PackageOrigin origin_of(const snapshot::Environment& environment, const catalog::Catalog& catalog,
                                const snapshot::Package& package) {
  return OriginFinder(environment, catalog).origin_of(package);
}

Finding& add_package_finding(const CheckInput& input, const std::string& package, Finding finding,
                             Report& report) {
  const snapshot::Environment& environment = input.environment();
  append(finding.remedies, remedies_in(environment, input.catalog, package));
  finding.remedies.push_back(setup_remedy(input));
  if (environment.package(package) == nullptr) {
    return report.findings.emplace_back(std::move(finding));
  }
  finding.values[fix::package] = {package};
  if (package == "torch") {
    std::erase_if(finding.remedies,
                  [](const report::Remedy& remedy) { return remedy.action == report::Action::rebuild; });
  }
  const std::string version(environment.torch ? split_once(environment.torch->version, "+").first : "");
  const catalog::TorchRelease* release = find_mapped(input.catalog.torch.release, version);
  report::Remedy* replace =
      first(finding.remedies, [](const auto& remedy) { return remedy.action == report::Action::replace; });
  if (release != nullptr && release->companions.contains(package) && replace != nullptr) {
    finding.values[fix::matching] = {package + "==" + release->companions.at(package)};
    report::PackageOrigin& origin = replace->package;
    if (origin.kind == report::OriginKind::index &&
        (origin.place.empty() || origin.place.starts_with(input.catalog.torch.index))) {
      origin.place = companion_index(environment, input.catalog, *release);
    }
  }
  return report.findings.emplace_back(std::move(finding));
}

bool can_install_by_name(const CheckInput& input, const snapshot::Package& package,
                         const formats::Requirement& requirement) {
  const OriginFinder origins(input.environment(), input.catalog);
  if (const snapshot::Package* installed = input.environment().package(requirement.name)) {
    const report::PackageOrigin origin = origins.origin_of(*installed);
    return origin.kind == report::OriginKind::index && origin.place.empty();
  }
  return !requirement.url.empty() || matches_any(input.catalog.public_packages, requirement.name) ||
         origins.is_public(package) || origins.has_own_default_index(package) ||
         !origins.may_be_private(package);
}

}  // namespace gpuready::checks
