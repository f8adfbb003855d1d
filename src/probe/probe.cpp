#include "probe/probe.h"

#include "catalog/redactor.h"
#include "formats/packaging/uv_overrides.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "probe/environment_probes.h"
#include "probe/inspected_files.h"
#include "probe/machine/nvml_probe.h"
#include "probe/machine/probes.h"
#include "probe/python/interpreter.h"
#include "util/dates.h"
#include "util/paths.h"

namespace gpuready::probe {
namespace {

Result<void> find_environment(snapshot::Snapshot& snapshot, const ProbeRequest& request,
                              const catalog::Catalog& catalog) {
  const auto python = requested_python(request);
  if (!python) {
    snapshot.no_environment = python.error().message;
    return request.python ? fail("--python {reason}", *snapshot.no_environment) : Result<void>();
  }
  const auto probe = [&] { return probe_environment(*python, request.projects, request.files, catalog); };
  // The interpreter was described before the cache started to record reads, so its description is part of the
  // key.
  const std::string key =
      join({python->interpreter, python->prefix, python->base_prefix, python->version, python->platform,
            std::string(name_of(python->kind)), python->problem.value_or(""), join(python->search_path, ":"),
            join(request.projects, ":"), request.files.locate("/"), os::absolute_path("."),
            std::to_string(catalog.fingerprint)},
           "\n");
  snapshot.environment = request.uses_cache ? cached_environment(key, probe) : probe();
  return {};
}

// uv takes its settings from the nearest pyproject.toml, also for `uv pip install`.
std::optional<std::string> find_nearest_torch_exclusion(const ProbeRequest& request) {
  Strings folders = request.projects;
  folders.push_back(os::absolute_path("."));
  for (const std::string& folder : folders) {
    const std::string path = find_upwards(folder, "pyproject.toml");
    if (const auto entry =
            formats::find_torch_exclusion(os::read_text(path).value_or(""), os::host_platform())) {
      return tr("in {path}: {setting}", path, *entry);
    }
  }
  return std::nullopt;
}

// Loading NVML from the inspected environment would run its code. conda's CUDA packages install a stub of it.
bool is_nvml_in_environment(const ProbeRequest& request) {
  for (const std::string& folder : os::path_variable("LD_LIBRARY_PATH")) {
    if (const std::string library = join_path(folder, "libnvidia-ml.so.1"); os::exists(library)) {
      const auto python = requested_python(request);
      return python && InspectedFiles(&*python, {}).contains_target(library);
    }
  }
  return false;
}

}  // namespace

Result<snapshot::Python> requested_python(const ProbeRequest& request) {
  std::optional<std::string> path = request.python ? request.python : request.project_environment;
  if (!path) {
    path = default_python();
  } else if (!request.python && !os::exists(*path)) {
    return fail(
        "the project's environment {path} does not exist; `gpuready setup --dir {folder}` makes it, and "
        "--python "
        "names another",
        *path, shell_quote(parent_of(*path)));
  }
  if (!path) {
    return fail("no environment is active and there is no python3 on PATH");
  }
  return describe_python(*path).map_error(
      [&](const Error& error) { return Error{fmt::format("{}: {}", *path, error.message)}; });
}

Result<void> add_environment(snapshot::Snapshot& snapshot, const ProbeRequest& request,
                             const catalog::Catalog& catalog) {
  return find_environment(snapshot, request, catalog).map([&] {
    snapshot.torch_exclusion = find_nearest_torch_exclusion(request);
    snapshot.machine.toolchain = probe_toolchain(
        request.files, snapshot.environment ? &snapshot.environment->python : nullptr, request.projects,
        request.runs_compilers ? CompilerVersions::from_running : CompilerVersions::from_files);
  });
}

Result<snapshot::Snapshot> take_snapshot(const ProbeRequest& request, const catalog::Catalog& catalog) {
  std::optional<NvmlProbe> nvml;
  if (request.asks_driver && !is_nvml_in_environment(request)) {
    nvml.emplace(request.driver_deadline);
  }
  const os::MachineFiles& files = request.files;
  const catalog::SurroundingsKnowledge& knowledge = catalog.surroundings;
  snapshot::Snapshot snapshot{clock_text(time(nullptr), "%Y-%m-%dT%H:%M:%SZ", TimeZone::utc),
                              {.platform = os::host_platform(),
                               .glibc = os::host_glibc(),
                               .pci = probe_pci(files),
                               .surroundings = probe_surroundings(files, knowledge)}};
  snapshot::Machine& machine = snapshot.machine;
  const LibrarySearch search(files, machine.platform);
  machine.driver = probe_driver_files(files, machine, search, knowledge);
  machine.nccl = probe_nccl(files, search, knowledge);
  // Reports quote these values, and `run` writes its reports into the job's log.
  const catalog::Redactor redactor(catalog, os::all_variables());
  for (const auto& [name, value] : os::all_variables()) {
    if (knowledge.records(name)) {
      snapshot.variables[name] = redactor.text(value);
    }
  }
  for (auto& [name, setting] : machine.nccl.settings) {
    setting.value = redactor.text(setting.value);
  }
  snapshot.origins = probe_origins(files, snapshot, knowledge);
  if (request.extent == ProbeRequest::Extent::machine_and_environment) {
    if (const auto added = add_environment(snapshot, request, catalog); !added) {
      return fail(added.error());
    }
  }
  add_nccl_library(snapshot, files);
  if (nvml) {
    machine.nvml = nvml->finish();
  }
  return snapshot;
}

}  // namespace gpuready::probe
