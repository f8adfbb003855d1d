#pragma once

// Simulates dlopen(RTLD_NOW) from the files' ELF tables. The real loader would run the libraries'
// constructors, which takes seconds and executes code from the inspected environment.
// tests/cli/test_loader.py compares the two.

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "catalog/libraries.h"
#include "probe/loader/library_search.h"

namespace gpuready::probe {

struct LoaderContext {
  const LibrarySearch& search;
  LibraryCache& cache;
  const catalog::LibraryKnowledge& knowledge;
};

enum class SymbolScope { local, global };

// As opposed to a fault of a whole library, which is missing or unusable.
inline bool is_symbol_fault(const snapshot::LoadFault& fault) {
  return fault.kind == snapshot::FaultKind::missing_version ||
         fault.kind == snapshot::FaultKind::undefined_symbol;
}

struct LoadResult {
  const LoadedObject* object = nullptr;      // null if the file itself is unusable
  std::vector<const LoadedObject*> closure;  // the object and all that it needs, breadth first
  std::vector<const LoadedObject*> added;    // those that were not loaded before
  std::vector<snapshot::LoadFault> faults;
  // One of torch's libraries is unusable, so torch's symbols could not be looked up.
  bool symbols_unchecked = false;
};

// The libraries that are loaded in one simulated process.
class LinkMap {
public:
  explicit LinkMap(const LoaderContext& context) : m_context(context) {}
  LinkMap(LinkMap&&) = default;

  // A child map, for loading more without changing this one. This map must outlive it and must not change.
  LinkMap branch() const;

  // Loads the interpreter and LD_PRELOAD. If the interpreter is unusable, Python's symbols count as defined.
  LoadResult start_program(const std::string& path);
  // Unlike the real loader, this continues after a fault and keeps what it loaded, so each fault is reported
  // once.
  LoadResult open(const std::string& name, SymbolScope scope, const LoadedObject* caller = nullptr);
  LoadResult open_file(const std::string& path, const LibraryPointer& library);

  // Everything loaded, in order.
  std::vector<const LoadedObject*> objects() const;
  const LoadedObject* find_loaded(const std::string& name) const;
  const LoadedObject* provider_of(const std::string& symbol) const;

private:
  const LoadedObject* find_by_identity(const Library& library) const;
  const LoadedObject* add(LoadedObject object, const std::string& name, LoadResult& result);
  const LoadedObject* find(const std::string& name, const LoadedObject* requester, LoadResult& result);
  void finish_loading(LoadResult& result, std::size_t first_new, SymbolScope scope);
  void resolve_symbols(const LoadedObject& object, const std::vector<const LoadedObject*>& scope,
                       const Strings& missing, LoadResult& result) const;
  bool may_be_in_missing_library(const formats::SymbolReference& symbol, const Strings& missing,
                                 LoadResult& result) const;

  const LoaderContext& m_context;
  const LinkMap* m_parent = nullptr;
  const LoadedObject* m_program = nullptr;
  std::deque<LoadedObject> m_objects;
  std::unordered_map<std::string, const LoadedObject*> m_names;
  std::vector<const LoadedObject*> m_global;
};

}  // namespace gpuready::probe
