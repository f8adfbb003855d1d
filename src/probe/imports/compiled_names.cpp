// A compiled module makes its names from strings in its library. Cython lists all that it uses. Other tools
// may join names from pieces, so for them a name must be missing from the module's stub too.
#include "probe/imports/compiled_names.h"

#include <zlib.h>

#include "formats/elf/elf.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr std::uint64_t k_largest_constants = 4U << 20;
// Every table of Cython's has this string.
constexpr std::string_view k_cython_string = "__test__";

// From release 3.1, Cython keeps its strings in one stream, without separators. Empty unless that is zlib's.
std::string inflate_cython_strings(std::string_view constants) {
  constexpr std::string_view k_zlib_header = "\x78\xda";
  constexpr std::size_t k_most_ratio = 16;
  constexpr int k_most_attempts = 50;
  std::size_t at = constants.find(k_zlib_header);
  std::string text(
      at == std::string_view::npos ? 0 : std::min(constants.size() * k_most_ratio, k_largest_constants),
      '\0');
  for (int attempt = 0; at != std::string_view::npos && attempt < k_most_attempts; ++attempt) {
    uLongf size = text.size();
    if (uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
                   reinterpret_cast<const Bytef*>(constants.data() + at), constants.size() - at) == Z_OK &&
        contains({text.data(), size}, k_cython_string)) {
      return text.substr(0, size);
    }
    at = constants.find(k_zlib_header, at + 1);
  }
  return "";
}

std::string without_extensions(const std::string& library) {
  return join_path(parent_of(library), split_once(file_name(library), ".").first);
}

// Whether the source of a Cython module shows all its names.
bool is_whole_source(std::string_view source) {
  return !source.empty() && !contains(source, "include \"") && !contains(source, "include '") &&
         !contains(source, "import *") && !contains(source, "globals()");
}

}  // namespace

bool contains_word(std::string_view text, std::string_view word) {
  const auto is_in_word = [&](std::size_t at) {
    return at < text.size() && (is_alphanumeric(text[at]) || text[at] == '_');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_in_word(at - 1) && !is_in_word(at + word.size())) {
      return true;
    }
  }
  return false;
}

bool only_forwards(const std::string& library) {
  const auto file = os::OpenFile::open(library);
  return file && formats::find_elf_section(*file, ".text") && !formats::find_elf_section(*file, ".rodata");
}

const std::string& CompiledNames::text_of(const std::string& path) {
  const auto [entry, is_new] = m_texts.try_emplace(path);
  if (is_new) {
    entry->second = os::read_text(path).value_or("");
  }
  return entry->second;
}

const std::string& CompiledNames::constants_of(const std::string& library) {
  const auto [entry, is_new] = m_constants.try_emplace(library);
  if (const auto file = is_new ? os::OpenFile::open(library) : fail(Error())) {
    std::string& constants = entry->second;
    if (const auto section = formats::find_elf_section(*file, ".rodata");
        section && section->size <= k_largest_constants) {
      constants = file->read(section->offset, section->size).value_or("");
    }
    if (contains(constants, "cython_runtime") && !contains(constants, k_cython_string)) {
      constants += inflate_cython_strings(constants);
    }
  }
  return entry->second;
}

const std::string& CompiledNames::stub_of(const Module& module) {
  const std::string stem = without_extensions(module.library);
  const std::string& stub = text_of(stem + ".pyi");
  return stub.empty() ? text_of(stem + "/__init__.pyi") : stub;
}

Strings CompiledNames::bundled_dependencies(const std::string& library) const {
  const auto file = os::OpenFile::open(library);
  const auto object = file ? formats::parse_elf(*file) : tl::unexpected(formats::ElfError());
  const std::string folder = parent_of(library);
  Strings paths;
  for (const SiteFile& each : m_site.libraries) {
    if (object && is_under(each.path, folder) && has(object->needed, file_name(each.path))) {
      paths.push_back(each.path);
    }
  }
  return paths;
}

// The library that has the module's code.
const std::string& CompiledNames::implementation_of(const std::string& library) {
  const auto [entry, is_new] = m_implementations.try_emplace(library, library);
  if (is_new && constants_of(library).empty() && only_forwards(library)) {
    const Strings needed = bundled_dependencies(library);
    entry->second = needed.size() == 1 ? needed.front() : library;
  }
  return entry->second;
}

bool CompiledNames::may_spell(const std::string& library, std::string_view name) {
  const std::string& constants = constants_of(library);
  const bool has_separators =
      !contains(constants, "decompress") && contains(constants, std::string(k_cython_string) + '\0');
  return !contains(constants, "cython_runtime") || !contains(constants, k_cython_string) ||
         contains(constants, std::string(name).append(has_separators ? 1 : 0, '\0'));
}

Truth CompiledNames::has_name(const Module& module, std::string_view name) {
  if (module.library.empty() || name.starts_with("__")) {
    return std::nullopt;
  }
  const std::string& stub = stub_of(module);
  const std::string& constants = constants_of(implementation_of(module.library));
  if (contains_word(stub, name)) {
    const bool is_function = contains(stub, fmt::format("\ndef {}(", name));
    return is_function && contains_word(constants, name) ? Truth(true) : std::nullopt;
  }
  if (constants.empty()) {
    return std::nullopt;
  }
  if (!contains(constants, "cython_runtime")) {
    return contains(constants, name) || stub.empty() || contains(stub, "import *") ? std::nullopt
                                                                                   : Truth(false);
  }
  const std::string stem = without_extensions(module.library);
  if (const std::string& source = text_of(stem + ".pyx"); !source.empty()) {
    if (contains_word(source, name) || contains(source, "globals()") ||
        contains_word(text_of(stem + ".pxd"), name)) {
      return std::nullopt;
    }
    if (is_whole_source(source) && !contains(source, "cpdef enum")) {
      return false;
    }
  }
  return contains(constants, "from-import-*") || may_spell(module.library, name) ? std::nullopt
                                                                                 : Truth(false);
}

}  // namespace gpuready::probe::imports
