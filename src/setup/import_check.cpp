// An installation can succeed and still be unusable, because declared version ranges are often wrong. Only an
// import shows that. Each package gets a fresh process, so that one package cannot hide another's failure,
// and a crash is attributed to the statement that was running.
#include "setup/import_check.h"

#include "catalog/cause_ids.h"
#include "formats/json.h"
#include "install/uv_errors.h"
#include "os/file_writing.h"
#include "os/terminal.h"
#include "project/package_files.h"
#include "setup/project_imports.h"
#include "snapshot/gpus.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

// A first import compiles thousands of files, often on a network file system.
constexpr os::Seconds k_import_timeout{600};
constexpr std::string_view k_result_prefix = "gpuready-import ";

// The input and the output of data/stacks/verify_imports.py, which explains their members.
struct ImportTask {
  std::string package;
  Strings modules;
  Strings main_names;
  Strings statements;
  GPUREADY_FIELDS(package, modules, main_names, statements)
};

GPUREADY_ENUM(ImportOutcome, started, passed, failed, absent)

struct ImportResult {
  std::string statement;
  ImportOutcome outcome = ImportOutcome::started;
  std::string missing;
  Strings error;
  GPUREADY_FIELDS(statement, outcome, missing, error)
};

// Some wheels also ship folders such as `tests`, so a module named like the package is preferred.
Strings main_modules(const snapshot::Package& package, const project::Project& project) {
  const std::string own = replace_all(package.name, "-", "_");
  Strings modules =
      filtered(package.modules, [&](const std::string& module) { return lower(module) == own; });
  const project::LocalPackage* local = find_by_name(project.local_packages, package.name);
  if (modules.empty() && local != nullptr && project::has_module_named(local->folder, own)) {
    return {own};
  }
  if (!modules.empty()) {
    return modules;
  }
  return filtered(package.modules, [&](const std::string& module) {
    // A project's single files are often scripts, which would run.
    const bool is_script =
        local != nullptr && !os::glob_paths(fmt::format("{}/{}.py", local->folder, module)).empty();
    return !is_script && !matches_any({"_*", "test*", "doc", "docs", "example*", "benchmark*", "script*",
                                       "tools", "setup", "bin"},
                                      module);
  });
}

std::string statement_of(const ProjectImport& line) {
  // untranslated: Python code
  return line.member.empty() ? "import " + line.module
                             : fmt::format("from {} import {}", line.module, line.member);
}

std::vector<ImportTask> import_tasks(const SetupInputs& inputs, const Resolution& resolution,
                                     const snapshot::Environment& environment,
                                     const std::vector<ProjectImport>& used) {
  const catalog::StackKnowledge& stacks = resolution.problem->stacks;
  Strings names = project::names_of(resolution.problem->request.requirements);
  append(names, project::names_of(resolution.stack.extensions));
  std::map<std::string, ImportTask> tasks;
  for (const std::string& name : names) {
    const snapshot::Package* package = environment.package(name);
    if (package != nullptr || stacks.imports.contains(name)) {
      tasks[name] = {
          name,
          stacks.imports.contains(name) ? stacks.imports.at(name) : main_modules(*package, inputs.project),
          mapped_or(stacks.main_names, name)};
    }
  }
  std::map<std::string, std::string, std::less<>> providers;
  for (const snapshot::Package& package : environment.packages) {
    for (const std::string& module : package.modules) {
      if (!providers.contains(module) || replace_all(package.name, "-", "_") == module) {
        providers[module] = package.name;
      }
    }
  }
  for (const ProjectImport& line : used) {
    const auto provider = providers.find(split_once(line.module, ".").first);
    if (provider != providers.end()) {
      tasks[provider->second].package = provider->second;
      tasks[provider->second].statements.push_back(statement_of(line));
    } else if (line.is_main) {
      // No package provides it. The script only looks for the module, so that it is reported as absent.
      tasks[""].statements.push_back(statement_of(line));
    }
  }
  std::erase_if(tasks, [](const auto& entry) {
    return entry.second.modules.empty() && entry.second.statements.empty();
  });
  return mapped(tasks, [](const auto& entry) { return entry.second; });
}

