#include "setup/build_host.h"

#include <thread>

#include "catalog/cause_ids.h"
#include "checks/toolchain.h"
#include "plan/builds.h"
#include "plan/supplies.h"
#include "probe/machine/probes.h"
#include "probe/python/interpreter.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool builds_extensions(const snapshot::Compiler& compiler) {
  return compiler.family != snapshot::CompilerFamily::nvhpc &&
         compiler.family != snapshot::CompilerFamily::intel;
}

std::vector<plan::ToolkitChoice> find_toolkits(const SetupInputs& inputs, const snapshot::Toolchain& tools,
                                               const plan::ShellSettings& saved,
                                               const os::MachineFiles& files) {
  const snapshot::Target& target = inputs.request.target;
  Strings homes = saved.set.contains("CUDA_HOME") ? Strings{saved.set.at("CUDA_HOME")} : Strings();
  if (tools.toolkit) {
    homes.insert(tools.toolkit->found_by.starts_with("CUDA_") ? homes.begin() : homes.end(),
                 tools.toolkit->home);
  }
  append(homes, files.glob("/usr/local/cuda-*.*"));
  std::vector<plan::ToolkitChoice> toolkits;
  for (const std::string& home : target.platform == os::host_platform() ? homes : Strings()) {
    if (any(toolkits,
            [&](const plan::ToolkitChoice& t) { return files.resolve(t.home) == files.resolve(home); })) {
      continue;
    }
    const snapshot::Toolkit toolkit =
        tools.toolkit && tools.toolkit->home == home ? *tools.toolkit : probe::probe_toolkit(files, home);
    if (toolkit.has_nvcc && toolkit.version && toolkit.version == target.toolkit.value_or(*toolkit.version) &&
        !is_under(home, inputs.project.folder + "/.venv") &&
        !any(toolkits, [&](const plan::ToolkitChoice& t) { return t.version == toolkit.version; })) {
      toolkits.push_back({plan::ToolkitKind::installed, *toolkit.version, home});
    }
  }
  return toolkits.empty() && target.toolkit
             ? std::vector<plan::ToolkitChoice>{{plan::ToolkitKind::installed, *target.toolkit}}
             : toolkits;
}

std::vector<plan::HostCompiler> find_compilers(const snapshot::Toolchain& tools,
                                               const plan::ShellSettings& saved,
                                               const os::MachineFiles& files) {
  std::vector<plan::HostCompiler> compilers;
  const auto gcc_major = [](const snapshot::Compiler& c) {
    return c.family == snapshot::CompilerFamily::gcc ? formats::major_of(c.version.value_or("")) : 0;
  };
  const auto offer = [&](const std::string& cc, const std::string& cxx) {
    if (const snapshot::Compiler found = probe::probe_compiler(files, cxx);
        found.path && builds_extensions(found)) {
      compilers.push_back({cc, cxx, gcc_major(found)});
    }
  };
  const bool named = os::variable("CXX") || os::variable("CC");
  if (!named && saved.set.contains("CC") && saved.set.contains("CXX")) {
    offer(saved.set.at("CC"), saved.set.at("CXX"));
  }
  if (builds_extensions(tools.cxx) && builds_extensions(tools.cc)) {
    compilers.push_back({named ? os::variable("CC").value_or(tools.cc.command) : "",
                         named ? os::variable("CXX").value_or(tools.cxx.command) : "",
                         gcc_major(tools.nvcc_host)});
  } else {
    offer("gcc", "g++");
  }
  constexpr int k_oldest_gcc = 9;
  for (int major = gcc_major(tools.nvcc_host) - 1; major >= k_oldest_gcc; --major) {
    if (files.find_program(fmt::format("g++-{}", major))) {
      compilers.push_back({fmt::format("gcc-{}", major), fmt::format("g++-{}", major), major});
    }
  }
  return compilers;
}

// A network that is forced on a machine with no RDMA card, as Google's images do, can only be Socket.
bool needs_socket_network(const snapshot::Snapshot& machine, const catalog::Catalog& catalog) {
  report::Report report;
  checks::check_nccl_network({machine, snapshot::target_of(machine, catalog), catalog}, report);
  return snapshot::driver_is_reachable(machine.machine) && machine.machine.nccl.rdma_devices.empty() &&
         machine.machine.nccl.value("NCCL_NET") && any(report.findings, [](const report::Finding& f) {
           return f.id == cause::nccl_net_plugin && f.severity == report::Severity::error;
         });
}

void judge_build_disk(const SetupInputs& inputs, const plan::Stack& stack, report::Severity severity,
                      report::Report& report) {
  int needed = 0;
  for (const plan::Supply& supply : stack.builds()) {
    needed = std::max(needed, inputs.request.stacks->extension.at(supply.name).build->disk_gib);
  }
  std::string place =
      is_under(inputs.environment, inputs.project.folder) ? install::uv_cache_folder() : inputs.environment;
  for (place = os::absolute_path(place); !os::exists(place);) {
    place = parent_of(place);
  }
  if (const auto space = os::disk_space(place); space && space->free < (std::int64_t{needed} << 30)) {
    report.add({cause::disk_full,
                severity,
                place,
                "uv builds here, and there is too little room for that.",
                {fmt::format("{} is free, and torch with the build takes about {} GiB",
                             format_bytes(space->free), needed)}});
  }
}

