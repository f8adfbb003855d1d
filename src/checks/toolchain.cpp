#include "checks/toolchain.h"

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

struct CompilerOrigin {
  std::string evidence;
  std::optional<std::string> module;  // the environment module that provides it
};

// Why this compiler is the one that gets used: because of `variable`, or else of PATH.
CompilerOrigin compiler_origin(const snapshot::Snapshot& snapshot, const snapshot::Compiler& compiler,
                               const std::string& variable) {
  CompilerOrigin result{tr("{command} is not found", compiler.command)};
  const bool is_named = contains(snapshot.variable(variable).value_or(""), compiler.command);
  if (is_named) {
    result.evidence = snapshot.describe_variable(variable);
  } else if (compiler.path) {
    result.evidence = tr("{command} is {path}", compiler.command, *compiler.path);
  }
  const std::string key = is_named ? variable : "PATH:" + parent_of(compiler.path.value_or(""));
  if (const auto* origin = find_mapped(snapshot.origins, key)) {
    result.module = origin->module;
  }
  const std::string loaded = snapshot.variable("LOADEDMODULES").value_or("");
  for (const std::string_view name : split(loaded, ':')) {
    if (!result.module && compiler.family == snapshot::CompilerFamily::nvhpc &&
        matches_any({"nvidia/*", "nvidia", "nvhpc*", "pgi*", "prgenv-nv*"}, lower(name))) {
      result.module = name;
    }
  }
  return result;
}

