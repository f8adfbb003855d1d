// Matches rules against one line. The same words may be a fatal error, a handled error or part of a warning,
// so each match also gets a LogLevel from the lines around it.
#include "explain/rule_match.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr int k_near_above = 16;
constexpr int k_near_below = 8;

struct PatternHit {
  PatternMatch match;
  const MatchText* text;  // the line, or a guess at the unwrapped line
  std::size_t weight = 0;
  int lines_above = 0;
  bool also_in_line = false;  // the pattern matches without unwrapping too
};

std::optional<PatternHit> find_with_unwrapping(const Pattern& pattern, const LineContext& context) {
  constexpr std::size_t k_longest_wrapped_gap = 120;
  std::optional<PatternHit> hit;
  if (auto match = pattern.find(context.line())) {
    hit = PatternHit{std::move(*match), &context.line(), pattern.literal_length()};
  }
  if (!pattern.may_be_wrapped() || (hit && !context.looks_wrapped())) {
    return hit;
  }
  // Prefer the unwrapped line, because its start tells an error from a warning.
  for (const LineContext::Unwrapped& guess : context.unwrapped()) {
    auto match = !hit || guess.is_likely ? pattern.find(guess.text) : std::nullopt;
    if (match && match->begin < guess.line_end && match->end > guess.line_begin + 1 &&
        match->end - match->begin < pattern.literal_length() + k_longest_wrapped_gap) {
      const bool begins_above = guess.is_likely || match->begin < guess.line_begin;
      return PatternHit{std::move(*match), &guess.text, pattern.literal_length(),
                        begins_above ? guess.lines_above : 0, hit.has_value()};
    }
  }
  return hit;
}

std::optional<PatternHit> find_first(const Patterns& patterns, const LineContext& context) {
  for (const Pattern& pattern : patterns) {
    if (auto hit = find_with_unwrapping(pattern, context)) {
      return hit;
    }
  }
  return std::nullopt;
}

// Python prints a warning's text, which may take several lines, and then the call that gave it.
bool is_inside_python_warning(const LineContext& context) {
  const auto comes_first = [&](int direction, std::string_view wanted, std::string_view other) {
    for (int distance = direction; std::abs(distance) <= 7 && context.at(distance) != nullptr;
         distance += direction) {
      const std::string& text = context.at(distance)->text;
      if (contains(text, wanted) || contains(text, other)) {
        return contains(text, wanted);
      }
    }
    return false;
  };
  // untranslated: Python's output
  return comes_first(-1, "Warning:", "warn(") && comes_first(1, "warn(", "Warning:");
}

// If this line ends a traceback, the (negative) distance to its first line.
std::optional<int> traceback_start(const LineContext& context) {
  constexpr int k_longest_frame = 8;
  for (int distance = -1, frame = 0; frame - distance <= k_longest_frame; --distance) {
    const LogLine* line = context.at(distance, LineContext::Reach::far);
    if (line == nullptr || contains(line->text, "Traceback (most recent")) {
      return line == nullptr ? std::nullopt : std::optional(distance);
    }
    if (contains(line->text, "File \"")) {
      frame = distance;
    }
  }
  return std::nullopt;
}

// A traceback begins at the frame that caught the error. If that is the program's top level, nothing caught
// it.
bool is_uncaught(const LineContext& context, int start) {
  const std::string_view top = context.at(start + 1, LineContext::Reach::far)->message();
  return top.ends_with("in _run_module_as_main") ||
         (top.ends_with("in _bootstrap") && contains(top, "multiprocessing")) ||
         (top.ends_with("in <module>") && !contains(top, "-packages/"));
}

LogLevel level_of_line(const LineContext& context, const PatternHit& hit, const RuleSet& rule_set) {
  const auto warning = find_any(rule_set.marks.warning, *hit.text);
  const auto raised = find_any(rule_set.marks.raised, *hit.text);
  if (warning && warning->begin <= hit.match.end && !(raised && raised->end <= warning->begin)) {
    return LogLevel::warning;
  }
  if (!raised) {
    if (context.at(-1) != nullptr && find_any(rule_set.marks.raised_below, *context.at(-1))) {
      return LogLevel::raised;
    }
    if (is_inside_python_warning(context)) {
      return LogLevel::warning;
    }
    return context.find_near(rule_set.marks.recovery, 0, 1) ? LogLevel::caught : LogLevel::plain;
  }
  if (context.line().rank) {
    return LogLevel::raised;
  }
  // Words such as "retrying" show that the error was handled only on the next line, and only if that line is
  // neither another error nor quoted source code.
  const LogLine* next = context.at(1);
  const bool handled = next != nullptr && find_any(rule_set.marks.recovery, *next) &&
                       !find_any(rule_set.marks.raised, *next) && !find_any(rule_set.marks.harmless, *next);
  return handled ? LogLevel::caught : LogLevel::raised;
}

