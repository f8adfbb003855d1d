// Healthy environments contain many libraries that cannot load: back ends for other GPUs, MPI implementations
// and FFmpeg versions. These rules separate them from the libraries that a package needs. docs/check.md lists
// the rules.
#include "probe/loader/library_use.h"

#include "formats/python/imports.h"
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

// An optional back end typically lacks a third-party library. These other faults are never intended.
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

snapshot::Use estimate_use(const LoadAttempt& failed, const std::vector<LoadAttempt*>& package,
                           const ImportTrace& trace, const catalog::LibraryKnowledge& knowledge,
                           bool torch_installed) {
  const SiteFile& file = *failed.file;
  const std::vector<snapshot::LoadFault>& faults = failed.binary.faults;
  const auto any_loads = [&](auto predicate) {
    return any(package, [&](const LoadAttempt* other) { return other->loads() && predicate(*other); });
  };
  const bool damaged = any(
      faults, [](const snapshot::LoadFault& fault) { return fault.kind == snapshot::FaultKind::damaged; });
  const bool is_referenced =
      trace.imported.contains(file.module) || trace.mentioned.contains(catalog::library_stem(file.path)) ||
      catalog::library_stem(file.path) == fmt::format("lib{}", formats::top_module(file.module));

  if (any_loads(
          [&](const LoadAttempt& other) { return other.file->module == file.module && other.is_module; })) {
    return snapshot::Use::unlikely;
  }
  if (failed.is_module && trace.required.contains(file.module)) {
    return snapshot::Use::certain;
  }
  // Such as libbitsandbytes_cuda121.so and libbitsandbytes_cuda128.so.
  const auto is_variant = [&](const LoadAttempt* other) {
    return other->file->module != file.module &&
           without_digits(other->file->module) == without_digits(file.module);
  };
  const bool picked_at_run_time = !failed.is_module && !is_referenced && any(package, is_variant);
  if (in_optional_folder(file, knowledge) || picked_at_run_time ||
      any_loads([&](const LoadAttempt& other) { return is_variant(&other); })) {
    return damaged ? snapshot::Use::possible : snapshot::Use::unlikely;
  }
  if (damaged) {
    const bool is_needed = is_referenced || file.module == "torch._C" || (failed.is_module && !file.absent) ||
                           knowledge.is_torch(file.path);
    return is_needed ? snapshot::Use::certain : snapshot::Use::possible;
  }
  // torchao tries whatever libraries it finds, and works without them.
  if (trace.tries_libraries && !is_referenced) {
    return snapshot::Use::possible;
  }
  if (failed.binary.links_torch && torch_installed &&
      any(faults, [&](const snapshot::LoadFault& f) { return breaks_torch_extension(f, knowledge); })) {
    const bool lacks_third_party =
        any(faults, [&](const snapshot::LoadFault& f) { return !breaks_torch_extension(f, knowledge); });
    const bool has_working_extension =
        any_loads([](const LoadAttempt& other) { return other.binary.links_torch; });
    if (lacks_third_party && has_working_extension) {
      return snapshot::Use::unlikely;
    }
    return failed.is_module || is_referenced ? snapshot::Use::certain : snapshot::Use::possible;
  }
  if (!failed.is_module) {
    const bool only_library = file_name(file.path).starts_with("lib") &&
                              !any_loads([](const LoadAttempt& /*other*/) { return true; });
    return is_referenced && only_library ? snapshot::Use::certain : snapshot::Use::unlikely;
  }
  if (!any_loads([](const LoadAttempt& other) { return other.is_module; })) {
    // This import is conditional or inside a function, so the package may work without it.
    const bool guarded =
        trace.imported.contains(file.module) && !(failed.binary.links_torch && torch_installed);
    return guarded ? snapshot::Use::possible : snapshot::Use::certain;
  }
  return any(faults, is_unintended) ? snapshot::Use::possible : snapshot::Use::unlikely;
}

}  // namespace gpuready::probe
