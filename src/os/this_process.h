#pragma once

#include <string>

// Facts about the running process, and its limits.
namespace gpuready::os {

// The name for this program's cache, temporary folders and backups. main() sets it before anything else.
std::string& program_name();
std::string own_path();
// The name of the program that started this one.
std::string parent_program();
// The CPU architecture, as `uname -m` prints it.
std::string host_platform();
std::string host_glibc();

void disable_core_dumps();
// Raises the soft limit on open files, often 1024, to the hard limit.
void raise_open_file_limit();
// Confines this process to the allowed CPUs in a list such as "0-15,32-47". False if none is allowed.
bool set_cpu_affinity(std::string_view cpus);

}  // namespace gpuready::os
