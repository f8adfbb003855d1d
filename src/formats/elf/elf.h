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

struct ElfProblem {
  enum class Kind { not_elf, foreign, damaged };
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
  // The loader never reads the section table at the file's end, so such a file still loads.
  bool tail_missing = false;
};

// Reads the headers and the dynamic tables. Like the loader, it goes by segments and not by sections.
tl::expected<ElfObject, ElfProblem> parse_elf(const ByteSource& file);

std::optional<FileRange> find_elf_section(const ByteSource& file, std::string_view name);

// The symbols that relocations refer to. The loader looks up no others, even if they are undefined.
std::set<std::uint32_t> relocated_symbols(const ByteSource& file, const ElfObject& object);

// The C++ name of a symbol; other symbols stay as they are.
std::string demangle(const std::string& symbol);

}  // namespace gpuready::formats
