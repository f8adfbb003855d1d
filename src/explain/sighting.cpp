#include "explain/sighting.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr int k_near_above = 16;
constexpr int k_near_below = 8;

struct Found {
  Match match;
  const MatchText* text;
  std::size_t weight = 0;
  int lines_above = 0;
  bool also_in_line = false;
};

std::optional<Found> find_in_passage(const Pattern& pattern, const Passage& passage) {
  constexpr std::size_t k_longest_wrapped_gap = 120;
  std::optional<Found> found;
  if (auto match = pattern.find(passage.line())) {
    found = Found{std::move(*match), &passage.line(), pattern.literal_length()};
  }
  if (!pattern.may_be_wrapped() || (found && !passage.shows_wrapping())) {
    return found;
  }
  // The whole line is better than a part, since its start tells an error from a warning.
  for (const Passage::Unwrapped& guess : passage.unwrapped()) {
    auto match = !found || guess.is_likely ? pattern.find(guess.text) : std::nullopt;
    if (match && match->begin < guess.line_end && match->end > guess.line_begin + 1 &&
        match->end - match->begin < pattern.literal_length() + k_longest_wrapped_gap) {
      const bool begins_above = guess.is_likely || match->begin < guess.line_begin;
      return Found{std::move(*match), &guess.text, pattern.literal_length(),
                   begins_above ? guess.lines_above : 0, found.has_value()};
    }
  }
  return found;
}

std::optional<Found> find_first(const Patterns& patterns, const Passage& passage) {
  for (const Pattern& pattern : patterns) {
    if (auto found = find_in_passage(pattern, passage)) {
      return found;
    }
  }
  return std::nullopt;
}

// Python prints a warning's text, which may take several lines, and then the call that gave it.
bool is_inside_python_warning(const Passage& passage) {
  const auto meets = [&](int direction, std::string_view wanted, std::string_view other) {
    for (int distance = direction; std::abs(distance) <= 7 && passage.at(distance) != nullptr;
         distance += direction) {
      const std::string& text = passage.at(distance)->text;
      if (contains(text, wanted) || contains(text, other)) {
        return contains(text, wanted);
      }
    }
    return false;
  };
  return meets(-1, "Warning:", "warn(") && meets(1, "warn(", "Warning:");
}

// How far above this line the traceback that it ends begins.
std::optional<int> traceback_start(const Passage& passage) {
  constexpr int k_most_lines_of_a_frame = 8;
  for (int distance = -1, frame = 0; frame - distance <= k_most_lines_of_a_frame; --distance) {
    const LogLine* line = passage.at(distance, Passage::Reach::far);
    if (line == nullptr || contains(line->text, "Traceback (most recent")) {
      return line == nullptr ? std::nullopt : std::optional(distance);
    }
    frame = contains(line->text, "File \"") ? distance : frame;
  }
  return std::nullopt;
}

// A traceback begins where its error was caught, so one that begins at the program's top was not.
bool is_uncaught(const Passage& passage, int start) {
  const std::string_view top = passage.at(start + 1, Passage::Reach::far)->message();
  return top.ends_with("in _run_module_as_main") ||
         (top.ends_with("in _bootstrap") && contains(top, "multiprocessing")) ||
         (top.ends_with("in <module>") && !contains(top, "-packages/"));
}

Tone tone_of_line(const Passage& passage, const Found& found, const Rulebook& book) {
  const auto warning = find_any(book.warning, *found.text);
  const auto raised = find_any(book.raised, *found.text);
  if (warning && warning->begin <= found.match.end && !(raised && raised->end <= warning->begin)) {
    return Tone::warning;
  }
  if (!raised && passage.at(-1) != nullptr && find_any(book.raised_below, *passage.at(-1))) {
    return Tone::raised;
  }
  if (!raised) {
    return is_inside_python_warning(passage)        ? Tone::warning
           : passage.find_near(book.recovery, 0, 1) ? Tone::caught
                                                    : Tone::plain;
  }
  if (passage.line().rank) {
    return Tone::raised;
  }
  // Advice inside an error's own text is no sign that it was handled.
  // Nor is that advice repeated by the next error, or by a compiler's quotation of the source.
  const LogLine* next = passage.at(1);
  const bool handled = next != nullptr && find_any(book.recovery, *next) && !find_any(book.raised, *next) &&
                       !find_any(book.harmless, *next);
  return handled ? Tone::caught : Tone::raised;
}

