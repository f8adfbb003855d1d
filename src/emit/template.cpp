#include "emit/template.h"

#include <stdexcept>

#include "util/ranges.h"

namespace gpuready::emit {
namespace {

const std::string& template_value(const TemplateValues& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end()) {
    throw std::out_of_range(fmt::format("a template names the unknown value {}", name));
  }
  return found->second;
}

std::optional<std::string> fill_line(std::string_view line, const TemplateValues& values) {
  while (line.starts_with("{{?") || line.starts_with("{{!")) {
    const auto [name, rest] = split_once(line.substr(3), "}}");
    if (template_value(values, name).empty() == (line[2] == '?')) {
      return std::nullopt;
    }
    line = rest;
  }
  const bool was_blank = trim(line).empty();
  const std::string new_line = "\n" + std::string(was_blank ? 0 : line.find_first_not_of(' '), ' ');
  std::string text;
  while (contains(line, "{{")) {
    const auto [before, placeholder] = split_once(line, "{{");
    const auto [name, rest] = split_once(placeholder, "}}");
    text.append(before).append(replace_all(template_value(values, name), "\n", new_line));
    line = rest;
  }
  text.append(line);
  return !was_blank && trim(text).empty() ? std::nullopt : std::optional(text);
}

}  // namespace

std::string fill_template(std::string_view pattern, const TemplateValues& values) {
  std::string text;
  for (const std::string_view line : split(trim(pattern), '\n')) {
    if (const auto filled = fill_line(line, values)) {
      text.append(*filled).append("\n");
    }
  }
  return text;
}

Result<std::optional<std::string>> fill_pattern(std::string_view pattern, const TemplateValues& values) {
  std::string text;
  for (std::size_t open = pattern.find_first_of("{["); open != std::string_view::npos;
       open = pattern.find_first_of("{[")) {
    const auto [inside, rest] = split_once(pattern.substr(open + 1), pattern[open] == '{' ? "}" : "]");
    text.append(pattern.substr(0, open));
    if (pattern[open] == '[' && contains(inside, "{")) {
      const auto part = fill_pattern(inside, values);
      if (!part) {
        return fail(part.error());
      }
      text.append(part->value_or(""));
    } else if (pattern[open] == '[' || text.ends_with('$')) {
      text.append(pattern.substr(open, pattern.size() - open - rest.size()));
    } else if (const auto value = values.find(inside); value == values.end()) {
      return fail("{{{}}} is not a placeholder; those are {}", inside,
                  join(mapped(values, [](const auto& entry) { return entry.first; }), ", "));
    } else if (value->second.empty()) {
      return std::nullopt;
    } else {
      text.append(value->second);
    }
    pattern = rest;
  }
  return text.append(pattern);
}

Result<void> check_plain(std::string_view what, std::string_view text, std::string_view marks) {
  if (text.empty() || text.front() == '-' || !all(text, [&](char c) {
        return is_alphanumeric(c) || contains(marks, {&c, 1});
      })) {
    return fail("{} {}: expected letters, digits and the marks {}, with no dash in front", what,
                shell_quote(text), marks);
  }
  return {};
}

std::string bash_word(std::string_view word) {
  return replace_all(replace_all(shell_quote(word), "\n", R"('$'\n'')"), "\r", R"('$'\r'')");
}

Result<std::string> export_line(const std::string& name, const std::string& value) {
  if (!is_variable_name(name)) {
    return fail("{} is not a variable's name", shell_quote(name));
  }
  return fmt::format("export {}={}", name, bash_word(value));
}

}  // namespace gpuready::emit
