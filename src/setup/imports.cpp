#include "setup/imports.h"

#include "catalog/cause_ids.h"
#include "formats/toml_update.h"
#include "install/uv_errors.h"
#include "os/host.h"
#include "project/package_files.h"
#include "setup/project_imports.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/parallel.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

// A first import compiles thousands of files, often on a network file system.
constexpr os::Seconds k_import_deadline{600};
constexpr std::string_view k_answer_mark = "gpuready-import ";

// The work of one process. data/stacks/verify_imports.py explains it, and the answers.
struct ImportTask {
  std::string package;
  Strings modules;
  Strings main_names;
  Strings statements;
  GPUREADY_FIELDS(package, modules, main_names, statements)
};

struct ImportAnswer {
  std::string statement;
  std::string outcome;
  std::string missing;
  Strings error;
  GPUREADY_FIELDS(statement, outcome, missing, error)
};

// Some wheels also ship folders such as `tests`, so a module named like the package is preferred.
Strings main_modules(const snapshot::Package& package, const project::Project& project) {
  const std::string own = replace_all(package.name, "-", "_");
  Strings modules =
      filtered(package.modules, [&](const std::string& module) { return lower(module) == own; });
  const auto* local =
      first(project.local_packages, [&](const project::LocalPackage& p) { return p.name == package.name; });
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
  return line.member.empty() ? "import " + line.module
                             : fmt::format("from {} import {}", line.module, line.member);
}

std::vector<ImportTask> import_tasks(const SetupInputs& inputs, const Resolution& resolution,
                                     const snapshot::Environment& environment,
                                     const std::vector<ProjectImport>& used) {
  const catalog::StackKnowledge& stacks = resolution.problem->stacks;
  Strings names = mapped(resolution.problem->request.requirements,
                         [](const formats::Requirement& line) { return line.name; });
  append(names, mapped(resolution.stack.supplies, [](const plan::Supply& supply) { return supply.name; }));
  std::map<std::string, ImportTask> tasks;
  for (const std::string& name : names) {
    const snapshot::Package* package = environment.package(name);
    if (package != nullptr || stacks.imports.contains(name)) {
      tasks[name] = {
          name,
          stacks.imports.contains(name) ? stacks.imports.at(name) : main_modules(*package, inputs.project),
          stacks.main_names.contains(name) ? stacks.main_names.at(name) : Strings()};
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
      tasks[""].statements.push_back(statement_of(line));
    }
  }
  std::erase_if(tasks, [](const auto& entry) {
    return entry.second.modules.empty() && entry.second.statements.empty();
  });
  return mapped(tasks, [](const auto& entry) { return entry.second; });
}

std::vector<ImportAnswer> run_import_task(const ImportTask& task, const std::string& python,
                                          const std::string& file, const catalog::Catalog& catalog) {
  // With -c, Python would import from the current folder. With a file, it imports from the file's private
  // one.
  const std::string script = file + ".py";
  const auto done =
      os::write_file(file, formats::json_text(formats::encode(task)), os::FileMode::private_cache)
          .and_then([&] {
            return os::write_file(script, catalog.text_of("stacks/verify_imports.py"),
                                  os::FileMode::private_cache);
          })
          .and_then([&] {
            return os::run_command({{python, script, file}, {}, k_import_deadline});
          });
  const os::Completion completion =
      done.value_or(os::Completion{.status = 1, .errors = done ? "" : done.error().message});
  std::vector<ImportAnswer> answers;
  for (const std::string_view line : lines(completion.output)) {
    if (const auto answer = formats::parse_json(split_once(line, k_answer_mark).second)
                                .and_then(formats::decode<ImportAnswer>)) {
      if (!answers.empty() && answers.back().outcome == "started") {
        answers.pop_back();
      }
      answers.push_back(*answer);
    }
  }
  if (answers.empty() && !completion.succeeded()) {
    answers.push_back({"import " + (task.modules.empty() ? task.package : task.modules.front()), "started"});
  }
  // The process crashed or hung there.
  if (!answers.empty() && answers.back().outcome == "started") {
    answers.back().outcome = "failed";
    answers.back().error = install::error_lines(completion);
  }
  return answers;
}

class ImportJudge {
public:
  ImportJudge(const project::Project& project, const std::vector<ProjectImport>& used,
              const catalog::StackKnowledge& stacks, const snapshot::Snapshot& snapshot,
              report::Report& report)
      : m_project(project), m_stacks(stacks), m_snapshot(snapshot), m_report(report) {
    for (const ProjectImport& line : used) {
      m_used[statement_of(line)] = &line;
    }
  }

  // Returns whether its modules were imported, and nothing that the project's main code needs failed.
  bool judge(const ImportTask& task, const std::vector<ImportAnswer>& answers) {
    std::vector<ImportAnswer> failed;
    bool is_imported = true;
    for (const ImportAnswer& answer : answers) {
      const bool is_top = any(
          task.modules, [&](const std::string& module) { return answer.statement == "import " + module; });
      if (answer.outcome == "absent") {
        m_absent.emplace(answer.missing, answer.statement);
      } else if (answer.outcome == "failed" && needs_driver(answer)) {
        add_once(m_need_driver, task.package);
      } else if (answer.outcome == "failed") {
        failed.push_back(answer);
      }
      is_imported &= !is_top || answer.outcome == "passed";
    }
    const auto is_main = [&](const ImportAnswer& answer) {
      const auto use = m_used.find(answer.statement);
      return use == m_used.end() || use->second->is_main || !is_imported ||
             any(task.main_names,
                 [&](const std::string& name) { return answer.statement.ends_with(" " + name); });
    };
    const bool is_error = std::stable_partition(failed.begin(), failed.end(), is_main) != failed.begin();
    if (!failed.empty()) {
      report_failure(task, failed, is_error ? report::Severity::error : report::Severity::warning);
    }
    return is_imported && !is_error;
  }

