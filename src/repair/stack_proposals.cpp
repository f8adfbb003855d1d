#include "repair/stack_proposals.h"

#include "os/files.h"
#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "repair/conda_changes.h"
#include "setup/build_host.h"
#include "setup/wheel_finder.h"
#include "util/dates.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {

struct StackProposer::Planning {
  setup::SetupInputs inputs;
  plan::IndexFacts facts;
  std::shared_ptr<const plan::PlanProblem> problem;
  std::vector<plan::Stack> ranked;

  void rank(const catalog::Catalog& catalog) {
    problem = std::make_shared<const plan::PlanProblem>(inputs.request, facts, catalog);
    ranked = plan::rank_stacks(*problem);
  }

  // The best stack that passes `test` and whose ready-made extensions are really on their servers.
  template <typename Test>
  std::optional<plan::Stack> best_available(Test test, const catalog::Catalog& catalog, Strings& obstacles) {
    constexpr int k_most_tries = 8;
    std::vector<setup::UnreachableSource> unreachable;
    setup::WheelFinder finder(inputs, unreachable);
    for (int tries = 0; tries < k_most_tries; ++tries) {
      rank(catalog);
      plan::Stack* stack = first(ranked, test);
      if (stack == nullptr) {
        break;
      }
      if (finder.confirm(*stack, *problem, facts)) {
        return *stack;
      }
    }
    for (const setup::UnreachableSource& source : unreachable) {
      add_once(obstacles, fmt::format("{}: {}", source.name, join(source.evidence, " ")));
    }
    return std::nullopt;
  }
};

StackProposer::Planning StackProposer::plan_for(const Strings& requirements) const {
  const RepairInputs& known = m_tools.inputs;
  Planning planning{{.project = known.project,
                     .managed = known.managed,
                     .indexes = known.indexes,
                     .torch_index = known.torch_index}};
  plan::PlanRequest& request = planning.inputs.request;
  for (const std::string& text : requirements) {
    request.requirements.push_back(formats::Requirement::parse(text).value_or(formats::Requirement()));
  }
  request.constraints.assign(known.pins.begin(), known.pins.end());
  request.target = m_tools.target;
  request.fixed_python = {formats::major_minor(known.python.version), known.python.version,
                          known.python.interpreter};
  request.stacks = &known.stacks;
  setup::probe_build_host(planning.inputs, m_machine, known.probe.files, m_tools.catalog);
  return planning;
}

bool StackProposer::has_installed_torch(const plan::Stack& stack) const {
  const auto& torch = m_environment.torch;
  return torch && stack.version == plan::public_version(torch->version) &&
         stack.build->cuda == formats::major_minor(torch->cuda.value_or(""));
}

bool StackProposer::add_build_settings(const Planning& planning, const plan::Stack& stack, Change& change) {
  const std::string own_toolkit = join_path(m_environment.python.prefix, plan::k_toolkit_folder);
  const bool has_toolkit = stack.toolkit.kind == plan::ToolkitKind::installed
                               ? !stack.toolkit.home.empty()
                               : os::exists(own_toolkit + "/bin/nvcc");
  if (!has_toolkit) {
    add_once(m_obstacles,
             tr("compiling {package} needs CUDA toolkit {cuda}; install or load it, and set CUDA_HOME",
                change.name, stack.build->cuda));
    return false;
  }
  const plan::PlanProblem& problem = *planning.problem;
  for (const auto& [name, value] : plan::shell_settings_for(stack, problem, m_environment.python.prefix)
                                       .applied_to(os::all_variables())) {
    change.build_variables[name] = value.value_or("");
  }
  const catalog::Extension* known = find_mapped(problem.stacks.extension, change.name);
  const catalog::BuildRecipe recipe =
      known != nullptr && known->build ? *known->build : catalog::BuildRecipe();
  if (const plan::ExtensionSource* source = find_by_name(stack.extensions, change.name)) {
    change.build_variables.merge(plan::build_variables(*source, stack, problem));
  }
  change.build_variables["MAX_JOBS"] = std::to_string(plan::build_jobs(recipe, problem.request.host));
  change.build_tools = recipe.tools;
  return true;
}

std::optional<Changes> StackProposer::extension_changes(const Planning& planning, const plan::Stack& stack) {
  Changes changes;
  for (const plan::ExtensionSource& extension : stack.extensions) {
    if (m_environment.package(extension.name) == nullptr) {
      continue;
    }
    Strings names = plan::siblings_of(extension, stack, *planning.problem);
    names.push_back(extension.name);
    for (const std::string& name : names) {
      Change& change = changes[name] = m_tools.change_to(m_environment, name, extension.version);
      if (const std::string* url = find_mapped(extension.urls, name)) {
        change.url = *url;
        change.source = ChangeSource::wheel;
      }
    }
    if (extension.kind == plan::SourceKind::wheel) {
      continue;
    }
    Change& change = changes.at(extension.name);
    change.source = ChangeSource::build;
    change.builds_with_torch = true;
    if (extension.kind != plan::SourceKind::build || !add_build_settings(planning, stack, change)) {
      return std::nullopt;
    }
    if (const auto& git = planning.problem->stacks.extension.at(extension.name).build->git) {
      change.url = fmt::format("git+{}@{}", git->url, git->revision);
    }
  }
  return changes;
}

