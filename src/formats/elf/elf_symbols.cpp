#include "formats/elf/elf_symbols.h"

#include <elf.h>

#include "formats/elf/string_table.h"
#include "util/byte_source.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

constexpr std::uint16_t k_hidden_version = 0x8000;
constexpr std::uint16_t k_version_index = 0x7FFF;

std::uint32_t gnu_hash_of(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const char c : name) {
    hash = hash * 33 + static_cast<unsigned char>(c);
  }
  return hash;
}

bool is_exported(const Elf64_Sym& symbol) {
  return symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
}

}  // namespace

SymbolReference::SymbolReference(std::string_view symbol_name)
    : name(symbol_name), hash(gnu_hash_of(symbol_name)) {}

ElfSymbols::ElfSymbols(Tables tables) : m_tables(std::make_shared<const Tables>(std::move(tables))) {
  StringTable strings(m_tables->strings);
  read_versions(strings);
  std::unordered_map<std::uint16_t, const NeededVersion*> needs;
  for (const NeededVersion& need : m_needed_versions) {
    needs.emplace(need.index, &need);
  }
  const std::size_t count = m_tables->symbols.size() / sizeof(Elf64_Sym);
  for (std::uint32_t index = 1; index < count; ++index) {
    const auto symbol = value_at<Elf64_Sym>(m_tables->symbols, index * sizeof(Elf64_Sym));
    if (symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && symbol.st_name != 0) {
      SymbolReference& reference = m_imports.emplace_back(strings.at(symbol.st_name));
      reference.index = index;
      const int version = value_at<std::uint16_t>(m_tables->symbol_versions, index * 2UL) & k_version_index;
      if (const NeededVersion* need = mapped_or(needs, version)) {
        reference.version = need->version;
        reference.version_file = need->file;
      }
    } else if (m_tables->gnu_hash.empty()) {
      m_by_name.emplace(strings.at(symbol.st_name), index);
    }
  }
  m_has_all_names = !strings.is_exhausted();
}

void ElfSymbols::read_versions(StringTable& strings) {
  const std::string_view needs = m_tables->needed_versions;
  for (std::uint64_t at = 0; at < needs.size();) {
    const auto file = value_at<Elf64_Verneed>(needs, at);
    // The count bounds the work that a corrupt table can cause.
    for (std::uint64_t entry = at + file.vn_aux; entry < needs.size() && m_needed_versions.size() < 4096;) {
      const auto version = value_at<Elf64_Vernaux>(needs, entry);
      m_needed_versions.push_back({strings.at(file.vn_file), strings.at(version.vna_name),
                                   static_cast<std::uint16_t>(version.vna_other & k_version_index),
                                   (version.vna_flags & VER_FLG_WEAK) != 0});
      entry += version.vna_next == 0 ? needs.size() : version.vna_next;
    }
    at += file.vn_next == 0 ? needs.size() : file.vn_next;
  }
  const std::string_view definitions = m_tables->defined_versions;
  for (std::uint64_t at = 0; at < definitions.size();) {
    const auto version = value_at<Elf64_Verdef>(definitions, at);
    m_defined_versions[version.vd_ndx & k_version_index] =
        strings.at(value_at<Elf64_Verdaux>(definitions, at + version.vd_aux).vda_name);
    at += version.vd_next == 0 ? definitions.size() : version.vd_next;
  }
}

bool ElfSymbols::entry_matches(std::uint64_t index, const SymbolReference& reference) const {
  const auto symbol = value_at<Elf64_Sym>(m_tables->symbols, index * sizeof(Elf64_Sym));
  const std::string_view strings = m_tables->strings;
  const std::size_t name_end = symbol.st_name + reference.name.size();
  if (!is_exported(symbol) || name_end >= strings.size() || strings[name_end] != '\0' ||
      strings.substr(symbol.st_name, reference.name.size()) != reference.name) {
    return false;
  }
  const auto entry = value_at<std::uint16_t>(m_tables->symbol_versions, index * 2);
  const bool hidden = (entry & k_hidden_version) != 0;
  const std::uint16_t version = entry & k_version_index;
  if (reference.version.empty()) {
    return !hidden || version <= 2;  // An unversioned reference also takes the oldest version.
  }
  const auto defined = m_defined_versions.find(version);
  return (version <= VER_NDX_GLOBAL && !hidden) ||
         (defined != m_defined_versions.end() && defined->second == reference.version);
}

std::uint64_t ElfSymbols::find(const SymbolReference& reference) const {
  const std::string_view table = m_tables->gnu_hash;
  if (table.empty()) {
    const auto [begin, end] = m_by_name.equal_range(reference.name);
    const auto found =
        std::find_if(begin, end, [&](const auto& entry) { return entry_matches(entry.second, reference); });
    return found == end ? 0 : found->second;
  }
  // The table is a header, a Bloom filter, the buckets and the chains. The lowest bit ends a chain.
  const auto bucket_count = value_at<std::uint32_t>(table, 0);
  const auto first_hashed = value_at<std::uint32_t>(table, 4);
  const auto filter_words = value_at<std::uint32_t>(table, 8);
  const auto filter = value_at<std::uint64_t>(table, 16 + 8UL * (reference.hash / 64 & (filter_words - 1)));
  if ((filter >> (reference.hash % 64) & 1) == 0 || bucket_count == 0) {
    return 0;
  }
  const std::uint64_t buckets = 16 + 8UL * filter_words;
  const std::uint64_t chains = buckets + 4UL * bucket_count;
  std::uint64_t index = value_at<std::uint32_t>(table, buckets + 4UL * (reference.hash % bucket_count));
  for (; index >= first_hashed && index != 0 && chains + 4 * (index - first_hashed) < table.size(); ++index) {
    const auto link = value_at<std::uint32_t>(table, chains + 4 * (index - first_hashed));
    if ((link | 1) == (reference.hash | 1) && entry_matches(index, reference)) {
      return index;
    }
    if ((link & 1) != 0) {
      break;
    }
  }
  return 0;
}

std::optional<std::uint64_t> ElfSymbols::address_of(std::string_view name) const {
  const std::uint64_t index = find(SymbolReference(name));
  if (index == 0) {
    return std::nullopt;
  }
  return value_at<Elf64_Sym>(m_tables->symbols, index * sizeof(Elf64_Sym)).st_value;
}

bool ElfSymbols::satisfies_version(std::string_view version) const {
  return m_defined_versions.empty() ||
         any(m_defined_versions, [&](const auto& entry) { return entry.second == version; });
}

std::vector<std::string_view> ElfSymbols::defined_versions() const {
  return mapped(m_defined_versions, [](const auto& entry) { return entry.second; });
}

std::vector<std::string_view> ElfSymbols::exported_names() const {
  std::vector<std::string_view> names;
  StringTable strings(m_tables->strings);
  for (std::size_t at = 0; at < m_tables->symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = value_at<Elf64_Sym>(m_tables->symbols, at);
    if (is_exported(symbol)) {
      names.push_back(strings.at(symbol.st_name));
    }
  }
  return names;
}

}  // namespace gpuready::formats
