#include "selftest/cluster/cluster_all_reduce.h"

#include <limits>

#include "catalog/cause_ids.h"
#include "formats/json_codec.h"
#include "selftest/cluster/merge.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

int ranks_in(const Nodes& group) {
  int ranks = 0;
  for (const NodeReport* node : group) {
    ranks += node->nccl_ranks;
  }
  return ranks;
}

// Combines each node's result of one all-reduce.
AllReduceResult combine_results(const Nodes& group, const std::map<int, std::string>& replies) {
  constexpr std::size_t k_max_quoted = 2;
  AllReduceResult combined{.worked = true, .speed = std::numeric_limits<double>::max()};
  Nodes failed;
  for (const NodeReport* node : group) {
    const AllReduceResult lost{.evidence = {tr("it stopped answering")}};
    const AllReduceResult own =
        replies.contains(node->rank)
            ? formats::parse_json_as<AllReduceResult>(replies.at(node->rank)).value_or(lost)
            : lost;
    combined.worked &= own.worked;
    combined.hung |= own.hung;
    combined.speed = std::min(combined.speed, own.speed);
    combined.version = std::max(combined.version, own.version);
    if (own.network == "Socket" || combined.network.empty()) {
      combined.network = own.network;
    }
    for (const std::string& name : own.hinted_workarounds) {
      add_once(combined.hinted_workarounds, name);
    }
    if (own.evidence.empty()) {
      continue;
    }
    failed.push_back(node);
    if (!combined.log_file) {
      combined.log_file = own.log_file;
    }
    if (failed.size() <= k_max_quoted) {
      append(combined.evidence,
             mapped(own.evidence, [&](const std::string& line) { return node->name + ": " + line; }));
    }
  }
  if (failed.size() > k_max_quoted) {
    const Nodes rest(failed.begin() + k_max_quoted, failed.end());
    combined.evidence.push_back(tr("it also failed on {nodes}", list_nodes(rest)));
  }
  return combined;
}

class ClusterAllReduce {
public:
  ClusterAllReduce(const TestInput& input, Nodes nodes, RankWorker& worker, TestResults& results)
      : m_input(input), m_nodes(std::move(nodes)), m_worker(worker), m_results(results) {}

  // There are at least two nodes and two GPUs, so the messages need no singular.
  void run() {
    m_input.progress(tr("Running NCCL across {gpus} GPUs on {nodes} nodes", m_gpus, m_nodes.size()));
    const AllReduceResult plain = all_reduce_in({m_nodes}, {.abortable = true, .saves_log = true}).front();
    m_results.measurements.push_back(measurement_of(plain, "all-reduce-across-nodes", m_subject));
    m_section = {tr("Between nodes, with NCCL {version}", plain.version),
                 {{tr("All-reduce"), describe(plain)}}};
    Strings workarounds;
    if (plain.worked) {
      warn_of_unused_rdma(plain);
    } else if (has_lost_a_node()) {
      m_results.report.skip({cause::nccl_failed}, tr("a node was lost during the all-reduce between nodes"));
    } else {
      workarounds = find_workarounds(plain);
    }
    // With only two nodes, pairs cannot show which one is faulty.
    if (m_nodes.size() > 2 && !has_lost_a_node()) {
      compare_neighbours(workarounds);
    }
    m_results.report.sections.push_back(std::move(m_section));
  }

private:
  bool has_lost_a_node() const {
    return os::interruption() != 0 ||
           any(m_nodes, [&](const NodeReport* node) { return m_worker.peers().loss_reason(node->rank); });
  }

  std::string describe(const AllReduceResult& result) const {
    if (!result.worked) {
      return tr("FAILED");
    }
    const std::string line =
        tr("right over {gpus} GPUs on {nodes} nodes, with a bus bandwidth of {speed} GB/s", m_gpus,
           m_nodes.size(), format_speed(result.speed));
    return result.network.empty() ? line : tr("{result} (network: {network})", line, result.network);
  }

  // Runs one all-reduce in each group, all at the same time.
  std::vector<AllReduceResult> all_reduce_in(const std::vector<Nodes>& groups, Request request) {
    std::map<int, Request> requests;
    request.type = RequestType::start_nccl;
    for (const Nodes& group : groups) {
      request.size = ranks_in(group);
      requests[group.front()->rank] = request;
    }
    auto ids = m_worker.dispatch(requests);
    request.type = RequestType::run_nccl;
    for (const Nodes& group : groups) {
      request.size = ranks_in(group);
      request.id = formats::parse_json_as<std::string>(ids[group.front()->rank]).value_or("");
      request.first_rank = 0;
      for (const NodeReport* node : group) {
        requests[node->rank] = request;
        request.first_rank += node->nccl_ranks;
      }
    }
    const auto replies = m_worker.dispatch(requests);
    return mapped(groups, [&](const Nodes& group) { return combine_results(group, replies); });
  }

  void warn_of_unused_rdma(const AllReduceResult& result) {
    if (result.network != "Socket" || !all(m_nodes, [](const NodeReport* node) { return node->has_rdma; })) {
      return;
    }
    Finding finding{cause::nccl_slow, Severity::warning, tr("NCCL between nodes"),
                    tr("Every node has an active RDMA card, yet NCCL uses plain sockets.")};
    finding.evidence = {tr("NCCL's log says \"Using network Socket\"; the bus bandwidth is {speed} GB/s",
                           format_speed(result.speed))};
    if (!blame_settings(m_input, {"NCCL_NET", "NCCL_IB_DISABLE"}, finding)) {
      finding.values[fix::sockets] = {};
    }
    m_results.report.add(std::move(finding));
  }

