#include "selftest/cluster/rank_worker.h"

#include "diff/diff.h"
#include "formats/json_codec.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

bool is_worse(const Measurement& one, const Measurement& other) {
  return one.status != other.status ? one.status == MeasurementStatus::fail
                                    : one.is_speed() && other.is_speed() && one.value < other.value;
}

std::vector<Measurement> worst_of_each(const std::vector<Measurement>& measurements) {
  std::vector<Measurement> worst;
  for (const Measurement& each : measurements) {
    Measurement* kept = find_by_name(worst, each.name);
    if (kept == nullptr) {
      worst.push_back(each);
    } else if (is_worse(each, *kept)) {
      *kept = each;
    }
  }
  return worst;
}

}  // namespace

RankWorker::RankWorker(const TestInput& input, PeerConnections& peers, int rank)
    : m_peers(peers), m_rank(rank), m_input(with_heartbeats(input)), m_node(m_input) {}

TestInput RankWorker::with_heartbeats(TestInput input) {
  input.runner_options.should_continue = [this] {
    m_peers.poll();
    return !(m_abortable && m_peers.is_abort_requested()) && !m_peers.loss_reason(0);
  };
  if (m_rank != 0) {
    input.runner_options.show_progress = [](const std::string& /*line*/) {};
  }
  return input;
}

NodeReport RankWorker::test_node() {
  const std::vector<Device> devices = m_node.inventory.devices;
  m_node.run();
  const TestResults& results = m_node.results;
  NodeReport report{
      .name = node_name(m_input.snapshot),
      .rank = m_rank,
      .gpu_model = devices.empty() ? "" : devices.front().name,
      .gpus = static_cast<int>(devices.size()),
      .findings = mapped(results.report.findings, report::FindingRecord::of),
      .skipped = results.report.skipped,
      .figures = worst_of_each(results.measurements),
      .nccl_ranks = static_cast<int>(m_node.nccl.devices.size()),
      .has_rdma = has_active_rdma(m_input.snapshot.machine.nccl),
      .workarounds = applicable_workarounds(m_input, m_node.nccl.devices.size(), NodeCount::many)};
  for (const auto& [label, value] : diff::traits_of(m_input.snapshot, m_input.catalog)) {
    // Without the Python stage, only some nodes may have read their packages.
    const bool is_unread = !m_input.options.stages.contains(TestStage::python) &&
                           matches_any({"package *", "torch build"}, label);
    if (!is_unread && !matches_any(m_input.data.traits_of_one_node, label)) {
      report.traits += fmt::format("{}\t{}\n", label, replace_all(replace_all(value, "\n", " "), "\r", " "));
    }
  }
  return report;
}

NcclRanks& RankWorker::nccl_ranks(const Request& request) {
  if (!m_ranks) {
    // Keep the workarounds that this node needed for its own all-reduce.
    os::VariableChanges changes = changes_for(m_input.data, request.workarounds);
    changes.insert(m_node.nccl.changes.begin(), m_node.nccl.changes.end());
    m_ranks.emplace(m_input, m_node.nccl.devices, request.first_rank, request.size, changes);
  }
  return *m_ranks;
}

std::string RankWorker::handle(const Request& request) {
  m_abortable = request.abortable;
  if (request.type == RequestType::introduce) {
    const std::set<TestStage>& stages = m_input.options.stages;
    const Strings uuids = mapped(m_node.inventory.devices, [](const Device& device) { return device.uuid; });
    return formats::json_line(NodeInfo{node_name(m_input.snapshot), uuids, {stages.begin(), stages.end()}});
  }
  if (request.type == RequestType::test) {
    return formats::json_line(test_node());
  }
  if (m_node.nccl.devices.empty()) {
    return "null";
  }
  if (request.type == RequestType::start_nccl) {
    m_ranks.reset();
    return formats::json_line(nccl_ranks(request).start_rank_zero());
  }
  const AllReduceResult result = nccl_ranks(request).run(request.id, request.saves_log ? "nccl-job" : "");
  m_ranks.reset();
  if (!result.worked && request.abortable) {
    m_peers.request_abort();
  }
  return formats::json_line(result);
}

std::map<int, std::string> RankWorker::dispatch(const std::map<int, Request>& requests) {
  m_peers.clear_abort();
  for (const auto& [rank, request] : requests) {
    if (rank != 0) {
      m_peers.send(rank, formats::json_line(request));
    }
  }
  std::map<int, std::string> replies;
  for (const auto& [rank, request] : requests) {
    if (auto reply = rank == 0 ? handle(request) : m_peers.receive(rank)) {
      replies[rank] = std::move(*reply);
    }
  }
  return replies;
}

}  // namespace gpuready::selftest
