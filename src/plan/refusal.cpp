// When no stack suits, the user needs to know which conditions conflict. The stacks with the fewest
// incompatibilities show that, and a stack with only one shows a single change that would help.
#include "plan/refusal.h"

#include "catalog/cause_ids.h"
#include "plan/extension_sources.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

struct RejectedStack {
  Stack stack;
  std::vector<Incompatibility> reasons;

  bool is_due_to(Incompatibility reason) const { return has(reasons, reason); }
};

std::string list_torch_conditions(const PlanProblem& problem) {
  Strings conditions;
  for (const formats::Requirement& requirement : problem.needs.torch_conditions) {
    add_once(conditions, requirement.unconditional());
  }
  return format_list(conditions);
}

std::optional<Stack> best_stack(PlanRequest request, IndexFacts facts, const catalog::Catalog& catalog) {
  const auto stacks = rank_stacks(PlanProblem(std::move(request), std::move(facts), catalog));
  return stacks.empty() ? std::nullopt : std::optional(stacks.front());
}

// Stacks that the user asked for come first, then those with fewer incompatibilities, then newer ones.
std::vector<RejectedStack> rejected_stacks(const PlanProblem& problem) {
  std::vector<RejectedStack> rejected = mapped(all_stacks(problem), [&](const Stack& stack) {
    return RejectedStack{stack, find_incompatibilities(stack, problem)};
  });
  const auto key = [](const RejectedStack& each) {
    return std::tuple(each.is_due_to(Incompatibility::platform), each.is_due_to(Incompatibility::requirement),
                      each.is_due_to(Incompatibility::source), each.reasons.size());
  };
  std::stable_sort(rejected.begin(), rejected.end(), [&](const RejectedStack& a, const RejectedStack& b) {
    return key(a) != key(b) ? key(a) < key(b) : formats::is_older(b.stack.version, a.stack.version);
  });
  return rejected;
}

const NeededExtension& extension_without_source(const Stack& stack, const PlanProblem& problem) {
  const auto* lacking =
      first(stack.extensions, [](const auto& each) { return each.kind == SourceKind::none; });
  return *find_by_name(problem.needs.extensions, lacking->name);
}

std::string describe_missing_extension(const Stack& stack, const PlanProblem& problem) {
  const NeededExtension& extension = extension_without_source(stack, problem);
  const std::string torch = stack.full_version();
  if (extension.releases.empty()) {
    return tr(
        "torch {version} cannot have {package}: no release that is known or on the index meets {conditions}",
        torch, extension.name, format_list(extension.conditions));
  }
  const std::string name = extension.conditions.empty() ? extension.name : format_list(extension.conditions);
  if (const StackLimit* limit = first_unmet_limit(extension.releases.front().limits, stack)) {
    return tr("torch {version} does not go with {package}, which needs {condition}", torch, name,
              limit->condition.text);
  }
  if (const StackLimit* limit = first_unmet_limit(extension.releases.front().build_limits, stack)) {
    return tr(
        "torch {version} has no available wheel of {package} for Python {python}, and its source builds "
        "only with {condition}",
        torch, name, stack.python.series, limit->condition.text);
  }
  return tr("torch {version} has no available wheel of {package} for Python {python}", torch, name,
            stack.python.series);
}

std::string describe_unmet_limit(const StackLimit& limit, const Stack& stack) {
  if (limit.condition.name.empty()) {
    return tr("torch {version} does not have the CUDA version of PyPI's torch, which {package} needs",
              stack.full_version(), limit.package);
  }
  if (limit.condition.name == "python") {
    return tr("torch {version} on Python {python} does not meet {condition}, which {package} needs",
              stack.full_version(), stack.python.series, limit.condition.text, limit.package);
  }
  return tr("torch {version} does not meet {condition}, which {package} needs", stack.full_version(),
            limit.condition.text, limit.package);
}

// Offers the change that removes a stack's only incompatibility. The first offer of each kind stays, except
// that the oldest driver wins.
void offer_change(Incompatibility reason, const Stack& stack, const PlanProblem& problem,
                  report::FixValues& values) {
  if (reason == Incompatibility::python) {
    values.emplace(fix::python, Strings{stack.release->python.back()});
  } else if (reason == Incompatibility::toolkit) {
    values.emplace(fix::toolkit, Strings{stack.build->cuda});
  } else if (reason == Incompatibility::limit) {
    values.emplace(fix::package, Strings{first_unmet_limit(problem.needs.limits, stack)->package});
  } else if (reason == Incompatibility::extension) {
    const NeededExtension& extension = extension_without_source(stack, problem);
    values.emplace(extension.conditions.empty() ? fix::package : fix::unpinned, Strings{extension.name});
  } else if (reason == Incompatibility::glibc) {
    values.emplace(fix::glibc, Strings{stack.build->glibc});
  } else if (reason == Incompatibility::driver) {
    const std::string driver = problem.catalog.cuda.oldest_driver_for(stack.build->cuda).value_or("");
    if (Strings& oldest = values[fix::driver]; oldest.empty() || formats::is_older(driver, oldest.front())) {
      oldest = {driver};
    }
  }
}

