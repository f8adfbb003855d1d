#include "formats/packaging/requirement.h"
#include "formats/python/imports.h"
#include "probe/environment_probes.h"
#include "probe/loader/torch_startup.h"
#include "probe/python/import_graph.h"
#include "probe/python/package_origins.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

void find_missing_imports(snapshot::Environment& environment, const SiteContents& site) {
  const formats::MarkerValues markers =
      formats::marker_values(environment.python.version, environment.python.platform);
  for (snapshot::Package& package : environment.packages) {
    std::optional<ImportTrace> trace;
    for (const std::string& line : package.requirements) {
      if (contains(line, "extra ==")) {
        continue;  // Most lines are for extras, and parsing them takes time.
      }
      const auto requirement = formats::Requirement::parse(line);
      if (!requirement || formats::evaluate_marker(requirement->marker, markers) != true ||
          environment.package(requirement->name) != nullptr) {
        continue;
      }
      if (!trace) {
        trace = trace_imports(site, package.modules, {});
      }
      const std::string module = replace_all(requirement->name, "-", "_");
      if (trace->required.contains(module) && !site.module_folders.contains(module) &&
          !site.module_files.contains(module)) {
        package.missing_imports.push_back(requirement->name);
      }
    }
  }
}

// PyPI's wheels leave the +cu128 out of their metadata, but not out of their version.py.
void read_build_tags(snapshot::Environment& environment, const SiteContents& site,
                     const catalog::Catalog& catalog) {
  for (snapshot::Package& package : environment.packages) {
    const bool needs_tag = catalog.about(package.name).needs_torch_cuda_major;
    if (const auto path = needs_tag ? site.source_of(package.name + ".version") : std::nullopt) {
      const std::string text = os::read_text(*path).value_or("");
      const std::string version =
          formats::assigned_string(formats::PythonSource(text), "__version__").value_or("");
      package.build_tag = split_once(version, "+").second;
    }
  }
}

}  // namespace

snapshot::Environment probe_environment(snapshot::Python python, const Strings& projects,
                                        const os::MachineFiles& files, const catalog::Catalog& catalog) {
  const SiteContents site = read_site(python, catalog.libraries);
  snapshot::Environment environment{std::move(python), site.packages, site.broken_metadata, site.unread,
                                    describe_torch(site)};
  environment.sort_packages();
  environment.shared_files = site.shared_files;
  for (const SiteFile& file : site.libraries) {
    if (!contains(file.module, ".") && !file.absent) {
      add_once(environment.top_level_extensions, file.module);
    }
  }
  find_missing_imports(environment, site);
  read_build_tags(environment, site, catalog);
  read_indexes(environment);
  // The two parts fill different members. Each has serial phases, so running them together keeps the cores
  // busy.
  const bool has_torch = environment.torch.has_value();
  parallel_for(2, [&](std::size_t part) {
    if (part == 0) {
      simulate_loading(environment, site, LibrarySearch(files, environment.python.platform),
                       catalog.libraries);
      return;
    }
    environment.numpy1_modules = find_numpy1_modules(environment, site, catalog.libraries);
    if (has_torch) {
      scan_torch_calls(environment, site, projects, catalog.python_api);
    }
  });
  return environment;
}

}  // namespace gpuready::probe
