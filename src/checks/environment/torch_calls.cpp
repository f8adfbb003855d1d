// Calls that pass a keyword which the installed torch does not take.
#include <map>

#include "checks/folding.h"
#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// Whether a package's call is probably never reached: it is listed as such, or no torch has ever taken it.
bool is_dead_code(const snapshot::SuspectCall& call, const catalog::PythonApiKnowledge& known) {
  const bool never_valid =
      call.definition.ends_with(".pyi") && !has(known.changed_compiled_keywords, call.keyword);
  return !call.package.empty() &&
         (never_valid ||
          matches_any(known.dormant_calls, join({call.package, call.function, call.keyword}, " ")));
}

void check_torch_calls(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  std::map<std::pair<std::string, Severity>, std::vector<const snapshot::SuspectCall*>> groups;
  for (const snapshot::SuspectCall& call : environment.suspect_calls) {
    const bool is_dead = is_dead_code(call, input.catalog.python_api);
    if (!is_dead || input.detail == Detail::verbose) {
      groups[{call.package, is_dead ? Severity::note : Severity::warning}].push_back(&call);
    }
  }
  for (const auto& [key, calls] : groups) {
    const auto& [package, severity] = key;
    const snapshot::SuspectCall& example = *calls.front();
    Finding finding{cause::api_version_mismatch, severity,
                    package.empty() ? tr("your code") : environment.title_of(package),
                    tr("It passes {keyword}= to {function}, which torch {version} does not take. The call "
                       "will raise TypeError "
                       "when it is reached.",
                       example.keyword, example.function, environment.torch->version)};
    for (const snapshot::SuspectCall* call : calls) {
      finding.evidence.push_back(
          fmt::format("{}:{}: {}({}=...)", call->file, call->line, call->function, call->keyword));
    }
    shorten_unless_verbose(finding.evidence, 8, input.detail);
    finding.evidence.push_back(tr("torch defines it in {file}", environment.short_path(example.definition)));
    finding.values[fix::keyword] = {example.keyword};
    if (const snapshot::Package* torch = environment.package("torch"); torch != nullptr && !package.empty()) {
      finding.values[fix::beside_torch] = {package, "torch==" + torch->version};
    }
    add_package_finding(input, package, std::move(finding), report);
  }
  for (const snapshot::PathProblem& source : environment.unread_sources) {
    report.skip({cause::api_version_mismatch},
                tr("{path} was not read: {reason}", source.path, source.reason));
  }
}

}  // namespace

Check torch_calls_check() {
  return {.topic = Topic::packages,
          .causes = {cause::api_version_mismatch},
          .needs = {Fact::torch},
          .run = check_torch_calls};
}

}  // namespace gpuready::checks
