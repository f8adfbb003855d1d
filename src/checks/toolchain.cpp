#include "checks/toolchain.h"

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// How a compiler came to be chosen, and the module that brought it if one did.
std::pair<std::string, std::optional<std::string>> trace_compiler(const snapshot::Snapshot& snapshot,
                                                                  const snapshot::Compiler& compiler,
                                                                  const std::string& variable) {
  const bool named = contains(snapshot.variable(variable).value_or(""), compiler.command);
  const auto origin =
      snapshot.origins.find(named ? variable : "PATH:" + parent_of(compiler.path.value_or("")));
  std::optional<std::string> module = origin != snapshot.origins.end() ? origin->second.module : std::nullopt;
  const std::string loaded = snapshot.variable("LOADEDMODULES").value_or("");
  for (const std::string_view name : split(loaded, ':')) {
    if (!module && compiler.family == snapshot::CompilerFamily::nvhpc &&
        matches_any({"nvidia/*", "nvidia", "nvhpc*", "pgi*", "prgenv-nv*"}, lower(name))) {
      module = name;
    }
  }
  return {named ? snapshot.describe_variable(variable)
                : fmt::format("{} is {}", compiler.command, compiler.path.value_or("not found")),
          module};
}

void judge_family(const CheckInput& input, const BuildNeeds& needs, report::Report& report) {
  const snapshot::Toolchain& tools = input.snapshot.machine.toolchain;
  report::Finding finding{cause::host_compiler_unsupported, needs.severity, needs.subject};
  for (const auto& [compiler, variable] : {std::pair(&tools.cxx, "CXX"), std::pair(&tools.cc, "CC")}) {
    if (compiler->family == snapshot::CompilerFamily::nvhpc ||
        (compiler->family == snapshot::CompilerFamily::intel && needs.cuda)) {
      const auto [how, module] = trace_compiler(input.snapshot, *compiler, variable);
      finding.summary = fmt::format(
          "It compiles code, and the compiler that it will pick is {}, which torch's extensions do not build "
          "with.",
          compiler->family == snapshot::CompilerFamily::nvhpc ? "NVIDIA's HPC compiler (nvc++)" : "Intel's");
      finding.evidence.push_back(how);
      finding.values[fix::other_family] = {};
      if (module) {
        finding.values[fix::module] = {*module};
        add_once(finding.evidence, fmt::format("the module {} is loaded", *module));
      }
    } else if (compiler->path && compiler->family == snapshot::CompilerFamily::unknown &&
               !compiler->version) {
      report.skip({finding.id}, fmt::format("it is unknown which compiler {} is", *compiler->path));
    }
  }
  if (!finding.evidence.empty()) {
    report.add(std::move(finding));
  }
}

std::optional<std::string> toolkit_version(const CheckInput& input) {
  const auto& toolkit = input.snapshot.machine.toolchain.toolkit;
  return input.target.toolkit || !toolkit ? input.target.toolkit : toolkit->version;
}

// The installed toolkit, unless the target names another.
const snapshot::Toolkit* local_toolkit(const CheckInput& input) {
  const auto& toolkit = input.snapshot.machine.toolchain.toolkit;
  return toolkit && toolkit->version == toolkit_version(input) ? &*toolkit : nullptr;
}

std::string describe_toolkit(const CheckInput& input) {
  const snapshot::Toolkit* toolkit = local_toolkit(input);
  if (toolkit == nullptr) {
    return fmt::format("the target's toolkit is {}", toolkit_version(input).value_or("unknown"));
  }
  const bool by_variable = toolkit->found_by.starts_with("CUDA_");
  return fmt::format("{}/bin/nvcc is {}, found by {}", toolkit->home,
                     toolkit->version.value_or("of an unknown version"),
                     by_variable ? input.snapshot.describe_variable(toolkit->found_by) : toolkit->found_by);
}

