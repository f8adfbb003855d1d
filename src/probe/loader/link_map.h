#pragma once

// What dlopen(RTLD_NOW) would do, worked out from the files' tables. Running the real loader would run the
// libraries' constructors, which takes seconds and executes code from the inspected environment.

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

enum class Scope { local, global };

struct Opened {
  const Mapped* object = nullptr;      // null if the file itself is unusable
  std::vector<const Mapped*> closure;  // the object and all that it needs, breadth first
  std::vector<const Mapped*> added;    // those that were not loaded before
  std::vector<snapshot::LoadFault> faults;
  // One of torch's libraries is unusable, so torch's symbols could not be looked up.
  bool unjudged = false;
};

class LinkMap {
public:
  explicit LinkMap(const LoaderContext& context) : m_context(context) {}
  LinkMap(LinkMap&&) = default;

  // A map in which to try more without changing this one, which must outlive it and stay as it is.
  LinkMap branch() const;

  // Loads the interpreter, after LD_PRELOAD. Without one, Python's symbols are taken as present.
  Opened start_program(const std::string& path);
  // Unlike the real loader it goes on after a fault and keeps what it loaded, so that each is told once.
  Opened open(const std::string& name, Scope scope, const Mapped* caller = nullptr);
  Opened open_file(const std::string& path, const LibraryPointer& library);

  // Everything loaded, in order.
  std::vector<const Mapped*> objects() const;
  const Mapped* named(const std::string& name) const;
  const Mapped* provider_of(const std::string& symbol) const;

private:
  const Mapped* same_file(const Library& library) const;
  const Mapped* add(Mapped object, const std::string& name, Opened& opened);
  const Mapped* find(const std::string& name, const Mapped* requester, Opened& opened);
  void complete(Opened& opened, std::size_t first_new, Scope scope);
  void bind(const Mapped& object, const std::vector<const Mapped*>& scope, const Strings& unmet,
            Opened& opened) const;
  bool is_excused(const formats::SymbolReference& symbol, const Strings& unmet, Opened& opened) const;

  const LoaderContext& m_context;
  const LinkMap* m_parent = nullptr;
  const Mapped* m_program = nullptr;
  std::deque<Mapped> m_objects;
  std::unordered_map<std::string, const Mapped*> m_names;
  std::vector<const Mapped*> m_global;
};

}  // namespace gpuready::probe
