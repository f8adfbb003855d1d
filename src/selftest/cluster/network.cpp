#include "selftest/cluster/network.h"

#include "catalog/cause_ids.h"
#include "selftest/wire.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

using Party = std::vector<const NodeReport*>;

int ranks_in(const Party& party) {
  int ranks = 0;
  for (const NodeReport* node : party) {
    ranks += node->nccl_ranks;
  }
  return ranks;
}

std::string name_party(const Party& party) {
  return format_list(mapped(party, [](const NodeReport* node) { return node->name; }), 5);
}

// The nodes' views of one all-reduce, as one.
Attempt combine_attempts(const Party& party, const std::map<int, std::string>& answers) {
  constexpr std::size_t k_most_quoted = 2;
  Attempt whole{.worked = true};
  Party failed;
  for (const NodeReport* node : party) {
    const Attempt lost{.evidence = {"it stopped answering"}};
    const Attempt own =
        answers.contains(node->rank) ? from_wire<Attempt>(answers.at(node->rank)).value_or(lost) : lost;
    whole.worked &= own.worked;
    whole.hung |= own.hung;
    whole.speed = node == party.front() ? own.speed : std::min(whole.speed, own.speed);
    whole.version = std::max(whole.version, own.version);
    whole.network = own.network == "Socket" || whole.network.empty() ? own.network : whole.network;
    for (const std::string& name : own.hinted_remedies) {
      add_once(whole.hinted_remedies, name);
    }
    if (own.evidence.empty()) {
      continue;
    }
    failed.push_back(node);
    whole.log_file = whole.log_file ? whole.log_file : own.log_file;
    if (failed.size() <= k_most_quoted) {
      append(whole.evidence,
             mapped(own.evidence, [&](const std::string& line) { return node->name + ": " + line; }));
    }
  }
  if (failed.size() > k_most_quoted) {
    whole.evidence.push_back("it also failed on " +
                             name_party({failed.begin() + k_most_quoted, failed.end()}));
  }
  return whole;
}

class NetworkTest {
public:
  NetworkTest(const TestInput& input, Party nodes, Dispatcher& dispatcher, const Team& team, Results& results)
      : m_input(input),
        m_nodes(std::move(nodes)),
        m_dispatcher(dispatcher),
        m_team(team),
        m_results(results) {}

  void run() {
    const std::string subject =
        fmt::format("{} on {} nodes", counted(ranks_in(m_nodes), "GPU"), m_nodes.size());
    m_input.progress("Running NCCL across " + subject);
    const Attempt plain = sum_in({m_nodes}, {.stops_on_alarm = true, .keeps_log = true}).front();
    m_results.measurements.push_back(measurement_of(plain, "all-reduce-across-nodes", subject));
    m_section = {"Between nodes, with NCCL " + plain.version,
                 {{"All-reduce", describe_attempt(plain, subject)}}};
    Strings remedies;
    if (plain.worked) {
      judge_network(plain);
    } else if (has_lost_a_node()) {
      m_results.report.skip({cause::nccl_failed}, "a node was lost during the all-reduce between nodes");
    } else {
      remedies = seek_cure(plain, subject);
    }
    // Between two nodes, either may be to blame.
    if (m_nodes.size() > 2 && !has_lost_a_node()) {
      compare_neighbours(remedies);
    }
    m_results.report.sections.push_back(std::move(m_section));
  }

private:
  bool has_lost_a_node() const {
    return os::interruption() != 0 ||
           any(m_nodes, [&](const NodeReport* node) { return node->rank != 0 && m_team.loss(node->rank); });
  }

  static std::string describe_attempt(const Attempt& attempt, const std::string& subject) {
    return attempt.worked
               ? fmt::format("right over {}, with a bus bandwidth of {} GB/s{}", subject,
                             figure(attempt.speed),
                             attempt.network.empty() ? "" : fmt::format(" (network: {})", attempt.network))
               : "FAILED";
  }

  // One all-reduce in each party, all at the same time.
  std::vector<Attempt> sum_in(const std::vector<Party>& parties, Order order) {
    std::map<int, Order> orders;
    order.task = Task::start_nccl;
    for (const Party& party : parties) {
      order.size = ranks_in(party);
      orders[party.front()->rank] = order;
    }
    auto ids = m_dispatcher.ask(orders);
    order.task = Task::run_nccl;
    for (const Party& party : parties) {
      order.size = ranks_in(party);
      order.id = from_wire<std::string>(ids[party.front()->rank]).value_or("");
      order.first_rank = 0;
      for (const NodeReport* node : party) {
        orders[node->rank] = order;
        order.first_rank += node->nccl_ranks;
      }
    }
    const auto answers = m_dispatcher.ask(orders);
    return mapped(parties, [&](const Party& party) { return combine_attempts(party, answers); });
  }

  void judge_network(const Attempt& attempt) {
    const auto has_rdma = [](const NodeReport* node) {
      return any(lines(node->traits),
                 [](std::string_view line) { return matches_pattern("RDMA *\tactive", line); });
    };
    if (attempt.network == "Socket" && all(m_nodes, has_rdma)) {
      report::Finding finding{
          cause::nccl_slow,
          report::Severity::warning,
          "NCCL between nodes",
          "Every node has an active RDMA card, yet NCCL uses plain sockets.",
          {fmt::format("NCCL's log says \"Using network Socket\"; the bus bandwidth is {} GB/s",
                       figure(attempt.speed))}};
      for (const auto& [name, setting] : m_input.snapshot.machine.nccl.settings) {
        if ((name == "NCCL_NET" || name == "NCCL_IB_DISABLE") && setting.value != "0") {
          finding.evidence.push_back("likely reason: " + m_input.snapshot.describe_variable(name));
          finding.values[fix::unset].push_back(name);
        }
      }
      finding.values.emplace(finding.values.empty() ? fix::sockets : fix::unset, Strings());
      m_results.report.add(std::move(finding));
    }
  }