void judge_compiler_version(const CheckInput& input, const BuildNeeds& needs, const std::string& version,
                            report::Report& report) {
  const snapshot::Compiler& compiler = input.snapshot.machine.toolchain.nvcc_host;
  const bool clang = compiler.family == snapshot::CompilerFamily::clang;
  const snapshot::Toolkit* toolkit = local_toolkit(input);
  const auto release = input.catalog.cuda.release.find(version);
  int limit = toolkit == nullptr ? 0 : (clang ? toolkit->newest_clang : toolkit->newest_gcc).value_or(0);
  if (limit == 0 && release != input.catalog.cuda.release.end()) {
    limit = (clang ? release->second.newest_clang : release->second.newest_gcc).value_or(0);
  }
  const std::string flags = input.snapshot.variable("NVCC_APPEND_FLAGS").value_or("") +
                            input.snapshot.variable("NVCC_PREPEND_FLAGS").value_or("");
  if (!compiler.path || compiler.family == snapshot::CompilerFamily::nvhpc ||
      compiler.family == snapshot::CompilerFamily::intel || contains(flags, "allow-unsupported-compiler") ||
      contains(flags, "ccbin")) {
    return;
  }
  if (limit == 0 || !compiler.version) {
    report.skip({cause::host_compiler_unsupported},
                fmt::format("it is unknown whether nvcc {} takes {}", version, *compiler.path));
  } else if (formats::major_of(*compiler.version) > limit) {
    report.add({cause::host_compiler_unsupported,
                needs.severity,
                needs.subject,
                fmt::format("It compiles CUDA code, and nvcc {} takes {} only up to version {}.", version,
                            clang ? "clang" : "gcc", limit),
                {fmt::format("{}, version {}", trace_compiler(input.snapshot, compiler, "CC").first,
                             *compiler.version),
                 describe_toolkit(input)},
                {{fix::compilers,
                  {fmt::format("CC={}-{}", clang ? "clang" : "gcc", limit),
                   fmt::format("CXX={}-{}", clang ? "clang++" : "g++", limit)}}}});
  }
}

void judge_toolkit_match(const CheckInput& input, const BuildNeeds& needs, const std::string& version,
                         report::Report& report) {
  const std::string torch = formats::major_minor(*needs.torch_cuda);
  const bool other_major = formats::major_of(version) != formats::major_of(torch);
  if (version == torch) {
    return;
  }
  const bool refused = other_major || needs.exact_toolkit_for;
  report.add({cause::toolkit_torch_mismatch,
              refused ? needs.severity : report::Severity::note,
              other_major && needs.cuda ? needs.subject : needs.exact_toolkit_for.value_or(needs.subject),
              fmt::format("The CUDA toolkit is {} and torch was built for {}{}.", version, torch,
                          other_major ? ", so torch refuses to compile extensions"
                          : refused   ? ", and this package builds its kernels only when the two are the same"
                                      : ", which usually works"),
              {describe_toolkit(input)},
              refused ? report::FixValues{{fix::cuda, {torch}}, {fix::home, {"/usr/local/cuda-" + torch}}}
                      : report::FixValues()});
}

}  // namespace

