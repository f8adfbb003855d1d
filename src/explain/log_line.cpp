#include "explain/log_line.h"

#include <array>
#include <cstring>

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

std::optional<int> leading_number(std::string_view text) {
  std::size_t digits = 0;
  int number = 0;
  for (; digits < text.size() && digits < 7 && is_digit(text[digits]); ++digits) {
    number = number * 10 + (text[digits] - '0');
  }
  return digits > 0 && digits < 7 ? std::optional(number) : std::nullopt;
}

bool is_time_stamp(std::string_view word) {
  // Kaggle counts seconds, as in "677.2s".
  word.remove_suffix(word.ends_with('s') && contains(word, ".") ? 1 : 0);
  return word.size() > 1 && is_digit(word.front()) &&
         all(word, [](char c) { return is_digit(c) || (c >= '+' && c <= ':') || c == 'T' || c == 'Z'; });
}

bool is_host_name(std::string_view word) {
  return !word.empty() && word.size() < 64 && !word.ends_with(".py") && !word.ends_with(".sh") &&
         all(word, [](char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || c == '-' || c == '.'; });
}

// "gpu-07" and "node3" are hosts; "gcc-12", "nvidia-smi" and "collect2" are programs.
bool is_host_label(std::string_view word) {
  constexpr std::array<std::string_view, 15> k_programs{"gcc", "cc1",    "clang",  "collect2", "python",
                                                        "pip", "nvidia", "x86",    "aarch64",  "c10",
                                                        "lib", "slurm",  "docker", "mlx",      "ld."};
  return is_host_name(word) && is_letter(word.front()) && !contains(word, ".so") &&
         any(word, [](char c) { return is_digit(c) || c == '-'; }) &&
         !any(k_programs, [&](std::string_view program) { return word.starts_with(program); });
}

// Each parse_ function reads one part of a prefix, and returns its length, or 0 if `rest` has no such part.

// "[rank3]:", "[default1]:", "[1,0]<stderr>:", "[INFO]", "(Worker pid=7)".
std::size_t parse_bracketed(std::string_view rest, LinePrefix& prefix) {
  const std::size_t close = rest.substr(0, 120).find(rest.front() == '[' ? ']' : ')');
  const std::string_view inside = rest.substr(1, close - 1);
  if (close == std::string_view::npos || (rest.front() == '(' && !contains(inside, "pid="))) {
    return 0;
  }
  std::size_t length = close + 1;
  if (inside.starts_with("rank")) {
    prefix.rank = leading_number(trim(inside.substr(4)));
  } else if (inside.starts_with("Rank ") && !prefix.task) {
    prefix.task = leading_number(inside.substr(5));
  } else if (inside.starts_with("default") && !prefix.task) {
    prefix.task = leading_number(inside.substr(7));
  } else if (rest.substr(length).starts_with("<std")) {
    prefix.task = leading_number(contains(inside, ",") ? split_once(inside, ",").second : inside);
    length = std::min(length + 8, rest.size());
  }
  return length + (rest.substr(length).starts_with(':') ? 1 : 0);
}

// "Aug 02 10:45:26 host unit[7]:"
std::size_t parse_syslog_header(std::string_view rest, LinePrefix& prefix) {
  const std::size_t time = rest.size() > 20 && rest[8] == ':' ? 6 : 7;
  if (rest.size() <= 20 || rest[3] != ' ' || rest[time + 2] != ':' || rest[time + 5] != ':' ||
      rest[time + 8] != ' ' || !is_letter(rest[0])) {
    return 0;
  }
  const auto [host, after] = split_once(rest.substr(time + 9), " ");
  const std::string_view unit = split_once(after, " ").first;
  if (!unit.ends_with(':')) {
    return time + 9;
  }
  prefix.host = host;
  return time + 9 + host.size() + 1 + unit.size();
}

