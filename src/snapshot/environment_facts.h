#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/elf/fatbin.h"

namespace gpuready::snapshot {

GPUREADY_ENUM(PythonKind, system, venv, uv, conda)

struct Python {
  std::string interpreter;
  std::string prefix;
  std::string base_prefix;  // of the installation that a virtual environment was made from
  std::string version;
  std::string platform;
  PythonKind kind = PythonKind::system;
  Strings search_path;  // where packages are looked for, in order
  std::optional<std::string> problem;
  GPUREADY_FIELDS(interpreter, prefix, base_prefix, version, platform, kind, search_path, problem)
};

struct Package {
  std::string name;  // normalised
  std::string version;
  std::string folder;
  std::string installer;
  Strings requirements;
  Strings modules;
  // Required packages that are not installed, and without which importing this one fails.
  Strings missing_imports;
  std::string build_tag;  // such as "cu128"; read only where it matters
  // The folder or URL that it was installed from, if not from an index. Empty if that cannot be named.
  std::optional<std::string> location;
  bool editable = false;
  std::optional<std::string> index;  // where a lock file says it came from
  // False only if its installer recorded that it was installed as a dependency.
  bool requested = true;
  bool marked_private = false;  // by its classifiers
  // What ordinary use of it imports: "module", or "module:name" for `from module import name`.
  Strings main_imports;
  // Set if it picks a library by torch's CUDA version: the versions, such as "12.8", that it has one for.
  std::optional<Strings> cuda_builds;
  std::optional<std::string> chosen_cuda;  // the version that a variable makes it pick instead
  GPUREADY_FIELDS(name, version, folder, installer, requirements, modules, missing_imports, build_tag,
                  location, editable, index, requested, marked_private, main_imports, cuda_builds,
                  chosen_cuda)

  // Whether conda or the system's package manager installed it. Those move files and rename dependencies, so
  // its Python metadata may be wrong.
  bool is_managed() const {
    return installer == "conda" || installer == "debian" || installer == "rpm" ||
           folder.starts_with("/usr/lib");
  }
  std::string title() const { return version.empty() ? name : name + " " + version; }
};

struct PathProblem {
  std::string path;
  std::string reason;
  std::string package;
  GPUREADY_FIELDS(path, reason, package)
};

struct Torch {
  std::string folder;
  std::string version;
  std::optional<std::string> cuda;
  std::optional<std::string> hip;
  std::optional<bool> cxx11_abi;
  std::optional<std::string> problem;
  GPUREADY_FIELDS(folder, version, cuda, hip, cxx11_abi, problem)
};

GPUREADY_ENUM(FaultKind, damaged, foreign, missing_library, missing_version, undefined_symbol)

// One reason for the loader to refuse a library.
struct LoadFault {
  FaultKind kind = FaultKind::damaged;
  std::string object;  // the file that has the fault; it may be a dependency
  std::string name;    // the library, version or mangled symbol; for a bad file, what is wrong with it
  // The file that should have had the version or symbol, when that is known.
  std::string provider;
  // Another file of the environment that has the missing library, version or symbol.
  std::string alternative;
  std::string newest_version;
  Strings searched;
  std::string package;  // the owner of `object`
  std::string provider_package;
  GPUREADY_FIELDS(kind, object, name, provider, alternative, newest_version, searched, package,
                  provider_package)

