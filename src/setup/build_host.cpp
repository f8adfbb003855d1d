#include "setup/build_host.h"

#include <thread>

#include "checks/toolchain.h"
#include "plan/builds.h"
#include "plan/supplies.h"
#include "probe/machine/probes.h"
#include "probe/python/interpreter.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

bool builds_extensions(const Compiler& compiler) {
  return compiler.family != CompilerFamily::nvhpc && compiler.family != CompilerFamily::intel;
}

std::vector<ToolkitChoice> find_toolkits(const SetupInputs& inputs, const Toolchain& tools,
                                         const ShellSettings& saved, const MachineFiles& files) {
  const Target& target = inputs.request.target;
  Strings homes = saved.set.contains("CUDA_HOME") ? Strings{saved.set.at("CUDA_HOME")} : Strings();
  if (tools.toolkit) {
    homes.insert(tools.toolkit->found_by.starts_with("CUDA_") ? homes.begin() : homes.end(),
                 tools.toolkit->home);
  }
  append(homes, files.glob("/usr/local/cuda-*.*"));
  std::vector<ToolkitChoice> toolkits;
  for (const std::string& home : target.platform == host_platform() ? homes : Strings()) {
    if (any(toolkits, [&](const ToolkitChoice& t) { return files.resolve(t.home) == files.resolve(home); })) {
      continue;
    }
    const Toolkit toolkit =
        tools.toolkit && tools.toolkit->home == home ? *tools.toolkit : probe_toolkit(files, home);
    if (toolkit.has_nvcc && toolkit.version && toolkit.version == target.toolkit.value_or(*toolkit.version) &&
        !is_under(home, inputs.project.folder + "/.venv") &&
        !any(toolkits, [&](const ToolkitChoice& t) { return t.version == toolkit.version; })) {
      toolkits.push_back({ToolkitKind::installed, *toolkit.version, home});
    }
  }
  return toolkits.empty() && target.toolkit
             ? std::vector<ToolkitChoice>{{ToolkitKind::installed, *target.toolkit}}
             : toolkits;
}

std::vector<HostCompiler> find_compilers(const Toolchain& tools, const ShellSettings& saved,
                                         const MachineFiles& files) {
  std::vector<HostCompiler> compilers;
  const auto gcc_major = [](const Compiler& c) {
    return c.family == CompilerFamily::gcc ? major_of(c.version.value_or("")) : 0;
  };
  const auto offer = [&](const std::string& cc, const std::string& cxx) {
    if (const Compiler found = probe_compiler(files, cxx); found.path && builds_extensions(found)) {
      compilers.push_back({cc, cxx, gcc_major(found)});
    }
  };
  const bool named = variable("CXX") || variable("CC");
  if (!named && saved.set.contains("CC") && saved.set.contains("CXX")) {
    offer(saved.set.at("CC"), saved.set.at("CXX"));
  }
  if (builds_extensions(tools.cxx) && builds_extensions(tools.cc)) {
    compilers.push_back({named ? variable("CC").value_or(tools.cc.command) : "",
                         named ? variable("CXX").value_or(tools.cxx.command) : "",
                         gcc_major(tools.nvcc_host)});
  } else {
    offer("gcc", "g++");
  }
  constexpr int k_oldest_gcc = 9;
  for (int major = gcc_major(tools.nvcc_host) - 1; major >= k_oldest_gcc; --major) {
    if (files.find_program(compose("g++-{}", major))) {
      compilers.push_back({compose("gcc-{}", major), compose("g++-{}", major), major});
    }
  }
  return compilers;
}

// A network that is forced on a machine with no RDMA card, as Google's images do, can only be Socket.
bool needs_socket_network(const Snapshot& machine, const Catalog& catalog) {
  Report report;
  check_nccl_network({machine, target_of(machine, catalog), catalog}, report);
  return driver_is_reachable(machine.machine) && machine.machine.nccl.rdma_devices.empty() &&
         machine.machine.nccl.value("NCCL_NET") && any(report.findings, [](const Finding& f) {
           return f.id == "nccl-net-plugin" && f.severity == Severity::error;
         });
}

void judge_build_disk(const SetupInputs& inputs, const Stack& stack, Severity severity, Report& report) {
  int needed = 0;
  for (const Supply& supply : stack.builds()) {
    needed = std::max(needed, inputs.request.stacks->extension.at(supply.name).build->disk_gib);
  }
  std::string place =
      is_under(inputs.environment, inputs.project.folder) ? uv_cache_folder() : inputs.environment;
  for (place = absolute_path(place); !exists(place);) {
    place = parent_of(place);
  }
  if (const auto space = disk_space(place); space && space->free < (std::int64_t{needed} << 30)) {
    report.add({"disk-full",
                severity,
                place,
                "uv builds here, and there is too little room for that.",
                {compose("{} is free, and torch with the build takes about {} GiB", byte_size(space->free),
                         needed)}});
  }
}

