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

int json_error_line(const std::string& text) {
  try {
    std::ignore = formats::Json::parse(text);
  } catch (const formats::Json::parse_error& error) {
    return static_cast<int>(split(std::string_view(text).substr(0, error.byte - 1), '\n').size());
  } catch (const formats::Json::exception&) {
    return 1;
  }
  return 1;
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
      move_to(member.key());
      Setting setting{prefix + member.key(), "", m_source.locate(static_cast<int>(m_line) + 1),
                      json.is_string()};
      if (json.is_primitive()) {
        setting.value = from_outside(json.is_string() ? json.get<std::string>() : json.dump());
      }
      if (contains(setting.value, k_unknown_number)) {
        setting.value = marked(Mark::unknown);
      }
      if (setting.value != "null" && setting.value != "~") {
        setting.value += tags_of(m_lines[m_line]);
        m_file.settings.push_back(setting);
      }
      if (json.is_object()) {
        add_members(json, setting.key + ".");
      }
    }
  }

private:
  void move_to(const std::string& key) {
    for (std::size_t line = m_line; line < m_lines.size(); ++line) {
      if (contains(m_lines[line], "\"" + key + "\"") || trim(m_lines[line]).starts_with(key + ":")) {
        m_line = line;
        return;
      }
    }
  }

  const Source& m_source;
  std::vector<std::string_view> m_lines;
  std::size_t m_line = 0;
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
    file.location = input.source.locate(format == SettingsFile::Format::json ? json_error_line(text) : 1);
  }
  return file;
}

}  // namespace gpuready::jobs
