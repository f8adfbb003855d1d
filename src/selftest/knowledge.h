#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "report/catalog_name.h"
#include "util/fields.h"
#include "util/text.h"

// The contents of data/selftest/*.toml. Those files document each field.
namespace gpuready::selftest {

constexpr std::int64_t k_mebibyte = 1 << 20;

struct TestSizes {
  int device_copy = 0;
  int host_copy = 0;
  int peer_copy = 0;
  int all_reduce = 0;
  int pattern_chunk = 0;
  int vector = 0;
  int matrix = 0;
  int ordinary_use = 0;
  int least_free = 0;
  int least_free_for_libraries = 0;
  GPUREADY_FIELDS(device_copy, host_copy, peer_copy, all_reduce, pattern_chunk, vector, matrix, ordinary_use,
                  least_free, least_free_for_libraries)
};

struct StepTimeouts {
  int gpu = 0;
  int peer = 0;
  int nccl = 0;
  int python = 0;
  int loading = 0;
  int joining = 0;
  GPUREADY_FIELDS(gpu, peer, nccl, python, loading, joining)
};

struct SpeedThresholds {
  double memory = 0;
  double host = 0;
  double matmul = 0;
  double matmul_power_limited = 0;
  std::map<std::string, double> own_kernel;
  double burn = 0;
  double nvswitch = 0;
  double nvlink_pair = 0;
  double nvlink = 0;
  double virtual_link = 0;
  double virtual_sibling = 0;
  double pcie_peer = 0;
  double collapse = 0;
  double all_reduce = 0;
  double node = 0;
  double node_network = 0;
  GPUREADY_FIELDS(memory, host, matmul, matmul_power_limited, own_kernel, burn, nvswitch, nvlink_pair, nvlink,
                  virtual_link, virtual_sibling, pcie_peer, collapse, all_reduce, node, node_network)
};

struct GpuSpeeds {
  std::optional<double> tflops;
  std::optional<double> nvlink;
  std::optional<int> nvlinks;
  std::optional<int> pcie;
  std::optional<double> host;
  bool power_limited = false;
  GPUREADY_FIELDS(tflops, nvlink, nvlinks, pcie, host, power_limited)
};

struct CudaErrorMeaning {
  report::CauseId cause;
  std::string summary;
  std::vector<report::FixKey> fixes;
  GPUREADY_FIELDS(cause, summary, fixes)
};

struct LibraryLocations {
  Strings in_packages;
  Strings names;
  GPUREADY_FIELDS(in_packages, names)
};

struct NcclWorkaround {
  int order = 0;
  std::map<std::string, std::string> set;
  Strings unset;
  Strings if_set;
  std::optional<bool> if_rdma;
  std::optional<bool> if_many_nodes;
  bool if_many_gpus = false;
  Strings signs;
  report::CauseId cause;
  std::string cost;
  GPUREADY_FIELDS(order, set, unset, if_set, if_rdma, if_many_nodes, if_many_gpus, signs, cause, cost)
};

struct PackageTest {
  std::string module;
  std::optional<std::string> check;
  std::optional<int> oldest_capability;
  std::optional<int> newest_capability;
  GPUREADY_FIELDS(module, check, oldest_capability, newest_capability)
};

struct LauncherVariables {
  int order = 0;
  std::string rank;
  std::string size;
  Strings needs;
  Strings unless;
  std::string local_size;
  std::string host_count;
  Strings identity;
  std::string secret;
  Strings hosts;
  GPUREADY_FIELDS(order, rank, size, needs, unless, local_size, host_count, identity, secret, hosts)
};

struct Knowledge {
  TestSizes size;
  StepTimeouts deadline;
  SpeedThresholds least;
  int bf16_from = 0;
  std::map<std::string, double> pcie_lane;
  std::map<std::string, GpuSpeeds> speed;
  std::map<std::string, CudaErrorMeaning> cuda_error;
  LibraryLocations cublas;
  LibraryLocations nccl;
  std::map<std::string, NcclWorkaround> remedy;
  Strings harmless_settings;
  std::map<std::string, PackageTest> package;
  std::map<std::string, LauncherVariables> launcher;
  Strings traits_that_matter;
  Strings traits_of_one_node;
  GPUREADY_FIELDS(size, deadline, least, bf16_from, pcie_lane, speed, cuda_error, cublas, nccl, remedy,
                  harmless_settings, package, launcher, traits_that_matter, traits_of_one_node)
};

}  // namespace gpuready::selftest
