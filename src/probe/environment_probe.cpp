#include "probe/environment_probe.h"

#include "formats/packaging/requirement.h"
#include "formats/python/imports.h"
#include "probe/calls/call_scan.h"
#include "probe/loader/library_trials.h"
#include "probe/loader/torch_startup.h"
#include "probe/python/import_graph.h"
#include "probe/python/numpy_builds.h"
#include "probe/python/package_origins.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

void find_missing_imports(snapshot::Environment& environment, const SiteContents& site) {
  const formats::MarkerValues markers =
      formats::marker_values(environment.python.version, environment.python.platform);
  for (snapshot::Package& package : environment.packages) {
    std::optional<ImportReach> reach;
    for (const std::string& line : package.requirements) {
      const auto requirement =
          contains(line, "extra ==") ? fail("not always required") : formats::Requirement::parse(line);
      if (!requirement || formats::evaluate_marker(requirement->marker, markers) != true ||
          environment.package(requirement->name) != nullptr) {
        continue;
      }
      if (!reach) {
        reach = trace_imports(site, package.modules, {});
      }
      const std::string module = replace_all(requirement->name, "-", "_");
      if (reach->required.contains(module) && !site.module_folders.contains(module) &&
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
    if (const auto path = catalog.about(package.name).needs_torch_cuda_major
                              ? site.source_of(package.name + ".version")
                              : std::nullopt) {
      const std::string text = os::read_text(*path).value_or("");
      package.build_tag =
          split_once(formats::assigned_string(formats::PythonSource(text), "__version__").value_or(""), "+")
              .second;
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
  // These fill different members, and each has stretches that only one thread can do.
  const bool has_torch = environment.torch.has_value();
  parallel_for(2, [&](std::size_t part) {
    if (part == 0) {
      try_libraries(environment, site, LibrarySearch(files, environment.python.platform), catalog.libraries);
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
