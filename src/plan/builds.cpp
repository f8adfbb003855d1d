#include "plan/builds.h"

#include "plan/extension_sources.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

std::string torch_arch_list(const Stack& stack, const PlanProblem& problem) {
  return join(
      mapped(build_capabilities(stack, problem), [](int arch) { return formats::capability_text(arch); }),
      ";");
}

// Some builds accept only a few architectures. For each GPU, take the newest of those that runs on it:
// flash-attn compiles nothing for 86, and needs 80.
std::string recipe_arch_list(const catalog::BuildRecipe& recipe, const std::vector<int>& capabilities) {
  Strings archs;
  for (const int capability : capabilities) {
    const auto usable = filtered(recipe.arch_choices, [&](int choice) {
      return choice / 10 == capability / 10 && choice <= capability;
    });
    add_once(archs, std::to_string(usable.empty() ? capability : usable.back()));
  }
  return join(archs, ";");
}

// The first compiler that the stack's nvcc supports, or else the preferred one.
HostCompiler choose_compiler(const Stack& stack, const PlanProblem& problem) {
  const std::vector<HostCompiler>& compilers = problem.request.host.compilers;
  const auto newest_gcc = mapped_or(problem.catalog.cuda.release, stack.toolkit.version).newest_gcc;
  for (const HostCompiler& compiler : compilers) {
    if (!newest_gcc || compiler.gcc_major <= *newest_gcc) {
      return compiler;
    }
  }
  return compilers.empty() ? HostCompiler() : compilers.front();
}

}  // namespace

std::vector<int> build_capabilities(const Stack& stack, const PlanProblem& problem) {
  if (!problem.capabilities.empty()) {
    return problem.capabilities;
  }
  std::vector<int> assumed = filtered(problem.catalog.torch.assumed_capabilities, [&](int capability) {
    return has(stack.build->sass, capability) &&
           toolkit_supports(stack.toolkit.version, capability, problem.catalog);
  });
  std::sort(assumed.begin(), assumed.end());
  return assumed;
}

std::map<std::string, std::string> common_build_variables(const Stack& stack, const PlanProblem& problem) {
  // No build reads GPUREADY_BUILT_FOR. It makes torch and the toolkit part of the installer's cache key.
  // untranslated: written into pyproject.toml
  return {
      {"TORCH_CUDA_ARCH_LIST", torch_arch_list(stack, problem)},
      {"GPUREADY_BUILT_FOR", fmt::format("torch {}, nvcc {}", stack.full_version(), stack.toolkit.version)}};
}

std::map<std::string, std::string> build_variables(const ExtensionSource& extension, const Stack& stack,
                                                   const PlanProblem& problem) {
  const catalog::BuildRecipe& recipe = *problem.stacks.extension.at(extension.name).build;
  auto variables = common_build_variables(stack, problem);
  variables.insert(recipe.variables.begin(), recipe.variables.end());
  if (!recipe.arch_variable.empty()) {
    variables[recipe.arch_variable] = recipe_arch_list(recipe, build_capabilities(stack, problem));
  }
  return variables;
}

int build_jobs(const catalog::BuildRecipe& recipe, const BuildHost& host) {
  const std::int64_t by_memory = host.memory_bytes / (std::int64_t{std::max(recipe.job_gib, 1)} << 30);
  return static_cast<int>(std::clamp<std::int64_t>(by_memory, 1, std::max(host.processors, 1)));
}

std::string packages_folder(const Stack& stack) {
  return fmt::format("lib/python{}/site-packages", stack.python.series);
}

ShellSettings shell_settings_for(const Stack& stack, const PlanProblem& problem,
                                 const std::string& environment) {
  ShellSettings shell{.set = problem.request.host.nccl_settings};
  if (stack.toolkit.kind == ToolkitKind::unneeded) {
    return shell;
  }
  shell.modules = problem.request.host.modules;
  shell.set["TORCH_CUDA_ARCH_LIST"] = torch_arch_list(stack, problem);
  const std::string home = stack.toolkit.kind == ToolkitKind::python_packages
                               ? fmt::format("{}/{}", environment, k_toolkit_folder)
                               : stack.toolkit.home;
  if (!home.empty()) {
    shell.set["CUDA_HOME"] = home;
  }
  if (!home.empty() && home != "/usr") {
    shell.prepend["PATH"] = {home + "/bin"};
  }
  if (const HostCompiler compiler = choose_compiler(stack, problem); !compiler.cxx.empty()) {
    shell.set["CC"] = compiler.cc;
    shell.set["CXX"] = compiler.cxx;
  }
  // torch's distributed headers include nccl.h, which no toolkit has.
  Strings headers{"nvidia/nccl/include"};
  for (const ExtensionSource& extension : stack.builds()) {
    append(headers, problem.stacks.extension.at(extension.name).build->headers);
  }
  for (const std::string& folder : headers) {
    add_once(shell.prepend["CPATH"], fmt::format("{}/{}/{}", environment, packages_folder(stack), folder));
  }
  return shell;
}

}  // namespace gpuready::plan
