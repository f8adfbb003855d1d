// The limits that docs/limits.md states: input at each is read, and input beyond it is refused by name.
#include <elf.h>

#include "formats/elf/fatbin.h"
#include "formats/elf/ld_cache.h"
#include "formats/json.h"
#include "formats/packaging/package_metadata.h"
#include "formats/packaging/requirement.h"
#include "formats/packaging/requirements_file.h"
#include "formats/packaging/wheel_archive.h"
#include "formats/python/imports.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "formats/yaml_document.h"
#include "support.h"

namespace gpuready {
namespace {

std::string many(std::size_t count, std::string_view text) {
  std::string result;
  while (count-- > 0) {
    result += text;
  }
  return result;
}

template <typename T>
std::string refusal_of(const Result<T>& result) {
  return result ? "none" : result.error().message;
}

template <typename... Values>
std::string packed_bytes(const Values&... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

// A library whose tables follow its headers, each with the dynamic tag that points to it.
std::string elf_refusal(const std::map<Elf64_Sxword, std::string>& tables, std::string dynamic = "") {
  constexpr std::uint64_t k_start = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr);
  std::string body;
  for (const auto& [tag, table] : tables) {
    dynamic += packed_bytes(tag, k_start + body.size());
    body += table;
  }
  dynamic += packed_bytes(Elf64_Sxword{DT_STRSZ}, tables.at(DT_STRTAB).size());
  const std::string headers = packed_bytes(
      Elf64_Ehdr{.e_ident = {0x7F, 'E', 'L', 'F', ELFCLASS64},
                 .e_machine = EM_X86_64,
                 .e_phoff = sizeof(Elf64_Ehdr),
                 .e_phnum = 2},
      Elf64_Phdr{.p_type = PT_LOAD, .p_filesz = k_start + body.size() + dynamic.size()},
      Elf64_Phdr{.p_type = PT_DYNAMIC, .p_vaddr = k_start + body.size(), .p_filesz = dynamic.size()});
  const auto object = formats::parse_elf(MemorySource(headers + body + dynamic));
  return object ? "none" : object.error().reason;
}

std::string fatbin_for(int first_arch, int count) {
  std::string entries;
  for (int arch = first_arch; arch < first_arch + count; ++arch) {
    entries += packed_bytes(2, 48, 0L, 0L, 0, arch, 0L, 0L);
  }
  return packed_bytes(0xBA55ED50, 0x100001, entries.size()) + entries;
}

std::string fatbin_refusal(const std::string& bytes) {
  return refusal_of(formats::parse_fatbins(MemorySource(bytes), {0, bytes.size()}));
}

}  // namespace

TEST_CASE("limits of JSON") {
  CHECK(formats::parse_json(many(100, "[") + many(100, "]")));
  CHECK(refusal_of(formats::parse_json(many(101, "["))) == "it is nested more than 100 levels deep");
  CHECK(formats::parse_json(R"({"b": 1, "a": [], "b": 2})")->dump() == R"({"b":2,"a":[]})");
}

TEST_CASE("limits of TOML") {
  const std::string too_deep = "line 2 is nested more than 32 levels deep";
  CHECK(formats::parse_toml("a = " + many(32, "[") + many(32, "]")));
  CHECK(formats::parse_toml(many(31, "a.") + "a = 1"));
  CHECK(refusal_of(formats::parse_toml("\na = " + many(33, "["))) == too_deep);
  CHECK(refusal_of(formats::parse_toml("\n[" + many(100'000, "a.") + "a]")) == too_deep);
  CHECK(refusal_of(formats::parse_toml("a = '''\\'''' # \"\n" + many(40, "'b'.") + "c = 1")) == too_deep);
  CHECK(formats::parse_toml(fmt::format("a = \"\\\"{0}\" # {0}\nb = '''\n'{0}'''", many(40, "[."))));
  CHECK(refusal_of(formats::parse_toml(many(50'001, "[[a]]\n"))) == "it has more than 50000 tables");
  CHECK(refusal_of(formats::parse_toml("a = [" + std::string(2'000'000, ','))) ==
        "it has more than 2000000 values");
  CHECK(refusal_of(formats::update_toml("\n" + many(100'000, "a.") + "a = 1", formats::Json::object())) ==
        too_deep);
}

TEST_CASE("limits of YAML") {
  CHECK(formats::parse_yaml(many(32, "[") + many(32, "]")));
  CHECK(contains(refusal_of(formats::parse_yaml(many(500'000, "["))), "more than 32 levels"));
  std::string doubling = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 30; ++i) {
    doubling += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  }
  CHECK(contains(refusal_of(formats::parse_yaml(doubling)), "30000 values"));
  CHECK(refusal_of(formats::parse_yaml(many(600'000, "#\n"))) == "it is larger than 1 MiB");
}

TEST_CASE("limits of Python source") {
  CHECK_FALSE(formats::PythonSource(many(100, "if a:") + "b").problem());
  CHECK(formats::PythonSource(many(101, "if a:") + "b").problem() ==
        "it is nested more than 100 blocks deep");
  CHECK(formats::PythonSource(std::string((16U << 20) + 1, ' ')).problem() == "it is larger than 16 MiB");
  const std::string brackets = std::string(100'000, '(') + many(10'000, "f'{");
  CHECK(formats::PythonSource(brackets).statements().size() == 1);
  const std::string long_import = "from " + std::string(256, 'a') + " import b";
  CHECK(formats::parse_import(formats::PythonSource(long_import).statements().front(), "").empty());
}

TEST_CASE("limits of metadata and requirements") {
  const std::string too_many = "it has more than 20000 requirements";
  CHECK(refusal_of(formats::parse_package_metadata(many(20'001, "Requires-Dist: a\n"))) == too_many);
  CHECK(refusal_of(formats::parse_egg_requirements(many(20'001, "a\n"))) == too_many);
  CHECK(contains(refusal_of(formats::parse_egg_requirements("[" + std::string(999, 'a') + "]")),
                 "1000 characters"));
  CHECK(formats::parse_settings("a = " + std::string(1U << 20, 'b')).empty());
  CHECK(formats::parse_requirements_file(many(10'000, "a\n")));
  CHECK(contains(refusal_of(formats::parse_requirements_file(many(10'001, "a\n"))),
                 "more than 10000 requirements"));
  const auto nested = [](std::size_t depth) {
    return formats::evaluate_marker(many(depth, "(") + "os_name == 'posix'" + many(depth, ")"),
                                    formats::platform_markers(""));
  };
  CHECK(nested(64) == true);
  CHECK_FALSE(nested(65).has_value());
}

TEST_CASE("the size that an archive states is not trusted") {
  const auto refusal = [](std::uint32_t size) {
    const std::string entry = "PK\1\2" + packed_bytes(0, 8 << 16, 0, 0, 10, size, 2, 0L, short{0}, 0) + "uv";
    return refusal_of(formats::extract_zip_member(entry + "PK\5\6" + std::string(18, '\0'), "uv"));
  };
  CHECK(refusal(0xFFFFFFFF) == "a file in the archive is larger than 512 MiB");
  CHECK(refusal(500U << 20) == "the archive is corrupt");
}

TEST_CASE("limits of libraries") {
  const std::string corrupt = "its symbol tables are corrupt";
  const std::string long_name = '\0' + std::string(100'000, 'a') + '\0';
  const auto with_imports = [&](std::uint32_t count) {
    const Elf64_Sym import{.st_name = 1, .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)};
    return elf_refusal({{DT_STRTAB, long_name},
                        {DT_HASH, packed_bytes(1, count)},
                        {DT_SYMTAB, many(count, packed_bytes(import))}});
  };
  CHECK(with_imports(4) == "none");
  CHECK(with_imports(1000) == corrupt);

  const auto with_chain = [&](std::size_t length) {
    return elf_refusal(
        {{DT_STRTAB, long_name},
         {DT_GNU_HASH, packed_bytes(1, 1, 0, 0, 1) + std::string(4 * length, '\0') + packed_bytes(1)},
         {DT_SYMTAB, std::string((length + 2) * sizeof(Elf64_Sym), '\0')}});
  };
  CHECK(with_chain(10'000) == "none");
  CHECK(with_chain(10'001) == corrupt);
  CHECK(elf_refusal({{DT_STRTAB, long_name}}, many(10'000, packed_bytes(Elf64_Dyn{DT_NEEDED, {1}}))) ==
        "its dynamic section has more than 10000 entries");
}

TEST_CASE("limits of GPU code") {
  CHECK(fatbin_refusal(fatbin_for(1, 256)) == "none");
  CHECK(contains(fatbin_refusal(fatbin_for(1, 257)), "more than 256 different builds"));
  std::string containers;
  for (int arch = 0; arch <= 1024; ++arch) {
    containers += fatbin_for(arch, 1);
  }
  CHECK(contains(fatbin_refusal(containers), "more than 1024 different sets"));
  CHECK(fatbin_refusal(std::string(8192, '\0') + fatbin_for(90, 1)) == "none");
  CHECK(fatbin_refusal(std::string(2U << 20, '\0')) == "its GPU code has more than 1 MiB of zeros at byte 0");
}

TEST_CASE("names that overlap cannot make ld.so.cache swell") {
  constexpr int k_entries = 2000;
  std::string cache = "glibc-ld.so.cache1.1" + packed_bytes(k_entries) + std::string(24, '\0');
  for (int i = 0; i < k_entries; ++i) {
    cache += packed_bytes(0x303, 48 + 24 * k_entries + i, 48 + 24 * k_entries, 0, 0L);
  }
  cache += std::string(100'000, 'a');
  CHECK(formats::parse_ld_cache(cache, "x86_64").empty());
  CHECK(formats::parse_ld_cache(cache + '\0', "x86_64").size() == 8);
}

TEST_CASE("a symbol that doubles again and again is left as it is") {
  CHECK(formats::demangle("_Z1f1A1BIS_S_ES0_IS1_S1_E") == "f(A, B<A, A>, B<B<A, A>, B<A, A> >)");
  std::string symbol = "_Z1f1A1BIS_S_E";
  for (const char index : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    symbol += fmt::format("S0_IS{0}_S{0}_E", index);
  }
  CHECK(formats::demangle(symbol) == symbol);
}

}  // namespace gpuready
