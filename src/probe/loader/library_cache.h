#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "formats/elf/elf.h"
#include "os/files.h"

namespace gpuready::probe {

struct Library {
  os::FileIdentity identity;
  std::uint64_t size = 0;
  tl::expected<formats::ElfObject, formats::ElfProblem> elf;
};

using LibraryPointer = std::shared_ptr<const Library>;

// Reads each library's tables once. It may be used from several threads.
class LibraryCache {
public:
  // Null when there is no readable file.
  LibraryPointer find(const std::string& path);
  // The same, but without keeping what it reads: most extension modules are wanted only once.
  LibraryPointer read_once(const os::OpenFile& file);

private:
  struct Slot {
    std::once_flag filled;
    LibraryPointer library;
  };

  std::mutex m_mutex;
  std::unordered_map<std::string, LibraryPointer> m_by_path;
  std::map<os::FileIdentity, Slot> m_by_identity;
};

}  // namespace gpuready::probe
