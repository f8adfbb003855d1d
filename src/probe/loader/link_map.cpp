#include "probe/loader/link_map.h"

#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::optional<snapshot::LoadFault> unusable(const Library& library, const std::string& path,
                                            const std::string& platform) {
  if (!library.elf) {
    const bool foreign = library.elf.error().kind == formats::ElfProblem::Kind::foreign;
    return snapshot::LoadFault{foreign ? snapshot::FaultKind::foreign : snapshot::FaultKind::damaged,
                               normal_path(path), library.elf.error().reason};
  }
  if (library.elf->platform != platform) {
    return snapshot::LoadFault{
        snapshot::FaultKind::foreign, normal_path(path),
        fmt::format("it is built for {}, and this Python for {}", library.elf->platform, platform)};
  }
  return std::nullopt;
}

// The highest version in the same series as `wanted`: GLIBC_2.36 for GLIBC_2.38.
std::string newest_like(const formats::ElfSymbols& symbols, std::string_view wanted) {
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

// Only whether a symbol is found matters, not where, so the table that had the last one is asked first.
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

std::vector<const Mapped*> LinkMap::objects() const {
  std::vector<const Mapped*> all_objects =
      m_parent != nullptr ? m_parent->objects() : std::vector<const Mapped*>();
  append(all_objects, mapped(m_objects, [](const Mapped& object) { return &object; }));
  return all_objects;
}

const Mapped* LinkMap::named(const std::string& name) const {
  const Mapped* inherited = m_parent != nullptr ? m_parent->named(name) : nullptr;
  const auto own = m_names.find(name);
  return inherited != nullptr || own == m_names.end() ? inherited : own->second;
}

const Mapped* LinkMap::same_file(const Library& library) const {
  const Mapped* own =
      first(m_objects, [&](const Mapped& object) { return object.library->identity == library.identity; });
  return own != nullptr || m_parent == nullptr ? own : m_parent->same_file(library);
}

const Mapped* LinkMap::provider_of(const std::string& symbol) const {
  const formats::SymbolReference reference(symbol);
  for (const Mapped* object : objects()) {
    if (object->elf().symbols.defines(reference)) {
      return object;
    }
  }
  return nullptr;
}

const Mapped* LinkMap::add(Mapped object, const std::string& name, Opened& opened) {
  if (auto fault = unusable(*object.library, object.path, m_context.search.platform())) {
    if (!any(opened.faults,
             [&](const snapshot::LoadFault& known) { return known.object == fault->object; })) {
      opened.faults.push_back(std::move(*fault));
    }
    return nullptr;
  }
  const Mapped* loaded = same_file(*object.library);
  if (loaded == nullptr) {
    loaded = &m_objects.emplace_back(std::move(object));
    m_names.emplace(loaded->elf().soname, loaded);
  }
  m_names.emplace(name, loaded);
  return loaded;
}

const Mapped* LinkMap::find(const std::string& name, const Mapped* requester, Opened& opened) {
  if (const Mapped* loaded = named(name)) {
    return loaded;
  }
  const std::vector<SearchPlace> places = m_context.search.places(name, requester, m_program);
  for (const SearchPlace& place : places) {
    const LibraryPointer library = m_context.cache.find(place.path);
    const auto fault = library ? unusable(*library, place.path, m_context.search.platform()) : std::nullopt;
    if (!library ||
        (fault && fault->kind == snapshot::FaultKind::foreign && place.step != snapshot::SearchStep::path)) {
      continue;
    }
    Mapped object{library, place.path, place.step, requester};
    const auto is_displaced = [&](const SearchPlace& later) {
      return later.step == snapshot::SearchStep::runpath &&
             os::identity_of(later.path).value_or(library->identity) != library->identity;
    };
    if (const auto* own =
            place.step == snapshot::SearchStep::library_path ? first(places, is_displaced) : nullptr) {
      object.displaced = normal_path(own->path);
    }
    return add(std::move(object), name, opened);
  }
  // The driver belongs to the machine, and is judged with it.
  if (!m_context.knowledge.is_driver(name) &&
      !any(opened.faults, [&](const snapshot::LoadFault& known) { return known.name == name; })) {
    snapshot::LoadFault fault{snapshot::FaultKind::missing_library,
                              requester != nullptr ? normal_path(requester->path) : name, name};
    for (const SearchPlace& place : places) {
      if (place.step != snapshot::SearchStep::default_folder && place.step != snapshot::SearchStep::cache) {
        add_once(fault.searched, normal_path(parent_of(place.path)));
      }
    }
    opened.faults.push_back(std::move(fault));
  }
  return nullptr;
}

// A symbol is not blamed when a library that could have held it is missing: that is the fault to tell.
bool LinkMap::is_excused(const formats::SymbolReference& symbol, const Strings& unmet, Opened& opened) const {
  const catalog::LibraryKnowledge& knowledge = m_context.knowledge;
  if (m_program == nullptr && (symbol.name.starts_with("Py") || symbol.name.starts_with("_Py"))) {
    return true;
  }
  if (knowledge.is_torch_symbol(symbol.name)) {
    const bool torch_unusable = any(unmet, [&](const std::string& name) { return knowledge.is_torch(name); });
    opened.unjudged |= torch_unusable;
    return torch_unusable;
  }
  return any(unmet, [&](const std::string& name) {
    return !knowledge.is_driver(name) || knowledge.is_driver_symbol(symbol.name);
  });
}

void LinkMap::bind(const Mapped& object, const std::vector<const Mapped*>& scope, const Strings& unmet,
                   Opened& opened) const {
  const formats::ElfSymbols& symbols = object.elf().symbols;
  std::vector<std::string_view> missing_versions;
  for (const formats::VersionNeed& need : symbols.version_needs()) {
    const Mapped* provider = named(std::string(need.file));
    if (provider != nullptr && !need.weak && !provider->elf().symbols.satisfies_version(need.version)) {
      missing_versions.push_back(need.version);
      opened.faults.push_back({.kind = snapshot::FaultKind::missing_version,
                               .object = normal_path(object.path),
                               .name = std::string(need.version),
                               .provider = normal_path(provider->path),
                               .newest_version = newest_like(provider->elf().symbols, need.version)});
    }
  }
  std::optional<std::set<std::uint32_t>> relocated;
  std::vector<const formats::ElfSymbols*> tables =
      mapped(scope, [](const Mapped* member) { return &member->elf().symbols; });
  for (const formats::SymbolReference& symbol : symbols.imports()) {
    if (is_defined(symbol, tables) || has(missing_versions, symbol.version) ||
        is_excused(symbol, unmet, opened)) {
      continue;
    }
    if (!relocated) {
      const auto file = os::OpenFile::open(object.path);
      relocated = file ? formats::relocated_symbols(*file, object.elf()) : std::set<std::uint32_t>();
    }
    if (relocated->empty() || relocated->contains(symbol.index)) {
      const Mapped* provider =
          symbol.version_file.empty() ? nullptr : named(std::string(symbol.version_file));
      opened.faults.push_back({snapshot::FaultKind::undefined_symbol, normal_path(object.path),
                               std::string(symbol.name),
                               provider != nullptr ? normal_path(provider->path) : ""});
    }
  }
}

void LinkMap::complete(Opened& opened, std::size_t first_new, Scope scope) {
  for (std::size_t i = first_new; i < m_objects.size(); ++i) {
    Mapped& object = m_objects[i];
    opened.added.push_back(&object);
    for (const std::string& name : object.elf().needed) {
      if (const Mapped* dependency = find(name, &object, opened)) {
        object.needed.push_back(dependency);
      } else {
        object.unmet.push_back(name);
      }
    }
  }
  if (opened.object != nullptr) {
    opened.closure.insert(opened.closure.begin(), opened.object);
  }
  Strings unmet;
  for (std::size_t i = 0; i < opened.closure.size(); ++i) {
    append(unmet, opened.closure[i]->unmet);
    for (const Mapped* dependency : opened.closure[i]->needed) {
      add_once(opened.closure, dependency);
    }
  }
  std::vector<const Mapped*> visible = m_global;
  for (const Mapped* object : opened.closure) {
    add_once(visible, object);
  }
  for (const Mapped* object : opened.added) {
    bind(*object, visible, unmet, opened);
  }
  if (scope == Scope::global) {
    m_global = std::move(visible);
  }
}

Opened LinkMap::start_program(const std::string& path) {
  Opened opened;
  const LibraryPointer program = m_context.cache.find(path);
  if (program && program->elf) {
    opened.object = m_program = add({program, path}, path, opened);
  }
  for (const std::string& name : m_context.search.preloads()) {
    Opened ignored;  // The loader only warns about these.
    if (const Mapped* preloaded = find(name, m_program, ignored);
        preloaded != nullptr && preloaded == &m_objects.back()) {
      m_objects.back().found_by = snapshot::SearchStep::preload;
      opened.closure.push_back(preloaded);
    }
  }
  if (m_program == nullptr) {
    for (const std::string name : {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}) {
      Opened ignored;
      if (const Mapped* basic = find(name, nullptr, ignored)) {
        opened.closure.push_back(basic);
      }
    }
  }
  complete(opened, 0, Scope::global);
  // An interpreter that cannot start, or a launcher that only starts one, has none of Python's symbols.
  if (provider_of("Py_IsInitialized") == nullptr) {
    m_program = nullptr;
  }
  return opened;
}

Opened LinkMap::open(const std::string& name, Scope scope, const Mapped* caller) {
  Opened opened;
  const std::size_t first_new = m_objects.size();
  opened.object = find(name, caller, opened);
  if (first_new < m_objects.size()) {
    m_objects.back().loader = nullptr;  // dlopen searches the caller's paths, but does not pass them on.
  }
  complete(opened, first_new, scope);
  return opened;
}

Opened LinkMap::open_file(const std::string& path, const LibraryPointer& library) {
  Opened opened;
  const std::size_t first_new = m_objects.size();
  opened.object = add({library, path}, path, opened);
  complete(opened, first_new, Scope::local);
  return opened;
}

}  // namespace gpuready::probe
