// Calls that pass a keyword which the installed release of another package does not take. They are in
// code that no import is known to run, so they are warnings.
#include <map>

#include "checks/folding.h"
#include "checks/registry.h"
#include "checks/version_skew.h"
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

bool is_known_to_fail(const snapshot::Environment& environment, const snapshot::SuspectCall& call) {
  return environment.import_failures &&
         any(*environment.import_failures, [&](const snapshot::ImportFailure& failure) {
           return failure.fault == snapshot::ImportFault::rejected_keyword && failure.name == call.keyword &&
                  !failure.chain.empty() && failure.chain.back().file == call.file &&
                  failure.chain.back().line == call.line;
         });
}

void check_keyword_calls(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  std::map<std::tuple<std::string, std::string, Severity>, std::vector<const snapshot::SuspectCall*>> groups;
  for (const snapshot::SuspectCall& call : environment.suspect_calls) {
    const bool is_dead = is_dead_code(call, input.catalog.python_api);
    if ((!is_dead || input.detail == Detail::verbose) && !is_known_to_fail(environment, call)) {
      groups[{call.package, call.provider, is_dead ? Severity::note : Severity::warning}].push_back(&call);
    }
  }
  for (const auto& [key, calls] : groups) {
    const auto& [package, provider, severity] = key;
    const snapshot::SuspectCall& example = *calls.front();
    Finding finding{
        cause::api_version_mismatch, severity,
        package.empty() ? tr("your code") : environment.title_of(package),
        tr("It passes {keyword}= to {function}, which {provider} does not take. The call will raise "
           "TypeError when it is reached.",
           example.keyword, example.function, environment.title_of(provider))};
    for (const snapshot::SuspectCall* call : calls) {
      finding.evidence.push_back(
          fmt::format("{}:{}: {}({}=...)", call->file, call->line, call->function, call->keyword));
    }
    shorten_unless_verbose(finding.evidence, 8, input.detail);
    finding.evidence.push_back(
        tr("{package} defines it in {file}", provider, environment.short_path(example.definition)));
    if (provider == "torch") {
      finding.values[fix::keyword] = {example.keyword};
    }
    if (package.empty()) {
      finding.location = report::Location{example.file, example.line};
    }
    add_skew_finding(input, {package, provider}, std::move(finding), report);
  }
  for (const snapshot::PathProblem& source : environment.unread_sources) {
    report.skip({cause::api_version_mismatch},
                tr("{path} was not read: {reason}", source.path, source.reason));
  }
}

}  // namespace

Check keyword_calls_check() {
  return {.topic = Topic::packages,
          .causes = {cause::api_version_mismatch},
          .needs = {Fact::environment},
          .run = check_keyword_calls};
}

}  // namespace gpuready::checks
