#include "plan/refusal.h"

#include "catalog/cause_ids.h"
#include "plan/supplies.h"
#include "util/dates.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

struct NearMiss {
  Stack stack;
  std::vector<Obstacle> obstacles;
};

Strings version_conditions(const PlanProblem& problem) {
  Strings conditions;
  for (const formats::Requirement& requirement : problem.needs.torch_conditions) {
    add_once(conditions, requirement.unconditional());
  }
  return conditions;
}

std::optional<Stack> best_stack_for(PlanRequest request, const PlanProblem& problem) {
  const auto stacks = rank_stacks(PlanProblem(std::move(request), problem.facts, problem.catalog));
  return stacks.empty() ? std::nullopt : std::optional(stacks.front());
}

// Fewest obstacles first; among equals, the one that keeps to what was asked for, then the newest.
std::vector<NearMiss> near_misses(const PlanProblem& problem) {
  std::vector<NearMiss> misses = mapped(all_stacks(problem), [&](const Stack& stack) {
    return NearMiss{stack, obstacles_of(stack, problem)};
  });
  std::stable_sort(misses.begin(), misses.end(), [](const NearMiss& a, const NearMiss& b) {
    const auto key = [](const NearMiss& miss) {
      return std::tuple(has(miss.obstacles, Obstacle::platform), has(miss.obstacles, Obstacle::requirement),
                        has(miss.obstacles, Obstacle::source), miss.obstacles.size());
    };
    return key(a) != key(b) ? key(a) < key(b) : formats::is_older(b.stack.version, a.stack.version);
  });
  return misses;
}

const NeededExtension& unsupplied_extension(const Stack& stack, const PlanProblem& problem) {
  const Supply* lacking =
      first(stack.supplies, [](const Supply& supply) { return supply.kind == SupplyKind::none; });
  return *first(problem.needs.extensions,
                [&](const NeededExtension& needed) { return needed.name == lacking->name; });
}

std::string describe_lacking_supply(const Stack& stack, const PlanProblem& problem) {
  const NeededExtension& extension = unsupplied_extension(stack, problem);
  if (extension.options.empty()) {
    return fmt::format("cannot have {}: no release that is known or on the index meets {}", extension.name,
                       format_list(extension.conditions));
  }
  const ReleaseOption& option = extension.options.front();
  const Limit* limit = broken_limit(option.limits, stack);
  const Limit* build_limit = broken_limit(option.build_limits, stack);
  const std::string subject =
      extension.conditions.empty() ? extension.name : format_list(extension.conditions);
  if (limit != nullptr) {
    return fmt::format("does not go with {}, which needs {}", subject, limit->condition.text);
  }
  return fmt::format(
      "has no wheel of {} that can be had for Python {}{}", subject, stack.python.series,
      build_limit != nullptr ? ", and its source builds only with " + build_limit->condition.text : "");
}

void offer_change(const NearMiss& miss, const PlanProblem& problem, report::FixValues& values) {
  const Stack& stack = miss.stack;
  const Obstacle obstacle = miss.obstacles.front();
  if (obstacle == Obstacle::python) {
    values.emplace(fix::python, Strings{stack.release->python.back()});
  } else if (obstacle == Obstacle::toolkit) {
    values.emplace(fix::toolkit, Strings{stack.build->cuda});
  } else if (obstacle == Obstacle::limit) {
    values.emplace(fix::package, Strings{broken_limit(problem.needs.limits, stack)->package});
  } else if (obstacle == Obstacle::supply) {
    const NeededExtension& extension = unsupplied_extension(stack, problem);
    values.emplace(extension.conditions.empty() ? fix::package : fix::unpinned, Strings{extension.name});
  } else if (obstacle == Obstacle::glibc) {
    values.emplace(fix::glibc, Strings{stack.build->glibc});
  } else if (obstacle == Obstacle::driver) {
    const std::string driver = problem.catalog.cuda.oldest_driver_for(stack.build->cuda).value_or("");
    Strings& oldest = values.emplace(fix::driver, Strings{driver}).first->second;
    oldest = formats::is_older(driver, oldest.front()) ? Strings{driver} : oldest;
  }
}

}  // namespace

