// Given a whole environment, a resolver changes much that need not change, and fails on what is already
// inconsistent or on no index. So at first every other package is described to uv as a fact. Each conflict
// then frees the packages that it names, and uv keeps their versions where it can.
#include "repair/resolution.h"

#include "plan/problem.h"
#include "report/arguments.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

constexpr int k_most_resolver_rounds = 8;
// Packages that came out this long after the proposed one still count as its contemporaries.
constexpr int k_contemporary_days = 60;
constexpr double k_inconsistency_doubt = 1.5;

// uv forgives mistakes in a wheel's metadata, but not in its settings.
bool is_strictly_valid(const formats::Specifier& specifier) {
  const bool is_equality = specifier.comparison == "==" || specifier.comparison == "!=";
  const std::string& text = specifier.version;
  const auto version =
      formats::Version::parse(is_equality && text.ends_with(".*") ? text.substr(0, text.size() - 2) : text);
  return version && (is_equality || version->local.empty()) &&
         (specifier.comparison != "~=" || version->release.size() > 1);
}

std::string strict_text(formats::Requirement requirement, const std::string& extra = "") {
  requirement.specifiers = filtered(requirement.specifiers, is_strictly_valid);
  // untranslated: marker syntax
  requirement.marker = extra.empty() ? "" : fmt::format("extra == '{}'", extra);
  return project::requirement_text(requirement);
}

Strings extras_of(const snapshot::Package& package) {
  Strings extras;
  for (const std::string& line : package.requirements) {
    const std::string marker = replace_all(replace_all(split_once(line, ";").second, "\"", "'"), " ", "");
    if (const std::string_view extra = text_between(marker, "extra=='", "'");
        report::is_valid_argument(report::ArgumentKind::package, extra)) {
      add_once(extras, std::string(extra));
    }
  }
  return extras;
}

class ProposalResolver {
public:
  ProposalResolver(const Proposal& proposal, const snapshot::Environment& environment, Strings involved,
                   SearchTools& tools)
      : m_proposal(proposal), m_environment(environment), m_involved(std::move(involved)), m_tools(tools) {
    std::erase_if(m_involved,
                  [&](const std::string& name) { return name != m_proposal.package && is_fixed(name); });
    append(m_involved, mapped(m_seeds, [](const auto& entry) { return entry.first; }));
    if (const Change* torch = find_mapped(m_seeds, "torch"); torch != nullptr && !torch->is_reinstall()) {
      find_torch_libraries();
    }
  }

  tl::expected<Proposal, install::UvFailure> run() {
    set_free(m_tools.moved_together[memory_key()]);
    auto resolved = resolve();
    if (!resolved && resolved.error().kind == install::UvFailure::Kind::conflict && m_has_unmet &&
        !m_seeds.empty()) {
      m_involved.clear();
      m_free.clear();
      m_sources.clear();
      resolved = resolve();
    }
    return resolved.map([&](const install::Versions& versions) {
      Proposal result = m_proposal;
      result.changes = changes_to(versions);
      result.doubt += m_involved.empty() && m_has_unmet ? k_inconsistency_doubt : 0;
      return result;
    });
  }

private:
  // Moving one of these for another package's sake would break what is compiled against it.
  bool is_fixed(const std::string& name) const {
    return plan::is_torch_or_companion(name, m_tools.catalog) ||
           m_tools.inputs.stacks.extension.contains(name);
  }

  // A torch for another CUDA has other libraries, with the same file names. Those that only torch uses go.
  void find_torch_libraries() {
    const auto is_library = [&](const std::string& name) {
      return name.starts_with("nvidia-") && m_tools.inputs.stacks.dates.comes_with_torch(name);
    };
    const snapshot::Package* torch = m_environment.package("torch");
    for (const snapshot::Package& package : m_environment.packages) {
      if (is_library(package.name) && torch != nullptr && !m_tools.conda.names().contains(package.name) &&
          has_name(requirements_of(*torch, m_environment.python), package.name)) {
        m_torch_libraries.insert(package.name);
      }
    }
    for (const snapshot::Package& package : m_environment.packages) {
      for (const std::string& line : package.requirements) {
        if (!m_seeds.contains(package.name) && !is_library(package.name)) {
          m_torch_libraries.erase(project::requirement_name(line));
        }
      }
    }
  }

  bool is_chosen_by_uv(const std::string& name) const {
    return m_environment.package(name) == nullptr || m_seeds.contains(name) || m_free.contains(name) ||
           m_torch_libraries.contains(name);
  }

