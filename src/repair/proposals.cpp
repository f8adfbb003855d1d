#include "repair/proposals.h"

#include "catalog/cause_ids.h"
#include "plan/problem.h"
#include "repair/stack_proposals.h"
#include "repair/suspects.h"
#include "repair/version_moves.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// If so, the module is still there after `one` is removed.
bool shares_main_module(const snapshot::Package& one, const snapshot::Package& other) {
  return !one.main_imports.empty() && has(other.main_imports, one.main_imports.front());
}

// Whether it is the error of os.environ["API_KEY"] for a variable that is not set.
bool lacks_variable(std::string_view message) {
  // untranslated: Python's message
  const std::string_view name = text_between(message, "KeyError: '", "'");
  return is_variable_name(name) && !any(name, [](char c) { return c >= 'a' && c <= 'z'; });
}

class Proposer {
public:
  Proposer(const Fault& fault, const snapshot::Snapshot& machine, const snapshot::Environment& environment,
           SearchTools& tools, Strings& obstacles)
      : m_fault(fault),
        m_machine(machine),
        m_environment(environment),
        m_tools(tools),
        m_obstacles(obstacles) {}

  Proposals run() {
    const report::CauseId& id = m_fault.finding.id;
    const bool lacks_file =
        (id == cause::library_missing || id == cause::cuda_library_missing) && !m_fault.provider.empty();
    const auto is_in_message = [&](const std::string& text) {
      return contains(m_fault.real_import->message, text);
    };
    if (m_fault.real_import &&
        (any(m_tools.inputs.stacks.no_gpu_messages, is_in_message) ||
         matches_any(m_tools.inputs.stacks.outside_messages, m_fault.real_import->message) ||
         lacks_variable(m_fault.real_import->message))) {
      m_obstacles.push_back(
          tr("its error is about this machine or a setting, so another release would not help"));
    } else if (m_fault.real_import) {
      propose_for_real_import();
    } else if (id == cause::cuda_packages_overlap) {
      replace_overlap(m_fault.package, values(fix::others), 0);
    } else if (lacks_file || id == cause::library_damaged || id == cause::package_damaged) {
      reinstall(lacks_file ? m_fault.provider : m_fault.package, 0);
    } else if (id == cause::api_version_mismatch || id == cause::requirement_unmet ||
               id == cause::numpy_abi_mismatch) {
      propose_for_skew();
    } else if (!m_fault.package.empty() && m_tools.catalog.cause.at(id).repair != catalog::RepairKind::none) {
      propose_for_binary();
    }
    restore_locked_versions();
    std::erase_if(m_result.list, [&](Proposal& proposal) { return !complete(proposal); });
    return std::move(m_result);
  }

private:
  Strings values(const report::FixKey& key) const { return mapped_or(m_fault.finding.values, key); }

  std::optional<int> day_of(const std::string& name) const {
    const snapshot::Package* package = m_environment.package(name);
    return package == nullptr || m_tools.kept.why_kept(name)
               ? std::nullopt
               : m_tools.releases.day_of(name, package->version);
  }

  bool is_movable(const std::string& name) {
    add_once(m_result.involved, name);
    const auto reason = m_tools.kept.why_kept(name);
    if (reason) {
      add_once(m_obstacles, *reason);
    }
    return !reason;
  }

  bool is_declared(const std::string& name) const {
    const project::Declarations declared = m_tools.inputs.project.all();
    const project::Dependency* line = find_by_name(declared.dependencies, name);
    return line != nullptr && line->url.empty() && !declared.sources.contains(name);
  }

  // Whether the name is known to lead to the package that is meant.
  bool can_install(const formats::Requirement& requirement) const {
    if (m_environment.package(requirement.name) != nullptr || is_declared(requirement.name) ||
        matches_any(m_tools.catalog.public_packages, requirement.name)) {
      return requirement.url.empty();
    }
    // What a package from an index requires is on that index too.
    return requirement.url.empty() && !m_fault.package.empty() && !m_tools.kept.why_kept(m_fault.package);
  }

