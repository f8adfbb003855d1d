// Ranks are sorted into those that wait for the others and those that do not. They are not put to a vote,
// since two ranks have no majority. Neither CPU time nor the GPU's utilisation is a sign of life in a waiting
// rank: on NCCL both are at 100%. While any rank that does not wait shows signs of work, the job is not hung.
#include "monitor/live/stall_verdict.h"

#include "catalog/cause_ids.h"
#include "monitor/live/descriptions.h"
#include "report/charts.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

using report::Finding;
using report::Severity;

constexpr double k_spinning_gpu_utilization = 90;
constexpr int k_visits_of_quick_line = 4;
constexpr double k_flowing_bytes_per_second = 1e6;

// A spinning rank uses its CPU at one line that is not known as a wait. That may be one long call, or a wait.
enum class Role { busy, undecided, waiting, spinning, stuck, stopped, ended, lost };

struct Reason {
  std::string text;
  report::FixKey fix;
};

const ProcessState& innermost_process(const RankState& rank) {
  return rank.worker ? *rank.worker : rank.process;
}

double still_seconds_of(const RankState& rank) {
  return std::min(rank.process.still_seconds, innermost_process(rank).still_seconds);
}

std::optional<Reason> reason_of_wait(const ProcessState& process) {
  if (process.task == Task::downloading) {
    return Reason{tr("It waits for a download, and nothing arrives."), fix::download};
  }
  switch (process.wait) {
    case Wait::lock:
      return Reason{tr("It waits for a lock."), fix::lock};
    case Wait::network:
    case Wait::serving:
      return Reason{tr("It waits for the network, and nothing arrives."), fix::sockets};
    case Wait::keyboard:
      return Reason{tr("It waits for someone to type, at a breakpoint or a question."), fix::keyboard};
    case Wait::child:
      return Reason{tr("It waits for another process, which does nothing."), fix::own_code};
    case Wait::thread:
    case Wait::message:
      return Reason{tr("It waits for a thread, a queue or a pipe."), fix::own_code};
    case Wait::sleep:
      return Reason{tr("It sleeps."), fix::own_code};
    case Wait::empty_loop:
      return Reason{tr("It runs in a loop that changes nothing."), fix::own_code};
    default:
      break;
  }
  if (process.state == RunState::in_kernel) {
    return Reason{tr("It waits inside the kernel, for a disk, a network file system or a driver."),
                  fix::storage};
  }
  return std::nullopt;
}

std::string describe_work(const RankState& rank) {
  switch (innermost_process(rank).task) {
    case Task::loading:
      return tr("It is loading data.");
    case Task::downloading:
      return tr("It is downloading.");
    case Task::saving:
      return tr("It is saving.");
    case Task::compiling:
      return tr("It is compiling.");
    case Task::tokenising:
      return tr("It is tokenising.");
    case Task::importing:
      return tr("It is importing.");
    default:
      return "";
  }
}

class StallJudge {
public:
  StallJudge(const JobState& job, double hang_after)
      : m_job(job), m_hang_after(hang_after), m_all(job.ranks()) {
    for (const NodeState& node : job.nodes) {
      for (const RankState& rank : node.ranks) {
        m_roles[&rank] = role_of(rank, node);
      }
    }
    find_missing_ranks();
  }

