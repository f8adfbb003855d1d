// Rank 0 leads the multi-node test: it admits the other ranks, asks each node to test itself, runs NCCL
// across the nodes, and prints the report. The other ranks handle its requests until it says to finish.
#include "selftest/cluster/cluster_test.h"

#include "catalog/cause_ids.h"
#include "formats/json_codec.h"
#include "os/terminal.h"
#include "selftest/cluster/cluster_all_reduce.h"
#include "selftest/cluster/merge.h"
#include "selftest/cluster/rendezvous.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr int k_failed = 1;
constexpr int k_refused = 2;

std::string list_ranks(const std::vector<int>& ranks) {
  const Strings numbers = mapped(ranks, [](int rank) { return std::to_string(rank); });
  return tr_plural("rank {ranks}", "ranks {ranks}", ranks.size(), format_list(numbers, 8));
}

// Ranks that see the same GPUs of one host are one node, and only the lowest of them runs the test. Nodes
// that share a GPU run in different turns, so that they do not slow each other down.
std::vector<std::map<int, Request>> plan_turns(const std::map<int, NodeInfo>& node_info) {
  std::vector<std::map<int, Request>> turns;
  std::set<std::pair<std::string, Strings>> seen;
  std::map<std::string, std::size_t> next_free_turn;
  for (const auto& [rank, info] : node_info) {
    if (!seen.emplace(info.node, info.gpus).second) {
      continue;
    }
    std::size_t turn = 0;
    for (const std::string& gpu : info.gpus) {
      turn = std::max(turn, next_free_turn[gpu]);
    }
    for (const std::string& gpu : info.gpus) {
      next_free_turn[gpu] = turn + 1;
    }
    turns.resize(std::max(turns.size(), turn + 1));
    turns[turn][rank] = {RequestType::test};
  }
  return turns;
}

class Leader {
public:
  Leader(const TestInput& input, const LaunchInfo& launch, RendezvousResult joined, os::Seconds timeout)
      : m_input(input),
        m_launch(launch),
        m_timeout(timeout),
        m_others(mapped(joined.members, [](const auto& member) { return member.first; })),
        m_peers(std::exchange(joined.members, {}), timeout),
        m_joined(std::move(joined)),
        m_worker(input, m_peers, 0) {}

  Result<int> run(const ReportPrinter& print) {
    collect_node_info();
    TestResults results{{.sections = {m_worker.summary()}}};
    report_absent(results.report);
    const std::vector<NodeReport> nodes = test_nodes();
    TestResults network;
    if (m_input.options.stages.contains(TestStage::nccl) && os::interruption() == 0) {
      network = test_cluster_all_reduce(m_input, nodes, m_worker);
    }
    if (os::interruption() != 0) {
      return interrupted_status();
    }
    report_lost(results.report);
    results.report.sections.front().title = tr("Rank 0, on {node}", node_name(m_input.snapshot));
    results.report.sections.insert(results.report.sections.begin(), describe_launch(nodes));
    merge_nodes(nodes, m_input.data, results);
    results.report.merge(std::move(network.report));
    append(results.measurements, std::move(network.measurements));
    // Launchers kill the job when any rank fails, so no rank may exit before the report is printed.
    auto status = print(finished_report(std::move(results)));
    for (const int rank : m_others) {
      m_peers.send(rank, formats::json_line(
                             Request{.type = RequestType::finish, .exit_status = status.value_or(k_failed)}));
    }
    m_peers.wait_for_close();
    return status;
  }

private:
  void collect_node_info() {
    std::map<int, Request> requests{{0, {RequestType::introduce}}};
    for (const int rank : m_others) {
      requests[rank] = {RequestType::introduce};
    }
    for (const auto& [rank, reply] : m_worker.dispatch(requests)) {
      const auto info = formats::parse_json_as<NodeInfo>(reply);
      if (!info) {
        m_excluded[rank] = tr("It joined, but its reply cannot be read.");
      } else if (rank != 0 && info->stages != m_node_info.at(0).stages) {
        m_excluded[rank] = tr("It joined, but was told to run other stages than rank 0.");
      } else {
        m_node_info[rank] = *info;
      }
    }
  }

