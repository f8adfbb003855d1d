#include "probe/loader/link_map.h"

#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::optional<snapshot::LoadFault> find_file_fault(const Library& library, const std::string& path,
                                                   const std::string& platform) {
  if (!library.elf) {
    const bool foreign = library.elf.error().kind == formats::ElfError::Kind::foreign;
    return snapshot::LoadFault{foreign ? snapshot::FaultKind::foreign : snapshot::FaultKind::damaged,
                               normal_path(path), library.elf.error().reason};
  }
  if (library.elf->platform != platform) {
    return snapshot::LoadFault{snapshot::FaultKind::foreign, normal_path(path),
                               tr("it is built for {platform}, and this Python for {python_platform}",
                                  library.elf->platform, platform)};
  }
  return std::nullopt;
}

// The highest version in the same series as `wanted`: GLIBC_2.36 for GLIBC_2.38.
std::string newest_version_in_series(const formats::ElfSymbols& symbols, std::string_view wanted) {
  const std::size_t number = wanted.rfind('_') + 1;
  std::string_view newest;
  for (const std::string_view version : symbols.defined_versions()) {
    if (version.starts_with(wanted.substr(0, number)) && formats::Version::parse(version.substr(number)) &&
        (newest.empty() || formats::is_older(newest.substr(number), version.substr(number)))) {
      newest = version;
    }
  }
  return std::string(newest);
}

// Which table defines a symbol does not matter here, so the table of the last hit is moved to the front for
// speed.
bool is_defined(const formats::SymbolReference& symbol, std::vector<const formats::ElfSymbols*>& tables) {
  const auto found = std::find_if(tables.begin(), tables.end(),
                                  [&](const formats::ElfSymbols* table) { return table->defines(symbol); });
  if (found == tables.end()) {
    return false;
  }
  std::rotate(tables.begin(), found, found + 1);
  return true;
}

}  // namespace

LinkMap LinkMap::branch() const {
  LinkMap child(m_context);
  child.m_parent = this;
  child.m_program = m_program;
  child.m_global = m_global;
  return child;
}

std::vector<const LoadedObject*> LinkMap::objects() const {
  std::vector<const LoadedObject*> all_objects =
      m_parent != nullptr ? m_parent->objects() : std::vector<const LoadedObject*>();
  append(all_objects, mapped(m_objects, [](const LoadedObject& object) { return &object; }));
  return all_objects;
}

const LoadedObject* LinkMap::find_loaded(const std::string& name) const {
  if (const LoadedObject* inherited = m_parent != nullptr ? m_parent->find_loaded(name) : nullptr) {
    return inherited;
  }
  return mapped_or(m_names, name);
}

const LoadedObject* LinkMap::find_by_identity(const Library& library) const {
  const LoadedObject* found = first(
      m_objects, [&](const LoadedObject& object) { return object.library->identity == library.identity; });
  return found != nullptr || m_parent == nullptr ? found : m_parent->find_by_identity(library);
}

const LoadedObject* LinkMap::provider_of(const std::string& symbol) const {
  const formats::SymbolReference reference(symbol);
  for (const LoadedObject* object : objects()) {
    if (object->elf().symbols.defines(reference)) {
      return object;
    }
  }
  return nullptr;
}

const LoadedObject* LinkMap::add(LoadedObject object, const std::string& name, LoadResult& result) {
  if (auto fault = find_file_fault(*object.library, object.path, m_context.search.platform())) {
    if (!any(result.faults,
             [&](const snapshot::LoadFault& known) { return known.object == fault->object; })) {
      result.faults.push_back(std::move(*fault));
    }
    return nullptr;
  }
  const LoadedObject* loaded = find_by_identity(*object.library);
  if (loaded == nullptr) {
    loaded = &m_objects.emplace_back(std::move(object));
    m_names.emplace(loaded->elf().soname, loaded);
  }
  m_names.emplace(name, loaded);
  return loaded;
}

