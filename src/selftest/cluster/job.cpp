#include "selftest/cluster/job.h"

#include "catalog/cause_ids.h"
#include "selftest/cluster/meeting.h"
#include "selftest/cluster/network.h"
#include "selftest/wire.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr int k_failed = 1;
constexpr int k_refused = 2;

std::string list_ranks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") +
         format_list(mapped(ranks, [](int rank) { return std::to_string(rank); }), 8);
}

// Ranks that see the same GPUs of one host are one node, for which the lowest acts. Nodes that share a GPU
// take turns, or they would spoil each other's figures.
std::vector<std::map<int, Order>> plan_turns(const std::map<int, Presence>& present) {
  std::vector<std::map<int, Order>> turns;
  std::set<std::pair<std::string, Strings>> seen;
  std::map<std::string, std::size_t> next_free_turn;
  for (const auto& [rank, presence] : present) {
    if (!seen.emplace(presence.node, presence.gpus).second) {
      continue;
    }
    std::size_t turn = 0;
    for (const std::string& gpu : presence.gpus) {
      turn = std::max(turn, next_free_turn[gpu]);
    }
    for (const std::string& gpu : presence.gpus) {
      next_free_turn[gpu] = turn + 1;
    }
    turns.resize(std::max(turns.size(), turn + 1));
    turns[turn][rank] = {Task::test};
  }
  return turns;
}

class Leader {
public:
  Leader(const TestInput& input, const Launch& launch, Admissions admissions, os::Seconds patience)
      : m_input(input),
        m_launch(launch),
        m_patience(patience),
        m_others(mapped(admissions.members, [](const auto& member) { return member.first; })),
        m_key_mismatches(std::move(admissions.key_mismatches)),
        m_refused(admissions.refused),
        m_place(admissions.place),
        m_team(std::move(admissions.members), patience),
        m_hand(input, m_team, 0),
        m_dispatcher(m_team, m_hand) {}

  Result<int> run(const ReportPrinter& print) {
    take_roll();
    Results results{{.sections = {m_hand.summary()}}};
    report_absent(results.report);
    const std::vector<NodeReport> nodes = test_nodes();
    Results network;
    if (m_input.options.stages.contains(TestStage::nccl) && os::interruption() == 0) {
      test_network(m_input, nodes, m_dispatcher, m_team, network);
    }
    if (os::interruption() != 0) {
      return 128 + os::interruption();
    }
    report_lost(results.report);
    results.report.sections.front().title = "Rank 0, on " + node_name(m_input.snapshot);
    results.report.sections.insert(results.report.sections.begin(), describe_job(nodes));
    merge_nodes(nodes, m_input.known, results);
    results.report.merge(std::move(network.report));
    append(results.measurements, std::move(network.measurements));
    // Launchers kill the job when any rank fails, so none may leave before the report is out.
    auto status = print(finished_report(std::move(results)));
    for (const int rank : m_others) {
      m_team.send(rank, to_wire(Order{.task = Task::finish, .status = status.value_or(k_failed)}));
    }
    m_team.see_off();
    return status;
  }

private:
  void take_roll() {
    std::map<int, Order> orders{{0, {Task::introduce}}};
    for (const int rank : m_others) {
      orders[rank] = {Task::introduce};
    }
    for (const auto& [rank, answer] : m_dispatcher.ask(orders)) {
      const auto presence = from_wire<Presence>(answer);
      if (presence && (rank == 0 || presence->stages == m_present.at(0).stages)) {
        m_present[rank] = *presence;
      } else {
        m_unfit[rank] =
            presence ? "was told to run other stages than rank 0" : "gave an answer that cannot be read";
      }
    }
  }

