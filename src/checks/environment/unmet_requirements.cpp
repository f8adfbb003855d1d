// Whether the installed packages meet each other's requirements. Each package with a problem gets one
// finding.
#include <map>
#include <set>

#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "formats/packaging/requirement.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class RequirementChecker {
public:
  RequirementChecker(const CheckInput& input, Report& report) : m_input(input), m_report(report) {}

  void run() {
    for (const snapshot::Package& package : m_environment.packages) {
      check_package(package, "");
    }
    for (auto& [name, finding] : m_findings) {
      add_package_finding(m_input, name, std::move(finding), m_report);
    }
  }

private:
  // Checks the requirements of one extra, or with an empty `extra` those that always apply.
  void check_package(const snapshot::Package& package, const std::string& extra) {
    if (!m_visited.emplace(package.name, extra).second) {
      return;
    }
    formats::MarkerValues markers =
        formats::marker_values(m_environment.python.version, m_environment.python.platform);
    markers["extra"] = extra;
    for (const std::string& line : package.requirements) {
      const bool is_for_extra = contains(split_once(line, ";").second, "extra");
      if (!extra.empty() && !is_for_extra) {
        continue;
      }
      const auto requirement = formats::Requirement::parse(line);
      const auto applies =
          requirement ? formats::evaluate_marker(requirement->marker, markers) : std::nullopt;
      if (applies == true) {
        check_requirement(package, *requirement);
      } else if (!applies && !is_for_extra) {
        m_report.skip(
            {cause::requirement_unmet},
            tr("{package} has a requirement that could not be judged: {line}", package.title(), line));
      }
    }
  }

  void check_requirement(const snapshot::Package& package, const formats::Requirement& requirement) {
    const snapshot::Package* installed = m_environment.package(requirement.name);
    if (installed == nullptr || !(installed->version.empty() || requirement.accepts(installed->version))) {
      add_unmet(package, requirement, installed);
    }
    // Packages ask for each other's extras, as torch does for cuda-toolkit's.
    if (installed != nullptr) {
      for (const std::string& extra : requirement.extras) {
        check_package(*installed, extra);
      }
    }
  }

  // Then failing_imports reports the requirement, with what it breaks.
  bool breaks_import(const snapshot::Package& package, const std::string& provider) const {
    return m_environment.import_failures &&
           any(*m_environment.import_failures, [&](const snapshot::ImportFailure& failure) {
             return failure.package == package.name && failure.provider == provider;
           });
  }

  void add_unmet(const snapshot::Package& package, const formats::Requirement& requirement,
                 const snapshot::Package* installed) {
    if (installed != nullptr && breaks_import(package, requirement.name)) {
      return;
    }
    const Finding mismatch{cause::requirement_unmet,
                           package.is_managed() ? Severity::note : Severity::warning, package.title(),
                           tr("The installed packages are not the ones that it asks for.")};
    Finding& finding = m_findings.emplace(package.name, mismatch).first->second;
    if (has(package.missing_imports, requirement.name)) {
      finding.severity = Severity::error;
      finding.summary =
          tr("It cannot be imported without {package}, which is not installed.", requirement.name);
    }
    const std::string wanted = requirement.unconditional();
    add_once(finding.evidence,
             installed != nullptr
                 ? tr("it requires {requirement}; {version} is installed", wanted, installed->version)
                 : tr("it requires {requirement}; it is not installed", wanted));
    // Changing torch to suit one package would break the others, so the fix changes the package.
    if (requirement.name == "torch" && installed != nullptr) {
      finding.values[fix::beside_torch] = {package.name, "torch==" + installed->version};
    } else if (can_install_by_name(m_input, package, requirement)) {
      add_once(finding.values[fix::requirements], wanted);
    } else {
      add_once(finding.values[fix::private_requirements], requirement.name);
    }
  }

  const CheckInput& m_input;
  Report& m_report;
  const snapshot::Environment& m_environment = m_input.environment();
  std::set<std::pair<std::string, std::string>> m_visited;
  std::map<std::string, Finding> m_findings;
};

}  // namespace

Check unmet_requirements_check() {
  return {.topic = Topic::packages,
          .causes = {cause::requirement_unmet},
          .needs = {Fact::environment},
          .run = [](const CheckInput& input, Report& report) { RequirementChecker(input, report).run(); }};
}

}  // namespace gpuready::checks