std::string describe_obstacle(Obstacle obstacle, const Stack& stack, const PlanProblem& problem) {
  const catalog::TorchBuild& build = *stack.build;
  const snapshot::Target& target = problem.request.target;
  switch (obstacle) {
    case Obstacle::requirement:
      return fmt::format("does not go with {}", format_list(version_conditions(problem)));
    case Obstacle::platform:
      return fmt::format("has no CUDA build for {}", target.platform);
    case Obstacle::source:
      return fmt::format("is not in {}, from which the project takes torch", problem.request.own_torch->url);
    case Obstacle::glibc:
      return fmt::format("needs glibc {} or newer, and the target has {}", build.glibc, target.glibc);
    case Obstacle::gpu:
      return fmt::format(
          "has GPU code for {}, which does not run on {}",
          format_list(mapped(build.sass, [](int arch) { return fmt::format("sm_{}", arch); }), 10),
          target.describe_gpus());
    case Obstacle::driver:
      return fmt::format("needs driver {} or newer, and the driver is {}",
                         problem.catalog.cuda.oldest_driver_for(build.cuda).value_or("(unknown)"),
                         target.driver.value_or(""));
    case Obstacle::limit: {
      const Limit& limit = *broken_limit(problem.needs.limits, stack);
      return fmt::format("{}does not meet {}, which {} needs{}",
                         limit.condition.name == "python" ? "on Python " + stack.python.series + " " : "",
                         limit.condition.text, limit.package,
                         limit.because.empty() ? "" : " (" + limit.because + ")");
    }
    case Obstacle::supply:
      return describe_lacking_supply(stack, problem);
    case Obstacle::toolkit: {
      const auto exact = exact_toolkit_package(stack, problem);
      return fmt::format("needs CUDA toolkit {} to build {}, and the toolkit is {}",
                         exact ? build.cuda : fmt::format("{}.x", formats::major_of(build.cuda)),
                         exact.value_or(stack.builds().front().name), target.toolkit.value_or(""));
    }
    case Obstacle::python:
      break;
  }
  return fmt::format("is built for Python {} to {}, and not for {}", stack.release->python.front(),
                     stack.release->python.back(), stack.python.series);
}

bool refuse_packages(const PlanProblem& problem, report::Report& report) {
  const std::size_t before = report.findings.size();
  const auto gpu_where = [&](const auto& refused) {
    return first(problem.request.target.gpus,
                 [&](const snapshot::TargetGpu& gpu) { return gpu.capability && refused(*gpu.capability); });
  };
  for (const std::string& package : problem.needs.packages) {
    const catalog::PackageKnowledge known = problem.catalog.about(package);
    if (const auto* gpu = gpu_where([&](int capability) { return capability < known.oldest_capability; })) {
      report::Finding finding = snapshot::gpu_limit_finding(package, known, *gpu);
      if (!any(problem.request.requirements,
               [&](const formats::Requirement& asked) { return asked.name == package; })) {
        finding.evidence.emplace_back("it comes with the packages or extras that were asked for");
      }
      report.add(std::move(finding));
    }
  }
  for (const NeededExtension& extension : problem.needs.extensions) {
    const std::vector<int>& only = extension.known->capabilities;
    if (const auto* gpu =
            gpu_where([&](int capability) { return !only.empty() && !has(only, capability); })) {
      report.add(
          {cause::gpu_arch_unsupported,
           report::Severity::error,
           extension.name,
           fmt::format("It does not run on the {}.", gpu->name),
           {fmt::format(
               "it is made for compute capability {}, and the {} has {}",
               format_list(mapped(only, [](int capability) { return formats::capability_text(capability); })),
               gpu->name, formats::capability_text(*gpu->capability))},
           {{fix::without_it, {extension.known->instead}}}});
    }
  }
  for (const catalog::PackageRule* rule : problem.needs.rules) {
    if (const auto* other =
            first(rule->excludes, [&](const std::string& name) { return problem.needs.includes(name); })) {
      report.add({cause::no_solution,
                  report::Severity::error,
                  rule->when,
                  fmt::format("It cannot share an environment with {}.", *other),
                  {rule->because},
                  {{fix::package, {*other}}}});
    }
  }
  return report.findings.size() > before;
}

