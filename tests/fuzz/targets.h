#pragma once

// Each target gives any bytes to one family of parsers, and throws if a promise of theirs is broken.
// libFuzzer calls them through entry.cpp, and the unit tests call them with seeded damage.

#include <stdexcept>
#include <string>
#include <string_view>

namespace gpuready {

void fuzz_elf(std::string_view bytes);
void fuzz_fatbin(std::string_view bytes);
void fuzz_ld_cache(std::string_view bytes);
void fuzz_log(std::string_view bytes);
void fuzz_metadata(std::string_view bytes);
void fuzz_model_config(std::string_view bytes);
void fuzz_pci_config(std::string_view bytes);
void fuzz_python_source(std::string_view bytes);
void fuzz_shell(std::string_view bytes);
void fuzz_snapshot(std::string_view bytes);
void fuzz_toml(std::string_view bytes);
void fuzz_version(std::string_view bytes);

inline void insist(bool kept, const char* promise) {
  if (!kept) {
    throw std::logic_error(std::string("broken promise: ") + promise);
  }
}

}  // namespace gpuready
