#include "jobs/settings_file.h"

#include "formats/json.h"
#include "formats/yaml_document.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

constexpr std::size_t k_most_settings = 2000;
// Stands for a symbol while the text is parsed. It is valid both as a number and inside a string.
constexpr std::string_view k_unknown_number = "987654321012";

// A config that a script writes has marks, which neither JSON nor YAML allows.
std::string without_marks(const Value& text) {
  std::string plain;
  for (const char c : without_tags(text)) {
    plain += c;
    if (c == k_mark_end) {
      plain.replace(std::min(plain.rfind(k_mark_start), plain.size()), std::string::npos, k_unknown_number);
    }
  }
  return plain;
}

std::optional<std::size_t> json_error_offset(const std::string& text) {
  try {
    // Keeping no value saves the memory and the time for them.
    std::ignore = formats::Json::parse(text, [](int, auto, auto&) { return false; });
  } catch (const formats::Json::parse_error& error) {
    return std::min(error.byte - 1, text.size());
  } catch (const formats::Json::exception&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// The library's own message is hard to read, and quotes the file, which may hold a secret.
std::string describe_json_error(std::string_view text, std::size_t offset) {
  const std::string_view rest = text.substr(offset);
  if (rest.empty()) {
    return tr("the file ends before all brackets and quotes are closed");
  }
  if (contains("]}", rest.substr(0, 1)) && trim(text.substr(0, offset)).ends_with(',')) {
    return tr("a comma stands before a closing bracket");
  }
  if (rest.starts_with('/') || rest.starts_with('#')) {
    return tr("JSON allows no comments");
  }
  if (rest.starts_with("True") || rest.starts_with("False") || rest.starts_with("None")) {
    return tr("JSON writes true, false and null in small letters");
  }
  return tr("a comma, a value or a double quote is missing or misplaced");
}

// DeepSpeed reads Hjson. This blanks out the comments and the trailing commas that Hjson allows.
std::string forgiven_json(std::string text) {
  constexpr std::size_t k_most_parsed_bytes = 1 << 18;
  for (std::size_t parsed = text.size(); parsed < k_most_parsed_bytes; parsed += text.size()) {
    const std::size_t at = json_error_offset(text).value_or(text.size());
    const std::string_view rest = std::string_view(text).substr(at);
    const std::size_t previous = text.find_last_not_of(" \t\n", at - 1);
    if (rest.starts_with("//") || rest.starts_with('#')) {
      text.erase(at, split_once(rest, "\n").first.size());
    } else if (matches_any({"]*", "}*"}, rest) && previous < at && text[previous] == ',') {
      text[previous] = ' ';
    } else {
      break;
    }
  }
  return text;
}

// The parsers give no positions, but they keep the keys' order. So each key is looked for after the last one.
class Flattener {
public:
  Flattener(const Input& input, SettingsFile& file)
      : m_source(input.source), m_lines(split(input.text, '\n')), m_file(file) {}

  void add_members(const formats::Json& table, const std::string& prefix) {
    for (const auto& member : table.items()) {
      const formats::Json& json = member.value();
      if (m_file.settings.size() == k_most_settings) {
        return;
      }
      if (table.is_object()) {
        move_to(member.key());
      }
      Setting setting{prefix + member.key(), "", m_source.locate(static_cast<int>(m_line) + 1),
                      json.is_string()};
      if (json.is_primitive()) {
        setting.value = from_outside(json.is_string() ? json.get<std::string>() : json.dump());
      }
      if (contains(setting.value, k_unknown_number)) {
        setting.value = marked(Mark::unknown);
      }
      if (setting.value != "null" && setting.value != "~") {
        setting.value += m_search_left > 0 ? tags_of(m_lines[m_line]) : "";
        m_file.settings.push_back(setting);
      }
      if (json.is_object() || (json.is_array() && member.key() == "betas")) {
        add_members(json, setting.key + ".");
      }
    }
  }

private:
  void move_to(const std::string& key) {
    const std::string quoted = "\"" + key + "\"";
    const std::string plain = key + ":";
    for (std::size_t line = m_line; line < m_lines.size() && m_search_left > 0; ++line) {
      m_search_left -= 1 + std::ssize(m_lines[line]);
      if (contains(m_lines[line], quoted) || trim(m_lines[line]).starts_with(plain)) {
        m_line = line;
        return;
      }
    }
  }

  const Source& m_source;
  std::vector<std::string_view> m_lines;
  std::size_t m_line = 0;
  // A key that is not found costs a pass over the file. Past this limit, lines are only approximate.
  std::int64_t m_search_left = 4 * formats::shell::k_most_script_bytes;
  SettingsFile& m_file;
};

}  // namespace

std::string Setting::text() const {
  return key + ": " + shown(value);
}

const Setting* SettingsFile::find(std::string_view key) const {
  return first(settings, [&](const Setting& setting) { return setting.key == key; });
}

std::optional<SettingsFile> read_settings(const Input& input, SettingsFile::Format format) {
  SettingsFile file{input.source.start};
  if (input.text.size() > formats::shell::k_most_script_bytes) {
    return std::nullopt;
  }
  const std::string text = without_marks(input.text);
  const auto json =
      format == SettingsFile::Format::json ? formats::parse_json(text) : formats::parse_yaml(text);
  if (json && json->is_object()) {
    Flattener(input, file).add_members(*json, "");
    return file;
  }
  if (known(input.text) != input.text) {
    return std::nullopt;
  }
  if (!json) {
    file.syntax_error = json.error().message;
  } else if (json->is_string() && format == SettingsFile::Format::yaml) {
    file.syntax_error = tr("its first line is not of the form `name: value`");
  }
  if (const auto offset =
          !json && format == SettingsFile::Format::json ? json_error_offset(text) : std::nullopt) {
    file.syntax_error = describe_json_error(text, *offset);
    file.location =
        input.source.locate(static_cast<int>(split(std::string_view(text).substr(0, *offset), '\n').size()));
    if (const auto forgiven = formats::parse_json(forgiven_json(text)); forgiven && forgiven->is_object()) {
      Flattener(input, file).add_members(*forgiven, "");
    }
  }
  return file;
}

}  // namespace gpuready::jobs
