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

class VersionReader {
public:
  explicit VersionReader(std::string_view text) : m_rest(text) {}

  std::string_view rest() const { return m_rest; }

  bool take(std::string_view prefix) {
    const bool found = m_rest.starts_with(prefix);
    m_rest.remove_prefix(found ? prefix.size() : 0);
    return found;
  }

  // A number after `prefix`. Takes nothing unless both are there.
  std::optional<std::int64_t> number(std::string_view prefix = "") {
    if (!m_rest.starts_with(prefix)) {
      return std::nullopt;
    }
    const std::size_t end = std::min(m_rest.find_first_not_of("0123456789", prefix.size()), m_rest.size());
    const auto value = parse_integer(m_rest.substr(prefix.size(), end - prefix.size()));
    m_rest.remove_prefix(value ? end : 0);
    return value;
  }

  // The number of a part such as ".post1", "-rc.2" or "dev".
  std::optional<std::int64_t> labelled(std::initializer_list<std::string_view> labels) {
    VersionReader ahead = *this;
    ahead.skip_separator();
    if (!any(labels, [&](std::string_view label) { return ahead.take(label); })) {
      return std::nullopt;
    }
    ahead.skip_separator();
    *this = ahead;
    return number().value_or(0);
  }

private:
  void skip_separator() { std::ignore = take(".") || take("-") || take("_"); }

  std::string_view m_rest;
};

// Numbers sort above words. They are compared as text, since a commit's hash may be all digits.
auto local_key(const std::string& local) {
  std::vector<std::tuple<bool, std::size_t, std::string_view>> key;
  for (std::string_view part : local.empty() ? std::vector<std::string_view>() : split(local, '.')) {
    const bool is_number = all(part, is_digit);
    part.remove_prefix(is_number ? std::min(part.find_first_not_of('0'), part.size()) : 0);
    key.emplace_back(is_number, is_number ? part.size() : 0, part);
  }
  return key;
}

auto stage_key(const Version& version) {
  constexpr std::int64_t k_last = std::numeric_limits<std::int64_t>::max();
  const int stage = version.pre ? version.pre->first : version.dev && !version.post ? -1 : 3;
  return std::array<std::int64_t, 4>{stage, version.pre ? version.pre->second : 0, version.post.value_or(-1),
                                     version.dev.value_or(k_last)};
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
  VersionReader reader(lowered);
  reader.take("v");
  Version version;
  auto number = reader.number();
  if (number && reader.take("!")) {
    version.epoch = *number;
    number = reader.number();
  }
  for (; number; number = reader.number(".")) {
    version.release.push_back(*number);
  }
  if (reader.rest().empty() && !version.release.empty()) {
    return version;
  }
  if (const auto alpha = reader.labelled({"alpha", "a"})) {
    version.pre = {0, *alpha};
  } else if (const auto beta = reader.labelled({"beta", "b"})) {
    version.pre = {1, *beta};
  } else if (const auto candidate = reader.labelled({"preview", "pre", "rc", "c"})) {
    version.pre = {2, *candidate};
  }
  version.post = reader.number("-");
  if (!version.post) {
    version.post = reader.labelled({"post", "rev", "r"});
  }
  version.dev = reader.labelled({"dev"});
  bool valid = reader.rest().empty();
  if (reader.take("+")) {
    version.local = replace_all(replace_all(reader.rest(), "-", "."), "_", ".");
    valid = all(split(version.local, '.'),
                [](std::string_view part) { return !part.empty() && all(part, is_alphanumeric); });
  }
  return valid && !version.release.empty() ? std::optional(version) : std::nullopt;
}

Version Version::without_local() const {
  Version copy = *this;
  copy.local.clear();
  return copy;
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
    const bool equal = version.ends_with(".*") ? starts_with_release(plain, *bound, bound->release.size())
                                               : (bound->local.empty() ? plain : *full) == *bound;
    return equal == (comparison == "==");
  }
  if (comparison == "~=") {
    return plain >= *bound && starts_with_release(plain, *bound, bound->release.size() - 1);
  }
  if (comparison == "<") {
    const bool previews_bound = !bound->pre && !bound->dev && (plain.pre || plain.dev) &&
                                same_release(plain, *bound) &&
                                (!bound->post || (!plain.pre && plain.post == bound->post));
    return plain < *bound && !previews_bound;
  }
  if (comparison == ">") {
    const bool follows_bound =
        !bound->post && !bound->dev && plain.post && plain.pre == bound->pre && same_release(plain, *bound);
    return plain > *bound && !follows_bound;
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
