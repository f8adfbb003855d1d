#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/unicode.h"

struct z_stream_s;

namespace gpuready::formats {

// Turns a log's bytes, given in pieces of any size, into plain text in constant memory: it decompresses gzip,
// converts to UTF-8, and drops terminal escape sequences and NUL bytes.
class LogDecoder {
public:
  using Sink = std::function<void(std::string_view)>;

  // Without `converter`, the log is UTF-8 or what its byte-order mark says.
  explicit LogDecoder(Sink sink, std::optional<TextConverter> converter = std::nullopt)
      : m_sink(std::move(sink)), m_converter(std::move(converter)) {}

  // Both fail for a compressed format other than gzip.
  Result<void> feed(std::string_view bytes);
  Result<void> finish();
  // Turns off the detection of gzip and of a byte-order mark. Call it before feed().
  void expect_plain_text() {
    m_file_start.reset();
    m_text_start.reset();
  }
  // After finish(): whether gzip data was truncated or corrupt. The text before the damage reached the sink.
  bool is_damaged() const { return m_gzip != nullptr && !m_gzip_complete; }

private:
  enum class Escape { none, after_esc, control_sequence, window_title };

  Result<void> detect_compression();
  void decompress(std::string_view bytes);
  void detect_encoding();
  void convert(std::string_view bytes);
  void strip_escapes(std::string_view text);
  bool consume_escape_byte(char c);

  Sink m_sink;
  std::optional<TextConverter> m_converter;
  // The first bytes of the file and of its text, held back until there are enough to detect the format.
  std::optional<std::string> m_file_start{std::in_place};
  std::optional<std::string> m_text_start{std::in_place};
  std::shared_ptr<z_stream_s> m_gzip;
  bool m_gzip_complete = false;
  Escape m_escape = Escape::none;
  std::string m_decompressed;
  std::string m_stripped;
};

}  // namespace gpuready::formats
