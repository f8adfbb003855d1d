#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/packaging/version.h"
#include "util/result.h"
#include "util/text.h"

namespace gpuready::formats {

// A dependency as PEP 508 writes it.
struct Requirement {
  static Result<Requirement> parse(std::string_view text);

  std::string text;
  std::string name;  // normalised
  Strings extras;    // normalised
  std::vector<Specifier> specifiers;
  std::string url;
  std::string marker;

  bool accepts(std::string_view version) const;
  // The requirement without its marker.
  std::string unconditional() const;
};

// PEP 503.
std::string normalize_name(std::string_view name);

using MarkerValues = std::map<std::string, std::string, std::less<>>;

// The marker variables of CPython on Linux.
MarkerValues marker_values(std::string_view python_version, std::string_view platform);
// The marker variables that do not depend on the Python version.
MarkerValues platform_markers(std::string_view platform);

// Nothing if the marker is malformed or depends on a variable that is not given. An empty marker is true.
std::optional<bool> evaluate_marker(std::string_view marker, const MarkerValues& values);

}  // namespace gpuready::formats
