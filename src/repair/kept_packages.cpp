#include "repair/kept_packages.h"

#include "checks/package_remedies.h"
#include "os/files.h"
#include "repair/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// Empty if it cannot be read.
std::string metadata_text(const std::string& folder, const std::string& name) {
  const std::string record = metadata_folder_in(folder, name);
  return os::read_text(record + (record.ends_with(".egg-info") ? "/PKG-INFO" : "/METADATA")).value_or("");
}

std::set<std::string_view> identifying_headers(std::string_view metadata) {
  std::set<std::string_view> headers;
  for (const std::string_view line : lines(split_once(metadata, "\n\n").first)) {
    // untranslated: names of headers
    if (matches_any({"Summary: *", "Author: *", "Author-email: *", "Home-page: *"}, line) &&
        !line.ends_with("UNKNOWN")) {
      headers.insert(trim(line));
    }
  }
  return headers;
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
  const auto is_link = [&](const std::string& module) {
    return os::link_target(join_path(package.folder, module)).has_value();
  };
  if (any(package.modules, is_link)) {
    return tr("{package} is a link to another folder, so it stays as it is", package.name);
  }
  const report::PackageOrigin origin = checks::origin_of(m_environment, m_catalog, package);
  const bool is_public = origin.kind == report::OriginKind::index &&
                         (uses_only_public_indexes() || package.index || !origin.place.empty() ||
                          matches_any(m_catalog.public_packages, package.name));
  if (package.marked_private || !(is_known_extension || is_public || is_on_index(package))) {
    return tr("{package} is private, or not the index's package of that name, so it stays as it is",
              package.name);
  }
  return std::nullopt;
}

// Otherwise a name may lead to another place than the one that a package came from.
bool KeptPackages::uses_only_public_indexes() const {
  const std::string& used = m_inputs.indexes.default_url;
  return all(Strings{used, m_environment.pip_indexes.default_url.value_or(used),
                     m_environment.uv_indexes.default_url.value_or(used)},
             [&](const std::string& url) { return matches_any(m_catalog.public_indexes, lower(url)); });
}

// Whether the index has the very release that is installed.
bool KeptPackages::is_on_index(const snapshot::Package& package) {
  const Release* release = m_releases.find(package.name, package.version);
  if (release == nullptr || (!release->wheel && !release->source) || package.is_managed()) {
    return release != nullptr && package.is_managed();
  }
  Change same{.name = package.name, .to = package.version};
  same.wheel_bytes = m_releases.size_of(release->wheel ? *release->wheel : *release->source);
  if (same.wheel_bytes > k_largest_early_download) {
    return true;
  }
  const std::string installed = metadata_text(package.folder, package.name);
  const auto folder = release->wheel ? m_wheels.folder_for(same) : std::nullopt;
  if (folder && !installed.empty() && installed == metadata_text(*folder, package.name)) {
    return true;
  }
  // It may have been built here, by tools that write the other headers in their own way.
  const std::string of_source = release->source ? m_releases.metadata_in(*release->source) : "";
  return !of_source.empty() && identifying_headers(of_source) == identifying_headers(installed);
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
