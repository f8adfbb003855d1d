#include "monitor/live/job_ending.h"

#include <poll.h>

#include <csignal>

#include "catalog/cause_ids.h"
#include "monitor/live/descriptions.h"
#include "os/process.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// In seconds. A rank that is writing a checkpoint gets longer before it is asked to end.
constexpr double k_grace_before_kill = 10;
constexpr double k_grace_before_naming = 1;
constexpr double k_grace_before_asking = 5;
constexpr double k_grace_while_saving = 90;
// A process that is stuck in the driver cannot die.
constexpr double k_longest_ending = k_grace_before_kill + 10;

std::vector<RankRole> leftover_ranks(const RankSampler& sampler) {
  return filtered(sampler.ranks(), [](const RankRole& rank) { return rank.is_launched || rank.trains; });
}

std::vector<int> processes_of_ranks(const RankSampler& sampler, const std::vector<RankRole>& ranks) {
  std::vector<int> pids;
  for (const RankRole& rank : ranks) {
    append(pids, sampler.processes_of(rank));
  }
  return pids;
}

// Scans until `is_done`, or for `seconds`.
void scan_until(RankSampler& sampler, double seconds, const std::function<bool()>& is_done) {
  const double deadline = os::steady_seconds() + seconds;
  while (!is_done() && os::steady_seconds() < deadline) {
    poll(nullptr, 0, 100);
    sampler.scan();
  }
}

}  // namespace

void Terminator::update(const std::vector<ProcessStatus>& processes) {
  m_first_time = m_first_time.value_or(os::steady_seconds());
  const bool is_late = os::steady_seconds() > *m_first_time + k_grace_before_kill;
  for (const ProcessStatus& process : filtered(processes, is_alive)) {
    if (is_late) {
      kill(process.pid, SIGKILL);
    } else if (m_asked.insert(process.pid).second) {
      kill(process.pid, SIGTERM);
      kill(process.pid, SIGCONT);
    }
  }
}

std::optional<report::Finding> handle_leftovers(RankSampler& sampler, Terminator& terminator,
                                                Leftovers treatment, const std::string& host) {
  const auto none_is_left = [&] { return leftover_ranks(sampler).empty(); };
  sampler.scan();
  if (treatment == Leftovers::named) {
    scan_until(sampler, k_grace_before_naming, none_is_left);
  } else if (treatment == Leftovers::ended) {
    scan_until(sampler, k_grace_before_asking, none_is_left);
    scan_until(sampler, k_grace_while_saving, [&] {
      return !any(sampler.sample().ranks,
                  [](const RankSample& rank) { return rank.process.activity->task == Task::saving; });
    });
  }
  std::vector<RankRole> ranks = leftover_ranks(sampler);
  std::vector<int> pids = processes_of_ranks(sampler, ranks);
  const auto doomed = [&] {
    return filtered(sampler.descendants(), [&](const ProcessStatus& process) {
      return treatment == Leftovers::all_ended || has(pids, process.pid);
    });
  };
  bool were_ended = false;
  if (treatment != Leftovers::named) {
    scan_until(sampler, k_longest_ending, [&] {
      terminator.update(doomed());
      return doomed().empty();
    });
    were_ended = doomed().empty();
  }
  if (ranks.empty() || (were_ended && treatment == Leftovers::all_ended)) {
    return std::nullopt;
  }
  std::sort(ranks.begin(), ranks.end(), [](const RankRole& a, const RankRole& b) { return a.rank < b.rank; });
  report::Finding finding{cause::ranks_left_running, report::Severity::warning, host};
  finding.ranks = mapped(ranks, std::mem_fn(&RankRole::rank));
  const std::string numbers = numbers_text(finding.ranks);
  finding.summary = were_ended
                        ? tr_plural("Rank {ranks} outlived its launcher, so gpuready has ended it.",
                                    "Ranks {ranks} outlived their launcher, so gpuready has ended them.",
                                    ranks.size(), numbers)
                        : tr_plural("Rank {ranks} has outlived its launcher, and is still running.",
                                    "Ranks {ranks} have outlived their launcher, and are still running.",
                                    ranks.size(), numbers);
  for (const RankRole& rank : ranks) {
    finding.evidence.push_back(tr("Rank {rank} is process {pid}", rank.rank, rank.pid));
  }
  finding.values[fix::pid] = mapped(pids, [](int pid) { return std::to_string(pid); });
  if (were_ended) {
    finding.values[fix::ended];
  }
  return finding;
}

}  // namespace gpuready::monitor
