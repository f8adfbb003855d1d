// NumPy's headers put the name of its core module into every extension, and NumPy 2 renamed that module. So
// the name in .rodata shows which NumPy an extension was built for. Reading whole sections is slow, so only
// the smallest modules of each package are tried, and one large one.
#include <map>

#include "formats/elf/elf.h"
#include "formats/packaging/version.h"
#include "os/files.h"
#include "probe/environment_probes.h"
#include "probe/loader/library_use.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

constexpr std::uint64_t k_bytes_for_small_modules = 3U << 20;
// OpenCV and ONNX Runtime have only one module, and that is large.
constexpr std::uint64_t k_bytes_for_a_large_module = 24U << 20;

enum class NumpyBuild { unknown, numpy1, numpy2 };

// The strings stand close together, so the search ends soon after the first.
NumpyBuild read_numpy_build(const os::OpenFile& file, const formats::FileRange& section) {
  constexpr std::uint64_t k_piece = 1U << 20;
  constexpr std::uint64_t k_overlap = 4096;
  NumpyBuild build = NumpyBuild::unknown;
  for (std::uint64_t at = 0; at < std::min(section.size, k_bytes_for_a_large_module);
       at += k_piece - k_overlap) {
    const std::string constants =
        file.read(section.offset + at, std::min(k_piece, section.size - at)).value_or("");
    if (contains(constants, "numpy._core")) {
      return NumpyBuild::numpy2;
    }
    if (build == NumpyBuild::numpy1) {
      break;
    }
    if (contains(constants, "_ARRAY_API") && contains(constants, "numpy.core._multiarray_umath")) {
      build = NumpyBuild::numpy1;
    }
  }
  return build;
}

std::optional<std::string> find_numpy1_module(std::vector<const SiteFile*> modules) {
  std::stable_sort(modules.begin(), modules.end(),
                   [](const SiteFile* a, const SiteFile* b) { return a->recorded_size < b->recorded_size; });
  std::uint64_t bytes_left = k_bytes_for_small_modules;
  bool may_read_large_module = true;
  for (const SiteFile* module : modules) {
    const auto file = os::OpenFile::open(module->path);
    const auto section = file ? formats::find_elf_section(*file, ".rodata") : std::nullopt;
    if (!section) {
      continue;
    }
    if (section->size <= bytes_left) {
      bytes_left -= section->size;
      file->expect_scattered_reads();
    } else if (section->size <= k_bytes_for_small_modules || !std::exchange(may_read_large_module, false)) {
      continue;
    }
    if (const NumpyBuild build = read_numpy_build(*file, *section); build != NumpyBuild::unknown) {
      return build == NumpyBuild::numpy1 ? std::optional(module->path) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<snapshot::PathProblem> find_numpy1_modules(const snapshot::Environment& environment,
                                                       const SiteContents& site,
                                                       const catalog::LibraryKnowledge& knowledge) {
  const snapshot::Package* numpy = environment.package("numpy");
  if (numpy == nullptr || formats::major_of(numpy->version) < 2) {
    return {};
  }
  std::map<std::string, std::vector<const SiteFile*>> modules;
  for (const SiteFile& file : site.libraries) {
    // pyarrow keeps its calls into NumPy in libarrow_python.
    const bool is_python_code =
        !file_name(file.path).starts_with("lib") || contains(catalog::library_stem(file.path), "python");
    if (is_for_python(file.path, environment.python) && !in_optional_folder(file, knowledge) &&
        is_python_code) {
      modules[file.package].push_back(&file);
    }
  }
  std::vector<snapshot::PathProblem> found;
  for (const auto& [name, files] : modules) {
    const snapshot::Package* package = environment.package(name);
    if (name != "numpy" && (package == nullptr || package->requirements.empty() ||
                            any(package->requirements,
                                [](const std::string& line) { return lower(line).starts_with("numpy"); }))) {
      found.push_back({.package = name});
    }
  }
  parallel_for(found.size(), [&](std::size_t i) {
    found[i].path = find_numpy1_module(modules.at(found[i].package)).value_or("");
  });
  std::erase_if(found, [](const snapshot::PathProblem& module) { return module.path.empty(); });
  return found;
}

}  // namespace gpuready::probe
