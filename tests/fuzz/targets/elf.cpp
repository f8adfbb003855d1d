#include "formats/elf/elf.h"

#include "../targets.h"
#include "formats/elf/fatbin.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

class MeteredSource final : public ByteSource {
public:
  explicit MeteredSource(std::string_view bytes) : m_source(bytes) {}
  std::uint64_t size() const override { return m_source.size(); }
  std::optional<std::string> read(std::uint64_t offset, std::uint64_t length) const override {
    m_fetched += holds(offset, length) ? length : 0;
    insist(m_fetched <= 32 * size(), "no part of a file is read over and over");
    return m_source.read(offset, length);
  }

private:
  MemorySource m_source;
  mutable std::uint64_t m_fetched = 0;
};

void look_symbols_up(const formats::ElfSymbols& symbols) {
  const auto exported = symbols.exported_names();
  const auto look_up = [&](const formats::SymbolReference& reference) {
    insist(!symbols.defines(reference) || has(exported, reference.name), "only what is exported is found");
  };
  for (std::size_t i = 0; i < std::min<std::size_t>(symbols.imports().size(), 32); ++i) {
    look_up(symbols.imports()[i]);
    formats::demangle(std::string(symbols.imports()[i].name));
  }
  const auto versions = symbols.defined_versions();
  for (std::size_t i = 0; i < std::min<std::size_t>(exported.size(), 32); ++i) {
    formats::SymbolReference reference(exported[i]);
    look_up(reference);
    reference.version = versions.empty() ? "V1" : versions[i % versions.size()];
    look_up(reference);
    insist(symbols.satisfies_version(reference.version), "a defined version is satisfied");
  }
}

}  // namespace

void fuzz_elf(std::string_view bytes) {
  const MeteredSource file(bytes);
  if (const auto section = formats::find_elf_section(file, ".nv_fatbin")) {
    insist(!formats::parse_fatbins(file, *section) || file.holds(section->offset, section->size),
           "GPU code lies inside the file");
  }
  const auto object = formats::parse_elf(file);
  if (!object) {
    insist(!object.error().reason.empty(), "a refusal has a reason");
    return;
  }
  insist(!(object->rpath && object->runpath), "RUNPATH turns RPATH off");
  insist(!has(object->needed, ""), "a needed library has a name");
  formats::relocated_symbols(file, *object);
  look_symbols_up(object->symbols);
}

}  // namespace gpuready