  std::optional<Stall> judge() const {
    const RankList waiting = with(Role::waiting);
    if (const RankList busy = with(Role::busy); !busy.empty()) {
      return waiting.empty() ? std::nullopt : waiting_for(busy);
    }
    if (!with(Role::undecided).empty() || was_recent(&NodeState::seconds_since_step)) {
      return std::nullopt;
    }
    if (const RankList stopped = with(Role::stopped); !stopped.empty()) {
      return stopped_rank(stopped);
    }
    const RankList spinning = with(Role::spinning);
    const bool gone_ranks_matter = !waiting.empty() && (spinning.empty() || all_use_cuda(spinning));
    if (const RankList lost = with(Role::lost); !lost.empty() && gone_ranks_matter) {
      return lost_node(lost);
    }
    if (const RankList stuck = with(Role::stuck); !stuck.empty()) {
      return stuck_rank(stuck);
    }
    if (const RankList ended = with(Role::ended);
        !ended.empty() && gone_ranks_matter && !is_gpu_computing()) {
      return hang(ended, tr("It has ended, but the other ranks still wait for it."), {{fix::dead, {}}});
    }
    if (waiting.empty()) {
      return std::nullopt;
    }
    if (!spinning.empty()) {
      return waiting_for(spinning);
    }
    return m_missing.empty() ? all_waiting(waiting) : missing_ranks(waiting);
  }

private:
  Role role_of(const RankState& rank, const NodeState& node) const {
    const ProcessState& process = rank.process;
    if (process.state == RunState::ended || node.ending) {
      return Role::ended;
    }
    if (node.silent_seconds) {
      return *node.silent_seconds >= m_hang_after / 2 ? Role::lost : Role::undecided;
    }
    const double still = still_seconds_of(rank);
    const bool is_unread = !process.why_unread.empty() && m_all.size() > 1;
    // Without a stack, a rank that polls never seems to stand still.
    if (is_unread && rank.effort == Effort::polling && still < m_hang_after) {
      return Role::stuck;
    }
    if (still < m_hang_after) {
      return still < m_hang_after / 2 ? Role::busy : Role::undecided;
    }
    if (process.state == RunState::stopped || innermost_process(rank).state == RunState::stopped) {
      return Role::stopped;
    }
    const bool is_active = rank.effort == Effort::working || rank.effort == Effort::spinning;
    if (is_wait_for_ranks(process.wait)) {
      // Without a GPU, these calls do their own work.
      const bool computes =
          !rank.uses_cuda && ((process.wait == Wait::backward && is_active) ||
                              (process.wait == Wait::gpu && rank.effort == Effort::working));
      return computes ? Role::busy : Role::waiting;
    }
    if (is_unread && !is_active && process.wait == Wait::none && process.state == RunState::sleeping) {
      return Role::waiting;
    }
    if (!is_active || (rank.effort == Effort::spinning && process.wait == Wait::empty_loop)) {
      return Role::stuck;
    }
    if (rank.effort == Effort::working) {
      return Role::busy;
    }
    return rank.uses_cuda && spins_for_gpu(rank, node) ? Role::waiting : Role::spinning;
  }

  // Any use of a tensor's value waits for the GPU, and so does any call of torch once the queue of kernels is
  // full.
  static bool spins_for_gpu(const RankState& rank, const NodeState& node) {
    const ProcessState& process = rank.process;
    const bool is_in_torch = !process.stack.empty() && contains(process.stack.front().file, "/torch/");
    const bool is_usually_quick = rank.visits >= k_visits_of_quick_line;
    const bool every_gpu_spins = node.gpus && node.gpus->count >= static_cast<int>(node.ranks.size()) &&
                                 node.gpus->utilization >= k_spinning_gpu_utilization &&
                                 !node.gpus->is_computing;
    return every_gpu_spins || (process.task == Task::none && (is_in_torch || is_usually_quick));
  }

  void find_missing_ranks() {
    int world_size = 0;
    int launched = 0;
    for (const NodeState& node : m_job.nodes) {
      world_size = std::max(world_size, node.world_size.value_or(0));
      launched += node.local_size.value_or(static_cast<int>(node.ranks.size()));
    }
    const bool hears_all = static_cast<int>(m_job.nodes.size()) >= m_job.expected_nodes;
    world_size = std::max(world_size, hears_all ? 0 : m_job.expected_nodes);
    const std::vector<int> numbers = numbers_of(m_all);
    for (int rank = 0; rank < world_size && static_cast<int>(m_all.size()) < world_size; ++rank) {
      if (!std::binary_search(numbers.begin(), numbers.end(), rank)) {
        m_missing.push_back(rank);
      }
    }
    m_has_unseen_ranks =
        !m_missing.empty() && (!hears_all || (m_job.expected_nodes == 1 && launched < world_size));
  }

