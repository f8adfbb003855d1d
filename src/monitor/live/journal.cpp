#include "monitor/live/journal.h"

#include "catalog/cause_ids.h"
#include "monitor/live/descriptions.h"
#include "monitor/live/slow_verdict.h"
#include "report/charts.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// In seconds.
constexpr double k_short_stall = 4;
// Ranks that have timed out move again, to print their errors and to end.
constexpr double k_time_to_fail = 15;
constexpr double k_profile_to_tell = 20;
constexpr double k_profile_at_end = 4;
constexpr double k_streak_to_tell = 4;
constexpr std::size_t k_most_pauses = 8;

bool is_whole(const JobState& job) {
  const RankList ranks = job.ranks();
  return !ranks.empty() && !any(job.nodes, [](const NodeState& node) { return node.ending.has_value(); }) &&
         !any(ranks, [](const RankState* rank) { return rank->process.state == RunState::ended; });
}

}  // namespace

report::FixValues ended_values(report::FixValues values) {
  values[fix::ended];
  values.erase(fix::stopped);
  return values;
}

report::Report Journal::update(const JobState& job, double now) {
  const double seconds = std::min(now - m_last_time.value_or(now), 10.0);
  m_last_time = now;
  report::Report news;
  update_stall(job, seconds, news);
  if (is_whole(job) && !m_hang) {
    m_last_places = describe_places(job.ranks());
    update_slowness(job, seconds, news);
  }
  return news;
}

void Journal::note_pause(const report::Finding& finding, report::Report& news) {
  // A busy rank moves from line to line, and a job may pause at one line many times. Each is told once.
  report::Finding* known = first(m_pauses, [&](const report::Finding& pause) {
    return m_is_pausing || (pause.ranks == finding.ranks && pause.location == finding.location);
  });
  if (known != nullptr) {
    known->summary = finding.summary;
  } else if (m_pauses.size() < k_most_pauses) {
    m_pauses.insert(m_pauses.begin(), finding);
    news.add(finding);
  }
}

void Journal::update_stall(const JobState& job, double seconds, report::Report& news) {
  const auto stall = judge_stall(job, m_hang_after);
  const auto short_stall = stall ? stall : judge_stall(job, std::min(m_hang_after, k_short_stall));
  // What follows the end of the first rank is an effect.
  if (short_stall && (!m_recent_stall || is_whole(job))) {
    m_recent_stall = short_stall;
  }
  const bool has_moved_on = !short_stall || !short_stall->is_hang();
  m_seconds_without_stall = short_stall ? 0 : m_seconds_without_stall + (is_whole(job) ? seconds : 0);
  const bool has_new_step = any(job.nodes, [&](const NodeState& node) {
    return node.seconds_since_step && *node.seconds_since_step <= seconds;
  });
  const bool has_recovered = !short_stall && (has_new_step || m_seconds_without_stall > k_time_to_fail);
  if (has_recovered) {
    m_recent_stall.reset();
  }
  if (m_hang && has_moved_on && (has_recovered || stall)) {
    news.success = tr("gpuready: the job is making progress again.");
    end_hang();
  }
  if (stall && stall->is_hang() && !m_hang) {
    news.add(stall->finding);
    m_hang = stall;
  } else if (stall && stall->is_hang() && stall->finding.ranks == m_hang->finding.ranks) {
    m_hang = stall;
  } else if (stall && !stall->is_hang()) {
    note_pause(stall->finding, news);
  }
  m_is_pausing = stall && !stall->is_hang();
}

report::Finding Journal::as_pause(const Stall& hang) {
  report::Finding finding = hang.finding;
  finding.id = cause::job_waiting;
  finding.severity = report::Severity::note;
  finding.summary =
      tr("The job stood still for {duration}, and then went on.", report::duration_text(hang.seconds));
  return finding;
}

void Journal::end_hang() {
  if (m_pauses.size() < k_most_pauses) {
    m_pauses.push_back(as_pause(*m_hang));
  }
  m_hang.reset();
}