std::size_t parse_prefix_word(std::string_view rest, LinePrefix& prefix) {
  constexpr std::array<std::string_view, 13> k_prefix_words{
      "E", "|", "│", "×", "╰─▶", "├─▶", "╰─>", "-", "INFO", "DEBUG", "WARNING", "kernel:", "ERROR"};
  const std::string_view word = rest.substr(0, rest.substr(0, 100).find(' '));
  // Docker Compose's "service  | ".
  if (!word.empty() && is_letter(word.front()) && trim(rest.substr(word.size(), 24)).starts_with("| ")) {
    return word.size();
  }
  if (word.size() > 99 || !any(word, [](char c) { return is_digit(c) || c == '-'; })) {
    return has(k_prefix_words, word) ? word.size() : 0;
  }
  const auto [head, tail] = split_once(word, ":");
  if (word.ends_with(':') && tail.empty() && all(head, is_digit)) {
    prefix.task = leading_number(head);
    return word.size();
  }
  // NCCL's "host:pid:thread", and pdsh's "host:".
  if ((is_time_stamp(tail) && contains(tail, ":") && !tail.ends_with(':') && !is_time_stamp(head) &&
       rest.substr(word.size()).starts_with(" [")) ||
      (word.ends_with(':') && tail.empty() && is_host_label(head))) {
    prefix.host = head;
    return word.size();
  }
  const bool numbered =
      word.size() > 1 && contains("#IWEF", word.substr(0, 1)) && all(word.substr(1), is_digit);
  const bool source_location = ((word.ends_with(']') || word.ends_with('}')) && leading_number(tail)) ||
                               (word.ends_with("]:") && !word.starts_with("make"));
  return is_time_stamp(word) || numbered || source_location || has(k_prefix_words, word) ? word.size() : 0;
}

// A progress bar does not end its line, so the next message is printed right after it.
std::size_t parse_progress_bar(std::string_view line) {
  if (!contains(line, "]")) {
    return 0;
  }
  const std::size_t times = line.find(" [", std::min(line.find("%|"), line.find("it [")));
  const std::size_t unit =
      std::min({line.find("/s", times), line.find("s/it", times), line.find("s/batch", times)});
  const std::size_t close = line.find(']', times);
  return unit < close && close != std::string_view::npos && !trim(line.substr(close + 1)).empty() ? close + 1
                                                                                                  : 0;
}

std::string normalize_line(std::string_view raw) {
  std::string text(raw.size(), ' ');
  char* const begin = text.data();
  char* end = begin;
  bool after_space = true;
  for (std::size_t at = 0; at < raw.size(); ++at) {
    char c = raw[at];
    if (c == '\xE2' && at + 2 < raw.size() && raw[at + 1] == '\x80' && (raw[at + 2] & 0xFA) == 0x98) {
      c = '\'';
      at += 2;
    } else if (c == '\xC2' && raw.substr(at).starts_with("\xC2\xA0")) {
      c = ' ';
      ++at;
    }
    // Collapses runs of spaces without a branch, which would be mispredicted at the end of every word.
    *end = c = c >= '\t' && c <= '\r' ? ' ' : c;
    const bool space = c == ' ';
    end += static_cast<int>(!space) | static_cast<int>(!after_space);
    after_space = space;
  }
  text.resize(end - begin);
  for (const std::string_view suffix : {" │", " "}) {
    if (text.ends_with(suffix)) {
      text.resize(text.size() - suffix.size());
    }
  }
  return text;
}

// The text of `line`, which continues `first_line`. Its first words may look like a prefix, as a number does,
// so no more words are dropped than the prefix of `first_line` has.
std::string_view continuation_text(const LogLine& first_line, const LogLine& line) {
  const std::size_t quoted = std::min(line.text.find_first_not_of("> "), line.text.size());
  if (first_line.start <= quoted || first_line.rank != line.rank || line.start + 4 < first_line.start) {
    return std::string_view(line.text).substr(quoted);
  }
  const std::string_view label = std::string_view(first_line.text).substr(0, first_line.start);
  std::size_t end = label.ends_with(' ') ? 0 : line.start;
  for (auto spaces = std::count(label.begin(), label.end(), ' '); spaces > 0 && end < line.start; --spaces) {
    end = std::min(line.text.find(' ', end), line.start) + 1;
  }
  return std::string_view(line.text).substr(std::min(end, line.start));
}

