#pragma once

#include "formats/json_codec.h"
#include "util/text.h"

// decode() ignores unknown keys, so that files which programs write can gain members. In a file that a person
// writes, an unknown key is a mistake that would silently drop a setting.
namespace gpuready::formats {

// The keys that a table may have, at every depth. For a list, these are the keys of its elements.
class KnownKeys {
public:
  // Adds the GPUREADY_FIELDS of these types and of all that they hold. Several can describe one table.
  template <typename... Types>
  static KnownKeys of() {
    KnownKeys keys;
    (keys.add<Types>(), ...);
    return keys;
  }

  // Adds `name` as a known key, and returns the keys under it.
  KnownKeys& member(std::string_view name);
  // The keys of each entry, for a table whose entries may have any name.
  KnownKeys& each_entry();

  // The error names the first unknown key, after `path`, and the nearest known one. Values of the wrong type
  // are left to decode().
  Result<void> check(const Json& json, const std::string& path = "") const;

private:
  template <typename T>
  void add() {
    if constexpr (codec::Optional<T> || codec::List<T>) {
      add<typename T::value_type>();
    } else if constexpr (codec::Dictionary<T>) {
      each_entry().add<typename T::mapped_type>();
    } else if constexpr (codec::Record<T>) {
      std::size_t index = 0;
      T().with_fields([&]<typename... Members>(const Members&... /*members*/) {
        (member(listed_name(T::k_field_names, index++)).template add<Members>(), ...);
      });
    }
  }

  Strings m_names;
  std::vector<KnownKeys> m_members;  // one for each name
  std::vector<KnownKeys> m_entry;    // one or none
};

}  // namespace gpuready::formats
