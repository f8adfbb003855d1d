#include "monitor/live/restarts.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {

bool made_progress(const Attempt& attempt, std::optional<TrainingPosition> position, bool has_saved,
                   double training_seconds) {
  constexpr double k_long_training = 600;
  if (position) {
    return attempt.furthest < *position;
  }
  return attempt.furthest == TrainingPosition() && (has_saved || training_seconds > k_long_training);
}

RestartDecision decide_restart(const std::vector<Ending>& endings, const Attempt& attempt, int allowed) {
  if (!any(endings, std::mem_fn(&Ending::failed))) {
    return {};
  }
  if (any(endings, std::mem_fn(&Ending::is_permanent)) || !any(endings, std::mem_fn(&Ending::is_transient))) {
    return {false,
            tr("gpuready: not restarting the job, because its cause is not one that passes by itself.")};
  }
  if (attempt.number > 0 && !any(endings, std::mem_fn(&Ending::made_progress))) {
    return {false, tr("gpuready: not restarting the job again, because the last restart made no progress.")};
  }
  if (attempt.number >= allowed) {
    return {false,
            tr_plural("gpuready: not restarting the job again, because its {count} restart is used up.",
                      "gpuready: not restarting the job again, because its {count} restarts are used up.",
                      allowed)};
  }
  return {true, tr("gpuready: restarting the job ({number} of {allowed}).", attempt.number + 1, allowed)};
}

}  // namespace gpuready::monitor
