// Plays Yama for the programs that have it in LD_PRELOAD, since the kernel of a test machine may lack it.
// FAKE_YAMA_SCOPE is 1 for "ancestors only" or 3 for "nobody". Each attempt to read a process's memory adds
// "READER TARGET" to the file that FAKE_YAMA_LOG names.
#undef _FORTIFY_SOURCE
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

int parent_of(int pid) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status);
  return status.empty() ? 0 : std::stoi(status.substr(status.rfind(')') + 4));
}

bool may_read(int target) {
  std::ofstream(std::getenv("FAKE_YAMA_LOG"), std::ios::app) << getpid() << ' ' << target << '\n';
  int ancestor = target;
  while (ancestor != 0 && ancestor != getpid()) {
    ancestor = parent_of(ancestor);
  }
  return ancestor != 0 && std::string(std::getenv("FAKE_YAMA_SCOPE")) == "1";
}

}  // namespace

extern "C" int open(const char* path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  const int mode = va_arg(more, int);
  va_end(more);
  int target = 0;
  int length = 0;
  if (std::sscanf(path, "/proc/%d/mem%n", &target, &length) == 1 && length > 0 && !may_read(target)) {
    errno = EACCES;
    return -1;
  }
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" long process_vm_readv(int target, void* local, long count, void* remote, long remote_count,
                                 long flags) {
  errno = EPERM;
  return may_read(target) ? syscall(SYS_process_vm_readv, target, local, count, remote, remote_count, flags)
                          : -1;
}