  void report_skipped() const {
    if (!m_need_driver.empty()) {
      m_report.skip({cause::import_failed},
                    fmt::format("{} can be imported only on a machine with a GPU; run `gpuready test` there",
                                format_list(m_need_driver)));
    }
    const Strings absent = mapped(m_absent, [&](const auto& entry) {
      const auto use = m_used.find(entry.second);
      return fmt::format("{} (for {})", entry.first,
                         use == m_used.end() ? "`" + entry.second + "`" : use->second->file);
    });
    if (!absent.empty()) {
      m_report.skip(
          {cause::import_failed},
          fmt::format(
              "some imports need modules that the project does not require, and that are not installed: {}",
              format_list(absent, 12)));
    }
  }

private:
  bool needs_driver(const ImportAnswer& answer) const {
    const std::string error = join(answer.error, "\n");
    return !snapshot::driver_is_reachable(m_snapshot.machine) &&
           any(m_stacks.no_gpu_messages,
               [&](const std::string& message) { return contains(error, message); });
  }

  void report_failure(const ImportTask& task, const std::vector<ImportAnswer>& failed,
                      report::Severity severity) {
    const ImportAnswer& answer = failed.front();
    // Each package that imports a broken one fails with the same error.
    const auto is_same = [&](const report::Finding& f) {
      return f.id == cause::import_failed && f.severity == severity &&
             f.evidence.back() == answer.error.back();
    };
    if (report::Finding* earlier = first(m_report.findings, is_same)) {
      earlier->subject += ", " + task.package;
      return;
    }
    Strings evidence;
    for (const ImportAnswer& other : failed) {
      if (const auto use = m_used.find(other.statement); use != m_used.end() && evidence.size() < 5) {
        evidence.push_back(fmt::format("{} has `{}`", use->second->file, other.statement));
      }
    }
    append(evidence, answer.error);
    report::Finding finding = {
        cause::import_failed,
        severity,
        task.package,
        severity == report::Severity::error
            ? fmt::format("It was installed, but `{}` fails.", answer.statement)
            : fmt::format("`{}` fails, so the files of the project that have it cannot run.",
                          answer.statement),
        evidence,
        {{fix::python, {m_snapshot.environment->python.interpreter}}, {fix::statement, {answer.statement}}}};
    const project::Declarations declared = m_project.all();
    const auto names_it = [&](const project::Dependency& line) {
      return line.name == task.package && !declared.sources.contains(line.name);
    };
    if (!m_used.empty() && task.statements.empty() && task.package != "torch" &&
        any(declared.dependencies, names_it)) {
      finding.values[fix::unwanted] = {task.package};
      finding.values[fix::folder] = {m_project.folder};
    }
    if (m_used.contains(answer.statement) && contains(answer.error.back(), "cannot import name")) {
      finding.values[fix::package] = {task.package};
    }
    m_report.add(std::move(finding));
  }

  const project::Project& m_project;
  const catalog::StackKnowledge& m_stacks;
  const snapshot::Snapshot& m_snapshot;
  report::Report& m_report;
  std::map<std::string, const ProjectImport*> m_used;  // by statement
  std::map<std::string, std::string> m_absent;         // a module, and a statement that needs it
  Strings m_need_driver;
};

}  // namespace

Strings verify_imports(const SetupInputs& inputs, const Resolution& resolution,
                       const snapshot::Snapshot& snapshot, report::Report& report) {
  const project::Project& project = inputs.project;
  // A folder in which packages were only typed may be the user's home, whose scripts are no project's.
  const bool is_project =
      !project.requirement_files.empty() || !project.is_uv_project || !inputs.settings.created;
  const auto used = is_project ? find_project_imports(project.folder, report) : std::vector<ProjectImport>();
  const std::vector<ImportTask> tasks = import_tasks(inputs, resolution, *snapshot.environment, used);
  Strings modules;
  for (const ImportTask& task : tasks) {
    append(modules, task.modules);
  }
  os::print_progress("Importing " + format_list(modules));
  const auto scratch = os::TemporaryFolder::create();
  if (!scratch) {
    report.skip({cause::import_failed}, scratch.error().message);
    return {};
  }
  std::vector<std::vector<ImportAnswer>> answers(tasks.size());
  parallel_for(tasks.size(), [&](std::size_t i) {
    if (os::interruption() == 0) {
      answers[i] = run_import_task(tasks[i], snapshot.environment->python.interpreter,
                                   fmt::format("{}/{}", scratch->path(), i), resolution.problem->catalog);
    }
  });
  ImportJudge judge(project, used, resolution.problem->stacks, snapshot, report);
  Strings imported;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (const std::string& module : judge.judge(tasks[i], answers[i]) ? tasks[i].modules : Strings()) {
      add_once(imported, module);
    }
  }
  judge.report_skipped();
  return imported;
}

}  // namespace gpuready::setup