Finding lacking_toolkit(const SetupInputs& inputs, const Stack& stack, const BuildNeeds& needs) {
  Strings evidence = mapped(inputs.request.host.toolkits, [](const ToolkitChoice& toolkit) {
    return toolkit.home.empty()
               ? compose("--toolkit says {}, but it is not in CUDA_HOME, on PATH or in /usr/local",
                         toolkit.version)
               : compose("{} is {}, which does not go with a torch that suits", toolkit.home,
                         toolkit.version);
  });
  if (stack.toolkit.kind == ToolkitKind::missing) {
    evidence.emplace_back("NVIDIA's Python packages for this CUDA have no nvcc");
  }
  const std::string& version = stack.toolkit.version;
  return {"cuda-toolkit-missing",
          needs.severity,
          needs.subject,
          compose("It compiles CUDA code, and this machine has no CUDA toolkit {}.", version),
          evidence,
          {{"cuda", {version}}, {"home", {"/usr/local/cuda-" + version}}}};
}

}  // namespace

void survey_build_host(SetupInputs& inputs, const Snapshot& machine, const MachineFiles& files,
                       const Catalog& catalog) {
  const ShellSettings saved = inputs.settings.shell.merged(inputs.settings.env, inputs.project.folder);
  BuildHost& host = inputs.request.host;
  if (needs_socket_network(machine, catalog) || inputs.settings.shell.set.contains("NCCL_NET")) {
    host.nccl_settings["NCCL_NET"] = "Socket";
  }
  if (all(inputs.request.requirements,
          [&](const Requirement& r) { return is_torch_or_companion(r.name, catalog); })) {
    return;
  }
  const Toolchain& tools = inputs.toolchain = probe_toolchain(files, nullptr);
  inputs.request.host.toolkits = find_toolkits(inputs, tools, saved, files);
  const Surroundings& surroundings = machine.machine.surroundings;
  const std::int64_t memory = surroundings.memory.value_or(surroundings.memory_limit.value_or(0));
  host.memory = std::min(memory, surroundings.memory_limit.value_or(memory));
  host.processors = static_cast<int>(std::thread::hardware_concurrency());
  if (const auto most = parse_integer(variable("MAX_JOBS").value_or(""));
      most > 0 && most < host.processors) {
    host.processors = static_cast<int>(*most);
  }
  if (inputs.request.target.platform == host_platform()) {
    host.compilers = find_compilers(tools, saved, files);
    // Beside another vendor's compiler, most modules depend on it.
    const bool keeps_all = builds_extensions(tools.cxx) && builds_extensions(tools.cc);
    host.modules = filtered(path_variable("LOADEDMODULES"), [&](const std::string& name) {
      return keeps_all || matches_any(inputs.request.stacks->build_modules, lower(name));
    });
  }
  host.modules = host.modules.empty() ? inputs.settings.shell.modules : host.modules;
}

void judge_build_host(const SetupInputs& inputs, const Stack& stack, const PlanProblem& problem,
                      const Snapshot& machine, const MachineFiles& files, Severity severity, Report& report) {
  const PlanRequest& request = inputs.request;
  const Catalog& catalog = problem.catalog;
  const BuildNeeds needs{
      .subject = listing(compiling_packages(stack, problem)), .severity = severity, .cuda = true};
  const bool compiles_here = request.target.platform == host_platform();
  const bool absent = stack.toolkit.kind == ToolkitKind::installed && stack.toolkit.home.empty();
  // A plan may be made anywhere, so only setup insists that the named toolkit is here.
  if (stack.toolkit.kind == ToolkitKind::missing || (absent && severity == Severity::error)) {
    report.add(lacking_toolkit(inputs, stack, needs));
  }
  if (!compiles_here || stack.builds().empty()) {
    return;
  }
  const auto python =
      stack.python.interpreter ? describe_python(*stack.python.interpreter) : fail("uv's has headers");
  Snapshot snapshot = machine;
  Toolchain& tools = snapshot.machine.toolchain = inputs.toolchain;
  if (python) {
    add_python_headers(tools, files, *python);
  }
  Target target = request.target;
  target.toolkit = stack.toolkit.version;
  if (!stack.toolkit.home.empty() && (!tools.toolkit || tools.toolkit->home != stack.toolkit.home)) {
    tools.toolkit = probe_toolkit(files, stack.toolkit.home);
  }
  const auto judge = [&] {
    Report found;
    judge_host_tools({snapshot, target, catalog}, needs, found);
    judge_toolkit({snapshot, target, catalog}, needs, found);
    judge_nvcc_architectures({snapshot, target, catalog}, needs, build_capabilities(stack, problem), found);
    return found;
  };
  Report found = judge();
  ShellSettings shell = inputs.shell_for(stack, problem);
  if (shell.set.contains("CC") && shell.set.contains("CXX")) {
    const Report before = std::move(found);
    tools.cxx = probe_compiler(files, shell.set["CXX"]);
    tools.cc = tools.nvcc_host = probe_compiler(files, shell.set["CC"]);
    found = judge();
    for (Finding finding : before.findings) {
      if (finding.id == "host-compiler-unsupported" && !found.has_finding(finding.id)) {
        finding.severity = Severity::warning;
        finding.summary += compose(" setup and `gpuready env` use {} instead.", shell.set["CXX"]);
        found.add(std::move(finding));
      }
    }
  }
  report.merge(std::move(found));
  judge_build_disk(inputs, stack, severity, report);
}

}  // namespace gpuready
