#pragma once

#include "selftest/stages/nccl_workarounds.h"

namespace gpuready::selftest {

// This node's NCCL ranks in one all-reduce: one worker for each GPU.
class NcclRanks {
public:
  // `devices` get consecutive ranks from `first_rank`. `size` counts the ranks on all nodes.
  NcclRanks(const TestInput& input, std::vector<Device> devices, int first_rank, int size,
            os::VariableChanges changes);

  // On the node that has NCCL's rank 0: starts it, and returns the id for the others. Empty on failure.
  std::string start_rank_zero();
  // Starts the other ranks and waits for all. The log is saved under `log_name`, unless that is empty.
  AllReduceResult run(const std::string& id, const std::string& log_name);

private:
  void start_next(const std::string& id);
  void describe_failure(AllReduceResult& result) const;

  const TestInput& m_input;
  std::vector<Device> m_devices;
  int m_first_rank;
  int m_size;
  os::VariableChanges m_changes;
  ExperimentRunner m_runner;
  std::vector<const ExperimentResult*> m_outcomes;
};

Measurement measurement_of(const AllReduceResult& result, const std::string& name, const std::string& subject,
                           std::optional<SpeedRange> range = std::nullopt);

// Names the NCCL settings that match `patterns` and are not 0 as the likely reason for a low speed.
// Returns whether there is any.
bool blame_settings(const TestInput& input, const Strings& patterns, Finding& finding);

}  // namespace gpuready::selftest
