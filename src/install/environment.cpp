#include "install/environment.h"

#include <set>

#include "formats/packaging/package_metadata.h"
#include "formats/packaging/requirement.h"
#include "os/file_writing.h"
#include "os/process.h"
#include "probe/python/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr std::string_view k_owner_file = ".gpuready";
constexpr std::string_view k_unfinished_file = ".gpuready-unfinished";
constexpr std::string_view k_managed_packages_file = ".gpuready-packages";

// From each installed package's name to its .dist-info folder. A killed upgrade can leave two for one name.
std::multimap<std::string, std::string> dist_info_folders(const std::string& environment) {
  std::multimap<std::string, std::string> folders;
  for (const std::string& path : os::glob_paths(environment + "/lib/python3.*/site-packages/*.dist-info")) {
    folders.emplace(formats::normalize_name(split_once(file_name(path), "-").first), path);
  }
  return folders;
}

Result<formats::PackageMetadata> metadata_in(const std::string& dist_info) {
  return os::read_text(dist_info + "/METADATA").and_then(formats::parse_package_metadata);
}

// An installer lists INSTALLER in RECORD only after it has written all the other files.
bool is_completely_installed(std::string_view record, const std::string& site_packages) {
  return contains(record, ".dist-info/INSTALLER") && all(lines(record), [&](std::string_view line) {
           const std::string path = formats::parse_record_line(line).path;
           return path.empty() || path.ends_with(".pyc") || !os::is_absent(join_path(site_packages, path));
         });
}

}  // namespace

ProjectEnvironment::Owner ProjectEnvironment::owner() const {
  if (os::exists(join_path(m_folder, k_owner_file))) {
    return Owner::gpuready;
  }
  const auto entries = os::list_folder(m_folder);
  return os::is_absent(m_folder) || (entries && entries->empty()) ? Owner::nobody : Owner::user;
}

std::optional<snapshot::Python> ProjectEnvironment::python() const {
  const bool is_virtual =
      formats::parse_settings(os::read_text(m_folder + "/pyvenv.cfg").value_or("")).contains("home");
  const bool is_conda = !os::link_target(m_folder) && os::is_folder(m_folder + "/conda-meta");
  if (!is_virtual && !is_conda) {
    return std::nullopt;
  }
  auto python = probe::describe_python(interpreter());
  if (!python || python->problem || os::real_path(python->prefix) != os::real_path(m_folder)) {
    return std::nullopt;
  }
  return std::move(*python);
}

std::optional<std::string> ProjectEnvironment::series() const {
  const Strings sites = os::glob_paths(m_folder + "/lib/python3.*/site-packages");
  if (sites.empty()) {
    return std::nullopt;
  }
  return replace_all(split_once(file_name(parent_of(sites.back())), "python").second, "t", "");
}

Result<void> ProjectEnvironment::begin_change() const {
  if (owner() == Owner::nobody) {
    // Write the owner file first, so that a killed run cannot leave a folder that looks like the user's.
    TRY(os::make_folders(m_folder));
    TRY(os::create_empty_file(join_path(m_folder, k_owner_file)));
  }
  return os::create_empty_file(join_path(m_folder, k_unfinished_file));
}

void ProjectEnvironment::end_change() const {
  os::remove_tree(join_path(m_folder, k_unfinished_file));
}

bool ProjectEnvironment::was_interrupted() const {
  return os::exists(join_path(m_folder, k_unfinished_file));
}

bool ProjectEnvironment::refresh_python_version() const {
  // untranslated: Python code
  const std::string code = "import platform; print(platform.python_version())";
  const auto version = os::run_command({{interpreter(), "-I", "-S", "-c", code}});
  const auto text = os::read_bytes(m_folder + "/pyvenv.cfg");
  if (!version || !version->succeeded() || !text) {
    return false;
  }
  std::string updated;
  for (const std::string_view line : lines(*text)) {
    const std::string_view key = trim(split_once(line, "=").first);
    const bool is_version = key == "version" || key == "version_info";
    updated += is_version ? fmt::format("{} = {}\n", key, trim(version->output)) : fmt::format("{}\n", line);
  }
  return os::write_file(m_folder + "/pyvenv.cfg", updated).has_value();
}

Strings ProjectEnvironment::package_names() const {
  return mapped(dist_info_folders(m_folder), [](const auto& entry) { return entry.first; });
}

Strings ProjectEnvironment::prepare_reinstall(const Strings& names) const {
  Strings damaged;
  for (const auto& [name, dist_info] : dist_info_folders(m_folder)) {
    if (!has(names, name)) {
      continue;
    }
    const std::string record = os::read_text(dist_info + "/RECORD").value_or("");
    const bool has_metadata = metadata_in(dist_info).has_value();
    if (has_metadata && is_completely_installed(record, parent_of(dist_info))) {
      continue;
    }
    if (has_metadata && contains(record, "/RECORD")) {
      damaged.push_back(name);
    } else {
      os::remove_tree(dist_info);
    }
  }
  return damaged;
}

std::optional<Strings> ProjectEnvironment::managed_packages() const {
  const auto text = os::read_text(join_path(m_folder, k_managed_packages_file));
  if (!text) {
    return std::nullopt;
  }
  return mapped(words(*text), [](std::string_view name) { return std::string(name); });
}

Result<void> ProjectEnvironment::record_managed_packages(const Strings& names) const {
  const std::set<std::string> sorted(names.begin(), names.end());
  if (const Strings list(sorted.begin(), sorted.end()); managed_packages() != list) {
    return os::write_file(join_path(m_folder, k_managed_packages_file), join(list, "\n") + "\n");
  }
  return {};
}

Strings ProjectEnvironment::unneeded_among(const Strings& candidates) const {
  std::map<std::string, std::string> unneeded;
  Strings unvisited;  // the .dist-info folders of packages that stay
  for (const auto& [name, dist_info] : dist_info_folders(m_folder)) {
    if (has(candidates, name)) {
      unneeded[name] = dist_info;
    } else {
      unvisited.push_back(dist_info);
    }
  }
  while (!unneeded.empty() && !unvisited.empty()) {
    const auto metadata = metadata_in(unvisited.back()).value_or(formats::PackageMetadata());
    unvisited.pop_back();
    for (const std::string& text : metadata.requirements) {
      const auto requirement = formats::Requirement::parse(text);
      if (requirement && unneeded.contains(requirement->name) && !contains(requirement->marker, "extra")) {
        unvisited.push_back(unneeded.extract(requirement->name).mapped());
      }
    }
  }
  return mapped(unneeded, [](const auto& entry) { return entry.first; });
}

bool ProjectEnvironment::has_user_content() const {
  const Strings usual{"bin",  "lib",        "lib64", "include",    "share",        "etc",
                      "cuda", "pyvenv.cfg", ".lock", ".gitignore", "CACHEDIR.TAG", ".gpuready*"};
  const Strings managed = managed_packages().value_or(Strings());
  return !all(os::names_in(m_folder), [&](const std::string& name) { return matches_any(usual, name); }) ||
         !all(package_names(), [&](const std::string& name) { return has(managed, name); });
}

}  // namespace gpuready::install
