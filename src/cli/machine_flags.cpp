#include "cli/machine_flags.h"

#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {

Result<snapshot::Snapshot> load_snapshot(const std::string& path) {
  return os::read_input(path).and_then(snapshot::read_snapshot).map_error([&](const Error& error) {
    return Error{fmt::format("{}: {}", path == "-" ? "standard input" : path, error.message)};
  });
}

std::vector<Flag> MachineFlags::environment_flags() {
  return {{"paths", "PATH", "Your own Python files or folders, to be checked against the installed torch",
           &m_projects},
          {"--python", "PATH",
           "The environment: its folder or its python (default: the active one, else the project's .venv, "
           "else python3)",
           &m_python},
          {"--dir", "DIR", "The project's folder, which may be another user's (default: the nearest project)",
           &m_folder},
          {"--no-cache", "", "Read the environment afresh, and keep nothing", &m_no_cache}};
}

std::vector<Flag> MachineFlags::probe_flags() {
  return in_group(
      "Rarely needed",
      {{"--root", "DIR",
        "Read a copy of a machine's files (/sys, /proc, /etc) under DIR, and do not ask the driver", &m_root},
       {"--driver-timeout", "SECONDS", "How long the driver may take to answer (default 30)",
        &m_driver_timeout}});
}

std::vector<Flag> MachineFlags::target_flags() {
  return in_group(
      "For another machine (the target), such as a cluster's GPU nodes",
      {{"--gpu", "NAME[:COUNT]", "The target's GPU, such as H100, A100:2 or 'RTX 5090'", &m_target.gpus,
        suggest_gpus},
       {"--driver", "VERSION", "The Driver Version that nvidia-smi shows there, such as 570.86.15",
        &m_target.driver},
       {"--platform", "CPU", "The target's processor: x86_64 or aarch64", &m_target.platform,
        suggest_words("x86_64, aarch64")},
       {"--toolkit", "VERSION", "The CUDA toolkit that `nvcc --version` shows there, such as 12.8",
        &m_target.toolkit, suggest_toolkits},
       {"--glibc", "VERSION", "The C library that `ldd --version` shows there, such as 2.28",
        &m_target.glibc},
       {"--target", "SNAPSHOT", "All of these at once, from a file that `gpuready snapshot` printed there",
        &m_target_snapshot}});
}

Result<probe::ProbeRequest> MachineFlags::machine_request() const {
  probe::ProbeRequest request{
      .python = m_python, .projects = mapped(m_projects, os::absolute_path), .uses_cache = !m_no_cache};
  if (const auto* absent = first(m_projects, os::is_absent)) {
    return fail("{}: there is no such file or folder. A plain argument names your own Python code; {}",
                *absent,
                absent->ends_with(".json") ? "to save a snapshot, use: gpuready snapshot > FILE"
                                           : "an environment goes after --python");
  }
  for (const std::string& path : m_projects) {
    if (const auto usable = os::require_readable(path); !usable) {
      return fail("{}: {}", path, usable.error().message);
    }
  }
  if (m_root) {
    if (const auto usable =
            os::require_current_folder(*m_root).and_then([&] { return os::require_folder(*m_root); });
        !usable) {
      return fail("--root {}: {}", *m_root, usable.error().message);
    }
    request.files = os::MachineFiles(*os::real_path(*m_root));
  }
  if (m_driver_timeout) {
    const auto seconds = parse_integer(*m_driver_timeout);
    if (!seconds || *seconds < 1 || *seconds > 86400) {
      return fail("--driver-timeout {}: expected a whole number of seconds", *m_driver_timeout);
    }
    request.driver_deadline = os::Seconds(*seconds);
  }
  request.asks_driver = !m_root;
  return request;
}

Result<probe::ProbeRequest> MachineFlags::probe_request(Subcommand& command) {
  return machine_request().and_then([&](probe::ProbeRequest request) {
    setup::ProjectSearch search = project_search(command, m_folder);
    if (!request.projects.empty()) {
      const std::string& code = request.projects.front();
      const std::string folder = os::is_folder(code) ? code : parent_of(code);
      // Code that is in no project goes with the current one.
      if (os::exists(join_path(folder, ".venv")) || project::nearest_project(folder)) {
        search.code = code;
      }
    }
    return CheckedProject::find(search, m_python).map([&](CheckedProject project) {
      m_project = std::move(project);
      request.project_environment = m_project.environment();
      return request;
    });
  });
}

Result<snapshot::Target> MachineFlags::target(const snapshot::Snapshot& snapshot,
                                              const catalog::Catalog& catalog,
                                              const std::optional<snapshot::TargetFlags>& saved) const {
  if (saved) {
    return snapshot::apply_flags(snapshot::target_of(snapshot, catalog), *saved, catalog)
        .map_error([&](const Error& error) {
          return Error{
              fmt::format("in the target that is saved in {}, {}", m_project.folder(), error.message)};
        })
        .and_then(
            [&](const snapshot::Target& target) { return snapshot::apply_flags(target, m_target, catalog); });
  }
  if (!m_target_snapshot) {
    return snapshot::apply_flags(snapshot::target_of(snapshot, catalog), m_target, catalog);
  }
  return load_snapshot(*m_target_snapshot).and_then([&](const snapshot::Snapshot& other) {
    snapshot::Target target = snapshot::target_of(other, catalog);
    const auto& toolkit = other.machine.toolchain.toolkit;
    target.toolkit = toolkit && toolkit->has_nvcc ? toolkit->version : std::nullopt;
    target.named = true;
    return snapshot::apply_flags(target, m_target, catalog);
  });
}

}  // namespace gpuready::cli
