#include "probe/imports/main_imports.h"

#include "formats/packaging/requirement.h"
#include "probe/imports/optional_modules.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::size_t count_source_files(const SiteContents& site, const std::string& module) {
  std::size_t count = 0;
  const auto end = site.source_folders.lower_bound(module + "/");
  for (auto folder = site.source_folders.lower_bound(module); folder != end; ++folder) {
    count += formats::top_module(folder->first) == module ? folder->second.names.size() : 0;
  }
  return count;
}

// In a folder that several packages share, the one that the package's name spells, as google.cloud.storage.
std::string own_part_of(const std::string& module, const snapshot::Package& package,
                        const SiteContents& site) {
  const auto end = site.source_folders.lower_bound(module + "/");
  for (auto folder = site.source_folders.lower_bound(module + "."); folder != end && !site.source_of(module);
       ++folder) {
    if (formats::normalize_name(folder->first) == package.name && has(folder->second.names, "__init__")) {
      return folder->first;
    }
  }
  return module;
}

// Wheels also install tests, scripts and plug-ins for other tools at the top level. The modules to import are
// those that are named like the package, or else the largest.
Strings top_level_imports(const snapshot::Package& package, const SiteContents& site,
                          const catalog::Catalog& catalog) {
  Strings named = filtered(package.modules, [&](const std::string& module) {
    return formats::normalize_name(module) == package.name;
  });
  if (!named.empty()) {
    return named;
  }
  const Strings candidates = filtered(package.modules, [&](const std::string& module) {
    return !module.starts_with('_') && is_variable_name(module) && !contains(module, "__mypyc") &&
           !matches_any(catalog.python_api.unscanned, module) &&
           !matches_any(catalog.python_api.stray_modules, module);
  });
  named = filtered(candidates, [&](const std::string& module) {
    return contains(package.name, formats::normalize_name(module));
  });
  if (named.empty() && !candidates.empty()) {
    named = {*std::max_element(candidates.begin(), candidates.end(), [&](const auto& a, const auto& b) {
      return count_source_files(site, a) < count_source_files(site, b);
    })};
  }
  return mapped(named, [&](const std::string& module) { return own_part_of(module, package, site); });
}

// A lazy package imports little at first. The examples in its description show what its users go on to.
Strings described_imports(const std::string& metadata_folder, const std::string& module) {
  const std::string description = os::read_text(join_path(metadata_folder, "METADATA")).value_or("");
  // untranslated: Python
  const std::string start = fmt::format("from {} import ", module);
  Strings targets;
  for (std::string_view line : lines(description)) {
    consume_prefix(line, ">>> ");
    if (!consume_prefix(line, start)) {
      continue;
    }
    for (const std::string_view name : split(line, ',')) {
      if (is_variable_name(trim(name))) {
        add_once(targets, fmt::format("{}:{}", module, trim(name)));
      }
    }
  }
  return targets;
}

class MainImportFollower {
public:
  MainImportFollower(snapshot::Environment& environment, const SiteContents& site,
                     const catalog::Catalog& catalog, imports::Interpreter& interpreter)
      : m_environment(environment), m_site(site), m_catalog(catalog), m_interpreter(interpreter) {}

  void follow(snapshot::Package& package) {
    Strings further = m_catalog.about(package.name).main_imports;
    for (const std::string& module : top_level_imports(package, m_site, m_catalog)) {
      if (!follow(package, module)) {
        return;
      }
      if (m_interpreter.is_lazy(module)) {
        append(further, described_imports(mapped_or(m_site.metadata_folders, package.name), module));
      }
    }
    for (const std::string& target : further) {
      // An example may be out of date, or for another release.
      if (!has(package.main_imports, target) && follow(package, target) &&
          !m_interpreter.found_last_target()) {
        package.main_imports.pop_back();
      }
    }
  }

private:
  // Returns whether the import succeeds.
  bool follow(snapshot::Package& package, const std::string& target) {
    package.main_imports.push_back(target);
    auto failure = m_interpreter.run_import(target);
    if (!failure) {
      return true;
    }
    snapshot::Package* importer = find_by_name(m_environment.packages, failure->package);
    if (importer == nullptr || refuses_itself(*failure)) {
      return false;
    }
    if (failure->fault == snapshot::ImportFault::missing_module && failure->provider.empty()) {
      if (const auto required = missing_requirement_for(m_environment, *importer, failure->module)) {
        add_once(importer->missing_imports, *required);
        return false;
      }
      if (is_optional_module(m_environment, package, target, *importer, failure->module,
                             m_catalog.python_api)) {
        return false;
      }
    }
    failure->imports = {target};
    add_import_failure(m_environment, std::move(*failure));
    return false;
  }

  snapshot::Environment& m_environment;
  const SiteContents& m_site;
  const catalog::Catalog& m_catalog;
  imports::Interpreter& m_interpreter;
};

}  // namespace

bool refuses_itself(const snapshot::ImportFailure& failure) {
  return !failure.package.empty() && failure.package == failure.provider;
}

void add_import_failure(snapshot::Environment& environment, snapshot::ImportFailure failure) {
  // The user must correct each wrong line, but installs a missing package only once.
  const bool counts_each_line =
      failure.package.empty() &&
      !(failure.fault == snapshot::ImportFault::missing_module && failure.provider.empty());
  snapshot::ImportFailure* known =
      first(*environment.import_failures, [&](const snapshot::ImportFailure& other) {
        return other.fault == failure.fault && other.package == failure.package &&
               other.provider == failure.provider && other.module == failure.module &&
               other.name == failure.name &&
               (!counts_each_line || (other.chain.back().file == failure.chain.back().file &&
                                      other.chain.back().line == failure.chain.back().line));
      });
  if (known == nullptr) {
    environment.import_failures->push_back(std::move(failure));
    return;
  }
  // The chain starts at the first script if there is one, else at the first import.
  if (known->scripts.empty() && (!failure.scripts.empty() || failure.chain.size() < known->chain.size())) {
    known->chain = std::move(failure.chain);
    known->imports.insert(known->imports.begin(), failure.imports.begin(), failure.imports.end());
  } else {
    append(known->imports, std::move(failure.imports));
  }
  for (const std::string& script : failure.scripts) {
    add_once(known->scripts, script);
  }
  known->is_reached |= failure.is_reached;
}

void follow_main_imports(snapshot::Environment& environment, const SiteContents& site,
                         const catalog::Catalog& catalog, imports::Interpreter& interpreter) {
  MainImportFollower follower(environment, site, catalog, interpreter);
  for (snapshot::Package& package : environment.packages) {
    follower.follow(package);
  }
}

}  // namespace gpuready::probe
