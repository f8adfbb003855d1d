#pragma once

#include "selftest/experiments/cuda_context.h"

namespace gpuready::selftest {

struct PairConfig {
  std::vector<Device> devices;
  KernelCode code;
  std::size_t bytes = 0;
};

// `host` means that there is no direct access, so copies pass through main memory.
GPUREADY_ENUM(PeerLink, unknown, host, pcie, nvlink)

enum class CopyMethod { engine, kernel };

struct PeerCopy {
  const Device& from;
  const Device& to;
  CopyMethod method;

  std::string name() const { return method == CopyMethod::kernel ? "peer-copy-kernel" : "peer-copy-engine"; }
  std::string route() const { return tr("{from} to {to}", from.label(), to.label()); }
  std::string describe() const;
};

// Indexes into PairConfig::devices, in the order of the experiment's steps.
std::vector<std::pair<std::size_t, std::size_t>> pairs_of(std::size_t count);
// The copies of one step, in the order of its readings.
std::vector<PeerCopy> copies_between(const Device& one, const Device& other, PeerLink link);

// One step for each pair. The note with the step's name holds its PeerLink.
Experiment pair_experiment(const PairConfig& config, os::Seconds timeout);

}  // namespace gpuready::selftest
