#include "setup/build_host.h"

#include <thread>

#include "catalog/cause_ids.h"
#include "checks/toolchain.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "probe/machine/probes.h"
#include "probe/python/interpreter.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool can_build_extensions(const snapshot::Compiler& compiler) {
  return compiler.family != snapshot::CompilerFamily::nvhpc &&
         compiler.family != snapshot::CompilerFamily::intel;
}

// One toolkit of each version, the preferred one first.
std::vector<plan::ToolkitChoice> find_toolkits(const SetupInputs& inputs, const plan::ShellSettings& saved,
                                               const os::MachineFiles& files) {
  const std::optional<std::string>& named_version = inputs.request.target.toolkit;
  const std::optional<snapshot::Toolkit>& active = inputs.toolchain.toolkit;
  Strings homes;
  if (saved.set.contains("CUDA_HOME")) {
    homes.push_back(saved.set.at("CUDA_HOME"));
  }
  if (active) {
    homes.insert(active->found_by.starts_with("CUDA_") ? homes.begin() : homes.end(), active->home);
  }
  append(homes, files.glob("/usr/local/cuda-*.*"));
  std::vector<plan::ToolkitChoice> toolkits;
  for (const std::string& home : homes) {
    if (is_under(home, inputs.project.folder + "/.venv") ||
        any(toolkits, [&](const auto& other) { return files.resolve(other.home) == files.resolve(home); })) {
      continue;
    }
    const snapshot::Toolkit toolkit =
        active && active->home == home ? *active : probe::probe_toolkit(files, home);
    if (toolkit.has_nvcc && toolkit.version && (!named_version || toolkit.version == named_version) &&
        !any(toolkits, [&](const auto& other) { return other.version == toolkit.version; })) {
      toolkits.push_back({plan::ToolkitKind::installed, *toolkit.version, home});
    }
  }
  return toolkits;
}

std::vector<plan::HostCompiler> find_compilers(const snapshot::Toolchain& tools,
                                               const plan::ShellSettings& saved,
                                               const os::MachineFiles& files) {
  std::vector<plan::HostCompiler> compilers;
  const auto gcc_major = [](const snapshot::Compiler& c) {
    return c.family == snapshot::CompilerFamily::gcc ? formats::major_of(c.version.value_or("")) : 0;
  };
  const auto add_if_usable = [&](const std::string& cc, const std::string& cxx) {
    if (const snapshot::Compiler found = probe::probe_compiler(files, cxx);
        found.path && can_build_extensions(found)) {
      compilers.push_back({cc, cxx, gcc_major(found)});
    }
  };
  const bool is_named = os::variable("CXX") || os::variable("CC");
  if (!is_named && saved.set.contains("CC") && saved.set.contains("CXX")) {
    add_if_usable(saved.set.at("CC"), saved.set.at("CXX"));
  }
  if (!can_build_extensions(tools.cxx) || !can_build_extensions(tools.cc)) {
    add_if_usable("gcc", "g++");
  } else if (is_named) {
    compilers.push_back({os::variable("CC").value_or(tools.cc.command),
                         os::variable("CXX").value_or(tools.cxx.command), gcc_major(tools.nvcc_host)});
  } else {
    compilers.push_back({.gcc_major = gcc_major(tools.nvcc_host)});
  }
  constexpr int k_oldest_gcc = 9;
  for (int major = gcc_major(tools.nvcc_host) - 1; major >= k_oldest_gcc; --major) {
    if (files.find_program(fmt::format("g++-{}", major))) {
      compilers.push_back({fmt::format("gcc-{}", major), fmt::format("g++-{}", major), major});
    }
  }
  return compilers;
}

// Google Cloud's images set NCCL_NET to a plugin even on machines without an RDMA card. Only Socket works
// there.
bool needs_socket_network(const snapshot::Snapshot& machine, const catalog::Catalog& catalog) {
  const report::Report report =
      checks::run_topics({machine, snapshot::target_of(machine, catalog), catalog}, {checks::Topic::nccl});
  return snapshot::driver_is_reachable(machine.machine) && machine.machine.nccl.rdma_devices.empty() &&
         machine.machine.nccl.value("NCCL_NET") && any(report.findings, [](const report::Finding& f) {
           return f.id == cause::nccl_net_plugin && f.severity == report::Severity::error;
         });
}

