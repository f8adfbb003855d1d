#include "workflow/import_confirmation.h"

#include <cstring>

#include "catalog/redactor.h"
#include "os/process.h"
#include "probe/imports/optional_modules.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::workflow {
namespace {

// Writes one line for each import, with tabs between the message, the missing module and the traceback's
// places. The line of a successful import is empty. What the packages print goes to standard error.
// untranslated: Python code
constexpr std::string_view k_importer = R"(
import os, sys
if sys.path and sys.path[0] == "":
    del sys.path[0]
results = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
os.dup2(2, 1)
cache, *targets = sys.argv[1:]
del sys.argv[1:]
# Compiling takes longer than importing. Bytecode that the environment lacks is shared through `cache`.
loaders = sys.modules["_frozen_importlib_external"]
usual_place, usual_write = loaders.cache_from_source, loaders.SourceFileLoader.set_data
def place(source, *rest, **keywords):
    usual = usual_place(source, *rest, **keywords)
    if os.path.exists(usual) or not os.path.exists(source):
        return usual
    status = os.stat(source)
    return "%s/%d-%d-%d.pyc" % (cache, status.st_dev, status.st_ino, status.st_mtime_ns)
def write(self, path, data, **keywords):
    if path.startswith(cache):
        usual_write(self, path, data, **keywords)
loaders.cache_from_source, loaders.SourceFileLoader.set_data = place, write
sys.dont_write_bytecode = False
for target in targets:
    module, _, name = target.partition(":")
    fields = []
    try:
        imported = __import__(module, fromlist=[name] if name else [])
        if name:
            getattr(imported, name)
    except BaseException as error:
        while error.__cause__ is not None and error.__cause__ is not error:
            error = error.__cause__
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        fields = [" ".join((type(error).__name__ + ": " + str(error)).split())[:400], missing or ""]
        frame = error.__traceback__
        while frame is not None:
            if not frame.tb_frame.f_code.co_filename.startswith("<"):
                fields.append("%s %s" % (frame.tb_lineno, frame.tb_frame.f_code.co_filename))
            frame = frame.tb_next
    results.write("gpuready-import\t" + "\t".join(fields) + "\n")
    results.flush()
    if fields and not name:
        break
os._exit(0)
)";

bool lacks_optional_module(const snapshot::Environment& environment, const snapshot::Package& package,
                           const snapshot::RealImport& real, const std::string& module,
                           const catalog::Catalog& catalog) {
  const auto owner_of = [&](std::string_view top) {
    return first(environment.packages, [&](const snapshot::Package& each) { return has(each.modules, top); });
  };
  const std::string path = real.chain.empty() ? "" : environment.short_path(real.chain.back().file);
  const snapshot::Package* importer = owner_of(path.substr(0, path.find_first_of("/.")));
  return !module.empty() && owner_of(split_once(module, ".").first) == nullptr &&
         probe::is_optional_module(environment, package, real.target,
                                   importer != nullptr ? *importer : package, module, catalog.python_api);
}

snapshot::RealImport unfinished_import(const Result<os::ProcessResult>& process, os::Seconds timeout) {
  constexpr int k_first_signal_status = 128;
  if (!process) {
    return {.outcome = snapshot::ImportOutcome::not_started, .message = process.error().message};
  }
  if (process->timed_out) {
    return {
        .outcome = snapshot::ImportOutcome::timed_out,
        .message = tr("it was stopped after {seconds:.0f} s; --import-timeout allows more", timeout.count())};
  }
  return {.outcome = snapshot::ImportOutcome::crashed,
          .message = process->status > k_first_signal_status
                         ? tr("Python crashed with signal {number} ({name})",
                              process->status - k_first_signal_status,
                              strsignal(process->status - k_first_signal_status))
                         : tr("Python ended with status {status}", process->status)};
}

std::vector<snapshot::RealImport> import_package(const snapshot::Environment& environment,
                                                 const snapshot::Package& package,
                                                 const catalog::Catalog& catalog, os::Seconds timeout,
                                                 const std::string& bytecode) {
  Strings words{environment.python.interpreter, "-B", "-c", std::string(k_importer), bytecode};
  append(words, package.main_imports);
  const auto process =
      os::run_command({.words = words,
                       .variables = {{"PYTHONDONTWRITEBYTECODE", "1"}, {"NUMBA_CACHE_DIR", bytecode}},
                       .timeout = timeout});
  std::vector<snapshot::RealImport> results;
  for (std::string_view line : lines(process ? std::string_view(process->output) : "")) {
    if (!consume_prefix(line, "gpuready-import\t") || results.size() == package.main_imports.size()) {
      continue;
    }
    snapshot::RealImport& real =
        results.emplace_back(snapshot::RealImport{package.name, package.main_imports[results.size()]});
    const auto fields = split(line, '\t');
    if (fields.size() < 2) {
      continue;
    }
    real.outcome = snapshot::ImportOutcome::raised;
    real.message = fields[0];
    for (std::size_t i = 2; i < fields.size(); ++i) {
      const auto [number, file] = split_once(fields[i], " ");
      real.chain.push_back({std::string(file), static_cast<int>(parse_integer(number).value_or(0))});
    }
    real.lacks_optional_module =
        lacks_optional_module(environment, package, real, std::string(fields[1]), catalog);
  }
  const bool has_given_up = process && process->succeeded() && !results.empty() &&
                            results.back().outcome == snapshot::ImportOutcome::raised;
  if (results.size() < package.main_imports.size() && !has_given_up) {
    snapshot::RealImport unfinished = unfinished_import(process, timeout);
    unfinished.package = package.name;
    unfinished.target = package.main_imports[results.size()];
    results.push_back(std::move(unfinished));
  }
  return results;
}

}  // namespace

Result<RealImporter> RealImporter::create(const catalog::Catalog& catalog,
                                          std::optional<std::int64_t> timeout_seconds) {
  constexpr int k_default_timeout_seconds = 120;
  return RealImporter(catalog, os::Seconds(timeout_seconds.value_or(k_default_timeout_seconds)),
                      TRY(os::TemporaryFolder::create()));
}

void RealImporter::run(snapshot::Environment& environment,
                       const std::function<bool(const std::string&)>& is_wanted) const {
  const std::vector<snapshot::Package> packages =
      filtered(environment.packages, [&](const snapshot::Package& package) {
        return !package.main_imports.empty() && is_wanted(package.name);
      });
  std::vector<std::vector<snapshot::RealImport>> results(packages.size());
  // Each process may take a gigabyte, and login nodes are shared.
  constexpr std::size_t k_most_processes = 4;
  ThreadPool pool(std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, k_most_processes));
  pool.start(packages.size(), [&](std::size_t i) {
    results[i] = import_package(environment, packages[i], m_catalog, m_timeout, m_bytecode.path());
  });
  pool.finish();
  const catalog::Redactor redactor(m_catalog, os::all_variables());
  for (std::vector<snapshot::RealImport>& each : results) {
    for (snapshot::RealImport& real : each) {
      real.message = redactor.text(real.message);
      environment.real_imports.push_back(std::move(real));
    }
  }
}

}  // namespace gpuready::workflow