  std::vector<NodeReport> test_nodes() {
    std::vector<NodeReport> nodes;
    std::map<std::string, int> namesakes;
    for (const auto& turn : plan_turns(m_present)) {
      for (const auto& [rank, answer] : m_dispatcher.ask(turn)) {
        if (auto node = from_wire<NodeReport>(answer)) {
          node->rank = rank;
          ++namesakes[node->name];
          nodes.push_back(std::move(*node));
        } else {
          m_unfit[rank] = "gave an answer that cannot be read";
        }
      }
    }
    std::sort(nodes.begin(), nodes.end(),
              [](const NodeReport& a, const NodeReport& b) { return a.rank < b.rank; });
    for (NodeReport& node : nodes) {
      node.name += namesakes.at(node.name) > 1 ? fmt::format(" (rank {})", node.rank) : "";
    }
    return nodes;
  }

  report::Section describe_job(const std::vector<NodeReport>& nodes) const {
    std::set<std::string> hosts;
    std::size_t gpus = 0;
    for (const NodeReport& node : nodes) {
      hosts.insert(m_present.at(node.rank).node);
      gpus += node.gpus;
    }
    return {
        .rows = {{"Job", fmt::format("{} ranks, from {}; {} tested on {}", m_launch.size, m_launch.launcher,
                                     counted(gpus, "GPU"), counted(hosts.size(), "node"))}}};
  }

  // The scheduler's hosts from which no rank came. Nothing if its names for them are not the nodes' own.
  Strings absent_hosts(std::size_t absent_ranks) const {
    std::set<std::string_view> heard;
    for (const auto& entry : m_present) {
      heard.insert(split_once(entry.second.node, ".").first);
    }
    const Strings hosts = filtered(m_launch.all_hosts, [&](const std::string& host) {
      return !heard.contains(split_once(host, ".").first);
    });
    return hosts.size() <= absent_ranks ? hosts : Strings();
  }

  void report_absent(report::Report& report) const {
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
    const auto with_other_key = filtered(absent, [&](int rank) { return m_key_mismatches.contains(rank); });
    report::Finding finding{
        cause::node_missing,
        report::Severity::error,
        hosts.empty() ? list_ranks(absent) : fmt::format("{} ({})", format_list(hosts), list_ranks(absent)),
        fmt::format("{} of {} ranks never came{}.", absent.size(), m_launch.size,
                    with_other_key.empty() ? "" : " with this job's key"),
        {fmt::format("rank 0 waited {:g} seconds on {}", m_patience.count(), m_place)}};
    if (with_other_key.size() < absent.size()) {
      finding.values[fix::never_joined] = {};
    }
    if (m_refused > 0) {
      finding.evidence.push_back(
          fmt::format("it refused {} that came from no rank of this job, or repeated a rank",
                      counted(m_refused, "call")));
    }
    if (!with_other_key.empty()) {
      finding.evidence.push_back(fmt::format("it refused calls as {}: {}", list_ranks(with_other_key),
                                             m_key_mismatches.at(with_other_key.front())));
      finding.evidence.emplace_back(k_job_key_advice);
      finding.evidence.emplace_back(k_job_key_line);
    }
    // Said at once: when that rank gives up, the launcher may kill this one.
    m_input.progress(fmt::format("Going on without {}", finding.subject));
    report.add(std::move(finding));
  }

  void report_lost(report::Report& report) const {
    std::map<std::string, Strings> by_reason;
    for (const int rank : m_others) {
      if (const auto reason = m_unfit.contains(rank) ? m_unfit.at(rank) : m_team.loss(rank)) {
        by_reason[*reason].push_back(m_present.contains(rank)
                                         ? fmt::format("{} (rank {})", m_present.at(rank).node, rank)
                                         : fmt::format("rank {}", rank));
      }
    }
    for (const auto& [reason, names] : by_reason) {
      report.add({cause::node_missing, report::Severity::error, format_list(names),
                  fmt::format("It joined, but {}.", reason)});
    }
  }

  const TestInput& m_input;
  const Launch& m_launch;
  os::Seconds m_patience;
  std::vector<int> m_others;
  std::map<int, std::string> m_key_mismatches;
  int m_refused;
  std::string m_place;
  Team m_team;
  Hand m_hand;
  Dispatcher m_dispatcher;
  std::map<int, Presence> m_present;
  std::map<int, std::string> m_unfit;
};

