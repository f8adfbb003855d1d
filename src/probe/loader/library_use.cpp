// Healthy environments are full of libraries that cannot load: back ends for other GPUs, MPI flavours and
// FFmpeg versions. These rules tell them from the ones that a package depends on. docs/check.md lists them.
#include "probe/loader/library_use.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::string without_digits(std::string text) {
  std::erase_if(text, is_digit);
  return text;
}

bool breaks_torch_extension(const snapshot::LoadFault& fault, const catalog::LibraryKnowledge& knowledge) {
  return fault.kind != snapshot::FaultKind::missing_library || knowledge.is_cuda_core(fault.name) ||
         knowledge.is_torch(fault.name);
}

// A missing third-party library is how an optional back end looks; the other faults are never intended.
bool is_unintended(const snapshot::LoadFault& fault) {
  return fault.kind == snapshot::FaultKind::damaged || fault.kind == snapshot::FaultKind::missing_version ||
         (fault.kind == snapshot::FaultKind::undefined_symbol && fault.alternative.empty());
}

}  // namespace

bool in_optional_folder(const SiteFile& file, const catalog::LibraryKnowledge& knowledge) {
  const auto parts = split(file.module, '.');
  return std::any_of(parts.begin(), parts.end() - 1, [&](std::string_view folder) {
    return matches_any(knowledge.optional_folders, folder);
  });
}

snapshot::Use judge_use(const LibraryTrial& failed, const std::vector<LibraryTrial*>& package,
                        const ImportReach& reach, const catalog::LibraryKnowledge& knowledge,
                        bool torch_installed) {
  const SiteFile& file = *failed.file;
  const std::vector<snapshot::LoadFault>& faults = failed.binary.faults;
  const auto works = [&](auto qualifies) {
    return any(package, [&](const LibraryTrial* t) { return t->works() && qualifies(*t); });
  };
  const bool damaged = any(
      faults, [](const snapshot::LoadFault& fault) { return fault.kind == snapshot::FaultKind::damaged; });
  const bool named =
      reach.imported.contains(file.module) || reach.mentioned.contains(catalog::library_stem(file.path)) ||
      catalog::library_stem(file.path) == fmt::format("lib{}", split_once(file.module, ".").first);

  if (works([&](const LibraryTrial& other) {
        return other.file->module == file.module && other.module_like;
      })) {
    return snapshot::Use::unlikely;
  }
  if (failed.module_like && reach.required.contains(file.module)) {
    return snapshot::Use::certain;
  }
  const auto is_variant = [&](const LibraryTrial* other) {
    return other->file->module != file.module &&
           without_digits(other->file->module) == without_digits(file.module);
  };
  const bool picked_at_run_time = !failed.module_like && !named && any(package, is_variant);
  if (in_optional_folder(file, knowledge) || picked_at_run_time ||
      works([&](const LibraryTrial& other) { return is_variant(&other); })) {
    return damaged ? snapshot::Use::possible : snapshot::Use::unlikely;
  }
  if (damaged) {
    return named || file.module == "torch._C" || (failed.module_like && !file.absent) ||
                   knowledge.is_torch(file.path)
               ? snapshot::Use::certain
               : snapshot::Use::possible;
  }
  if (failed.binary.links_torch && torch_installed &&
      any(faults, [&](const snapshot::LoadFault& f) { return breaks_torch_extension(f, knowledge); })) {
    const bool lacks_other =
        any(faults, [&](const snapshot::LoadFault& f) { return !breaks_torch_extension(f, knowledge); });
    const bool has_peer = works([](const LibraryTrial& other) { return other.binary.links_torch; });
    if (lacks_other && has_peer) {
      return snapshot::Use::unlikely;
    }
    return failed.module_like || named ? snapshot::Use::certain : snapshot::Use::possible;
  }
  if (!failed.module_like) {
    const bool only_library =
        file_name(file.path).starts_with("lib") && !works([](const LibraryTrial& /*other*/) { return true; });
    return named && only_library ? snapshot::Use::certain : snapshot::Use::unlikely;
  }
  if (!works([](const LibraryTrial& other) { return other.module_like; })) {
    // An import that the package guards, or makes only when asked, is one it can do without.
    const bool guarded =
        reach.imported.contains(file.module) && !(failed.binary.links_torch && torch_installed);
    return guarded ? snapshot::Use::possible : snapshot::Use::certain;
  }
  return any(faults, is_unintended) ? snapshot::Use::possible : snapshot::Use::unlikely;
}

}  // namespace gpuready::probe