const LoadedObject* LinkMap::find(const std::string& name, const LoadedObject* requester,
                                  LoadResult& result) {
  if (const LoadedObject* loaded = find_loaded(name)) {
    return loaded;
  }
  const std::vector<Candidate> candidates = m_context.search.candidates(name, requester, m_program);
  for (const Candidate& candidate : candidates) {
    const LibraryPointer library = m_context.cache.find(candidate.path);
    if (!library) {
      continue;
    }
    // A search skips libraries for other processors.
    const auto fault = find_file_fault(*library, candidate.path, m_context.search.platform());
    if (fault && fault->kind == snapshot::FaultKind::foreign &&
        candidate.step != snapshot::SearchStep::path) {
      continue;
    }
    LoadedObject object{library, candidate.path, candidate.step, requester};
    const auto is_shadowed = [&](const Candidate& later) {
      return later.step == snapshot::SearchStep::runpath &&
             os::identity_of(later.path).value_or(library->identity) != library->identity;
    };
    if (const auto* found =
            candidate.step == snapshot::SearchStep::library_path ? first(candidates, is_shadowed) : nullptr) {
      object.shadowed = normal_path(found->path);
    }
    return add(std::move(object), name, result);
  }
  // A missing driver library is reported by the checks of the machine.
  if (!m_context.knowledge.is_driver(name) &&
      !any(result.faults, [&](const snapshot::LoadFault& known) { return known.name == name; })) {
    snapshot::LoadFault fault{snapshot::FaultKind::missing_library,
                              requester != nullptr ? normal_path(requester->path) : name, name};
    for (const Candidate& candidate : candidates) {
      if (candidate.step != snapshot::SearchStep::default_folder &&
          candidate.step != snapshot::SearchStep::cache) {
        add_once(fault.searched, normal_path(parent_of(candidate.path)));
      }
    }
    result.faults.push_back(std::move(fault));
  }
  return nullptr;
}

// An undefined symbol is not reported if it may be in a missing library, which is reported instead. Python's
// own symbols are not reported if the interpreter could not be loaded.
bool LinkMap::may_be_in_missing_library(const formats::SymbolReference& symbol, const Strings& missing,
                                        LoadResult& result) const {
  const catalog::LibraryKnowledge& knowledge = m_context.knowledge;
  if (m_program == nullptr && (symbol.name.starts_with("Py") || symbol.name.starts_with("_Py"))) {
    return true;
  }
  if (knowledge.is_torch_symbol(symbol.name)) {
    const bool torch_unusable =
        any(missing, [&](const std::string& name) { return knowledge.is_torch(name); });
    result.symbols_unchecked |= torch_unusable;
    return torch_unusable;
  }
  return any(missing, [&](const std::string& name) {
    return !knowledge.is_driver(name) || knowledge.is_driver_symbol(symbol.name);
  });
}

void LinkMap::resolve_symbols(const LoadedObject& object, const std::vector<const LoadedObject*>& scope,
                              const Strings& missing, LoadResult& result) const {
  const formats::ElfSymbols& symbols = object.elf().symbols;
  std::vector<std::string_view> missing_versions;
  for (const formats::NeededVersion& need : symbols.needed_versions()) {
    const LoadedObject* provider = find_loaded(std::string(need.file));
    if (provider != nullptr && !need.weak && !provider->elf().symbols.satisfies_version(need.version)) {
      missing_versions.push_back(need.version);
      result.faults.push_back(
          {.kind = snapshot::FaultKind::missing_version,
           .object = normal_path(object.path),
           .name = std::string(need.version),
           .provider = normal_path(provider->path),
           .newest_version = newest_version_in_series(provider->elf().symbols, need.version)});
    }
  }
  std::optional<std::set<std::uint32_t>> relocated;
  std::vector<const formats::ElfSymbols*> tables =
      mapped(scope, [](const LoadedObject* member) { return &member->elf().symbols; });
  for (const formats::SymbolReference& symbol : symbols.imports()) {
    if (is_defined(symbol, tables) || has(missing_versions, symbol.version) ||
        may_be_in_missing_library(symbol, missing, result)) {
      continue;
    }
    if (!relocated) {
      const auto file = os::OpenFile::open(object.path);
      relocated = file ? formats::relocated_symbols(*file, object.elf()) : std::set<std::uint32_t>();
    }
    if (relocated->empty() || relocated->contains(symbol.index)) {
      const LoadedObject* provider =
          symbol.version_file.empty() ? nullptr : find_loaded(std::string(symbol.version_file));
      result.faults.push_back({snapshot::FaultKind::undefined_symbol, normal_path(object.path),
                               std::string(symbol.name),
                               provider != nullptr ? normal_path(provider->path) : ""});
    }
  }
}