Result<os::ProcessResult> run_import_script(const ImportTask& task, const std::string& python,
                                            const std::string& file, const catalog::Catalog& catalog) {
  // With -c, the current folder would be on sys.path. With a script, only its private temporary folder is.
  const std::string script = file + ".py";
  TRY(os::write_file(file, formats::json_text(formats::encode(task)), os::FileMode::private_cache));
  TRY(os::write_file(script, catalog.text_of("stacks/verify_imports.py"), os::FileMode::private_cache));
  return os::run_command({{python, script, file}, {}, k_import_timeout});
}

std::vector<ImportResult> parse_import_results(const ImportTask& task,
                                               const Result<os::ProcessResult>& done) {
  const os::ProcessResult completion =
      done ? *done : os::ProcessResult{.status = 1, .errors = done.error().message};
  std::vector<ImportResult> results;
  for (const std::string_view line : lines(completion.output)) {
    if (const auto result = formats::parse_json(split_once(line, k_result_prefix).second)
                                .and_then(formats::decode<ImportResult>)) {
      if (!results.empty() && results.back().outcome == ImportOutcome::started) {
        results.pop_back();
      }
      results.push_back(*result);
    }
  }
  if (results.empty() && !completion.succeeded()) {
    results.push_back({statement_of({task.modules.empty() ? task.package : task.modules.front()})});
  }
  // The process crashed or hung in this statement.
  if (!results.empty() && results.back().outcome == ImportOutcome::started) {
    results.back().outcome = ImportOutcome::failed;
    results.back().error = install::error_lines(completion);
  }
  return results;
}

// Collects the results of all tasks, and turns them into findings and skipped checks.
class ImportReporter {
public:
  ImportReporter(const project::Project& project, const std::vector<ProjectImport>& used,
                 const catalog::StackKnowledge& stacks, const snapshot::Snapshot& snapshot)
      : m_project(project), m_stacks(stacks), m_snapshot(snapshot) {
    for (const ProjectImport& line : used) {
      m_used[statement_of(line)] = line;
    }
  }

  // Returns whether the task's modules were imported, and nothing failed that the project's main code needs.
  bool add(const ImportTask& task, const std::vector<ImportResult>& results) {
    std::vector<ImportResult> failed;
    bool is_imported = true;
    for (const ImportResult& result : results) {
      if (result.outcome == ImportOutcome::absent) {
        m_absent_modules.emplace(result.missing, result.statement);
      } else if (result.outcome == ImportOutcome::failed && needs_driver(result)) {
        add_once(m_need_driver, task.package);
      } else if (result.outcome == ImportOutcome::failed) {
        failed.push_back(result);
      }
      const auto imports = [&](const std::string& module) {
        return result.statement == statement_of({module});
      };
      if (result.outcome != ImportOutcome::passed && any(task.modules, imports)) {
        is_imported = false;
      }
    }
    const auto is_essential = [&](const ImportResult& result) {
      const ProjectImport* use = find_mapped(m_used, result.statement);
      return use == nullptr || use->is_main || !is_imported ||
             any(task.main_names, [&](const auto& name) { return result.statement.ends_with(" " + name); });
    };
    const bool is_error = std::stable_partition(failed.begin(), failed.end(), is_essential) != failed.begin();
    if (!failed.empty()) {
      add_failure(task, failed, is_error ? report::Severity::error : report::Severity::warning);
    }
    return is_imported && !is_error;
  }

  void write_to(report::Report& report) {
    for (Failure& failure : m_failures) {
      failure.finding.subject = join(failure.packages, ", ");
      report.add(std::move(failure.finding));
    }
    if (!m_need_driver.empty()) {
      report.skip({cause::import_failed},
                  tr("{packages} can be imported only on a machine with a GPU; run `gpuready test` there",
                     format_list(m_need_driver)));
    }
    const Strings absent = mapped(m_absent_modules, [&](const auto& entry) {
      const ProjectImport* use = find_mapped(m_used, entry.second);
      return tr("{module} (for {importer})", entry.first,
                use == nullptr ? "`" + entry.second + "`" : use->file);
    });
    if (!absent.empty()) {
      report.skip({cause::import_failed}, tr("some imports need modules that the project does not require, "
                                             "and that are not installed: {modules}",
                                             format_list(absent, 12)));
    }
  }

private:
  // Every package that imports a broken one fails with the same exception, so they share a finding.
  struct Failure {
    std::string exception;
    Strings packages;
    report::Finding finding;
  };