void find_tone(Sighting& sighting, const Passage& passage, const Found& found, const Rulebook& book) {
  sighting.tone = tone_of_line(passage, found, book);
  if (sighting.tone <= Tone::plain && find_any(book.fatal, passage.line())) {
    sighting.tone = Tone::raised;
    sighting.uncaught = true;
    return;
  }
  const bool may_end_traceback =
      sighting.tone == Tone::raised || (sighting.tone == Tone::caught && find_any(book.raised, *found.text));
  const auto start = may_end_traceback && !passage.line().rank ? traceback_start(passage) : std::nullopt;
  if (!start) {
    return;
  }
  const LogLine* before = passage.at(*start - 1, Passage::Reach::far);
  if (before != nullptr && contains(before->text, "Exception ignored ")) {
    sighting.tone = Tone::warning;
  } else if (is_uncaught(passage, *start)) {
    // Whatever the next line says, it is not this process that carries on.
    sighting.tone = Tone::raised;
    sighting.uncaught = true;
  }
}

// A long line is cut around the match.
std::string excerpt(const Found& found) {
  constexpr std::size_t k_longest = 420;
  const std::string& text = found.text->text;
  std::size_t begin = found.text->start <= found.match.begin ? found.text->start : 0;
  const bool cut_before = found.match.end > begin + k_longest && found.match.begin > begin + 80;
  begin = cut_before ? found.match.begin - 80 : begin;
  std::size_t end = std::min(text.size(), begin + k_longest);
  for (std::size_t* edge : {&begin, &end}) {
    while (*edge < text.size() && (text[*edge] & 0xC0) == 0x80) {
      ++*edge;
    }
  }
  return (cut_before ? "..." : "") + text.substr(begin, end - begin) + (end < text.size() ? "..." : "");
}

std::size_t shape_of(std::string message) {
  std::erase_if(message, is_digit);
  return std::hash<std::string>()(message);
}

// The line says that something failed, and the matched words are not part of its advice.
bool states_a_failure(const Found& found, const Rulebook& book) {
  const auto is_advice = [&](const Pattern& pattern) {
    const auto advice = pattern.find(*found.text);
    return advice && advice->begin < found.match.begin;
  };
  return find_any(book.failure, *found.text) && !any(book.advice, is_advice);
}

bool is_ruled_out(const Rule& rule, const Passage& passage, const Found& found, const Rulebook& book) {
  // Lines that were joined on a guess must not speak against a match that needs only one.
  const MatchText& sure = found.also_in_line ? passage.line() : *found.text;
  return (rule.text.last_words && passage.at(1) != nullptr) ||
         any(rule.with, [&](const Patterns& choices) { return !find_any(choices, *found.text); }) ||
         (rule.text.loose && !states_a_failure(found, book)) || find_any(rule.except, sure) ||
         (is_trouble(rule.text.role) && find_any(book.harmless, sure)) ||
         (!rule.near.empty() && !passage.find_near(rule.near, k_near_above, k_near_below)) ||
         (!rule.not_near.empty() && passage.find_near(rule.not_near, k_near_above, k_near_below));
}

