#include "util/text.h"

#include <charconv>
#include <numeric>

#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::inline util {

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && is_space(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

std::string_view unquote(std::string_view text) {
  const bool quoted = text.size() >= 2 && (text.front() == '"' || text.front() == '\'');
  return quoted && text.back() == text.front() ? text.substr(1, text.size() - 2) : text;
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); !from.empty() && at != std::string_view::npos;
       at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> parts;
  for (text = trim(text); !text.empty(); text = trim(text.substr(parts.back().size()))) {
    parts.push_back(text.substr(0, std::find_if(text.begin(), text.end(), is_space) - text.begin()));
  }
  return parts;
}

std::vector<std::string_view> lines(std::string_view text) {
  std::vector<std::string_view> result;
  while (!text.empty()) {
    const std::size_t end = text.find('\n');
    std::string_view line = text.substr(0, end);
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
    if (line.ends_with('\r')) {
      line.remove_suffix(1);
    }
    for (std::size_t at = line.find('\r'); at != std::string_view::npos; at = line.find('\r')) {
      result.push_back(line.substr(0, at));
      line.remove_prefix(at + 1);
    }
    result.push_back(line);
  }
  return result;
}

std::pair<std::string_view, std::string_view> split_once(std::string_view text, std::string_view separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) {
    return {text, {}};
  }
  return {text.substr(0, at), text.substr(at + separator.size())};
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string result;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    result.append(i == 0 ? "" : separator).append(parts[i]);
  }
  return result;
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) {
    text.remove_prefix(2);
  }
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

bool matches_pattern(std::string_view pattern, std::string_view text) {
  std::size_t p = 0;
  std::size_t star = std::string_view::npos;
  std::size_t resume = 0;
  for (std::size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

bool matches_any(const Strings& patterns, std::string_view text) {
  return any(patterns, [&](const std::string& pattern) { return matches_pattern(pattern, text); });
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c == to[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

bool is_variable_name(std::string_view name) {
  return !name.empty() && !is_digit(name.front()) &&
         all(name, [](char c) { return is_alphanumeric(c) || c == '_'; });
}

std::string shell_quote(std::string_view word) {
  const auto is_plain = [](char c) { return is_alphanumeric(c) || contains("_-+=./:,@%", {&c, 1}); };
  if (!word.empty() && word.front() != '=' && all(word, is_plain)) {
    return std::string(word);
  }
  // Bytes that are not UTF-8 would survive neither a terminal nor JSON.
  return is_utf8(word) ? "'" + replace_all(word, "'", "'\\''") + "'" : shell_quote_in_octal(word);
}

std::string shell_quote_in_octal(std::string_view word) {
  std::string pattern;
  for (const char c : word) {
    pattern += is_alphanumeric(c) || c == '/' || c == '.'
                   ? std::string(1, c)
                   : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return fmt::format("\"$(printf '{}')\"", pattern);
}

}  // namespace gpuready::inline util
