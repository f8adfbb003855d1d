#include "os/this_process.h"

#include <gnu/libc-version.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "os/files.h"

namespace gpuready::os {

std::string& program_name() {
  static std::string name = "program";
  return name;
}

std::string parent_program() {
  return std::string(trim(read_text(fmt::format("/proc/{}/comm", getppid())).value_or("")));
}

std::string own_path() {
  return real_path("/proc/self/exe").value_or(program_name());
}

std::string host_platform() {
  utsname system{};
  uname(&system);
  return system.machine;
}

std::string host_glibc() {
  return gnu_get_libc_version();
}

void disable_core_dumps() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
}

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

bool set_cpu_affinity(std::string_view cpus) {
  cpu_set_t allowed;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return true;
  }
  for (const std::string_view range : split(cpus, ',')) {
    const auto low = parse_integer(split_once(range, "-").first).value_or(CPU_SETSIZE);
    const auto high = parse_integer(split_once(range, "-").second).value_or(low);
    for (auto cpu = low; cpu <= high && cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) {
        CPU_SET(cpu, &chosen);
      }
    }
  }
  return CPU_COUNT(&chosen) > 0 && sched_setaffinity(0, sizeof(chosen), &chosen) == 0;
}

}  // namespace gpuready::os
