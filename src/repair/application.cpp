// uv never writes into the environment. It installs into the step's folder, and only when that is complete
// are the old files renamed out and the new ones in.
#include "repair/application.h"

#include "os/files.h"
#include "os/terminal.h"
#include "repair/conda_changes.h"
#include "repair/package_files.h"
#include "repair/project_lock.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

std::vector<Change> changes_from(ChangeSource source, const Changes& changes) {
  return filtered(mapped(changes, [](const auto& entry) { return entry.second; }),
                  [&](const Change& change) { return change.source == source; });
}

Result<void> swap_in(const UndoStep& step, const Strings& names, const snapshot::Python& python) {
  return step.swap(PackageFiles(own_site_folders(python)).paths_of(names));
}

install::StepResult install_wheels(const std::vector<Change>& changes, SearchTools& tools,
                                   const UndoRecord& record) {
  if (changes.empty()) {
    return {};
  }
  const UndoStep step = TRY(record.add_step());
  std::map<Strings, std::vector<install::WantedPackage>> by_flags;
  for (const Change& change : filtered(changes, [](const Change& each) { return each.to.has_value(); })) {
    by_flags[change.cache_flags()].push_back(change.wanted());
  }
  for (const auto& [cache_flags, wanted] : by_flags) {
    Strings flags = cache_flags;
    append(flags, {"--only-binary", ":all:"});
    const os::Command command = TRY(tools.pip.stage_command(wanted, step.new_files(), flags));
    TRY(install::run_uv_step(command));
  }
  TRY(swap_in(step, project::names_of(changes), tools.inputs.python));
  return {};
}

// Such a build runs in the environment itself. Returns a folder with the tools that are missing there.
std::string lend_build_tools(const Change& change, const snapshot::Environment& environment,
                             SearchTools& tools) {
  std::string folder = tools.folder.path() + "/build-tools";
  Strings needed{"setuptools<81", "wheel", "packaging", "psutil", "ninja"};
  append(needed, change.build_tools);
  for (const std::string& text : needed) {
    const std::string name = project::requirement_name(text);
    // A build may need only some of them, and a private index may lack the others.
    if (environment.package(name) == nullptr) {
      std::ignore =
          tools.pip.unpack({{name, text.substr(std::min(text.size(), text.find_first_of("<>=!~")))}}, folder);
    }
  }
  return folder;
}

void prepend_to(const std::string& name, const std::string& path, os::VariableChanges& variables) {
  const auto old = os::variable_after(variables, name);
  variables[name] = old && !old->empty() ? path + ":" + *old : path;
}

install::StepResult build_package(const Change& change, const snapshot::Environment& environment,
                                  SearchTools& tools, const UndoRecord& record) {
  const UndoStep step = TRY(record.add_step());
  Strings flags = change.cache_flags();
  std::string lent;
  if (change.builds_with_torch) {
    lent = lend_build_tools(change, environment, tools);
    // The cache may hold the very build that does not work.
    flags = {"--no-cache", "--no-build-isolation", "--no-binary", change.name};
  }
  os::Command command = TRY(tools.pip.stage_command({change.wanted()}, step.new_files(), flags));
  for (const auto& [name, value] : change.build_variables) {
    command.variables[name] = value;
  }
  command.variables["PYTHONDONTWRITEBYTECODE"] = "1";
  if (change.builds_with_torch) {
    prepend_to("PYTHONPATH", lent, command.variables);
    prepend_to("PATH", fmt::format("{}/bin:{}/bin", environment.python.prefix, lent), command.variables);
  }
  os::print_to_stderr(tr("Building {package} {version} from its source", change.name, *change.to));
  TRY(install::run_uv_step(command));
  TRY(swap_in(step, {change.name}, tools.inputs.python));
  return {};
}

}  // namespace

install::StepResult apply_packages(const PackagePlan& plan, const snapshot::Environment& environment,
                                   SearchTools& tools, const UndoRecord& record) {
  TRY(update_project_lock(plan, environment, tools, record));
  if (const Strings arguments = conda_arguments(plan.changes); !arguments.empty()) {
    const UndoStep step = TRY(record.add_step());
    TRY(step.record([&] { return install::run_uv_step(tools.conda.install_command(arguments)); }));
  }
  TRY(install_wheels(changes_from(ChangeSource::wheel, plan.changes), tools, record));
  return try_each(changes_from(ChangeSource::build, plan.changes),
                  [&](const Change& change) { return build_package(change, environment, tools, record); });
}

}  // namespace gpuready::repair
