#pragma once

#include "monitor/live/peers.h"
#include "os/descriptor.h"
#include "report/report.h"

// `run` keeps its view of the job in a file in memory, and `inspect` opens that through /proc. The kernel
// lets only the same user do so, whatever Yama says, and `run` has no request to answer.
namespace gpuready::monitor {

struct PublishedState {
  NodeState node;
  std::optional<PeerGroup> peers;
  double hang_after = 0;
  double time = 0;  // steady_seconds()
  // Those that do not follow from `node`.
  std::vector<report::FindingRecord> findings;
  GPUREADY_FIELDS(node, peers, hang_after, time, findings)
};

class StatePublisher {
public:
  StatePublisher();
  void publish(const PublishedState& state) const;

private:
  os::Descriptor m_file;
};

struct RunningRun {
  int pid = 0;
  std::string state_path;

  // Nothing if it has ended, or has not looked at its job for some time.
  std::optional<PublishedState> read() const;
};

// Each `gpuready run` on this machine whose state this user may read.
std::vector<RunningRun> find_runs();

}  // namespace gpuready::monitor