void check_build_disk(const SetupInputs& inputs, const plan::Stack& stack, report::Severity severity,
                      report::Report& report) {
  int needed = 0;
  for (const plan::ExtensionSource& extension : stack.builds()) {
    needed = std::max(needed, inputs.request.stacks->extension.at(extension.name).build->disk_gib);
  }
  std::string place =
      is_under(inputs.environment, inputs.project.folder) ? install::uv_cache_folder() : inputs.environment;
  for (place = os::absolute_path(place); !os::exists(place);) {
    place = parent_of(place);
  }
  if (const auto space = os::disk_space(place); space && space->free < (std::int64_t{needed} << 30)) {
    report.add({cause::disk_full, severity, place,
                tr("uv builds here, and there is too little room for that."),
                Strings{tr("{free} is free, and torch with the build takes about {needed} GiB",
                           format_bytes(space->free), needed)}});
  }
}

report::Finding missing_toolkit_finding(const plan::BuildHost& host, const plan::ToolkitChoice& needed,
                                        const checks::BuildNeeds& needs) {
  report::Finding finding{
      cause::cuda_toolkit_missing, needs.severity, needs.subject,
      tr("It compiles CUDA code, and this machine has no CUDA toolkit {version}.", needed.version)};
  finding.values = {{fix::cuda, {needed.version}}, {fix::home, {"/usr/local/cuda-" + needed.version}}};
  finding.evidence = mapped(host.toolkits, [](const plan::ToolkitChoice& toolkit) {
    return toolkit.home.empty()
               ? tr("--toolkit says {version}, but it is not in CUDA_HOME, on PATH or in /usr/local",
                    toolkit.version)
               : tr("{folder} is {version}, which does not go with a torch that suits", toolkit.home,
                    toolkit.version);
  });
  if (needed.kind == plan::ToolkitKind::missing) {
    finding.evidence.push_back(tr("NVIDIA's Python packages for this CUDA have no nvcc"));
  }
  return finding;
}

// Runs the toolchain checks on the machine as the builds will see it: with the planned Python, toolkit and
// compiler.
report::Report check_build_tools(const SetupInputs& inputs, const Resolution& resolution,
                                 snapshot::Snapshot snapshot, const os::MachineFiles& files,
                                 const checks::BuildNeeds& needs) {
  const plan::Stack& stack = resolution.stack;
  const catalog::Catalog& catalog = resolution.problem->catalog;
  snapshot::Toolchain& tools = snapshot.machine.toolchain = inputs.toolchain;
  // A Python that uv downloads always has its headers.
  if (stack.python.interpreter) {
    if (const auto python = probe::describe_python(*stack.python.interpreter)) {
      probe::add_python_headers(tools, files, *python);
    }
  }
  snapshot::Target target = inputs.request.target;
  target.toolkit = stack.toolkit.version;
  if (!stack.toolkit.home.empty() && (!tools.toolkit || tools.toolkit->home != stack.toolkit.home)) {
    tools.toolkit = probe::probe_toolkit(files, stack.toolkit.home);
  }
  const auto check = [&] {
    report::Report found;
    checks::judge_host_tools({snapshot, target, catalog}, needs, found);
    checks::judge_toolkit({snapshot, target, catalog}, needs, found);
    checks::judge_nvcc_architectures({snapshot, target, catalog}, needs,
                                     plan::build_capabilities(stack, *resolution.problem), found);
    return found;
  };
  report::Report with_default_compiler = check();
  plan::ShellSettings shell = inputs.shell_for(stack, *resolution.problem);
  if (!shell.set.contains("CC") || !shell.set.contains("CXX")) {
    return with_default_compiler;
  }
  tools.cxx = probe::probe_compiler(files, shell.set["CXX"]);
  tools.cc = tools.nvcc_host = probe::probe_compiler(files, shell.set["CC"]);
  report::Report report = check();
  // Say why the default compiler is not used.
  for (report::Finding& finding : with_default_compiler.findings) {
    if (finding.id == cause::host_compiler_unsupported && !report.has_finding(finding.id)) {
      finding.severity = report::Severity::warning;
      finding.summary = join_sentences(
          {finding.summary, tr("setup and `gpuready env` use {compiler} instead.", shell.set["CXX"])});
      report.add(std::move(finding));
    }
  }
  return report;
}

}  // namespace