bool may_be_wrapped(const LogLine& line, const LogLine& next) {
  constexpr std::size_t k_narrowest = 58;
  constexpr std::size_t k_widest = 160;
  const std::string_view word = split_once(next.message(), " ").first;
  const bool starts_error = word.size() > 6 && (word.ends_with("Error:") || word.ends_with("Exception:"));
  return line.width <= k_widest && line.width + word.size() >= k_narrowest && !starts_error &&
         word != "ERROR:";
}

bool fills_terminal(const LogLine& line) {
  return has(std::array<std::size_t, 4>{80, 100, 120, 132}, line.width);
}

// The separator that a terminal replaced with a line break.
std::string_view gap_between(const LogLine& line, const LogLine& next) {
  return line.ends_with_space || next.starts_with_space ? " " : "";
}

}  // namespace

LinePrefix parse_prefix(std::string_view line) {
  constexpr std::string_view k_docker_json = R"({"log":")";
  LinePrefix prefix{line.starts_with(k_docker_json) ? k_docker_json.size() : 0};
  bool may_have_bar = true;
  for (int parts = 0; parts < 16; ++parts) {
    prefix.length = std::min(line.find_first_not_of(" \t>", prefix.length), line.size());
    const std::string_view rest = line.substr(prefix.length);
    if (rest.empty()) {
      break;
    }
    const auto labels = [&] { return std::tuple(prefix.rank, prefix.task, prefix.host.data()); };
    const auto labels_before = labels();
    std::size_t length = rest.front() == '[' || rest.front() == '(' ? parse_bracketed(rest, prefix)
                                                                    : parse_syslog_header(rest, prefix);
    if (length == 0) {
      length = parse_prefix_word(rest, prefix);
    }
    if (length == 0 && std::exchange(may_have_bar, false)) {
      length = parse_progress_bar(rest);
    }
    if (length == 0) {
      break;
    }
    if (labels() != labels_before) {
      if (prefix.label_end == 0) {
        prefix.label_begin = prefix.length;
      }
      prefix.label_end = prefix.length + length;
    }
    prefix.length += length;
  }
  return prefix;
}

LogLine::LogLine(std::string_view raw)
    : MatchText(normalize_line(raw)),
      width(raw.size()),
      starts_with_space(raw.starts_with(' ')),
      ends_with_space(raw.ends_with(' ')) {
  const LinePrefix prefix = parse_prefix(text);
  start = prefix.length;
  rank = prefix.rank;
  task = prefix.task;
}

std::size_t line_begin(std::string_view text, std::size_t position) {
  std::size_t begin = position - std::min(position, k_longest_line / 2);
  for (const char mark : {'\n', '\r'}) {
    if (const void* found = memrchr(text.data() + begin, mark, position - begin)) {
      begin = static_cast<const char*>(found) - text.data() + 1;
    }
  }
  return begin;
}

std::size_t line_end(std::string_view text, std::size_t position) {
  std::string_view rest = text.substr(position, k_longest_line / 2);
  rest = rest.substr(0, rest.find('\n'));
  return position + rest.substr(0, rest.find('\r')).size();
}

