#pragma once

#include <map>

#include "monitor/live/knowledge.h"
#include "monitor/live/time_series.h"
#include "report/charts.h"

namespace gpuready::monitor {

// How far a job says that it has come. A later position compares greater.
struct TrainingPosition {
  std::int64_t epoch = -1;
  std::int64_t step = -1;

  bool operator==(const TrainingPosition&) const = default;
  bool operator<(const TrainingPosition& other) const {
    return std::pair(epoch, step) < std::pair(other.epoch, other.step);
  }
};

// Follows the steps and the loss in a job's output, in bounded memory.
class TrainingLog {
public:
  // While the job runs, a loss may yet recover, so more is asked of it. Old text has no times.
  enum class Stage { running, running_old_text, ended };

  explicit TrainingLog(const OutputKnowledge& knowledge) : m_knowledge(knowledge) {}

  // Whole lines. Times count from the job's start.
  void add(std::string_view text, double time);

  std::optional<double> last_output_time() const { return m_last_output_time; }
  std::optional<double> last_step_time() const { return m_last_step_time; }
  // Nothing if it has printed neither a step nor an epoch.
  std::optional<TrainingPosition> position() const;
  std::optional<report::Finding> judge_loss(Stage stage) const;
  std::optional<report::Chart> loss_chart() const;

private:
  // The values since a loss was last finite.
  struct BadRun {
    std::string first_line;
    std::optional<std::int64_t> first_step;
    bool is_step_exact = false;
    double first_time = 0;
    std::optional<std::int64_t> last_step;
    int values = 0;   // one for each step, however many ranks print it
    int skipped = 0;  // those that a loss scaler has answered
  };

  struct Loss {
    std::size_t order = 0;  // the main loss has the lowest
    std::optional<double> last_finite;
    std::optional<BadRun> bad;
    TimeSeries history{0.001};
  };

  void add_line(std::string_view line, double time);
  std::optional<std::int64_t> step_in(std::string_view text) const;
  std::optional<std::int64_t> bar_step_in(std::string_view text) const;
  void add_value(const std::string& name, double value, BadRun if_bad);
  const Loss* main_loss() const;

  const OutputKnowledge& m_knowledge;
  std::map<std::string, Loss> m_losses;
  TrainingPosition m_position;
  std::optional<double> m_last_output_time;
  std::optional<double> m_last_step_time;
  // The losses that were not finite in the line before this one.
  Strings m_just_bad;
  double m_budget_time = -1;
  std::size_t m_budget = 0;
};

}  // namespace gpuready::monitor
