#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::snapshot {

struct CacheDisk {
  std::string path;
  std::string variable;  // the environment variable that sets its folder
  std::int64_t free = 0;
  GPUREADY_FIELDS(path, variable, free)
};

// The system, container, job and limits. Containers, schedulers and clouds have their names from
// data/surroundings.toml.
struct Surroundings {
  std::string host;
  std::string user;
  std::string home;
  std::string system;
  std::string system_family;  // os-release's ID and ID_LIKE
  std::string kernel;
  std::optional<std::string> container;
  std::optional<std::string> scheduler;
  bool in_job = false;
  std::optional<std::string> cloud;
  bool virtual_machine = false;
  bool wsl = false;
  std::optional<std::int64_t> shared_memory;
  std::optional<std::int64_t> locked_memory_limit;  // -1 for none
  std::optional<std::int64_t> memory;
  std::optional<std::int64_t> memory_limit;  // of the cgroup
  std::vector<CacheDisk> disks;
  GPUREADY_FIELDS(host, user, home, system, system_family, kernel, container, scheduler, in_job, cloud,
                  virtual_machine, wsl, shared_memory, locked_memory_limit, memory, memory_limit, disks)
};

struct NcclSetting {
  std::string value;
  std::optional<std::string> file;  // "path:line", when it comes from a configuration file
  std::optional<bool> in_library;   // whether NCCL's library holds the name, if that was read
  GPUREADY_FIELDS(value, file, in_library)
};

// A line of an NCCL configuration file that has no effect.
struct IgnoredLine {
  std::string place;
  std::string name;
  std::string reason;
  GPUREADY_FIELDS(place, name, reason)
};

struct NetworkDevice {
  std::string name;
  bool up = true;
  // NCCL's plugin for this device, if it is installed in a folder that the loader does not search.
  std::optional<std::string> plugin_off_path;
  GPUREADY_FIELDS(name, up, plugin_off_path)
};

struct NcclFacts {
  std::map<std::string, NcclSetting> settings;
  std::vector<IgnoredLine> ignored_lines;
  Strings plugin_names;  // the libraries that NCCL would try
  std::optional<std::string> plugin;
  std::vector<NetworkDevice> interfaces;
  std::vector<NetworkDevice> rdma_devices;
  // Of the library that a job would load. It is read only if there are settings.
  std::optional<std::string> version;
  GPUREADY_FIELDS(settings, ignored_lines, plugin_names, plugin, interfaces, rdma_devices, version)

  std::optional<std::string> value(const std::string& name) const {
    const auto found = settings.find(name);
    return found == settings.end() ? std::nullopt : std::optional(found->second.value);
  }
};

GPUREADY_ENUM(CompilerFamily, unknown, gcc, clang, nvhpc, intel)

struct Compiler {
  std::string command;
  std::optional<std::string> path;
  CompilerFamily family = CompilerFamily::unknown;
  std::optional<std::string> version;
  GPUREADY_FIELDS(command, path, family, version)
};

struct Toolkit {
  std::string home;
  std::string found_by;  // CUDA_HOME, CUDA_PATH or PATH; any other text means that no variable led to it
  bool has_nvcc = false;
  std::optional<std::string> version;
  std::optional<int> newest_gcc;
  std::optional<int> newest_clang;
  GPUREADY_FIELDS(home, found_by, has_nvcc, version, newest_gcc, newest_clang)
};

struct BuildLock {
  std::string path;
  std::int64_t seconds_old = 0;
  bool held = false;  // a process on this machine has it open
  GPUREADY_FIELDS(path, seconds_old, held)
};

// The tools as torch would find them.
struct Toolchain {
  Compiler cxx;
  Compiler cc;
  // The one that nvcc runs for host code.
  Compiler nvcc_host;
  std::optional<Toolkit> toolkit;
  bool ninja = false;
  std::optional<bool> python_headers;
  std::optional<std::string> python_series;
  std::vector<BuildLock> locks;
  GPUREADY_FIELDS(cxx, cc, nvcc_host, toolkit, ninja, python_headers, python_series, locks)
};

// Where a variable may have been set.
struct Origin {
  std::string place;  // "path:line"
  std::optional<std::string> module;
  GPUREADY_FIELDS(place, module)
};

}  // namespace gpuready::snapshot
