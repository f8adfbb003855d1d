#include "selftest/cluster/orders.h"

#include "diff/diff.h"
#include "selftest/cluster/merge.h"
#include "selftest/wire.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

TestInput supervised_by(TestInput input, std::function<bool()> keep_going, int rank) {
  input.supervision.keep_going = std::move(keep_going);
  if (rank != 0) {
    input.supervision.show_progress = [](const std::string& /*line*/) {};
  }
  return input;
}

}  // namespace

Hand::Hand(const TestInput& input, Team& team, int rank)
    : m_team(team),
      m_rank(rank),
      m_input(supervised_by(
          input, [this] { return keeps_going(); }, rank)),
      m_node(m_input) {}

bool Hand::keeps_going() {
  m_team.tend();
  return !(m_stops_on_alarm && m_team.is_alarmed()) && (m_rank == 0 || !m_team.loss(0));
}

std::string Hand::introduce() const {
  return to_wire(
      Presence{node_name(m_input.snapshot),
               mapped(m_node.inventory().devices, [](const Device& device) { return device.uuid; }),
               mapped(m_input.options.stages, [](TestStage stage) { return std::string(name_of(stage)); })});
}

std::string Hand::test() {
  const std::vector<Device> devices = m_node.inventory().devices;
  m_node.run();
  const Results& results = m_node.results();
  NodeReport report{.name = node_name(m_input.snapshot),
                    .rank = m_rank,
                    .gpu_model = devices.empty() ? "" : devices.front().name,
                    .gpus = static_cast<int>(devices.size()),
                    .findings = mapped(results.report.findings, report::FindingRecord::of),
                    .skipped = results.report.skipped,
                    .figures = worst_of_each(results.measurements),
                    .nccl_ranks = static_cast<int>(m_node.nccl_devices().size()),
                    .remedies = remedies_that_apply(m_input, {m_node.nccl_devices().size(), true})};
  for (const auto& [label, value] : diff::traits_of(m_input.snapshot, m_input.catalog)) {
    // Without the Python stage, only some nodes may have read their packages.
    const bool is_unread = !m_input.options.stages.contains(TestStage::python) &&
                           matches_any({"package *", "torch build"}, label);
    if (!is_unread && !matches_any(m_input.known.traits_of_one_node, label)) {
      report.traits += fmt::format("{}\t{}\n", label, replace_all(replace_all(value, "\n", " "), "\r", " "));
    }
  }
  return to_wire(report);
}

NcclRanks& Hand::nccl_ranks(const Order& order) {
  if (!m_ranks) {
    // What this node needed by itself, it needs among the others too.
    os::VariableChanges changes = changes_for(m_input.known, order.remedies);
    changes.insert(m_node.nccl().changes.begin(), m_node.nccl().changes.end());
    m_ranks.emplace(m_input, m_node.nccl_devices(), order.first_rank, order.size, changes);
  }
  return *m_ranks;
}

std::string Hand::carry_out(const Order& order) {
  m_stops_on_alarm = order.stops_on_alarm;
  if (order.task == Task::introduce) {
    return introduce();
  }
  if (order.task == Task::test) {
    return test();
  }
  if (m_node.nccl_devices().empty()) {
    return "null";
  }
  if (order.task == Task::start_nccl) {
    m_ranks.reset();
    return to_wire(nccl_ranks(order).start_rank_zero());
  }
  const Attempt attempt = nccl_ranks(order).run(order.id, order.keeps_log ? "nccl-job" : "");
  m_ranks.reset();
  if (!attempt.worked && order.stops_on_alarm) {
    m_team.raise_alarm();
  }
  return to_wire(attempt);
}

std::map<int, std::string> Dispatcher::ask(const std::map<int, Order>& orders) {
  m_team.clear_alarm();
  for (const auto& [rank, order] : orders) {
    if (rank != 0) {
      m_team.send(rank, to_wire(order));
    }
  }
  std::map<int, std::string> answers;
  for (const auto& [rank, order] : orders) {
    if (auto answer = rank == 0 ? m_own_hand.carry_out(order) : m_team.await(rank)) {
      answers[rank] = std::move(*answer);
    }
  }
  return answers;
}

}  // namespace gpuready::selftest
