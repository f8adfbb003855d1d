#include <malloc.h>

#include "formats/python/imports.h"
#include "probe/environment_probes.h"
#include "probe/loader/torch_startup.h"
#include "probe/python/package_origins.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// For packages that, like bitsandbytes, have one library for each CUDA version.
void find_cuda_builds(snapshot::Environment& environment, const SiteContents& site,
                      const catalog::Catalog& catalog) {
  const auto version_from = [](std::string_view digits) {
    return fmt::format("{}.{}", digits.substr(0, digits.size() - 1), digits.back());
  };
  for (snapshot::Package& package : environment.packages) {
    const catalog::PackageKnowledge known = catalog.about(package.name);
    if (!known.cuda_library) {
      continue;
    }
    package.cuda_builds.emplace();
    for (const SiteFile& file : site.libraries) {
      std::string_view name = file_name(file.path);
      if (file.package == package.name && consume_prefix(name, *known.cuda_library) &&
          !leading_digits(name).empty()) {
        add_once(*package.cuda_builds, version_from(leading_digits(name)));
      }
    }
    if (const auto digits = os::variable(known.cuda_variable); digits && all(*digits, is_digit)) {
      package.chosen_cuda = version_from(*digits);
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
  environment.has_unfinished_repair = os::exists(join_path(environment.python.prefix, k_unfinished_repair));
  for (const SiteFile& file : site.libraries) {
    if (!contains(file.module, ".") && !file.absent) {
      add_once(environment.top_level_extensions, file.module);
    }
  }
  find_cuda_builds(environment, site, catalog);
  read_build_tags(environment, site, catalog);
  read_indexes(environment);
  // The two parts fill different members. Each has serial phases, so running them together keeps the cores
  // busy.
  parallel_for(2, [&](std::size_t part) {
    if (part == 0) {
      analyze_sources(environment, site, projects, catalog);
      return;
    }
    simulate_loading(environment, site, LibrarySearch(files, environment.python.platform), catalog.libraries);
    environment.numpy1_modules = find_numpy1_modules(environment, site, catalog.libraries);
    // The other part goes on, in other threads, which cannot reuse what these have freed.
    malloc_trim(0);
  });
  return environment;
}

}  // namespace gpuready::probe