  // Whether uv must see this requirement of an installed package.
  bool is_binding(const snapshot::Package& owner, const formats::Requirement& requirement) {
    const snapshot::Package* installed = m_environment.package(requirement.name);
    if (!requirement.url.empty() || has_name(m_tools.inputs.overrides, requirement.name)) {
      return false;
    }
    if (installed != nullptr && requirement.accepts(installed->version)) {
      return is_chosen_by_uv(requirement.name);
    }
    // conda and Linux distributions rename dependencies and loosen their ranges.
    const bool is_wanted = installed == nullptr ? owner.name == m_proposal.package && !m_involved.empty() &&
                                                      has(m_proposal.installable, requirement.name)
                                                : !owner.is_managed() && (has(m_involved, owner.name) ||
                                                                          has(m_involved, requirement.name));
    m_has_unmet |= is_wanted;
    return is_wanted;
  }

  install::DescribedPackage describe(const std::string& name, Strings versions) {
    install::DescribedPackage described{name, std::move(versions)};
    const snapshot::Package* package = m_environment.package(name);
    if (package == nullptr) {
      return described;
    }
    for (const formats::Requirement& requirement : requirements_of(*package, m_environment.python)) {
      if (is_binding(*package, requirement)) {
        described.requirements.push_back(strict_text(requirement));
      }
    }
    described.extras = extras_of(*package);
    for (const std::string& extra : described.extras) {
      for (const formats::Requirement& requirement : requirements_of(*package, m_environment.python, extra)) {
        if (requirement.url.empty()) {
          described.requirements.push_back(strict_text(requirement, extra));
        }
      }
    }
    return described;
  }

  bool is_installed_from_source(const std::string& name) const {
    const snapshot::Package* installed = m_environment.package(name);
    const Release* release = installed != nullptr ? m_tools.releases.find(name, installed->version) : nullptr;
    return release != nullptr && !release->wheel;
  }

  // uv would run the build code of a source package to learn what it needs, so those are described too.
  void add_source_package(const std::string& name, install::PartialRequest& request) {
    const snapshot::Package* installed = m_environment.package(name);
    Strings versions = installed != nullptr ? Strings{installed->version} : Strings();
    // What a wheel needs is not known here, so wheels count only beside an installed source package.
    for (const Release& release : m_tools.releases.releases(name)) {
      if (release.is_installable() && (!release.wheel || is_installed_from_source(name))) {
        add_once(versions, release.version);
      }
    }
    request.described.push_back(describe(name, versions));
  }

  void add_seed(const Change& seed, install::PartialRequest& request) {
    if (!seed.to) {
      return;
    }
    if (seed.source == ChangeSource::build || !seed.url.empty() || seed.is_reinstall()) {
      request.described.push_back(describe(seed.name, {*seed.to}));
    } else {
      request.wanted.push_back({seed.name, seed.range.empty() ? "==" + *seed.to : seed.range, seed.index});
      request.preferred[seed.name] = *seed.to;
    }
  }

  install::PartialRequest make_request() {
    install::PartialRequest request;
    if (m_proposal.day && m_uses_cutoff) {
      request.cutoff_day = *m_proposal.day + k_contemporary_days;
    }
    for (const snapshot::Package& package : m_environment.packages) {
      if (m_seeds.contains(package.name) || !formats::Version::parse(package.version)) {
        continue;
      }
      request.preferred[package.name] = package.version;
      if (!is_chosen_by_uv(package.name)) {
        request.described.push_back(describe(package.name, {package.version}));
      } else if (m_free.contains(package.name) && !m_sources.contains(package.name)) {
        request.wanted.push_back({package.name, "", m_tools.kept.index_of(package.name)});
        if (const auto day = m_tools.releases.day_of(package.name, package.version);
            day > request.cutoff_day) {
          request.own_cutoff_days[package.name] = *day + k_contemporary_days;
        }
      }
    }
    for (const std::string& name : m_sources) {
      add_source_package(name, request);
    }
    for (const auto& [name, seed] : m_seeds) {
      add_seed(seed, request);
    }
    for (const project::Dependency& pin : m_tools.inputs.pins) {
      if (is_chosen_by_uv(pin.name) && !m_seeds.contains(pin.name)) {
        request.constraints.push_back(strict_text({.name = pin.name, .specifiers = pin.specifiers}));
      }
    }
    for (const project::Dependency& line : m_tools.inputs.overrides) {
      request.overrides.push_back(is_chosen_by_uv(line.name) && line.url.empty() ? line.text : line.name);
    }
    return request;
  }

