#include "formats/packaging/requirement.h"

#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

bool is_name_character(char c) {
  return is_alphanumeric(c) || c == '-' || c == '_' || c == '.';
}

std::string_view take_name(std::string_view& text) {
  const std::string_view name =
      text.substr(0, std::find_if_not(text.begin(), text.end(), is_name_character) - text.begin());
  text = trim(text.substr(name.size()));
  return name;
}

// A recursive-descent evaluator of PEP 508 markers. It uses three-valued logic, so an unknown variable makes
// the result unknown only if the result depends on it.
class MarkerEvaluator {
public:
  using Truth = std::optional<bool>;

  MarkerEvaluator(std::string_view text, const MarkerValues& values) : m_rest(trim(text)), m_values(values) {}

  Truth evaluate() {
    const Truth truth = or_expression(0);
    return m_malformed || !m_rest.empty() ? std::nullopt : truth;
  }

private:
  bool take(std::string_view token) {
    const bool found = consume_prefix(m_rest, token);
    m_rest = trim(m_rest);
    return found;
  }

  // `deciding` is the value that settles the operator: true for `or`, and false for `and`.
  static Truth combine(Truth a, Truth b, bool deciding) {
    if (a == deciding || b == deciding) {
      return deciding;
    }
    return a && b ? Truth(!deciding) : std::nullopt;
  }

  Truth or_expression(int depth) {
    Truth truth = and_expression(depth);
    while (take("or")) {
      truth = combine(truth, and_expression(depth), true);
    }
    return truth;
  }

  Truth and_expression(int depth) {
    Truth truth = term(depth);
    while (take("and")) {
      truth = combine(truth, term(depth), false);
    }
    return truth;
  }

  Truth term(int depth) {
    if (depth < 64 && take("(")) {
      const Truth truth = or_expression(depth + 1);
      m_malformed |= !take(")");
      return truth;
    }
    bool compares_extra = m_rest.starts_with("extra");
    const auto left = operand();
    const std::string_view comparison = take_comparison();
    compares_extra |= m_rest.starts_with("extra");
    const auto right = operand();
    if (!left || !right) {
      return std::nullopt;
    }
    return compares_extra ? compare(normalize_name(*left), comparison, normalize_name(*right))
                          : compare(*left, comparison, *right);
  }

  std::string_view take_comparison() {
    if (take("not")) {
      m_malformed |= !take("in");
      // untranslated: an operator
      return "not in";
    }
    for (const std::string_view comparison : {"===", "==", "~=", "!=", "<=", ">=", "<", ">", "in"}) {
      if (take(comparison)) {
        return comparison;
      }
    }
    m_malformed = true;
    return {};
  }

  std::optional<std::string> operand() {
    if (m_rest.starts_with('"') || m_rest.starts_with('\'')) {
      const std::size_t end = m_rest.find(m_rest.front(), 1);
      m_malformed |= end == std::string_view::npos;
      const std::string literal(m_rest.substr(1, end - 1));
      m_rest = m_malformed ? "" : trim(m_rest.substr(end + 1));
      return literal;
    }
    const std::string name = replace_all(take_name(m_rest), ".", "_");
    m_malformed |= name.empty();
    const auto value = m_values.find(name);
    return value == m_values.end() ? std::nullopt : std::optional(value->second);
  }

  static Truth compare(const std::string& left, std::string_view comparison, const std::string& right) {
    if (comparison.ends_with("in")) {
      return contains(right, left) == (comparison == "in");
    }
    const auto specifier = Specifier::parse(std::string(comparison) + right);
    if (specifier && Version::parse(left)) {
      return specifier->accepts(left);
    }
    if (comparison == "==" || comparison == "!=") {
      return (left == right) == (comparison == "==");
    }
    return std::nullopt;
  }

  std::string_view m_rest;
  const MarkerValues& m_values;
  bool m_malformed = false;
};

}  // namespace

Result<Requirement> Requirement::parse(std::string_view text) {
  std::string_view rest = trim(text);
  Requirement requirement{.text = std::string(rest)};
  const std::string_view name = take_name(rest);
  if (name.empty() || !is_alphanumeric(name.front()) || !is_alphanumeric(name.back())) {
    return fail("'{requirement}' does not start with a package name", text);
  }
  requirement.name = normalize_name(name);
  if (rest.starts_with('[')) {
    if (!contains(rest, "]")) {
      return fail("'{requirement}' lacks a closing ]", text);
    }
    const auto [extras, after] = split_once(rest.substr(1), "]");
    for (const std::string_view extra : split(extras, ',')) {
      if (!trim(extra).empty()) {
        requirement.extras.push_back(normalize_name(trim(extra)));
      }
    }
    rest = trim(after);
  }
  if (consume_prefix(rest, "@")) {
    rest = trim(rest);
    const std::size_t end = std::min(rest.find(" ;"), rest.find("; "));
    requirement.url = trim(rest.substr(0, end));
    requirement.marker = end == std::string_view::npos ? "" : trim(rest.substr(end + 2));
    return requirement;
  }
  auto [versions, marker] = split_once(rest, ";");
  requirement.marker = trim(marker);
  versions = trim(versions);
  if (versions.starts_with('(') && versions.ends_with(')')) {
    versions = versions.substr(1, versions.size() - 2);
  }
  for (const std::string_view part : split(versions, ',')) {
    if (const auto specifier = Specifier::parse(part)) {
      requirement.specifiers.push_back(*specifier);
    } else if (!trim(part).empty()) {
      return fail("in '{requirement}', '{condition}' is not a version condition such as ==2.7.1 or >=2.6",
                  text, trim(part));
    }
  }
  return requirement;
}

bool Requirement::accepts(std::string_view version) const {
  return all(specifiers, [&](const Specifier& specifier) { return specifier.accepts(version); });
}

std::string Requirement::unconditional() const {
  const Strings conditions = mapped(specifiers, [](const Specifier& s) { return s.comparison + s.version; });
  return name + (extras.empty() ? "" : "[" + join(extras, ",") + "]") +
         (url.empty() ? join(conditions, ",") : " @ " + url);
}

std::string normalize_name(std::string_view name) {
  std::string result;
  for (const char c : lower(name)) {
    if (c != '-' && c != '_' && c != '.') {
      result += c;
    } else if (!result.ends_with('-')) {
      result += '-';
    }
  }
  return result;
}

MarkerValues marker_values(std::string_view python_version, std::string_view platform) {
  // untranslated: values that PEP 508 defines
  return {{"python_version", major_minor(python_version)},
          {"python_full_version", std::string(python_version)},
          {"implementation_version", std::string(python_version)},
          {"implementation_name", "cpython"},
          {"platform_python_implementation", "CPython"},
          {"python_implementation", "CPython"},
          {"platform_machine", std::string(platform)},
          {"platform_system", "Linux"},
          {"sys_platform", "linux"},
          {"os_name", "posix"},
          {"extra", ""}};
}

MarkerValues platform_markers(std::string_view platform) {
  MarkerValues markers = marker_values("", platform);
  std::erase_if(markers, [](const auto& entry) { return entry.first.ends_with("version"); });
  return markers;
}

std::optional<bool> evaluate_marker(std::string_view marker, const MarkerValues& values) {
  return trim(marker).empty() ? true : MarkerEvaluator(marker, values).evaluate();
}

}  // namespace gpuready::formats
