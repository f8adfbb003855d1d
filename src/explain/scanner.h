#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "explain/line_memory.h"
#include "explain/line_sieve.h"
#include "explain/timeline.h"
#include "formats/log_decoder.h"
#include "util/parallel.h"

namespace gpuready::explain {

// Reads one log, in constant memory and linear time, and adds what it shows to `evidence`. Nothing else may
// touch that until finish() has returned, since a long log is scanned while more of it is fed.
class LogScanner {
public:
  LogScanner(const Rulebook& book, LogEvidence& evidence, std::string name,
             std::optional<TextConverter> converter = std::nullopt);

  // The log's bytes as they are on disk, in pieces of any size.
  Result<void> feed(std::string_view bytes) { return m_decoder.feed(bytes); }
  Result<void> finish();
  bool is_damaged() const { return m_decoder.is_damaged(); }
  bool is_all_utf8() const { return m_is_all_utf8; }

private:
  // A stretch of the log, with enough on either side to give a line its neighbours.
  struct Window {
    std::string text;
    std::uint64_t offset = 0;
    std::size_t scanned = 0;
  };

  void take_text(std::string_view text);
  void finish_scan();
  void start_scan(Window& window, std::size_t limit);
  void take_slice(const Window& window, const LogSlice& slice);

  LogEvidence& m_evidence;
  formats::LogDecoder m_decoder;
  Window m_filling;
  // How much is gathered for one scan. It grows, since threads pay only in a long log.
  std::size_t m_stride = 256U << 10;

  // These belong to the scan while one is under way.
  Window m_full;
  Timeline m_timeline;
  LineSieve m_sieve;
  LineMemory m_memory;
  std::vector<LogSlice> m_slices;
  std::size_t m_slices_in_use = 0;
  std::uint64_t m_line_breaks = 0;
  char m_line_break = '\n';
  std::atomic<bool> m_is_all_utf8 = true;

  ThreadPool m_pool{
      std::clamp(std::thread::hardware_concurrency(), 1U, 4U)};  // last, so that its threads end first
};

}  // namespace gpuready::explain
