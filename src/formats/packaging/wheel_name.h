#pragma once

#include <optional>
#include <string>

#include "formats/packaging/url_login.h"

namespace gpuready::formats {

// The parts of a wheel's file name. Builders of torch extensions put the versions of CUDA and torch and the
// C++ ABI in the local version, in several styles: +cu12torch2.8cxx11abiTRUE, +cu.12.8.torch.2.11,
// +cu128torch2.9.
struct WheelName {
  // Takes a URL too.
  static std::optional<WheelName> parse(std::string_view file);

  std::string name;     // normalised
  std::string version;  // without the local part
  std::string cuda;     // "12" or "12.8"; like torch, empty when the name does not say
  std::string torch;    // "2.8"
  std::optional<bool> cxx11_abi;
  std::string python_tag;
  std::string abi_tag;
  std::string platform_tag;

  bool runs_on_python(std::string_view series) const;
  bool runs_on_platform(std::string_view platform, std::string_view glibc) const;
};

}  // namespace gpuready::formats
