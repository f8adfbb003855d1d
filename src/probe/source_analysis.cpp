#include "probe/calls/call_scan.h"
#include "probe/environment_probes.h"
#include "probe/imports/main_imports.h"
#include "probe/imports/user_code.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

void follow_script(snapshot::Environment& environment, const UserFile& script,
                   imports::Interpreter& interpreter) {
  auto code = read_python_code(script.file.path);
  if (!code) {
    return;  // The scan of calls reports it.
  }
  imports::ScriptResult result = interpreter.run_script(script.file.path, code->text);
  for (snapshot::ImportFailure& failure : result.failures) {
    failure.scripts = {script.file.path};
    failure.is_reached = script.is_named && !result.changes_search_path && !code->installs_packages;
    // Folders hold scripts for other environments too.
    if ((failure.is_reached || !failure.provider.empty()) && !refuses_itself(failure)) {
      add_import_failure(environment, std::move(failure));
    }
  }
}

}  // namespace

void analyze_sources(snapshot::Environment& environment, const SiteContents& site, const Strings& projects,
                     const catalog::Catalog& catalog) {
  imports::Interpreter interpreter(environment, site, catalog.python_api);
  environment.import_failures.emplace();
  const std::vector<UserFile> scripts = list_user_files(projects, environment.unread_sources);
  std::optional<CallScan> calls;
  // The interpreter uses one thread, so the files for the scan are read meanwhile.
  parallel_for(2, [&](std::size_t part) {
    if (part == 1) {
      calls.emplace(environment, site, mapped(scripts, [](const UserFile& script) { return script.file; }),
                    catalog.python_api);
      return;
    }
    follow_main_imports(environment, site, catalog, interpreter);
    for (const UserFile& script : scripts) {
      follow_script(environment, script, interpreter);
    }
  });
  if (interpreter.is_exhausted()) {
    environment.unread_sources.push_back(
        {environment.python.prefix, tr("it has too much code to follow all imports")});
  }
  append(environment.unread_sources, interpreter.unread());
  calls->finish(environment, interpreter);
}

}  // namespace gpuready::probe
