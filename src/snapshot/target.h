#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "snapshot/snapshot.h"

namespace gpuready::snapshot {

struct TargetGpu {
  std::string name;
  std::optional<int> capability;
  int count = 1;
};

// The machine that the environment must work on: this one, or one that the user names.
struct Target {
  std::vector<TargetGpu> gpus;
  std::optional<std::string> driver;
  std::string platform;
  std::string glibc;
  std::optional<std::string> toolkit;
  bool named = false;             // by flags or a saved target, and so possibly another machine
  bool platform_implied = false;  // by the name of a GPU that comes with its own CPU

  // "2 x A100 (compute capability 8.0)"
  std::string describe_gpus() const;
};

// For a package that refuses a GPU older than its oldest_capability.
report::Finding gpu_limit_finding(const std::string& subject, const catalog::PackageKnowledge& package,
                                  const TargetGpu& gpu);

// Warns if a named target's driver was released before its GPU.
void judge_driver_age(const Target& target, const catalog::Catalog& catalog, report::Report& report);

// The target's flags, as typed.
struct TargetFlags {
  Strings gpus;
  std::optional<std::string> driver;
  std::optional<std::string> platform;
  std::optional<std::string> toolkit;
  std::optional<std::string> glibc;
  GPUREADY_FIELDS(gpus, driver, platform, toolkit, glibc)
};

// Flags that name the same target.
TargetFlags flags_for(const Target& target, const catalog::Catalog& catalog);

Target target_of(const Snapshot& snapshot, const catalog::Catalog& catalog);
// Each flag replaces its part of `target`. An error names the flag.
Result<Target> apply_flags(Target target, const TargetFlags& flags, const catalog::Catalog& catalog);

}  // namespace gpuready::snapshot
