#include "jobs/evaluator/patterns.h"

#include <fnmatch.h>

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// Finding a match takes cubic time.
constexpr std::size_t k_longest_edited_text = 300;
constexpr std::size_t k_most_brace_words = 1000;

bool glob_matches(const std::string& pattern, std::string_view text) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

std::string remove_affix(std::string_view text, std::string_view operation, const std::string& pattern) {
  const bool is_prefix = operation.front() == '#';
  for (std::size_t step = 0; step <= text.size(); ++step) {
    const std::size_t length = operation.size() == 2 ? text.size() - step : step;
    const std::size_t cut = is_prefix ? length : text.size() - length;
    if (glob_matches(pattern, is_prefix ? text.substr(0, cut) : text.substr(cut))) {
      return std::string(is_prefix ? text.substr(cut) : text.substr(0, cut));
    }
  }
  return std::string(text);
}

std::string replace_matches(std::string_view text, std::string_view operation, const std::string& pattern,
                            std::string_view replacement) {
  std::string result;
  while (!text.empty()) {
    std::size_t length = text.size();
    while (length > 0 && !glob_matches(pattern, text.substr(0, length))) {
      --length;
    }
    result += length > 0 ? replacement : text.substr(0, 1);
    text.remove_prefix(std::max<std::size_t>(length, 1));
    if (length > 0 && operation == "/") {
      break;
    }
  }
  return result.append(text);
}

// The alternatives of the text between two braces; empty if it is no list and no range.
Strings brace_alternatives(std::string_view inner) {
  if (contains(inner, ",")) {
    return mapped(split(inner, ','), [](std::string_view part) { return std::string(part); });
  }
  const auto [from_text, to_text] = split_once(inner, "..");
  const auto from = parse_integer(from_text);
  const auto to = parse_integer(to_text);
  Strings numbers;
  if (!from || !to) {
    return contains(inner, "..") ? Strings{marked(Mark::unknown)} : numbers;
  }
  const std::size_t width = from_text.starts_with('0') ? from_text.size() : 0;
  for (std::int64_t i = *from; numbers.size() <= k_most_brace_words; i += *from < *to ? 1 : -1) {
    const std::string digits = std::to_string(i);
    numbers.push_back(std::string(width - std::min(width, digits.size()), '0') + digits);
    if (i == *to) {
      break;
    }
  }
  return numbers;
}

}  // namespace

std::optional<bool> matches_glob(std::string_view pattern, std::string_view value) {
  const auto known_pattern = known(pattern);
  const auto text = known(value);
  if (known_pattern == "*") {
    return true;
  }
  if (known_pattern == "") {
    return is_empty(value);
  }
  if (!known_pattern || !text || contains(*known_pattern, "(")) {
    return std::nullopt;
  }
  return glob_matches(*known_pattern, *text);
}

Value edit_text(std::string_view value, std::string_view operation, std::string_view pattern,
                std::string_view replacement) {
  const Value operands = Value(value).append(pattern).append(replacement);
  auto text = known(value);
  const auto known_pattern = known(pattern);
  if (!text || !known_pattern || operands.size() > k_longest_edited_text || contains(*known_pattern, "(")) {
    return derived_from(operands);
  }
  if (operation.front() == '#' || operation.front() == '%') {
    text = remove_affix(*text, operation, *known_pattern);
  } else if (operation == "/" || operation == "//") {
    text = replace_matches(*text, operation, *known_pattern, replacement);
  } else if (operation == ",,") {
    text = lower(*text);
  } else if (operation == "^^") {
    for (char& c : *text) {
      c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    }
  } else {
    return derived_from(operands);
  }
  return tagged(*text, tags_of(operands));
}

std::optional<Strings> expand_braces(const std::string& text) {
  Strings results{""};
  std::string_view rest = text;
  for (std::size_t close = rest.find('}'); close != std::string_view::npos; close = rest.find('}')) {
    const std::size_t open = rest.rfind('{', close);
    Strings alternatives;
    if (open != std::string_view::npos) {
      alternatives = brace_alternatives(rest.substr(open + 1, close - open - 1));
    }
    const std::string_view before = rest.substr(0, alternatives.empty() ? close + 1 : open);
    if (alternatives.empty()) {
      alternatives = {""};
    }
    if (results.size() * alternatives.size() > k_most_brace_words || text.size() > k_longest_edited_text) {
      return std::nullopt;
    }
    Strings longer;
    for (const std::string& start : results) {
      for (const std::string& alternative : alternatives) {
        longer.push_back(std::string(start).append(before).append(alternative));
      }
    }
    results = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  return mapped(results, [&](std::string start) { return start.append(rest); });
}

}  // namespace gpuready::jobs
