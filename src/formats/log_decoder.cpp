#include "formats/log_decoder.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "util/text.h"
#include "util/unicode.h"

namespace gpuready::formats {
namespace {

// Faster than std::erase, because it moves the text between two runs of NULs at once.
void erase_nul_bytes(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t at = 0; (at = text.find_first_not_of('\0', at)) != std::string::npos;) {
    const std::size_t length = std::min(text.find('\0', at), text.size()) - at;
    std::char_traits<char>::move(&text[kept], &text[at], length);
    kept += length;
    at += length;
  }
  text.resize(kept);
}

}  // namespace

Result<void> LogDecoder::feed(std::string_view bytes) {
  constexpr std::size_t k_longest_magic = 8;
  if (!m_file_start) {
    decompress(bytes);
  } else if (m_file_start->append(bytes).size() >= k_longest_magic) {
    return detect_compression();
  }
  return {};
}

Result<void> LogDecoder::finish() {
  if (m_file_start) {
    TRY(detect_compression());
  }
  if (m_text_start) {
    detect_encoding();
  }
  return {};
}

Result<void> LogDecoder::detect_compression() {
  // untranslated: magic number, format, and the command that decompresses it
  constexpr std::array<std::array<std::string_view, 3>, 4> k_unsupported{
      {{"\xFD\x37zXZ*", "xz", "xzcat"},
       {"\x28\xB5\x2F\xFD*", "zstd", "zstdcat"},
       {"BZh?1AY*", "bzip2", "bzcat"},
       {"PK\x03\x04*", "zip", "unzip -p"}}};
  const std::string start = *std::exchange(m_file_start, std::nullopt);
  for (const auto& [magic, format, command] : k_unsupported) {
    if (matches_pattern(magic, start.substr(0, magic.size()))) {
      return fail("it is packed with {format}; use `{command} FILE | gpuready explain`", format, command);
    }
  }
  if (start.starts_with("\x1F\x8B")) {
    m_gzip.reset(new z_stream{}, [](z_stream* stream) {
      inflateEnd(stream);
      delete stream;
    });
    inflateInit2(m_gzip.get(), MAX_WBITS + 16);
    m_decompressed.resize(256U << 10);
  }
  decompress(start);
  return {};
}

// zlib's gzread needs a file descriptor, and `run` has only pieces of output in memory.
void LogDecoder::decompress(std::string_view bytes) {
  if (!m_gzip) {
    convert(bytes);
    return;
  }
  m_gzip->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  m_gzip->avail_in = bytes.size();
  // inflate() gives Z_BUF_ERROR when it needs more input, and Z_DATA_ERROR for everything after corrupt data.
  for (int status = Z_OK; status == Z_OK || status == Z_STREAM_END;) {
    m_gzip->next_out = reinterpret_cast<Bytef*>(m_decompressed.data());
    m_gzip->avail_out = m_decompressed.size();
    status = inflate(m_gzip.get(), Z_NO_FLUSH);
    convert({m_decompressed.data(), m_decompressed.size() - m_gzip->avail_out});
    if (status != Z_BUF_ERROR) {
      m_gzip_complete = status == Z_STREAM_END;
    }
    if (status == Z_STREAM_END) {
      inflateReset(m_gzip.get());  // Another gzip member may follow.
    }
  }
}

// A folder may hold logs of several programs, so a byte-order mark overrides --encoding.
void LogDecoder::detect_encoding() {
  std::string start = *std::exchange(m_text_start, std::nullopt);
  if (start.starts_with(k_utf8_mark)) {
    start.erase(0, k_utf8_mark.size());
    m_converter.reset();
  } else if (const std::string encoding = marked_encoding(start); !encoding.empty()) {
    TextConverter::open(encoding).map([&](const TextConverter& converter) { m_converter = converter; });
  }
  convert(start);
}

void LogDecoder::convert(std::string_view bytes) {
  constexpr std::size_t k_longest_mark = 4;
  if (!m_text_start) {
    strip_escapes(m_converter ? std::string_view(m_converter->convert(bytes)) : bytes);
  } else if (m_text_start->append(bytes).size() >= k_longest_mark) {
    detect_encoding();
  }
}

// Returns whether `c` belongs to an escape sequence. A line break always ends a sequence, and is kept.
bool LogDecoder::consume_escape_byte(char c) {
  const Escape state = std::exchange(m_escape, Escape::none);
  if (c == '\x1B') {
    m_escape = Escape::after_esc;
  } else if (c == '\n' || c == '\r') {
    return false;
  } else if (state == Escape::after_esc && (c == '[' || c == ']')) {
    m_escape = c == '[' ? Escape::control_sequence : Escape::window_title;
  } else if ((state == Escape::after_esc && c >= ' ' && c < '0') ||
             (state == Escape::control_sequence && c >= ' ' && c < '@') ||
             (state == Escape::window_title && c != '\a')) {
    m_escape = state;
  }
  return c == '\x1B' || state != Escape::none;
}

void LogDecoder::strip_escapes(std::string_view text) {
  std::size_t next_escape = text.find('\x1B');
  const bool has_nul = text.find('\0') != std::string_view::npos;
  if (m_escape == Escape::none && next_escape == std::string_view::npos && !has_nul) {
    m_sink(text);
    return;
  }
  m_stripped.clear();
  for (std::size_t at = 0; at < text.size();) {
    while (at < text.size() && (m_escape != Escape::none || text[at] == '\x1B') &&
           consume_escape_byte(text[at])) {
      ++at;
    }
    next_escape = std::min(text.find('\x1B', at), text.size());
    m_stripped.append(text.substr(at, next_escape - at));
    at = next_escape;
  }
  if (has_nul) {
    erase_nul_bytes(m_stripped);
  }
  m_sink(m_stripped);
}

}  // namespace gpuready::formats
