// A CUDA library can have a gigabyte, and may be truncated or corrupt. So only its headers and dynamic tables
// are read, every size in them is checked against the file, and every loop has a limit. Tables are found
// through segments, as the loader finds them, because the section table is optional.
#include "formats/elf/elf.h"

#include <elf.h>

#include <algorithm>
#include <map>

#include "formats/elf/string_table.h"
#include "util/message.h"

namespace gpuready::formats {
namespace {

// The largest real table seen, libtorch_cpu's strings, has 6 MiB.
constexpr std::uint64_t k_largest_table = 256U << 20;
// A symbol lookup walks one chain. Linkers keep chains to a few symbols.
constexpr std::uint64_t k_longest_hash_chain = 10'000;
constexpr std::size_t k_max_dynamic_entries = 10'000;

tl::unexpected<ElfError> elf_error(std::string reason, ElfError::Kind kind = ElfError::Kind::damaged) {
  return tl::unexpected(ElfError{kind, std::move(reason)});
}

// Reads the file by virtual address, which is how the dynamic section refers to tables.
class MappedImage {
public:
  MappedImage(const ByteSource& file, std::vector<Elf64_Phdr> segments)
      : m_file(file), m_segments(std::move(segments)) {}

  // From `address` to the end of its segment.
  FileRange range_from(std::uint64_t address) const {
    for (const Elf64_Phdr& segment : m_segments) {
      if (address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
        const std::uint64_t inside = address - segment.p_vaddr;
        return {segment.p_offset + inside, segment.p_filesz - inside};
      }
    }
    return {};
  }

  std::optional<std::string> read(std::uint64_t address, std::uint64_t length) const {
    const FileRange range = range_from(address);
    m_refused_large_table |= length > k_largest_table && length <= range.size;
    return length <= std::min(range.size, k_largest_table) ? m_file.read(range.offset, length) : std::nullopt;
  }

  bool refused_large_table() const { return m_refused_large_table; }

