#pragma once

#include <string>
#include <vector>

#include "formats/elf/elf.h"
#include "util/fields.h"
#include "util/result.h"

namespace gpuready::formats {

// One build of some kernels: machine code (SASS), or PTX that the driver compiles when it is loaded.
struct GpuCode {
  int arch = 0;             // 90 for sm_90
  std::string suffix;       // "", "a" (this GPU alone) or "f" (this family)
  std::string ptx_version;  // empty for SASS
  GPUREADY_FIELDS(arch, suffix, ptx_version)

  bool operator==(const GpuCode&) const = default;
  bool is_ptx() const { return !ptx_version.empty(); }
  std::string name() const;
};

// The containers (one for each compiled source file) that hold the same set of builds.
struct KernelGroup {
  std::vector<GpuCode> builds;
  int containers = 0;
  GPUREADY_FIELDS(builds, containers)
};

// Lists a .nv_fatbin section from its headers, which are never compressed. The largest group is first.
Result<std::vector<KernelGroup>> parse_fatbins(const ByteSource& file, FileRange section);

// "8.6" for 86.
std::string capability_text(int capability);

}  // namespace gpuready::formats
