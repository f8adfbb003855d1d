#include "plan/builds.h"

#include "plan/supplies.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

std::string torch_arch_list(const std::vector<int>& capabilities) {
  return join(mapped(capabilities, [](int capability) { return formats::capability_text(capability); }), ";");
}

// The closest choice whose code runs on each GPU: flash-attn compiles nothing for 86, and needs 80.
Strings own_arch_list(const catalog::BuildRecipe& recipe, const std::vector<int>& capabilities) {
  Strings archs;
  for (const int capability : capabilities) {
    int chosen = capability;
    for (const int choice : recipe.arch_choices) {
      chosen = choice / 10 == capability / 10 && choice <= capability ? choice : chosen;
    }
    add_once(archs, std::to_string(chosen));
  }
  return archs;
}

// The first of the host's compilers that this nvcc takes; the usual one when none does.
const HostCompiler* choose_compiler(const Stack& stack, const BuildHost& host,
                                    const catalog::Catalog& catalog) {
  const auto release = catalog.cuda.release.find(stack.toolkit.version);
  const int newest = release == catalog.cuda.release.end() ? 0 : release->second.newest_gcc.value_or(0);
  const auto* fitting = first(host.compilers, [&](const HostCompiler& compiler) {
    return newest == 0 || compiler.gcc_major <= newest;
  });
  return fitting != nullptr || host.compilers.empty() ? fitting : &host.compilers.front();
}

}  // namespace

std::vector<int> build_capabilities(const Stack& stack, const PlanProblem& problem) {
  std::vector<int> capabilities;
  for (const snapshot::TargetGpu& gpu : problem.request.target.gpus) {
    if (gpu.capability) {
      add_once(capabilities, *gpu.capability);
    }
  }
  if (capabilities.empty()) {
    const auto release = problem.catalog.cuda.release.find(stack.toolkit.version);
    capabilities = filtered(problem.catalog.torch.assumed_capabilities, [&](int capability) {
      return has(stack.build->sass, capability) &&
             (release == problem.catalog.cuda.release.end() || release->second.targets.empty() ||
              has(release->second.targets, capability));
    });
  }
  std::sort(capabilities.begin(), capabilities.end());
  return capabilities;
}

std::map<std::string, std::string> common_build_variables(const Stack& stack, const PlanProblem& problem) {
  // No build reads the second. It is there because the installer's cache does not know of the toolkit.
  return {
      {"TORCH_CUDA_ARCH_LIST", torch_arch_list(build_capabilities(stack, problem))},
      {"GPUREADY_BUILT_FOR", fmt::format("torch {}, nvcc {}", stack.full_version(), stack.toolkit.version)}};
}

std::map<std::string, std::string> build_variables(const Supply& supply, const Stack& stack,
                                                   const PlanProblem& problem) {
  const catalog::BuildRecipe& recipe = *problem.stacks.extension.at(supply.name).build;
  auto variables = common_build_variables(stack, problem);
  variables.insert(recipe.variables.begin(), recipe.variables.end());
  if (!recipe.arch_variable.empty()) {
    variables[recipe.arch_variable] = join(own_arch_list(recipe, build_capabilities(stack, problem)), ";");
  }
  return variables;
}

int build_jobs(const catalog::BuildRecipe& recipe, const BuildHost& host) {
  const std::int64_t by_memory = host.memory / (std::int64_t{std::max(recipe.job_gib, 1)} << 30);
  return static_cast<int>(std::clamp<std::int64_t>(by_memory, 1, std::max(host.processors, 1)));
}

std::string packages_folder(const Stack& stack) {
  return fmt::format("lib/python{}/site-packages", stack.python.series);
}

ShellSettings plan_shell(const Stack& stack, const PlanProblem& problem, const std::string& environment) {
  ShellSettings shell{.set = problem.request.host.nccl_settings};
  if (stack.toolkit.kind == ToolkitKind::unneeded) {
    return shell;
  }
  shell.modules = problem.request.host.modules;
  shell.set["TORCH_CUDA_ARCH_LIST"] = torch_arch_list(build_capabilities(stack, problem));
  const std::string home = stack.toolkit.kind == ToolkitKind::python_packages
                               ? fmt::format("{}/{}", environment, k_toolkit_folder)
                               : stack.toolkit.home;
  if (!home.empty()) {
    shell.set["CUDA_HOME"] = home;
  }
  if (!home.empty() && home != "/usr") {
    shell.prepend["PATH"] = {home + "/bin"};
  }
  if (const HostCompiler* compiler = choose_compiler(stack, problem.request.host, problem.catalog);
      compiler != nullptr && !compiler->cxx.empty()) {
    shell.set["CC"] = compiler->cc;
    shell.set["CXX"] = compiler->cxx;
  }
  // torch's distributed headers include nccl.h, which no toolkit has.
  Strings headers{"nvidia/nccl/include"};
  for (const Supply& supply : stack.builds()) {
    for (const std::string& folder : problem.stacks.extension.at(supply.name).build->headers) {
      add_once(headers, folder);
    }
  }
  shell.prepend["CPATH"] = mapped(headers, [&](const std::string& folder) {
    return fmt::format("{}/{}/{}", environment, packages_folder(stack), folder);
  });
  return shell;
}

}  // namespace gpuready::plan