  // For tables whose size is not recorded.
  std::string read_up_to(std::uint64_t address, std::uint64_t length) const {
    return read(address, std::min(length, range_from(address).size)).value_or("");
  }

private:
  const ByteSource& m_file;
  std::vector<Elf64_Phdr> m_segments;
  mutable bool m_refused_large_table = false;
};

using DynamicTags = std::map<std::int64_t, std::uint64_t>;

// Reads the GNU hash table and returns the number of symbols, which is where its last chain ends.
std::optional<std::uint64_t> read_gnu_hash(const MappedImage& image, std::uint64_t address,
                                           std::string& table) {
  const std::string header = image.read_up_to(address, 16);
  const std::uint64_t bucket_count = value_at<std::uint32_t>(header, 0);
  const std::uint64_t first_hashed = value_at<std::uint32_t>(header, 4);
  const std::uint64_t buckets = 16 + 8 * std::uint64_t{value_at<std::uint32_t>(header, 8)};
  const std::uint64_t chains = buckets + 4 * bucket_count;
  auto head = image.read(address, chains);
  if (!head || bucket_count == 0) {
    return std::nullopt;
  }
  table = std::move(*head);
  std::uint64_t last = 0;
  for (std::uint64_t at = buckets; at < chains; at += 4) {
    last = std::max<std::uint64_t>(last, value_at<std::uint32_t>(table, at));
  }
  if (last == 0 || last < first_hashed) {
    return first_hashed;
  }
  const std::uint64_t last_chain = chains + 4 * (last - first_hashed);
  std::uint64_t chain_length = 0;
  for (std::uint64_t at = chains; chain_length <= k_longest_hash_chain; at += 4) {
    if (at + 4 > table.size()) {
      table += image.read_up_to(address + table.size(), std::max(at, last_chain) + 256 - table.size());
    }
    if (std::max(at, last_chain) + 4 > table.size()) {
      break;
    }
    const bool ends_chain = (value_at<std::uint32_t>(table, at) & 1) != 0;
    if (ends_chain && at >= last_chain) {
      table.resize(at + 4);
      return first_hashed + (at - chains) / 4 + 1;
    }
    chain_length = ends_chain ? 0 : chain_length + 1;
  }
  return std::nullopt;
}

std::optional<ElfSymbols::Tables> read_symbol_tables(const MappedImage& image, DynamicTags& tags,
                                                     std::uint64_t min_symbols) {
  ElfSymbols::Tables tables;
  std::optional<std::uint64_t> count = 0;
  if (tags.contains(DT_GNU_HASH)) {
    count = read_gnu_hash(image, tags[DT_GNU_HASH], tables.gnu_hash);
  } else if (tags.contains(DT_HASH)) {
    count = value_at<std::uint32_t>(image.read_up_to(tags[DT_HASH], 8), 4);
  }
  const std::uint64_t symbol_count = std::max(count.value_or(0), min_symbols);
  auto symbols = image.read(tags[DT_SYMTAB], symbol_count * sizeof(Elf64_Sym));
  auto strings = image.read(tags[DT_STRTAB], tags[DT_STRSZ]);
  if (!count || !symbols || !strings || strings->empty()) {
    return std::nullopt;
  }
  tables.symbols = std::move(*symbols);
  tables.strings = std::move(*strings);
  if (tags.contains(DT_VERSYM)) {
    tables.symbol_versions = image.read_up_to(tags[DT_VERSYM], symbol_count * 2);
  }
  if (tags.contains(DT_VERNEED)) {
    tables.needed_versions = image.read_up_to(tags[DT_VERNEED], 2048 + 512 * tags[DT_VERNEEDNUM]);
  }
  if (tags.contains(DT_VERDEF)) {
    tables.defined_versions = image.read_up_to(tags[DT_VERDEF], 256 + 64 * tags[DT_VERDEFNUM]);
  }
  return tables;
}

tl::expected<ElfObject, ElfError> parse_dynamic(const ByteSource& file, const MappedImage& image,
                                                std::string_view dynamic, ElfObject object) {
  DynamicTags tags;
  std::vector<std::uint64_t> needed;
  for (std::size_t at = 0; value_at<Elf64_Dyn>(dynamic, at).d_tag != DT_NULL; at += sizeof(Elf64_Dyn)) {
    const auto entry = value_at<Elf64_Dyn>(dynamic, at);
    tags[entry.d_tag] = entry.d_un.d_val;
    if (entry.d_tag == DT_NEEDED) {
      needed.push_back(entry.d_un.d_val);
    }
    if (needed.size() + tags.size() > k_max_dynamic_entries) {
      return elf_error(tr("its dynamic section has more than {limit} entries", k_max_dynamic_entries));
    }
  }
  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    if (tags.contains(table)) {
      object.relocations.push_back({image.range_from(tags[table]).offset, tags[size]});
    }
  }
  auto tables = read_symbol_tables(image, tags, 0);
  if (tables && tables->symbols.size() <= sizeof(Elf64_Sym)) {
    // GNU ld's hash table for a library that exports nothing does not tell how many symbols it imports.
    const auto used = relocated_symbols(file, object);
    tables = read_symbol_tables(image, tags, used.empty() ? 0 : std::uint64_t{*used.rbegin()} + 1);
  }
  if (!tables && image.refused_large_table()) {
    return elf_error(tr("one of its symbol tables is larger than {size}", format_bytes(k_largest_table)));
  }
  if (!tables) {
    return elf_error(tr("its symbol tables are corrupt"));
  }
  StringTable strings(tables->strings);
  const auto text = [&](std::int64_t tag) -> std::optional<std::string> {
    return tags.contains(tag) ? std::optional(std::string(strings.at(tags[tag]))) : std::nullopt;
  };
  for (const std::uint64_t offset : needed) {
    object.needed.emplace_back(strings.at(offset));
    if (object.needed.back().empty()) {
      return elf_error(tr("its list of needed libraries is corrupt"));
    }
  }
  object.soname = text(DT_SONAME).value_or("");
  object.runpath = text(DT_RUNPATH);
  object.rpath = object.runpath ? std::nullopt : text(DT_RPATH);
  object.skips_default_folders = (tags[DT_FLAGS_1] & DF_1_NODEFLIB) != 0;
  object.symbols = ElfSymbols(std::move(*tables));
  if (!object.symbols.has_all_names()) {
    return elf_error(tr("its symbol tables are corrupt"));
  }
  return object;
}

}  // namespace

