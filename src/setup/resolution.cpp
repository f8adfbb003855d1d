#include "setup/resolution.h"

#include <functional>

#include "plan/refusal.h"
#include "plan/supplies.h"
#include "setup/draft.h"
#include "setup/wheel_finder.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

constexpr int k_most_attempts = 20;

bool mentions_package(std::string_view text, const std::string& name) {
  return any(words(text),
             [&](std::string_view word) { return word.substr(0, word.find_first_of("=<>![,{")) == name; });
}

class Resolver {
public:
  Resolver(Job& job, const Draft* draft, const Catalog& catalog, Report& report)
      : m_job(job),
        m_request(job.request),
        m_draft(draft),
        m_catalog(catalog),
        m_report(report),
        m_wheels(job, report) {}

  Result<std::optional<Resolution>> run() {
    if (!rank()) {
      return give_up(std::nullopt);
    }
    if (m_draft == nullptr) {
      m_report.skip(
          {"index-unreachable", "no-solution"},
          "--offline plans from the built-in data alone: no wheel was confirmed, no index was asked, and "
          "dependencies were not resolved");
      return conclude(*m_best, catalog_packages(*m_best, m_request));
    }
    return probe_indexes().and_then([&] { return explore(); }).and_then([&] { return try_stacks(); });
  }

private:
  using StackTest = std::function<bool(const Stack&)>;

  // Finds the best stack from all that is known so far.
  bool rank() {
    m_request.needs = work_out_needs(m_request);
    const std::vector<Stack> stacks = rank_stacks(m_request, m_catalog);
    const Stack* best = first(stacks, [&](const Stack& stack) {
      return !any(m_exclusions, [&](const StackTest& excludes) { return excludes(stack); });
    });
    m_best = best != nullptr ? std::optional(*best) : std::nullopt;
    return m_best.has_value();
  }

  std::string index_of(const Stack& stack) const { return join_path(m_job.torch_index, stack.build->tag()); }

  ProjectChange change_for(const Stack& stack, Purpose purpose) {
    ProjectChange change{
        .add = m_job.additions,
        .user_constraints = mapped(m_job.from_files.constraints, [](const Requirement& r) { return r.text; }),
        .find_links = m_job.from_files.find_links,
        .requirement_files = m_job.requirement_files,
        .indexes = m_job.indexes.entries,
        .target =
            m_request.target.named ? flags_for(m_request.target, m_catalog) : m_job.project.settings.target};
    std::optional<std::string> torch_index;
    if (purpose == Purpose::exploring) {
      // uv favours what is listed first, so torch and its companions go last.
      std::stable_partition(change.add.begin(), change.add.end(),
                            [&](const Requirement& r) { return !is_torch_or_companion(r.name, m_catalog); });
    } else if (stack.source == TorchSource::torch_index) {
      // PyTorch's index also carries torch's dependencies, so it can stand in for a default that is down.
      const auto role = m_default_is_down ? IndexEntry::Role::extra : IndexEntry::Role::only_named_packages;
      change.indexes.insert(change.indexes.begin(), m_job.indexes.entry_for(index_of(stack), role));
      torch_index = change.indexes.front().name;
    }
    state_stack(change, stack, torch_index, purpose, m_job.project, m_request, m_catalog);
    return change;
  }

  void warn_unreachable(const std::string& index, const Completion& completion) {
    Strings said = last_words(completion);
    said.erase(said.begin() + 1, said.end() - (said.size() > 1 ? 1 : 0));
    m_report.add({"index-unreachable", Severity::warning, without_credentials(index),
                  "This package index cannot be reached, so the plan does without it.", said});
    m_held_back = without_credentials(index) + " cannot be reached";
  }

  void probe_torch_index(const Stack& stack) {
    const std::string index = index_of(stack);
    m_probed.push_back(index);
    auto probe = m_draft->start_probe(stack, index);
    const Completion completion = probe ? probe->wait() : Completion{.errors = probe.error().message};
    // A refusal may concern one CUDA build alone; a failed connection concerns them all.
    const bool refused = is_unsatisfiable(completion);
    if (refused && contains(completion.errors, "no version of torch")) {
      return;
    }
    if (!any(m_report.findings, [&](const Finding& f) {
          return f.subject.starts_with(without_credentials(m_job.torch_index));
        })) {
      warn_unreachable(refused ? index : m_job.torch_index, completion);
    }
    m_exclusions.emplace_back([this, refused, index](const Stack& other) {
      return other.source == TorchSource::torch_index && (!refused || index_of(other) == index);
    });
    for (const auto& [name, source] : m_request.stacks->wheel_source) {
      append(m_request.ruled_out,
             !refused && contains(source.url, "{torch_index}") ? Strings{name} : Strings());
    }
  }

