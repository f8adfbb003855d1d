#include "monitor/live/activity.h"

#include <span>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_most_cached_functions = 8192;
constexpr std::size_t k_longest_source_line = 200;

template <typename Rule>
std::size_t first_rule(const std::vector<Rule>& rules, Strings Rule::*patterns, std::string_view text) {
  return std::find_if(rules.begin(), rules.end(),
                      [&](const Rule& rule) { return matches_any(rule.*patterns, text); }) -
         rules.begin();
}

// The position of the last element that satisfies `predicate`.
template <typename T, typename Predicate>
std::optional<std::size_t> last_position(const std::vector<T>& elements, Predicate predicate) {
  const auto found = std::find_if(elements.rbegin(), elements.rend(), predicate);
  return found == elements.rend() ? std::nullopt : std::optional<std::size_t>(elements.rend() - found - 1);
}

// A string may be a secret, and what is in it is not code.
std::string without_strings(std::string_view line) {
  std::string code;
  for (std::size_t at = 0; at < line.size() && line[at] != '#'; ++at) {
    const char quote = line[at];
    code += quote;
    if (quote == '"' || quote == '\'') {
      const std::size_t start = at + 1;
      for (++at; at < line.size() && line[at] != quote; ++at) {
        at += line[at] == '\\' ? 1 : 0;
      }
      // An f-string may wait for the GPU.
      const bool has_item = contains(line.substr(start, at - start), ".item()");
      code += fmt::format("{}{}", has_item ? "{....item()}" : std::string(at > start ? 3 : 0, '.'), quote);
    }
  }
  return std::string(trim(code).substr(0, k_longest_source_line));
}

// Of the first `count` frames. Which function they have called counts too.
std::uint64_t fingerprint_of(std::span<const PythonFrame> stack, std::size_t count) {
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < count; ++i) {
    hash = combine_hash(hash, std::hash<std::string>()(stack[i].function->name));
    hash = combine_hash(combine_hash(hash, stack[i].variables), i + 1 < count ? stack[i].line : 0);
  }
  return hash;
}

}  // namespace

SourceLine find_source_line(std::string_view file, int line) {
  const std::vector<std::string_view> all_lines = lines(file);
  if (line < 1 || static_cast<std::size_t>(line) > all_lines.size()) {
    return {};
  }
  SourceLine found;
  std::size_t indent = std::string_view::npos;
  for (int i = line - 1; i >= 0 && indent > 0; --i) {
    const std::string_view text = trim(all_lines[i]);
    const std::size_t depth = all_lines[i].find_first_not_of(" \t");
    if (i == line - 1) {
      found.text = without_strings(text);
    }
    if (depth < indent && !text.empty() && !text.starts_with('#')) {
      indent = depth;
      if (text.starts_with("if ") || text.starts_with("elif ")) {
        found.conditions += lower(text.substr(0, k_longest_source_line)) + "\n";
      }
    }
  }
  return found;
}

ActivityClassifier::FunctionKind ActivityClassifier::kind_of(const PythonFunction& function) {
  if (m_kinds.size() > k_most_cached_functions) {
    m_kinds.clear();
  }
  const auto [entry, is_new] = m_kinds.try_emplace(function.file + ":" + function.name);
  if (is_new) {
    const std::string& name = entry->first;
    const bool is_library = matches_any(m_knowledge.library_files, function.file);
    const bool is_standard = !is_library && matches_any(m_knowledge.standard_files, function.file);
    // Libraries generate functions from text. `python -c` is the only such code that is the user's.
    const bool is_generated = function.file.starts_with('<') && function.name.starts_with("__");
    entry->second = {.is_standard = is_standard,
                     .is_own = !is_library && !is_standard && !is_generated,
                     .starts_process = matches_any(m_knowledge.process_starts, name),
                     .is_worker_loop = matches_any(m_knowledge.worker_loops, name),
                     .starts_rank = matches_any(m_knowledge.spawned_ranks, name),
                     .wait = first_rule(m_knowledge.wait, &WaitRule::frames, name),
                     .innermost_wait = first_rule(m_knowledge.wait, &WaitRule::innermost, name),
                     .task = first_rule(m_knowledge.task, &TaskRule::frames, name)};
  }
  return entry->second;
}

bool ActivityClassifier::has_own_code(const PythonStack& stack) {
  return any(stack, [&](const PythonFrame& frame) { return kind_of(*frame.function).is_own; });
}

