#include "monitor/live/slow_verdict.h"

#include "catalog/cause_ids.h"
#include "monitor/live/descriptions.h"
#include "report/charts.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// Fewer waits than this are pauses, whatever their share.
constexpr int k_least_waits = 8;
// The GPU may have work while its rank waits for data, so the stacks alone must show more.
constexpr double k_starved_share_with_idle_gpu = 0.2;
constexpr double k_starved_share = 0.3;
constexpr double k_busy_gpu_utilization = 85;
constexpr double k_straggling_share = 0.25;
constexpr double k_saturated_share = 0.8;
constexpr double k_queued_share = 0.3;
// Work that is bound by memory, which tensor cores would not speed up, stays below this.
constexpr double k_heavy_fp32_activity = 20;
constexpr double k_idle_tensor_activity = 1;

struct Share {
  const RankState* rank = nullptr;
  double share = 0;
};

double steady_seconds_of(const Profile& profile, const WaitTime& time) {
  return profile.seconds - time.pause_seconds;
}

double steady_share(const Profile& profile, const WaitTime& time) {
  return (time.seconds - time.pause_seconds) / std::max(steady_seconds_of(profile, time), 1e-3);
}

double share_of(const RankState& rank, double Profile::*seconds) {
  return rank.profile.*seconds / std::max(rank.profile.seconds, 1e-3);
}

// The lower one of an even count.
template <typename Figure>
double median_of(const RankList& ranks, Figure figure) {
  std::vector<double> figures = mapped(ranks, [&](const RankState* rank) -> double { return figure(*rank); });
  std::sort(figures.begin(), figures.end());
  return figures[(figures.size() - 1) / 2];
}

std::string describe_share(const Place& place, double seconds) {
  return tr("{share:.0f}% of its time is at {place}", 100 * place.seconds / seconds, place_text(place));
}

// The ranks that wait for `straggler` keep a GPU busy, so its figures then do not count.
std::optional<report::Finding> judge_input(const JobState& job, double least_seconds,
                                           std::optional<int> straggler) {
  std::vector<Share> starved;
  std::optional<double> utilization;
  for (const NodeState& node : job.nodes) {
    const bool is_busy = node.gpus && node.gpus->mean_utilization >= k_busy_gpu_utilization;
    const bool is_idle = node.gpus && !is_busy;
    for (const RankState& rank : node.ranks) {
      const Profile& profile = rank.profile;
      const double share = steady_share(profile, profile.for_data);
      if ((!is_busy || rank.rank == straggler) && profile.for_data.count >= k_least_waits &&
          steady_seconds_of(profile, profile.for_data) >= least_seconds &&
          share >= (is_idle ? k_starved_share_with_idle_gpu : k_starved_share)) {
        starved.push_back({&rank, share});
        utilization = is_idle ? std::optional(node.gpus->mean_utilization) : utilization;
      }
    }
  }
  if (starved.empty()) {
    return std::nullopt;
  }
  std::stable_sort(starved.begin(), starved.end(),
                   [](const Share& a, const Share& b) { return a.share > b.share; });
  const RankList ranks = mapped(starved, std::mem_fn(&Share::rank));
  const Profile& worst = ranks.front()->profile;
  report::Finding finding{cause::input_starved, report::Severity::warning, subject_of(ranks, job),
                          tr("Rank {rank} spends {share:.0f}% of its time waiting for the next batch.",
                             ranks.front()->rank, 100 * starved.front().share)};
  finding.ranks = numbers_of(ranks);
  for (const Place& place : worst.data_places) {
    if (!finding.location || place.seconds >= 0.1 * worst.seconds) {
      finding.location = finding.location.value_or(location_of(place));
      finding.evidence.push_back(describe_share(place, worst.seconds));
    }
  }
  finding.evidence.push_back(
      utilization ? tr("The GPU was busy for {share:.0f}% of the time", *utilization)
                  : tr("This is by the stacks alone, since the GPU has no figures for this rank"));
  if (!worst.has_workers) {
    finding.values[fix::no_workers];
  }
  return finding;
}

// The place at which the rank spends most time beyond what the others spend there.
std::optional<Place> extra_place(const RankState& slow, const RankList& others) {
  const auto excess = [&](const Place& place) {
    return place.seconds / slow.profile.seconds - median_of(others, [&](const RankState& other) {
             const Place* same = first(other.profile.places, [&](const Place& candidate) {
               return candidate.frame.line == place.frame.line &&
                      candidate.frame.function == place.frame.function;
             });
             return same != nullptr ? same->seconds / other.profile.seconds : 0;
           });
  };
  const std::vector<Place>& places = slow.profile.places;
  const auto found = std::max_element(places.begin(), places.end(),
                                      [&](const Place& a, const Place& b) { return excess(a) < excess(b); });
  return found == places.end() ? std::nullopt : std::optional(*found);
}

// The share of the time that the others lose to `slow`.
double lost_share(const RankState& slow, const RankList& others, double least_seconds) {
  const auto excess = [&](double Profile::*seconds) {
    return share_of(slow, seconds) -
           median_of(others, [&](const RankState& other) { return share_of(other, seconds); });
  };
  const auto waited = median_of(others, [&](const RankState& other) {
    const Profile& profile = other.profile;
    const double steady = steady_seconds_of(profile, profile.for_ranks);
    if (profile.for_ranks.count < k_least_waits || steady < least_seconds) {
      return 0.0;
    }
    // The others' pauses are left out of both ranks' time.
    return steady_share(profile, profile.for_ranks) -
           slow.profile.for_ranks.seconds / (slow.profile.seconds * steady / profile.seconds);
  });
  // Saving is no fault, and a rank that lacks a CPU is not to blame.
  return waited - std::max(excess(&Profile::chore_seconds), 0.0) -
         std::max(excess(&Profile::queued_seconds), 0.0);
}