  void move(const VersionMove& wanted) {
    const bool is_own_fault = wanted.name == m_fault.package && wanted.name != "torch";
    if (plan::is_torch_or_companion(wanted.name, m_tools.catalog) && !is_own_fault &&
        m_environment.package(wanted.name) != nullptr) {
      add_once(m_obstacles, tr("{package} stays, because it is not at fault and others depend on its version",
                               wanted.name));
    } else if (is_movable(wanted.name)) {
      append(m_result.list, propose_versions(wanted, m_environment, m_tools, m_obstacles));
    }
  }

  void move_pair(const SuspectPair& pair) {
    m_tools.releases.read_ahead({pair.importer, pair.provider});
    std::vector<formats::Requirement> declared;
    if (const snapshot::Package* importer = m_environment.package(pair.importer)) {
      move({pair.importer, VersionMove::Role::importer, day_of(pair.provider), {}, pair.doubt});
      declared = filtered(requirements_of(*importer, m_environment.python), [&](const auto& requirement) {
        return requirement.name == pair.provider && !has_name(m_tools.inputs.overrides, pair.provider);
      });
    }
    if (!pair.provider.empty()) {
      move({pair.provider, VersionMove::Role::provider, day_of(pair.importer), declared, pair.doubt});
    }
  }

  std::optional<Change> reinstallation_of(const std::string& name) {
    const snapshot::Package* package = m_environment.package(name);
    if (package == nullptr || !is_movable(name) || package->location) {
      return std::nullopt;
    }
    if (!m_tools.conda.names().contains(name) &&
        m_tools.releases.find(name, package->version, m_tools.kept.index_of(name)) == nullptr) {
      add_once(m_obstacles, tr("no index offers {package} {version}", name, package->version));
      return std::nullopt;
    }
    Change change = m_tools.change_to(m_environment, name, package->version);
    change.avoids_cache = true;
    return change;
  }

  void reinstall(const std::string& name, double doubt) {
    if (const auto change = reinstallation_of(name)) {
      m_result.list.push_back({{{name, *change}}, doubt});
    }
  }

  // Two packages that install the same module overwrite each other's files.
  void reinstall_overwritten(const std::string& name) {
    const snapshot::Package* package = m_environment.package(name);
    const auto sharers = filtered(m_environment.packages, [&](const snapshot::Package& other) {
      return package != nullptr &&
             any(other.modules, [&](const std::string& module) { return has(package->modules, module); });
    });
    // More than a few share only a namespace.
    if (sharers.size() == 2 || sharers.size() == 3) {
      for (const snapshot::Package& sharer : sharers) {
        reinstall(sharer.name, 0.5);
        for (const snapshot::Package& other : sharers) {
          // One that was installed by mistake for its module's name, such as `jwt` for PyJWT.
          if (other.name != sharer.name && dependents_of(other.name, m_environment).empty() &&
              shares_main_module(other, sharer)) {
            replace_overlap(sharer.name, {other.name},
                            formats::normalize_name(other.main_imports.front()) == other.name ? 1.5 : 2.5);
          }
        }
      }
    }
  }

  void replace_overlap(const std::string& kept_name, const Strings& removed, double doubt) {
    const auto kept = reinstallation_of(kept_name);
    if (!kept) {
      return;
    }
    Proposal proposal{{{kept->name, *kept}}, doubt};
    proposal.changes.at(kept->name).avoids_cache = false;
    for (const std::string& name : removed) {
      if (has_name(m_tools.inputs.project.all().dependencies, name) || !is_movable(name) ||
          m_tools.conda.names().contains(name)) {
        return;
      }
      proposal.changes[name] = {.name = name, .from = m_environment.package(name)->version};
    }
    m_result.list.push_back(std::move(proposal));
  }

  // What the failing package lacks for the extras that others ask of it.
  Strings missing_for_extras() const {
    const snapshot::Package* package = m_environment.package(m_fault.package);
    Strings extras;
    for (const snapshot::Package& other : m_environment.packages) {
      for (const formats::Requirement& line : requirements_of(other, m_environment.python)) {
        if (line.name == m_fault.package) {
          append(extras, line.extras);
        }
      }
    }
    Strings texts;
    for (const std::string& extra : package != nullptr ? extras : Strings()) {
      for (const formats::Requirement& line : requirements_of(*package, m_environment.python, extra)) {
        if (m_environment.package(line.name) == nullptr) {
          texts.push_back(line.unconditional());
        }
      }
    }
    return texts;
  }