  std::vector<NodeReport> test_nodes() {
    std::vector<NodeReport> nodes;
    std::map<std::string, int> name_counts;
    for (const auto& turn : plan_turns(m_node_info)) {
      for (const auto& [rank, reply] : m_worker.dispatch(turn)) {
        if (auto node = formats::parse_json_as<NodeReport>(reply)) {
          node->rank = rank;
          ++name_counts[node->name];
          nodes.push_back(std::move(*node));
        } else {
          m_excluded[rank] = tr("It joined, but its reply cannot be read.");
        }
      }
    }
    std::sort(nodes.begin(), nodes.end(),
              [](const NodeReport& a, const NodeReport& b) { return a.rank < b.rank; });
    for (NodeReport& node : nodes) {
      if (name_counts.at(node.name) > 1) {
        node.name = tr("{node} (rank {rank})", node.name, node.rank);
      }
    }
    return nodes;
  }

  report::Section describe_launch(const std::vector<NodeReport>& nodes) const {
    std::set<std::string> hosts;
    std::size_t gpus = 0;
    for (const NodeReport& node : nodes) {
      hosts.insert(m_node_info.at(node.rank).node);
      gpus += node.gpus;
    }
    const std::string ranks = tr_plural("{count} rank, from {launcher}", "{count} ranks, from {launcher}",
                                        m_launch.size, m_launch.launcher);
    const std::string tested =
        hosts.size() == 1 ? tr_plural("{count} GPU tested on 1 node", "{count} GPUs tested on 1 node", gpus)
                          : tr_plural("{count} GPU tested on {nodes} nodes",
                                      "{count} GPUs tested on {nodes} nodes", gpus, hosts.size());
    return {.rows = {{tr("Job"), join({ranks, tested}, "; ")}}};
  }

  // The scheduler's hosts from which no rank joined. Empty if the nodes go by other names.
  Strings absent_hosts(std::size_t absent_ranks) const {
    std::set<std::string_view> joined;
    for (const auto& entry : m_node_info) {
      joined.insert(split_once(entry.second.node, ".").first);
    }
    const Strings hosts = filtered(m_launch.all_hosts, [&](const std::string& host) {
      return !joined.contains(split_once(host, ".").first);
    });
    return hosts.size() <= absent_ranks ? hosts : Strings();
  }

  void report_absent(Report& report) const {
    std::vector<int> absent;
    for (int rank = 1; rank < m_launch.size; ++rank) {
      if (!std::binary_search(m_others.begin(), m_others.end(), rank)) {
        absent.push_back(rank);
      }
    }
    if (absent.empty() || os::interruption() != 0) {
      return;
    }
    const Strings hosts = absent_hosts(absent.size());
    const auto& mismatches = m_joined.key_mismatches;
    const auto with_other_key = filtered(absent, [&](int rank) { return mismatches.contains(rank); });
    Finding finding{cause::node_missing, Severity::error};
    finding.subject =
        hosts.empty() ? list_ranks(absent) : fmt::format("{} ({})", format_list(hosts), list_ranks(absent));
    finding.summary =
        with_other_key.empty()
            ? tr("{absent} of {total} ranks never joined.", absent.size(), m_launch.size)
            : tr("{absent} of {total} ranks never joined with this job's key.", absent.size(), m_launch.size);
    finding.evidence = {tr("rank 0 waited {seconds:g} seconds on port {port} of {host}", m_timeout.count(),
                           m_joined.port, m_joined.host)};
    if (with_other_key.size() < absent.size()) {
      finding.values[fix::never_joined] = {};
    }
    if (m_joined.refused > 0) {
      finding.evidence.push_back(tr_plural("it refused {count} connection with an invalid or repeated rank",
                                           "it refused {count} connections with an invalid or repeated rank",
                                           m_joined.refused));
    }
    if (!with_other_key.empty()) {
      append(finding.evidence, {tr("it refused {ranks}: {reason}", list_ranks(with_other_key),
                                   mismatches.at(with_other_key.front())),
                                key_advice(), std::string(k_new_key_command)});
    }
    // Print this now: when the absent rank times out, the launcher may kill rank 0 before the report.
    m_input.progress(tr("Going on without {ranks}", finding.subject));
    report.add(std::move(finding));
  }

  void report_lost(Report& report) const {
    std::map<std::string, Strings> by_summary;
    for (const int rank : m_others) {
      const std::string name = m_node_info.contains(rank)
                                   ? tr("{node} (rank {rank})", m_node_info.at(rank).node, rank)
                                   : list_ranks({rank});
      if (m_excluded.contains(rank)) {
        by_summary[m_excluded.at(rank)].push_back(name);
      } else if (const auto reason = m_peers.loss_reason(rank)) {
        by_summary[tr("It joined, but was lost: {reason}.", *reason)].push_back(name);
      }
    }
    for (const auto& [summary, names] : by_summary) {
      report.add({cause::node_missing, Severity::error, format_list(names), summary});
    }
  }

