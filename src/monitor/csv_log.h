#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/gpu_sampler.h"

namespace gpuready::monitor {

// Readings as `nvidia-smi --query-gpu=FIELDS --format=csv` prints them.
class CsvLog {
public:
  // The error names the unknown field, and lists the known ones.
  static Result<CsvLog> with_fields(const std::optional<std::string>& fields);

  static Strings field_names();

  Measures measures() const;
  std::string header() const;
  std::string row(const GpuReading& reading) const;

  struct Field;

private:
  std::vector<const Field*> m_fields;
};

}  // namespace gpuready::monitor
