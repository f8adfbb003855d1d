#include "emit/template.h"

#include "util/ranges.h"

namespace gpuready::emit {
namespace {

// Like fill_placeholders, but leaves ${name} to the shell or to Terraform.
template <typename Lookup>
std::optional<std::string> fill_outside_variables(std::string_view pattern, Lookup lookup) {
  return fill_placeholders(
      pattern, [&](const std::string& name, std::string_view before) -> std::optional<std::string> {
        if (before.ends_with('$')) {
          return "{" + name + "}";
        }
        return lookup(name);
      });
}

}  // namespace

std::string fill_template(std::string_view pattern, const PlaceholderValues& values) {
  std::string text;
  for (std::string_view line : split(trim(pattern), '\n')) {
    bool is_kept = true;
    while (line.starts_with("{?") || line.starts_with("{!")) {
      const auto [name, rest] = split_once(line.substr(2), "}");
      is_kept &= values.at(std::string(name)).empty() == line.starts_with("{!");
      line = rest;
    }
    const std::string line_break = fmt::format("\n{}", line.substr(0, line.find_first_not_of(' ')));
    const std::string filled = *fill_outside_variables(
        line, [&](const std::string& name) { return replace_all(values.at(name), "\n", line_break); });
    if (is_kept && (trim(line).empty() || !trim(filled).empty())) {
      text += filled + "\n";
    }
  }
  return text;
}

Result<std::string> fill_site_pattern(std::string_view pattern, const PlaceholderValues& values) {
  const auto parts = split(pattern, '{');
  for (std::size_t i = 1; i < parts.size(); ++i) {
    if (const auto name = split_once(parts[i], "}").first;
        !parts[i - 1].ends_with('$') && !values.contains(name)) {
      return fail("{{{name}}} is not a placeholder; those are {names}", name,
                  join(mapped(values, [](const auto& entry) { return entry.first; }), ", "));
    }
  }
  const auto unless_empty = [&](const std::string& name) {
    return values.at(name).empty() ? std::nullopt : std::optional(values.at(name));
  };
  std::string text;
  while (!pattern.empty()) {
    const auto [required, bracketed] = split_once(pattern, "[");
    const auto [optional, rest] = split_once(bracketed, "]");
    const auto filled = fill_outside_variables(required, unless_empty);
    if (!filled) {
      return "";
    }
    text += *filled;
    if (contains(optional, "{")) {
      text += fill_outside_variables(optional, unless_empty).value_or("");
    } else {
      // Brackets without a placeholder are ordinary text, as in node[1-4].
      text += pattern.substr(required.size(), pattern.size() - required.size() - rest.size());
    }
    pattern = rest;
  }
  return text;
}

Result<void> require_plain_text(std::string_view flag, std::string_view text, std::string_view marks) {
  if (text.empty() || text.front() == '-' || !all(text, [&](char c) {
        return is_alphanumeric(c) || contains(marks, {&c, 1});
      })) {
    return fail("{flag} {text}: expected letters, digits and the marks {marks}, with no dash in front", flag,
                shell_quote(text), marks);
  }
  return {};
}

std::string bash_word(std::string_view word) {
  return replace_all(replace_all(shell_quote(word), "\n", R"('$'\n'')"), "\r", R"('$'\r'')");
}

Result<std::string> export_line(std::string_view name, std::string_view value) {
  if (!is_variable_name(name)) {
    return fail("{name} is not a variable's name", shell_quote(name));
  }
  return fmt::format("export {}={}", name, bash_word(value));
}

}  // namespace gpuready::emit
