// toml++ can print a document, but loses its comments and layout, which belong to the user. So TomlEditor
// uses toml++ only to find where each value is in the text, and replaces those bytes. It parses again for
// each edit.
#include "formats/toml_document.h"

#include "formats/json.h"
#include "formats/toml_library.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::formats {
namespace {

// Each bracket, and each part of a dotted key, is a level of recursion.
constexpr int k_deepest_toml = 32;
constexpr int k_max_toml_values = 2'000'000;
// toml++ searches its tables linearly, so time is quadratic in their number.
constexpr int k_max_toml_tables = 50'000;

// The position of the last character of the string that starts at `at`.
std::size_t end_of_toml_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string_view triple = quote == '"' ? R"(""")" : "'''";
  const bool long_form = text.substr(at).starts_with(triple);
  for (at += long_form ? 3 : 1; at < text.size(); at += quote == '"' && text[at] == '\\' ? 2 : 1) {
    if (!long_form && (text[at] == quote || text[at] == '\n')) {
      return at;
    }
    if (text[at] == quote && text.substr(at).starts_with(triple)) {
      return std::min(text.find_first_not_of(quote, at), text.size()) - 1;
    }
  }
  return text.size();
}

// Refuses, in one pass and before anything is built, TOML that would exhaust toml++'s stack, memory or time.
Result<void> check_toml_limits(std::string_view text) {
  int brackets = 0;
  int key_parts = 1;
  int values = 0;
  int tables = 0;
  bool in_value = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = end_of_toml_string(text, at);
    } else if (c == '#') {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (c == '.') {
      ++key_parts;
    } else if (c == '=' || c == ',' || c == '\n' || c == '[' || c == '{' || c == ']' || c == '}') {
      const bool ends_header = c == ']' && !in_value;
      const bool opens = c == '[' || c == '{';
      if (c == '=' || ends_header) {
        tables += key_parts - 1;  // Each dot of a key implies a table.
      }
      tables += ends_header && brackets == 1 ? 1 : 0;
      values += c == '=' || c == ',' || opens ? 1 : 0;
      if (opens) {
        ++brackets;
      } else if ((c == ']' || c == '}') && brackets > 0) {
        --brackets;
      }
      in_value = c == '=' || (in_value && (c != '\n' || brackets > 0));
      key_parts = 1;
    }
    if (std::max(brackets, key_parts) > k_deepest_toml) {
      return fail("line {line} is nested more than {limit} levels deep",
                  1 + std::count(text.begin(), text.begin() + at, '\n'), k_deepest_toml);
    }
    if (tables > k_max_toml_tables) {
      return fail("it has more than {limit} tables", k_max_toml_tables);
    }
    if (values > k_max_toml_values) {
      return fail("it has more than {limit} values", k_max_toml_values);
    }
  }
  return {};
}

Json toml_to_json(const toml::node& node) {
  if (const toml::table* table = node.as_table()) {
    Json::object_t members;
    // Reallocation would copy every member, because the keys are const.
    members.reserve(table->size());
    for (const auto& [key, value] : *table) {
      members.emplace_back(key.str(), toml_to_json(value));
    }
    return Json(std::move(members));
  }
  if (const toml::array* array = node.as_array()) {
    Json list = Json::array();
    for (const toml::node& element : *array) {
      list.push_back(toml_to_json(element));
    }
    return list;
  }
  const auto date_time = node.value<toml::date_time>();
  if (const auto date = date_time ? date_time->date : node.value<toml::date>()) {
    return fmt::format("{:04}-{:02}-{:02}", date->year, date->month, date->day);
  }
  if (node.is_number()) {
    return node.is_integer() ? Json(node.value_or(std::int64_t{0})) : Json(node.value_or(0.0));
  }
  return node.is_boolean() ? Json(node.value_or(false)) : Json(node.value_or(std::string()));
}

// A parsed document, with the byte offsets of its values.
class TomlLayout {
public:
  explicit TomlLayout(std::string text)
      : m_text(std::move(text)),
        m_parsed(toml::parse(check_toml_limits(m_text) ? std::string_view(m_text) : "")) {
    for (std::size_t at = m_text.find('\n'); at != std::string::npos; at = m_text.find('\n', at + 1)) {
      m_line_starts.push_back(at + 1);
    }
  }

  const toml::node* find(const Strings& path) const {
    const toml::node* node = m_parsed ? &m_parsed.table() : nullptr;
    for (const std::string& key : path) {
      node = node != nullptr && node->is_table() ? node->as_table()->get(key) : nullptr;
    }
    return node;
  }

  const toml::array* array(const Strings& path) const {
    const toml::node* node = find(path);
    return node == nullptr ? nullptr : node->as_array();
  }

  std::size_t begin(const toml::node& node) const { return offset(node.source().begin); }
  std::size_t end(const toml::node& node) const { return offset(node.source().end); }
  std::size_t line_start(std::size_t at) const { return at == 0 ? 0 : m_text.rfind('\n', at - 1) + 1; }
  std::size_t line_end(std::size_t at) const {
    return std::min(m_text.find_first_of("\r\n", at), m_text.size());
  }
  std::size_t next_line(std::size_t at) const {
    return std::min(m_text.find('\n', at), m_text.size() - 1) + 1;
  }
  bool starts_line(std::size_t at) const { return trim(between(line_start(at), at)).empty(); }
  std::string_view between(std::size_t from, std::size_t to) const {
    return std::string_view(m_text).substr(from, to - from);
  }

  // Whether the table has a [header] of its own, rather than being implied by a longer one.
  bool has_header(const Strings& path) const {
    const toml::node* node = find(path);
    if (node == nullptr || !node->is_table()) {
      return false;
    }
    const std::string_view line = trim(between(line_start(begin(*node)), line_end(begin(*node))));
    return line.starts_with('[') && !line.starts_with("[[") &&
           split(split_once(line, "]").first, '.').size() == path.size();
  }

  bool is_in_inline_table(Strings table) const {
    for (; !table.empty(); table.pop_back()) {
      if (find(table)->as_table()->is_inline()) {
        return true;
      }
    }
    return false;
  }

  // The end of the last `key = value` line written under the table's header.
  std::size_t last_assignment_end(const toml::table& table) const {
    std::size_t last = begin(table);
    for (const auto& [key, value] : table) {
      if (!is_section(value)) {
        last = std::max(last, end(value));
      }
    }
    return line_end(last);
  }

  static bool is_section(const toml::node& node) {
    const toml::node& candidate = node.is_array_of_tables() ? node.as_array()->front() : node;
    return candidate.is_table() && !candidate.as_table()->is_inline();
  }

private:
  // toml++ counts columns in characters.
  std::size_t offset(toml::source_position position) const {
    std::size_t at = m_line_starts[std::clamp<std::size_t>(position.line, 1, m_line_starts.size()) - 1];
    for (std::size_t column = 1; column < position.column && at < m_text.size(); ++column) {
      do {
        ++at;
      } while (at < m_text.size() && (m_text[at] & 0xC0) == 0x80);
    }
    return at;
  }

  std::string m_text;
  toml::parse_result m_parsed;
  std::vector<std::size_t> m_line_starts{0};
};

Strings parent_path(const Strings& path) {
  return {path.begin(), path.end() - 1};
}

std::string dotted_key(const Strings& path) {
  return join(mapped(path, toml_key), ".");
}

// The start of a section, including an empty line before its header.
std::size_t section_start(const TomlLayout& layout, const toml::node& table) {
  const std::size_t start = layout.line_start(layout.begin(table));
  const std::size_t previous = start == 0 ? 0 : layout.line_start(start - 1);
  return trim(layout.between(previous, start)).empty() ? previous : start;
}

}  // namespace

Result<Json> parse_toml(std::string_view text) {
  TRY(check_toml_limits(text));
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return fail("line {line} is not valid TOML: {reason}", parsed.error().source().begin.line,
                parsed.error().description());
  }
  return toml_to_json(parsed.table());
}

std::string toml_string(std::string_view text) {
  // A JSON string is a TOML string, except that TOML requires DEL to be escaped.
  return replace_all(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace), "\x7F", "\\u007f");
}

std::string toml_key(std::string_view key) {
  const bool is_bare =
      !key.empty() && all(key, [](char c) { return is_alphanumeric(c) || c == '-' || c == '_'; });
  return is_bare ? std::string(key) : toml_string(key);
}

TomlEditor::TomlEditor(std::string text)
    : m_text(std::move(text)), m_newline(contains(m_text, "\r\n") ? "\r\n" : "\n") {
  if (m_text.starts_with(k_utf8_mark)) {
    m_byte_order_mark = k_utf8_mark;
    m_text.erase(0, k_utf8_mark.size());
  }
}

void TomlEditor::replace(std::size_t begin, std::size_t end, std::string_view with) {
  m_text.replace(begin, end - begin, replace_all(with, "\n", m_newline));
}

void TomlEditor::append_section(const std::string& section) {
  const std::string separator = m_text.ends_with('\n') ? "\n" : "\n\n";
  replace(m_text.size(), m_text.size(), (m_text.empty() ? "" : separator) + section + "\n");
}

bool TomlEditor::is_section(const Strings& path) const {
  const TomlLayout layout(m_text);
  const toml::node* node = layout.find(path);
  return node != nullptr && TomlLayout::is_section(*node);
}

bool TomlEditor::is_inline_array(const Strings& path) const {
  const TomlLayout layout(m_text);
  const toml::array* array = layout.array(path);
  return array != nullptr && !TomlLayout::is_section(*array);
}

void TomlEditor::set(const Strings& path, const std::string& value) {
  const TomlLayout layout(m_text);
  const Strings table = parent_path(path);
  const toml::node* parent = layout.find(table);
  const toml::node* old = layout.find(path);
  const std::string assignment = fmt::format("{} = {}", toml_key(path.back()), value);
  if (old != nullptr) {
    replace(layout.begin(*old), layout.end(*old), value);
  } else if (parent != nullptr && parent->is_table() && parent->as_table()->is_inline()) {
    const std::size_t at = layout.begin(*parent) + 1;
    replace(at, at, " " + assignment + (parent->as_table()->empty() ? " " : ","));
  } else if (layout.has_header(table)) {
    const std::size_t at = layout.last_assignment_end(*parent->as_table());
    replace(at, at, "\n" + assignment);
  } else {
    append_section(fmt::format("[{}]\n{}", dotted_key(table), assignment));
  }
}

void TomlEditor::remove(const Strings& path) {
  const TomlLayout layout(m_text);
  const toml::node* old = layout.find(path);
  if (layout.has_header(path)) {
    replace(section_start(layout, *old), layout.next_line(layout.begin(*old)), "");
  }
  if (old == nullptr || TomlLayout::is_section(*old)) {
    return;
  }
  if (!layout.is_in_inline_table(parent_path(path))) {
    replace(layout.line_start(layout.begin(*old)), layout.next_line(layout.end(*old)), "");
    return;
  }
  // Remove the key, the value and one of the commas beside them.
  const std::size_t before = m_text.find_last_of(",{", layout.begin(*old));
  const std::size_t after = m_text.find_first_of(",}", layout.end(*old));
  if (m_text[before] == ',') {
    replace(before, layout.end(*old), "");
  } else {
    replace(before + 1, m_text[after] == ',' ? after + 1 : after, "");
  }
}

void TomlEditor::append_to_array(const Strings& path, const Strings& values) {
  const TomlLayout layout(m_text);
  const toml::array& array = *layout.array(path);
  const std::size_t close = layout.end(array) - 1;
  if (array.empty()) {
    replace(close, close,
            fmt::format("{}    {},\n", layout.starts_line(close) ? "" : "\n", join(values, ",\n    ")));
    return;
  }
  const std::size_t last_begin = layout.begin(array.back());
  const std::size_t last_end = layout.end(array.back());
  if (!layout.starts_line(close) || !layout.starts_line(last_begin)) {
    replace(last_end, last_end, ", " + join(values, values.size() > 3 ? ",\n    " : ", "));
    return;
  }
  const std::size_t at = layout.line_start(close);
  const std::string indent(layout.between(layout.line_start(last_begin), last_begin));
  replace(at, at, fmt::format("{}{},\n", indent, join(values, ",\n" + indent)));
  if (!trim(layout.between(last_end, close)).starts_with(',')) {
    replace(last_end, last_end, ",");
  }
}

void TomlEditor::change_elements(const Strings& path,
                                 const std::map<std::size_t, std::optional<std::string>>& changes) {
  if (changes.empty()) {
    return;
  }
  const TomlLayout layout(m_text);
  const toml::array* array = layout.array(path);
  // Edit from the end, so that the earlier offsets stay valid.
  for (auto change = changes.rbegin(); array != nullptr && change != changes.rend(); ++change) {
    const toml::node* old = array->get(change->first);
    if (old == nullptr) {
      continue;
    }
    const std::size_t begin = layout.begin(*old);
    if (TomlLayout::is_section(*old)) {
      replace(section_start(layout, *old), layout.next_line(layout.last_assignment_end(*old->as_table())),
              "");
      continue;
    }
    if (change->second) {
      replace(begin, layout.end(*old), *change->second);
      continue;
    }
    const std::size_t after = m_text.find_first_not_of(" \t", layout.end(*old));
    const std::size_t end = m_text.find_first_not_of(" \t", m_text[after] == ',' ? after + 1 : after);
    if (layout.starts_line(begin) && is_space(m_text[end])) {
      replace(layout.line_start(begin), m_text.find('\n', end) + 1, "");
    } else if (const std::size_t before = m_text.find_last_not_of(" \t", begin - 1);
               m_text[after] == ']' && m_text[before] == ',') {
      replace(before, after, "");
    } else {
      replace(begin, end, "");
    }
  }
}

void TomlEditor::append_table(const Strings& path, const Strings& assignments) {
  append_section(fmt::format("[[{}]]\n{}", dotted_key(path), join(assignments, "\n")));
}

}  // namespace gpuready::formats
