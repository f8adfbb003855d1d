#include "install/hashes.h"

#include "formats/packaging/wheel_name.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::vector<project::LockedFile> files_for_target(const project::LockedPackage& package,
                                                  const std::string& series, const snapshot::Target& target) {
  auto files = filtered(package.wheels, [&](const project::LockedFile& file) {
    const auto wheel = formats::WheelName::parse(file.url);
    return !wheel ||
           (wheel->runs_on_python(series) && wheel->runs_on_platform(target.platform, target.glibc));
  });
  if (files.empty() && package.source_archive) {
    files.push_back(*package.source_archive);
  }
  return files;
}

}  // namespace

HashCheck check_hashes(const project::Project& project, const std::vector<project::LockedPackage>& packages,
                       const std::string& python_series, const snapshot::Target& target, bool is_lock_file) {
  project::Declarations declared = project.all();
  append(declared.dependencies, declared.constraints);
  std::multimap<std::string, const project::Dependency*> hashed;
  const formats::MarkerValues markers = formats::marker_values(python_series + ".0", target.platform);
  for (const project::Dependency& line : declared.dependencies) {
    if (!line.hashes.empty() && formats::evaluate_marker(line.marker, markers) != false) {
      hashed.emplace(line.name, &line);
    }
  }
  HashCheck result;
  for (const project::LockedPackage& package : packages) {
    const std::vector<project::LockedFile> files = files_for_target(package, python_series, target);
    if (project.requires_hashes && !is_lock_file && !hashed.contains(package.name) && !files.empty()) {
      result.problems.push_back(tr("{package} {version} has no --hash, and --require-hashes is set",
                                   package.name, package.version));
    }
    for (auto [entry, end] = hashed.equal_range(package.name); entry != end; ++entry) {
      const project::Dependency& line = *entry->second;
      // A lock for many platforms may hold other versions too.
      if (is_lock_file && !line.accepts(package.version)) {
        continue;
      }
      const auto allowed = filtered(files, [&](const project::LockedFile& file) {
        return has(line.hashes, "sha256:" + file.sha256) || (is_lock_file && file.sha256.empty());
      });
      if (files.empty() && !is_lock_file) {
        result.problems.push_back(tr("{requirement} ({origin}) allows no hash of a folder or a repository",
                                     line.unconditional(), line.origin));
      } else if (allowed.empty() && !files.empty()) {
        result.problems.push_back(
            tr("{requirement} ({origin}) allows no hash of {file}, which has sha256:{hash}",
               line.unconditional(), line.origin, file_name(files.front().url), files.front().sha256));
      } else if (allowed.size() < files.size() && is_lock_file) {
        result.problems.push_back(
            tr("the lock has a file of {package} whose hash is not allowed", package.name));
      } else if (allowed.size() < files.size()) {
        result.chosen_files[package.name] = allowed.front().url;
      }
    }
  }
  return result;
}

}  // namespace gpuready::install
