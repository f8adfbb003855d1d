#include "repair/diagnosis.h"

#include <algorithm>

#include "catalog/cause_ids.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

std::string installed_name(const snapshot::Environment& environment, const Strings& names) {
  return !names.empty() && environment.package(names.front()) != nullptr ? names.front() : "";
}

std::string provider_in(const report::Finding& finding, const snapshot::Environment& environment) {
  if (finding.id == cause::numpy_abi_mismatch) {
    return "numpy";
  }
  const auto is_restore = [](const report::Remedy& remedy) {
    return remedy.action == report::Action::restore;
  };
  if (const report::Remedy* restore = first(finding.remedies, is_restore);
      restore != nullptr &&
      (finding.id == cause::library_missing || finding.id == cause::cuda_library_missing)) {
    return installed_name(environment, {restore->package.name});
  }
  return installed_name(environment, mapped_or(finding.values, fix::provider));
}

Fault fault_of(const report::Finding& finding, const snapshot::Environment& environment) {
  Fault fault{finding};
  fault.package = installed_name(
      environment,
      mapped_or(finding.values, fix::package, {std::string(split_once(finding.subject, " ").first)}));
  fault.provider = provider_in(finding, environment);
  Strings key{finding.id.text(), fault.package.empty() ? finding.subject : fault.package, fault.provider};
  if (finding.id == cause::requirement_unmet) {
    key.push_back(finding.summary);  // it names the missing package
  }
  const Strings statement = mapped_or(finding.values, fix::statement);
  if (const auto* real = first(environment.real_imports, [&](const snapshot::RealImport& each) {
        return has(statement, snapshot::import_statement(each.target));
      })) {
    fault.real_import = *real;
    key.push_back(real->message);
  }
  fault.key = join(key, "\n");
  return fault;
}

std::set<std::string> imports_where(const snapshot::Environment& environment,
                                    bool (*test)(const snapshot::RealImport&)) {
  std::set<std::string> targets;
  for (const snapshot::RealImport& real : filtered(environment.real_imports, test)) {
    targets.insert(real.target);
  }
  return targets;
}

}  // namespace

std::set<std::string> Diagnosis::failed_imports() const {
  return imports_where(environment(), [](const snapshot::RealImport& real) {
    return real.outcome != snapshot::ImportOutcome::imported;
  });
}

std::set<std::string> Diagnosis::working_imports() const {
  return imports_where(environment(), [](const snapshot::RealImport& real) {
    return real.outcome == snapshot::ImportOutcome::imported;
  });
}

std::set<std::string> Diagnosis::hanging_imports() const {
  return imports_where(environment(), [](const snapshot::RealImport& real) {
    return real.outcome == snapshot::ImportOutcome::timed_out;
  });
}

std::vector<Fault> faults_in(const report::Report& report, const snapshot::Environment& environment,
                             const catalog::Catalog& catalog, const Strings& built_packages) {
  std::vector<Fault> faults;
  for (const report::Finding& finding : report.findings) {
    const bool is_of_build =
        finding.id == cause::requirement_unmet &&
        has(built_packages, installed_name(environment, mapped_or(finding.values, fix::package)));
    if (finding.severity == report::Severity::error || is_of_build ||
        (finding.severity == report::Severity::warning && catalog.cause.at(finding.id).repairs_warnings)) {
      if (Fault fault = fault_of(finding, environment); !has_fault(faults, fault.key)) {
        faults.push_back(std::move(fault));
      }
    }
  }
  std::stable_partition(faults.begin(), faults.end(), [](const Fault& fault) { return fault.is_error(); });
  return faults;
}

bool has_fault(const std::vector<Fault>& faults, const std::string& key) {
  return any(faults, [&](const Fault& fault) { return fault.key == key; });
}

}  // namespace gpuready::repair
