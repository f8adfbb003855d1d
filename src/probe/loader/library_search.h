#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "os/host.h"
#include "probe/loader/library_cache.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// A library in the simulated process.
struct Mapped {
  LibraryPointer library;
  std::string path;  // as the loader spelled it, since $ORIGIN is taken from that
  snapshot::SearchStep found_by = snapshot::SearchStep::path;
  const Mapped* loader = nullptr;
  // What RUNPATH would have found, had LD_LIBRARY_PATH not come first.
  std::string displaced;
  std::vector<const Mapped*> needed;
  Strings unmet;  // the needed names that gave no usable library

  const formats::ElfObject& elf() const { return *library->elf; }
};

struct SearchPlace {
  std::string path;
  snapshot::SearchStep step;
};

// glibc's search order: RPATH up the chain of loaders (unless the requester has a RUNPATH),
// LD_LIBRARY_PATH, the requester's own RUNPATH, ld.so.cache, and the default folders.
class LibrarySearch {
public:
  LibrarySearch(const os::MachineFiles& files, std::string platform);

  // The paths that the loader would try, in order. Either object may be null.
  std::vector<SearchPlace> places(const std::string& name, const Mapped* requester,
                                  const Mapped* program) const;
  // The first of them that is among the machine's files, for a program with no paths of its own.
  std::optional<std::string> locate_on_machine(const std::string& name) const;
  const Strings& preloads() const { return m_preloads; }
  const std::string& platform() const { return m_platform; }

private:
  Strings expand(std::string_view folders, const Mapped* owner) const;

  os::MachineFiles m_files;
  std::string m_platform;
  Strings m_library_path;
  Strings m_preloads;
  std::unordered_map<std::string, std::string> m_cache;
  Strings m_default_folders;
};

}  // namespace gpuready::probe
