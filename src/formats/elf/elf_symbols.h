#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gpuready::formats {

class StringTable;

struct SymbolReference {
  explicit SymbolReference(std::string_view symbol_name);

  std::string_view name;
  std::uint32_t hash;
  std::string_view version;       // empty for an unversioned reference
  std::string_view version_file;  // the library that the version was recorded against
  std::uint32_t index = 0;
};

struct NeededVersion {
  std::string_view file;
  std::string_view version;
  std::uint16_t index = 0;
  bool weak = false;
};

// An object's dynamic symbols, looked up by glibc's rules. The views stay valid while any copy lives.
class ElfSymbols {
public:
  struct Tables {
    std::string symbols;
    std::string strings;
    std::string gnu_hash;
    std::string symbol_versions;
    std::string needed_versions;
    std::string defined_versions;
  };

  ElfSymbols() : ElfSymbols(Tables{}) {}
  explicit ElfSymbols(Tables tables);

  // The undefined symbols that must be found; weak ones are left out.
  const std::vector<SymbolReference>& imports() const { return m_imports; }
  const std::vector<NeededVersion>& needed_versions() const { return m_needed_versions; }

  bool defines(const SymbolReference& reference) const { return find(reference) != 0; }
  // Its address in the file's own address space, before the loader moves it.
  std::optional<std::uint64_t> address_of(std::string_view name) const;
  // A library with no versions at all satisfies every need, as it does for the loader.
  bool satisfies_version(std::string_view version) const;
  std::vector<std::string_view> defined_versions() const;
  std::vector<std::string_view> exported_names() const;

  // False if the string table reached its read limit, which only a corrupt file does.
  bool has_all_names() const { return m_has_all_names; }

private:
  void read_versions(StringTable& strings);
  // The index of the definition, or 0.
  std::uint64_t find(const SymbolReference& reference) const;
  bool entry_matches(std::uint64_t index, const SymbolReference& reference) const;

  std::shared_ptr<const Tables> m_tables;
  std::vector<SymbolReference> m_imports;
  std::vector<NeededVersion> m_needed_versions;
  std::unordered_map<std::uint16_t, std::string_view> m_defined_versions;
  // Filled only for old objects, which have no GNU hash table.
  std::unordered_multimap<std::string_view, std::uint32_t> m_by_name;
  bool m_has_all_names = true;
};

}  // namespace gpuready::formats