// On NCCL the others may wait at any line, when their queues of kernels are full. But they never sleep there.
double blocked_share(const RankState& slow, const RankList& others, double least_seconds) {
  const WaitTime& time = slow.profile.blocked;
  const bool is_steady =
      time.count >= k_least_waits && steady_seconds_of(slow.profile, time) >= least_seconds;
  if (!is_steady || !slow.uses_cuda || !all(others, std::mem_fn(&RankState::uses_cuda))) {
    return 0;
  }
  const auto blocked = [](const RankState& rank) { return steady_share(rank.profile, rank.profile.blocked); };
  // What it does while the others pause is no part of a step.
  const auto paused = [](const RankState& rank) {
    return (rank.profile.for_ranks.pause_seconds + rank.profile.blocked.pause_seconds) / rank.profile.seconds;
  };
  return blocked(slow) - median_of(others, blocked) - median_of(others, paused);
}

std::optional<report::Finding> judge_straggler(const JobState& job, double least_seconds) {
  const RankList ranks =
      filtered(job.ranks(), [&](const RankState* rank) { return rank->profile.seconds >= least_seconds; });
  if (ranks.size() < 2) {
    return std::nullopt;
  }
  const auto with_most = [&](const auto& figure) {
    return *std::max_element(ranks.begin(), ranks.end(), [&](const RankState* a, const RankState* b) {
      return figure(a->profile) < figure(b->profile);
    });
  };
  const auto others_than = [&](const RankState* one) {
    return filtered(ranks, [&](const RankState* rank) { return rank != one; });
  };
  const RankState* slow =
      with_most([](const Profile& profile) { return -profile.for_ranks.seconds / profile.seconds; });
  double lost = lost_share(*slow, others_than(slow), least_seconds);
  if (lost < k_straggling_share) {
    slow = with_most([](const Profile& profile) { return steady_share(profile, profile.blocked); });
    lost = blocked_share(*slow, others_than(slow), least_seconds);
  }
  if (lost < k_straggling_share) {
    return std::nullopt;
  }
  report::Finding finding{cause::rank_straggling, report::Severity::warning, subject_of({slow}, job),
                          tr("The other ranks spend {share:.0f}% of their time waiting for rank {rank}.",
                             100 * lost, slow->rank)};
  finding.ranks = {slow->rank};
  if (const auto place = extra_place(*slow, others_than(slow))) {
    finding.location = location_of(*place);
    finding.evidence.push_back(describe_share(*place, slow->profile.seconds));
  }
  return finding;
}

std::optional<report::Finding> judge_cpus(const JobState& job, double least_seconds) {
  const NodeState* node = first(job.nodes, [&](const NodeState& candidate) {
    const CpuUse& cpus = candidate.cpus;
    // If the job does not fill its own CPUs, it queues because of other programs.
    return cpus.seconds >= least_seconds && cpus.allowed > 0 &&
           cpus.used >= k_saturated_share * cpus.allowed && cpus.queued_share >= k_queued_share;
  });
  if (node == nullptr) {
    return std::nullopt;
  }
  const CpuUse& cpus = node->cpus;
  // A job without GPUs is meant to fill its machine.
  const bool is_loss = cpus.is_confined || any(node->ranks, std::mem_fn(&RankState::uses_cuda));
  report::Finding finding{
      cause::too_few_cpus,
      is_loss ? report::Severity::warning : report::Severity::note,
      node->host,
      tr("For {share:.0f}% of the time that they could run, the job's processes waited for a free CPU.",
         100 * cpus.queued_share),
      {tr("CPUs that they may use: {allowed:g}; in use: {used:.1f}", cpus.allowed, cpus.used)}};
  if (cpus.processes > 0) {
    finding.evidence.push_back(tr("Ranks and their workers: {processes}", cpus.processes));
  }
  finding.ranks = mapped(node->ranks, std::mem_fn(&RankState::rank));
  return finding;
}

std::optional<report::Finding> judge_precision(const JobState& job, double least_seconds) {
  const NodeState* node = first(job.nodes, [&](const NodeState& candidate) {
    const auto& gpus = candidate.gpus;
    return gpus && gpus->activity_seconds >= least_seconds && gpus->fp32_activity >= k_heavy_fp32_activity &&
           gpus->tensor_activity < k_idle_tensor_activity;
  });
  if (node == nullptr) {
    return std::nullopt;
  }
  return report::Finding{cause::tensor_cores_idle, report::Severity::warning, node->host,
                         tr("The GPU's fp32 units were active for {fp32:.0f}% of the time, and its tensor "
                            "cores for {tensor:.0f}%.",
                            node->gpus->fp32_activity, node->gpus->tensor_activity)};
}

}  // namespace

std::vector<report::Finding> judge_slowness(const JobState& job, double least_seconds) {
  std::vector<report::Finding> findings;
  const auto late = judge_straggler(job, least_seconds);
  const auto starved =
      judge_input(job, least_seconds, late ? std::optional(late->ranks.front()) : std::nullopt);
  if (starved) {
    findings.push_back(*starved);
  }
  // A rank that is late because of its data has its finding already.
  if (late && !(starved && has(starved->ranks, late->ranks.front()))) {
    findings.push_back(*late);
  }
  for (const auto& finding : {judge_cpus(job, least_seconds), judge_precision(job, least_seconds)}) {
    if (finding) {
      findings.push_back(*finding);
    }
  }
  return findings;
}

}  // namespace gpuready::monitor