const LogLine* LineContext::at(int distance, Reach reach) const {
  constexpr int k_most_skipped = 60;
  const auto wanted = static_cast<std::size_t>(std::abs(distance));
  if (distance == 0 || wanted > static_cast<std::size_t>(reach)) {
    return distance == 0 ? &m_line : nullptr;
  }
  std::deque<LogLine>& parsed = distance < 0 ? m_above : m_below;
  for (int skipped = 0; parsed.size() < wanted && (distance < 0 ? m_begin > 0 : m_end + 1 < m_text.size());) {
    const std::size_t begin = distance < 0 ? line_begin(m_text, m_begin - 1) : m_end + 1;
    const std::size_t end = distance < 0 ? m_begin - 1 : line_end(m_text, begin);
    const std::string_view raw = m_text.substr(begin, end - begin);
    const LinePrefix prefix = m_line.rank || m_line.task ? parse_prefix(raw) : LinePrefix();
    const auto differs = [](auto mine, auto other) { return mine && other && mine != other; };
    const bool other_rank = differs(m_line.rank, prefix.rank) || differs(m_line.task, prefix.task);
    if (LogLine line = other_rank ? LogLine() : LogLine(raw); !line.message().empty()) {
      parsed.push_back(std::move(line));
    } else {
      ++skipped;
    }
    const bool give_up = skipped > k_most_skipped;
    if (distance < 0) {
      m_begin = give_up ? 0 : begin;
    } else {
      m_end = give_up ? m_text.size() : end;
    }
  }
  return parsed.size() < wanted ? nullptr : &parsed[wanted - 1];
}

std::optional<PatternMatch> LineContext::find_near(const Patterns& patterns, int above, int below) const {
  for (int distance = 0; distance <= std::max(above, below); ++distance) {
    for (const LogLine* line : {distance <= above ? at(-distance) : nullptr,
                                distance > 0 && distance <= below ? at(distance) : nullptr}) {
      if (auto match = line != nullptr ? find_any(patterns, *line) : std::nullopt) {
        return match;
      }
    }
  }
  return std::nullopt;
}

MatchText LineContext::joined_with_next(int below) const {
  std::string text(m_line.message());
  for (int distance = 1; distance <= below && at(distance) != nullptr; ++distance) {
    const LogLine& before = *at(distance - 1);
    const bool hard_wrapped = fills_terminal(before) && before.width == m_line.width;
    text.append(hard_wrapped ? gap_between(before, *at(distance)) : " ")
        .append(continuation_text(m_line, *at(distance)));
  }
  return MatchText(std::move(text));
}

bool LineContext::looks_wrapped() const {
  constexpr std::size_t k_widest_email = 80;
  const auto fits_email = [](const LogLine* line) {
    return line == nullptr || line->width <= k_widest_email || !contains(line->message(), " ");
  };
  return m_line.text.starts_with('>') ? fits_email(at(-1)) && fits_email(&m_line) && fits_email(at(1))
                                      : at(-1) != nullptr && fills_terminal(*at(-1));
}

const std::vector<LineContext::Unwrapped>& LineContext::unwrapped() const {
  constexpr std::size_t k_narrowest_terminal = 72;
  if (m_unwrapped) {
    return *m_unwrapped;
  }
  m_unwrapped.emplace();
  int top = 0;
  int bottom = 0;
  while (top > -2 && at(top - 1) != nullptr && may_be_wrapped(*at(top - 1), *at(top))) {
    --top;
  }
  while (bottom < 2 && at(bottom + 1) != nullptr && may_be_wrapped(*at(bottom), *at(bottom + 1))) {
    ++bottom;
  }
  // An email client wraps at a space, and a terminal anywhere.
  for (const bool inside_words : {false, true}) {
    Unwrapped guess{.lines_above = -top};
    guess.is_likely = looks_wrapped() && inside_words != m_line.text.starts_with('>');
    std::string text = at(top)->text;
    guess.line_end = text.size();
    for (int distance = top + 1; distance <= bottom; ++distance) {
      const LogLine& line = *at(distance);
      const bool hard_wrapped = inside_words && at(distance - 1)->width >= k_narrowest_terminal;
      const std::size_t begin = text.size();
      text.append(hard_wrapped ? gap_between(*at(distance - 1), line) : " ")
          .append(continuation_text(*at(top), line));
      if (distance == 0) {
        guess.line_begin = begin;
        guess.line_end = text.size();
      }
    }
    if (top < bottom && (m_unwrapped->empty() || m_unwrapped->back().text.text != text || guess.is_likely)) {
      guess.text = MatchText(std::move(text), at(top)->start);
      m_unwrapped->push_back(std::move(guess));
    }
  }
  return *m_unwrapped;
}

}  // namespace gpuready::explain
