#include "formats/elf/ld_cache.h"

#include "../targets.h"
#include "util/text.h"

namespace gpuready {

void fuzz_ld_cache(std::string_view bytes) {
  for (const std::string_view platform : {"x86_64", "aarch64"}) {
    const auto libraries = formats::parse_ld_cache(bytes, platform);
    insist(libraries.size() <= bytes.size() / 24, "each library has an entry of its own");
    const std::string with_other_end = std::string(bytes) + "more";
    const auto longer = formats::parse_ld_cache(with_other_end, platform);
    for (const auto& [name, path] : libraries) {
      insist(!name.empty() && !path.empty(), "a library has a name and a path");
      insist(contains(bytes, name + '\0') && contains(bytes, path + '\0'), "no name or path is cut short");
      insist(longer.contains(name), "a cut-off cache gives no more than the whole one");
    }
  }
}

}  // namespace gpuready