std::optional<Stack> nearest_stack(const PlanProblem& problem) {
  PlanRequest request = problem.request;
  IndexFacts facts = problem.facts;
  const auto is_on_torch = [&](const formats::Requirement& r) {
    return is_torch_or_companion(r.name, problem.catalog);
  };
  for (formats::Requirement& requirement : request.requirements) {
    if (is_on_torch(requirement)) {
      requirement.specifiers.clear();
    }
  }
  // The newest release that the conditions allow stands for the project's time.
  facts.cutoff_day.reset();
  for (const auto& [version, release] : problem.catalog.torch.release) {
    const auto allows = [&, &version = version](const formats::Requirement& r) {
      return r.name != "torch" || r.accepts(version) || exact_version(r) == version;
    };
    if (all(problem.needs.torch_conditions, allows)) {
      facts.cutoff_day = std::max(facts.cutoff_day, parse_day(release.released));
    }
  }
  const auto is_before_any_known = [](const formats::Requirement& r) {
    return r.name == "torch" && any(r.specifiers, [](const formats::Specifier& s) {
             return !s.comparison.starts_with('>') && (s.version.starts_with("1.") || s.comparison == "<");
           });
  };
  if (!facts.cutoff_day && any(problem.needs.torch_conditions, is_before_any_known)) {
    facts.cutoff_day = 0;
  }
  const auto stacks = rank_stacks(PlanProblem(std::move(request), std::move(facts), problem.catalog));
  return stacks.empty() ? std::nullopt : std::optional(stacks.front());
}

report::Finding explain_refusal(const PlanProblem& problem) {
  report::Finding finding{cause::no_solution, report::Severity::error, "torch",
                          "No CUDA build of torch meets all that was asked."};
  const std::vector<NearMiss> misses = near_misses(problem);
  if (misses.empty()) {
    finding.evidence.emplace_back("the project's requires-python allows no Python that torch is built for");
    return finding;
  }
  const NearMiss& closest = misses.front();
  if (has(closest.obstacles, Obstacle::requirement)) {
    Strings known = mapped(problem.catalog.torch.release, [](const auto& entry) { return entry.first; });
    std::sort(known.begin(), known.end(), formats::is_older);
    finding.evidence.push_back(
        fmt::format("no known CUDA build for {} meets {}; this gpuready knows torch {} to {}",
                    problem.request.target.platform, format_list(version_conditions(problem)), known.front(),
                    known.back()));
    finding.values[fix::unknown] = {};
  }
  std::vector<std::vector<Obstacle>> told;
  for (const NearMiss& miss : misses) {
    const bool relevant =
        !has(miss.obstacles, Obstacle::requirement) && !has(miss.obstacles, Obstacle::platform);
    if (relevant && miss.obstacles.size() == closest.obstacles.size() && !has(told, miss.obstacles)) {
      told.push_back(miss.obstacles);
      const Strings clauses =
          mapped(miss.obstacles, [&](Obstacle o) { return describe_obstacle(o, miss.stack, problem); });
      finding.evidence.push_back(
          fmt::format("torch {} {}", miss.stack.full_version(), join(clauses, "; it ")));
    }
    if (miss.obstacles.size() == 1) {
      offer_change(miss, problem, finding.values);
    }
  }
  if (problem.request.fixed_python) {
    PlanRequest any_python = problem.request;
    any_python.fixed_python.reset();
    finding.values.erase(fix::python);
    if (const auto stack = best_stack_for(std::move(any_python), problem)) {
      finding.values[fix::python] = {stack->python.series};
    }
  }
  if (const auto& own = problem.request.own_torch) {
    finding.evidence.push_back(fmt::format("the project takes torch from {}", own->url));
  }
  const auto blocked_by = [&](Obstacle obstacle) {
    return all(misses, [&](const NearMiss& miss) {
      return has(miss.obstacles, obstacle) || has(miss.obstacles, Obstacle::platform);
    });
  };
  if (blocked_by(Obstacle::gpu) && !has(closest.obstacles, Obstacle::platform)) {
    return {cause::gpu_arch_unsupported,
            report::Severity::error,
            "torch",
            fmt::format("No known build of torch runs on {}.", problem.request.target.describe_gpus()),
            finding.evidence,
            {{fix::other_gpu, {}}}};
  }
  return finding;
}

}  // namespace gpuready::plan
