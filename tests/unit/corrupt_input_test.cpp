// Damages real files with a fixed seed. Under the sanitizers, any out-of-bounds read fails too.
#define ZLIB_CONST
#include <elf.h>
#include <zlib.h>

#include <random>

#include "formats/elf/elf.h"
#include "formats/elf/ld_cache.h"
#include "formats/log_decoder.h"
#include "formats/packaging/url_login.h"
#include "os/machine_files.h"
#include "os/this_process.h"
#include "probe/loader/library_search.h"
#include "support.h"

namespace gpuready {
namespace {

std::string read_real_library() {
  const probe::LibrarySearch search(os::MachineFiles(), os::host_platform());
  return os::read_bytes(search.locate_on_machine("libgcc_s.so.1").value()).value();
}

std::string gzip_member(std::string_view text) {
  std::string bytes(text.size() + 100, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(text.data()),
                  .avail_in = static_cast<uInt>(text.size()),
                  .next_out = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_out = static_cast<uInt>(bytes.size())};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return bytes.substr(0, stream.total_out);
}

}  // namespace

TEST_CASE("a library with changed bytes is refused, or has only symbols that its string table names") {
  const std::string bytes = read_real_library();
  const formats::SymbolReference symbol("_Unwind_Resume");
  REQUIRE(formats::parse_elf(MemorySource(bytes))->symbols.defines(symbol));
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string damaged = bytes;
    for (int flip = 0; flip < 24; ++flip) {
      damaged[flip % 2 == 0 ? random() % 8192 : bytes.size() - 1 - random() % 6000] =
          static_cast<char>(random());
    }
    const MemorySource source(damaged);
    const auto object = formats::parse_elf(source);
    if (!object) {
      CHECK((damaged.starts_with(ELFMAG) || object.error().kind == formats::ElfError::Kind::not_elf));
      continue;
    }
    ++accepted;
    CHECK(damaged.starts_with(ELFMAG "\2"));
    CHECK((!object->symbols.defines(symbol) || has(object->symbols.exported_names(), symbol.name)));
    formats::relocated_symbols(source, *object);
    formats::find_elf_section(source, ".nv_fatbin");
  }
  // Many changes miss the headers, and one bad symbol is no reason to refuse a library.
  CHECK(accepted > 150);
}

TEST_CASE("a truncated library is accepted only if its segments are whole") {
  const std::string bytes = read_real_library();
  const auto header = value_at<Elf64_Ehdr>(bytes, 0);
  std::uint64_t segments_end = 0;
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = value_at<Elf64_Phdr>(bytes, header.e_phoff + i * sizeof(Elf64_Phdr));
    segments_end = std::max(segments_end, segment.p_offset + segment.p_filesz);
  }
  const auto parse_start = [&](std::size_t length) {
    return formats::parse_elf(MemorySource(std::string_view(bytes).substr(0, length)));
  };
  CHECK(parse_start(segments_end).value().section_table_missing);
  for (auto length = static_cast<std::int64_t>(segments_end) - 1; length >= SELFMAG; length -= 997) {
    const auto object = parse_start(length);
    CHECK((!object && object.error().kind == formats::ElfError::Kind::damaged));
  }
}

TEST_CASE("gzip is decoded alike in pieces of any size, and is damaged unless it ends with a member") {
  const std::string text(600'000, 'a');
  const std::string whole = gzip_member(text) + gzip_member("b");
  for (const std::size_t piece : {1, 7, 100'000}) {
    for (const std::string& bytes : {whole, whole.substr(0, whole.size() - 1), whole + "junk"}) {
      std::string decoded;
      formats::LogDecoder decoder([&](std::string_view part) { decoded += part; });
      for (std::size_t at = 0; at < bytes.size(); at += piece) {
        std::ignore = decoder.feed(std::string_view(bytes).substr(at, piece));
      }
      CHECK(decoder.finish());
      CHECK((decoded == text + "b"));
      CHECK(decoder.is_damaged() == (bytes != whole));
    }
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

TEST_CASE("a truncated ld.so.cache never gives a truncated name or path") {
  const std::string bytes = os::read_bytes("/etc/ld.so.cache").value();
  CHECK(formats::parse_ld_cache(bytes, os::host_platform()).contains("libc.so.6"));
  const auto is_whole = [&](const std::string& text) { return contains(bytes, text + '\0'); };
  for (std::size_t length = 0; length < bytes.size(); length += bytes.size() / 20 + 1) {
    const auto found =
        formats::parse_ld_cache(std::string_view(bytes).substr(0, length), os::host_platform());
    CHECK(all(found, [&](const auto& entry) { return is_whole(entry.first) && is_whole(entry.second); }));
  }
}

}  // namespace gpuready
