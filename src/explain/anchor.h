#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "explain/pattern.h"

namespace gpuready::explain {

// The literal text by which a pattern is searched for. AnchorSearch compares only its last letters, so it
// reports "code 1" in every "decoder". This class rejects such hits on the raw log, which is far cheaper than
// a full match. Its answers do not depend on the log's digits, and are true when in doubt.
class Anchor {
public:
  // The two bytes that follow a hit. Comparing them rejects most false hits.
  class Tail {
  public:
    Tail(std::string_view log, std::size_t position);
    explicit Tail(std::string_view wanted);
    bool may_equal(Tail other) const { return ((m_bytes ^ other.m_bytes) & m_mask & other.m_mask) == 0; }

  private:
    std::uint16_t m_bytes = 0;
    std::uint16_t m_mask = 0;
  };

  explicit Anchor(const Pattern& pattern);

  const std::string& text() const { return m_text; }
  Tail tail() const { return Tail(m_is_ascii ? std::string_view(m_text).substr(m_last_compared + 1) : ""); }
  bool may_end_at(std::string_view log, std::size_t position) const;
  // Whether another word of the pattern is in the line [begin, end), or in a line that was wrapped with it.
  bool has_second_keyword(std::string_view log, std::size_t begin, std::size_t end) const;

  // Anchors with equal keys match at the same positions.
  auto key() const { return std::tie(m_text, m_case_sensitive, m_may_be_wrapped); }
  // If the keys are equal, extends this anchor to the other's pattern and returns true.
  bool merge(const Anchor& other);

private:
  bool matches_from(std::string_view log, std::size_t position, int direction) const;

  std::string m_text;
  std::size_t m_last_compared = 0;  // the index of the last byte that AnchorSearch compares
  bool m_case_sensitive = false;
  bool m_is_ascii = true;
  bool m_may_be_wrapped = false;
  // One for each pattern. Empty if any of the patterns has no second keyword.
  Strings m_second_keywords;
};

}  // namespace gpuready::explain
