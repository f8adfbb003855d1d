#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "os/descriptor.h"

namespace gpuready::os {

// A mutex for the processes that are forked after it is made. It is a file lock, so the kernel releases it
// when its holder ends. Where there are no file locks, try_lock() always succeeds.
class ProcessMutex {
public:
  bool try_lock() const { return set_lock(F_WRLCK); }
  void unlock() const { set_lock(F_UNLCK); }

private:
  bool set_lock(short type) const {
    const struct flock lock = {.l_type = type};
    return fcntl(m_file.number(), F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
  }

  Descriptor m_file{memfd_create("mutex", MFD_CLOEXEC)};
};

}  // namespace gpuready::os
