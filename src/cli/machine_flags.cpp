#include "cli/machine_flags.h"

#include "cli/flag_values.h"

namespace gpuready::cli {

std::vector<Flag> MachineFlags::environment_flags() {
  return {{"paths", "PATH",
           tr("Your own Python files or folders; for check, also job scripts and DeepSpeed or accelerate "
              "configs"),
           &m_options.code_paths},
          {"--python", "PATH",
           tr("The environment: its folder or its python (default: the active one, else the project's .venv, "
              "else python3)"),
           &m_options.python},
          {"--dir", "DIR",
           tr("The project's folder, which may be another user's (default: the nearest project)"), &m_folder},
          {"--no-cache", "", tr("Read the environment afresh, and keep nothing"), &m_options.no_cache}};
}

std::vector<Flag> MachineFlags::probe_flags() {
  return in_group(
      tr("Rarely needed"),
      {{"--root", "DIR",
        tr("Read a copy of a machine's files (/sys, /proc, /etc) under DIR, and do not ask the driver"),
        &m_options.root},
       {"--driver-timeout", "SECONDS", tr("How long the driver may take to answer (default 30)"),
        &m_driver_timeout}});
}

std::vector<Flag> MachineFlags::target_flags() {
  snapshot::TargetFlags& target = m_options.target;
  return in_group(
      tr("For another machine (the target), such as a cluster's GPU nodes"),
      {{"--gpu", "NAME[:COUNT]", tr("The target's GPU, such as H100, A100:2 or 'RTX 5090'"), &target.gpus,
        suggest_gpus},
       {"--driver", "VERSION", tr("The Driver Version that nvidia-smi shows there, such as 570.86.15"),
        &target.driver},
       {"--platform", "CPU", tr("The target's processor: x86_64 or aarch64"), &target.platform,
        suggest_words("x86_64,aarch64")},
       {"--toolkit", "VERSION", tr("The CUDA toolkit that `nvcc --version` shows there, such as 12.8"),
        &target.toolkit, suggest_toolkits},
       {"--glibc", "VERSION", tr("The C library that `ldd --version` shows there, such as 2.28"),
        &target.glibc},
       {"--target", "SNAPSHOT",
        tr("All of these at once, from a file that `gpuready snapshot` printed there"),
        &m_options.target_snapshot}});
}

Result<workflow::MachineOptions> MachineFlags::parse() const {
  FlagValues values;
  workflow::MachineOptions options = m_options;
  options.driver_timeout_seconds = values.whole("--driver-timeout", m_driver_timeout, 86400);
  return values.result().map([&] { return options; });
}

Result<workflow::MachineOptions> MachineFlags::options(Subcommand& command) const {
  return parse().map([&](workflow::MachineOptions options) {
    options.search = project_search(command, m_folder);
    return options;
  });
}

Result<probe::ProbeRequest> MachineFlags::probe_request(Subcommand& command) const {
  return options(command).and_then(workflow::make_project_probe).map([](const auto& found) {
    return found.request;
  });
}

}  // namespace gpuready::cli