// Adds the incompatibilities of the nearest stacks as evidence, each combination once.
void describe_nearest(const std::vector<RejectedStack>& rejected, const PlanProblem& problem,
                      report::Finding& finding) {
  if (rejected.front().is_due_to(Incompatibility::requirement)) {
    const Strings known =
        mapped(problem.catalog.torch.release, [](const auto& entry) { return entry.first; });
    const auto [oldest, newest] = std::minmax_element(known.begin(), known.end(), formats::is_older);
    finding.evidence.push_back(
        tr("no known CUDA build for {platform} meets {conditions}; this gpuready knows torch {oldest} to "
           "{newest}",
           problem.request.target.platform, list_torch_conditions(problem), *oldest, *newest));
    finding.values[fix::unknown] = {};
  }
  std::set<std::vector<Incompatibility>> described;
  for (const RejectedStack& each : rejected) {
    if (!each.is_due_to(Incompatibility::requirement) && !each.is_due_to(Incompatibility::platform) &&
        each.reasons.size() == rejected.front().reasons.size() && described.insert(each.reasons).second) {
      for (const Incompatibility reason : each.reasons) {
        add_once(finding.evidence, describe_incompatibility(reason, each.stack, problem));
      }
    }
    if (each.reasons.size() == 1) {
      offer_change(each.reasons.front(), each.stack, problem, finding.values);
    }
  }
  if (const auto& source = problem.request.project_torch) {
    finding.evidence.push_back(tr("the project takes torch from {url}", source->url));
  }
}

}  // namespace

std::string oldest_driver_for(const Stack& stack, const PlanProblem& problem) {
  return problem.catalog.cuda.oldest_driver_for(stack.build->cuda).value_or("?");
}

std::string describe_incompatibility(Incompatibility kind, const Stack& stack, const PlanProblem& problem) {
  const catalog::TorchBuild& build = *stack.build;
  const snapshot::Target& target = problem.request.target;
  const std::string torch = stack.full_version();
  switch (kind) {
    case Incompatibility::requirement:
      return tr("torch {version} does not go with {conditions}", torch, list_torch_conditions(problem));
    case Incompatibility::platform:
      return tr("torch {version} has no CUDA build for {platform}", torch, target.platform);
    case Incompatibility::source:
      return tr("torch {version} is not in {url}, from which the project takes torch", torch,
                problem.request.project_torch->url);
    case Incompatibility::glibc:
      return tr("torch {version} needs glibc {needed} or newer, and the target has {glibc}", torch,
                build.glibc, target.glibc);
    case Incompatibility::gpu:
      return tr("torch {version} has GPU code for {architectures}, which does not run on {gpus}", torch,
                format_list(mapped(build.sass, [](int arch) { return fmt::format("sm_{}", arch); }), 10),
                target.describe_gpus());
    case Incompatibility::driver:
      return tr("torch {version} needs driver {needed} or newer, and the driver is {driver}", torch,
                oldest_driver_for(stack, problem), target.driver.value_or(""));
    case Incompatibility::limit: {
      const StackLimit& limit = *first_unmet_limit(problem.needs.limits, stack);
      const std::string text = describe_unmet_limit(limit, stack);
      return limit.reason.empty() ? text : tr("{problem} ({reason})", text, limit.reason);
    }
    case Incompatibility::extension:
      return describe_missing_extension(stack, problem);
    case Incompatibility::toolkit: {
      const auto exact = package_needing_exact_toolkit(stack, problem);
      return tr(
          "torch {version} needs CUDA toolkit {needed} to build {package}, and the toolkit is {toolkit}",
          torch, exact ? build.cuda : fmt::format("{}.x", formats::major_of(build.cuda)),
          exact.value_or(stack.builds().front().name), target.toolkit.value_or(""));
    }
    case Incompatibility::python:
      break;
  }
  return tr("torch {version} is built for Python {oldest} to {newest}, and not for {python}", torch,
            stack.release->python.front(), stack.release->python.back(), stack.python.series);
}

