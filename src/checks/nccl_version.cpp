#include "checks/nccl_version.h"

#include "formats/packaging/version.h"

namespace gpuready::checks {
namespace {

std::optional<std::string> packaged_nccl_version(const snapshot::Environment& environment) {
  std::optional<std::string> newest;
  for (const snapshot::Package& package : environment.packages) {
    if ((package.name == "nccl" || package.name.starts_with("nvidia-nccl-cu")) &&
        formats::Version::parse(package.version) &&
        (!newest || formats::is_older(*newest, package.version))) {
      newest = package.version;
    }
  }
  return newest;
}

}  // namespace

snapshot::NcclFacts effective_nccl(const CheckInput& input) {
  snapshot::NcclFacts nccl = input.snapshot.machine.nccl;
  if (!nccl.version && input.snapshot.environment) {
    nccl.version = packaged_nccl_version(*input.snapshot.environment);
  }
  // An unknown version is assumed to strip carriage returns. The check of the settings warns about that.
  const bool strips =
      !formats::is_older(nccl.version.value_or(""), input.catalog.nccl.strips_carriage_return_from);
  for (auto& entry : nccl.settings) {
    std::string& value = entry.second.value;
    const std::size_t at = value.find('\r');
    if (entry.second.file && at != std::string::npos &&
        ((strips && at + 1 == value.size()) || parse_integer(value.substr(0, at)))) {
      value.resize(at);
    }
    const auto trimmed = input.catalog.nccl.trimmed_from.find(entry.first);
    if (trimmed != input.catalog.nccl.trimmed_from.end() && nccl.version &&
        !formats::is_older(*nccl.version, trimmed->second)) {
      value = std::string(trim(value));
    }
  }
  return nccl;
}

}  // namespace gpuready::checks