  // What `check` itself advises.
  void follow_advice() {
    Strings texts = values(fix::requirements);
    append(texts, values(fix::older_provider));
    append(texts, m_fault.finding.id == cause::numpy_abi_mismatch ? Strings{"numpy<2"} : Strings());
    const snapshot::Package* owner = m_environment.package(m_fault.package);
    for (const std::string& module : values(fix::module)) {
      // A module's name is often not its package's, and anybody can take a free name on PyPI.
      const std::string name = formats::normalize_name(split_once(module, ".").first);
      if (matches_any(m_tools.catalog.public_packages, name) || is_declared(name) ||
          (owner != nullptr && has(mapped(owner->requirements, project::requirement_name), name))) {
        texts.push_back(name);
      }
    }
    append(texts, missing_for_extras());
    for (const std::string& text : texts) {
      const auto requirement = formats::Requirement::parse(text);
      const snapshot::Package* installed = requirement ? m_environment.package(requirement->name) : nullptr;
      // "Older than the installed release" tells nothing new.
      if (requirement && can_install(*requirement) &&
          (installed == nullptr || text != fmt::format("{}<{}", installed->name, installed->version))) {
        move({requirement->name, VersionMove::Role::provider, day_of(m_fault.package), {*requirement}});
      }
    }
  }

  Strings missing_requirements() const {
    const snapshot::Package* package = m_environment.package(m_fault.package);
    if (package == nullptr) {
      return {};
    }
    return project::names_of(filtered(requirements_of(*package, m_environment.python), [&](const auto& line) {
      // conda and Linux distributions leave some requirements out on purpose.
      return m_environment.package(line.name) == nullptr && can_install(line) &&
             (!package->is_managed() || has(package->missing_imports, line.name));
    }));
  }

  // A proposal without changes makes the resolver meet the failing package's own requirements.
  void meet_requirements() {
    if (!m_fault.package.empty()) {
      add_once(m_result.involved, m_fault.package);
      m_result.list.push_back({{}, m_installable.empty() ? 1.0 : -0.5, day_of(m_fault.package)});
    }
  }

  void propose_for_skew() {
    move_pair({m_fault.package, m_fault.provider});
    follow_advice();
    meet_requirements();
    reinstall_overwritten(m_fault.provider.empty() ? m_fault.package : m_fault.provider);
    for (const std::string& name : values(fix::private_requirements)) {
      if (!has(m_installable, name)) {
        add_once(m_obstacles, tr("{package} may be private, so it is not installed by its name", name));
      }
    }
  }

  void propose_for_real_import() {
    const std::vector<SuspectPair> pairs =
        find_suspects(*m_fault.real_import, m_environment, m_tools.releases);
    for (const SuspectPair& pair : pairs) {
      move_pair(pair);
    }
    meet_requirements();
    reinstall_overwritten(pairs.front().importer);
    if (pairs.front().importer != "torch" || m_fault.package == "torch") {
      reinstall(pairs.front().importer, 1.2);
    }
  }

  void install_matching_companion() {
    const auto wanted = formats::Requirement::parse(values(fix::matching).front());
    const auto is_replace = [](const report::Remedy& remedy) {
      return remedy.action == report::Action::replace;
    };
    std::string_view place = first(m_fault.finding.remedies, is_replace)->package.place;
    const std::string tag = project::torch_index_tag(place);
    const std::string version = plan::exact_version(*wanted).value();
    if (const project::Dependency* pin = m_tools.inputs.pin_against(wanted->name, version)) {
      add_once(m_obstacles, tr("{origin} requires {requirement}", pin->origin, pin->unconditional()));
      return;
    }
    const std::string index = consume_prefix(place, m_tools.catalog.torch.index)
                                  ? m_tools.inputs.torch_index + std::string(place)
                                  : std::string(place);
    m_result.list.push_back(
        {{{wanted->name, m_tools.change_to(m_environment, wanted->name,
                                           tag.empty() ? version : version + "+" + tag, index)}},
         -1});
  }

