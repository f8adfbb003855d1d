#pragma once

#include "selftest/stages/remedies.h"

namespace gpuready::selftest {

// This node's ranks in one all-reduce.
class NcclRanks {
public:
  // `devices` become the ranks from `first_rank` on, of `size` in all.
  NcclRanks(const TestInput& input, std::vector<Device> devices, int first_rank, int size,
            os::VariableChanges changes);

  // Only for the node that has rank 0: starts it, and returns the id that all others need. Empty on failure.
  std::string start_rank_zero();
  // Runs the ranks to their end. Their logs are kept under `log_name`.
  Attempt run(const std::string& id, const std::string& log_name);

private:
  void start_next(const std::string& id);
  void describe_failure(Attempt& attempt) const;

  const TestInput& m_input;
  std::vector<Device> m_devices;
  int m_first_rank;
  int m_size;
  os::VariableChanges m_changes;
  Supervisor m_supervisor;
  std::vector<const Trial*> m_trials;
};

// The measurement of an attempt, whose `detail` names the library.
Measurement measurement_of(const Attempt& attempt, const std::string& name, const std::string& subject,
                           std::optional<Range> range = std::nullopt);

}  // namespace gpuready::selftest