  Strings seek_cure(const Attempt& plain, const std::string& subject) {
    Strings candidates;
    for (const NodeReport* node : m_nodes) {
      for (const std::string& name : node->remedies) {
        add_once(candidates, name);
      }
    }
    const Search search =
        search_for_cure(m_input, candidates, plain.hinted_remedies, [&](const Strings& remedies) {
          return has_lost_a_node()
                     ? Attempt()
                     : sum_in({m_nodes}, {.remedies = remedies, .stops_on_alarm = true}).front();
        });
    m_results.report.add(
        failure_finding(m_input, "NCCL across " + subject, plain, search, ranks_in(m_nodes)));
    if (!search.cure) {
      return {};
    }
    Measurement& cured = m_results.measurements.emplace_back(
        measurement_of(search.cure->attempt, "all-reduce-across-nodes-with-fix", subject));
    cured.detail = as_shell(changes_for(m_input.known, search.cure->remedies));
    m_section.rows.push_back({"With the fix", describe_attempt(search.cure->attempt, subject)});
    return search.cure->remedies;
  }

  // One bad link slows a whole ring alike. So each node is paired with both its neighbours in turn: a node is
  // at fault if even its better pair is bad. An odd number takes a third round, to close the circle.
  std::map<const NodeReport*, double> best_pair_speeds(const Strings& remedies) {
    const std::size_t count = m_nodes.size();
    std::array<std::vector<Party>, 3> rounds;
    for (std::size_t i = 0; i < count; ++i) {
      rounds.at(i + 1 == count && count % 2 == 1 ? 2 : i % 2)
          .push_back({m_nodes[i], m_nodes[(i + 1) % count]});
    }
    std::map<const NodeReport*, double> best;
    for (const std::vector<Party>& pairs : rounds) {
      const std::vector<Attempt> attempts = sum_in(pairs, {.remedies = remedies});
      for (std::size_t i = 0; i < pairs.size(); ++i) {
        for (const NodeReport* node : pairs[i]) {
          best[node] = std::max(best[node], attempts[i].worked ? attempts[i].speed : 0);
        }
      }
    }
    return best;
  }

  void compare_neighbours(const Strings& remedies) {
    m_input.progress("Running NCCL between neighbouring nodes");
    const auto best = best_pair_speeds(remedies);
    const auto working = filtered(mapped(best, [](const auto& entry) { return entry.second; }),
                                  [](double speed) { return speed > 0; });
    if (working.empty() || has_lost_a_node()) {
      m_section.rows.push_back({"In pairs", working.empty() ? "every pair FAILED" : "cut short"});
      return;
    }
    const double median = median_of(working);
    const Range range{median * m_input.known.least.node_network,
                      *std::max_element(working.begin(), working.end())};
    m_section.rows.push_back(
        {"In pairs", fmt::format("{} to {} GB/s for each node's better pair, with a median of {}",
                                 figure(*std::min_element(working.begin(), working.end())),
                                 figure(range.high), figure(median))});
    const Party cut_off = filtered(m_nodes, [&](const NodeReport* node) { return best.at(node) == 0; });
    const Party slow = filtered(
        m_nodes, [&](const NodeReport* node) { return best.at(node) > 0 && best.at(node) < range.low; });
    if (!cut_off.empty()) {
      m_results.report.add({cause::nccl_failed,
                            report::Severity::error,
                            name_party(cut_off),
                            "An all-reduce fails with both its neighbours, and works between other nodes.",
                            {},
                            {{fix::exclude, {}}}});
    }
    report::Finding finding{
        cause::node_slow, report::Severity::warning, name_party(slow),
        "An all-reduce is slow with both its neighbours, so its network link is suspect."};
    for (std::size_t i = 0; i < std::min<std::size_t>(slow.size(), 8); ++i) {
      m_results.measurements.push_back(
          Measurement::of({"all-reduce-with-neighbour", best.at(slow[i]), "GB/s"}, slow[i]->name, range));
      finding.evidence.push_back(fmt::format("{}: at best {} GB/s, and the median {}", slow[i]->name,
                                             figure(best.at(slow[i])), figure(median)));
    }
    if (!slow.empty()) {
      m_results.report.add(std::move(finding));
    }
  }

  const TestInput& m_input;
  Party m_nodes;
  Dispatcher& m_dispatcher;
  const Team& m_team;
  Results& m_results;
  report::Section m_section;
};

}  // namespace

void test_network(const TestInput& input, const std::vector<NodeReport>& nodes, Dispatcher& dispatcher,
                  const Team& team, Results& results) {
  Party able;
  Party unable;
  for (const NodeReport& node : nodes) {
    (node.nccl_ranks > 0 && (node.rank == 0 || !team.loss(node.rank)) ? able : unable).push_back(&node);
  }
  if (able.size() < 2) {
    results.report.skip({cause::nccl_failed}, "an all-reduce between nodes takes two on which NCCL works");
    return;
  }
  if (!unable.empty()) {
    results.report.skip({cause::nccl_failed},
                        name_party(unable) + " could not take part in the all-reduce between nodes");
  }
  NetworkTest(input, able, dispatcher, team, results).run();
}

}  // namespace gpuready::selftest