  void rebuild(const std::string& name) {
    const std::string version = plan::public_version(m_environment.package(name)->version);
    const Release* release = m_tools.releases.find(name, version);
    if (release != nullptr && release->source && !m_tools.conda.names().contains(name)) {
      Change change = m_tools.change_to(m_environment, name, version);
      change.source = ChangeSource::build;
      change.builds_with_torch = m_environment.torch.has_value();
      m_result.list.push_back({{{name, change}}, -0.5});
    }
  }

  // For compiled code that does not load, or does not run on the target.
  void propose_for_binary() {
    const report::CauseId& id = m_fault.finding.id;
    const std::string& name = m_fault.package;
    if (!is_movable(name)) {
      return;
    }
    if (id == cause::wheel_platform_mismatch) {
      reinstall(name, -0.5);
    }
    if (id == cause::library_missing || id == cause::cuda_library_missing || name == "torch") {
      meet_requirements();
    }
    const bool suits_no_target = id == cause::torch_cpu_build || id == cause::driver_too_old ||
                                 id == cause::gpu_arch_unsupported || id == cause::glibc_too_old;
    if (suits_no_target && (name == "torch" || m_fault.finding.values.contains(fix::part_of_torch))) {
      append(m_result.list, m_stacks.other_torch());
    }
    // No other release supplies a library of the system's.
    if (name == "torch" ||
        (id == cause::library_missing && !m_fault.finding.values.contains(fix::wrong_build))) {
      return;
    }
    if (!values(fix::matching).empty()) {
      install_matching_companion();
      return;
    }
    if (m_tools.inputs.stacks.extension.contains(name) && m_environment.torch) {
      append(m_result.list, m_stacks.other_build(name));
    } else if (!plan::is_torch_or_companion(name, m_tools.catalog)) {
      rebuild(name);
    }
    move({name, VersionMove::Role::importer, day_of("torch"), {}, 0.2});
    for (const snapshot::Binary& binary : m_environment.binaries) {
      for (const snapshot::LoadFault& fault : binary.faults) {
        const std::string& provider = fault.provider_package;
        if (binary.package == name && !provider.empty() && !has(m_result.involved, provider)) {
          move_pair({name, provider});
        }
      }
    }
  }

  // The lock file may still describe the environment that worked.
  void restore_locked_versions() {
    Proposal proposal{{}, -0.6};
    for (const std::string& name : m_result.involved) {
      const auto entries =
          filtered(m_tools.inputs.locked, [&](const auto& each) { return each.name == name; });
      const snapshot::Package* installed = m_environment.package(name);
      if (entries.size() == 1 && entries.front().is_from_index && !m_tools.kept.why_kept(name) &&
          (installed == nullptr || installed->version != entries.front().version)) {
        proposal.changes[name] = m_tools.change_to(m_environment, name, entries.front().version);
        proposal.day = std::max(proposal.day, entries.front().release_day());
      }
    }
    if (!proposal.changes.empty()) {
      m_result.list.push_back(std::move(proposal));
    }
  }

  // False if the proposal cannot be carried out here.
  bool complete(Proposal& proposal) {
    proposal.reason = m_fault.description();
    proposal.package = m_fault.package;
    proposal.installable = m_installable;
    for (auto& [name, change] : proposal.changes) {
      change.needed_by = name == m_fault.package ? "" : m_fault.package;
      if (!m_stacks.prepare_build(change)) {
        return false;
      }
    }
    return true;
  }

  const Fault& m_fault;
  const snapshot::Snapshot& m_machine;
  const snapshot::Environment& m_environment;
  SearchTools& m_tools;
  Strings& m_obstacles;
  StackProposer m_stacks{m_machine, m_environment, m_tools, m_obstacles};
  Strings m_installable = missing_requirements();
  Proposals m_result;
};

}  // namespace

Proposals propose_repairs(const Fault& fault, const snapshot::Snapshot& machine,
                          const snapshot::Environment& environment, SearchTools& tools, Strings& obstacles) {
  return Proposer(fault, machine, environment, tools, obstacles).run();
}

}  // namespace gpuready::repair
