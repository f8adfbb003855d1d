#include "formats/json_codec.h"

#include "formats/json.h"

namespace gpuready::formats::codec {
namespace {

std::size_t position_in(std::string_view names, std::string_view name) {
  for (std::size_t position = 0; !names.empty(); ++position) {
    const auto [listed, rest] = split_once(names, ", ");
    if (listed == name) {
      return position;
    }
    names = rest;
  }
  return std::string_view::npos;
}

}  // namespace

std::string Reader::path() const {
  if (m_parent == nullptr) {
    return "JSON";
  }
  const bool is_top = m_parent->m_parent == nullptr;
  if (m_key == nullptr) {
    return fmt::format("{}[{}]", is_top ? "" : m_parent->path(), m_index);
  }
  return is_top ? *m_key : m_parent->path() + "." + *m_key;
}

void Reader::reject(std::string message) const {
  if (!*m_error) {
    *m_error = Error{std::move(message)};
  }
}

bool Reader::is_null() const {
  return m_json->is_null();
}

bool Reader::boolean() const {
  if (!m_json->is_boolean()) {
    reject(tr("{field} should be true or false", path()));
    return false;
  }
  return m_json->get<bool>();
}

std::int64_t Reader::integer(std::int64_t least, std::uint64_t most) const {
  if (m_json->is_number_integer()) {
    const auto value = m_json->get<std::int64_t>();
    const bool is_negative = !m_json->is_number_unsigned() && value < 0;
    if (is_negative ? value >= least : static_cast<std::uint64_t>(value) <= most) {
      return value;
    }
  }
  reject(tr("{field} should be a whole number in range", path()));
  return 0;
}

double Reader::number() const {
  if (!m_json->is_number()) {
    reject(tr("{field} should be a number", path()));
    return 0;
  }
  return m_json->get<double>();
}

std::string_view Reader::text() const {
  if (!m_json->is_string()) {
    reject(tr("{field} should be a string", path()));
    return "";
  }
  return m_json->get_ref<const std::string&>();
}

std::size_t Reader::choice(std::string_view names) const {
  const std::size_t position = position_in(names, m_json->is_string() ? text() : "");
  if (position == std::string_view::npos) {
    reject(tr("{field} should be one of {choices}", path(), names));
    return 0;
  }
  return position;
}

std::size_t Reader::list_size() const {
  if (!m_json->is_array()) {
    reject(tr("{field} should be a list", path()));
  }
  return *m_error ? 0 : m_json->size();
}

Reader Reader::element(std::size_t index) const {
  Reader inner((*m_json)[index], *m_error);
  inner.m_parent = this;
  inner.m_index = index;
  return inner;
}

std::size_t Reader::object_size() const {
  if (!m_json->is_object()) {
    reject(m_parent == nullptr ? tr("the content should be an object")
                               : tr("{field} should be an object", path()));
  }
  return *m_error ? 0 : m_json->size();
}

Reader Reader::entry(std::size_t index) const {
  const auto& [key, value] = *(m_json->get_ref<const Json::object_t&>().begin() + static_cast<long>(index));
  Reader inner(value, *m_error);
  inner.m_parent = this;
  inner.m_key = &key;
  return inner;
}

std::size_t Reader::key_among(std::string_view names) const {
  return position_in(names, *m_key);
}

void Writer::set(bool value) const {
  m_json = value;
}

void Writer::set(std::int64_t value) const {
  m_json = value;
}

void Writer::set(std::uint64_t value) const {
  m_json = value;
}

void Writer::set(double value) const {
  m_json = value;
}

void Writer::set(std::string_view value) const {
  m_json = std::string(value);
}

void Writer::start_list() const {
  m_json = Json::array();
}

Writer Writer::add_element() const {
  return Writer(m_json.emplace_back());
}

void Writer::start_object() const {
  m_json = Json::object();
}

Writer Writer::add_entry(std::string_view key) const {
  return Writer(m_json.get_ref<Json::object_t&>().emplace_back(key, nullptr).second);
}

Result<void> read_text(std::string_view text, const std::function<void(const Reader&)>& read) {
  return parse_json(text).and_then([&](const Json& json) {
    std::optional<Error> error;
    read(Reader(json, error));
    return error ? Result<void>(fail(*error)) : Result<void>();
  });
}

std::string write_line(const std::function<void(Writer)>& write) {
  Json json;
  write(Writer(json));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gpuready::formats::codec
