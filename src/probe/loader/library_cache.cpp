#include "probe/loader/library_cache.h"

namespace gpuready::probe {
namespace {

LibraryPointer read_library(const os::OpenFile& file) {
  file.expect_scattered_reads();
  auto elf = formats::parse_elf(file);
  if (file.read_problem()) {
    elf = tl::unexpected(formats::ElfError{formats::ElfError::Kind::damaged, *file.read_problem()});
  }
  return std::make_shared<const Library>(Library{file.identity(), file.size(), std::move(elf)});
}

}  // namespace

LibraryPointer LibraryCache::find(const std::string& path) {
  std::unique_lock lock(m_mutex);
  if (const auto known = m_by_path.find(path); known != m_by_path.end()) {
    return known->second;
  }
  lock.unlock();
  LibraryPointer library;
  if (const auto file = os::OpenFile::open(path)) {
    lock.lock();
    Slot& slot = m_by_identity[file->identity()];
    lock.unlock();
    std::call_once(slot.filled, [&] { slot.library = read_library(*file); });
    library = slot.library;
  }
  lock.lock();
  return m_by_path.emplace(path, library).first->second;
}

LibraryPointer LibraryCache::read_uncached(const os::OpenFile& file) {
  std::unique_lock lock(m_mutex);
  const auto known = m_by_identity.find(file.identity());
  Slot* slot = known == m_by_identity.end() ? nullptr : &known->second;
  lock.unlock();
  if (slot == nullptr) {
    return read_library(file);
  }
  std::call_once(slot->filled, [&] { slot->library = read_library(file); });
  return slot->library;
}

}  // namespace gpuready::probe
