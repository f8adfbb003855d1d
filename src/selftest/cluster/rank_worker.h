#pragma once

// Rank 0 sends requests. Every rank, including rank 0, carries them out and replies in JSON.

#include "selftest/cluster/peer_connections.h"
#include "selftest/node.h"
#include "selftest/stages/nccl.h"

namespace gpuready::selftest {

GPUREADY_ENUM(RequestType,
              introduce,   // -> NodeInfo
              test,        // -> NodeReport
              start_nccl,  // -> std::string, NCCL's id
              run_nccl,    // -> AllReduceResult
              finish)      // no reply

struct Request {
  RequestType type = RequestType::finish;
  // For start_nccl and run_nccl.
  int first_rank = 0;
  int size = 0;
  std::string id;
  Strings workarounds;
  bool abortable = false;  // all ranks stop when one fails
  bool saves_log = false;
  // For finish.
  int exit_status = 0;
  GPUREADY_FIELDS(type, first_rank, size, id, workarounds, abortable, saves_log, exit_status)
};

struct NodeInfo {
  std::string node;
  Strings gpus;  // UUIDs
  std::vector<TestStage> stages;
  GPUREADY_FIELDS(node, gpus, stages)
};

struct NodeReport {
  std::string name;
  int rank = 0;
  std::string gpu_model;
  int gpus = 0;
  std::vector<report::FindingRecord> findings;
  std::vector<report::Skipped> skipped;
  std::vector<Measurement> figures;  // the worst of each name
  std::string traits;                // lines of "label\tvalue"; as one string, equal nodes compare quickly
  int nccl_ranks = 0;
  bool has_rdma = false;
  Strings workarounds;  // those that apply here if NCCL fails between nodes
  GPUREADY_FIELDS(name, rank, gpu_model, gpus, findings, skipped, figures, traits, nccl_ranks, has_rdma,
                  workarounds)
};

class RankWorker {
public:
  RankWorker(const TestInput& input, PeerConnections& peers, int rank);

  // Returns the reply.
  std::string handle(const Request& request);
  // For rank 0: runs the requests on their ranks in parallel, and returns the replies. A lost rank has none.
  std::map<int, std::string> dispatch(const std::map<int, Request>& requests);

  const PeerConnections& peers() const { return m_peers; }
  const report::Section& summary() const { return m_node.results.report.sections.front(); }

private:
  TestInput with_heartbeats(TestInput input);
  NodeReport test_node();
  NcclRanks& nccl_ranks(const Request& request);

  PeerConnections& m_peers;
  int m_rank;
  bool m_abortable = false;
  TestInput m_input;
  NodeTest m_node;
  std::optional<NcclRanks> m_ranks;
};

}  // namespace gpuready::selftest
