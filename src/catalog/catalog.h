#pragma once

#include <map>
#include <optional>
#include <string>

#include "catalog/causes.h"
#include "catalog/cuda.h"
#include "catalog/data_files.h"
#include "catalog/libraries.h"
#include "catalog/machines.h"
#include "catalog/packages.h"
#include "catalog/python_api.h"
#include "catalog/secrets.h"
#include "catalog/torch_releases.h"

namespace gpuready::catalog {

// The data that every command needs: the top level of data/, and data/causes/.
struct Catalog {
  // A later file adds to the tables of earlier ones and replaces their values. Other subfolders are parsed by
  // the commands that need them, with read_topic().
  static Result<Catalog> load(std::vector<DataFile> files);

  std::vector<DataFile> files;
  std::string updated;
  std::size_t fingerprint = 0;  // changes when any file does
  std::map<report::CauseId, Cause> cause;
  std::map<std::string, GpuModel> gpu;
  Strings gpu_name_qualifiers;
  CudaKnowledge cuda;
  LibraryKnowledge libraries;
  TorchKnowledge torch;
  std::map<std::string, PackageKnowledge> package;
  Strings public_packages;
  Strings public_indexes;
  Strings torch_index_packages;
  Strings consumer_gpus;
  PythonApiKnowledge python_api;
  SurroundingsKnowledge surroundings;
  NcclKnowledge nccl;
  std::map<std::string, XidMeaning> xid;
  int xids_known_through = 0;
  SecretKnowledge secrets;
  GPUREADY_FIELDS(cause, gpu, gpu_name_qualifiers, cuda, libraries, torch, package, consumer_gpus, python_api,
                  surroundings, nccl, xid, xids_known_through, public_packages, public_indexes,
                  torch_index_packages, secrets)

  std::optional<GpuModel> gpu_named(std::string_view name) const;
  std::optional<GpuModel> gpu_with_pci_id(std::string_view device) const;
  // Defaults for a package that the data does not know.
  PackageKnowledge about(const std::string& package_name) const;
  // A built-in file by its path under data/, such as a template. Throws if there is none.
  const std::string& text_of(std::string_view name) const;
  // Gives each finding its cause's explanation and fixes.
  void explain(report::Report& report) const;
};

}  // namespace gpuready::catalog
