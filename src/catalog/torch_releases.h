#pragma once

#include <map>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::catalog {

// One CUDA build of a release, for one platform.
struct TorchBuild {
  std::string platform;
  std::string cuda;
  std::vector<int> sass;
  std::string glibc = "2.28";
  bool on_pypi = false;
  GPUREADY_FIELDS(platform, cuda, sass, glibc, on_pypi)

  // The string ABI changed together with the move to manylinux_2_28.
  bool has_cxx11_abi() const { return glibc != "2.17"; }
  // "cu128"
  std::string tag() const { return "cu" + replace_all(cuda, ".", ""); }
};

struct TorchRelease {
  std::string released;
  Strings python;
  std::map<std::string, std::string> companions;
  std::vector<TorchBuild> builds;
  GPUREADY_FIELDS(released, python, companions, builds)
};

struct TorchKnowledge {
  std::string default_index;
  std::string index;
  Strings download_pythons;
  std::string oldest_preferred_python;
  std::string real_build_locks_from;
  std::string assumed_driver;
  std::vector<int> assumed_capabilities;
  std::map<std::string, TorchRelease> release;
  GPUREADY_FIELDS(default_index, index, download_pythons, oldest_preferred_python, real_build_locks_from,
                  assumed_driver, assumed_capabilities, release)
};

}  // namespace gpuready::catalog
