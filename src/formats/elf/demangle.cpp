#include <cxxabi.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "formats/elf/elf.h"

namespace gpuready::formats {
namespace {

// A substitution (S_, S0_, T_...) repeats an earlier part of the name, which may contain substitutions too.
// So 300 characters can expand to a terabyte. This computes an upper bound: a part is no longer than the
// expansion of everything before its first use.
bool may_expand_too_much(std::string_view symbol) {
  constexpr std::size_t k_longest_expansion = 4U << 20;
  std::map<std::string_view, std::size_t> parts;
  std::size_t length = 0;
  for (std::size_t at = 0; at < symbol.size() && length <= k_longest_expansion; ++at, ++length) {
    // The index is in base 36, and a symbol that can be demangled has too few parts for a third digit.
    const std::string_view ahead = symbol.substr(at, 4);
    const std::size_t end = ahead.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if ((ahead[0] == 'S' || ahead[0] == 'T') && end != std::string_view::npos && ahead[end] == '_') {
      length += parts.emplace(ahead.substr(0, end), length).first->second;
    }
  }
  return length > k_longest_expansion;
}

}  // namespace

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z") || may_expand_too_much(symbol)) {
    return symbol;
  }
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace gpuready::formats
