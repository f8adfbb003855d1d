#pragma once

#include <tl/expected.hpp>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/elf/elf_symbols.h"
#include "util/byte_source.h"
#include "util/text.h"

namespace gpuready::formats {

struct FileRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct ElfError {
  enum class Kind { not_elf, foreign, damaged };  // `foreign` is for another processor
  Kind kind;
  std::string reason;
};

// What the dynamic loader uses of a 64-bit little-endian library or program.
struct ElfObject {
  std::string platform;  // "x86_64" or "aarch64"
  std::string soname;
  Strings needed;
  std::optional<std::string> rpath;
  std::optional<std::string> runpath;
  bool skips_default_folders = false;
  ElfSymbols symbols;
  std::vector<FileRange> relocations;
  // The address of the file's first byte, before the loader moves it.
  std::uint64_t base_address = 0;
  // The file is truncated after its segments. It still loads, because the loader ignores the section table.
  bool section_table_missing = false;
};

tl::expected<ElfObject, ElfError> parse_elf(const ByteSource& file);

std::optional<FileRange> find_elf_section(const ByteSource& file, std::string_view name);

// The indexes of the symbols that relocations use. The loader resolves only these.
std::set<std::uint32_t> relocated_symbols(const ByteSource& file, const ElfObject& object);

// The C++ name of a symbol; other symbols stay as they are.
std::string demangle(const std::string& symbol);

}  // namespace gpuready::formats