std::vector<Proposal> StackProposer::other_torch() {
  Strings members;
  for (const snapshot::Package& package : m_environment.packages) {
    if (plan::is_torch_or_companion(package.name, m_tools.catalog) ||
        m_tools.inputs.stacks.extension.contains(package.name)) {
      if (const auto reason = m_tools.kept.why_kept(package.name)) {
        add_once(m_obstacles, *reason);
        return {};
      }
      members.push_back(package.name);
    }
  }
  if (m_tools.inputs.project.all().sources.contains("torch")) {
    add_once(m_obstacles, tr("the project names the index of torch in [tool.uv.sources]; change it there"));
    return {};
  }
  const std::string installed = plan::public_version(m_environment.package("torch")->version);
  if (m_tools.conda.names().contains("torch")) {
    return {conda_cuda_build(m_environment, m_tools)};
  }
  Planning planning = plan_for(members);
  planning.rank(m_tools.catalog);
  const auto day_of = [&](const std::string& version) {
    return parse_day(mapped_or(m_tools.catalog.torch.release, version).released);
  };
  const int own_day = day_of(installed).value_or(m_tools.releases.day_of("torch", installed).value_or(0));
  // PyTorch's own index may be out of reach, so both it and the default index get their nearest releases.
  constexpr std::ptrdiff_t k_releases_for_each_source = 2;
  std::map<plan::TorchSource, std::map<int, std::string>> nearest;
  for (const plan::Stack& stack : planning.ranked) {
    nearest[stack.source].emplace(std::abs(day_of(stack.version).value_or(0) - own_day), stack.version);
  }
  if (nearest.empty()) {
    add_once(m_obstacles, tr("no release of torch suits the target, Python {version} and the project's pins; "
                             "`gpuready plan torch` says why",
                             formats::major_minor(m_environment.python.version)));
  }
  std::vector<Proposal> proposals;
  for (auto& [source, releases] : nearest) {
    releases.erase(std::next(releases.begin(), std::min(std::ssize(releases), k_releases_for_each_source)),
                   releases.end());
    for (const auto& [days, version] : releases) {
      const auto stack = planning.best_available(
          [&source = source, &version = version](const plan::Stack& each) {
            return each.source == source && each.version == version;
          },
          m_tools.catalog, m_obstacles);
      auto changes =
          stack && !has_installed_torch(*stack) ? extension_changes(planning, *stack) : std::nullopt;
      if (!changes) {
        continue;
      }
      const std::string index = source == plan::TorchSource::torch_index
                                    ? join_path(m_tools.inputs.torch_index, stack->build->tag())
                                    : "";
      auto versions = stack->release->companions;
      versions["torch"] = version;
      for (const auto& [name, wanted] : versions) {
        if (has(members, name)) {
          (*changes)[name] = m_tools.change_to(m_environment, name, wanted + stack->local_version, index);
        }
      }
      proposals.push_back(
          {*changes, std::min(days / 180.0, 4.0) + (index.empty() ? 0 : 0.2), day_of(version)});
    }
  }
  return proposals;
}

std::vector<Proposal> StackProposer::other_build(const std::string& name) {
  std::vector<Proposal> proposals;
  const std::string installed = plan::public_version(m_environment.package(name)->version);
  for (const std::string& requirement : {fmt::format("{}=={}", name, installed), name}) {
    Planning planning =
        plan_for({"torch==" + plan::public_version(m_environment.torch->version), requirement});
    const auto stack = planning.best_available(
        [&](const plan::Stack& each) { return has_installed_torch(each); }, m_tools.catalog, m_obstacles);
    if (const auto changes = stack ? extension_changes(planning, *stack) : std::nullopt;
        changes && !changes->empty()) {
      proposals.push_back({*changes, requirement == name ? 0.0 : -0.2});
    }
  }
  return proposals;
}

bool StackProposer::prepare_build(Change& change) {
  if (!change.builds_with_torch || !change.build_variables.empty()) {
    return true;
  }
  change.build_variables = m_tools.catalog.about(change.name).build_variables;
  const bool uses_cuda =
      !m_tools.catalog.about(change.name).kernel_modules.empty() ||
      any(m_environment.binaries, [&](const snapshot::Binary& binary) {
        return binary.package == change.name && (binary.cuda_major || !binary.kernels.empty());
      });
  if (!uses_cuda || !m_environment.torch) {
    return true;
  }
  // Many builds leave their kernels out where they see no GPU, unless this is set.
  change.build_variables["FORCE_CUDA"] = "1";
  Planning planning = plan_for({"torch==" + plan::public_version(m_environment.torch->version), change.name});
  planning.facts.built_with_torch = {change.name};
  planning.rank(m_tools.catalog);
  const plan::Stack* stack =
      first(planning.ranked, [&](const plan::Stack& each) { return has_installed_torch(each); });
  // For a torch that the data does not know, the shell's own settings apply.
  return stack == nullptr || add_build_settings(planning, *stack, change);
}

}  // namespace gpuready::repair
