#pragma once

#include <map>
#include <optional>
#include <string>

#include "report/report.h"

// From data/surroundings.toml, nccl.toml and xids.toml, which explain each field.
namespace gpuready::catalog {

struct ContainerKind {
  int order = 0;
  Strings files;
  Strings variables;
  std::string gpu_flag;
  std::optional<std::string> shm_flag;
  std::optional<std::string> memlock_flag;
  Strings driver_libraries;
  GPUREADY_FIELDS(order, files, variables, gpu_flag, shm_flag, memlock_flag, driver_libraries)
};

struct SchedulerKind {
  std::string job_variable;
  Strings files;
  Strings programs;
  std::string gpu_flag;
  GPUREADY_FIELDS(job_variable, files, programs, gpu_flag)
};

struct CacheKind {
  std::string path;
  int least_free = 0;
  GPUREADY_FIELDS(path, least_free)
};

struct LeastSizes {
  int shared_memory = 0;
  int locked_memory = 0;
  int memory = 0;
  GPUREADY_FIELDS(shared_memory, locked_memory, memory)
};

struct SurroundingsKnowledge {
  std::map<std::string, ContainerKind> container;
  std::map<std::string, SchedulerKind> scheduler;
  std::map<std::string, std::map<std::string, std::string>> cloud;
  Strings hypervisors;
  Strings recorded_variables;
  Strings secret_words;
  Strings secret_values;
  Strings startup_files;
  LeastSizes least;
  std::map<std::string, CacheKind> caches;
  std::map<std::string, std::string> driver_install;
  std::map<std::string, std::string> compiler_install;
  std::map<std::string, std::string> python_headers_install;
  std::map<std::string, Strings> nccl_plugin_folders;
  GPUREADY_FIELDS(container, scheduler, cloud, hypervisors, recorded_variables, secret_words, secret_values,
                  startup_files, least, caches, driver_install, compiler_install, python_headers_install,
                  nccl_plugin_folders)

  // Whether a snapshot may include this environment variable.
  bool records(std::string_view variable) const;
};

// The entry of a table keyed by Linux distribution, for os-release's space-separated ids.
std::optional<std::string> for_system(const std::map<std::string, std::string>& table,
                                      std::string_view system_family);

struct NcclNetwork {
  bool built_in = false;
  bool needs_rdma = false;
  Strings shim_paths;
  GPUREADY_FIELDS(built_in, needs_rdma, shim_paths)
};

struct NcclConflict {
  std::map<std::string, Strings> when;
  report::Severity severity = report::Severity::warning;
  std::string summary;
  std::string remove;
  GPUREADY_FIELDS(when, severity, summary, remove)
};

struct NcclKnowledge {
  std::string newest;
  std::string strips_carriage_return_from;
  std::map<std::string, std::string> trimmed_from;
  Strings names;
  std::map<std::string, Strings> added;
  Strings others_names;
  Strings switches;
  std::map<std::string, Strings> choices;
  std::map<std::string, NcclNetwork> network;
  std::map<std::string, NcclConflict> conflict;
  GPUREADY_FIELDS(newest, strips_carriage_return_from, trimmed_from, names, added, others_names, switches,
                  choices, network, conflict)
};

struct XidMeaning {
  std::string meaning;
  bool needs_reset = false;
  GPUREADY_FIELDS(meaning, needs_reset)
};

}  // namespace gpuready::catalog
