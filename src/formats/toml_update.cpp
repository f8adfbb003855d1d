#include "formats/toml_update.h"

#include <set>

#include "formats/json.h"
#include "formats/toml_document.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

// Deeper tables, such as one package's entry in [tool.uv.sources], are written inline.
constexpr std::size_t k_deepest_section = 3;

bool is_empty_value(const Json& json) {
  return json.is_null() || (json.is_array() && json.empty()) ||
         (json.is_object() && all(json, is_empty_value));
}

// A list of 8-digit checksums is written with several on a line, and is always rewritten as a whole.
bool is_checksum_list(const Json& array) {
  return !array.empty() && all(array, [](const Json& element) {
    const std::string text = element.is_string() ? element.get<std::string>() : "";
    return text.size() == 8 && parse_integer(text, 16);
  });
}

std::string format_array(const Json& array) {
  constexpr std::size_t k_width = 100;
  const Strings elements = mapped(array, inline_toml);
  if (is_checksum_list(array) && elements.size() > 5) {
    Strings rows{""};
    for (const std::string& element : elements) {
      if (rows.back().size() + element.size() > k_width) {
        rows.emplace_back();
      }
      rows.back() += " " + element + ",";
    }
    return "[\n   " + join(rows, "\n   ") + "\n]";
  }
  const std::string one_line = "[" + join(elements, ", ") + "]";
  return one_line.size() <= k_width - 30 ? one_line : "[\n    " + join(elements, ",\n    ") + ",\n]";
}

Strings format_assignments(const Json& table) {
  Strings assignments;
  for (const auto& item : table.items()) {
    if (!item.value().is_null()) {
      assignments.push_back(toml_key(item.key()) + " = " + inline_toml(item.value()));
    }
  }
  return assignments;
}

void append_elements(TomlEditor& editor, const Strings& path, const Json& elements) {
  if (editor.is_inline_array(path)) {
    editor.append_to_array(path, mapped(elements, inline_toml));
  } else if (path.size() == k_deepest_section && all(elements, [](const Json& e) { return e.is_object(); })) {
    for (const Json& element : elements) {
      editor.append_table(path, format_assignments(element));
    }
  } else {
    editor.set(path, format_array(elements));
  }
}

// Keeps the old elements that are a prefix of `wanted`, replaces or removes the others, and appends the rest.
void update_array(TomlEditor& editor, const Strings& path, const Json& old, const Json& wanted) {
  const Strings before = mapped(old, canonical_text);
  const Strings after = mapped(wanted, canonical_text);
  const std::set<std::string> old_set(before.begin(), before.end());
  const std::set<std::string> wanted_set(after.begin(), after.end());
  std::map<std::size_t, std::optional<std::string>> changes;
  std::size_t next = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const bool has_next = next < after.size();
    if (has_next && before[i] == after[next]) {
      ++next;
    } else if (has_next && old[i].is_string() && !wanted_set.contains(before[i]) &&
               !old_set.contains(after[next])) {
      changes[i] = inline_toml(wanted[next++]);
    } else {
      changes[i] = std::nullopt;
    }
  }
  editor.change_elements(path, changes);
  if (next < after.size()) {
    append_elements(editor, path, Json(wanted.begin() + static_cast<std::ptrdiff_t>(next), wanted.end()));
  }
}

void update_value(TomlEditor& editor, const Strings& path, const Json& old, const Json& wanted);

void update_table(TomlEditor& editor, const Strings& path, const Json& old, const Json& wanted) {
  const auto update_member = [&](const std::string& key) {
    Strings inner = path;
    inner.push_back(key);
    update_value(editor, inner, member_or_null(old, key), member_or_null(wanted, key));
  };
  // Plain values go first, so that a new table's header stands before those of the tables inside it.
  for (const bool tables : {false, true}) {
    for (const auto& item : wanted.items()) {
      const Json& value = item.value();
      if (tables ==
          (value.is_object() || (value.is_array() && !value.empty() && value.front().is_object()))) {
        update_member(item.key());
      }
    }
  }
  for (const auto& item : old.items()) {
    if (!wanted.contains(item.key())) {
      update_member(item.key());
    }
  }
}

void update_value(TomlEditor& editor, const Strings& path, const Json& old, const Json& wanted) {
  if (canonical_text(old) == canonical_text(wanted)) {
    return;
  }
  if (is_empty_value(wanted) && !(wanted.is_array() && editor.is_inline_array(path))) {
    if (old.is_object() && editor.is_section(path)) {
      update_table(editor, path, old, Json());
    } else if (old.is_array() && editor.is_section(path)) {
      update_array(editor, path, old, Json::array());
    }
    editor.remove(path);
  } else if (wanted.is_object() && (old.is_object() ? editor.is_section(path)
                                                    : old.is_null() && path.size() <= k_deepest_section)) {
    update_table(editor, path, old, wanted);
  } else if (wanted.is_array() && (old.is_null() || (old.is_array() && !is_checksum_list(wanted)))) {
    update_array(editor, path, old, wanted);
  } else {
    editor.set(path, wanted.is_array() ? format_array(wanted) : inline_toml(wanted));
  }
}

}  // namespace

std::string inline_toml(const Json& json) {
  if (json.is_array()) {
    return "[" + join(mapped(json, inline_toml), ", ") + "]";
  }
  if (json.is_object()) {
    const Strings assignments = format_assignments(json);
    return assignments.empty() ? "{}" : "{ " + join(assignments, ", ") + " }";
  }
  return json.is_string() ? toml_string(json.get<std::string>()) : json.dump();
}

std::string canonical_text(const Json& json) {
  if (is_empty_value(json)) {
    return "";
  }
  if (json.is_array()) {
    return "[" + join(mapped(json, canonical_text), ",") + "]";
  }
  if (!json.is_object()) {
    return inline_toml(json);
  }
  Strings members;
  for (const auto& item : json.items()) {
    if (!is_empty_value(item.value())) {
      members.push_back(toml_string(item.key()) + "=" + canonical_text(item.value()));
    }
  }
  std::sort(members.begin(), members.end());
  return "{" + join(members, ",") + "}";
}

Result<std::string> update_toml(const std::string& text, const Json& wanted) {
  const Json old = TRY(parse_toml(text));
  TomlEditor editor(text);
  update_table(editor, {}, old, wanted);
  const auto result = parse_toml(editor.text());
  if (!result || canonical_text(*result) != canonical_text(wanted)) {
    return fail("it is laid out in a way that cannot be edited safely; give each table a header of its own");
  }
  return editor.text();
}

void merge_values(Json& into, const Json& more) {
  if (into.is_object() && more.is_object()) {
    for (const auto& item : more.items()) {
      merge_values(into[item.key()], item.value());
    }
  } else if (into.is_array() && more.is_array()) {
    const Strings texts = mapped(into, canonical_text);
    std::set<std::string> present(texts.begin(), texts.end());
    for (const Json& element : more) {
      if (present.insert(canonical_text(element)).second) {
        into.push_back(element);
      }
    }
  } else if (!more.is_null()) {
    into = more;
  }
}

}  // namespace gpuready::formats
