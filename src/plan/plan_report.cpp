// Explains a plan to the user. Ranking keeps no record of its reasons, so the reason for the torch version
// is found afterwards, by asking what is wrong with the next newer release.
#include "catalog/cause_ids.h"
#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "plan/plan.h"
#include "plan/refusal.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

// With more requested packages than this, only the important ones get a row each.
constexpr std::size_t k_max_package_rows = 12;

class PlanReporter {
public:
  PlanReporter(const Plan& plan, const Stack& stack, const PlanProblem& problem)
      : m_plan(plan), m_stack(stack), m_problem(problem), m_request(problem.request) {}

  report::Report run(const std::string& why_not_newer) {
    m_rows = {{tr("Target"), describe_target()},
              {tr("Python {version}", m_plan.python), why_python()},
              {tr("torch {version}", m_stack.version), why_torch(why_not_newer)},
              {tr("CUDA {version}", m_plan.cuda), why_cuda()}};
    if (m_plan.toolkit) {
      m_rows.push_back({tr("Toolkit {version}", *m_plan.toolkit), why_toolkit()});
    }
    add_packages();
    if (const auto cutoff = m_problem.facts.cutoff_day) {
      m_rows.push_back({tr("Released before {date}", day_text(*cutoff)),
                        tr("since the project pins older releases, unpinned packages are from that time; "
                           "--newest takes today's")});
    }
    if (!m_plan.environment.empty()) {
      Strings settings = mapped(m_plan.modules, [](const auto& name) { return tr("module {name}", name); });
      append(settings,
             mapped(m_plan.environment, [](const auto& entry) { return entry.first + "=" + entry.second; }));
      m_rows.push_back({tr("At each login"),
                        tr("`gpuready env` gives {settings}", format_list(settings, settings.size()))});
    }
    m_report.sections.push_back({tr("Plan"), std::move(m_rows)});
    warn_of_unsupported_gpus();
    warn_of_overlapping_libraries();
    report_assumptions();
    snapshot::judge_driver_age(m_request.target, m_problem.catalog, m_report);
    return std::move(m_report);
  }

private:
  std::string describe_target() const {
    const snapshot::Target& target = m_request.target;
    return join({target.gpus.empty() ? tr("GPU unknown") : target.describe_gpus(),
                 target.driver ? tr("driver {version}", *target.driver) : tr("driver unknown"),
                 target.platform, tr("glibc {version}", target.glibc)},
                ", ");
  }

  std::string why_python() const {
    const std::optional<std::string>& path = m_stack.python.interpreter;
    if (!m_request.fixed_python) {
      return path ? tr("already installed at {path}", *path)
                  : tr("no installed Python suits as well, so it will be downloaded");
    }
    if (m_request.python_fixed_by == PythonFixedBy::environment) {
      return tr("the folder's environment has it; installed at {path}", path.value_or(""));
    }
    const char* origin = m_request.python_fixed_by == PythonFixedBy::flag ? "--python" : ".python-version";
    return path ? tr("as {origin} asks; installed at {path}", origin, *path)
                : tr("as {origin} asks; it will be downloaded", origin);
  }

  // The best stack of the next release after the chosen one.
  std::optional<Stack> next_newer_stack() const {
    const auto is_newer = [&](const Stack& other) {
      return other.python.series == m_stack.python.series &&
             other.build->platform == m_stack.build->platform &&
             formats::is_older(m_stack.version, other.version);
    };
    const auto drawbacks = [&](const Stack& other) {
      return std::pair(find_incompatibilities(other, m_problem).size(), other.cost());
    };
    const std::vector<Stack> newer = all_stacks(m_problem, is_newer);
    const auto next = std::min_element(newer.begin(), newer.end(), [&](const Stack& a, const Stack& b) {
      return a.version == b.version ? drawbacks(a) < drawbacks(b) : formats::is_older(a.version, b.version);
    });
    return next == newer.end() ? std::nullopt : std::optional(*next);
  }

