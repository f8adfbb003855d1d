#include "util/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>

#include "util/message.h"
#include "util/text.h"

namespace gpuready::inline util {
namespace {

struct Character {
  std::int32_t code;
  std::size_t length;
};

std::optional<Character> leading_character(std::string_view text) {
  std::int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? std::optional(Character{code, static_cast<std::size_t>(length)}) : std::nullopt;
}

bool is_control(std::int32_t code) {
  const bool reorders_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders_text;
}

}  // namespace

Result<TextConverter> TextConverter::open(const std::string& encoding) {
  iconv_t handle = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(handle) == -1) {
    return fail("this system cannot convert from {}; `iconv --list` shows the encodings that it knows",
                encoding);
  }
  TextConverter converter;
  converter.m_handle = {handle, iconv_close};
  if (matches_pattern("utf*16*", lower(encoding))) {
    converter.m_unit = 2;
  } else if (matches_pattern("utf*32*", lower(encoding))) {
    converter.m_unit = 4;
  }
  return converter;
}

std::string TextConverter::convert(std::string_view bytes) {
  char* input = m_unconverted.append(bytes).data();
  std::size_t unread = m_unconverted.size();
  std::string text;
  for (int error = E2BIG; unread > 0 && error != EINVAL;) {
    std::array<char, 4096> buffer;
    char* output = buffer.data();
    std::size_t room = buffer.size();
    error =
        iconv(m_handle.get(), &input, &unread, &output, &room) == static_cast<std::size_t>(-1) ? errno : 0;
    text.append(buffer.data(), output);
    if (error == EILSEQ) {
      text += "\uFFFD";
      const std::size_t skipped = std::min(unread, m_unit);
      input += skipped;
      unread -= skipped;
    }
  }
  m_unconverted.erase(0, m_unconverted.size() - unread);
  return text;
}

std::string marked_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) {
    return "UTF-32";
  }
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ? "UTF-16" : "";
}

std::string decode_text(std::string bytes) {
  if (const std::string encoding = marked_encoding(bytes); !encoding.empty()) {
    return TextConverter::open(encoding)
        .map([&](TextConverter each) { return each.convert(bytes); })
        .value_or(bytes);
  }
  bytes.erase(0, bytes.starts_with(k_utf8_mark) ? k_utf8_mark.size() : 0);
  return bytes;
}

std::string without_escapes(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\x1B[")) {
      for (at += 2; at < text.size() && text[at] < '@';) {
        ++at;
      }
    } else {
      result += text[at];
    }
  }
  return result;
}

bool is_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    // Whole logs pass through here, and they are nearly all ASCII.
    if (std::array<std::uint64_t, 4> block{}; text.size() - at >= sizeof block) {
      std::memcpy(block.data(), text.data() + at, sizeof block);
      if (((block[0] | block[1] | block[2] | block[3]) & 0x8080808080808080) == 0) {
        at += sizeof block;
        continue;
      }
    }
    const auto character = leading_character(text.substr(at));
    if (!character) {
      return false;
    }
    at += character->length;
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto character = leading_character(text);
    const bool shown = character && !is_control(character->code);
    if (shown) {
      result.append(text.substr(0, character->length));
    } else {
      result +=
          text.front() == '\t' ? " " : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(shown ? character->length : 1);
  }
  return result;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const Character character = leading_character(text).value_or(Character{'?', 1});
    width += utf8proc_charwidth(character.code);
    text.remove_prefix(character.length);
  }
  return width;
}

}  // namespace gpuready::inline util