  Result<void> probe_indexes() {
    print_progress("Asking the package indexes");
    const Stack best = *m_best;
    auto default_probe = m_draft->write(best, {.indexes = m_job.indexes.entries}).and_then([&] {
      return m_draft->start_probe(best, std::nullopt);
    });
    if (!default_probe) {
      return fail(default_probe.error());
    }
    if (best.source == TorchSource::torch_index) {
      probe_torch_index(best);
    }
    const Completion answer = default_probe->wait();
    if (answer.timed_out || contains(answer.errors, "Failed to fetch") ||
        contains(answer.errors, "Request failed")) {
      m_default_is_down = true;
      warn_unreachable(m_job.indexes.default_url, answer);
      m_exclusions.emplace_back(
          [](const Stack& stack) { return stack.source == TorchSource::default_index; });
    }
    return {};
  }

  Result<Completion> resolve(const Stack& stack, Purpose purpose) {
    return m_draft->write(stack, change_for(stack, purpose)).and_then([&] {
      return m_draft->resolve(stack);
    });
  }

  bool affects_plan(const std::string& name) const {
    return name != "torch" &&
           (m_request.stacks->extension.contains(name) || is_torch_or_companion(name, m_catalog) ||
            m_catalog.about(name).compiles == RunTimeBuild::cuda_code ||
            m_catalog.about(name).oldest_capability > 0 ||
            any(m_request.stacks->package_rule,
                [&](const auto& entry) { return Requirement::parse(entry.second.when)->name == name; }));
  }

  // Notes the packages that came as someone's dependency. Those that `pinned` put there itself tell nothing.
  bool learn(const std::vector<PlannedPackage>& packages, const Stack* pinned) {
    Strings own;
    for (const Supply& supply : pinned != nullptr ? pinned->supplies : std::vector<Supply>()) {
      own.push_back(supply.name);
      append(own, siblings_of(supply, *pinned, m_request));
    }
    bool is_news = false;
    for (const PlannedPackage& package : packages) {
      if (!has(own, package.name) && affects_plan(package.name) &&
          m_request.found.emplace(package.name, package.version).second) {
        is_news |=
            !is_torch_or_companion(package.name, m_catalog) || !has(m_request.needs.packages, package.name);
      }
    }
    return is_news;
  }

  // Pinning torch first would make uv fall back to ancient releases of a package that wants an older torch.
  Result<void> explore() {
    if (m_default_is_down || !m_job.has_other_packages(m_catalog) || !rank()) {
      return {};
    }
    // Wheels may yet rule the best stack out, so the limit is the newest torch of any.
    Stack newest = *m_best;
    for (const Stack& stack : rank_stacks(m_request, m_catalog)) {
      newest = stack.python.series == newest.python.series && is_older(newest.version, stack.version)
                   ? stack
                   : newest;
    }
    return resolve(newest, Purpose::exploring).map([&](const Completion& completion) {
      const auto packages = read_pylock(completion.output);
      const auto* torch =
          first(packages, [](const PlannedPackage& package) { return package.name == "torch"; });
      if (torch != nullptr && is_older(torch->version, newest.version) &&
          m_best->full_version() != m_request.earlier_torch) {
        m_held_back = "the other packages allow no newer one";
        m_request.newest_torch = torch->version;
      }
      learn(packages, nullptr);
      for (const PlannedPackage& package : packages) {
        const auto known = m_request.stacks->extension.find(package.name);
        if (known != m_request.stacks->extension.end() && known->second.build &&
            known->second.siblings.empty() && !known->second.unlisted && !package.index_wheel.empty()) {
          m_request.default_wheels[package.name] = package.index_wheel;
        }
      }
    });
  }

  // Drops what would fail for the same reason.
  void rule_out(const Stack& failed, const std::string& reason) {
    for (const auto& [name, extension] : m_request.stacks->extension) {
      if (extension.unlisted && !has(m_request.needs.packages, name) && mentions_package(reason, name)) {
        m_request.found.emplace(name, "");
        return;
      }
    }
    for (const Supply& supply : failed.supplies) {
      if (mentions_package(reason, supply.name) ||
          any(siblings_of(supply, failed, m_request),
              [&](const std::string& name) { return mentions_package(reason, name); })) {
        // What has nothing to do with torch is wrong for every stack.
        m_request.ruled_out.push_back(mentions_package(reason, "torch") ||
                                              mentions_package(reason, "triton") || contains(reason, "Python")
                                          ? supply_key(supply, failed)
                                          : compose("{} {}", supply.name, supply.version));
        return;
      }
    }
    const bool about_torch = contains(reason, "torch") || contains(reason, "cuda-toolkit");
    const bool about_python = contains(reason, "Python");
    m_exclusions.emplace_back([=](const Stack& stack) {
      const bool same_torch = stack.version == failed.version &&
                              (failed.source == TorchSource::default_index || stack.build == failed.build);
      return (!about_torch || (same_torch && stack.source == failed.source)) &&
             (!about_python || stack.python.series == failed.python.series);
    });
  }

