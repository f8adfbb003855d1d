#pragma once

#include <array>
#include <optional>
#include <string>

#include "nvidia/api/nvml.h"
#include "nvidia/dynamic_library.h"

namespace gpuready::nvidia::nvml {

// NVIDIA's management library.
class Library {
public:
  static std::optional<Library> open();

  // Returns NVML's status.
  template <typename Signature, typename... Arguments>
  int call(const Function<Signature>& function, Arguments... arguments) const {
    Signature* found = m_library.find(function);
    return found == nullptr ? k_function_not_found : found(arguments...);
  }

  // For functions whose last parameter receives the answer.
  template <typename T, typename Signature, typename... Arguments>
  std::optional<T> read(const Function<Signature>& function, Arguments... arguments) const {
    T value{};
    return call(function, arguments..., &value) == k_success ? std::optional(value) : std::nullopt;
  }

  // For functions that end with a buffer and its length.
  template <typename Signature, typename... Arguments>
  std::optional<std::string> read_text(const Function<Signature>& function, Arguments... arguments) const {
    std::array<char, k_max_text_length + 1> text{};
    const int status = call(function, arguments..., text.data(), k_max_text_length);
    return status == k_success ? std::optional<std::string>(text.data()) : std::nullopt;
  }

  std::string error_text(int status) const;

private:
  explicit Library(const DynamicLibrary& library) : m_library(library) {}

  DynamicLibrary m_library;
};

}  // namespace gpuready::nvidia::nvml