  std::string why_torch(const std::string& why_not_newer) const {
    if (m_stack.has_build_of(m_request.current_torch)) {
      return tr("the project has it already and it still suits; --upgrade looks for a newer one");
    }
    if (m_request.current_torch.is_locked && m_stack.has_release_of(m_request.current_torch)) {
      return tr(
          "the project's lock has this release, in a build that does not suit; --upgrade looks for a newer "
          "one");
    }
    const std::optional<Stack> next = next_newer_stack();
    if (!next) {
      return tr("the newest release known");
    }
    if (const auto reasons = find_incompatibilities(*next, m_problem); !reasons.empty()) {
      return tr("the newest that suits: {reason}",
                describe_incompatibility(reasons.front(), *next, m_problem));
    }
    if (days_past_cutoff(*next, m_problem.facts) > 0) {
      return tr("the nearest in time to the packages that the project pins");
    }
    if (m_request.preferred_cuda == m_plan.cuda && next->build->cuda != m_plan.cuda) {
      return tr("the newest for CUDA {version}, which the project names", m_plan.cuda);
    }
    if (!m_problem.needs.optional_torch_conditions.empty() && why_not_newer.empty()) {
      return tr("the newest that also suits the extras and groups that are left out");
    }
    for (const ExtensionSource& other : next->extensions) {
      if (const ExtensionSource* chosen = find_by_name(m_stack.extensions, other.name);
          chosen != nullptr && chosen->cost < other.cost) {
        return tr("the newest for which {package} need not be compiled", other.name);
      }
    }
    const snapshot::Target& target = m_request.target;
    if (toolkit_penalty(*next, target) > toolkit_penalty(m_stack, target)) {
      return tr("the newest that goes with CUDA toolkit {version}", m_stack.toolkit.version);
    }
    if (!why_not_newer.empty()) {
      return tr("the newest available: {reason}", why_not_newer);
    }
    if (meets_assumptions(*next, m_problem)) {
      return tr("the newest that goes with the other choices");
    }
    if (target.driver) {
      return tr("the newest that is safe without knowing the GPU");
    }
    return target.gpus.empty() ? tr("the newest that is safe without knowing the GPU and driver")
                               : tr("the newest that is safe without knowing the driver");
  }

  std::string oldest_capability() const { return formats::capability_text(m_stack.build->sass.front()); }
  std::string newest_capability() const { return fmt::format("{}.x", m_stack.build->sass.back() / 10); }

  std::string why_cuda() const {
    std::string origin = tr("PyPI's own build");
    if (m_stack.source == TorchSource::own_source) {
      origin = tr("from {url}, which the project names", *m_plan.torch_index);
    } else if (m_plan.torch_index) {
      origin = tr("from {url}, since PyPI's build cannot be used", *m_plan.torch_index);
    }
    return join({origin, tr("it runs on driver {driver} or newer and compute capability {oldest} to {newest}",
                            oldest_driver_for(m_stack, m_problem), oldest_capability(), newest_capability())},
                "; ");
  }

  std::string why_toolkit() const {
    const std::string packages = format_list(packages_using_nvcc(m_stack, m_problem));
    if (m_stack.toolkit.kind == ToolkitKind::python_packages) {
      return tr("for {packages}; NVIDIA's Python packages supply it", packages);
    }
    if (m_stack.toolkit.kind == ToolkitKind::missing) {
      return tr("for {packages}; it has yet to be installed", packages);
    }
    return m_stack.toolkit.home.empty()
               ? tr("for {packages}; the target has it", packages)
               : tr("for {packages}; installed in {folder}", packages, m_stack.toolkit.home);
  }

