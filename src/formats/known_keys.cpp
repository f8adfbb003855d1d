#include "formats/known_keys.h"

#include "formats/json.h"
#include "formats/toml_document.h"
#include "util/spelling.h"

namespace gpuready::formats {

KnownKeys& KnownKeys::member(std::string_view name) {
  const std::size_t index = std::find(m_names.begin(), m_names.end(), name) - m_names.begin();
  if (index == m_names.size()) {
    m_names.emplace_back(name);
    m_members.emplace_back();
  }
  return m_members[index];
}

KnownKeys& KnownKeys::each_entry() {
  return m_entry.empty() ? m_entry.emplace_back() : m_entry.front();
}

Result<void> KnownKeys::check(const Json& json, const std::string& path) const {
  if (m_names.empty() && m_entry.empty()) {
    return {};
  }
  for (std::size_t i = 0; json.is_array() && i < json.size(); ++i) {
    TRY(check(json[i], fmt::format("{}[{}]", path, i)));
  }
  for (auto entry = json.begin(); json.is_object() && entry != json.end(); ++entry) {
    const std::string key_path = fmt::format("{}{}{}", path, path.empty() ? "" : ".", toml_key(entry.key()));
    const auto known = std::find(m_names.begin(), m_names.end(), entry.key());
    if (known == m_names.end() && m_entry.empty()) {
      if (const std::string suggestion = did_you_mean(entry.key(), m_names); !suggestion.empty()) {
        return fail(Error{join_sentences({tr("{key} is not a field.", key_path), suggestion})});
      }
      return fail("{key} is not a field; the fields are {names}", key_path, join(m_names, ", "));
    }
    const KnownKeys& inner = known == m_names.end() ? m_entry.front() : m_members[known - m_names.begin()];
    TRY(inner.check(entry.value(), key_path));
  }
  return {};
}

}  // namespace gpuready::formats
