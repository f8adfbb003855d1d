#pragma once

// Converts between JSON and any struct that declares GPUREADY_FIELDS. The templates only walk the struct.
// Reader and Writer do all work on the JSON, so that the library's code is compiled once and not for every
// struct.

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "util/fields.h"
#include "util/result.h"

namespace gpuready::formats {

using Json = nlohmann::ordered_json;

namespace codec {

template <typename T>
concept Record = requires {
  T::k_field_names;
};
template <typename T>
concept Optional = requires(T value) {
  value.has_value();
};
template <typename T>
concept Dictionary = requires {
  typename T::mapped_type;
};
template <typename T>
concept List = requires(T value) {
  value.emplace_back();
};
// A type that is stored as its text.
template <typename T>
concept Name = requires {
  T::from_text("");
};

// One value of a document. The first value of a wrong type sets the error; after that, containers look empty.
class Reader {
public:
  Reader(const Json& json, std::optional<Error>& error) : m_json(&json), m_error(&error) {}

  bool is_null() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::uint64_t most) const;
  double number() const;
  std::string_view text() const;
  // The position of the value in a list of names such as "a, b, c".
  std::size_t choice(std::string_view names) const;

  std::size_t list_size() const;
  Reader element(std::size_t index) const;
  std::size_t object_size() const;
  Reader entry(std::size_t index) const;
  // The position of the entry's key in a list of names such as "a, b, c"; npos if it is not there.
  std::size_t key_among(std::string_view names) const;
  const std::string& key() const { return *m_key; }

private:
  std::string path() const;
  void reject(std::string message) const;

  const Json* m_json;
  std::optional<Error>* m_error;
  const Reader* m_parent = nullptr;
  const std::string* m_key = nullptr;  // null in a list
  std::size_t m_index = 0;
};

class Writer {
public:
  explicit Writer(Json& json) : m_json(json) {}

  void set(bool value) const;
  void set(std::int64_t value) const;
  void set(std::uint64_t value) const;
  void set(double value) const;
  void set(std::string_view value) const;
  void start_list() const;
  Writer add_element() const;
  void start_object() const;
  // The key must be new.
  Writer add_entry(std::string_view key) const;

private:
  Json& m_json;
};

template <typename T>
void read(const Reader& reader, T& value) {
  if constexpr (Optional<T>) {
    if (reader.is_null()) {
      value.reset();
    } else {
      read(reader, value ? *value : value.emplace());
    }
  } else if constexpr (List<T>) {
    value.clear();
    for (std::size_t i = 0; i < reader.list_size(); ++i) {
      read(reader.element(i), value.emplace_back());
    }
  } else if constexpr (Record<T>) {
    // Absent members keep their defaults and unknown ones are ignored, so a format can gain members.
    for (std::size_t i = 0; i < reader.object_size(); ++i) {
      const Reader entry = reader.entry(i);
      std::size_t skip = entry.key_among(T::k_field_names);
      value.with_fields(
          [&](auto&... members) { return ((skip-- == 0 && (read(entry, members), true)) || ...); });
    }
  } else if constexpr (Dictionary<T>) {
    for (std::size_t i = 0; i < reader.object_size(); ++i) {
      const Reader entry = reader.entry(i);
      if constexpr (Name<typename T::key_type>) {
        read(entry, value[T::key_type::from_text(entry.key())]);
      } else {
        read(entry, value[entry.key()]);
      }
    }
  } else if constexpr (Name<T>) {
    value = T::from_text(reader.text());
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(reader.choice(value_names(value)));
  } else if constexpr (std::is_same_v<T, bool>) {
    value = reader.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    value = static_cast<T>(reader.integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(reader.number());
  } else {
    value = reader.text();
  }
}

template <typename T>
void write(Writer writer, const T& value) {
  if constexpr (Optional<T>) {
    if (value) {
      write(writer, *value);
    }
  } else if constexpr (List<T>) {
    writer.start_list();
    for (const auto& element : value) {
      write(writer.add_element(), element);
    }
  } else if constexpr (Record<T>) {
    writer.start_object();
    std::size_t index = 0;
    value.with_fields([&](const auto&... members) {
      (write(writer.add_entry(listed_name(T::k_field_names, index++)), members), ...);
    });
  } else if constexpr (Dictionary<T>) {
    writer.start_object();
    for (const auto& [key, member] : value) {
      if constexpr (Name<typename T::key_type>) {
        write(writer.add_entry(key.text()), member);
      } else {
        write(writer.add_entry(key), member);
      }
    }
  } else if constexpr (Name<T>) {
    write(writer, value.text());
  } else if constexpr (std::is_enum_v<T>) {
    writer.set(name_of(value));
  } else if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
    writer.set(value);
  } else if constexpr (std::is_integral_v<T>) {
    writer.set(static_cast<std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>(value));
  } else {
    writer.set(std::string_view(value));
  }
}

Result<void> read_text(std::string_view text, const std::function<void(const Reader&)>& read);
std::string write_line(const std::function<void(Writer)>& write);

}  // namespace codec

// Changes only the members and dictionary entries that `json` has.
template <typename T>
Result<void> decode_into(const Json& json, T& value) {
  std::optional<Error> error;
  codec::read(codec::Reader(json, error), value);
  return error ? Result<void>(fail(*error)) : Result<void>();
}

template <typename T>
Result<T> decode(const Json& json) {
  T value{};
  return decode_into(json, value).map([&] { return std::move(value); });
}

template <typename T>
Result<T> parse_json_as(std::string_view text) {
  T value{};
  return codec::read_text(text, [&](const codec::Reader& reader) { codec::read(reader, value); }).map([&] {
    return std::move(value);
  });
}

// One line of JSON, without a line break.
template <typename T>
std::string json_line(const T& value) {
  return codec::write_line([&](codec::Writer writer) { codec::write(writer, value); });
}

}  // namespace gpuready::formats
