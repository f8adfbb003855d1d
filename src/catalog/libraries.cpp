#include "catalog/libraries.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::catalog {

std::string_view library_stem(std::string_view library) {
  const std::string_view name = split_once(file_name(library), ".").first;
  const std::size_t dash = name.rfind('-');
  const bool hashed =
      dash != std::string_view::npos && name.size() - dash == 9 && parse_integer(name.substr(dash + 1), 16);
  return hashed ? name.substr(0, dash) : name;
}

bool LibraryKnowledge::is_driver(std::string_view library) const {
  return matches_any(driver, library_stem(library));
}

bool LibraryKnowledge::is_cuda_core(std::string_view library) const {
  return matches_any(cuda_core, library_stem(library));
}

bool LibraryKnowledge::is_cuda(std::string_view library) const {
  return is_cuda_core(library) || matches_any(cuda_add_on, library_stem(library));
}

bool LibraryKnowledge::is_torch(std::string_view library) const {
  return matches_any(torch, library_stem(library));
}

bool LibraryKnowledge::is_driver_symbol(std::string_view symbol) const {
  return any(driver_symbols, [&](const std::string& prefix) {
    return symbol.starts_with(prefix) && symbol.size() > prefix.size() && symbol[prefix.size()] >= 'A' &&
           symbol[prefix.size()] <= 'Z';
  });
}

bool LibraryKnowledge::is_torch_symbol(std::string_view symbol) const {
  return matches_any(torch_symbols, symbol);
}

}  // namespace gpuready::catalog
