#include "probe/loader/site_libraries.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// The build id is near the start of the file, so comparing the start and the size is enough.
bool look_identical(const std::string& path, const std::string& other_path) {
  const auto file = os::OpenFile::open(path);
  const auto other = os::OpenFile::open(other_path);
  return file && other && file->size() == other->size() &&
         file->read_start(32768).value_or("") == other->read_start(32768);
}

}  // namespace

SiteLibraries::SiteLibraries(const SiteContents& site, const snapshot::Python& python,
                             const LoaderContext& context)
    : m_site(site), m_python(python), m_context(context) {
  for (const SiteFile& file : site.libraries) {
    m_by_name.emplace(file_name(file.path), &file);
  }
}

const SiteFile* SiteLibraries::at(const std::string& path) const {
  const auto found = std::partition_point(m_site.libraries.begin(), m_site.libraries.end(),
                                          [&](const SiteFile& file) { return file.path < path; });
  return found != m_site.libraries.end() && found->path == path ? &*found : nullptr;
}

bool SiteLibraries::holds(const LoadedObject& object) const {
  const auto [begin, end] = m_by_name.equal_range(file_name(object.path));
  return std::any_of(begin, end, [&](const auto& entry) {
    return os::identity_of(entry.second->path) == object.library->identity;
  });
}

const SiteFile* SiteLibraries::copy_named(std::string_view name) const {
  const auto found = m_by_name.find(name);
  return found == m_by_name.end() ? nullptr : found->second;
}

// The environment's own copy of a CUDA library that was loaded from elsewhere.
std::string SiteLibraries::copy_shadowed_by(const LoadedObject& object) const {
  if (!m_context.knowledge.is_cuda(object.path) && !m_context.knowledge.is_torch(object.path)) {
    return "";
  }
  if (!object.shadowed.empty() || holds(object)) {
    const auto contains_copy = [&](const std::string& folder) { return is_under(object.shadowed, folder); };
    return any(m_python.search_path, contains_copy) || contains_copy(m_python.prefix) ? object.shadowed : "";
  }
  const SiteFile* own =
      copy_named(object.elf().soname.empty() ? file_name(object.path) : object.elf().soname);
  return own != nullptr && !own->absent ? own->path : "";
}

void SiteLibraries::annotate_symbol(snapshot::LoadFault& fault, const LinkMap& process) const {
  for (const LoadedObject* object : process.objects()) {
    const std::string own = copy_shadowed_by(*object);
    const LibraryPointer copy = own.empty() ? nullptr : m_context.cache.find(own);
    if (!copy || !copy->elf) {
      continue;
    }
    const std::string path = normal_path(object->path);
    const formats::ElfSymbols& symbols = copy->elf->symbols;
    if (fault.kind == snapshot::FaultKind::missing_version
            ? path == fault.provider && symbols.satisfies_version(fault.name)
            : path == fault.object || symbols.defines(formats::SymbolReference(fault.name))) {
      fault.provider = path;
      fault.alternative = own;
      return;
    }
  }
  const LoadedObject* out_of_scope = fault.provider.empty() ? process.provider_of(fault.name) : nullptr;
  fault.alternative = out_of_scope != nullptr ? normal_path(out_of_scope->path) : "";
}

void SiteLibraries::annotate(std::vector<snapshot::LoadFault>& faults, const LinkMap& process) const {
  constexpr std::size_t k_max_annotated = 64;
  for (std::size_t i = 0; i < faults.size(); ++i) {
    snapshot::LoadFault& fault = faults[i];
    const SiteFile* owner = at(fault.object);
    fault.package = owner != nullptr ? owner->package : "";
    if (fault.kind == snapshot::FaultKind::missing_library) {
      if (const SiteFile* copy = copy_named(fault.name)) {
        // A copy that its package lists but that was deleted is the provider, and no alternative.
        (copy->absent ? fault.provider : fault.alternative) = copy->path;
        fault.provider_package = copy->package;
      }
    } else if (is_symbol_fault(fault) && i < k_max_annotated) {
      annotate_symbol(fault, process);
      const SiteFile* provider = at(fault.provider);
      fault.provider_package = provider != nullptr ? provider->package : "";
    }
  }
}

void SiteLibraries::find_symbols_in_package(std::vector<snapshot::LoadFault>& faults,
                                            const std::string& package) const {
  const auto is_unresolved = [&](const snapshot::LoadFault& fault) {
    return fault.kind == snapshot::FaultKind::undefined_symbol && fault.provider.empty() &&
           fault.alternative.empty() && !m_context.knowledge.is_torch_symbol(fault.name);
  };
  if (!any(faults, is_unresolved)) {
    return;
  }
  for (const SiteFile& file : m_site.libraries) {
    if (file.package != package || !any(faults, is_unresolved)) {
      continue;
    }
    const LibraryPointer library = m_context.cache.find(file.path);
    for (snapshot::LoadFault& fault : faults) {
      if (library && library->elf && is_unresolved(fault) &&
          library->elf->symbols.defines(formats::SymbolReference(fault.name))) {
        fault.alternative = file.path;
      }
    }
  }
}

std::vector<snapshot::Shadowing> SiteLibraries::shadowings(const std::vector<const LoadedObject*>& objects,
                                                           ShadowedCopies copies) const {
  std::vector<snapshot::Shadowing> found;
  for (const LoadedObject* object : objects) {
    const bool is_candidate = copies == ShadowedCopies::any_copy
                                  ? object->found_by != snapshot::SearchStep::path
                                  : !object->shadowed.empty();
    const std::string own = is_candidate ? copy_shadowed_by(*object) : "";
    if (!own.empty() && os::identity_of(own) != object->library->identity) {
      found.push_back({normal_path(object->path), own, object->found_by,
                       object->loader != nullptr ? normal_path(object->loader->path) : "",
                       look_identical(object->path, own)});
    }
  }
  return found;
}

}  // namespace gpuready::probe
