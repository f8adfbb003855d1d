#include "explain/line_sieve.h"

#include "explain/line_shape.h"
#include "explain/log_line.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_known_shapes = 1U << 15;
constexpr std::size_t k_most_known_triggers = 1U << 20;
// A log whose lines never repeat must not spend its time on remembering them.
constexpr std::size_t k_lessons_of_a_slice = 128;
constexpr std::size_t k_shortest_message = 4;
constexpr std::size_t k_shortest_wrapped = 32;
// An anchor may begin this far back, on the line before.
constexpr std::size_t k_wrapped_start = 128;

// Each shape has two places side by side.
std::size_t first_place(std::uint64_t shape) {
  return (shape >> 32) % (k_known_shapes / 2) * 2;
}

}  // namespace

const LineSieve::Known* LineSieve::find(std::uint64_t shape) const {
  if (m_known.empty()) {
    return nullptr;
  }
  const Known* places = &m_known[first_place(shape)];
  const Known* known = places + (places->shape == shape ? 0 : 1);
  return known->shape == shape ? known : nullptr;
}

void LineSieve::sift(std::string_view text, char line_break, LogSlice& slice) const {
  const std::string_view own = text.substr(0, slice.to);
  slice.lines.clear();
  std::uint32_t line_breaks = 0;
  std::size_t length_before = k_shortest_wrapped;
  for (std::size_t at = slice.from; at < own.size();) {
    if (is_line_break(own[at])) {
      line_breaks += own[at++] == line_break ? 1 : 0;
      continue;
    }
    const LineShape shape = shape_of_line(own, at);
    // Too short for a message or the rest of one. A log of such lines would take many times its size here.
    const std::size_t length = shape.end - at;
    if (std::exchange(length_before, length) < k_shortest_wrapped && length < k_shortest_message) {
      at = shape.end;
      continue;
    }
    SiftedLine& line = slice.lines.emplace_back();
    line.begin = at;
    line.end = at = shape.end;
    line.breaks_before = line_breaks;
    line.shape = shape.hash;
  }
  slice.line_breaks = line_breaks;
  search_unknown_lines(text, slice);
  pick_candidates(text, slice);
}

// The lines are gathered first, since the search is fastest on a long text.
void LineSieve::search_unknown_lines(std::string_view text, LogSlice& slice) const {
  std::string& gathered = slice.gathered;
  gathered.clear();
  slice.lessons.clear();
  std::size_t run_begin = 0;
  std::size_t run_end = 0;
  bool after_unknown = false;
  for (SiftedLine& line : slice.lines) {
    // A known line may be the rest of an unknown one.
    const Known* known = find(line.shape);
    if (!std::exchange(after_unknown, known == nullptr) && known != nullptr) {
      line.triggers = known->triggers;
      continue;
    }
    if (known == nullptr && slice.lessons.size() < k_lessons_of_a_slice) {
      slice.lessons.push_back(&line - slice.lines.data());
    }
    if (line.begin > run_end + k_wrapped_start) {
      gathered.append(text.substr(run_begin, run_end - run_begin));
      run_begin = line.begin - k_wrapped_start;
    }
    run_end = line.end;
    line.gathered_end = gathered.size() + run_end - run_begin;
  }
  gathered.append(text.substr(run_begin, run_end - run_begin));
  m_book.anchors.search(gathered, slice.hits);
}

// Makes a list of the slice's triggers from `first` on.
TriggerList LineSieve::close_list(std::string_view text, const SiftedLine& line, std::size_t first,
                                  LogSlice& slice) const {
  std::vector<std::uint32_t>& triggers = slice.triggers;
  const auto own = triggers.begin() + static_cast<std::ptrdiff_t>(first);
  const auto is_alone = [&](std::uint32_t id) {
    return !m_book.triggers[id].anchor.has_company(text, line.begin, line.end);
  };
  std::sort(own, triggers.end());
  triggers.erase(std::remove_if(own, std::unique(own, triggers.end()), is_alone), triggers.end());
  TriggerList list{static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(triggers.size() - first)};
  for (const std::uint32_t id : std::span(triggers).subspan(first)) {
    const Rulebook::Trigger& trigger = m_book.triggers[id];
    list.may_be_trouble = list.may_be_trouble || is_trouble(m_book.rules[trigger.rule].text.role);
    list.hash = mixed(list.hash, id + 1);
    list.reads_digits = list.reads_digits || trigger.minds_digits || !trigger.numbers.empty();
  }
  return list;
}

void LineSieve::pick_candidates(std::string_view text, LogSlice& slice) const {
  slice.triggers.clear();
  slice.candidates.clear();
  auto hit = slice.hits.begin();
  for (SiftedLine& line : slice.lines) {
    const std::size_t first = slice.triggers.size();
    for (; hit != slice.hits.end() && hit->position < line.gathered_end; ++hit) {
      const std::size_t from_end = line.gathered_end - hit->position;
      if (from_end > line.end - line.begin) {
        continue;
      }
      const std::size_t position = line.end - from_end;
      const Anchor::Tail tail(text, position);
      for (const std::uint32_t anchor : m_book.anchors.ids(hit->state)) {
        const std::vector<std::uint32_t>& sharing = m_book.triggers_by_anchor[anchor];
        if (m_book.tail_of_anchor[anchor].fits(tail) &&
            m_book.triggers[sharing.front()].anchor.may_end_at(text, position)) {
          slice.triggers.insert(slice.triggers.end(), sharing.begin(), sharing.end());
        }
      }
    }
    if (slice.triggers.size() > first) {
      line.triggers = close_list(text, line, first, slice);
    }
    if (line.triggers.count > 0) {
      slice.candidates.push_back(&line - slice.lines.data());
    }
  }
}

void LineSieve::learn(const LogSlice& slice) {
  if (m_known_triggers.size() > k_most_known_triggers) {
    forget();
  }
  m_known.resize(k_known_shapes);
  for (const std::uint32_t index : slice.lessons) {
    const SiftedLine& line = slice.lines[index];
    if (find(line.shape) == nullptr) {
      Known* places = &m_known[first_place(line.shape)];
      places[1] = places[0];
      places[0] = {line.shape, line.triggers};
      places[0].triggers.first = m_known_triggers.size();
      const auto triggers = triggers_of(line, slice);
      m_known_triggers.insert(m_known_triggers.end(), triggers.begin(), triggers.end());
    }
  }
}

void LineSieve::forget() {
  m_known.clear();
  m_known_triggers.clear();
}

}  // namespace gpuready::explain
