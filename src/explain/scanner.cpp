#include "explain/scanner.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_margin = 24U << 10;
constexpr std::size_t k_longest_stride = 1U << 20;
// What one thread sifts at a time.
constexpr std::size_t k_slice = 64U << 10;

// The end of the line at `position`, unless that line is so long that it is taken in pieces anyway.
std::size_t boundary_after(std::string_view text, std::size_t position) {
  const std::size_t end = line_end(text, line_end(text, position));
  return end < text.size() && !is_line_break(text[end]) ? position : end;
}

// A slice of a very long line may begin or end inside a character, which then goes with the earlier slice.
std::string_view whole_characters(std::string_view text, std::size_t from, std::size_t to) {
  const auto next_start = [&](std::size_t at) {
    const std::size_t limit = std::min(at + 3, text.size());
    while (at > 0 && at < limit && (text[at] & 0xC0) == 0x80) {
      ++at;
    }
    return at;
  };
  return text.substr(0, next_start(to)).substr(std::min(next_start(from), next_start(to)));
}

}  // namespace

LogScanner::LogScanner(const Rulebook& book, LogEvidence& evidence, std::string name,
                       std::optional<TextConverter> converter)
    : m_evidence(evidence),
      m_decoder([this](std::string_view text) { take_text(text); }, std::move(converter)),
      m_timeline(book, evidence),
      m_sieve(book),
      m_memory(book, m_timeline) {
  evidence.files.push_back({std::move(name)});
}

Result<void> LogScanner::finish() {
  const Result<void> decoded = m_decoder.finish();
  finish_scan();
  return decoded.map([&] {
    const std::string& text = m_filling.text;
    start_scan(m_filling, boundary_after(text, text.size() - std::min(text.size(), k_margin)));
    finish_scan();
    // The end decides most, so nothing is taken for granted there.
    m_sieve.forget();
    m_memory.read_afresh();
    start_scan(m_filling, text.size());
    finish_scan();
    m_evidence.files.back().lines = m_line_breaks + (text.empty() || text.back() == m_line_break ? 0 : 1);
    m_timeline.finish();
  });
}

void LogScanner::take_text(std::string_view text) {
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, m_stride);
    text.remove_prefix(piece.size());
    m_filling.text.append(piece);
    if (m_filling.text.size() - m_filling.scanned < m_stride + k_margin) {
      continue;
    }
    finish_scan();
    std::swap(m_filling, m_full);
    const std::size_t limit = boundary_after(m_full.text, m_full.text.size() - k_margin);
    m_filling.text.assign(m_full.text, limit - k_margin);
    m_filling.offset = m_full.offset + limit - k_margin;
    m_filling.scanned = k_margin;
    start_scan(m_full, limit);
    m_stride = std::min(2 * m_stride, k_longest_stride);
  }
}

void LogScanner::finish_scan() {
  m_pool.finish();
  // A short log is searched in full.
  for (std::size_t index = 0; m_full.offset > 0 && index < m_slices_in_use; ++index) {
    m_sieve.learn(m_slices[index]);
  }
  m_slices_in_use = 0;
}

void LogScanner::start_scan(Window& window, std::size_t limit) {
  if (window.offset + window.scanned == 0) {
    m_line_break = contains(window.text, "\n") || !contains(window.text, "\r") ? '\n' : '\r';
  }
  std::size_t count = 0;
  for (; window.scanned < limit; ++count) {
    LogSlice& slice = count < m_slices.size() ? m_slices[count] : m_slices.emplace_back();
    slice.from = window.scanned;
    slice.to = slice.from + k_slice < limit
                   ? std::min(boundary_after(window.text, slice.from + k_slice), limit)
                   : limit;
    window.scanned = slice.to;
  }
  m_slices_in_use = count;
  m_pool.start(
      count,
      [this, &window](std::size_t index) {
        LogSlice& slice = m_slices[index];
        m_sieve.sift(window.text, m_line_break, slice);
        if (m_is_all_utf8 && !is_utf8(whole_characters(window.text, slice.from, slice.to))) {
          m_is_all_utf8 = false;
        }
      },
      [this, &window](std::size_t index) { take_slice(window, m_slices[index]); });
}

void LogScanner::take_slice(const Window& window, const LogSlice& slice) {
  for (const std::uint32_t index : slice.candidates) {
    const SiftedLine& line = slice.lines[index];
    const std::uint64_t next_shape = index + 1 < slice.lines.size() ? slice.lines[index + 1].shape : 0;
    const LineMemory::Reading& reading =
        m_memory.read(window.text, line, next_shape, m_sieve.triggers_of(line, slice));
    const std::string_view raw = std::string_view(window.text).substr(line.begin, line.end - line.begin);
    const Whereabouts where{
        raw,
        reading.label_end ? std::optional(raw.substr(0, *reading.label_end).substr(reading.label_begin))
                          : std::nullopt,
        m_line_breaks + line.breaks_before + 1, window.offset + line.begin, reading.uses <= 1};
    for (const Sighting& sighting : reading.sightings) {
      m_timeline.add(sighting, where);
    }
  }
  m_line_breaks += slice.line_breaks;
}

}  // namespace gpuready::explain
