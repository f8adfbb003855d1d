#include "formats/yaml_document.h"

#include <yaml.h>

#include "formats/json.h"

namespace gpuready::formats {
namespace {

constexpr std::size_t k_largest_yaml = 1U << 20;
constexpr int k_deepest_yaml = 32;
// Aliases can expand a small file exponentially, and the keys of a mapping are searched linearly.
constexpr std::size_t k_max_yaml_values = 30'000;

class YamlReader {
public:
  explicit YamlReader(std::string_view text) {
    yaml_parser_initialize(&m_parser);
    yaml_parser_set_input_string(
        &m_parser, reinterpret_cast<const unsigned char*>(text.empty() ? "" : text.data()), text.size());
  }
  YamlReader(const YamlReader&) = delete;
  ~YamlReader() {
    yaml_event_delete(&m_event);
    yaml_parser_delete(&m_parser);
  }

  Result<Json> read_document() {
    do {
      TRY(advance());
    } while (m_event.type == YAML_STREAM_START_EVENT || m_event.type == YAML_DOCUMENT_START_EVENT);
    return m_event.type == YAML_STREAM_END_EVENT ? Json() : read_value(0);
  }

private:
  struct AnchoredValue {
    Json value;
    std::size_t size = 0;
  };

  static std::string text_of(const yaml_char_t* text) {
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
  }

  Result<void> advance() {
    yaml_event_delete(&m_event);
    if (yaml_parser_parse(&m_parser, &m_event) == 0) {
      return fail("line {line} is not valid YAML: {reason}", m_parser.problem_mark.line + 1,
                  m_parser.problem == nullptr ? "" : m_parser.problem);
    }
    return {};
  }

  Result<Json> read_collection(int depth) {
    const bool is_mapping = m_event.type == YAML_MAPPING_START_EVENT;
    Json collection = is_mapping ? Json::object() : Json::array();
    std::optional<std::string> key;
    for (;;) {
      TRY(advance());
      if (m_event.type == YAML_MAPPING_END_EVENT || m_event.type == YAML_SEQUENCE_END_EVENT) {
        return collection;
      }
      Json value = TRY(read_value(depth + 1));
      if (!is_mapping) {
        collection.push_back(std::move(value));
      } else if (key) {
        collection[*std::exchange(key, std::nullopt)] = std::move(value);
      } else {
        key = value.is_string() ? value.get<std::string>() : json_text(value);
      }
    }
  }

  Result<Json> read_value(int depth) {
    const std::size_t line = m_event.start_mark.line + 1;
    const std::size_t before = m_values;
    const bool is_alias = m_event.type == YAML_ALIAS_EVENT;
    // The anchor is the first member of every kind of event that has one.
    const std::string anchor = text_of(m_event.data.alias.anchor);
    if (is_alias && !m_anchors.contains(anchor)) {
      return fail("line {line} is not valid YAML: there is no anchor {name}", line, anchor);
    }
    m_values += is_alias ? m_anchors.at(anchor).size : 1;
    if (depth > k_deepest_yaml || m_values > k_max_yaml_values) {
      return fail("line {line}: it has more than {levels} levels or {values} values", line, k_deepest_yaml,
                  k_max_yaml_values);
    }
    if (is_alias) {
      return m_anchors.at(anchor).value;
    }
    auto value =
        m_event.type == YAML_SCALAR_EVENT ? Json(text_of(m_event.data.scalar.value)) : read_collection(depth);
    if (value && !anchor.empty()) {
      m_anchors[anchor] = {*value, m_values - before + json_text(*value).size() / 100};
    }
    return value;
  }

  yaml_parser_t m_parser{};
  yaml_event_t m_event{};
  std::map<std::string, AnchoredValue> m_anchors;
  std::size_t m_values = 0;
};

}  // namespace

Result<Json> parse_yaml(std::string_view text) {
  if (text.size() > k_largest_yaml) {
    return fail("it is larger than {size}", format_bytes(k_largest_yaml));
  }
  return YamlReader(text).read_document();
}

}  // namespace gpuready::formats