  RankList with(Role role) const {
    return filtered(m_all, [&](const RankState* rank) { return m_roles.at(rank) == role; });
  }

  static bool all_use_cuda(const RankList& ranks) { return all(ranks, std::mem_fn(&RankState::uses_cuda)); }

  bool was_recent(std::optional<double> NodeState::*seconds) const {
    return any(m_job.nodes, [&](const NodeState& node) {
      return !node.silent_seconds && !node.ending &&
             (node.*seconds).value_or(m_hang_after) < 0.8 * m_hang_after;
    });
  }

  bool is_gpu_computing() const {
    return any(m_job.nodes,
               [](const NodeState& node) { return !node.ending && node.gpus && node.gpus->is_computing; });
  }

  // Since the first rank began to wait.
  double stalled_seconds() const {
    double longest = 0;
    for (const RankState* rank : with(Role::waiting).empty() ? m_all : with(Role::waiting)) {
      longest = std::max(longest, m_roles.at(rank) == Role::ended ? 0 : still_seconds_of(*rank));
    }
    return longest;
  }

  Finding about(const RankList& blamed, const report::CauseId& id, Severity severity) const {
    Finding finding{id, severity, subject_of(blamed, m_job)};
    finding.ranks = numbers_of(blamed);
    finding.evidence = describe_stack(*blamed.front());
    append(finding.evidence,
           describe_places(filtered(m_all, [&](const RankState* rank) { return rank != blamed.front(); })));
    if (const auto place = place_of(*blamed.front())) {
      finding.location = location_of(*place);
    }
    return finding;
  }

  std::string no_progress() const {
    return tr("The job has made no progress for {duration}.", report::duration_text(stalled_seconds()));
  }

  Stall hang(const RankList& blamed, const std::string& reason, report::FixValues values) const {
    Finding finding = about(blamed, cause::job_hung, Severity::error);
    finding.summary = join_sentences(
        {no_progress(), m_all.size() > 1 ? tr("Rank {rank} holds it up.", blamed.front()->rank) : "",
         reason});
    const bool is_repeatable = values.contains(fix::collective) || values.contains(fix::keyboard);
    finding.values = std::move(values);
    return {std::move(finding), stalled_seconds(), !is_repeatable};
  }

  std::optional<Stall> waiting_for(RankList busy) const {
    std::stable_partition(busy.begin(), busy.end(), [](const RankState* rank) {
      return rank->effort == Effort::working || rank->effort == Effort::spinning;
    });
    Finding finding = about(busy, cause::job_waiting, Severity::note);
    finding.summary =
        join_sentences({tr("For {duration}, other ranks have waited for rank {rank}, which is busy.",
                           report::duration_text(stalled_seconds()), busy.front()->rank),
                        describe_work(*busy.front())});
    return Stall{std::move(finding), stalled_seconds()};
  }

  Stall stopped_rank(const RankList& stopped) const {
    const RankState& rank = *stopped.front();
    const bool is_itself = rank.process.state == RunState::stopped;
    const int pid = is_itself ? rank.process.pid : innermost_process(rank).pid;
    return hang(
        stopped,
        is_itself ? tr("Its process, {pid} on {host}, was stopped by a signal or a debugger.", pid, rank.host)
                  : tr("Its loader's worker, process {pid} on {host}, was stopped by a signal or a debugger.",
                       pid, rank.host),
        {{fix::stopped, {}}, {fix::pid, {std::to_string(pid)}}});
  }

  Stall lost_node(const RankList& lost) const {
    Stall stall =
        hang(lost, tr("Its machine, {host}, no longer reports. It may be dead.", lost.front()->host),
             {{fix::dead, {}}});
    stall.finding.location.reset();
    return stall;
  }

  // Whether no other rank's work could explain why it stands there.
  static bool is_stuck_by_itself(const RankState& rank) {
    const ProcessState& process = rank.process;
    return (process.wait == Wait::sleep && rank.effort == Effort::idle) || process.wait == Wait::workers ||
           process.wait == Wait::keyboard || process.task == Task::loading ||
           process.task == Task::downloading;
  }

