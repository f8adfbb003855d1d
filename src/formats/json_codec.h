#pragma once

// Converts between JSON and any struct that declares GPUREADY_FIELDS. It is slow to compile: include it in
// source files only.

#include <nlohmann/json.hpp>

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/result.h"

namespace gpuready::formats {

using Json = nlohmann::ordered_json;

Result<Json> parse_json(std::string_view text);
// Invalid UTF-8, which file names may hold, becomes U+FFFD.
std::string json_text(const Json& json);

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

// The first value that had the wrong shape.
struct Mismatch {
  std::string path;
  std::string expected;
};
using Outcome = std::optional<Mismatch>;

inline Outcome inside(std::string_view step, Outcome outcome) {
  if (outcome) {
    outcome->path.insert(0, step);
  }
  return outcome;
}

template <typename T>
Outcome read(const Json& json, T& value);

// Absent members keep their defaults and unknown ones are ignored, so a format can gain members.
template <typename T>
Outcome read_member(const Json& object, std::string_view name, T& member) {
  const auto found = object.find(std::string(name));
  return found == object.end() ? std::nullopt : inside("." + std::string(name), read(*found, member));
}

template <typename T>
Outcome read_scalar(const Json& json, T& value) {
  if constexpr (std::is_enum_v<T>) {
    for (std::size_t i = 0; json.is_string() && !listed_name(value_names(value), i).empty(); ++i) {
      if (listed_name(value_names(value), i) == json.get_ref<const std::string&>()) {
        value = static_cast<T>(i);
        return std::nullopt;
      }
    }
    return Mismatch{"", fmt::format("one of {}", value_names(value))};
  } else {
    if constexpr (std::is_same_v<T, bool>) {
      if (!json.is_boolean()) {
        return Mismatch{"", "true or false"};
      }
    } else if constexpr (std::is_integral_v<T>) {
      if (!json.is_number_integer() || !std::in_range<T>(json.get<std::int64_t>())) {
        return Mismatch{"", "a whole number in range"};
      }
    } else if constexpr (std::is_floating_point_v<T>) {
      if (!json.is_number()) {
        return Mismatch{"", "a number"};
      }
    } else if (!json.is_string()) {
      return Mismatch{"", "a string"};
    }
    json.get_to(value);
    return std::nullopt;
  }
}

template <typename T>
Outcome read(const Json& json, T& value) {
  Outcome outcome;
  if constexpr (Optional<T>) {
    auto content = value.value_or(typename T::value_type{});
    outcome = json.is_null() ? std::nullopt : read(json, content);
    value = json.is_null() ? T() : T(std::move(content));
  } else if constexpr (Name<T>) {
    std::string text;
    outcome = read_scalar(json, text);
    value = T::from_text(text);
  } else if constexpr (List<T>) {
    if (!json.is_array()) {
      return Mismatch{"", "a list"};
    }
    value.clear();
    for (std::size_t i = 0; i < json.size() && !outcome; ++i) {
      outcome = inside(fmt::format("[{}]", i), read(json[i], value.emplace_back()));
    }
  } else if constexpr (Record<T> || Dictionary<T>) {
    if (!json.is_object()) {
      return Mismatch{"", "an object"};
    }
    if constexpr (Record<T>) {
      std::size_t index = 0;
      const auto next = [&](auto& member) {
        return read_member(json, listed_name(T::k_field_names, index++), member);
      };
      value.with_fields(
          [&](auto&... members) { return (static_cast<bool>(outcome = next(members)) || ...); });
    } else {
      for (auto entry = json.begin(); entry != json.end() && !outcome; ++entry) {
        if constexpr (Name<typename T::key_type>) {
          outcome =
              inside("." + entry.key(), read(entry.value(), value[T::key_type::from_text(entry.key())]));
        } else {
          outcome = inside("." + entry.key(), read(entry.value(), value[entry.key()]));
        }
      }
    }
  } else {
    outcome = read_scalar(json, value);
  }
  return outcome;
}

}  // namespace codec

template <typename T>
Json encode(const T& value) {
  if constexpr (codec::Record<T>) {
    Json object = Json::object();
    std::size_t index = 0;
    const auto add = [&](const auto& member) {
      object[std::string(listed_name(T::k_field_names, index++))] = encode(member);
    };
    value.with_fields([&](const auto&... members) { (add(members), ...); });
    return object;
  } else if constexpr (codec::Optional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (codec::Dictionary<T>) {
    Json object = Json::object();
    for (const auto& [key, member] : value) {
      if constexpr (codec::Name<typename T::key_type>) {
        object[key.text()] = encode(member);
      } else {
        object[key] = encode(member);
      }
    }
    return object;
  } else if constexpr (codec::List<T>) {
    Json array = Json::array();
    for (const auto& element : value) {
      array.push_back(encode(element));
    }
    return array;
  } else if constexpr (codec::Name<T>) {
    return value.text();
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value));
  } else {
    return value;
  }
}

// Changes only the members and dictionary entries that `json` has.
template <typename T>
Result<void> decode_into(const Json& json, T& value) {
  if (const codec::Outcome mismatch = codec::read(json, value)) {
    return fail("{} should be {}", mismatch->path.empty() ? "the content" : mismatch->path.substr(1),
                mismatch->expected);
  }
  return {};
}

template <typename T>
Result<T> decode(const Json& json) {
  T value{};
  return decode_into(json, value).map([&] { return std::move(value); });
}

}  // namespace gpuready::formats
