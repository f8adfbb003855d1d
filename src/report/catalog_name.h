#pragma once

#include <string>
#include <string_view>

namespace gpuready::report {

// A name that data/causes/ declares. The build makes a constant of each, in catalog/cause_ids.h.
template <typename Kind>
struct BuiltInName {
  std::string_view spelling;

  std::string text() const { return std::string(spelling); }
};

// A name in the catalogue. A string literal is not one, so a misspelt name does not compile. It is not an
// enumeration, because users add causes in GPUREADY_DATA.
template <typename Kind>
class CatalogName {
public:
  CatalogName() = default;
  CatalogName(BuiltInName<Kind> name) : m_text(name.spelling) {}
  // For a name from a file or a flag. The caller checks it against the catalogue.
  static CatalogName from_text(std::string_view text) { return BuiltInName<Kind>{text}; }

  const std::string& text() const { return m_text; }
  bool empty() const { return m_text.empty(); }
  friend bool operator==(const CatalogName&, const CatalogName&) = default;
  friend bool operator<(const CatalogName& a, const CatalogName& b) { return a.m_text < b.m_text; }

private:
  std::string m_text;
};

// Such as cause::driver_not_loaded.
using CauseId = CatalogName<struct CauseKind>;
// A condition or {placeholder} of a cause's fixes, such as fix::secure_boot.
using FixKey = CatalogName<struct FixKind>;

}  // namespace gpuready::report
