#include "probe/loader/site_libraries.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// The start holds the build id, so two builds of equal size differ there.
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
    m_by_package.emplace(file.package, &file);
  }
}

const SiteFile* SiteLibraries::at(const std::string& path) const {
  const auto found = std::partition_point(m_site.libraries.begin(), m_site.libraries.end(),
                                          [&](const SiteFile& file) { return file.path < path; });
  return found != m_site.libraries.end() && found->path == path ? &*found : nullptr;
}

bool SiteLibraries::holds(const Mapped& object) const {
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
std::string SiteLibraries::copy_hidden_by(const Mapped& object) const {
  if (!m_context.knowledge.is_cuda(object.path) && !m_context.knowledge.is_torch(object.path)) {
    return "";
  }
  if (!object.displaced.empty() || holds(object)) {
    return any(m_python.search_path,
               [&](const std::string& folder) { return is_under(object.displaced, folder); }) ||
                   is_under(object.displaced, m_python.prefix)
               ? object.displaced
               : "";
  }
  const SiteFile* own =
      copy_named(object.elf().soname.empty() ? file_name(object.path) : object.elf().soname);
  return own != nullptr && !own->absent ? own->path : "";
}

void SiteLibraries::annotate_symbol(snapshot::LoadFault& fault, const LinkMap& process) const {
  for (const Mapped* object : process.objects()) {
    const std::string own = copy_hidden_by(*object);
    const LibraryPointer copy = own.empty() ? nullptr : m_context.cache.find(own);
    if (copy && copy->elf &&
        (fault.kind == snapshot::FaultKind::missing_version
             ? normal_path(object->path) == fault.provider && copy->elf->symbols.satisfies_version(fault.name)
             : copy->elf->symbols.defines(formats::SymbolReference(fault.name)) ||
                   normal_path(object->path) == fault.object)) {
      fault.provider = normal_path(object->path);
      fault.alternative = own;
      return;
    }
  }
  const Mapped* out_of_scope = fault.provider.empty() ? process.provider_of(fault.name) : nullptr;
  fault.alternative = out_of_scope != nullptr ? normal_path(out_of_scope->path) : "";
}

void SiteLibraries::annotate(std::vector<snapshot::LoadFault>& faults, const LinkMap& process) const {
  constexpr std::size_t k_most_annotated = 64;
  for (std::size_t i = 0; i < faults.size(); ++i) {
    snapshot::LoadFault& fault = faults[i];
    const SiteFile* owner = at(fault.object);
    fault.package = owner != nullptr ? owner->package : "";
    if (fault.kind == snapshot::FaultKind::missing_library) {
      const SiteFile* copy = copy_named(fault.name);
      fault.alternative = copy != nullptr && !copy->absent ? copy->path : "";
      fault.provider = copy != nullptr && copy->absent ? copy->path : "";
      fault.provider_package = copy != nullptr ? copy->package : "";
    } else if (fault.kind > snapshot::FaultKind::missing_library && i < k_most_annotated) {
      annotate_symbol(fault, process);
      const SiteFile* provider = at(fault.provider);
      fault.provider_package = provider != nullptr ? provider->package : "";
    }
  }
}

void SiteLibraries::find_symbols_in_package(std::vector<snapshot::LoadFault>& faults,
                                            const std::string& package) const {
  const auto is_open = [&](const snapshot::LoadFault& fault) {
    return fault.kind == snapshot::FaultKind::undefined_symbol && fault.provider.empty() &&
           fault.alternative.empty() && !m_context.knowledge.is_torch_symbol(fault.name);
  };
  const auto [begin, end] = m_by_package.equal_range(package);
  for (auto entry = begin; entry != end && any(faults, is_open); ++entry) {
    const SiteFile& file = *entry->second;
    const LibraryPointer library = m_context.cache.find(file.path);
    for (snapshot::LoadFault& fault : faults) {
      if (library && library->elf && is_open(fault) &&
          library->elf->symbols.defines(formats::SymbolReference(fault.name))) {
        fault.alternative = file.path;
      }
    }
  }
}

std::vector<snapshot::Shadowing> SiteLibraries::shadowings(const std::vector<const Mapped*>& objects,
                                                           Evidence evidence) const {
  std::vector<snapshot::Shadowing> found;
  for (const Mapped* object : objects) {
    const bool counts = evidence == Evidence::any_own_copy ? object->found_by != snapshot::SearchStep::path
                                                           : !object->displaced.empty();
    const std::string own = counts ? copy_hidden_by(*object) : "";
    if (!own.empty() && os::identity_of(own) != object->library->identity) {
      found.push_back({normal_path(object->path), own, object->found_by,
                       object->loader != nullptr ? normal_path(object->loader->path) : "",
                       look_identical(object->path, own)});
    }
  }
  return found;
}

}  // namespace gpuready::probe
