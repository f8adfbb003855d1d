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
  tl::expected<formats::ElfObject, formats::ElfError> elf;
};

using LibraryPointer = std::shared_ptr<const Library>;

// Parses each library once, whatever path it is reached by. Thread-safe.
class LibraryCache {
public:
  // Null when there is no readable file.
  LibraryPointer find(const std::string& path);
  // Uses the cache but does not add to it, because most extension modules are needed only once.
  LibraryPointer read_uncached(const os::OpenFile& file);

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