void check_compiler_family(const CheckInput& input, const BuildNeeds& needs, Report& report) {
  const snapshot::Toolchain& tools = input.snapshot.machine.toolchain;
  Finding finding{cause::host_compiler_unsupported, needs.severity, needs.subject};
  for (const auto& [compiler, variable] : {std::pair(&tools.cxx, "CXX"), std::pair(&tools.cc, "CC")}) {
    const bool is_nvhpc = compiler->family == snapshot::CompilerFamily::nvhpc;
    if (is_nvhpc || (compiler->family == snapshot::CompilerFamily::intel && needs.cuda)) {
      const auto [evidence, module] = compiler_origin(input.snapshot, *compiler, variable);
      finding.summary =
          is_nvhpc
              ? tr("It compiles code, and the compiler that it will pick is NVIDIA's HPC compiler (nvc++), "
                   "which torch's extensions do not build with.")
              : tr("It compiles code, and the compiler that it will pick is Intel's, which torch's "
                   "extensions do not build with.");
      finding.evidence.push_back(evidence);
      finding.values[fix::other_family] = {};
      if (module) {
        finding.values[fix::module] = {*module};
        add_once(finding.evidence, tr("the module {name} is loaded", *module));
      }
    } else if (compiler->path && compiler->family == snapshot::CompilerFamily::unknown &&
               !compiler->version) {
      report.skip({finding.id}, tr("it is unknown which compiler {path} is", *compiler->path));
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

// The variable that chose the toolkit, such as "CUDA_HOME=/opt/cuda", if one did.
std::optional<std::string> toolkit_setting(const CheckInput& input, const snapshot::Toolkit& toolkit) {
  if (toolkit.found_by == "CUDA_HOME" || toolkit.found_by == "CUDA_PATH") {
    return input.snapshot.describe_variable(toolkit.found_by);
  }
  return std::nullopt;
}

std::string describe_toolkit(const CheckInput& input, const std::string& version) {
  const snapshot::Toolkit* toolkit = local_toolkit(input);
  if (toolkit == nullptr) {
    return tr("the target's toolkit is {version}", version);
  }
  const auto setting = toolkit->found_by == "PATH" ? "PATH" : toolkit_setting(input, *toolkit);
  return setting ? tr("{home}/bin/nvcc is {version}, found by {setting}", toolkit->home, version, *setting)
                 : tr("{home}/bin/nvcc is {version}", toolkit->home, version);
}

report::FixValues toolkit_values(const std::string& cuda) {
  return {{fix::cuda, {cuda}}, {fix::home, {"/usr/local/cuda-" + cuda}}};
}

void check_compiler_version(const CheckInput& input, const BuildNeeds& needs, const std::string& version,
                            Report& report) {
  const snapshot::Compiler& compiler = input.snapshot.machine.toolchain.nvcc_host;
  const std::string flags = input.snapshot.variable("NVCC_APPEND_FLAGS").value_or("") +
                            input.snapshot.variable("NVCC_PREPEND_FLAGS").value_or("");
  if (!compiler.path || compiler.family == snapshot::CompilerFamily::nvhpc ||
      compiler.family == snapshot::CompilerFamily::intel || contains(flags, "allow-unsupported-compiler") ||
      contains(flags, "ccbin")) {
    return;
  }
  const bool is_clang = compiler.family == snapshot::CompilerFamily::clang;
  const auto limit_in = [&](const auto& source) {
    return is_clang ? source.newest_clang : source.newest_gcc;
  };
  // The toolkit's own header is more reliable than the catalogue.
  const snapshot::Toolkit* toolkit = local_toolkit(input);
  std::optional<int> limit = toolkit != nullptr ? limit_in(*toolkit) : std::nullopt;
  if (!limit && input.catalog.cuda.release.contains(version)) {
    limit = limit_in(input.catalog.cuda.release.at(version));
  }
  if (!limit || !compiler.version) {
    report.skip({cause::host_compiler_unsupported},
                tr("it is unknown whether nvcc {version} takes {compiler}", version, *compiler.path));
  } else if (formats::major_of(*compiler.version) > *limit) {
    const auto [cc, cxx] = is_clang ? std::pair("clang", "clang++") : std::pair("gcc", "g++");
    report.add(
        {cause::host_compiler_unsupported,
         needs.severity,
         needs.subject,
         tr("It compiles CUDA code, and nvcc {version} takes {compiler} only up to version {limit}.", version,
            cc, *limit),
         {tr("{compiler}, version {version}", compiler_origin(input.snapshot, compiler, "CC").evidence,
             *compiler.version),
          describe_toolkit(input, version)},
         {{fix::compilers, {fmt::format("CC={}-{}", cc, *limit), fmt::format("CXX={}-{}", cxx, *limit)}}}});
  }
}

void check_toolkit_against_torch(const CheckInput& input, const BuildNeeds& needs, const std::string& version,
                                 Report& report) {
  const std::string torch = formats::major_minor(*needs.torch_cuda);
  if (version == torch) {
    return;
  }
  Finding finding{cause::toolkit_torch_mismatch,
                  needs.severity,
                  needs.exact_toolkit_for.value_or(needs.subject),
                  "",
                  {describe_toolkit(input, version)},
                  toolkit_values(torch)};
  if (formats::major_of(version) != formats::major_of(torch)) {
    finding.summary =
        tr("The CUDA toolkit is {toolkit} and torch was built for {cuda}, so torch refuses to "
           "compile extensions.",
           version, torch);
    if (needs.cuda) {
      finding.subject = needs.subject;
    }
  } else if (needs.exact_toolkit_for) {
    finding.summary =
        tr("The CUDA toolkit is {toolkit} and torch was built for {cuda}, and this package builds its "
           "kernels only when the two are the same.",
           version, torch);
  } else {
    finding.summary = tr("The CUDA toolkit is {toolkit} and torch was built for {cuda}, which usually works.",
                         version, torch);
    finding.severity = Severity::note;
    finding.values.clear();
  }
  report.add(std::move(finding));
}

std::string describe_missing_nvcc(const CheckInput& input) {
  const auto& toolkit = input.snapshot.machine.toolchain.toolkit;
  if (!toolkit) {
    return tr("CUDA_HOME is not set, nvcc is not on PATH, and there is no /usr/local/cuda");
  }
  const auto setting = toolkit_setting(input, *toolkit);
  return setting ? tr("there is no {home}/bin/nvcc; {setting}", toolkit->home, *setting)
                 : tr("there is no {home}/bin/nvcc", toolkit->home);
}

}  // namespace

void judge_host_tools(const CheckInput& input, const BuildNeeds& needs, Report& report) {
  const snapshot::Toolchain& tools = input.snapshot.machine.toolchain;
  const std::string& system = input.snapshot.machine.surroundings.system_family;
  check_compiler_family(input, needs, report);
  Finding missing{cause::build_tool_missing, needs.severity, needs.subject,
                  tr("It compiles code, and a tool for that is missing.")};
  for (const snapshot::Compiler* compiler : {&tools.cc, &tools.cxx}) {
    if (!compiler->path && compiler->family != snapshot::CompilerFamily::nvhpc &&
        (compiler == &tools.cc || needs.cuda)) {
      missing.evidence.push_back(tr("the compiler {command} is not on PATH", compiler->command));
      missing.values[fix::compiler] = {};
      if (const auto install = catalog::for_system(input.catalog.surroundings.compiler_install, system)) {
        missing.remedies = {{.action = report::Action::script_install, .script = *install}};
      }
    }
  }
  if (needs.cuda && needs.environment != nullptr && !tools.ninja) {
    missing.evidence.push_back(tr("ninja is neither in the environment nor on PATH"));
    append(missing.remedies, remedies_in(*needs.environment, input.catalog));
  }
  if (!missing.evidence.empty()) {
    report.add(std::move(missing));
  }
  if (tools.python_headers == false) {
    Finding finding{cause::header_missing,
                    needs.severity,
                    needs.subject,
                    tr("It compiles Python extensions, and Python's C headers are not installed."),
                    {tr("Python.h is not in the interpreter's include folder")}};
    const auto install = catalog::for_system(input.catalog.surroundings.python_headers_install, system);
    if (install && tools.python_series) {
      finding.remedies = {{.action = report::Action::script_install,
                           .arguments = {*tools.python_series},
                           .script = *install}};
    }
    report.add(std::move(finding));
  }
}

void judge_toolkit(const CheckInput& input, const BuildNeeds& needs, Report& report) {
  const auto& toolkit = input.snapshot.machine.toolchain.toolkit;
  if (!input.target.toolkit && (!toolkit || !toolkit->has_nvcc)) {
    if (needs.cuda) {
      report.add({cause::cuda_toolkit_missing,
                  needs.severity,
                  needs.subject,
                  tr("It compiles CUDA code, and there is no CUDA compiler (nvcc)."),
                  {describe_missing_nvcc(input)},
                  toolkit_values(formats::major_minor(needs.torch_cuda.value_or("12.8")))});
    }
    return;
  }
  const auto version = toolkit_version(input);
  if (!version) {
    report.skip({cause::toolkit_torch_mismatch, cause::nvcc_arch_unsupported},
                tr("the version of the toolkit in {home} is unknown", toolkit->home));
    return;
  }
  if (needs.cuda) {
    check_compiler_version(input, needs, *version, report);
  }
  if (needs.torch_cuda) {
    check_toolkit_against_torch(input, needs, *version, report);
  }
}

void judge_nvcc_architectures(const CheckInput& input, const BuildNeeds& needs,
                              const std::vector<int>& capabilities, Report& report) {
  const auto version = toolkit_version(input);
  if (!version || capabilities.empty()) {
    return;
  }
  const auto* release = find_mapped(input.catalog.cuda.release, *version);
  if (release == nullptr || release->targets.empty()) {
    report.skip({cause::nvcc_arch_unsupported},
                tr("the GPUs that nvcc {version} compiles for are unknown to this gpuready", *version));
    return;
  }
  const std::vector<int>& targets = release->targets;
  if (const int* arch = first(capabilities, [&](int capability) { return !has(targets, capability); })) {
    const auto nearest = input.catalog.cuda.nearest_release_for(*arch, *version);
    // `in_log` selects the wording of the fix that names no version.
    report.add(
        {cause::nvcc_arch_unsupported,
         needs.severity,
         needs.subject,
         *arch < targets.front()
             ? tr("It compiles CUDA code, and nvcc {version} is too new for sm_{arch}.", *version, *arch)
             : tr("It compiles CUDA code, and nvcc {version} is too old for sm_{arch}.", *version, *arch),
         {describe_toolkit(input, *version)},
         nearest ? report::FixValues{{fix::cuda, {*nearest}}} : report::FixValues{{fix::in_log, {}}}});
  }
}

}  // namespace gpuready::checks
