#include "repair/trial.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "os/file_writing.h"
#include "os/files.h"
#include "probe/environment_probes.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// Fills `view` with links to what the folders hold, except for `removed`. An earlier folder's file hides a
// later one's.
Result<void> link_union(const std::string& view, const Strings& folders,
                        const std::set<std::string>& removed) {
  std::map<std::string, Strings> entries;
  for (const std::string& folder : folders) {
    for (const std::string& name : os::names_in(folder)) {
      if (const std::string path = join_path(folder, name); !removed.contains(path)) {
        entries[name].push_back(path);
      }
    }
  }
  TRY(os::make_folders(view));
  for (const auto& [name, paths] : entries) {
    const auto below = removed.lower_bound(paths.back() + "/");
    const bool is_mixed = paths.size() > 1 || (below != removed.end() && is_under(*below, paths.back()));
    if (is_mixed && os::is_folder(paths.front())) {
      TRY(link_union(join_path(view, name), paths, removed));
    } else {
      os::make_link(paths.front(), join_path(view, name));
    }
  }
  return {};
}

// Describes a change that could not be read: its version is known, and nothing else.
void assume_change(const Change& change, snapshot::Environment& environment) {
  if (snapshot::Package* package = find_by_name(environment.packages, change.name)) {
    package->version = *change.to;
    package->requirements.clear();
  } else if (change.source != ChangeSource::conda) {
    environment.packages.push_back({change.name, *change.to});
    environment.sort_packages();
  }
}

std::size_t count_lost_imports(const snapshot::Environment& before, const snapshot::Environment& after) {
  std::size_t count = 0;
  for (const snapshot::Package& package : before.packages) {
    const snapshot::Package* changed = after.package(package.name);
    if (changed != nullptr &&
        !all(package.main_imports, [&](const auto& target) { return has(changed->main_imports, target); })) {
      ++count;
    }
  }
  return count;
}

}  // namespace

Trial::Trial(const RepairInputs& inputs, const Diagnosis& present, const catalog::Catalog& catalog,
             UnpackedWheels& wheels, std::string folder)
    : m_inputs(inputs),
      m_present(present),
      m_catalog(catalog),
      m_wheels(wheels),
      m_folder(std::move(folder)) {
  snapshot::Environment environment = present.environment();
  environment.real_imports.clear();
  m_unchanged = run_checks(std::move(environment));
}

Judgement Trial::run_checks(snapshot::Environment environment) const {
  // After a first round, the repair in progress is this one.
  environment.has_unfinished_repair = false;
  snapshot::Snapshot facts = m_present.snapshot;
  facts.environment = std::move(environment);
  const report::Report report = checks::run_topics({facts, m_present.target, m_catalog}, {});
  const auto suspect_calls = filtered(report.findings, [](const report::Finding& finding) {
    return finding.id == cause::api_version_mismatch && finding.severity == report::Severity::warning;
  });
  std::vector<Fault> faults = faults_in(report, *facts.environment, m_catalog, m_present.built_packages);
  return {std::move(*facts.environment), std::move(faults), 0, suspect_calls.size()};
}

Result<Judgement> Trial::judge(const Changes& changes) {
  const Strings sites = own_site_folders(m_inputs.python);
  if (!m_files) {
    m_files.emplace(sites);
  }
  Strings layers;
  Strings replaced;
  std::vector<const Change*> unread;
  for (const auto& [name, change] : changes) {
    const auto folder = m_wheels.folder_for(change);
    if (folder) {
      layers.push_back(*folder);
    }
    if (folder || !change.to) {
      replaced.push_back(name);
    } else if (change.source != ChangeSource::conda || m_present.environment().package(name) != nullptr) {
      unread.push_back(&change);
    }
  }
  Judgement judgement = m_unchanged;
  if (!replaced.empty()) {
    const std::string view = join_path(m_folder, relative_to(sites.front(), m_inputs.python.prefix));
    os::remove_tree(m_folder);
    append(layers, sites);
    TRY(link_union(view, layers, m_files->paths_of(replaced)));
    snapshot::Python python = m_inputs.python;
    std::replace(python.search_path.begin(), python.search_path.end(), sites.front(), view);
    std::erase_if(python.search_path, [&](const std::string& folder) { return has(sites, folder); });
    judgement = run_checks(probe::probe_environment(std::move(python), m_inputs.probe.projects,
                                                    m_inputs.probe.files, m_catalog));
  }
  judgement.side_effects += count_lost_imports(m_unchanged.environment, judgement.environment);
  judgement.unread_changes = unread.size();
  for (const Change* change : unread) {
    assume_change(*change, judgement.environment);
    // A package that is missing here is not named in the fault, so a new one may cure any such fault.
    std::erase_if(judgement.faults, [&](const Fault& fault) {
      return fault.concerns(change->name) ||
             (!change->from && fault.finding.id == cause::requirement_unmet) ||
             (change->name == "torch" && changes.contains(fault.package));
    });
  }
  return judgement;
}

}  // namespace gpuready::repair