  // Nothing for a package that gets no row of its own.
  std::optional<std::string> why_package(const PlannedPackage& package) const {
    if (const ExtensionSource* extension = find_by_name(m_stack.extensions, package.name)) {
      if (extension->kind == SourceKind::wheel) {
        return tr("ready-made for this torch, from {source}",
                  m_problem.stacks.wheel_source.at(extension->source).title);
      }
      if (extension->kind == SourceKind::checkout) {
        return tr("a checkout in {folder}, since its scripts and kernels are used from there",
                  m_problem.stacks.extension.at(package.name).checkout->folder);
      }
      return package.url ? tr("compiled with its kernels, from {url}", *package.url)
                         : tr("compiled from its source");
    }
    if (m_stack.release->companions.contains(package.name)) {
      return tr("the release made for this torch");
    }
    for (const ExtensionSource& extension : m_stack.extensions) {
      if (has(siblings_of(extension, m_stack, m_problem), package.name)) {
        return tr("the release that goes with {package}", extension.name);
      }
    }
    const bool is_important = m_problem.stacks.dates.supported_days.contains(package.name);
    if (!m_problem.needs.includes(package.name) ||
        (m_problem.needs.packages.size() > k_max_package_rows && !is_important)) {
      return std::nullopt;
    }
    if (m_request.own_sources.contains(package.name)) {
      return tr("from the folder or source that the project names");
    }
    if (package.version.empty()) {
      return tr("its version is chosen when it is installed");
    }
    const auto pins_it = [&](const auto& line) { return line.name == package.name && exact_version(line); };
    return any(m_request.requirements, pins_it) ? tr("the version that was asked for")
                                                : tr("chosen by the installer to suit the rest");
  }

  void add_packages() {
    std::size_t unlisted = 0;
    Strings from_source;
    for (const PlannedPackage& package : m_plan.packages) {
      const std::string label(trim(package.name + " " + public_version(package.version)));
      if (package.name != "torch") {
        if (const auto reason = why_package(package)) {
          m_rows.push_back({label, *reason});
        } else {
          ++unlisted;
        }
      }
      if (const ExtensionSource* extension = find_by_name(m_stack.extensions, package.name)) {
        warn_of_extension(*extension, package);
      } else if (has(m_problem.facts.built_with_torch, package.name)) {
        m_report.add({cause::source_build, report::Severity::warning, label,
                      tr("It has no wheel for this target, so it will be built against the planned torch.")});
      } else if (package.source == PackageSource::build && !m_request.own_sources.contains(package.name)) {
        from_source.push_back(label);
      }
    }
    if (!from_source.empty()) {
      m_report.add({cause::source_build, report::Severity::note, format_list(from_source),
                    tr("There is no wheel for this target, so the source will be built.")});
    }
    if (unlisted > 0) {
      m_rows.push_back({tr("Dependencies"), tr_plural("{count} more package; --json lists them",
                                                      "{count} more packages; --json lists them", unlisted)});
    }
  }

  void warn_of_extension(const ExtensionSource& extension, const PlannedPackage& package) {
    const catalog::Extension& data = m_problem.stacks.extension.at(extension.name);
    const std::string subject = extension.name + " " + extension.version;
    if (const std::string caveat = data.release(extension.version).caveat; !caveat.empty()) {
      m_report.add({cause::release_incomplete, report::Severity::warning, subject, caveat});
    }
    if (extension.kind != SourceKind::build) {
      return;
    }
    const bool has_any_wheels = m_problem.stacks.wheels.contains(extension.name);
    const std::string summary = join_sentences(
        {has_any_wheels ? tr("No ready-made build that suits is available.")
                        : tr("It has no ready-made build."),
         tr_plural("It will be compiled for compute capability {capabilities}, with {count} job at a time.",
                   "It will be compiled for compute capability {capabilities}, with {count} jobs at a time.",
                   build_jobs(*data.build, m_request.host),
                   replace_all(package.build_environment.at("TORCH_CUDA_ARCH_LIST"), ";", ", "))});
    report::Finding finding{cause::source_build, report::Severity::warning, subject, summary};
    PlanRequest request = m_request;
    request.allows_volunteer_wheels = true;
    const PlanProblem with_volunteers(std::move(request), m_problem.facts, m_problem.catalog);
    const NeededExtension& needed = *find_by_name(m_problem.needs.extensions, extension.name);
    if (choose_extension_source(needed, m_stack, with_volunteers).kind == SourceKind::wheel) {
      finding.values[fix::volunteer] = {};
    } else if (!has_any_wheels) {
      finding.values[fix::no_wheels] = {};
    }
    m_report.add(std::move(finding));
  }