Refusal refuse_packages(const PlanProblem& problem) {
  Refusal refusal;
  const auto find_gpu = [&](const auto& is_unsupported) {
    return first(problem.request.target.gpus,
                 [&](const auto& gpu) { return gpu.capability && is_unsupported(*gpu.capability); });
  };
  for (const std::string& package : problem.needs.packages) {
    const auto data = problem.catalog.about(package);
    if (const auto* gpu = find_gpu([&](int capability) { return capability < data.oldest_capability; })) {
      refusal.unsupported_packages.push_back(package);
      refusal.findings.push_back(snapshot::gpu_limit_finding(package, data, *gpu));
      if (!has_name(problem.request.requirements, package)) {
        refusal.findings.back().evidence.push_back(
            tr("it comes with the packages or extras that were asked for"));
      }
    }
  }
  for (const NeededExtension& extension : problem.needs.extensions) {
    const std::vector<int>& only = extension.data->capabilities;
    if (const auto* gpu = find_gpu([&](int capability) { return !only.empty() && !has(only, capability); })) {
      const Strings supported = mapped(only, [](int arch) { return formats::capability_text(arch); });
      const std::string evidence =
          tr("it is made for compute capability {supported}, and the {gpu} has {capability}",
             format_list(supported), gpu->name, formats::capability_text(*gpu->capability));
      refusal.unsupported_packages.push_back(extension.name);
      refusal.findings.push_back({cause::gpu_arch_unsupported, report::Severity::error, extension.name,
                                  tr("It does not run on the {gpu}.", gpu->name), Strings{evidence},
                                  report::FixValues{{fix::without_it, {extension.data->instead}}}});
    }
  }
  for (const catalog::PackageRule* rule : problem.needs.rules) {
    if (const auto* other =
            first(rule->excludes, [&](const auto& name) { return problem.needs.includes(name); })) {
      refusal.is_version_conflict = true;
      refusal.limiting_packages.insert(*other);
      refusal.findings.push_back({cause::no_solution, report::Severity::error, rule->when,
                                  tr("It cannot share an environment with {package}.", *other),
                                  Strings{rule->because}, report::FixValues{{fix::package, {*other}}}});
    }
  }
  return refusal;
}

std::optional<Stack> nearest_stack(const PlanProblem& problem) {
  PlanRequest request = problem.request;
  for (formats::Requirement& requirement : request.requirements) {
    if (is_torch_or_companion(requirement.name, problem.catalog)) {
      requirement.specifiers.clear();
    }
  }
  // Ranking prefers releases near the cutoff, so set that to the newest release that the conditions allow.
  IndexFacts facts = problem.facts;
  facts.cutoff_day.reset();
  const auto conditions =
      filtered(problem.needs.torch_conditions, [](const auto& line) { return line.name == "torch"; });
  for (const auto& entry : problem.catalog.torch.release) {
    if (all(conditions, [&](const auto& condition) { return accepts_release(condition, entry.first); })) {
      facts.cutoff_day = std::max(facts.cutoff_day, parse_day(entry.second.released));
    }
  }
  const auto predates_catalog = [](const formats::Specifier& bound) {
    return !bound.comparison.starts_with('>') && (bound.version.starts_with("1.") || bound.comparison == "<");
  };
  if (!facts.cutoff_day &&
      any(conditions, [&](const auto& condition) { return any(condition.specifiers, predates_catalog); })) {
    facts.cutoff_day = 0;
  }
  return best_stack(std::move(request), std::move(facts), problem.catalog);
}

Refusal explain_refusal(const PlanProblem& problem) {
  Refusal refusal{.is_version_conflict = true};
  report::Finding& finding =
      refusal.findings.emplace_back(report::Finding{cause::no_solution, report::Severity::error, "torch",
                                                    tr("No CUDA build of torch meets all that was asked.")});
  const std::vector<RejectedStack> rejected = rejected_stacks(problem);
  if (rejected.empty()) {
    finding.evidence = {tr("the project's requires-python allows no Python that torch is built for")};
    return refusal;
  }
  describe_nearest(rejected, problem, finding);
  const auto lacks_gpu_code = [](const RejectedStack& each) {
    return each.is_due_to(Incompatibility::gpu) || each.is_due_to(Incompatibility::platform);
  };
  if (all(rejected, lacks_gpu_code) && !rejected.front().is_due_to(Incompatibility::platform)) {
    finding.id = cause::gpu_arch_unsupported;
    finding.summary = tr("No known build of torch runs on {gpus}.", problem.request.target.describe_gpus());
    finding.values = {{fix::other_gpu, {}}};
    return {refusal.findings};
  }
  if (problem.request.fixed_python) {
    PlanRequest any_python = problem.request;
    any_python.fixed_python.reset();
    finding.values.erase(fix::python);
    if (const auto stack = best_stack(std::move(any_python), problem.facts, problem.catalog)) {
      finding.values[fix::python] = {stack->python.series};
    }
  }
  for (const auto& [key, values] : finding.values) {
    if (key == fix::python) {
      refusal.working_python = values.front();
    } else if (key == fix::package || key == fix::unpinned) {
      refusal.limiting_packages.insert(values.front());
    }
  }
  return refusal;
}

}  // namespace gpuready::plan