  // Whether the loader took the wrong copy of a library, while the right one is in the environment.
  bool is_from_shadowing() const { return !provider.empty() && !alternative.empty(); }
};

// How likely it is that ordinary use of a package loads a library.
GPUREADY_ENUM(Use, certain, possible, unlikely)

// A shared library that fails to load, holds GPU code or needs a CUDA runtime. Others are only counted.
struct Binary {
  std::string path;
  std::string package;
  Use use = Use::certain;
  bool links_torch = false;
  std::optional<int> cuda_major;
  std::vector<LoadFault> faults;
  int omitted_faults = 0;
  bool tail_missing = false;  // the file is cut off after its last loaded segment
  std::vector<formats::KernelGroup> kernels;
  std::optional<std::string> kernels_problem;
  GPUREADY_FIELDS(path, package, use, links_torch, cuda_major, faults, omitted_faults, tail_missing, kernels,
                  kernels_problem)
};

GPUREADY_ENUM(SearchStep, path, rpath, library_path, runpath, cache, default_folder, preload)

// A CUDA library that the loader takes from elsewhere although the environment has its own.
struct Shadowing {
  std::string loaded;
  std::string own;
  SearchStep found_by = SearchStep::library_path;
  std::string needed_by;
  bool identical = false;
  GPUREADY_FIELDS(loaded, own, found_by, needed_by, identical)
};

// The newest glibc version that one of a package's working libraries needs.
struct GlibcNeed {
  std::string package;
  std::string path;
  std::string version;
  GPUREADY_FIELDS(package, path, version)
};

// A library that two packages both install.
struct SharedFile {
  std::string path;
  Strings packages;
  std::string written_by;  // empty if the file's size does not identify the package
  GPUREADY_FIELDS(path, packages, written_by)
};

// A call into another package with a keyword that the installed function lacks.
struct SuspectCall {
  std::string package;  // empty for the user's own code
  std::string file;
  int line = 0;
  std::string function;
  std::string keyword;
  std::string definition;
  std::string provider = "torch";  // the package that defines the function
  GPUREADY_FIELDS(package, file, line, function, keyword, definition, provider)
};

struct SourceLine {
  std::string file;
  int line = 0;
  GPUREADY_FIELDS(file, line)
};

// rejected_generated_code: `name` is a requirement that suits the code. misread_answer: the provider's test
// for `module` gives a tuple where a bool is expected. mutable_default: `module` is a dataclass and `name`
// its field. wrong_arguments, refused_call, not_generic: `module` is the function or class, and `name` may be
// what it is used for. refused_import: `module` raises whenever it is imported.
GPUREADY_ENUM(ImportFault, missing_module, missing_name, rejected_keyword, rejected_version,
              rejected_generated_code, misread_answer, mutable_default, wrong_arguments, refused_call,
              refused_import, not_generic)

// An exception that an import or the user's code will raise, as its source shows.
struct ImportFailure {
  ImportFault fault = ImportFault::missing_module;
  std::string package;       // whose line fails; empty for the user's own code
  std::string provider;      // the package that does not suit that line; empty if none is installed
  std::string module;        // for a keyword, the function
  std::string name;          // the name or keyword
  std::string message;       // what the package itself says, if anything
  bool was_removed = false;  // the provider says that it had the name once
  // What leads there: main imports as in Package, and the user's files.
  Strings imports;
  Strings scripts;
  // False if only files in a folder of the user's lead there. Those may never be run.
  bool is_reached = true;
  std::vector<SourceLine> chain;  // the failing line is last
  GPUREADY_FIELDS(fault, package, provider, module, name, message, was_removed, imports, scripts, is_reached,
                  chain)
};

GPUREADY_ENUM(ImportOutcome, imported, raised, crashed, timed_out, not_started)

// The result of really running one of a package's main imports.
struct RealImport {
  std::string package;
  std::string target;  // as in Package::main_imports
  ImportOutcome outcome = ImportOutcome::imported;
  std::string message;
  bool lacks_optional_module = false;  // which is no fault
  std::vector<SourceLine> chain;
  GPUREADY_FIELDS(package, target, outcome, message, lacks_optional_module, chain)
};

// The Python statement for one of Package::main_imports.
std::string import_statement(std::string_view target);

// The indexes that pip or uv has been told to use.
struct ConfiguredIndexes {
  std::optional<std::string> default_url;
  Strings other_urls;
  GPUREADY_FIELDS(default_url, other_urls)
};

struct Environment {
  Python python;
  std::vector<Package> packages;
  std::vector<PathProblem> broken_metadata;
  std::vector<PathProblem> unread;
  std::optional<Torch> torch;
  int library_count = 0;
  std::vector<Binary> binaries;
  std::vector<Shadowing> shadowings;
  // Libraries whose symbols could not be judged, since torch's own libraries do not load.
  int unjudged_count = 0;
  std::vector<GlibcNeed> glibc_needs;
  Strings top_level_extensions;
  std::vector<SharedFile> shared_files;
  std::vector<PathProblem> numpy1_modules;
  int source_count = 0;
  std::vector<SuspectCall> suspect_calls;
  std::vector<PathProblem> unread_sources;
  // Nothing in a snapshot from a release that did not follow imports.
  std::optional<std::vector<ImportFailure>> import_failures;
  std::vector<RealImport> real_imports;  // only with --import
  ConfiguredIndexes pip_indexes;
  ConfiguredIndexes uv_indexes;
  bool has_unfinished_repair = false;
  Strings project_indexes;  // those named in the folder that holds the environment
  GPUREADY_FIELDS(python, packages, broken_metadata, unread, torch, library_count, binaries, shadowings,
                  unjudged_count, glibc_needs, top_level_extensions, shared_files, numpy1_modules,
                  source_count, suspect_calls, unread_sources, pip_indexes, uv_indexes, project_indexes,
                  import_failures, real_imports, has_unfinished_repair)

  // package() needs them in order of name.
  void sort_packages();
  const Package* package(std::string_view name) const;
  // "name version", or the name alone for files that belong to no package.
  std::string title_of(const std::string& name) const;
  // The path relative to site-packages, or to another folder of the search path.
  std::string short_path(const std::string& path) const;
  // Whether `modules` has names, and none of them is a top-level extension module here.
  bool lacks_all_of(const Strings& modules) const;
};

}  // namespace gpuready::snapshot
