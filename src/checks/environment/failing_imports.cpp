// Imports and lines of the user's code that will raise, because packages do not fit together. With --import,
// the real imports overrule what the source shows.
#include <map>

#include "checks/folding.h"
#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "checks/version_skew.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

using snapshot::ImportFailure;
using snapshot::ImportFault;
using snapshot::ImportOutcome;

const snapshot::RealImport* real_import_of(const snapshot::Environment& environment,
                                           const std::string& target) {
  return first(environment.real_imports,
               [&](const snapshot::RealImport& real) { return real.target == target; });
}

bool lacks_package(const ImportFailure& failure) {
  return failure.fault == ImportFault::missing_module && failure.provider.empty();
}

std::string describe_failure(const snapshot::Environment& environment, const ImportFailure& failure) {
  const std::string provider = failure.provider.empty() ? tr("Python {version}", environment.python.version)
                                                        : environment.title_of(failure.provider);
  switch (failure.fault) {
    case ImportFault::missing_module:
      return failure.provider.empty()
                 ? tr("It needs {module}, which is not installed.", failure.module)
                 : tr("It imports {module}, which {provider} does not have.", failure.module, provider);
    case ImportFault::missing_name:
      return failure.was_removed ? tr("It uses {name} from {module}, which {provider} no longer has.",
                                      failure.name, failure.module, provider)
                                 : tr("It uses {name} from {module}, which {provider} does not have.",
                                      failure.name, failure.module, provider);
    case ImportFault::rejected_keyword:
      return tr("It passes {keyword}= to {function}, which {provider} does not take.", failure.name,
                failure.module, provider);
    case ImportFault::rejected_generated_code:
      if (failure.provider == "numpy") {
        return tr("It has a module that was compiled for {requirement}, which cannot load with {provider}.",
                  failure.name, provider);
      }
      return tr("It has code that was generated for {requirement}, which {provider} refuses to run.",
                failure.name, provider);
    case ImportFault::misread_answer:
      return tr("It misreads an answer of {provider}, and so imports {module}, which is not installed.",
                provider, failure.module);
    case ImportFault::mutable_default:
      return tr("Its dataclass {name} has a mutable default for {field}, which {provider} does not allow.",
                failure.module, failure.name, provider);
    case ImportFault::wrong_arguments:
      return tr("It calls {function} with too many or too few arguments for {provider}.", failure.module,
                provider);
    case ImportFault::refused_call:
      return failure.name.empty()
                 ? tr("It uses {function} in a way that {provider} refuses.", failure.module, provider)
                 : tr("It uses {function} for {name} in a way that {provider} refuses.", failure.module,
                      failure.name, provider);
    case ImportFault::refused_import:
      return tr("It imports {module}, which only raises an error in {provider}.", failure.module, provider);
    case ImportFault::not_generic:
      return tr("It writes {name}[...], which {provider} does not allow.", failure.module, provider);
    case ImportFault::rejected_version:
      break;
  }
  return tr("It checks the version of {package}, and refuses {provider}.", failure.provider, provider);
}

Strings describe_chain(const CheckInput& input, const std::vector<snapshot::SourceLine>& chain) {
  Strings places = mapped(chain, [&](const snapshot::SourceLine& place) {
    return fmt::format("{}:{}", input.environment().short_path(place.file), place.line);
  });
  if (places.size() < 2) {
    return mapped(places, [](const std::string& place) { return tr("it fails at {place}", place); });
  }
  const std::string last = places.back();
  places.pop_back();
  return {tr("the imports go through {places}", join(places, " -> ")), tr("it fails at {place}", last)};
}

Finding make_import_finding(const CheckInput& input, const ImportFailure& failure) {
  const snapshot::Environment& environment = input.environment();
  Finding finding{lacks_package(failure) ? cause::requirement_unmet : cause::api_version_mismatch,
                  failure.is_reached ? Severity::error : Severity::warning,
                  failure.package.empty() ? tr("your code") : environment.title_of(failure.package),
                  describe_failure(environment, failure), describe_chain(input, failure.chain)};
  if (failure.fault == ImportFault::rejected_keyword && !failure.chain.empty()) {
    const snapshot::SourceLine& place = failure.chain.back();
    const auto* call = first(environment.suspect_calls, [&](const snapshot::SuspectCall& each) {
      return each.file == place.file && each.line == place.line && each.keyword == failure.name;
    });
    finding.evidence.back() = fmt::format("{}:{}: {}({}=...)", place.file, place.line,
                                          call != nullptr ? call->function : failure.module, failure.name);
  }
  if (!failure.message.empty()) {
    finding.evidence.push_back(tr("it says: {message}", trim(split_once(trim(failure.message), "\n").first)));
  }
  if (!failure.imports.empty()) {
    const Strings statements = mapped(failure.imports, [](const std::string& target) {
      return "`" + snapshot::import_statement(target) + "`";
    });
    const std::size_t shown = input.detail == Detail::verbose ? statements.size() : 4;
    finding.evidence.push_back(tr_plural("{count} ordinary import fails: {statements}",
                                         "{count} ordinary imports fail: {statements}", statements.size(),
                                         format_list(statements, shown)));
    if (const snapshot::RealImport* real = real_import_of(environment, failure.imports.front())) {
      finding.evidence.push_back(tr("the real import fails too: {error}", real->message));
    }
  }
  if (!failure.scripts.empty() && !failure.chain.empty()) {
    const snapshot::SourceLine& place =
        failure.package.empty() ? failure.chain.back() : failure.chain.front();
    finding.location = report::Location{place.file, place.line};
  }
  return finding;
}

