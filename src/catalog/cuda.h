#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/elf/fatbin.h"

namespace gpuready::catalog {

struct GpuModel {
  std::string name;
  int capability = 0;  // 86 for 8.6
  Strings aliases;
  Strings pci;
  std::string platform;  // set for a GPU that comes with its own CPU
  Strings sxm_pci;
  Strings sxm_names;
  bool nvswitch = false;
  int switch_links = 0;
  GPUREADY_FIELDS(capability, aliases, pci, platform, sxm_pci, sxm_names, nvswitch, switch_links)
};

struct CudaRelease {
  std::string ships_with_driver;
  std::string ptx;
  std::optional<int> newest_gcc;
  std::optional<int> newest_clang;
  std::vector<int> targets;
  GPUREADY_FIELDS(ships_with_driver, ptx, newest_gcc, newest_clang, targets)
};

struct CudaKnowledge {
  std::map<std::string, CudaRelease> release;
  std::map<std::string, std::string> oldest_driver;  // by CUDA major version
  std::vector<int> embedded_capabilities;
  std::vector<int> embedded_with_desktop_code;
  std::string desktop_code_on_embedded_from;
  std::vector<int> renamed_capabilities;
  Strings arch_names;
  GPUREADY_FIELDS(arch_names, release, oldest_driver, embedded_capabilities, embedded_with_desktop_code,
                  desktop_code_on_embedded_from, renamed_capabilities)

  // By minor-version compatibility, only the major version counts.
  std::optional<std::string> oldest_driver_for(std::string_view cuda) const;
  // Nothing if the data does not have that major version of CUDA.
  std::optional<bool> driver_runs(std::string_view driver, std::string_view cuda) const;
  // The newest CUDA release that this driver supports in full.
  std::optional<std::string> cuda_of_driver(std::string_view driver) const;
  // The oldest driver that can compile this version of PTX.
  std::optional<std::string> driver_for_ptx(std::string_view ptx) const;
  // The release closest to `version` whose nvcc compiles for this GPU.
  std::optional<std::string> nearest_release_for(int capability, std::string_view version) const;
  // `cuda` is the release that built the code, if known.
  bool runs_on(const formats::GpuCode& code, int capability, std::string_view cuda = "") const;
};

// Takes "A100", "a100-80gb", "NVIDIA GeForce RTX 5090", and also "sm_90" or "9.0".
std::optional<GpuModel> match_gpu_name(const std::map<std::string, GpuModel>& models,
                                       const Strings& qualifiers, std::string_view name);

}  // namespace gpuready::catalog
