#include "install/environment.h"

#include <set>

#include "formats/package_metadata.h"
#include "formats/requirement.h"
#include "probe/python/interpreter.h"
#include "system/file_writing.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

constexpr std::string_view k_owner_file = ".gpuready";
constexpr std::string_view k_unfinished_file = ".gpuready-unfinished";
constexpr std::string_view k_own_packages_file = ".gpuready-packages";

// An installer lists INSTALLER in RECORD only after it has written all the other files.
bool is_completely_installed(const InstalledPackage& package) {
  const std::string record = read_text(package.info_folder + "/RECORD").value_or("");
  const std::string site = parent_of(package.info_folder);
  return contains(record, ".dist-info/INSTALLER") && all(lines(record), [&](std::string_view line) {
           const std::string path = parse_record_line(line).path;
           return path.empty() || path.ends_with(".pyc") || !is_absent(join_path(site, path));
         });
}

}  // namespace

ProjectEnvironment::Owner ProjectEnvironment::owner() const {
  if (exists(join_path(m_folder, k_owner_file))) {
    return Owner::gpuready;
  }
  const auto entries = list_folder(m_folder);
  return is_absent(m_folder) || (entries && entries->empty()) ? Owner::nobody : Owner::user;
}

std::optional<Python> ProjectEnvironment::python() const {
  const bool is_virtual = parse_settings(read_text(m_folder + "/pyvenv.cfg").value_or("")).contains("home");
  const bool is_conda = !link_target(m_folder) && is_folder(m_folder + "/conda-meta");
  if (!is_virtual && !is_conda) {
    return std::nullopt;
  }
  auto python = describe_python(interpreter());
  if (!python || python->problem || real_path(python->prefix) != real_path(m_folder)) {
    return std::nullopt;
  }
  return std::move(*python);
}

std::optional<std::string> ProjectEnvironment::series() const {
  const Strings sites = glob_paths(m_folder + "/lib/python3.*/site-packages");
  if (sites.empty()) {
    return std::nullopt;
  }
  return replace_all(cut(file_name(parent_of(sites.back())), "python").second, "t", "");
}

Result<void> ProjectEnvironment::begin_change() const {
  if (owner() == Owner::nobody) {
    // The mark is the first file, so that a killed run leaves no folder that looks like the user's.
    auto claimed =
        make_folders(m_folder).and_then([&] { return create_empty_file(join_path(m_folder, k_owner_file)); });
    if (!claimed) {
      return claimed;
    }
  }
  return create_empty_file(join_path(m_folder, k_unfinished_file));
}

void ProjectEnvironment::end_change() const {
  remove_tree(join_path(m_folder, k_unfinished_file));
}

bool ProjectEnvironment::was_interrupted() const {
  return exists(join_path(m_folder, k_unfinished_file));
}

Result<void> ProjectEnvironment::record_python_version(const std::string& version) const {
  const std::string path = m_folder + "/pyvenv.cfg";
  return read_bytes(path).and_then([&](const std::string& text) {
    std::string updated;
    for (const std::string_view line : lines(text)) {
      const std::string_view key = trim(cut(line, "=").first);
      const bool is_version = key == "version" || key == "version_info";
      updated += is_version ? compose("{} = {}\n", key, version) : compose("{}\n", line);
    }
    return write_file(path, updated);
  });
}

std::vector<InstalledPackage> ProjectEnvironment::packages() const {
  return mapped(
      glob_paths(m_folder + "/lib/python3.*/site-packages/*.dist-info"), [](const std::string& info) {
        const auto metadata = read_text(info + "/METADATA").and_then([](const std::string& text) {
          return parse_package_metadata(text);
        });
        return InstalledPackage{normalize_name(cut(file_name(info), "-").first), info,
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
        contains(read_text(package.info_folder + "/RECORD").value_or(""), "/RECORD")) {
      damaged.push_back(package.name);
    } else {
      remove_tree(package.info_folder);
    }
  }
  return damaged;
}

std::optional<Strings> ProjectEnvironment::own_packages() const {
  const auto text = read_text(join_path(m_folder, k_own_packages_file));
  if (!text) {
    return std::nullopt;
  }
  return mapped(words(*text), [](std::string_view name) { return std::string(name); });
}

Result<void> ProjectEnvironment::record_own_packages(const Strings& names) const {
  const std::set<std::string> sorted(names.begin(), names.end());
  if (const Strings list(sorted.begin(), sorted.end()); own_packages() != list) {
    return write_file(join_path(m_folder, k_own_packages_file), join(list, "\n") + "\n");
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
      const auto requirement = Requirement::parse(text);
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
  return !all(names_in(m_folder), [&](const std::string& name) { return matches_any(usual, name); }) ||
         !all(packages(), [&](const InstalledPackage& package) { return has(own, package.name); });
}

}  // namespace gpuready
