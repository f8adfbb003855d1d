#pragma once

#include <doctest/doctest.h>

#include <ostream>

#include "catalog/catalog.h"
#include "util/ranges.h"

namespace gpuready {

inline const catalog::Catalog& built_in_catalog() {
  static const catalog::Catalog catalog = catalog::Catalog::load(catalog::embedded_data_files()).value();
  return catalog;
}

}  // namespace gpuready
