// Seeded damage to real files. The sanitized run turns any stray read into a failure.
#include <random>

#include "formats/elf/elf.h"
#include "formats/elf/ld_cache.h"
#include "formats/log_decoder.h"
#include "formats/packaging/wheel_name.h"
#include "probe/loader/library_search.h"
#include "support.h"

namespace gpuready {

TEST_CASE("a library with flipped bytes is read or refused, and a cut one is refused") {
  const std::string bytes = os::read_bytes(probe::LibrarySearch(os::MachineFiles(), os::host_platform())
                                               .locate_on_machine("libgcc_s.so.1")
                                               .value())
                                .value();
  REQUIRE(
      formats::parse_elf(MemorySource(bytes))->symbols.defines(formats::SymbolReference("_Unwind_Resume")));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string damaged = bytes;
    for (int flip = 0; flip < 24; ++flip) {
      damaged[flip % 2 == 0 ? random() % 8192 : bytes.size() - 1 - random() % 6000] =
          static_cast<char>(random());
    }
    const MemorySource source(damaged);
    const auto object = formats::parse_elf(source);
    refused += object ? 0 : 1;
    if (object) {
      object->symbols.defines(formats::SymbolReference("_Unwind_Resume"));
      formats::relocated_symbols(source, *object);
      formats::find_elf_section(source, ".nv_fatbin");
    }
  }
  CHECK(refused > 0);
  for (std::size_t length = 0; length < bytes.size(); length += 997) {
    const auto object = formats::parse_elf(MemorySource(std::string_view(bytes).substr(0, length)));
    CHECK((!object || object->tail_missing));
  }
}

TEST_CASE("a log packed by bzip2 is recognised at any block size") {
  for (const std::string_view start : {"BZh11AY&SY", "BZh91AY&SY"}) {
    const auto fed = formats::LogDecoder([](std::string_view /*text*/) {}).feed(start);
    CHECK((!fed && contains(fed.error().message, "bzcat")));
  }
}

TEST_CASE("a per cent sign without two hexadecimal digits stays") {
  CHECK(formats::percent_decoded("%-1%2B%2") == "%-1+%2");
}

TEST_CASE("a cut-off ld.so.cache gives no more than the whole one") {
  const std::string bytes = os::read_bytes("/etc/ld.so.cache").value();
  const auto whole = formats::parse_ld_cache(bytes, os::host_platform());
  CHECK(whole.contains("libc.so.6"));
  for (std::size_t length = 0; length < bytes.size(); length += 4099) {
    CHECK(formats::parse_ld_cache(std::string_view(bytes).substr(0, length), os::host_platform()).size() <=
          whole.size());
  }
}

}  // namespace gpuready
