#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.h"
#include "os/machine_files.h"
#include "os/process.h"
#include "snapshot/snapshot.h"

namespace gpuready::probe {

struct ProbeRequest {
  enum class Extent { machine, machine_and_environment };

  Extent extent = Extent::machine_and_environment;
  std::optional<std::string> python;
  // Used if `python` is not given. It may be absent or broken.
  std::optional<std::string> project_environment;
  // The user's own files and folders of Python source.
  Strings projects;
  bool uses_cache = true;
  os::MachineFiles files;
  bool asks_driver = true;
  // Otherwise their versions are read from files.
  bool runs_compilers = true;
  // Without persistence mode, a healthy driver takes seconds for each GPU.
  os::Seconds driver_deadline{30};
};

// `python`, else `project_environment`, else default_python().
Result<snapshot::Python> requested_python(const ProbeRequest& request);

// Fails only if `request.python` is not a Python.
Result<snapshot::Snapshot> take_snapshot(const ProbeRequest& request, const catalog::Catalog& catalog);
// The part of take_snapshot that looks at the Python environment.
Result<void> add_environment(snapshot::Snapshot& snapshot, const ProbeRequest& request,
                             const catalog::Catalog& catalog);

}  // namespace gpuready::probe
