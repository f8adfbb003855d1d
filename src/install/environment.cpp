#include "install/environment.h"

#include <set>

#include "formats/packaging/package_metadata.h"
#include "formats/packaging/requirement.h"
#include "os/file_writing.h"
#include "probe/python/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr std::string_view k_owner_file = ".gpuready";
constexpr std::string_view k_unfinished_file = ".gpuready-unfinished";
constexpr std::string_view k_own_packages_file = ".gpuready-packages";

// An installer lists INSTALLER in RECORD only after it has written all the other files.
bool is_completely_installed(const InstalledPackage& package) {
  const std::string record = os::read_text(package.info_folder + "/RECORD").value_or("");
  const std::string site = parent_of(package.info_folder);
  return contains(record, ".dist-info/INSTALLER") && all(lines(record), [&](std::string_view line) {
           const std::string path = formats::parse_record_line(line).path;
           return path.empty() || path.ends_with(".pyc") || !os::is_absent(join_path(site, path));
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
    // The mark is the first file, so that a killed run leaves no folder that looks like the user's.
    auto claimed = os::make_folders(m_folder).and_then(
        [&] { return os::create_empty_file(join_path(m_folder, k_owner_file)); });
    if (!claimed) {
      return claimed;
    }
  }
  return os::create_empty_file(join_path(m_folder, k_unfinished_file));
}

void ProjectEnvironment::end_change() const {
  os::remove_tree(join_path(m_folder, k_unfinished_file));
}

bool ProjectEnvironment::was_interrupted() const {
  return os::exists(join_path(m_folder, k_unfinished_file));
}

Result<void> ProjectEnvironment::record_python_version(const std::string& version) const {
  const std::string path = m_folder + "/pyvenv.cfg";
  return os::read_bytes(path).and_then([&](const std::string& text) {
    std::string updated;
    for (const std::string_view line : lines(text)) {
      const std::string_view key = trim(split_once(line, "=").first);
      const bool is_version = key == "version" || key == "version_info";
      updated += is_version ? fmt::format("{} = {}\n", key, version) : fmt::format("{}\n", line);
    }
    return os::write_file(path, updated);
  });
}

std::vector<InstalledPackage> ProjectEnvironment::packages() const {
  return mapped(
      os::glob_paths(m_folder + "/lib/python3.*/site-packages/*.dist-info"), [](const std::string& info) {
        const auto metadata = os::read_text(info + "/METADATA").and_then([](const std::string& text) {
          return formats::parse_package_metadata(text);
        });
        return InstalledPackage{formats::normalize_name(split_once(file_name(info), "-").first), info,
                                metadata ? metadata->requirements : Strings(), metadata.has_value()};
      });
}

Strings ProjectEnvironment::clear_damaged_packages(const Strings& names) const {
  Strings damaged;
  for (const InstalledPackage& package : packages()) {
    if (!has(names, package.name) || (package.has_metadata && is_completely_installed(package))) {
      continue;
    }
    if (package.has_metadata &&
        contains(os::read_text(package.info_folder + "/RECORD").value_or(""), "/RECORD")) {
      damaged.push_back(package.name);
    } else {
      os::remove_tree(package.info_folder);
    }
  }
  return damaged;
}

std::optional<Strings> ProjectEnvironment::own_packages() const {
  const auto text = os::read_text(join_path(m_folder, k_own_packages_file));
  if (!text) {
    return std::nullopt;
  }
  return mapped(words(*text), [](std::string_view name) { return std::string(name); });
}

Result<void> ProjectEnvironment::record_own_packages(const Strings& names) const {
  const std::set<std::string> sorted(names.begin(), names.end());
  if (const Strings list(sorted.begin(), sorted.end()); own_packages() != list) {
    return os::write_file(join_path(m_folder, k_own_packages_file), join(list, "\n") + "\n");
  }
  return {};
}

Strings ProjectEnvironment::unneeded_among(const Strings& candidates) const {
  std::vector<InstalledPackage> kept;
  std::map<std::string, InstalledPackage> unneeded;
  for (InstalledPackage& package : candidates.empty() ? std::vector<InstalledPackage>() : packages()) {
    if (has(candidates, package.name)) {
      unneeded[package.name] = package;
    } else {
      kept.push_back(std::move(package));
    }
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    for (const std::string& text : Strings(kept[i].requirements)) {
      const auto requirement = formats::Requirement::parse(text);
      if (requirement && unneeded.contains(requirement->name) && !contains(requirement->marker, "extra")) {
        kept.push_back(std::move(unneeded.extract(requirement->name).mapped()));
      }
    }
  }
  return mapped(unneeded, [](const auto& entry) { return entry.first; });
}

bool ProjectEnvironment::holds_users_work(const Strings& own) const {
  const Strings usual{"bin",  "lib",        "lib64", "include",    "share",        "etc",
                      "cuda", "pyvenv.cfg", ".lock", ".gitignore", "CACHEDIR.TAG", ".gpuready*"};
  return !all(os::names_in(m_folder), [&](const std::string& name) { return matches_any(usual, name); }) ||
         !all(packages(), [&](const InstalledPackage& package) { return has(own, package.name); });
}

}  // namespace gpuready::install
