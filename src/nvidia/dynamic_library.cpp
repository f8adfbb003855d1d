#include "nvidia/dynamic_library.h"

#include <dlfcn.h>

namespace gpuready::nvidia {

Result<DynamicLibrary> DynamicLibrary::open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    return fail(Error{dlerror()});
  }
  return DynamicLibrary(handle);
}

void* DynamicLibrary::address_of(const char* name, const char* other_name) const {
  void* address = dlsym(m_handle, name);
  return address == nullptr && other_name != nullptr ? dlsym(m_handle, other_name) : address;
}

std::string DynamicLibrary::status_text(const Function<const char*(int)>& function, int status) const {
  auto* found = status == k_no_such_function ? nullptr : find(function);
  const char* text = found != nullptr ? found(status) : nullptr;
  return text != nullptr ? text : tr("status {number}", status);
}

}  // namespace gpuready::nvidia
