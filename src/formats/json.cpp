#include "formats/json.h"

#include <unordered_map>

#include "util/text.h"

namespace gpuready::formats {
namespace {

// The depth is limited because copying and comparing JSON is recursive.
constexpr std::size_t k_deepest_json = 100;
constexpr std::size_t k_most_json_values = 2'000'000;

// The library's own builder has no limits, and searches all of an object's members to add one.
class JsonBuilder {
public:
  explicit JsonBuilder(std::size_t text_size) : m_text_size(text_size) {}

  Result<Json> take() { return m_problem ? Result<Json>(fail(*m_problem)) : std::move(m_open[0].values[0]); }

  // What Json::sax_parse calls.
  bool null() { return add(Json()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool end_array() { return add(close().values); }

  bool key(std::string& name) {
    m_open.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() {
    Container closed = close();
    Json::object_t members;
    members.reserve(closed.keys.size());
    std::unordered_map<std::string_view, Json*> by_name;
    for (std::size_t i = 0; i < closed.keys.size(); ++i) {
      // Of two members with one name, the later one wins, as in Python.
      Json*& member = by_name[closed.keys[i]];
      if (member == nullptr) {
        member = &members.emplace_back(closed.keys[i], nullptr).second;
      }
      *member = std::move(closed.values[i]);
    }
    return add(std::move(members));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) {
    const bool is_syntax = dynamic_cast<const Json::parse_error*>(&error) != nullptr;
    if (is_syntax && position > m_text_size) {
      return refuse(tr_plural("it is cut off: the JSON ends unfinished after {count} byte",
                              "it is cut off: the JSON ends unfinished after {count} bytes", m_text_size));
    }
    return refuse(tr("it is not JSON ({reason})",
                     split_once(split_once(error.what(), "] ").second, "; last read").first));
  }

private:
  struct Container {
    Strings keys;
    Json::array_t values;
  };

  bool refuse(std::string reason) {
    m_problem = Error{std::move(reason)};
    return false;
  }

  bool add(Json value) {
    m_open.back().values.push_back(std::move(value));
    return ++m_count <= k_most_json_values ||
           refuse(tr("it has more than {limit} values", k_most_json_values));
  }

  bool open() {
    m_open.emplace_back();
    return m_open.size() - 1 <= k_deepest_json ||
           refuse(tr("it is nested more than {limit} levels deep", k_deepest_json));
  }

  Container close() {
    Container closed = std::move(m_open.back());
    m_open.pop_back();
    return closed;
  }

  std::size_t m_text_size;
  std::vector<Container> m_open = std::vector<Container>(1);
  std::size_t m_count = 0;
  std::optional<Error> m_problem;
};

}  // namespace

Result<Json> parse_json(std::string_view text) {
  if (trim(text).empty()) {
    return fail("it is empty");
  }
  JsonBuilder builder(text.size());
  Json::sax_parse(text, &builder);
  return builder.take();
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gpuready::formats