void Journal::update_slowness(const JobState& job, double seconds, report::Report& news) {
  m_latest_slowness = judge_slowness(job, k_profile_at_end);
  m_judged_seconds += seconds;
  const std::vector<report::Finding> sure = judge_slowness(job, k_profile_to_tell);
  for (const report::Finding& finding : sure) {
    Slowness& slowness = m_slowness[finding.id];
    slowness.finding = finding;
    slowness.seconds += seconds;
    slowness.streak += seconds;
    if (slowness.streak >= k_streak_to_tell && finding.severity != report::Severity::note &&
        !std::exchange(slowness.was_told, true)) {
      news.add(finding);
    }
  }
  for (auto& entry : m_slowness) {
    if (!any(sure, [&](const report::Finding& finding) { return finding.id == entry.first; })) {
      entry.second.streak = 0;
    }
  }
}

void Journal::explain_end(std::vector<report::Finding>& findings, JobEnd end) const {
  const auto is_time_out = [](const report::Finding& finding) {
    return finding.id == cause::collective_timeout || finding.id == cause::rendezvous_unreachable;
  };
  const bool has_timed_out = any(findings, is_time_out);
  std::optional<Stall> hang = m_hang;
  if (!hang && has_timed_out && m_recent_stall && m_recent_stall->is_hang()) {
    hang = m_recent_stall;
  }
  if (hang) {
    // Whoever cancelled a hung job did not cause its failure.
    std::erase_if(findings, [](const report::Finding& finding) {
      return finding.id == cause::job_cancelled || finding.id == cause::unknown_failure;
    });
    findings.insert(findings.begin(), hang->finding);
    return;
  }
  const bool was_stalled = m_recent_stall && (has_timed_out || m_seconds_without_stall < k_short_stall);
  for (report::Finding& finding : findings) {
    if (!is_time_out(finding) && finding.id != cause::job_cancelled && finding.id != cause::job_time_limit) {
      continue;
    }
    if (was_stalled && (has_timed_out || !m_recent_stall->is_hang())) {
      const report::Finding& stall = m_recent_stall->finding;
      finding.evidence.push_back(tr("Just before: {summary}", stall.summary));
      append(finding.evidence, stall.evidence);
      finding.location = stall.location;
      finding.ranks = stall.ranks;
    } else if (!was_stalled || end != JobEnd::interrupted) {
      for (const std::string& place : m_last_places) {
        finding.evidence.push_back(tr("Just before: {summary}", place));
      }
    }
  }
  // It had not stood still for long enough to be sure.
  if (was_stalled && end == JobEnd::interrupted && m_recent_stall->is_hang()) {
    report::Finding& finding = *findings.insert(findings.begin(), m_recent_stall->finding);
    finding.severity = report::Severity::warning;
    finding.values = ended_values(finding.values);
  }
}

std::vector<report::Finding> Journal::conclude(std::vector<report::Finding> explained, JobEnd end) const {
  if (end != JobEnd::succeeded) {
    explain_end(explained, end);
  } else if (m_hang) {
    explained.push_back(as_pause(*m_hang));
  }
  if (end == JobEnd::stopped_for_hang) {
    // All else is the job's answer to our signal.
    std::erase_if(explained, [](const report::Finding& finding) { return finding.id != cause::job_hung; });
    for (report::Finding& finding : explained) {
      finding.values = ended_values(finding.values);
    }
  }
  append(explained, m_latest_slowness);
  for (const auto& entry : m_slowness) {
    const Slowness& slowness = entry.second;
    if (slowness.was_told &&
        !any(explained, [&](const report::Finding& known) { return known.id == entry.first; })) {
      report::Finding& finding = explained.emplace_back(slowness.finding);
      finding.evidence.push_back(tr("This held for {duration}, and not at the job's end",
                                    report::duration_text(slowness.seconds + k_profile_to_tell)));
      if (slowness.seconds < 0.25 * m_judged_seconds) {
        finding.severity = report::Severity::note;
      }
    }
  }
  append(explained, m_pauses);
  return explained;
}

}  // namespace gpuready::monitor
