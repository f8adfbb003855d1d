#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpuready::formats {

// A version as PEP 440 defines it. Driver, CUDA and glibc versions are a subset.
struct Version {
  static std::optional<Version> parse(std::string_view text);

  std::int64_t epoch = 0;
  std::vector<std::int64_t> release;
  std::optional<std::pair<int, std::int64_t>> pre;  // 0 alpha, 1 beta, 2 release candidate
  std::optional<std::int64_t> post;
  std::optional<std::int64_t> dev;
  std::string local;

  std::int64_t part(std::size_t index) const { return index < release.size() ? release[index] : 0; }
  Version without_local() const { return {epoch, release, pre, post, dev}; }
  std::strong_ordering operator<=>(const Version& other) const;
  bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }
};

// One comparison, such as ">=2.6" or "==2.7.*".
struct Specifier {
  static std::optional<Specifier> parse(std::string_view text);

  std::string comparison;
  std::string version;

  // Pre-releases are accepted, as they are for a package that is already installed.
  bool accepts(std::string_view candidate) const;
};

// False when either text is not a version.
bool is_older(std::string_view version, std::string_view than);
// 12 for "12.8"; 0 when the text is not a version.
int major_of(std::string_view version);
// "12.8" for "12.8.90".
std::string major_minor(std::string_view version);

}  // namespace gpuready::formats