report::Finding lacking_toolkit(const SetupInputs& inputs, const plan::Stack& stack,
                                const checks::BuildNeeds& needs) {
  Strings evidence = mapped(inputs.request.host.toolkits, [](const plan::ToolkitChoice& toolkit) {
    return toolkit.home.empty()
               ? fmt::format("--toolkit says {}, but it is not in CUDA_HOME, on PATH or in /usr/local",
                             toolkit.version)
               : fmt::format("{} is {}, which does not go with a torch that suits", toolkit.home,
                             toolkit.version);
  });
  if (stack.toolkit.kind == plan::ToolkitKind::missing) {
    evidence.emplace_back("NVIDIA's Python packages for this CUDA have no nvcc");
  }
  const std::string& version = stack.toolkit.version;
  return {cause::cuda_toolkit_missing,
          needs.severity,
          needs.subject,
          fmt::format("It compiles CUDA code, and this machine has no CUDA toolkit {}.", version),
          evidence,
          {{fix::cuda, {version}}, {fix::home, {"/usr/local/cuda-" + version}}}};
}

}  // namespace

void survey_build_host(SetupInputs& inputs, const snapshot::Snapshot& machine, const os::MachineFiles& files,
                       const catalog::Catalog& catalog) {
  const plan::ShellSettings saved = inputs.settings.shell.merged(inputs.settings.env, inputs.project.folder);
  plan::BuildHost& host = inputs.request.host;
  if (needs_socket_network(machine, catalog) || inputs.settings.shell.set.contains("NCCL_NET")) {
    host.nccl_settings["NCCL_NET"] = "Socket";
  }
  if (all(inputs.request.requirements,
          [&](const formats::Requirement& r) { return plan::is_torch_or_companion(r.name, catalog); })) {
    return;
  }
  const snapshot::Toolchain& tools = inputs.toolchain = probe::probe_toolchain(files, nullptr);
  inputs.request.host.toolkits = find_toolkits(inputs, tools, saved, files);
  const snapshot::Surroundings& surroundings = machine.machine.surroundings;
  const std::int64_t memory = surroundings.memory.value_or(surroundings.memory_limit.value_or(0));
  host.memory = std::min(memory, surroundings.memory_limit.value_or(memory));
  host.processors = static_cast<int>(std::thread::hardware_concurrency());
  if (const auto most = parse_integer(os::variable("MAX_JOBS").value_or(""));
      most > 0 && most < host.processors) {
    host.processors = static_cast<int>(*most);
  }
  if (inputs.request.target.platform == os::host_platform()) {
    host.compilers = find_compilers(tools, saved, files);
    // Beside another vendor's compiler, most modules depend on it.
    const bool keeps_all = builds_extensions(tools.cxx) && builds_extensions(tools.cc);
    host.modules = filtered(os::path_variable("LOADEDMODULES"), [&](const std::string& name) {
      return keeps_all || matches_any(inputs.request.stacks->build_modules, lower(name));
    });
  }
  host.modules = host.modules.empty() ? inputs.settings.shell.modules : host.modules;
}

void judge_build_host(const SetupInputs& inputs, const plan::Stack& stack, const plan::PlanProblem& problem,
                      const snapshot::Snapshot& machine, const os::MachineFiles& files,
                      report::Severity severity, report::Report& report) {
  const plan::PlanRequest& request = inputs.request;
  const catalog::Catalog& catalog = problem.catalog;
  const checks::BuildNeeds needs{
      .subject = format_list(plan::compiling_packages(stack, problem)), .severity = severity, .cuda = true};
  const bool compiles_here = request.target.platform == os::host_platform();
  const bool absent = stack.toolkit.kind == plan::ToolkitKind::installed && stack.toolkit.home.empty();
  // A plan may be made anywhere, so only setup insists that the named toolkit is here.
  if (stack.toolkit.kind == plan::ToolkitKind::missing || (absent && severity == report::Severity::error)) {
    report.add(lacking_toolkit(inputs, stack, needs));
  }
  if (!compiles_here || stack.builds().empty()) {
    return;
  }
  const auto python =
      stack.python.interpreter ? probe::describe_python(*stack.python.interpreter) : fail("uv's has headers");
  snapshot::Snapshot snapshot = machine;
  snapshot::Toolchain& tools = snapshot.machine.toolchain = inputs.toolchain;
  if (python) {
    probe::add_python_headers(tools, files, *python);
  }
  snapshot::Target target = request.target;
  target.toolkit = stack.toolkit.version;
  if (!stack.toolkit.home.empty() && (!tools.toolkit || tools.toolkit->home != stack.toolkit.home)) {
    tools.toolkit = probe::probe_toolkit(files, stack.toolkit.home);
  }
  const auto judge = [&] {
    report::Report found;
    checks::judge_host_tools({snapshot, target, catalog}, needs, found);
    checks::judge_toolkit({snapshot, target, catalog}, needs, found);
    checks::judge_nvcc_architectures({snapshot, target, catalog}, needs,
                                     plan::build_capabilities(stack, problem), found);
    return found;
  };
  report::Report found = judge();
  plan::ShellSettings shell = inputs.shell_for(stack, problem);
  if (shell.set.contains("CC") && shell.set.contains("CXX")) {
    const report::Report before = std::move(found);
    tools.cxx = probe::probe_compiler(files, shell.set["CXX"]);
    tools.cc = tools.nvcc_host = probe::probe_compiler(files, shell.set["CC"]);
    found = judge();
    for (report::Finding finding : before.findings) {
      if (finding.id == cause::host_compiler_unsupported && !found.has_finding(finding.id)) {
        finding.severity = report::Severity::warning;
        finding.summary += fmt::format(" setup and `gpuready env` use {} instead.", shell.set["CXX"]);
        found.add(std::move(finding));
      }
    }
  }
  report.merge(std::move(found));
  judge_build_disk(inputs, stack, severity, report);
}

}  // namespace gpuready::setup
