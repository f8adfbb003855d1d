#include "checks/nccl_version.h"

#include "formats/packaging/version.h"
#include "util/ranges.h"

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
  for (auto& [name, setting] : nccl.settings) {
    std::string& value = setting.value;
    const std::size_t at = value.find('\r');
    if (setting.file && at != std::string::npos &&
        ((strips && at + 1 == value.size()) || parse_integer(value.substr(0, at)))) {
      value.resize(at);
    }
    const std::string* trimmed_from = find_mapped(input.catalog.nccl.trimmed_from, name);
    if (trimmed_from != nullptr && nccl.version && !formats::is_older(*nccl.version, *trimmed_from)) {
      value = std::string(trim(value));
    }
  }
  return nccl;
}

}  // namespace gpuready::checks