void judge_host_tools(const CheckInput& input, const BuildNeeds& needs, report::Report& report) {
  const snapshot::Toolchain& tools = input.snapshot.machine.toolchain;
  const std::string& system = input.snapshot.machine.surroundings.system_family;
  judge_family(input, needs, report);
  report::Finding missing{cause::build_tool_missing, needs.severity, needs.subject,
                          "It compiles code, and a tool for that is missing."};
  for (const snapshot::Compiler* compiler : {&tools.cc, &tools.cxx}) {
    if (!compiler->path && compiler->family != snapshot::CompilerFamily::nvhpc &&
        (compiler == &tools.cc || needs.cuda)) {
      missing.evidence.push_back(fmt::format("the compiler {} is not on PATH", compiler->command));
      missing.values[fix::compiler] = {};
      if (const auto install = catalog::for_system(input.catalog.surroundings.compiler_install, system)) {
        missing.remedies = {{.action = report::Action::script_install, .script = *install}};
      }
    }
  }
  if (needs.cuda && needs.environment != nullptr && !tools.ninja) {
    missing.evidence.emplace_back("ninja is neither in the environment nor on PATH");
    append(missing.remedies, remedies_in(*needs.environment, input.catalog));
  }
  if (!missing.evidence.empty()) {
    report.add(std::move(missing));
  }
  if (tools.python_headers == false) {
    report::Finding finding{cause::header_missing,
                            needs.severity,
                            needs.subject,
                            "It compiles Python extensions, and Python's C headers are not installed.",
                            {"Python.h is not in the interpreter's include folder"}};
    if (const auto install = catalog::for_system(input.catalog.surroundings.python_headers_install, system);
        install && tools.python_series) {
      finding.remedies = {{.action = report::Action::script_install,
                           .arguments = {*tools.python_series},
                           .script = *install}};
    }
    report.add(std::move(finding));
  }
}

void judge_toolkit(const CheckInput& input, const BuildNeeds& needs, report::Report& report) {
  const auto& toolkit = input.snapshot.machine.toolchain.toolkit;
  const auto version = toolkit_version(input);
  if (!input.target.toolkit && (!toolkit || !toolkit->has_nvcc)) {
    if (needs.cuda) {
      const std::string where =
          !toolkit ? "CUDA_HOME is not set, nvcc is not on PATH, and there is no /usr/local/cuda"
                   : fmt::format("there is no {}/bin/nvcc{}", toolkit->home,
                                 toolkit->found_by.starts_with("CUDA_")
                                     ? "; " + input.snapshot.describe_variable(toolkit->found_by)
                                     : "");
      const std::string cuda = formats::major_minor(needs.torch_cuda.value_or("12.8"));
      report.add({cause::cuda_toolkit_missing,
                  needs.severity,
                  needs.subject,
                  "It compiles CUDA code, and there is no CUDA compiler (nvcc).",
                  {where},
                  {{fix::cuda, {cuda}}, {fix::home, {"/usr/local/cuda-" + cuda}}}});
    }
    return;
  }
  if (!version) {
    report.skip({cause::toolkit_torch_mismatch, cause::nvcc_arch_unsupported},
                fmt::format("the version of the toolkit in {} is unknown", toolkit->home));
    return;
  }
  if (needs.cuda) {
    judge_compiler_version(input, needs, *version, report);
  }
  if (needs.torch_cuda) {
    judge_toolkit_match(input, needs, *version, report);
  }
}

void judge_nvcc_architectures(const CheckInput& input, const BuildNeeds& needs,
                              const std::vector<int>& capabilities, report::Report& report) {
  const auto version = toolkit_version(input);
  const auto release = input.catalog.cuda.release.find(version.value_or(""));
  if (!version || capabilities.empty()) {
    return;
  }
  if (release == input.catalog.cuda.release.end() || release->second.targets.empty()) {
    report.skip({cause::nvcc_arch_unsupported},
                fmt::format("the GPUs that nvcc {} compiles for are unknown to this gpuready", *version));
    return;
  }
  const std::vector<int>& targets = release->second.targets;
  if (const int* lacking = first(capabilities, [&](int capability) { return !has(targets, capability); })) {
    const bool dropped = *lacking < targets.front();
    report.add({cause::nvcc_arch_unsupported,
                needs.severity,
                needs.subject,
                fmt::format("It compiles CUDA code, and nvcc {} is too {} for sm_{}.", *version,
                            dropped ? "new" : "old", *lacking),
                {describe_toolkit(input)},
                {{fix::cuda,
                  {input.catalog.cuda.nearest_release_for(*lacking, *version).value_or("a newer one")}}}});
  }
}

}  // namespace gpuready::checks
