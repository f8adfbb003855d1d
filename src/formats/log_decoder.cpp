#include "formats/log_decoder.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "util/text.h"
#include "util/unicode.h"

namespace gpuready::formats {
namespace {

// Unlike std::erase, it moves the text between two clumps whole.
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

struct LogDecoder::Inflater {
  Inflater() { inflateInit2(&stream, MAX_WBITS + 16); }
  Inflater(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  bool between_members = false;
  std::string output = std::string(256U << 10, '\0');
};

LogDecoder::LogDecoder(Sink sink, std::optional<TextConverter> converter)
    : m_sink(std::move(sink)), m_converter(std::move(converter)) {}
LogDecoder::~LogDecoder() = default;

Result<void> LogDecoder::feed(std::string_view bytes) {
  constexpr std::size_t k_longest_magic = 8;
  if (!m_head) {
    unpack(bytes);
    return {};
  }
  m_head->append(bytes);
  return m_head->size() < k_longest_magic ? Result<void>() : choose_packing();
}

Result<void> LogDecoder::finish() {
  return (m_head ? choose_packing() : Result<void>()).map([&] {
    convert("", true);
    m_damaged = m_damaged || (m_inflater && !m_inflater->between_members);
  });
}

Result<void> LogDecoder::choose_packing() {
  constexpr std::array<std::array<std::string_view, 3>, 4> k_other_packings{
      {{"\xFD\x37zXZ", "xz", "xzcat"},
       {"\x28\xB5\x2F\xFD", "zstd", "zstdcat"},
       {"BZh?1AY", "bzip2", "bzcat"},
       {"PK\x03\x04", "zip", "unzip -p"}}};
  const std::string head = std::move(*m_head);
  m_head.reset();
  for (const auto& packing : k_other_packings) {
    if (matches_pattern(packing[0], head.substr(0, packing[0].size()))) {
      return fail("it is packed with {}; use `{} FILE | gpuready explain`", packing[1], packing[2]);
    }
  }
  m_inflater = head.starts_with("\x1F\x8B") ? std::make_unique<Inflater>() : nullptr;
  unpack(head);
  return {};
}

void LogDecoder::unpack(std::string_view bytes) {
  if (!m_inflater) {
    convert(bytes, false);
    return;
  }
  z_stream& stream = m_inflater->stream;
  std::string& output = m_inflater->output;
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  for (bool full = false; !m_damaged && (stream.avail_in > 0 || full);) {
    stream.next_out = reinterpret_cast<Bytef*>(output.data());
    stream.avail_out = output.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    convert({output.data(), output.size() - stream.avail_out}, false);
    m_damaged = status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR;
    m_inflater->between_members = status == Z_STREAM_END;
    full = stream.avail_out == 0 && status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
      inflateReset(&stream);
    }
  }
}

void LogDecoder::convert(std::string_view bytes, bool last) {
  constexpr std::size_t k_longest_mark = 4;
  std::string head;
  if (m_text_head) {
    if (m_text_head->append(bytes).size() < k_longest_mark && !last) {
      return;
    }
    head = *std::exchange(m_text_head, std::nullopt);
    bytes = head;
    // A folder may hold logs of several programs, so the mark comes before the encoding that was named.
    if (bytes.starts_with(k_utf8_mark)) {
      bytes.remove_prefix(k_utf8_mark.size());
      m_converter.reset();
    } else if (const std::string encoding = marked_encoding(bytes); !encoding.empty()) {
      TextConverter::open(encoding).map([&](const TextConverter& converter) { m_converter = converter; });
    }
  }
  if (m_converter) {
    strip(m_converter->convert(bytes));
  } else {
    strip(bytes);
  }
}

// One step through an escape sequence. None goes past the end of its line.
bool LogDecoder::swallows(char c) {
  const Escape state = std::exchange(m_escape, Escape::none);
  if (c == '\x1B') {
    m_escape = Escape::begun;
  } else if (c == '\n' || c == '\r') {
    return false;
  } else if (state == Escape::begun) {
    m_escape = c == '['              ? Escape::parameters
               : c == ']'            ? Escape::title
               : c >= ' ' && c < '0' ? state
                                     : m_escape;
  } else if (state == Escape::parameters ? c >= ' ' && c < '@' : state == Escape::title && c != '\a') {
    m_escape = state;
  }
  return c == '\x1B' || state != Escape::none;
}

void LogDecoder::strip(std::string_view text) {
  std::size_t next_escape = text.find('\x1B');
  const bool has_nul = text.find('\0') != std::string_view::npos;
  if (m_escape == Escape::none && next_escape == std::string_view::npos && !has_nul) {
    m_sink(text);
    return;
  }
  m_stripped.clear();
  for (std::size_t at = 0; at < text.size();) {
    while (at < text.size() && (m_escape != Escape::none || text[at] == '\x1B') && swallows(text[at])) {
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