void add_missing_module(const CheckInput& input, const ImportFailure& failure, Finding finding,
                        Report& report) {
  const catalog::PythonApiKnowledge& known = input.catalog.python_api;
  if (const std::string* requirement = find_mapped(known.moved_modules, failure.module)) {
    finding.values[fix::requirements] = {*requirement};
    finding.evidence.push_back(tr("{module} comes with {requirement}", failure.module, *requirement));
  } else if (has(known.standard_modules, failure.module)) {
    finding.evidence.push_back(tr("{module} was part of older releases of Python", failure.module));
  } else {
    finding.values[fix::module] = {failure.module};
  }
  if (!failure.package.empty() && !finding.values.contains(fix::module)) {
    finding.values[fix::newer_package] = {failure.package};
  }
  add_package_finding(input, failure.package, std::move(finding), report);
}

// Whether another check gives the same cause.
bool is_reported_elsewhere(const snapshot::Environment& environment, const ImportFailure& failure) {
  const snapshot::Package* package = environment.package(failure.package);
  if (lacks_package(failure)) {
    return package != nullptr && !package->missing_imports.empty();
  }
  return failure.provider == "numpy" &&
         any(environment.numpy1_modules,
             [&](const snapshot::PathProblem& module) { return module.package == failure.package; });
}

void check_unexplained_imports(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  // One error often stops many packages. The one with the shortest traceback is nearest to it.
  std::map<std::string, std::vector<const snapshot::RealImport*>> groups;
  for (const snapshot::RealImport& real : environment.real_imports) {
    const bool is_explained =
        environment.import_failures && any(*environment.import_failures, [&](const ImportFailure& failure) {
          return has(failure.imports, real.target);
        });
    if (real.outcome == ImportOutcome::not_started || real.outcome == ImportOutcome::timed_out) {
      report.skip({cause::import_failed}, tr("`{statement}` was not confirmed: {reason}",
                                             snapshot::import_statement(real.target), real.message));
    }
    if (real.outcome != ImportOutcome::imported && real.outcome != ImportOutcome::not_started &&
        !is_explained && !real.lacks_optional_module) {
      auto& group = groups[real.message];
      group.insert(
          !group.empty() && real.chain.size() < group.front()->chain.size() ? group.begin() : group.end(),
          &real);
    }
  }
  for (const auto& [message, group] : groups) {
    const snapshot::RealImport& real = *group.front();
    // A slow file system is no fault of the package, and the target has the driver that this machine may
    // lack.
    const bool may_work =
        real.outcome == ImportOutcome::timed_out || (input.target.named && contains(message, "libcuda.so"));
    const std::string statement = snapshot::import_statement(real.target);
    Finding finding{cause::import_failed, may_work ? Severity::warning : Severity::error,
                    environment.title_of(real.package),
                    tr("`{statement}` did not succeed: {reason}", statement, message),
                    describe_chain(input, real.chain)};
    for (std::size_t i = 1; i < group.size(); ++i) {
      finding.evidence.push_back(
          tr("`{statement}` ends in the same way", snapshot::import_statement(group[i]->target)));
    }
    shorten_unless_verbose(finding.evidence, 6, input.detail);
    finding.values = {{fix::python, {environment.python.interpreter}},
                      {fix::statement, {statement}},
                      {fix::unexplained, {}}};
    report.add(std::move(finding));
  }
}

void check_failing_imports(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  if (!environment.import_failures) {
    report.skip({cause::api_version_mismatch},
                tr("the snapshot is from a release that did not follow imports"));
    return;
  }
  for (ImportFailure failure : *environment.import_failures) {
    const std::size_t refuted = std::erase_if(failure.imports, [&](const std::string& target) {
      const snapshot::RealImport* real = real_import_of(environment, target);
      return real != nullptr && real->outcome == ImportOutcome::imported;
    });
    if ((refuted > 0 && failure.imports.empty()) || is_reported_elsewhere(environment, failure)) {
      continue;
    }
    Finding finding = make_import_finding(input, failure);
    if (lacks_package(failure)) {
      add_missing_module(input, failure, std::move(finding), report);
    } else {
      const bool is_generated = failure.fault == ImportFault::rejected_generated_code;
      add_skew_finding(
          input, {failure.package, failure.provider, failure.was_removed, is_generated ? failure.name : ""},
          std::move(finding), report);
    }
  }
  check_unexplained_imports(input, report);
}

}  // namespace

Check failing_imports_check() {
  return {.topic = Topic::packages,
          .causes = {cause::api_version_mismatch, cause::requirement_unmet, cause::import_failed},
          .needs = {Fact::environment},
          .run = check_failing_imports};
}

}  // namespace gpuready::checks