// Only rank 0 writes to standard output, so that a job gives one report.
int give_up(const TestInput& input, const Launch& launch, const std::string& reason) {
  if (os::interruption() != 0) {
    return 128 + os::interruption();
  }
  os::print_progress(fmt::format("gpuready: error [node-missing] rank {} on {} {}", launch.rank,
                                 node_name(input.snapshot), reason));
  return k_failed;
}

void print_key_problem(const std::string& problem) {
  os::print_progress(fmt::format("gpuready: {}.", problem));
  os::print_progress(k_job_key_advice);
  os::print_progress(fmt::format("  {}", k_job_key_line));
}

void warn_of_key_mismatch(const std::string& event, const std::string& reason) {
  print_key_problem(fmt::format("{}: {}", event, reason));
  os::print_progress("Still waiting, since the other process may be a stranger's. Ctrl-C stops the test.");
}

// Ranks that do have a key are told too, or they would wait without knowing why.
int refuse_without_key(const TestInput& input, const Launch& launch, os::Seconds patience,
                       const Error& error) {
  print_key_problem(fmt::format("rank {} on {} has no key to keep other users out of the test: {}",
                                launch.rank, node_name(input.snapshot), error.message));
  const Meeting meeting{launch, {}, std::min(patience, os::Seconds(5)), [](const std::string&) {}};
  if (launch.rank == 0) {
    std::ignore = admit_ranks(meeting, input.snapshot.machine.surroundings.host);
  } else {
    std::ignore = join_rank_zero(meeting);
  }
  return k_refused;
}

int follow(const TestInput& input, const Launch& launch, const JobKey& key, os::Seconds patience) {
  // Longer than rank 0 waits, so that it can name the missing before the launcher ends the job.
  auto connection = join_rank_zero(
      {launch, key, patience * 1.25, [&](const std::string& reason) {
         warn_of_key_mismatch(
             fmt::format("rank {} on {} was refused", launch.rank, node_name(input.snapshot)), reason);
       }});
  if (!connection) {
    return give_up(input, launch, connection.error().message);
  }
  std::map<int, SignedConnection> leader;
  leader[0] = std::move(*connection);
  // Rank 0 is silent for as long as it waits for latecomers.
  Team team(std::move(leader), patience * 2);
  Hand hand(input, team, launch.rank);
  while (const auto message = team.await(0)) {
    const auto order = from_wire<Order>(*message);
    if (!order) {
      return give_up(input, launch, "cannot read rank 0's order; is it another release of gpuready?");
    }
    if (order->task == Task::finish) {
      return order->status;
    }
    team.clear_alarm();
    const std::string answer = hand.carry_out(*order);
    if (os::interruption() == 0) {
      team.send(0, answer);
    }
  }
  return give_up(input, launch, "lost rank 0, which " + team.loss(0).value_or(""));
}

}  // namespace

Result<int> test_job(const TestInput& input, const Launch& launch, const ReportPrinter& print) {
  const os::Seconds patience =
      input.options.join_patience.value_or(os::Seconds(input.known.deadline.joining));
  const auto key = find_job_key(launch);
  if (!key) {
    return refuse_without_key(input, launch, patience, key.error());
  }
  if (launch.rank != 0) {
    return follow(input, launch, *key, patience);
  }
  input.progress(fmt::format("Waiting for {} (from {}; --alone tests this node only)",
                             counted(launch.size - 1, "other rank"), launch.launcher));
  const Meeting meeting{launch, *key, patience, [](const std::string& reason) {
                          warn_of_key_mismatch("rank 0 refused a process", reason);
                        }};
  auto admissions = admit_ranks(meeting, input.snapshot.machine.surroundings.host);
  if (!admissions) {
    return fail(admissions.error());
  }
  return Leader(input, launch, std::move(*admissions), patience).run(print);
}

}  // namespace gpuready::selftest
