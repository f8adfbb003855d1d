#pragma once

#include <vector>

#include "catalog/catalog.h"
#include "os/machine_files.h"
#include "probe/loader/library_search.h"
#include "snapshot/snapshot.h"

// The probes of the machine. They read through MachineFiles, so --root applies to them.
namespace gpuready::probe {

std::vector<snapshot::PciDevice> probe_pci(const os::MachineFiles& files);
snapshot::Surroundings probe_surroundings(const os::MachineFiles& files,
                                          const catalog::SurroundingsKnowledge& knowledge);
// `machine` has its PCI devices and surroundings already.
snapshot::DriverFiles probe_driver_files(const os::MachineFiles& files, const snapshot::Machine& machine,
                                         const LibrarySearch& search,
                                         const catalog::SurroundingsKnowledge& knowledge);
snapshot::NcclFacts probe_nccl(const os::MachineFiles& files, const LibrarySearch& search,
                               const catalog::SurroundingsKnowledge& knowledge);
enum class CompilerVersions { from_running, from_files };
// `python` may be null. No program is run from it, from `projects`, or from under --root.
snapshot::Toolchain probe_toolchain(const os::MachineFiles& files, const snapshot::Python* python,
                                    const Strings& projects = {},
                                    CompilerVersions versions = CompilerVersions::from_running);
// Adds the version of the NCCL that a job would load, and which settings it knows. Call it after the
// environment has been probed.
void add_nccl_library(snapshot::Snapshot& snapshot, const os::MachineFiles& files);
void add_python_headers(snapshot::Toolchain& toolchain, const os::MachineFiles& files,
                        const snapshot::Python& python);
snapshot::Compiler probe_compiler(const os::MachineFiles& files, const std::string& command);
snapshot::Toolkit probe_toolkit(const os::MachineFiles& files, const std::string& home);
// Looks in start-up files and loaded modules for the lines that set the recorded variables.
std::map<std::string, snapshot::Origin> probe_origins(const os::MachineFiles& files,
                                                      const snapshot::Snapshot& snapshot,
                                                      const catalog::SurroundingsKnowledge& knowledge);

}  // namespace gpuready::probe
