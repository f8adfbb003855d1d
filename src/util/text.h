#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpuready::inline util {

using Strings = std::vector<std::string>;

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
constexpr bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
constexpr bool is_alphanumeric(char c) {
  return is_digit(c) || is_letter(c);
}
constexpr bool is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}
constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view trim(std::string_view text);
// Removes one pair of matching single or double quotes.
std::string_view unquote(std::string_view text);
std::string lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);
// Splits at white space and drops empty parts.
std::vector<std::string_view> words(std::string_view text);
// Accepts LF, CRLF and CR.
std::vector<std::string_view> lines(std::string_view text);
// The text before and after the first `separator`; without one, the whole text and nothing.
std::pair<std::string_view, std::string_view> split_once(std::string_view text, std::string_view separator);

std::string join(const Strings& parts, std::string_view separator);

// The whole text must be the number. Base 16 accepts a 0x prefix.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);
// `*` matches any run of characters and `?` any one.
bool matches_pattern(std::string_view pattern, std::string_view text);
bool matches_any(const Strings& patterns, std::string_view text);

// How many single-character insertions, deletions and changes turn one text into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

// Whether a shell accepts it as the name of a variable.
bool is_variable_name(std::string_view name);
// One word for a POSIX shell.
std::string shell_quote(std::string_view word);
// The same in printable ASCII, whatever bytes the word holds.
std::string shell_quote_in_octal(std::string_view word);

// The text after the first `open`, up to the next `close` or the end. Empty if there is no `open`.
inline std::string_view text_between(std::string_view text, std::string_view open, std::string_view close) {
  return split_once(split_once(text, open).second, close).first;
}

// Removes `prefix` if the text starts with it, and returns whether it did.
constexpr bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

constexpr std::string_view leading_digits(std::string_view text) {
  return text.substr(0, text.find_first_not_of("0123456789"));
}

// "12.8" for "12.8+cu".
constexpr std::string_view leading_digits_and_dots(std::string_view text) {
  return text.substr(0, text.find_first_not_of("0123456789."));
}

}  // namespace gpuready::inline util
