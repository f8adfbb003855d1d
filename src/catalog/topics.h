#pragma once

#include <functional>

#include "catalog/catalog.h"
#include "formats/json_codec.h"

// Data that only some commands need has a subfolder of data/, so that the other commands do not parse it.
namespace gpuready::catalog {

constexpr int k_data_schema = 1;

struct DataHeader {
  int schema = k_data_schema;
  std::string updated;
  GPUREADY_FIELDS(schema, updated)
};

// Parses the built-in TOML files of `folders`, then all of the user's own. An error names the file.
Result<void> read_data_files(const std::vector<DataFile>& files, const Strings& folders,
                             const std::function<Result<void>(const formats::Json&)>& read);

template <typename Data>
Result<Data> read_topic(const Catalog& catalog, const std::string& folder) {
  Data data;
  const auto decode = [&](const formats::Json& json) { return formats::decode_into(json, data); };
  TRY(read_data_files(catalog.files, {folder}, decode));
  return data;
}

}  // namespace gpuready::catalog