  Strings find_workarounds(const AllReduceResult& plain) {
    Strings candidates;
    for (const NodeReport* node : m_nodes) {
      for (const std::string& name : node->workarounds) {
        add_once(candidates, name);
      }
    }
    const auto run_with = [&](const Strings& workarounds) {
      return has_lost_a_node()
                 ? AllReduceResult()
                 : all_reduce_in({m_nodes}, {.workarounds = workarounds, .abortable = true}).front();
    };
    const WorkaroundSearch search =
        search_workarounds(m_input, candidates, plain.hinted_workarounds, run_with);
    const std::string subject = tr("NCCL across {gpus} GPUs on {nodes} nodes", m_gpus, m_nodes.size());
    m_results.report.add(nccl_failure_finding(m_input, subject, plain, search, m_gpus));
    if (search.success) {
      Measurement& fixed = m_results.measurements.emplace_back(
          measurement_of(*search.success, "all-reduce-across-nodes-with-fix", m_subject));
      fixed.detail = to_shell_command(changes_for(m_input.data, search.workarounds));
      m_section.rows.push_back({tr("With the fix"), describe(*search.success)});
    }
    return search.workarounds;
  }

  // One bad link slows the whole ring, so the full all-reduce cannot locate it. Pair each node with both
  // neighbours in turn: it is faulty if both pairs are bad. An odd number of nodes needs a third round.
  std::map<const NodeReport*, double> best_pair_speeds(const Strings& workarounds) {
    const std::size_t count = m_nodes.size();
    std::array<std::vector<Nodes>, 3> rounds;
    for (std::size_t i = 0; i < count; ++i) {
      rounds.at(i + 1 == count && count % 2 == 1 ? 2 : i % 2)
          .push_back({m_nodes[i], m_nodes[(i + 1) % count]});
    }
    std::map<const NodeReport*, double> best;
    for (const std::vector<Nodes>& pairs : rounds) {
      const std::vector<AllReduceResult> all_reduces = all_reduce_in(pairs, {.workarounds = workarounds});
      for (std::size_t i = 0; i < pairs.size(); ++i) {
        for (const NodeReport* node : pairs[i]) {
          best[node] = std::max(best[node], all_reduces[i].worked ? all_reduces[i].speed : 0);
        }
      }
    }
    return best;
  }

  void compare_neighbours(const Strings& workarounds) {
    m_input.progress(tr("Running NCCL between neighbouring nodes"));
    const auto best = best_pair_speeds(workarounds);
    const auto working = filtered(mapped(best, [](const auto& entry) { return entry.second; }),
                                  [](double speed) { return speed > 0; });
    if (working.empty() || has_lost_a_node()) {
      m_section.rows.push_back({tr("In pairs"), working.empty() ? tr("every pair FAILED") : tr("cut short")});
      return;
    }
    const double median = median_of(working);
    const auto [slowest, fastest] = std::minmax_element(working.begin(), working.end());
    const SpeedRange range{median * m_input.data.least.node_network, *fastest};
    m_section.rows.push_back(
        {tr("In pairs"), tr("{low} to {high} GB/s for each node's better pair, with a median of {median}",
                            format_speed(*slowest), format_speed(*fastest), format_speed(median))});
    const Nodes cut_off = filtered(m_nodes, [&](const NodeReport* node) { return best.at(node) == 0; });
    const Nodes slow = filtered(
        m_nodes, [&](const NodeReport* node) { return best.at(node) > 0 && best.at(node) < range.low; });
    if (!cut_off.empty()) {
      Finding finding{cause::nccl_failed, Severity::error, list_nodes(cut_off),
                      tr("An all-reduce fails with both its neighbours, and works between other nodes.")};
      finding.values[fix::exclude] = {};
      m_results.report.add(std::move(finding));
    }
    Finding finding{cause::node_slow, Severity::warning, list_nodes(slow),
                    tr("An all-reduce is slow with both its neighbours, so its network link is suspect.")};
    for (std::size_t i = 0; i < std::min<std::size_t>(slow.size(), 8); ++i) {
      const Reading reading{.name = "all-reduce-with-neighbour", .unit = "GB/s", .value = best.at(slow[i])};
      m_results.measurements.push_back(Measurement::of(reading, slow[i]->name, range));
      finding.evidence.push_back(tr("{node}: at best {speed} GB/s, and the median {median}", slow[i]->name,
                                    format_speed(reading.value), format_speed(median)));
    }
    if (!slow.empty()) {
      m_results.report.add(std::move(finding));
    }
  }

  const TestInput& m_input;
  Nodes m_nodes;
  RankWorker& m_worker;
  TestResults& m_results;
  int m_gpus = ranks_in(m_nodes);
  std::string m_subject = tr("{gpus} GPUs on {nodes} nodes", m_gpus, m_nodes.size());
  report::Section m_section;
};

}  // namespace

TestResults test_cluster_all_reduce(const TestInput& input, const std::vector<NodeReport>& nodes,
                                    RankWorker& worker) {
  const auto can_join = [&](const NodeReport* node) {
    return node->nccl_ranks > 0 && !worker.peers().loss_reason(node->rank);
  };
  const Nodes all_nodes = mapped(nodes, [](const NodeReport& node) { return &node; });
  const Nodes able = filtered(all_nodes, can_join);
  TestResults results;
  if (able.size() < 2) {
    results.report.skip({cause::nccl_failed},
                        tr("the multi-node test needs at least two nodes with working NCCL"));
    return results;
  }
  if (const Nodes unable = filtered(all_nodes, std::not_fn(can_join)); !unable.empty()) {
    results.report.skip(
        {cause::nccl_failed},
        tr("{nodes} could not take part in the all-reduce between nodes", list_nodes(unable)));
  }
  ClusterAllReduce(input, able, worker, results).run();
  return results;
}

}  // namespace gpuready::selftest
