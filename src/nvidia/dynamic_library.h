#pragma once

#include <string>
#include <type_traits>

#include "nvidia/api/function.h"
#include "util/result.h"

namespace gpuready::nvidia {

// A library with a C interface whose functions return a status, 0 for success, as NVIDIA's do. It is never
// unloaded, because these libraries start threads.
class DynamicLibrary {
public:
  static constexpr int k_no_such_function = -1;

  // The error is the text of dlerror().
  static Result<DynamicLibrary> open(const std::string& name);

  template <typename... Parameters>
  int call(const Function<int(Parameters...)>& function,
           std::type_identity_t<Parameters>... arguments) const {
    auto* found = find(function);
    return found == nullptr ? k_no_such_function : found(arguments...);
  }

  // `function` is the library's own function that names a status.
  std::string status_text(const Function<const char*(int)>& function, int status) const;

  // Null when the library lacks it.
  template <typename Signature>
  Signature* find(const Function<Signature>& function) const {
    return reinterpret_cast<Signature*>(address_of(function.name, function.other_name));
  }

private:
  explicit DynamicLibrary(void* handle) : m_handle(handle) {}
  void* address_of(const char* name, const char* other_name) const;

  void* m_handle;
};

}  // namespace gpuready::nvidia