// Loads the dependencies of the new objects breadth first, and then resolves their symbols.
void LinkMap::finish_loading(LoadResult& result, std::size_t first_new, SymbolScope scope) {
  for (std::size_t i = first_new; i < m_objects.size(); ++i) {
    LoadedObject& object = m_objects[i];
    result.added.push_back(&object);
    for (const std::string& name : object.elf().needed) {
      if (const LoadedObject* dependency = find(name, &object, result)) {
        object.needed.push_back(dependency);
      } else {
        object.missing.push_back(name);
      }
    }
  }
  if (result.object != nullptr) {
    result.closure.insert(result.closure.begin(), result.object);
  }
  Strings missing;
  for (std::size_t i = 0; i < result.closure.size(); ++i) {
    append(missing, result.closure[i]->missing);
    for (const LoadedObject* dependency : result.closure[i]->needed) {
      add_once(result.closure, dependency);
    }
  }
  std::vector<const LoadedObject*> visible = m_global;
  for (const LoadedObject* object : result.closure) {
    add_once(visible, object);
  }
  for (const LoadedObject* object : result.added) {
    resolve_symbols(*object, visible, missing, result);
  }
  if (scope == SymbolScope::global) {
    m_global = std::move(visible);
  }
}

LoadResult LinkMap::start_program(const std::string& path) {
  LoadResult result;
  const LibraryPointer program = m_context.cache.find(path);
  if (program && program->elf) {
    result.object = m_program = add({program, path}, path, result);
  }
  LoadResult ignored;  // The loader only warns about a preload that fails.
  for (const std::string& name : m_context.search.preloads()) {
    if (const LoadedObject* preloaded = find(name, m_program, ignored);
        preloaded != nullptr && preloaded == &m_objects.back()) {
      m_objects.back().found_by = snapshot::SearchStep::preload;
      result.closure.push_back(preloaded);
    }
  }
  if (m_program == nullptr) {
    for (const std::string name : {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}) {
      if (const LoadedObject* basic = find(name, nullptr, ignored)) {
        result.closure.push_back(basic);
      }
    }
  }
  finish_loading(result, 0, SymbolScope::global);
  // A broken interpreter, or a launcher that only starts the real one, does not define Python's symbols.
  if (provider_of("Py_IsInitialized") == nullptr) {
    m_program = nullptr;
  }
  return result;
}

LoadResult LinkMap::open(const std::string& name, SymbolScope scope, const LoadedObject* caller) {
  LoadResult result;
  const std::size_t first_new = m_objects.size();
  result.object = find(name, caller, result);
  if (first_new < m_objects.size()) {
    m_objects.back().loader = nullptr;  // dlopen searches the caller's paths, but does not pass them on.
  }
  finish_loading(result, first_new, scope);
  return result;
}

LoadResult LinkMap::open_file(const std::string& path, const LibraryPointer& library) {
  LoadResult result;
  const std::size_t first_new = m_objects.size();
  result.object = add({library, path}, path, result);
  finish_loading(result, first_new, SymbolScope::local);
  return result;
}

}  // namespace gpuready::probe
