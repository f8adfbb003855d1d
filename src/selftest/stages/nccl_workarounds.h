#pragma once

// Finds the smallest change of NCCL's settings under which an all-reduce works. A workaround is named by its
// key under `selftest.remedy` in the data, or is "unset NAME" for one of the user's NCCL variables.

#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// The result of one all-reduce, on one node or many.
struct AllReduceResult {
  bool worked = false;
  double speed = 0;  // bus bandwidth in GB/s
  std::string version;
  std::string network;
  Strings evidence;  // empty if these ranks were stopped because others had failed
  bool hung = false;
  Strings hinted_workarounds;
  std::optional<std::string> log_file;
  std::optional<std::string> load_error;  // why there is no NCCL
  Strings error_output;                   // what NCCL and CUDA said; not sent to other nodes
  GPUREADY_FIELDS(worked, speed, version, network, evidence, hung, hinted_workarounds, log_file, load_error)
};

enum class NodeCount { one, many };

bool has_active_rdma(const snapshot::NcclFacts& nccl);
// The workarounds that would change something on this node.
Strings applicable_workarounds(const TestInput& input, std::size_t gpus, NodeCount nodes);
// The workarounds whose `signs` occur in `text`, which is NCCL's output or a cause id.
Strings workarounds_hinted_by(const Knowledge& data, std::string_view text);
// An unknown name changes nothing, so another node cannot set arbitrary variables here.
os::VariableChanges changes_for(const Knowledge& data, const Strings& workarounds);
// "unset A; export B=1"
std::string to_shell_command(const os::VariableChanges& changes);

struct WorkaroundSearch {
  std::optional<AllReduceResult> success;
  Strings workarounds;  // those of `success`; empty if a plain retry worked
  Strings failed;
};

WorkaroundSearch search_workarounds(const TestInput& input, Strings candidates, const Strings& hinted,
                                    const std::function<AllReduceResult(const Strings&)>& run_with);

// The finding for a failed all-reduce. Its first fix is the workaround that worked, if any.
Finding nccl_failure_finding(const TestInput& input, const std::string& subject,
                             const AllReduceResult& failed, const WorkaroundSearch& search,
                             std::size_t ranks);

}  // namespace gpuready::selftest
