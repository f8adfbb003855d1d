#include "workflow/checked_jobs.h"

#include "catalog/cause_ids.h"
#include "os/files.h"
#include "os/user.h"
#include "os/variables.h"
#include "probe/python/interpreter.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::workflow {
namespace {

// Enough for a licence above the directives.
constexpr std::size_t k_classified_bytes = 8192;

bool is_job_file(const std::string& path) {
  const auto start = os::OpenFile::open(path).and_then(
      [](const os::OpenFile& file) { return file.read_start(k_classified_bytes); });
  return start && jobs::classify_file(path, *start) != jobs::FileKind::other;
}

// conda lists the environments that it has made in a file.
std::optional<std::string> find_conda_environment(const std::string& name) {
  const std::string listing = os::read_text(os::expand_home("~/.conda/environments.txt")).value_or("");
  Strings folders = mapped(lines(listing), [](std::string_view line) { return std::string(line); });
  for (const char* variable : {"MAMBA_ROOT_PREFIX", "CONDA_PREFIX"}) {
    if (const auto root = os::variable(variable)) {
      append(folders, {*root, join_path(*root, "envs/" + name)});
    }
  }
  const std::string* found = first(folders, [&](const std::string& folder) {
    return folder.ends_with("/envs/" + name) && os::is_folder(folder);
  });
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<std::string> find_python(const jobs::JobEnvironment& environment) {
  const auto folder =
      environment.conda_name ? find_conda_environment(*environment.conda_name) : environment.python_folder;
  return folder && probe::describe_python(*folder) ? folder : std::nullopt;
}

bool affects_checks(const std::string& name, const jobs::ScriptVariable& variable,
                    const catalog::Catalog& catalog) {
  // The rules for launches judge the choice of GPUs. A path that is not here belongs to the job's nodes.
  const bool is_elsewhere =
      !name.ends_with("PATH") && variable.value.value_or("").starts_with('/') && !os::exists(*variable.value);
  return catalog.surroundings.records(name) && name != "CUDA_VISIBLE_DEVICES" && !is_elsewhere;
}

}  // namespace

Strings take_job_files(Strings& paths) {
  const Strings files = filtered(paths, is_job_file);
  std::erase_if(paths, [&](const std::string& path) { return has(files, path); });
  return mapped(files, os::absolute_path);
}

Result<jobs::JobCheck> read_job_files(const Strings& paths, const catalog::Catalog& catalog) {
  return jobs::JobCheck::of_files(
      paths, {{os::read_bytes, os::names_in, os::absolute_path(".")}, os::all_variables()}, catalog);
}

std::vector<jobs::JobEnvironment> distinct_environments(const jobs::JobCheck& check,
                                                        const catalog::Catalog& catalog) {
  std::vector<jobs::JobEnvironment> result;
  for (jobs::JobEnvironment environment : check.environments()) {
    std::erase_if(environment.variables,
                  [&](const auto& entry) { return !affects_checks(entry.first, entry.second, catalog); });
    jobs::JobEnvironment* same = first(result, [&](const jobs::JobEnvironment& other) {
      return other.variables == environment.variables && other.activation == environment.activation &&
             other.loads_modules == environment.loads_modules;
    });
    if (same != nullptr) {
      append(same->python_scripts, environment.python_scripts);
    } else {
      result.push_back(std::move(environment));
    }
  }
  if (result.empty()) {
    result.emplace_back();
  }
  return result;
}

Result<JobSnapshot> take_job_snapshot(MachineOptions options, const jobs::JobEnvironment& environment,
                                      const TakeSnapshot& take) {
  if (!options.python) {
    options.python = find_python(environment);
  }
  for (const std::string& script : environment.python_scripts) {
    add_once(options.code_paths, script);
  }
  ProjectProbe found = TRY(make_project_probe(options));
  // Any other environment would give findings that say nothing about the job.
  const bool lacks_environment = environment.activation && !options.python;
  if (lacks_environment) {
    found.request.extent = probe::ProbeRequest::Extent::machine;
  }
  // Through PATH, CC or LD_PRELOAD, the script could choose the code that runs.
  found.request.runs_compilers = environment.variables.empty();
  const auto own_variables = os::all_variables();
  os::VariableChanges changes;
  os::VariableChanges undo;
  for (const auto& [name, variable] : environment.variables) {
    changes[name] = variable.value;
    undo[name] = own_variables.contains(name) ? std::optional(own_variables.at(name)) : std::nullopt;
  }
  os::change_variables(changes);
  auto snapshot = take(found.request);
  os::change_variables(undo);
  JobSnapshot result{TRY(std::move(snapshot)), found.project};
  for (const auto& [name, variable] : environment.variables) {
    result.snapshot.origins[name] = {jobs::short_place(variable.location)};
  }
  if (lacks_environment) {
    result.snapshot.no_environment = tr(
        "the one that {place} chooses cannot be read here; name it with --python, or its image with --image",
        jobs::short_place(*environment.activation));
  }
  return result;
}

void relate_to_script(report::Report& report, const snapshot::Snapshot& facts,
                      const jobs::JobEnvironment& environment, const MachineOptions& options) {
  const bool runs_elsewhere = environment.is_batch || options.names_gpus();
  // The job may get its Python from a module, or from the shell that submits it.
  const bool may_use_other_python = !options.python && !environment.activation &&
                                    (environment.loads_modules || !facts.environment ||
                                     facts.environment->python.kind == snapshot::PythonKind::system);
  std::vector<report::Finding> kept;
  for (report::Finding& finding : report.findings) {
    const jobs::ScriptVariable* variable = find_mapped(environment.variables, finding.subject);
    if (variable != nullptr && runs_elsewhere &&
        (finding.id == cause::nccl_net_plugin || finding.id == cause::nccl_wrong_interface)) {
      report.skip({finding.id},
                  tr("{name} is for the network of the job's nodes, which this machine may not have",
                     finding.subject));
      continue;
    }
    if (finding.id == cause::requirement_unmet && finding.location) {
      if (may_use_other_python) {
        report.skip({finding.id}, tr("the job's code imports packages that this Python lacks; activate the "
                                     "job's environment, or name it with --python"));
        continue;
      }
      // The script may install the package, or extend the search path, in ways that are not followed.
      finding.severity = report::Severity::warning;
    }
    if (variable != nullptr) {
      finding.location = variable->location;
    }
    const bool may_come_from_module =
        has(std::vector{cause::cuda_library_missing, cause::library_missing, cause::cuda_toolkit_missing,
                        cause::host_compiler_unsupported, cause::toolkit_torch_mismatch,
                        cause::build_tool_missing, cause::api_version_mismatch, cause::requirement_unmet},
            finding.id);
    if (environment.loads_modules && may_come_from_module && finding.severity == report::Severity::error) {
      finding.severity = report::Severity::warning;
      finding.evidence.push_back(
          tr("the script loads modules, which may change this; load them and check again"));
    }
    kept.push_back(std::move(finding));
  }
  report.findings = std::move(kept);
}

}  // namespace gpuready::workflow
