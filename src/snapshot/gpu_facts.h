#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/message.h"

namespace gpuready::snapshot {

struct GpuProcess {
  int id = 0;
  std::string name;  // empty for a process that cannot be seen from here
  std::optional<std::int64_t> memory;
  GPUREADY_FIELDS(id, name, memory)
};

GPUREADY_ENUM(ComputeMode, shared, exclusive, prohibited)

GPUREADY_ENUM(NvlinkEnd, unknown, gpu, nvswitch, cpu)

// The active NVLinks of one GPU that lead to the same place.
struct NvlinkGroup {
  NvlinkEnd end = NvlinkEnd::unknown;
  std::string address;  // of the GPU at the other end
  int links = 0;
  GPUREADY_FIELDS(end, address, links)
};

// A reading that the driver did not give is absent, never zero.
struct Gpu {
  int index = 0;
  std::string name;
  std::string uuid;
  std::string address;
  std::optional<int> capability;
  std::optional<std::int64_t> memory_total;
  std::optional<std::int64_t> memory_used;
  std::vector<GpuProcess> processes;
  std::optional<ComputeMode> compute_mode;
  std::optional<int> mig_instances;  // set only in MIG mode
  Strings mig_uuids;                 // by nvidia-smi's number for each instance; empty where there is none
  std::optional<std::int64_t> uncorrected_errors;
  std::optional<bool> remap_pending;
  std::optional<bool> remap_failed;
  std::optional<std::int64_t> throttle_reasons;
  std::optional<int> link_width;
  std::optional<int> link_width_limit;
  std::optional<bool> nvlink;  // whether any link is active
  std::vector<NvlinkGroup> nvlinks;
  std::optional<bool> fabric_ready;
  std::optional<std::string> fabric_problem;
  std::optional<std::string> problem;
  GPUREADY_FIELDS(index, name, uuid, address, capability, memory_total, memory_used, processes, compute_mode,
                  mig_instances, mig_uuids, uncorrected_errors, remap_pending, remap_failed, throttle_reasons,
                  link_width, link_width_limit, nvlink, nvlinks, fabric_ready, fabric_problem, problem)

  std::string title() const { return tr("GPU {index} ({name})", index, name); }
};

GPUREADY_ENUM(NvmlState, not_asked, absent, failed, hung, working)

// What NVML, the driver's management library, answered.
struct Nvml {
  NvmlState state = NvmlState::not_asked;
  int error_code = 0;
  std::string error;
  std::optional<std::string> driver;
  std::optional<std::string> cuda;
  std::vector<Gpu> gpus;
  GPUREADY_FIELDS(state, error_code, error, driver, cuda, gpus)
};

struct DriverLibrary {
  std::string path;
  std::optional<std::string> version;
  GPUREADY_FIELDS(path, version)

  bool is_forward_compatibility() const {
    return contains(path, "/compat/") || contains(path, "/cuda-compat");
  }
};

// The newest report of one Xid code from one GPU.
struct XidEvent {
  int code = 0;
  std::string address;  // without the function number
  std::optional<std::int64_t> seconds_ago;
  int count = 0;
  GPUREADY_FIELDS(code, address, seconds_ago, count)
};

// What /proc, /sys, /dev and the library folders show of the driver.
struct DriverFiles {
  bool module_loaded = false;
  std::optional<std::string> module_version;
  bool nouveau_loaded = false;
  std::optional<bool> module_installed;  // for the running kernel
  std::optional<bool> secure_boot;
  bool device_nodes = false;
  std::optional<DriverLibrary> libcuda;
  std::optional<DriverLibrary> libnvml;
  std::vector<DriverLibrary> compatibility_packages;
  int nvswitches = 0;                     // those that are PCIe devices
  bool nvswitch_management_port = false;  // the network card that manages newer switches
  std::optional<bool> fabric_manager_running;
  std::optional<std::vector<XidEvent>> xids;
  GPUREADY_FIELDS(module_loaded, module_version, nouveau_loaded, module_installed, secure_boot, device_nodes,
                  libcuda, libnvml, compatibility_packages, nvswitches, nvswitch_management_port,
                  fabric_manager_running, xids)
};

GPUREADY_ENUM(PciRole, gpu, rdma, nvswitch, bridge)

// A GPU, an RDMA card or an NVSwitch, or a bridge above one.
struct PciDevice {
  std::string address;
  PciRole role = PciRole::bridge;
  std::string device;  // the four hexadecimal digits of its id
  std::string parent;  // the bridge above, or a root complex such as "pci0000:00"
  std::string name;    // of an RDMA card
  std::string driver;
  std::optional<int> link_width;
  std::optional<int> link_width_limit;
  std::optional<int> link_generation;
  std::optional<int> link_generation_limit;
  std::optional<int> acs_control;    // 0 without the capability; absent when it could not be read
  std::optional<std::string> iommu;  // its group's type; empty when that could not be read
  GPUREADY_FIELDS(address, role, device, parent, name, driver, link_width, link_width_limit, link_generation,
                  link_generation_limit, acs_control, iommu)
};

}  // namespace gpuready::snapshot