Sighting describe(const Rule& rule, const Passage& passage, const Found& found, const Rulebook& book) {
  Sighting sighting{&rule, rule.text.role, rule.text.cause, rule.text.says, found.match.captures};
  for (const Pattern& pattern : rule.reads) {
    auto match = pattern.find(*found.text);
    // A step is not as far along as the bar beside it.
    if (!match && rule.text.role != Role::progress) {
      match = passage.find_near({pattern}, k_near_above, k_near_below);
    }
    sighting.values.merge(match.value_or(Match()).captures);
  }
  sighting.values.insert(rule.text.values.begin(), rule.text.values.end());
  sighting.text = excerpt(found);
  sighting.shape = shape_of(sighting.text);
  sighting.may_restart = sighting.role == Role::exit && find_any(book.may_restart, passage.line());
  sighting.tone = Tone::warning;
  if (is_trouble(sighting.role)) {
    find_tone(sighting, passage, found, book);
  }
  return sighting;
}

}  // namespace

bool Sighting::is(const std::string& rule_or_cause) const {
  return cause.text() == rule_or_cause || has(line_rules, rule_or_cause);
}

bool Sighting::same_message(const Sighting& other) const {
  return rule == other.rule && shape == other.shape && tone == other.tone && cause == other.cause &&
         uncaught == other.uncaught;
}

void Sighting::absorb(const Sighting& repeat) {
  constexpr std::size_t k_most_places = 4096;
  count += repeat.count;
  if (ranks.size() + tasks.size() + hosts.size() < 3 * k_most_places) {
    ranks.insert(repeat.ranks.begin(), repeat.ranks.end());
    tasks.insert(repeat.tasks.begin(), repeat.tasks.end());
    hosts.insert(repeat.hosts.begin(), repeat.hosts.end());
  }
}

std::vector<Sighting> read_passage(const Passage& passage, std::span<const std::uint32_t> triggers,
                                   const Rulebook& book) {
  std::vector<Sighting> sightings;
  std::vector<const Rule*> tried;
  for (const std::uint32_t id : triggers) {
    const Rulebook::Trigger& trigger = book.triggers[id];
    const Rule& rule = book.rules[trigger.rule];
    const auto found = has(tried, &rule) ? std::nullopt : find_first(trigger.patterns, passage);
    if (!found) {
      continue;
    }
    tried.push_back(&rule);
    if (is_ruled_out(rule, passage, *found, book)) {
      continue;
    }
    Sighting sighting = describe(rule, passage, *found, book);
    sighting.weight = found->weight;
    sighting.lines_above = found->lines_above;
    if ((sighting.tone == Tone::raised || !rule.text.only_raised) && judge(sighting, passage, book)) {
      sightings.push_back(std::move(sighting));
    }
  }
  const bool named_exactly = any(sightings, [](const Sighting& sighting) {
    return !sighting.rule->text.loose && !sighting.cause.empty() && is_trouble(sighting.role);
  });
  std::erase_if(sightings,
                [&](const Sighting& sighting) { return named_exactly && sighting.rule->text.loose; });
  const Strings names = mapped(sightings, [](const Sighting& sighting) { return sighting.rule->name; });
  // A line that a rule knows is no unknown error too, and a sign of trouble is no sign of progress.
  const bool known = any(sightings, [](const Sighting& sighting) {
    const RuleText& text = sighting.rule->text;
    return is_trouble(sighting.role) && sighting.role != Role::bug && sighting.role != Role::error &&
           text.needs.empty() && text.unless.empty();
  });
  const bool troubled = any(sightings, [](const Sighting& sighting) { return is_trouble(sighting.role); });
  const bool bug = any(sightings, [](const Sighting& sighting) { return sighting.role == Role::bug; });
  std::erase_if(sightings, [&](const Sighting& sighting) {
    return (known && sighting.role == Role::bug) || ((known || bug) && sighting.role == Role::error) ||
           (troubled && sighting.role >= Role::progress);
  });
  // A line may give both an error and the exit that followed it.
  std::stable_partition(sightings.begin(), sightings.end(),
                        [](const Sighting& sighting) { return sighting.role != Role::exit; });
  for (Sighting& sighting : sightings) {
    sighting.line_rules = names;
  }
  return sightings;
}

}  // namespace gpuready::explain
