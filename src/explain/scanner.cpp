#include "explain/scanner.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_margin = 24U << 10;
constexpr std::size_t k_longest_stride = 1U << 20;
// The bytes that one thread filters at a time.
constexpr std::size_t k_slice_size = 64U << 10;

// The end of the line at `position`, or `position` if that line is long enough to be split anyway.
std::size_t boundary_after(std::string_view text, std::size_t position) {
  const std::size_t end = line_end(text, line_end(text, position));
  return end < text.size() && !is_line_break(text[end]) ? position : end;
}

// A slice of a very long line may begin or end inside a character, which then goes with the earlier slice.
std::string_view whole_characters(std::string_view text, std::size_t from, std::size_t to) {
  const std::size_t end = next_character_start(text, to);
  return text.substr(0, end).substr(std::min(next_character_start(text, from), end));
}

}  // namespace

LogScanner::LogScanner(const RuleSet& rule_set, LogEvidence& evidence, std::string name,
                       std::optional<TextConverter> converter)
    : m_rule_set(rule_set),
      m_evidence(evidence),
      m_decoder([this](std::string_view text) { append_text(text); }, std::move(converter)),
      m_timeline(rule_set, evidence),
      m_filter(rule_set),
      m_match_cache(rule_set, m_timeline) {
  evidence.files.push_back({std::move(name)});
}

Result<void> LogScanner::finish(ProcessExit exit) {
  const Result<void> decoded = m_decoder.finish();
  finish_scan();
  TRY(decoded);
  const std::string& text = m_filling.text;
  start_scan(m_filling, boundary_after(text, text.size() - std::min(text.size(), k_margin)));
  finish_scan();
  // The end of a log decides most verdicts, so it is matched without the caches.
  m_filter.clear_cache();
  m_match_cache.suspend();
  start_scan(m_filling, text.size());
  finish_scan();
  m_evidence.files.back().lines = m_line_breaks + (text.empty() || text.back() == m_line_break ? 0 : 1);
  const LogLocation after_end{.line = m_evidence.files.back().lines + 1,
                              .offset = m_filling.offset + text.size()};
  for (const RuleMatch& match : match_exit(exit, text, m_rule_set)) {
    m_timeline.add(match, after_end);
  }
  m_timeline.finish();
  return {};
}

void LogScanner::append_text(std::string_view text) {
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, m_stride);
    text.remove_prefix(piece.size());
    m_filling.text.append(piece);
    if (m_filling.text.size() - m_filling.scanned < m_stride + k_margin) {
      continue;
    }
    finish_scan();
    std::swap(m_filling, m_scanning);
    const std::size_t limit = boundary_after(m_scanning.text, m_scanning.text.size() - k_margin);
    m_filling.text.assign(m_scanning.text, limit - k_margin);
    m_filling.offset = m_scanning.offset + limit - k_margin;
    m_filling.scanned = k_margin;
    start_scan(m_scanning, limit);
    m_stride = std::min(2 * m_stride, k_longest_stride);
  }
}

void LogScanner::finish_scan() {
  m_pool.finish();
  // The first window is not cached, so that a short log is searched in full.
  for (std::size_t index = 0; m_scanning.offset > 0 && index < m_slices_in_use; ++index) {
    m_filter.add_to_cache(m_slices[index]);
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
    slice.to = slice.from + k_slice_size < limit
                   ? std::min(boundary_after(window.text, slice.from + k_slice_size), limit)
                   : limit;
    window.scanned = slice.to;
  }
  m_slices_in_use = count;
  m_pool.start(
      count,
      [this, &window](std::size_t index) {
        LogSlice& slice = m_slices[index];
        m_filter.filter(window.text, m_line_break, slice);
        if (m_is_all_utf8 && !is_utf8(whole_characters(window.text, slice.from, slice.to))) {
          m_is_all_utf8 = false;
        }
      },
      [this, &window](std::size_t index) { match_slice(window, m_slices[index]); });
}

void LogScanner::match_slice(const Window& window, const LogSlice& slice) {
  for (const std::uint32_t index : slice.candidates) {
    const FilteredLine& line = slice.lines[index];
    const std::uint64_t next_hash = index + 1 < slice.lines.size() ? slice.lines[index + 1].hash : 0;
    const MatchCache::Entry& matched =
        m_match_cache.match(window.text, line, next_hash, m_filter.triggers_of(line, slice));
    const std::string_view raw = std::string_view(window.text).substr(line.begin, line.end - line.begin);
    const LogLocation location{
        raw,
        matched.label_end ? std::optional(raw.substr(0, *matched.label_end).substr(matched.label_begin))
                          : std::nullopt,
        m_line_breaks + line.breaks_before + 1, window.offset + line.begin, matched.uses <= 1};
    for (const RuleMatch& match : matched.matches) {
      m_timeline.add(match, location);
    }
  }
  m_line_breaks += slice.line_breaks;
}

}  // namespace gpuready::explain
