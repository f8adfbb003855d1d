#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "explain/line_filter.h"
#include "explain/match_cache.h"
#include "explain/timeline.h"
#include "formats/log_decoder.h"
#include "util/parallel.h"

namespace gpuready::explain {

// Reads one log in constant memory and linear time, and adds its matches to `evidence`. Worker threads filter
// one window of the log while the caller feeds the next, so do not use `evidence` until finish() returns.
class LogScanner {
public:
  LogScanner(const RuleSet& rule_set, LogEvidence& evidence, std::string name,
             std::optional<TextConverter> converter = std::nullopt);

  // The log's bytes as they are on disk, in pieces of any size.
  Result<void> feed(std::string_view bytes) { return m_decoder.feed(bytes); }
  // For a live program's output: do not detect compression or a byte-order mark. Call it before feed().
  void expect_plain_text() { m_decoder.expect_plain_text(); }
  // `exit` is how the process that wrote the log ended, if the caller knows.
  Result<void> finish(ProcessExit exit = {});
  bool is_damaged() const { return m_decoder.is_damaged(); }
  bool is_all_utf8() const { return m_is_all_utf8; }

private:
  // A part of the log, with a margin on each side that gives its first and last lines their context.
  struct Window {
    std::string text;
    std::uint64_t offset = 0;
    std::size_t scanned = 0;
  };

  void append_text(std::string_view text);
  void finish_scan();
  void start_scan(Window& window, std::size_t limit);
  void match_slice(const Window& window, const LogSlice& slice);

  const RuleSet& m_rule_set;
  LogEvidence& m_evidence;
  formats::LogDecoder m_decoder;
  Window m_filling;
  // The bytes to collect for one scan. It grows, because threads pay off only in a long log.
  std::size_t m_stride = 256U << 10;

  // While a scan runs, only its threads may use these.
  Window m_scanning;
  Timeline m_timeline;
  LineFilter m_filter;
  MatchCache m_match_cache;
  std::vector<LogSlice> m_slices;
  std::size_t m_slices_in_use = 0;
  std::uint64_t m_line_breaks = 0;
  char m_line_break = '\n';
  std::atomic<bool> m_is_all_utf8 = true;

  // Declared last, so that its threads end before the other members are destroyed.
  ThreadPool m_pool{std::clamp(std::thread::hardware_concurrency(), 1U, 4U)};
};

}  // namespace gpuready::explain
