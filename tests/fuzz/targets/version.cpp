#include "formats/packaging/version.h"

#include "../targets.h"
#include "util/message.h"
#include "util/text.h"

namespace gpuready {
namespace {

std::string normal_form(const formats::Version& version) {
  std::string text = fmt::format("{}!", version.epoch);
  for (const std::int64_t part : version.release) {
    text += fmt::format("{}.", part);
  }
  text.pop_back();
  text += version.pre ? fmt::format("{}{}", "abc"[version.pre->first], version.pre->second) : "";
  text += version.post ? fmt::format(".post{}", *version.post) : "";
  text += version.dev ? fmt::format(".dev{}", *version.dev) : "";
  return version.local.empty() ? text : text + "+" + version.local;
}

void try_specifiers(const formats::Version& candidate, const formats::Version& bound) {
  const auto holds = [&](std::string_view comparison) {
    const auto specifier =
        formats::Specifier::parse(std::string(comparison) + normal_form(bound.without_local()));
    insist(specifier.has_value(), "any version can be a bound");
    return specifier->accepts(normal_form(candidate));
  };
  insist(holds("==") != holds("!="), "!= is the opposite of ==");
  insist(holds("==") == (holds("<=") && holds(">=")), "== is <= and >= together");
  insist(!holds("<") || !holds(">="), "< rules >= out");
  insist(!holds(">") || !holds("<="), "> rules <= out");
  insist(bound.release.size() < 2 || !holds("~=") || holds(">="), "~= implies >=");
}

}  // namespace

// Up to three versions, one on each line.
void fuzz_version(std::string_view bytes) {
  std::vector<std::string_view> texts = split(bytes, '\n');
  texts.resize(3);
  std::vector<formats::Version> versions;
  for (const std::string_view text : texts) {
    insist(formats::major_of(text) >= 0, "a major version is not negative");
    insist(!formats::is_older(text, text), "nothing is older than itself");
    if (const auto version = formats::Version::parse(text)) {
      insist(formats::Version::parse(normal_form(*version)) == version,
             "the normal form is the same version");
      insist(formats::Version::parse(formats::major_minor(text))->part(1) == version->part(1),
             "major_minor keeps the minor");
      versions.push_back(*version);
    } else if (const auto specifier = formats::Specifier::parse(text)) {
      specifier->accepts(texts.front());
    }
  }
  for (const formats::Version& a : versions) {
    for (const formats::Version& b : versions) {
      insist((a < b) == (b > a) && (a == b) == (b == a), "the order is antisymmetric");
      for (const formats::Version& c : versions) {
        insist(a > b || b > c || a <= c, "the order is transitive");
      }
    }
  }
  if (!versions.empty()) {
    try_specifiers(versions.front(), versions.back());
  }
}

}  // namespace gpuready