tl::expected<ElfObject, ElfError> parse_elf(const ByteSource& file) {
  const std::string start =
      file.read(0, std::min<std::uint64_t>(file.size(), sizeof(Elf64_Ehdr))).value_or("");
  if (!start.starts_with(ELFMAG)) {
    return elf_error(file.size() == 0 ? tr("the file is empty") : tr("it has no ELF header"),
                     ElfError::Kind::not_elf);
  }
  if (start.size() < sizeof(Elf64_Ehdr)) {
    return elf_error(tr("it is cut off after {size} bytes", file.size()));
  }
  const auto header = value_at<Elf64_Ehdr>(start, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
      (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)) {
    return elf_error(tr("it is built for another kind of processor"), ElfError::Kind::foreign);
  }
  const auto table = file.read(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  if (!table) {
    return elf_error(tr("it is cut off after {size} bytes", file.size()));
  }
  std::vector<Elf64_Phdr> segments;
  std::optional<Elf64_Phdr> dynamic;
  for (std::size_t at = 0; at < table->size(); at += sizeof(Elf64_Phdr)) {
    const auto segment = value_at<Elf64_Phdr>(*table, at);
    if (segment.p_type == PT_DYNAMIC) {
      dynamic = segment;
    } else if (segment.p_type == PT_LOAD && segment.p_filesz > 0) {
      if (!file.holds(segment.p_offset, segment.p_filesz)) {
        return elf_error(tr("it is cut off: it has {size} bytes and should have at least {expected}",
                            file.size(), std::max(header.e_shoff, segment.p_offset + segment.p_filesz)));
      }
      segments.push_back(segment);
    }
  }
  if (!dynamic) {
    return elf_error(tr("it is not a shared library"), ElfError::Kind::not_elf);
  }
  ElfObject object{.platform = header.e_machine == EM_X86_64 ? "x86_64" : "aarch64"};
  object.base_address = segments.empty() ? 0 : segments.front().p_vaddr - segments.front().p_offset;
  const MappedImage image(file, std::move(segments));
  object.section_table_missing = !file.holds(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  return parse_dynamic(file, image, image.read_up_to(dynamic->p_vaddr, dynamic->p_filesz), std::move(object));
}

std::optional<FileRange> find_elf_section(const ByteSource& file, std::string_view name) {
  const auto header = value_at<Elf64_Ehdr>(file.read(0, sizeof(Elf64_Ehdr)).value_or(""), 0);
  const std::string table = file.read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)).value_or("");
  const auto names_section = value_at<Elf64_Shdr>(table, header.e_shstrndx * sizeof(Elf64_Shdr));
  const std::string names =
      file.read(names_section.sh_offset, std::min(names_section.sh_size, k_largest_table)).value_or("");
  StringTable strings(names);
  for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Shdr)) {
    const auto section = value_at<Elf64_Shdr>(table, at);
    if (section.sh_type != SHT_NOBITS && strings.at(section.sh_name) == name) {
      return FileRange{section.sh_offset, section.sh_size};
    }
  }
  return std::nullopt;
}

std::set<std::uint32_t> relocated_symbols(const ByteSource& file, const ElfObject& object) {
  std::set<std::uint32_t> indexes;
  for (const FileRange& range : object.relocations) {
    const std::string table = file.read(range.offset, std::min(range.size, k_largest_table)).value_or("");
    for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Rela)) {
      indexes.insert(ELF64_R_SYM(value_at<Elf64_Rela>(table, at).r_info));
    }
  }
  return indexes;
}

}  // namespace gpuready::formats
