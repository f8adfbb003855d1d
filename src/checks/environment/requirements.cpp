#include <map>
#include <set>

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/requirement.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class RequirementJudge {
public:
  RequirementJudge(const CheckInput& input, const snapshot::Environment& environment, report::Report& report)
      : m_input(input), m_environment(environment), m_report(report) {
    for (const snapshot::Package& package : environment.packages) {
      m_installed.emplace(package.name, &package);
    }
  }

  // Follows the extras that packages ask of each other, as torch does of cuda-toolkit.
  void visit(const snapshot::Package& package, const std::string& extra) {
    if (!m_visited.emplace(package.name, extra).second) {
      return;
    }
    formats::MarkerValues markers =
        formats::marker_values(m_environment.python.version, m_environment.python.platform);
    markers["extra"] = extra;
    for (const std::string& line : package.requirements) {
      const bool conditional = contains(split_once(line, ";").second, "extra");
      if (!extra.empty() && !conditional) {
        continue;
      }
      const auto requirement = formats::Requirement::parse(line);
      const auto applies =
          requirement ? formats::evaluate_marker(requirement->marker, markers) : std::nullopt;
      if (applies == true) {
        judge(package, *requirement);
      } else if (!applies && !conditional) {
        m_report.skip(
            {cause::requirement_unmet},
            fmt::format("{} has a requirement that could not be judged: {}", package.title(), line));
      }
    }
  }

  void finish() {
    for (auto& [name, finding] : m_findings) {
      m_report.add(with_package_remedies(std::move(finding), m_input, m_environment, name));
    }
  }

private:
  void judge(const snapshot::Package& package, const formats::Requirement& requirement) {
    const auto found = m_installed.find(requirement.name);
    const snapshot::Package* installed = found == m_installed.end() ? nullptr : found->second;
    if (installed == nullptr || !(installed->version.empty() || requirement.accepts(installed->version))) {
      add(package, requirement, installed);
    }
    for (const std::string& extra : installed != nullptr ? requirement.extras : Strings()) {
      visit(*installed, extra);
    }
  }

  void add(const snapshot::Package& package, const formats::Requirement& requirement,
           const snapshot::Package* installed) {
    const bool fails = has(package.missing_imports, requirement.name);
    const report::Severity severity = fails                  ? report::Severity::error
                                      : package.is_managed() ? report::Severity::note
                                                             : report::Severity::warning;
    report::Finding& finding =
        m_findings.emplace(package.name, report::Finding{cause::requirement_unmet, severity, package.title()})
            .first->second;
    if (fails || finding.summary.empty()) {
      finding.severity = severity;
      finding.summary =
          fails ? fmt::format("It cannot be imported without {}, which is not installed.", requirement.name)
                : "The installed packages are not the ones that it asks for.";
    }
    add_once(finding.evidence, fmt::format("it requires {}; {}", requirement.unconditional(),
                                           installed != nullptr ? installed->version + " is installed"
                                                                : "it is not installed"));
    // Moving torch to suit one package would break the others, so the package is moved to suit torch.
    if (requirement.name == "torch" && installed != nullptr) {
      finding.values[fix::beside_torch] = {package.name, "torch==" + installed->version};
    } else if (can_install_by_name(m_environment, m_input.catalog, package, requirement)) {
      add_once(finding.values[fix::requirements], requirement.unconditional());
    } else {
      add_once(finding.values[fix::private_requirements], requirement.name);
    }
  }

  const CheckInput& m_input;
  const snapshot::Environment& m_environment;
  report::Report& m_report;
  std::map<std::string, const snapshot::Package*> m_installed;
  std::set<std::pair<std::string, std::string>> m_visited;
  std::map<std::string, report::Finding> m_findings;
};

}  // namespace

void check_requirements(const CheckInput& input, const snapshot::Environment& environment,
                        report::Report& report) {
  RequirementJudge judge(input, environment, report);
  for (const snapshot::Package& package : environment.packages) {
    judge.visit(package, "");
  }
  judge.finish();
}

}  // namespace gpuready::checks
