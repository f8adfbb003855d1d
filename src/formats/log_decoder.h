#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/unicode.h"

namespace gpuready::formats {

// Turns a log's bytes, given in pieces of any size, into plain text in constant memory: it unpacks gzip,
// converts it to UTF-8, and drops terminal escape sequences and NUL bytes.
class LogDecoder {
public:
  using Sink = std::function<void(std::string_view)>;

  // Without `converter`, the log is UTF-8 or what its byte-order mark says.
  explicit LogDecoder(Sink sink, std::optional<TextConverter> converter = std::nullopt);
  LogDecoder(const LogDecoder&) = delete;
  ~LogDecoder();

  // Fails for a packed format other than gzip.
  Result<void> feed(std::string_view bytes);
  Result<void> finish();
  // Whether gzip data was cut off or corrupt. What came before that has been passed on.
  bool is_damaged() const { return m_damaged; }

private:
  struct Inflater;
  enum class Escape { none, begun, parameters, title };

  Result<void> choose_packing();
  void unpack(std::string_view bytes);
  void convert(std::string_view bytes, bool last);
  void strip(std::string_view text);
  bool swallows(char c);

  Sink m_sink;
  std::optional<std::string> m_head{std::in_place};
  std::unique_ptr<Inflater> m_inflater;
  bool m_damaged = false;
  std::optional<TextConverter> m_converter;
  std::optional<std::string> m_text_head{std::in_place};  // until there is enough for a byte-order mark
  Escape m_escape = Escape::none;
  std::string m_stripped;
};

}  // namespace gpuready::formats
