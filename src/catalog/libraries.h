#pragma once

#include <string>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::catalog {

// Patterns from data/libraries.toml, which explains each.
struct LibraryKnowledge {
  Strings driver;
  Strings driver_symbols;
  Strings cuda_core;
  Strings cuda_add_on;
  Strings opens_its_parts;
  Strings torch;
  Strings torch_symbols;
  Strings torch_kernels;
  Strings optional_folders;
  Strings unsearched_folders;
  Strings searched_on_every_path;
  Strings loads_own_libraries;
  Strings loads_any_library;
  GPUREADY_FIELDS(driver, driver_symbols, cuda_core, cuda_add_on, opens_its_parts, torch, torch_symbols,
                  torch_kernels, optional_folders, unsearched_folders, searched_on_every_path,
                  loads_own_libraries, loads_any_library)

  // These take a file name or a path.
  bool is_driver(std::string_view library) const;
  bool is_cuda_core(std::string_view library) const;
  bool is_cuda(std::string_view library) const;
  bool is_torch(std::string_view library) const;
  // Takes the mangled name.
  bool is_driver_symbol(std::string_view symbol) const;
  bool is_torch_symbol(std::string_view symbol) const;
};

// "libcudart" for "lib/libcudart.so.12", and for the renamed copies that wheels carry.
std::string_view library_stem(std::string_view library);

}  // namespace gpuready::catalog
