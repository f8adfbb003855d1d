#include "nvidia/nvml.h"

namespace gpuready::nvidia::nvml {

std::optional<Library> Library::open() {
  for (const char* name : {"libnvidia-ml.so.1", "/usr/lib/wsl/lib/libnvidia-ml.so.1"}) {
    if (const auto library = DynamicLibrary::open(name)) {
      return Library(*library);
    }
  }
  return std::nullopt;
}

std::string Library::error_text(int status) const {
  auto* function = m_library.find(k_error_text);
  const char* text = function != nullptr ? function(status) : nullptr;
  return text != nullptr ? tr("{text} (NVML error {number})", text, status)
                         : tr("NVML error {number}", status);
}

}  // namespace gpuready::nvidia::nvml