ActivityClassifier::WaitMatch ActivityClassifier::match_wait(const std::vector<FunctionKind>& kinds,
                                                             std::size_t first_inner,
                                                             std::string_view innermost_source) const {
  WaitMatch match{m_knowledge.wait.size(), kinds.size()};
  for (std::size_t i = first_inner; i < kinds.size(); ++i) {
    if (kinds[i].wait < match.rule) {
      match = {kinds[i].wait, i};
    }
  }
  if (!kinds.empty()) {
    // The user's own `backward` is code like any other.
    const std::size_t by_name = kinds.back().is_own ? m_knowledge.wait.size() : kinds.back().innermost_wait;
    const std::size_t rule =
        std::min(by_name, first_rule(m_knowledge.wait, &WaitRule::source, lower(innermost_source)));
    if (rule < match.rule) {
      match = {rule, kinds.size()};
    }
  }
  return match;
}

Activity ActivityClassifier::classify(const PythonStack& whole, std::string_view kernel_wait,
                                      const SourceReader& source) {
  auto kinds = mapped(whole, [&](const PythonFrame& frame) { return kind_of(*frame.function); });
  const std::size_t start = last_position(kinds, std::mem_fn(&FunctionKind::starts_process)).value_or(0);
  kinds.erase(kinds.begin(), kinds.begin() + static_cast<std::ptrdiff_t>(start));
  const std::span<const PythonFrame> stack = std::span(whole).subspan(start);
  const auto line_at = [&](std::size_t i) { return source(stack[i].function->file, stack[i].line); };
  const auto own = last_position(kinds, std::mem_fn(&FunctionKind::is_own));
  const auto outside_standard =
      last_position(kinds, [](const FunctionKind& kind) { return !kind.is_standard; });

  Activity activity;
  std::size_t task = m_knowledge.task.size();
  std::size_t outside_task = stack.size();
  for (std::size_t i = 0; i < stack.size(); ++i) {
    activity.stack.push_back(
        {stack[i].function->file, stack[i].line, stack[i].function->name, kinds[i].is_own});
    activity.is_spawned_rank |= kinds[i].starts_rank;
    if (kinds[i].is_worker_loop) {
      activity.is_loader_worker = true;
      activity.is_idle_worker = outside_standard == i;
    }
    if (kinds[i].task < task && (i >= own || !m_knowledge.task[kinds[i].task].inside_own_code)) {
      task = kinds[i].task;
      outside_task = i;
    }
    if (kinds[i].is_own) {
      const SourceLine line = line_at(i);
      activity.place = Place{activity.stack.back(), line.text};
      activity.is_under_rank_condition |= any(
          m_knowledge.rank_words, [&](const std::string& word) { return contains(line.conditions, word); });
    }
  }
  std::reverse(activity.stack.begin(), activity.stack.end());
  activity.task = task < m_knowledge.task.size() ? m_knowledge.task[task].kind : Task::none;

  const bool has_source = outside_standard && *outside_standard + 1 == stack.size();
  WaitMatch wait = match_wait(kinds, own.value_or(0), has_source ? line_at(*outside_standard).text : "");
  if (wait.rule == m_knowledge.wait.size()) {
    wait.rule = first_rule(m_knowledge.wait, &WaitRule::kernel, kernel_wait);
  }
  activity.wait = wait.rule < m_knowledge.wait.size() ? m_knowledge.wait[wait.rule].kind : Wait::none;

  // Importing torch runs the files of its collectives too.
  if (activity.task == Task::importing && is_wait_for_ranks(activity.wait) &&
      activity.wait != Wait::joining) {
    activity.wait = Wait::none;
  }

  // What a library does inside its wait is no progress, and neither is a poll's call of the standard library.
  const std::size_t covered = std::min(wait.frames_outside, outside_standard.value_or(stack.size() - 1) + 1);
  const bool is_in_call = wait.frames_outside < stack.size() && is_wait_for_ranks(activity.wait);
  activity.fingerprint = combine_hash(fingerprint_of(stack, covered), is_in_call ? 1 : 0);
  activity.last_line = covered > 0 ? stack[covered - 1].line : 0;
  activity.batch_fingerprint = fingerprint_of(stack, std::min(covered, outside_task));
  return activity;
}

}  // namespace gpuready::monitor
