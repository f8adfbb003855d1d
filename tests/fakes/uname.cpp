// Under qemu, the tests' libraries and Pythons are still x86_64's. Told that the machine is too, the aarch64
// program must give the very answers that the tests expect. See release/emulate.py.
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

// The program judges LD_PRELOAD, and its children inherit it, so this library takes itself off the front.
__attribute__((constructor)) static void restore_preload() {
  const char* others = std::strchr(std::getenv("LD_PRELOAD"), ':') + 1;
  if (*others == '\0') {
    unsetenv("LD_PRELOAD");
  } else {
    setenv("LD_PRELOAD", others, 1);
  }
}

extern "C" int uname(utsname* name) noexcept {
  const long status = syscall(SYS_uname, name);
  std::snprintf(name->machine, sizeof name->machine, "x86_64");
  return static_cast<int>(status);
}
