#pragma once

#include <functional>
#include <unordered_map>

#include "monitor/live/knowledge.h"
#include "monitor/stacks/stack_reader.h"

namespace gpuready::monitor {

// A line of source, trimmed, and without its comment and the text of its strings.
struct SourceLine {
  std::string text;
  // The `if` lines that it stands under, in lower case.
  std::string conditions;
};

SourceLine find_source_line(std::string_view file, int line);

// What one stack shows.
struct Activity {
  Wait wait = Wait::none;
  Task task = Task::none;
  std::vector<Frame> stack;  // innermost first
  std::optional<Place> place;
  bool is_under_rank_condition = false;
  bool is_loader_worker = false;
  bool is_idle_worker = false;  // it waits for its next task
  bool is_spawned_rank = false;
  // Stays the same while the thread waits or polls at one place, and changes when its loop goes on. It leaves
  // out the line of the last frame that it covers, which moves to and fro in a loop that polls.
  std::uint64_t fingerprint = 0;
  int last_line = 0;
  // The same for the frames outside the loader, so it stays the same during one batch.
  std::uint64_t batch_fingerprint = 0;
};

// Applies data/live/stacks.toml to stacks.
class ActivityClassifier {
public:
  using SourceReader = std::function<SourceLine(const std::string& file, int line)>;

  explicit ActivityClassifier(const LiveKnowledge& knowledge) : m_knowledge(knowledge) {}

  Activity classify(const PythonStack& whole, std::string_view kernel_wait, const SourceReader& source);
  bool has_own_code(const PythonStack& stack);

private:
  // The numbers are those of the first rules that fit. If none does, they are past the last rule.
  struct FunctionKind {
    bool is_standard = false;
    bool is_own = false;
    bool starts_process = false;
    bool is_worker_loop = false;
    bool starts_rank = false;
    std::size_t wait = 0;
    std::size_t innermost_wait = 0;
    std::size_t task = 0;
  };

  struct WaitMatch {
    std::size_t rule = 0;
    std::size_t frames_outside = 0;
  };

  FunctionKind kind_of(const PythonFunction& function);
  WaitMatch match_wait(const std::vector<FunctionKind>& kinds, std::size_t first_inner,
                       std::string_view innermost_source) const;

  const LiveKnowledge& m_knowledge;
  std::unordered_map<std::string, FunctionKind> m_kinds;
};

}  // namespace gpuready::monitor