  void warn_of_unsupported_gpus() {
    for (const catalog::PackageRule* rule : m_problem.needs.rules) {
      const auto is_too_old = [&](const auto& gpu) {
        return gpu.capability && gpu.capability < rule->supported_from;
      };
      if (const snapshot::TargetGpu* gpu = first(m_request.target.gpus, is_too_old)) {
        const std::string oldest = formats::capability_text(rule->supported_from);
        m_report.add(
            {cause::gpu_arch_unsupported, report::Severity::warning, rule->when,
             tr("Its makers do not support the {gpu}, and much of it needs compute capability {oldest}.",
                gpu->name, oldest),
             Strings(), report::FixValues{{fix::capability, {oldest}}}});
      }
    }
  }

  // A setup.py may choose its CUDA libraries by this machine's toolkit, and not by the torch beside it.
  void warn_of_overlapping_libraries() {
    for (const PlannedPackage& package : m_plan.packages) {
      const std::string& name = package.name;
      const std::string needed =
          fmt::format("{}-cu{}", name.substr(0, name.rfind('-')), formats::major_of(m_plan.cuda));
      if (matches_pattern("nvidia-*-cu1?", name) && name != needed && has_name(m_plan.packages, needed)) {
        m_report.add(
            {cause::cuda_packages_overlap, report::Severity::warning, format_list({needed, name}),
             tr("Both would be installed, and torch for CUDA {version} needs the first.", m_plan.cuda),
             Strings(), report::FixValues{{fix::unwanted, {name}}}});
      }
    }
  }

  void report_assumptions() {
    const snapshot::Target& target = m_request.target;
    const std::string driver = oldest_driver_for(m_stack, m_problem);
    report::Finding finding{
        cause::target_assumed,
        meets_assumptions(m_stack, m_problem) ? report::Severity::note : report::Severity::warning,
        tr("the target is only partly known")};
    if (m_problem.capabilities.empty() && !target.driver) {
      finding.summary =
          tr("A CUDA build was chosen on the assumption of a GPU of compute capability {oldest} to "
             "{newest} and driver {driver} or newer.",
             oldest_capability(), newest_capability(), driver);
    } else if (m_problem.capabilities.empty()) {
      finding.summary =
          tr("A CUDA build was chosen on the assumption of a GPU of compute capability {oldest} to "
             "{newest}.",
             oldest_capability(), newest_capability());
    } else if (!target.driver) {
      finding.summary = tr("A CUDA build was chosen on the assumption of driver {driver} or newer.", driver);
    } else {
      return;
    }
    if (!target.named && target.gpus.empty()) {
      finding.subject = tr("no GPU here, and no target named");
    } else if (!target.named && !target.driver) {
      finding.subject = tr("this machine has a GPU, but no driver is running");
      finding.values[fix::no_driver] = {};
    }
    m_report.add(std::move(finding));
  }

  const Plan& m_plan;
  const Stack& m_stack;
  const PlanProblem& m_problem;
  const PlanRequest& m_request;
  std::vector<report::Row> m_rows;
  report::Report m_report;
};

}  // namespace

report::Report report_plan(const Plan& plan, const Stack& stack, const PlanProblem& problem,
                           const std::string& why_not_newer) {
  return PlanReporter(plan, stack, problem).run(why_not_newer);
}

}  // namespace gpuready::plan