  Result<std::optional<Resolution>> try_stacks() {
    std::optional<Finding> conflict;
    for (int attempt = 0; attempt < k_most_attempts && interruption() == 0 && rank();) {
      Stack stack = *m_best;
      if (refuse_packages(m_request, m_catalog, m_report)) {
        return std::nullopt;
      }
      if (stack.source == TorchSource::torch_index && !has(m_probed, index_of(stack))) {
        probe_torch_index(stack);
        continue;
      }
      if (!m_wheels.confirm(stack)) {
        continue;
      }
      ++attempt;
      print_progress(
          compose("Resolving with Python {} and torch {}", stack.python.series, stack.full_version()));
      const auto completion = resolve(stack, Purpose::resolving);
      if (!completion) {
        return fail(completion.error());
      }
      if (completion->succeeded()) {
        auto packages = read_pylock(completion->output);
        if (!learn(packages, &stack)) {
          m_wheels.ask_repositories(stack);
          return conclude(stack, std::move(packages));
        }
      } else if (is_unsatisfiable(*completion)) {
        conflict = conflict.value_or(Finding{"no-solution",
                                             Severity::error,
                                             "the requested packages",
                                             "uv finds no set of versions that fits together on this target.",
                                             last_words(*completion),
                                             {{"conflict", {}}}});
        m_held_back = m_held_back.empty()
                          ? compose("{} does not resolve with the other packages", stack.full_version())
                          : m_held_back;
        rule_out(stack, completion->errors);
      } else {
        m_report.add({"install-failed", Severity::error, "uv", "uv failed while resolving the packages.",
                      last_words(*completion)});
        return std::nullopt;
      }
    }
    return give_up(conflict);
  }

  std::optional<Resolution> give_up(const std::optional<Finding>& conflict) {
    if (refuse_packages(m_request, m_catalog, m_report)) {
      return std::nullopt;
    }
    PlanRequest with_every_source = m_request;
    std::erase_if(with_every_source.ruled_out,
                  [&](const std::string& entry) { return m_request.stacks->wheel_source.contains(entry); });
    if (conflict || !m_report.has_finding("index-unreachable") ||
        rank_stacks(with_every_source, m_catalog).empty()) {
      m_report.add(conflict ? *conflict : explain_refusal(m_request, m_catalog));
      return std::nullopt;
    }
    for (Finding& finding : m_report.findings) {
      if (finding.id == "index-unreachable") {
        finding.severity = Severity::error;
        finding.summary = "It cannot be reached, and no other source has what the target needs.";
      }
    }
    return std::nullopt;
  }

  Result<std::optional<Resolution>> conclude(const Stack& stack, std::vector<PlannedPackage> packages) {
    Plan plan = describe_plan(stack, std::move(packages), m_job.folder, m_request, m_catalog);
    plan.torch_index = stack.source == TorchSource::torch_index
                           ? std::optional(without_credentials(index_of(stack)))
                           : std::nullopt;
    return edit_project(m_job.project, stack, change_for(stack, Purpose::installing))
        .map([&](std::string text) {
          return std::optional(Resolution{stack, std::move(plan), std::move(text), m_held_back});
        });
  }

  Job& m_job;
  PlanRequest& m_request;
  const Draft* m_draft;
  const Catalog& m_catalog;
  Report& m_report;
  WheelFinder m_wheels;
  std::optional<Stack> m_best;
  std::vector<StackTest> m_exclusions;
  Strings m_probed;
  bool m_default_is_down = false;
  std::string m_held_back;
};

}  // namespace

Result<std::optional<Resolution>> resolve_job(Job& job, const Uv* uv, const Catalog& catalog,
                                              Report& report) {
  if (uv == nullptr) {
    return Resolver(job, nullptr, catalog, report).run();
  }
  return Draft::create(job, *uv).and_then(
      [&](const Draft& draft) { return Resolver(job, &draft, catalog, report).run(); });
}

}  // namespace gpuready
