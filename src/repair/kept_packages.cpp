#include "repair/kept_packages.h"

#include "checks/package_remedies.h"
#include "os/files.h"
#include "probe/python/distributions.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// Empty if it cannot be read.
std::string metadata_text(const std::string& folder, const std::string& name) {
  for (const std::string& entry : filtered(os::names_in(folder), probe::is_metadata_folder)) {
    if (formats::normalize_name(split_once(entry, "-").first) == name) {
      return os::read_text(join_path(folder, entry) + "/METADATA").value_or("");
    }
  }
  return "";
}

}  // namespace

std::optional<std::string> KeptPackages::why_kept(const std::string& name) {
  const snapshot::Package* package = m_environment.package(name);
  if (package != nullptr && !m_reasons.contains(name)) {
    m_reasons[name] = judge(*package);
  }
  return mapped_or(m_reasons, name);
}

std::optional<std::string> KeptPackages::judge(const snapshot::Package& package) {
  // The data knows where the ready-made builds and the source of these are.
  const bool is_known_extension = m_inputs.stacks.extension.contains(package.name);
  if (package.editable) {
    return tr("{package} is an editable install, so it stays as it is", package.name);
  }
  if (package.location && !(is_known_extension && package.location->ends_with(".whl"))) {
    return tr("{package} came from a folder, a repository or a file, so it stays as it is", package.name);
  }
  const project::Declarations declared = m_inputs.project.all();
  if (any(mapped_or(declared.sources, package.name), [](const auto& source) { return !source.index; }) ||
      any(declared.dependencies,
          [&](const auto& line) { return line.name == package.name && !line.url.empty(); })) {
    return tr("the project names the file or repository of {package}, so it stays as it is", package.name);
  }
  if (m_conda.names().contains(package.name)) {
    return m_conda.has_program() ? std::nullopt
                                 : std::optional(tr("conda installed {package}, and there is no conda, mamba "
                                                    "or micromamba to change it",
                                                    package.name));
  }
  // A site's own index may be a mirror of PyPI, and so need not be where the package came from.
  const bool is_default_public = matches_any(m_catalog.public_indexes, lower(m_inputs.indexes.default_url));
  const report::PackageOrigin origin = checks::origin_of(m_environment, m_catalog, package);
  const bool is_public = origin.kind == report::OriginKind::index &&
                         (is_default_public || package.index || !origin.place.empty() ||
                          matches_any(m_catalog.public_packages, package.name));
  if (package.marked_private || !(is_known_extension || is_public || is_on_index(package))) {
    return tr("{package} is private, or not the index's package of that name, so it stays as it is",
              package.name);
  }
  return std::nullopt;
}

// Whether the index has the very release that is installed.
bool KeptPackages::is_on_index(const snapshot::Package& package) {
  const Release* release = m_releases.find(package.name, package.version);
  if (release == nullptr || !release->wheel || package.is_managed()) {
    return release != nullptr;
  }
  Change same{.name = package.name, .to = package.version};
  same.wheel_bytes = m_releases.size_of(*release->wheel);
  const auto folder = m_wheels.folder_for(same);
  const std::string installed = metadata_text(package.folder, package.name);
  return !folder || installed.empty() || installed == metadata_text(*folder, package.name);
}

std::string KeptPackages::index_of(const std::string& name) const {
  const project::Declarations declared = m_inputs.project.all();
  const auto markers = formats::marker_values(m_inputs.python.version, m_inputs.python.platform);
  for (const project::SourceEntry& source : mapped_or(declared.sources, name)) {
    const project::IndexEntry* index = find_by_name(declared.indexes, source.index.value_or(""));
    if (source.index && index != nullptr &&
        formats::evaluate_marker(source.marker.value_or(""), markers) != false) {
      return index->url;
    }
  }
  const snapshot::Package* package = m_environment.package(name);
  if (package == nullptr) {
    return "";
  }
  const report::PackageOrigin origin = checks::origin_of(m_environment, m_catalog, *package);
  const bool is_usual = origin.kind != report::OriginKind::index ||
                        origin.place == m_inputs.indexes.default_url ||
                        matches_any(m_catalog.public_indexes, lower(origin.place));
  return is_usual ? "" : origin.place;
}

}  // namespace gpuready::repair