  const TestInput& m_input;
  const LaunchInfo& m_launch;
  os::Seconds m_timeout;
  std::vector<int> m_others;  // the ranks that joined, in order
  PeerConnections m_peers;
  RendezvousResult m_joined;
  RankWorker m_worker;
  std::map<int, NodeInfo> m_node_info;
  std::map<int, std::string> m_excluded;  // why a rank that joined was left out
};

// Prints on standard error: only rank 0 writes to standard output, so that there is one report.
int report_follower_error(const TestInput& input, const LaunchInfo& launch, const std::string& reason) {
  if (os::interruption() != 0) {
    return interrupted_status();
  }
  os::print_to_stderr(tr("gpuready: error [node-missing] rank {rank} on {node}: {reason}", launch.rank,
                         node_name(input.snapshot), reason));
  return k_failed;
}

void print_key_problem(const std::string& problem) {
  os::print_to_stderr(fmt::format("gpuready: {}", problem));
  os::print_to_stderr(key_advice());
  os::print_to_stderr(fmt::format("  {}", k_new_key_command));
}

void warn_of_key_mismatch(const std::string& problem) {
  print_key_problem(problem);
  os::print_to_stderr(
      tr("Still waiting, since the other process may be a stranger's. Ctrl-C stops the test."));
}

// Joins the rendezvous briefly, so that the ranks that have a key learn why this one is absent.
int refuse_without_key(const TestInput& input, const LaunchInfo& launch, os::Seconds timeout,
                       const Error& error) {
  print_key_problem(tr("rank {rank} on {node} has no key to keep other users out of the test: {reason}.",
                       launch.rank, node_name(input.snapshot), error.message));
  const Rendezvous rendezvous{launch, {}, std::min(timeout, os::Seconds(5)), [](const std::string&) {}};
  if (launch.rank == 0) {
    std::ignore = admit_ranks(rendezvous, input.snapshot.machine.surroundings.host);
  } else {
    std::ignore = join_rank_zero(rendezvous);
  }
  return k_refused;
}

int run_follower(const TestInput& input, const LaunchInfo& launch, const SharedKey& key,
                 os::Seconds timeout) {
  const auto warn = [&](const std::string& reason) {
    warn_of_key_mismatch(
        tr("rank {rank} on {node} was refused: {reason}.", launch.rank, node_name(input.snapshot), reason));
  };
  // Wait longer than rank 0, so that it can name the absent ranks before the launcher ends the job.
  auto connection = join_rank_zero({launch, key, timeout * 1.25, warn});
  if (!connection) {
    return report_follower_error(input, launch, connection.error().message);
  }
  std::map<int, SignedConnection> leader;
  leader[0] = std::move(*connection);
  // Rank 0 sends no heartbeats while it waits for the other ranks.
  PeerConnections peers(std::move(leader), timeout * 2);
  RankWorker worker(input, peers, launch.rank);
  while (const auto message = peers.receive(0)) {
    const auto request = formats::parse_json_as<Request>(*message);
    if (!request) {
      return report_follower_error(
          input, launch, tr("it cannot read rank 0's request; is that another release of gpuready?"));
    }
    if (request->type == RequestType::finish) {
      return request->exit_status;
    }
    peers.clear_abort();
    const std::string reply = worker.handle(*request);
    if (os::interruption() == 0) {
      peers.send(0, reply);
    }
  }
  return report_follower_error(input, launch,
                               tr("it lost rank 0: {reason}", peers.loss_reason(0).value_or("")));
}

}  // namespace

Result<int> test_cluster(const TestInput& input, const LaunchInfo& launch, const ReportPrinter& print) {
  const os::Seconds timeout = input.options.join_timeout.value_or(os::Seconds(input.data.deadline.joining));
  const auto key = find_shared_key(launch);
  if (!key) {
    return refuse_without_key(input, launch, timeout, key.error());
  }
  if (launch.rank != 0) {
    return run_follower(input, launch, *key, timeout);
  }
  input.progress(tr_plural("Waiting for {count} other rank (from {launcher}; --alone tests this node only)",
                           "Waiting for {count} other ranks (from {launcher}; --alone tests this node only)",
                           launch.size - 1, launch.launcher));
  const auto warn = [](const std::string& reason) {
    warn_of_key_mismatch(tr("rank 0 refused a process: {reason}.", reason));
  };
  auto joined = TRY(admit_ranks({launch, *key, timeout, warn}, input.snapshot.machine.surroundings.host));
  return Leader(input, launch, std::move(joined), timeout).run(print);
}

}  // namespace gpuready::selftest
