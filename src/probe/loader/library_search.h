#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "os/machine_files.h"
#include "probe/loader/library_cache.h"
#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// A library in the simulated process.
struct LoadedObject {
  LibraryPointer library;
  std::string path;  // not normalised, because $ORIGIN is derived from it
  snapshot::SearchStep found_by = snapshot::SearchStep::path;
  const LoadedObject* loader = nullptr;
  // The different file that RUNPATH would have found, if LD_LIBRARY_PATH had not come first.
  std::string shadowed;
  std::vector<const LoadedObject*> needed;
  Strings missing;  // the DT_NEEDED names for which no usable library was found

  const formats::ElfObject& elf() const { return *library->elf; }
};

struct Candidate {
  std::string path;
  snapshot::SearchStep step;
};

// glibc's search order: RPATH up the chain of loaders (unless the requester has a RUNPATH),
// LD_LIBRARY_PATH, the requester's own RUNPATH, ld.so.cache, and the default folders.
class LibrarySearch {
public:
  LibrarySearch(const os::MachineFiles& files, std::string platform);

  // The paths that the loader would try, in order. `requester` and `program` may be null.
  std::vector<Candidate> candidates(const std::string& name, const LoadedObject* requester,
                                    const LoadedObject* program) const;
  // The first candidate that exists on the machine, for a program without RPATH or RUNPATH.
  std::optional<std::string> locate_on_machine(const std::string& name) const;
  const Strings& preloads() const { return m_preloads; }
  const std::string& platform() const { return m_platform; }

private:
  Strings expand(std::string_view folders, const LoadedObject* owner) const;

  os::MachineFiles m_files;
  std::string m_platform;
  std::string m_lib_folder;  // the value of $LIB
  Strings m_library_path;
  Strings m_preloads;
  std::unordered_map<std::string, std::string> m_cache;
  Strings m_default_folders;
};

}  // namespace gpuready::probe