  bool needs_driver(const ImportResult& result) const {
    const std::string error = join(result.error, "\n");
    return !snapshot::driver_is_reachable(m_snapshot.machine) &&
           any(m_stacks.no_gpu_messages, [&](const auto& message) { return contains(error, message); });
  }

  void add_failure(const ImportTask& task, const std::vector<ImportResult>& failed,
                   report::Severity severity) {
    const std::string& statement = failed.front().statement;
    const std::string& exception = failed.front().error.back();
    for (Failure& earlier : m_failures) {
      if (earlier.exception == exception && earlier.finding.severity == severity) {
        earlier.packages.push_back(task.package);
        return;
      }
    }
    report::Finding finding{cause::import_failed, severity};
    finding.summary =
        severity == report::Severity::error
            ? tr("It was installed, but `{statement}` fails.", statement)
            : tr("`{statement}` fails, so the files of the project that have it cannot run.", statement);
    for (const ImportResult& result : failed) {
      if (m_used.contains(result.statement) && finding.evidence.size() < 5) {
        finding.evidence.push_back(
            tr("{file} has `{statement}`", m_used.at(result.statement).file, result.statement));
      }
    }
    append(finding.evidence, failed.front().error);
    finding.values = {{fix::python, {m_snapshot.environment->python.interpreter}},
                      {fix::statement, {statement}}};
    // A package that the project requires, but never imports, can be left out.
    const project::Declarations declared = m_project.all();
    if (!m_used.empty() && task.statements.empty() && task.package != "torch" &&
        has_name(declared.dependencies, task.package) && !declared.sources.contains(task.package)) {
      finding.values[fix::unwanted] = {task.package};
      finding.values[fix::folder] = {m_project.folder};
    }
    if (m_used.contains(statement) && contains(exception, "cannot import name")) {
      finding.values[fix::package] = {task.package};
    }
    m_failures.push_back({exception, {task.package}, std::move(finding)});
  }

  const project::Project& m_project;
  const catalog::StackKnowledge& m_stacks;
  const snapshot::Snapshot& m_snapshot;
  std::map<std::string, ProjectImport> m_used;          // by statement
  std::map<std::string, std::string> m_absent_modules;  // each with a statement that needs it
  Strings m_need_driver;
  std::vector<Failure> m_failures;
};

}  // namespace

Strings check_imports(const SetupInputs& inputs, const Resolution& resolution,
                      const snapshot::Snapshot& snapshot, report::Report& report) {
  const project::Project& project = inputs.project;
  std::vector<ProjectImport> used;
  // If the packages were only typed, the folder may be the user's home, whose scripts are not a project's.
  if (!project.requirement_files.empty() || !project.is_uv_project || !inputs.settings.created) {
    used = find_project_imports(project.folder, report);
  }
  const std::vector<ImportTask> tasks = import_tasks(inputs, resolution, *snapshot.environment, used);
  Strings modules;
  for (const ImportTask& task : tasks) {
    append(modules, task.modules);
  }
  os::print_to_stderr(tr("Importing {modules}", format_list(modules)));
  const auto scratch = os::TemporaryFolder::create();
  if (!scratch) {
    report.skip({cause::import_failed}, scratch.error().message);
    return {};
  }
  std::vector<std::vector<ImportResult>> results(tasks.size());
  parallel_for(tasks.size(), [&](std::size_t i) {
    if (os::interruption() == 0) {
      const auto done =
          run_import_script(tasks[i], snapshot.environment->python.interpreter,
                            fmt::format("{}/{}", scratch->path(), i), resolution.problem->catalog);
      results[i] = parse_import_results(tasks[i], done);
    }
  });
  ImportReporter reporter(project, used, resolution.problem->stacks, snapshot);
  Strings imported;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (reporter.add(tasks[i], results[i])) {
      for (const std::string& module : tasks[i].modules) {
        add_once(imported, module);
      }
    }
  }
  reporter.write_to(report);
  return imported;
}

}  // namespace gpuready::setup
