#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "util/result.h"

namespace gpuready::inline util {

// Converts text to UTF-8 with the C library's iconv, in pieces of any size.
class TextConverter {
public:
  // `encoding` is a name from `iconv --list`.
  static Result<TextConverter> open(const std::string& encoding);

  // What is invalid becomes U+FFFD. A character that is cut off waits for the next piece.
  std::string convert(std::string_view bytes);

private:
  std::shared_ptr<void> m_handle;
  std::string m_unconverted;
  std::size_t m_unit = 1;  // how many bytes to pass over at an error
};

constexpr std::string_view k_utf8_mark = "\xEF\xBB\xBF";

// "UTF-16" or "UTF-32" if a byte-order mark says so, else empty. Nothing is guessed.
std::string marked_encoding(std::string_view start);

// The text of a file in UTF-8, without its byte-order mark. Without a mark, the bytes stay as they are.
std::string decode_text(std::string bytes);

bool is_utf8(std::string_view text);

// Drops terminal escape sequences from another program's output.
std::string without_escapes(std::string_view text);

// Shows control characters and invalid UTF-8 as \xNN, so that outside text cannot drive a terminal.
std::string printable(std::string_view text);

// Terminal columns, where an East Asian character takes two and a combining mark none.
std::size_t display_width(std::string_view text);

}  // namespace gpuready::inline util
