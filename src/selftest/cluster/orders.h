#pragma once

// Rank 0 gives orders, and every rank, itself included, carries them out and answers.

#include "selftest/cluster/team.h"
#include "selftest/node.h"
#include "selftest/stages/nccl.h"

namespace gpuready::selftest {

// The answers are a Presence, a NodeReport, NCCL's id as a JSON string, an Attempt, and none.
GPUREADY_ENUM(Task, introduce, test, start_nccl, run_nccl, finish)

struct Order {
  Task task = Task::finish;
  // For NCCL.
  int first_rank = 0;
  int size = 0;
  std::string id;
  Strings remedies;
  bool stops_on_alarm = false;
  bool keeps_log = false;
  // For the end.
  int status = 0;
  GPUREADY_FIELDS(task, first_rank, size, id, remedies, stops_on_alarm, keeps_log, status)
};

struct Presence {
  std::string node;
  Strings gpus;  // their UUIDs
  Strings stages;
  GPUREADY_FIELDS(node, gpus, stages)
};

// Carries orders out on this node.
class Hand {
public:
  Hand(const TestInput& input, Team& team, int rank);

  std::string carry_out(const Order& order);
  // For the report's head.
  const report::Section& summary() const { return m_node.results().report.sections.front(); }

private:
  bool keeps_going();
  std::string introduce() const;
  std::string test();
  NcclRanks& nccl_ranks(const Order& order);

  Team& m_team;
  int m_rank;
  bool m_stops_on_alarm = false;
  TestInput m_input;
  NodeTest m_node;
  std::optional<NcclRanks> m_ranks;
};

// Rank 0's way of giving them.
class Dispatcher {
public:
  Dispatcher(Team& team, Hand& own_hand) : m_team(team), m_own_hand(own_hand) {}

  // All at once, by rank. A rank that is lost has no answer.
  std::map<int, std::string> ask(const std::map<int, Order>& orders);

private:
  Team& m_team;
  Hand& m_own_hand;
};

}  // namespace gpuready::selftest
