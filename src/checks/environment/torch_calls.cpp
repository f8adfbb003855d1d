#include <map>

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

bool is_dormant(const snapshot::SuspectCall& call, const catalog::PythonApiKnowledge& knowledge) {
  const bool never_taken =
      call.definition.ends_with(".pyi") && !has(knowledge.changed_compiled_keywords, call.keyword);
  return !call.package.empty() &&
         (never_taken || matches_any(knowledge.dormant_calls,
                                     fmt::format("{} {} {}", call.package, call.function, call.keyword)));
}

}  // namespace

void check_torch_calls(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report) {
  constexpr std::size_t k_most_calls = 8;
  std::map<std::pair<std::string, report::Severity>, std::vector<const snapshot::SuspectCall*>> groups;
  for (const snapshot::SuspectCall& call : environment.suspect_calls) {
    const bool dormant = is_dormant(call, input.catalog.python_api);
    if (!dormant || input.detail == Detail::verbose) {
      groups[{call.package, dormant ? report::Severity::note : report::Severity::warning}].push_back(&call);
    }
  }
  const std::string torch = environment.torch ? environment.torch->version : "";
  for (const auto& [key, calls] : groups) {
    const auto& [package, severity] = key;
    const snapshot::SuspectCall& example = *calls.front();
    report::Finding finding{
        cause::api_version_mismatch, severity, package.empty() ? "your code" : environment.title_of(package),
        fmt::format("It passes {}= to {}, which torch {} does not take. The call will raise "
                    "TypeError when it is reached.",
                    example.keyword, example.function, torch)};
    for (const snapshot::SuspectCall* call : calls) {
      if (finding.evidence.size() < k_most_calls || input.detail == Detail::verbose) {
        finding.evidence.push_back(
            fmt::format("{}:{}: {}({}=...)", call->file, call->line, call->function, call->keyword));
      }
    }
    if (calls.size() > finding.evidence.size()) {
      finding.evidence.push_back(
          fmt::format("and {} more (--verbose lists them)", calls.size() - finding.evidence.size()));
    }
    finding.evidence.push_back(
        fmt::format("torch defines it in {}", environment.short_path(example.definition)));
    finding.values[fix::keyword] = {example.keyword};
    if (const snapshot::Package* installed = environment.package("torch");
        installed != nullptr && !package.empty()) {
      finding.values[fix::beside_torch] = {package, "torch==" + installed->version};
    }
    report.add(with_package_remedies(std::move(finding), input, environment, package));
  }
  if (!environment.torch) {
    report.skip({cause::api_version_mismatch}, std::string(k_no_torch));
  }
  for (const snapshot::PathProblem& source : environment.unread_sources) {
    report.skip({cause::api_version_mismatch},
                fmt::format("{} was not read: {}", source.path, source.reason));
  }
}

}  // namespace gpuready::checks