  std::optional<Stall> stuck_rank(const RankList& stuck) const {
    std::vector<RankList> groups = group_by_place(stuck);
    const auto innocence = [](const RankList& group) {
      const RankState& rank = *group.front();
      const bool may_wait_for_rank = rank.process.wait == Wait::message || rank.process.wait == Wait::none ||
                                     (rank.process.wait == Wait::sleep && rank.effort == Effort::polling);
      return std::tuple(!is_stuck_by_itself(rank), may_wait_for_rank, group.size());
    };
    std::stable_sort(groups.begin(), groups.end(),
                     [&](const RankList& a, const RankList& b) { return innocence(a) < innocence(b); });
    const RankState& rank = *groups.front().front();
    const bool is_awaited = !with(Role::waiting).empty();
    const RankList spinning = with(Role::spinning);
    if (!is_stuck_by_itself(rank) && !spinning.empty() &&
        !(all_use_cuda(spinning) && (is_awaited || rank.effort == Effort::idle))) {
      return is_awaited ? waiting_for(spinning) : std::nullopt;
    }
    // With nobody waiting, a program may be a server, or meant to poll, or waiting for its user.
    const Wait wait = innermost_process(rank).wait;
    const bool polls = rank.effort == Effort::polling && rank.process.wait != Wait::workers &&
                       (wait == Wait::sleep || wait == Wait::none || wait == Wait::message ||
                        wait == Wait::child || wait == Wait::thread || rank.process.stack.empty());
    if (!is_awaited && spinning.empty() &&
        (polls || wait == Wait::serving || (wait == Wait::keyboard && m_all.size() == 1) ||
         (m_has_unseen_ranks && !is_stuck_by_itself(rank)) ||
         (m_all.size() == 1 && was_recent(&NodeState::seconds_since_output)))) {
      return std::nullopt;
    }
    return explain_stuck(groups.front());
  }

  Stall explain_stuck(const RankList& blamed) const {
    const RankState& rank = *blamed.front();
    Strings sentences;
    report::FixValues values;
    const RankList waiting = with(Role::waiting);
    if (!waiting.empty() &&
        all(waiting, [](const RankState* one) { return one->process.wait == Wait::joining; })) {
      sentences.push_back(tr("It has never joined the others."));
    }
    if (rank.process.task == Task::loading || rank.process.wait == Wait::workers) {
      sentences.push_back(rank.worker ? tr("A worker of its data loader is stuck.")
                                      : tr("Its data loader is stuck."));
      values[fix::loader];
    }
    if (const auto reason = reason_of_wait(innermost_process(rank))) {
      sentences.push_back(reason->text);
      values[reason->fix];
    } else if (values.empty()) {
      sentences.push_back(tr("It uses no CPU, and reads and writes nothing."));
      values[fix::own_code];
    }
    if (values.contains(fix::loader)) {
      values.erase(fix::own_code);
    }
    return hang(blamed, join_sentences(sentences), std::move(values));
  }

  Stall missing_ranks(const RankList& waiting) const {
    const std::string numbers = numbers_text(m_missing);
    const std::size_t count = m_missing.size();
    Finding finding{cause::job_hung, Severity::error,
                    tr_plural("rank {ranks}", "ranks {ranks}", count, numbers)};
    finding.ranks = m_missing;
    finding.evidence = describe_places(m_all);
    if (const auto place = place_of(*waiting.front())) {
      finding.location = location_of(*place);
    }
    if (any(waiting, [](const RankState* rank) { return rank->process.wait == Wait::joining; })) {
      finding.summary =
          join_sentences({no_progress(), tr_plural("Rank {ranks} never joined.",
                                                   "Ranks {ranks} never joined.", count, numbers)});
      finding.values[fix::never_joined];
    } else if (!m_has_unseen_ranks) {
      finding.summary = join_sentences(
          {no_progress(),
           tr_plural("Rank {ranks} has ended, but the other ranks still wait for it.",
                     "Ranks {ranks} have ended, but the other ranks still wait for them.", count, numbers)});
      finding.values[fix::dead];
    } else {
      finding.id = cause::job_waiting;
      finding.severity = Severity::note;
      finding.summary = join_sentences(
          {tr("For {duration}, all ranks here have waited for others, which may be busy or stuck.",
              report::duration_text(stalled_seconds())),
           tr("gpuready sees other machines only if `gpuready run` is inside srun or mpirun, and they share "
              "your home "
              "folder.")});
    }
    return {std::move(finding), stalled_seconds(), true};
  }

