#include "formats/packaging/version.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

#include "util/message.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

// The number after `prefix`. Consumes nothing unless both are there.
std::optional<std::int64_t> consume_number(std::string_view& text, std::string_view prefix = "") {
  const std::string_view digits = text.starts_with(prefix) ? leading_digits(text.substr(prefix.size())) : "";
  const auto number = parse_integer(digits);
  if (number) {
    text.remove_prefix(prefix.size() + digits.size());
  }
  return number;
}

std::string_view without_separator(std::string_view text) {
  return text.substr(text.starts_with('.') || text.starts_with('-') || text.starts_with('_') ? 1 : 0);
}

// The number of a suffix such as ".post1", "-rc.2" or "dev".
std::optional<std::int64_t> consume_suffix(std::string_view& text,
                                           std::initializer_list<std::string_view> labels) {
  std::string_view rest = without_separator(text);
  if (!any(labels, [&](std::string_view label) { return consume_prefix(rest, label); })) {
    return std::nullopt;
  }
  text = without_separator(rest);
  return consume_number(text).value_or(0);
}

// The sort key of a local version. Numbers sort after words. They are compared by length and then as text,
// because a commit hash of digits alone would overflow an integer.
auto local_key(const std::string& local) {
  std::vector<std::tuple<bool, std::size_t, std::string_view>> key;
  if (local.empty()) {
    return key;
  }
  for (const std::string_view part : split(local, '.')) {
    if (all(part, is_digit)) {
      const std::string_view digits = part.substr(std::min(part.find_first_not_of('0'), part.size()));
      key.emplace_back(true, digits.size(), digits);
    } else {
      key.emplace_back(false, 0, part);
    }
  }
  return key;
}

// The sort key within one release: 1.0.dev1 < 1.0a1 < 1.0 < 1.0.post1.
auto stage_key(const Version& version) {
  constexpr std::int64_t k_last = std::numeric_limits<std::int64_t>::max();
  const auto [stage, number] = version.pre.value_or(std::pair(version.dev && !version.post ? -1 : 3, 0));
  return std::array<std::int64_t, 4>{stage, number, version.post.value_or(-1), version.dev.value_or(k_last)};
}

bool starts_with_release(const Version& version, const Version& prefix, std::size_t parts) {
  for (std::size_t i = 0; i < parts; ++i) {
    if (version.part(i) != prefix.part(i)) {
      return false;
    }
  }
  return version.epoch == prefix.epoch;
}

bool same_release(const Version& a, const Version& b) {
  return starts_with_release(a, b, std::max(a.release.size(), b.release.size()));
}

std::string_view without_wildcard(std::string_view text) {
  return text.ends_with(".*") ? text.substr(0, text.size() - 2) : text;
}

}  // namespace

std::optional<Version> Version::parse(std::string_view text) {
  const std::string lowered = lower(trim(text));
  std::string_view rest = lowered;
  consume_prefix(rest, "v");
  Version version;
  auto number = consume_number(rest);
  if (number && consume_prefix(rest, "!")) {
    version.epoch = *number;
    number = consume_number(rest);
  }
  for (; number; number = consume_number(rest, ".")) {
    version.release.push_back(*number);
  }
  if (rest.empty() && !version.release.empty()) {
    return version;
  }
  if (const auto alpha = consume_suffix(rest, {"alpha", "a"})) {
    version.pre = {0, *alpha};
  } else if (const auto beta = consume_suffix(rest, {"beta", "b"})) {
    version.pre = {1, *beta};
  } else if (const auto candidate = consume_suffix(rest, {"preview", "pre", "rc", "c"})) {
    version.pre = {2, *candidate};
  }
  version.post = consume_number(rest, "-");
  if (!version.post) {
    version.post = consume_suffix(rest, {"post", "rev", "r"});
  }
  version.dev = consume_suffix(rest, {"dev"});
  bool valid = rest.empty();
  if (consume_prefix(rest, "+")) {
    version.local = replace_all(replace_all(rest, "-", "."), "_", ".");
    valid = all(split(version.local, '.'),
                [](std::string_view part) { return !part.empty() && all(part, is_alphanumeric); });
  }
  return valid && !version.release.empty() ? std::optional(version) : std::nullopt;
}

std::strong_ordering Version::operator<=>(const Version& other) const {
  if (epoch != other.epoch) {
    return epoch <=> other.epoch;
  }
  for (std::size_t i = 0; i < std::max(release.size(), other.release.size()); ++i) {
    if (part(i) != other.part(i)) {
      return part(i) <=> other.part(i);
    }
  }
  const auto stage = stage_key(*this) <=> stage_key(other);
  return std::is_eq(stage) ? local_key(local) <=> local_key(other.local) : stage;
}

std::optional<Specifier> Specifier::parse(std::string_view text) {
  text = trim(text);
  for (const std::string_view comparison : {"===", "==", "~=", "!=", "<=", ">=", "<", ">"}) {
    if (text.starts_with(comparison)) {
      const std::string_view version = trim(text.substr(comparison.size()));
      const bool valid = comparison == "===" || Version::parse(without_wildcard(version));
      return valid ? std::optional(Specifier{std::string(comparison), std::string(version)}) : std::nullopt;
    }
  }
  return std::nullopt;
}

bool Specifier::accepts(std::string_view candidate) const {
  const auto full = Version::parse(candidate);
  const auto bound = Version::parse(without_wildcard(version));
  if (comparison == "===" || !full || !bound) {
    return comparison == "===" && lower(candidate) == lower(version);
  }
  const Version plain = full->without_local();
  if (comparison == "==" || comparison == "!=") {
    const Version& compared = bound->local.empty() ? plain : *full;
    const bool equal = version.ends_with(".*") ? starts_with_release(plain, *bound, bound->release.size())
                                               : compared == *bound;
    return equal == (comparison == "==");
  }
  if (comparison == "~=") {
    return plain >= *bound && starts_with_release(plain, *bound, bound->release.size() - 1);
  }
  if (comparison == "<") {
    const bool is_prerelease_of_bound = !bound->pre && !bound->dev && (plain.pre || plain.dev) &&
                                        same_release(plain, *bound) &&
                                        (!bound->post || (!plain.pre && plain.post == bound->post));
    return plain < *bound && !is_prerelease_of_bound;
  }
  if (comparison == ">") {
    const bool is_postrelease_of_bound =
        !bound->post && !bound->dev && plain.post && plain.pre == bound->pre && same_release(plain, *bound);
    return plain > *bound && !is_postrelease_of_bound;
  }
  return comparison == "<=" ? plain <= *bound : plain >= *bound;
}

bool is_older(std::string_view version, std::string_view than) {
  const auto a = Version::parse(version);
  const auto b = Version::parse(than);
  return a && b && *a < *b;
}

int major_of(std::string_view version) {
  const auto parsed = Version::parse(version);
  return parsed ? static_cast<int>(std::min<std::int64_t>(parsed->part(0), std::numeric_limits<int>::max()))
                : 0;
}

std::string major_minor(std::string_view version) {
  const auto parsed = Version::parse(version);
  return parsed ? fmt::format("{}.{}", parsed->part(0), parsed->part(1)) : std::string(version);
}

}  // namespace gpuready::formats