void set_level(RuleMatch& match, const LineContext& context, const PatternHit& hit, const RuleSet& rule_set) {
  match.level = level_of_line(context, hit, rule_set);
  if (match.level <= LogLevel::plain && find_any(rule_set.marks.fatal, context.line())) {
    match.level = LogLevel::raised;
    match.uncaught = true;
    return;
  }
  const bool may_end_traceback =
      match.level == LogLevel::raised ||
      (match.level == LogLevel::caught && find_any(rule_set.marks.raised, *hit.text));
  const auto start = may_end_traceback && !context.line().rank ? traceback_start(context) : std::nullopt;
  if (!start) {
    return;
  }
  const LogLine* before = context.at(*start - 1, LineContext::Reach::far);
  if (before != nullptr && contains(before->text, "Exception ignored ")) {
    match.level = LogLevel::warning;
  } else if (is_uncaught(context, *start)) {
    // If the next line speaks of recovery, it comes from another process.
    match.level = LogLevel::raised;
    match.uncaught = true;
  }
}

// A long line is cut around the match.
std::string excerpt(const PatternHit& hit) {
  constexpr std::size_t k_longest = 420;
  const std::string& text = hit.text->text;
  std::size_t begin = hit.text->start <= hit.match.begin ? hit.text->start : 0;
  const bool cut_before = hit.match.end > begin + k_longest && hit.match.begin > begin + 80;
  if (cut_before) {
    begin = hit.match.begin - 80;
  }
  const std::size_t end = next_character_start(text, std::min(text.size(), begin + k_longest));
  begin = next_character_start(text, begin);
  return (cut_before ? "..." : "") + text.substr(begin, end - begin) + (end < text.size() ? "..." : "");
}

std::size_t hash_without_digits(std::string message) {
  std::erase_if(message, is_digit);
  return std::hash<std::string>()(message);
}

// True if the line reports a failure, and the matched words are not part of its advice.
bool reports_failure(const PatternHit& hit, const RuleSet& rule_set) {
  const auto is_advice = [&](const Pattern& pattern) {
    const auto advice = pattern.find(*hit.text);
    return advice && advice->begin < hit.match.begin;
  };
  return find_any(rule_set.marks.failure, *hit.text) && !any(rule_set.marks.advice, is_advice);
}

bool has_required_neighbours(const Rule& rule, const LineContext& context) {
  return (rule.near.empty() || context.find_near(rule.near, k_near_above, k_near_below)) &&
         (rule.not_near.empty() || !context.find_near(rule.not_near, k_near_above, k_near_below));
}

bool is_excluded(const Rule& rule, const LineContext& context, const PatternHit& hit,
                 const RuleSet& rule_set) {
  // Unwrapping is a guess, so the joined lines must not exclude a match that needs only this line.
  const MatchText& certain = hit.also_in_line ? context.line() : *hit.text;
  return (rule.spec.last_words && context.at(1) != nullptr) ||
         any(rule.with, [&](const Patterns& choices) { return !find_any(choices, *hit.text); }) ||
         (rule.spec.loose && !reports_failure(hit, rule_set)) || find_any(rule.except, certain) ||
         (indicates_failure(rule.spec.role) && find_any(rule_set.marks.harmless, certain)) ||
         !has_required_neighbours(rule, context);
}

RuleMatch make_match(const Rule& rule, const LineContext& context, const PatternHit& hit,
                     const RuleSet& rule_set) {
  RuleMatch match{&rule, rule.spec.role, rule.spec.cause, rule.spec.says, hit.match.captures};
  for (const Pattern& pattern : rule.reads) {
    auto captured = pattern.find(*hit.text);
    // A line of progress must not take its percentage from a progress bar next to it.
    if (!captured && rule.spec.role != Role::progress) {
      captured = context.find_near({pattern}, k_near_above, k_near_below);
    }
    match.values.merge(captured.value_or(PatternMatch()).captures);
  }
  match.values.insert(rule.spec.values.begin(), rule.spec.values.end());
  match.text = excerpt(hit);
  match.message_hash = hash_without_digits(match.text);
  match.weight = hit.weight;
  match.lines_above = hit.lines_above;
  match.may_restart = match.role == Role::exit && find_any(rule_set.marks.may_restart, context.line());
  match.level = LogLevel::warning;
  if (indicates_failure(match.role)) {
    set_level(match, context, hit, rule_set);
  }
  return match;
}