  std::optional<Stall> all_waiting(const RankList& waiting) const {
    std::vector<RankList> groups = group_by_place(waiting);
    // The ranks that have left the common path are the fewest, and in a call of their own, which is seldom
    // made.
    const auto commonness = [](const RankList& group) {
      const ProcessState& process = group.front()->process;
      return std::tuple(group.size(), process.wait != Wait::collective, !process.is_under_rank_condition,
                        group.front()->visits);
    };
    std::stable_sort(groups.begin(), groups.end(),
                     [&](const RankList& a, const RankList& b) { return commonness(a) < commonness(b); });
    if (is_gpu_computing() || any(waiting, [](const RankState* rank) {
          return rank->bytes_per_second > k_flowing_bytes_per_second;
        })) {
      const RankList on_gpu =
          filtered(waiting, [](const RankState* rank) { return rank->process.wait != Wait::collective; });
      return groups.size() > 1 && !on_gpu.empty() ? waiting_for(on_gpu) : std::nullopt;
    }
    const ProcessState& process = groups.front().front()->process;
    const bool is_unread = any(waiting, [](const RankState* rank) { return rank->process.stack.empty(); });
    if (groups.size() > 1 && process.wait == Wait::collective && !is_unread) {
      return hang(groups.front(), tr("It has entered a collective call that the other ranks have not."),
                  {{fix::collective, {}}});
    }
    const bool has_collective =
        any(waiting, [](const RankState* rank) { return rank->process.wait == Wait::collective; });
    if (groups.size() > 1 && has_collective && !is_unread) {
      return hang(groups.front(), tr("It has left out a collective call that other ranks have entered."),
                  {{fix::collective, {}}});
    }
    if (waiting.size() == 1 && process.wait != Wait::joining && process.wait != Wait::collective) {
      // Only the GPU's own figures tell a kernel that is stuck from one that takes long.
      return m_job.nodes.front().gpus
                 ? std::optional(
                       hang(waiting, tr("It waits for its GPU, which moves no data."), {{fix::stuck, {}}}))
                 : std::nullopt;
    }
    return nobody_to_blame(waiting, is_unread);
  }

  Stall nobody_to_blame(const RankList& waiting, bool is_unread) const {
    Finding finding = about(waiting, cause::job_hung, Severity::error);
    std::string reason;
    if (is_unread) {
      reason = tr("All ranks wait. Without their stacks, gpuready cannot tell which is to blame.");
      finding.ranks.clear();
    } else if (waiting.front()->process.wait == Wait::joining) {
      reason = tr("It waits for ranks or machines that never joined, or that it cannot reach.");
      finding.values[fix::never_joined];
    } else {
      reason =
          tr("All ranks wait for each other in the same step, so the link between them is the likely fault.");
      finding.values[fix::link];
    }
    finding.summary = join_sentences({no_progress(), reason});
    return {std::move(finding), stalled_seconds(), true};
  }

  const JobState& m_job;
  double m_hang_after;
  RankList m_all;
  std::map<const RankState*, Role> m_roles;
  std::vector<int> m_missing;
  // The missing ranks may be running where we cannot see them.
  bool m_has_unseen_ranks = false;
};

}  // namespace

std::optional<Stall> judge_stall(const JobState& job, double hang_after) {
  return StallJudge(job, hang_after).judge();
}

}  // namespace gpuready::monitor
