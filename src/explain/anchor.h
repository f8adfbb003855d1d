#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "explain/pattern.h"

namespace gpuready::explain {

// The text by which a pattern is looked for. AnchorSearch sees only its last letters, so it reports "code 1"
// in every "decoder". This sorts such hits out on the raw log, for far less than a full match costs. Its
// answers do not depend on the log's digits, and are true when in doubt.
class Anchor {
public:
  // The two bytes after the last that the search saw. They rule out most hits at a glance.
  class Tail {
  public:
    Tail(std::string_view log, std::size_t position);
    explicit Tail(std::string_view wanted);
    bool fits(Tail other) const { return ((m_bytes ^ other.m_bytes) & m_known & other.m_known) == 0; }

  private:
    std::uint16_t m_bytes = 0;
    std::uint16_t m_known = 0;
  };

  explicit Anchor(const Pattern& pattern);

  const std::string& text() const { return m_text; }
  Tail tail() const { return Tail(m_is_ascii ? std::string_view(m_text).substr(m_last_seen + 1) : ""); }
  bool may_end_at(std::string_view log, std::size_t position) const;
  // Whether another word of the pattern is in the line [begin, end), or in what may have been wrapped with
  // it.
  bool has_company(std::string_view log, std::size_t begin, std::size_t end) const;
  bool needs_company() const { return !m_companions.empty(); }

  // Anchors with the same key end at the same places.
  auto key() const { return std::tie(m_text, m_minds_case, m_may_be_wrapped); }
  // Makes it serve the other's pattern too, if both are looked for in the same way.
  bool absorb(const Anchor& other);

private:
  bool agrees(std::string_view log, std::size_t position, int direction) const;

  std::string m_text;
  std::size_t m_last_seen = 0;
  bool m_minds_case = false;
  bool m_is_ascii = true;
  bool m_may_be_wrapped = false;
  Strings m_companions;  // one for each pattern; none at all if one of them has no other word
};

}  // namespace gpuready::explain
