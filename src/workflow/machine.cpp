#include "workflow/machine.h"

#include "os/machine_files.h"
#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::workflow {
namespace {

Result<void> require_code_path(const std::string& path) {
  if (os::is_absent(path) && path.ends_with(".json")) {
    return fail(
        "{path}: there is no such file or folder. A plain argument names your own Python code; to save a "
        "snapshot, use: gpuready snapshot > FILE",
        path);
  }
  if (os::is_absent(path)) {
    return fail(
        "{path}: there is no such file or folder. A plain argument names your own Python code or job script; "
        "an "
        "environment goes after --python",
        path);
  }
  if (const auto readable = os::require_readable(path); !readable) {
    return fail("{path}: {reason}", path, readable.error().message);
  }
  return {};
}

}  // namespace

Result<probe::ProbeRequest> make_probe_request(const MachineOptions& options) {
  for (const std::string& path : options.code_paths) {
    if (const auto usable = require_code_path(path); !usable) {
      return fail(usable.error());
    }
  }
  probe::ProbeRequest request{.python = options.python,
                              .projects = mapped(options.code_paths, os::absolute_path),
                              .uses_cache = !options.no_cache,
                              .asks_driver = !options.root};
  if (const auto& root = options.root) {
    const auto usable = os::require_current_folder(*root).and_then([&] { return os::require_folder(*root); });
    if (!usable) {
      return fail("--root {path}: {reason}", *root, usable.error().message);
    }
    request.files = os::MachineFiles(*os::real_path(*root));
  }
  if (options.driver_timeout_seconds) {
    request.driver_deadline = os::Seconds(*options.driver_timeout_seconds);
  }
  return request;
}

Result<ProjectProbe> make_project_probe(const MachineOptions& options) {
  return make_probe_request(options).and_then([&](probe::ProbeRequest request) {
    setup::ProjectSearch search = options.search;
    if (!options.code_paths.empty()) {
      const std::string code = os::absolute_path(options.code_paths.front());
      const std::string folder = os::is_folder(code) ? code : parent_of(code);
      // For code that is in no project, the search starts in the current folder.
      if (os::exists(join_path(folder, ".venv")) || project::nearest_project(folder)) {
        search.code = code;
      }
    }
    return CheckedProject::find(search, options.python).map([&](const CheckedProject& project) {
      request.project_environment = project.environment();
      return ProjectProbe{request, project};
    });
  });
}

Result<snapshot::Snapshot> take_project_snapshot(const MachineOptions& options,
                                                 const catalog::Catalog& catalog) {
  return make_project_probe(options).and_then(
      [&](const ProjectProbe& found) { return probe::take_snapshot(found.request, catalog); });
}

Result<snapshot::Target> choose_target(const MachineOptions& options, const snapshot::Snapshot& snapshot,
                                       const catalog::Catalog& catalog) {
  if (!options.target_snapshot) {
    return snapshot::apply_flags(snapshot::target_of(snapshot, catalog), options.target, catalog);
  }
  return load_snapshot(*options.target_snapshot).and_then([&](const snapshot::Snapshot& other) {
    snapshot::Target target = snapshot::target_of(other, catalog);
    const auto& toolkit = other.machine.toolchain.toolkit;
    target.toolkit = toolkit && toolkit->has_nvcc ? toolkit->version : std::nullopt;
    target.named = true;
    return snapshot::apply_flags(target, options.target, catalog);
  });
}

Result<snapshot::Target> choose_project_target(const MachineOptions& options,
                                               const snapshot::Snapshot& snapshot,
                                               const CheckedProject& project,
                                               const catalog::Catalog& catalog) {
  const auto saved = options.names_gpus() ? std::nullopt : project.saved_target(snapshot, catalog);
  if (!saved) {
    return choose_target(options, snapshot, catalog);
  }
  const auto target = snapshot::apply_flags(snapshot::target_of(snapshot, catalog), *saved, catalog);
  if (!target) {
    return fail("in the target that is saved in {folder}: {reason}", project.folder(),
                target.error().message);
  }
  return snapshot::apply_flags(*target, options.target, catalog);
}

Result<snapshot::Snapshot> load_snapshot(const std::string& path) {
  return os::read_input(path).and_then(snapshot::read_snapshot).map_error([&](const Error& error) {
    return Error{tr("{path}: {reason}", input_name(path), error.message)};
  });
}

std::string input_name(const std::string& path) {
  return path == "-" ? tr("standard input") : path;
}

}  // namespace gpuready::workflow