  void set_free(Strings names) {
    // A range is proposed to find a release that suits the others as they are.
    const bool keeps_others = any(m_seeds, [](const auto& entry) { return !entry.second.range.empty(); });
    std::erase_if(names, [&](const std::string& name) {
      return keeps_others || is_chosen_by_uv(name) || is_fixed(name) ||
             (m_seeds.empty() && name == m_proposal.package);
    });
    m_tools.releases.read_ahead(names);
    for (const std::string& name :
         filtered(names, [&](const auto& each) { return !m_tools.kept.why_kept(each); })) {
      m_free.insert(name);
      if (is_installed_from_source(name)) {
        m_sources.insert(name);
      }
    }
  }

  // Returns whether uv has more choice now.
  bool loosen(const install::UvFailure& conflict) {
    const std::size_t before = m_free.size() + m_sources.size();
    set_free({conflict.packages.begin(), conflict.packages.end()});
    for (const std::string& name : conflict.without_wheels) {
      const auto is_source_only = [](const Release& release) {
        return release.is_installable() && !release.wheel;
      };
      if (m_free.size() + m_sources.size() == before && !name.empty() && is_chosen_by_uv(name) &&
          !m_seeds.contains(name) && !is_fixed(name) &&
          any(m_tools.releases.releases(name), is_source_only)) {
        m_sources.insert(name);
      }
    }
    return m_free.size() + m_sources.size() > before;
  }

  // Another release of the same package mostly needs the same ones to move, which saves rounds.
  std::string memory_key() const {
    return join(mapped(m_seeds,
                       [](const auto& entry) {
                         return entry.first + (formats::is_older(entry.second.from.value_or(""),
                                                                 entry.second.to.value_or(""))
                                                   ? "+"
                                                   : "-");
                       }),
                "");
  }

  tl::expected<install::Versions, install::UvFailure> resolve() {
    // The project's own cutoff is not replaced, and other indexes have no dates.
    m_uses_cutoff = !m_tools.inputs.project.all().settings.contains("exclude-newer") &&
                    !os::variable("UV_EXCLUDE_NEWER") &&
                    all(m_seeds, [](const auto& entry) { return entry.second.index.empty(); });
    for (int round = 1;; ++round) {
      const install::PartialRequest request = make_request();
      auto versions = m_tools.pip.resolve(request);
      if (versions || versions.error().kind != install::UvFailure::Kind::conflict ||
          round == k_most_resolver_rounds) {
        return versions;
      }
      if (!loosen(versions.error())) {
        if (!request.cutoff_day) {
          return versions;
        }
        m_uses_cutoff = false;
      }
    }
  }

  Changes changes_to(const install::Versions& versions) {
    Changes changes = m_seeds;
    Strings moved;
    for (const auto& [name, version] : versions) {
      const snapshot::Package* installed = m_environment.package(name);
      if (Change* seed = find_mapped(changes, name)) {
        seed->to = seed->is_reinstall() ? seed->to : version;
      } else if (is_chosen_by_uv(name) &&
                 (installed == nullptr ||
                  formats::Version::parse(installed->version) != formats::Version::parse(version))) {
        moved.push_back(name);
      }
    }
    m_tools.releases.read_ahead(moved);
    m_tools.moved_together[memory_key()] = moved;
    const std::string reason = m_seeds.empty()
                                   ? m_proposal.reason
                                   : tr("It must change together with {package}.",
                                        m_seeds.contains("torch") ? "torch" : m_seeds.begin()->first);
    for (const std::string& name : moved) {
      Change& change = changes[name] = m_tools.change_to(m_environment, name, versions.at(name));
      change.reason = change.from || m_seeds.empty() ? reason : tr("The new releases need it.");
    }
    for (const std::string& name : m_torch_libraries) {
      if (!versions.contains(name)) {
        changes[name] = {.name = name,
                         .from = m_environment.package(name)->version,
                         .reason = tr("Only the old torch needs it.")};
      }
    }
    for (auto& [name, change] : changes) {
      change.reason = change.reason.empty() ? m_proposal.reason : change.reason;
      m_tools.fill_size(change);
    }
    return changes;
  }

  const Proposal& m_proposal;
  const Changes& m_seeds = m_proposal.changes;
  const snapshot::Environment& m_environment;
  Strings m_involved;
  SearchTools& m_tools;
  std::set<std::string> m_free;
  std::set<std::string> m_sources;  // free or new packages that have no wheel
  std::set<std::string> m_torch_libraries;
  bool m_uses_cutoff = true;
  bool m_has_unmet = false;
};

}  // namespace

tl::expected<Proposal, install::UvFailure> resolve_proposal(const Proposal& proposal,
                                                            const snapshot::Environment& environment,
                                                            const Strings& involved, SearchTools& tools) {
  return ProposalResolver(proposal, environment, involved, tools).run();
}

}  // namespace gpuready::repair