void probe_build_host(SetupInputs& inputs, const snapshot::Snapshot& machine, const os::MachineFiles& files,
                      const catalog::Catalog& catalog) {
  const plan::ShellSettings saved = inputs.settings.shell.merged(inputs.settings.env, inputs.project.folder);
  const snapshot::Target& target = inputs.request.target;
  plan::BuildHost& host = inputs.request.host;
  if (needs_socket_network(machine, catalog) || inputs.settings.shell.set.contains("NCCL_NET")) {
    // untranslated: a value of NCCL's
    host.nccl_settings["NCCL_NET"] = "Socket";
  }
  if (all(inputs.request.requirements,
          [&](const auto& line) { return plan::is_torch_or_companion(line.name, catalog); })) {
    return;
  }
  const snapshot::Toolchain& tools = inputs.toolchain = probe::probe_toolchain(files, nullptr);
  const snapshot::Surroundings& surroundings = machine.machine.surroundings;
  const std::int64_t memory = surroundings.memory.value_or(surroundings.memory_limit.value_or(0));
  host.memory_bytes = std::min(memory, surroundings.memory_limit.value_or(memory));
  host.processors = static_cast<int>(std::thread::hardware_concurrency());
  if (const auto limit = parse_integer(os::variable("MAX_JOBS").value_or(""));
      limit > 0 && limit < host.processors) {
    host.processors = static_cast<int>(*limit);
  }
  if (target.platform == os::host_platform()) {
    host.toolkits = find_toolkits(inputs, saved, files);
    host.compilers = find_compilers(tools, saved, files);
    // If NVIDIA's or Intel's compiler is loaded, most other loaded modules depend on it, and are dropped too.
    const bool keeps_all = can_build_extensions(tools.cxx) && can_build_extensions(tools.cc);
    host.modules = filtered(os::path_variable("LOADEDMODULES"), [&](const std::string& name) {
      return keeps_all || matches_any(inputs.request.stacks->build_modules, lower(name));
    });
  }
  if (host.toolkits.empty() && target.toolkit) {
    host.toolkits.push_back({plan::ToolkitKind::installed, *target.toolkit});
  }
  if (host.modules.empty()) {
    host.modules = inputs.settings.shell.modules;
  }
}

report::Report check_build_host(const SetupInputs& inputs, const Resolution& resolution,
                                const snapshot::Snapshot& machine, const os::MachineFiles& files,
                                report::Severity severity) {
  const plan::Stack& stack = resolution.stack;
  const checks::BuildNeeds needs{
      .subject = format_list(plan::packages_using_nvcc(stack, *resolution.problem)),
      .severity = severity,
      .cuda = true};
  report::Report report;
  // A plan may be made on any machine, so a toolkit that --toolkit names must be here only for a real build.
  const bool is_elsewhere = stack.toolkit.kind == plan::ToolkitKind::installed && stack.toolkit.home.empty();
  if (stack.toolkit.kind == plan::ToolkitKind::missing ||
      (is_elsewhere && severity == report::Severity::error)) {
    report.add(missing_toolkit_finding(inputs.request.host, stack.toolkit, needs));
  }
  if (inputs.request.target.platform == os::host_platform() && !stack.builds().empty()) {
    report.merge(check_build_tools(inputs, resolution, machine, files, needs));
    check_build_disk(inputs, stack, severity, report);
  }
  return report;
}

}  // namespace gpuready::setup