// When several rules match one line, drops the less specific matches.
void resolve_overlaps(std::vector<RuleMatch>& matches) {
  const bool has_exact_cause = any(matches, [](const RuleMatch& match) {
    return !match.rule->spec.loose && !match.cause.empty() && indicates_failure(match.role);
  });
  std::erase_if(matches, [&](const RuleMatch& match) { return has_exact_cause && match.rule->spec.loose; });
  const Strings names = mapped(matches, [](const RuleMatch& match) { return match.rule->name; });
  // A recognised line is not also an unknown error, and a failure is not also progress.
  const bool recognised = any(matches, [](const RuleMatch& match) {
    return indicates_failure(match.role) && !is_unknown_error(match.role) && match.rule->spec.needs.empty() &&
           match.rule->spec.unless.empty();
  });
  const bool failure = any(matches, [](const RuleMatch& match) { return indicates_failure(match.role); });
  const bool bug = any(matches, [](const RuleMatch& match) { return match.role == Role::bug; });
  std::erase_if(matches, [&](const RuleMatch& match) {
    return (recognised && is_unknown_error(match.role)) || (bug && match.role == Role::error) ||
           (failure && match.role >= Role::progress);
  });
  // A line may show both an error and the exit that followed it. The timeline needs them in that order.
  std::stable_partition(matches.begin(), matches.end(),
                        [](const RuleMatch& match) { return match.role != Role::exit; });
  for (RuleMatch& match : matches) {
    match.line_rules = names;
  }
}

}  // namespace

bool RuleMatch::is_any_of(const Strings& names) const {
  return any(names, [&](const std::string& name) { return cause.text() == name || has(line_rules, name); });
}

bool RuleMatch::same_message(const RuleMatch& other) const {
  return rule == other.rule && message_hash == other.message_hash && level == other.level &&
         cause == other.cause && uncaught == other.uncaught;
}

void RuleMatch::merge(const RuleMatch& repeat) {
  constexpr std::size_t k_most_labels = 4096;
  count += repeat.count;
  if (ranks.size() + tasks.size() + hosts.size() < 3 * k_most_labels) {
    ranks.insert(repeat.ranks.begin(), repeat.ranks.end());
    tasks.insert(repeat.tasks.begin(), repeat.tasks.end());
    hosts.insert(repeat.hosts.begin(), repeat.hosts.end());
  }
}

std::vector<RuleMatch> match_line(const LineContext& context, std::span<const std::uint32_t> triggers,
                                  const RuleSet& rule_set) {
  std::vector<RuleMatch> matches;
  std::vector<const Rule*> tried;
  for (const std::uint32_t id : triggers) {
    const RuleSet::Trigger& trigger = rule_set.triggers[id];
    const Rule& rule = rule_set.rules[trigger.rule];
    const auto hit = has(tried, &rule) ? std::nullopt : find_first(trigger.patterns, context);
    if (!hit) {
      continue;
    }
    tried.push_back(&rule);
    if (is_excluded(rule, context, *hit, rule_set)) {
      continue;
    }
    RuleMatch match = make_match(rule, context, *hit, rule_set);
    if ((match.level == LogLevel::raised || !rule.spec.only_raised) &&
        analyze_match(match, context, rule_set)) {
      matches.push_back(std::move(match));
    }
  }
  resolve_overlaps(matches);
  return matches;
}

std::vector<RuleMatch> match_exit(ProcessExit exit, std::string_view log_end, const RuleSet& rule_set) {
  if (exit.status == 0 && exit.signal == 0) {
    return {};
  }
  // The context is that of an empty line after the log.
  const std::string text = std::string(log_end) + '\n';
  const LineContext context(text, text.size(), text.size());
  // A signal that has a rule says more than the status that a shell derives from it.
  const bool by_signal =
      any(rule_set.rules, [&](const Rule& rule) { return has(rule.spec.on_exit.signals, exit.signal); });
  std::vector<RuleMatch> matches;
  for (const Rule& rule : rule_set.rules) {
    const ExitCondition& wanted = rule.spec.on_exit;
    const bool status_matches = exit.status != 0 && (wanted.any_failure || has(wanted.statuses, exit.status));
    if ((by_signal ? has(wanted.signals, exit.signal) : status_matches) &&
        has_required_neighbours(rule, context)) {
      RuleMatch& match = matches.emplace_back(
          RuleMatch{&rule, rule.spec.role, rule.spec.cause, rule.spec.says, rule.spec.values});
      match.level = by_signal ? LogLevel::raised : LogLevel::plain;
      match.uncaught = by_signal;
      match.is_process_exit = true;
    }
  }
  resolve_overlaps(matches);
  return matches;
}

}  // namespace gpuready::explain
