// Predicts which libraries fail to load, in three steps:
// 1. Start the interpreter and import torch in a LinkMap, which is the common state.
// 2. Load every library in its own branch of that map, in parallel.
// 3. For a package with failures, read its Python source, and retry with the libraries that it preloads.
//    Then estimate whether ordinary use loads the ones that still fail.
#include <map>

#include "formats/packaging/version.h"
#include "probe/environment_probes.h"
#include "probe/loader/library_use.h"
#include "probe/loader/link_map.h"
#include "probe/loader/site_libraries.h"
#include "probe/loader/torch_startup.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

// Enough to name the cause; a wrong torch can leave thousands of symbols undefined.
constexpr std::size_t k_max_faults = 40;

void read_kernels(const os::OpenFile& file, snapshot::Binary& binary) {
  if (const auto section = formats::find_elf_section(file, ".nv_fatbin")) {
    if (auto groups = formats::parse_fatbins(file, *section)) {
      binary.kernels = std::move(*groups);
    } else {
      binary.kernels_problem = groups.error().message;
    }
  }
}

std::optional<int> cuda_major_of(const formats::ElfObject& object) {
  const auto* runtime = first(
      object.needed, [](const std::string& name) { return catalog::library_stem(name) == "libcudart"; });
  const auto major = runtime != nullptr ? parse_integer(text_between(*runtime, ".so.", ".")) : std::nullopt;
  return major ? std::optional(static_cast<int>(*major)) : std::nullopt;
}

std::string newest_glibc_need(const formats::ElfObject& object) {
  std::string newest = "2.0";
  for (const formats::NeededVersion& need : object.symbols.needed_versions()) {
    if (need.version.starts_with("GLIBC_") && !need.weak &&
        formats::is_older(newest, need.version.substr(6))) {
      newest = need.version.substr(6);
    }
  }
  return newest;
}

void record_glibc_need(const LoadAttempt& attempt, std::map<std::string, snapshot::GlibcNeed>& needs) {
  if (attempt.glibc.empty() || !attempt.loads() || attempt.binary.use == snapshot::Use::unlikely) {
    return;
  }
  const snapshot::GlibcNeed need{attempt.binary.package, attempt.binary.path, attempt.glibc};
  snapshot::GlibcNeed& known = needs.emplace(need.package, need).first->second;
  if (known.version != need.version && formats::is_older(known.version, need.version)) {
    known = need;
  }
}

class LoadSimulation {
public:
  LoadSimulation(snapshot::Environment& environment, const SiteContents& site, const LibrarySearch& search,
                 const catalog::LibraryKnowledge& knowledge)
      : m_environment(environment),
        m_site(site),
        m_knowledge(knowledge),
        m_context{search, m_cache, knowledge},
        m_process(m_context),
        m_site_libraries(site, environment.python, m_context) {}

  void run() {
    start_python();
    m_attempts.resize(m_files.size());
    parallel_for(m_files.size(), [&](std::size_t i) { m_attempts[i] = try_load(*m_files[i], m_process); });
    std::map<std::string, std::vector<LoadAttempt*>> packages;
    for (LoadAttempt& attempt : m_attempts) {
      packages[attempt.file->package].push_back(&attempt);
    }
    for (const auto& [name, attempts] : packages) {
      if (any(attempts, [](const LoadAttempt* attempt) { return !attempt->binary.faults.empty(); })) {
        examine_failures(name, attempts);
      }
    }
    for (LoadAttempt& attempt : m_attempts) {
      record(std::move(attempt));
    }
    m_environment.glibc_needs = mapped(m_glibc_needs, [](const auto& entry) { return entry.second; });
  }

private:
  void start_python() {
    snapshot::Python& python = m_environment.python;
    const LoadResult program = m_process.start_program(os::real_path(python.interpreter).value_or(""));
    if (!program.faults.empty() && !python.problem &&
        program.faults.front().kind == snapshot::FaultKind::missing_library) {
      python.problem =
          tr("the interpreter needs {library}, which the loader cannot find", program.faults.front().name);
    }
    m_files = mapped(m_site.libraries, [](const SiteFile& file) { return &file; });
    // Largest first, so that the threads finish at about the same time.
    std::stable_sort(m_files.begin(), m_files.end(), [](const SiteFile* a, const SiteFile* b) {
      return a->recorded_size > b->recorded_size;
    });
    if (!m_environment.torch) {
      return;
    }
    LoadAttempt startup{
        .binary = {.path = m_environment.torch->folder, .package = "torch", .links_torch = true}};
    m_startup_faults = import_torch(*m_environment.torch, python, m_site, m_knowledge, m_process);
    startup.binary.faults = m_startup_faults;
    m_site_libraries.annotate(startup.binary.faults, m_process);
    startup.shadowings =
        m_site_libraries.shadowings(m_process.objects(), SiteLibraries::ShadowedCopies::any_copy);
    record(std::move(startup));
    // conda keeps torch's libraries outside site-packages.
    for (const LoadedObject* object : m_process.objects()) {
      if (matches_any(m_knowledge.torch_kernels, catalog::library_stem(object->path)) &&
          !m_site_libraries.holds(*object)) {
        m_files.push_back(
            &m_outside_files.emplace_back(SiteFile{normal_path(object->path), "torch.lib", "torch"}));
      }
    }
  }

  // Whether `import torch` has already reported this library as unusable or missing.
  bool is_startup_fault(const snapshot::LoadFault& fault) const {
    const auto library_name = [](const snapshot::LoadFault& each) {
      return file_name(each.kind == snapshot::FaultKind::missing_library ? each.name : each.object);
    };
    return any(m_startup_faults, [&](const snapshot::LoadFault& known) {
      return !is_symbol_fault(known) && !is_symbol_fault(fault) && library_name(known) == library_name(fault);
    });
  }

  LoadAttempt try_load(const SiteFile& site_file, const LinkMap& process) {
    LoadAttempt attempt{&site_file, {site_file.path, site_file.package}};
    attempt.is_module = has_module_name(site_file.path) && !file_name(site_file.path).starts_with("lib");
    std::vector<snapshot::LoadFault>& faults = attempt.binary.faults;
    const auto file = os::OpenFile::open(site_file.path);
    if (!file) {
      faults.push_back({snapshot::FaultKind::damaged, site_file.path,
                        site_file.absent ? tr("its package lists it, but the file is gone")
                                         : tr("it cannot be read: {reason}", file.error().message)});
    } else if (!is_for_python(site_file.path, m_environment.python)) {
      faults.push_back({snapshot::FaultKind::foreign, site_file.path,
                        tr("it is built for another Python than {version}", m_environment.python.version)});
    } else {
      load_in_branch(attempt, *file, process);
      if (file->read_problem()) {
        faults = {{snapshot::FaultKind::damaged, site_file.path, *file->read_problem()}};
      }
    }
    const bool is_damaged = !faults.empty() && faults.front().object == site_file.path &&
                            faults.front().kind == snapshot::FaultKind::damaged;
    std::erase_if(faults, [&](const snapshot::LoadFault& fault) { return is_startup_fault(fault); });
    attempt.ignored |= is_damaged && faults.empty();
    return attempt;
  }

  void load_in_branch(LoadAttempt& attempt, const os::OpenFile& file, const LinkMap& process) {
    const SiteFile& site_file = *attempt.file;
    const LibraryPointer library = m_cache.read_uncached(file);
    if (!library->elf && library->elf.error().kind == formats::ElfError::Kind::not_elf) {
      // Linker scripts and placeholders are also named *.so. Unlike a damaged file, they have the size in
      // RECORD.
      const bool has_recorded_size =
          site_file.recorded_size.value_or(file.size()) == static_cast<std::int64_t>(file.size());
      attempt.ignored =
          has_recorded_size && !attempt.is_module && (file.size() > 0 || site_file.recorded_size);
      if (attempt.ignored) {
        return;
      }
    }
    LinkMap branch = process.branch();
    LoadResult result = branch.open_file(site_file.path, library);
    m_site_libraries.annotate(result.faults, branch);
    snapshot::Binary& binary = attempt.binary;
    binary.faults = std::move(result.faults);
    attempt.symbols_unchecked = result.symbols_unchecked;
    if (result.object == nullptr) {
      return;
    }
    const formats::ElfObject& elf = result.object->elf();
    const std::string init_function = fmt::format("PyInit_{}", catalog::library_stem(site_file.path));
    attempt.is_module |=
        has_module_name(site_file.path) && elf.symbols.defines(formats::SymbolReference(init_function));
    attempt.added_sonames =
        mapped(result.added, [](const LoadedObject* object) { return object->elf().soname; });
    binary.links_torch =
        m_knowledge.is_torch(site_file.path) ||
        any(elf.needed, [&](const std::string& name) { return m_knowledge.is_torch(name); }) ||
        any(binary.faults, [&](const snapshot::LoadFault& fault) {
          return fault.alternative.empty() && m_knowledge.is_torch_symbol(fault.name);
        });
    binary.tail_missing = elf.section_table_missing;
    attempt.glibc = newest_glibc_need(elf);
    // NVIDIA's libraries have separate kernels for each GPU and compile others on demand, so their fatbin
    // headers do not show which GPUs they support.
    if (!m_knowledge.is_cuda(site_file.path)) {
      binary.cuda_major = cuda_major_of(elf);
      binary.use =
          in_optional_folder(site_file, m_knowledge) ? snapshot::Use::unlikely : snapshot::Use::certain;
      read_kernels(file, binary);
      attempt.shadowings =
          m_site_libraries.shadowings(result.added, SiteLibraries::ShadowedCopies::on_runpath);
    }
  }

  Strings entry_modules(const std::string& name, const std::vector<LoadAttempt*>& attempts) const {
    const snapshot::Package* package = m_environment.package(name);
    Strings entries = package != nullptr ? package->modules : Strings();
    // A namespace package is imported through its topmost folder that has an __init__.py.
    for (const LoadAttempt* attempt : attempts) {
      const std::string& module = attempt->file->module;
      std::size_t dot = attempt->loads() ? std::string::npos : module.find('.');
      while (dot != std::string::npos && !m_site.source_of(module.substr(0, dot))) {
        dot = module.find('.', dot + 1);
      }
      if (dot != std::string::npos) {
        add_once(entries, module.substr(0, dot));
      }
    }
    return entries;
  }

  // Whether the package's Python code, or another of its modules, loads the missing library or symbol first.
  bool is_preloaded(const snapshot::LoadFault& fault, const std::vector<LoadAttempt*>& package,
                    const ImportTrace& trace) const {
    const auto uses = [&](const Strings& names) {
      return any(names, [&](const std::string& name) { return trace.mentioned.contains(name); });
    };
    if (fault.alternative.empty()) {
      return false;
    }
    if (fault.kind == snapshot::FaultKind::undefined_symbol) {
      return fault.provider.empty() && trace.mentioned.contains("RTLD_GLOBAL");
    }
    const SiteFile* source = m_site_libraries.at(fault.alternative);
    if (fault.kind != snapshot::FaultKind::missing_library || source == nullptr ||
        m_knowledge.is_torch(fault.name)) {
      return false;
    }
    const bool same_package = source->package == package.front()->file->package;
    return uses(m_knowledge.loads_any_library) ||
           (same_package ? uses(m_knowledge.loads_own_libraries)
                         : trace.imported.contains(split_once(source->module, ".").first)) ||
           any(package, [&](const LoadAttempt* other) {
             return other->loads() && other->is_module && trace.required.contains(other->file->module) &&
                    has(other->added_sonames, fault.name);
           });
  }

  void retry_with_preloads(LoadAttempt& attempt, const std::vector<LoadAttempt*>& package,
                           const ImportTrace& trace) {
    LinkMap process = m_process.branch();
    Strings preloaded;
    for (std::size_t known = 0;; known = preloaded.size()) {
      for (const snapshot::LoadFault& fault : attempt.binary.faults) {
        if (!has(preloaded, fault.alternative) && is_preloaded(fault, package, trace)) {
          preloaded.push_back(fault.alternative);
          process.open(fault.alternative, fault.kind == snapshot::FaultKind::undefined_symbol
                                              ? SymbolScope::global
                                              : SymbolScope::local);
        }
      }
      if (preloaded.size() == known) {
        return;
      }
      attempt = try_load(*attempt.file, process);
    }
  }

  void examine_failures(const std::string& name, const std::vector<LoadAttempt*>& attempts) {
    SearchTerms terms{{"RTLD_GLOBAL"}};
    append(terms.names, m_knowledge.loads_any_library);
    append(terms.names, m_knowledge.loads_own_libraries);
    for (const LoadAttempt* attempt :
         filtered(attempts, [](const LoadAttempt* each) { return !each->loads(); })) {
      add_once(terms.library_stems, catalog::library_stem(attempt->file->path));
    }
    // For torch, the simulated import is already exact, and tracing its thousand files would be slow.
    const ImportTrace trace =
        name == "torch" ? ImportTrace() : trace_imports(m_site, entry_modules(name, attempts), terms);
    for (LoadAttempt* attempt : attempts) {
      m_site_libraries.find_symbols_in_package(attempt->binary.faults, name);
      retry_with_preloads(*attempt, attempts, trace);
    }
    for (LoadAttempt* attempt : attempts) {
      if (!attempt->binary.faults.empty()) {
        attempt->binary.use =
            estimate_use(*attempt, attempts, trace, m_knowledge, m_environment.torch.has_value());
      }
    }
  }

  void record(LoadAttempt attempt) {
    record_glibc_need(attempt, m_glibc_needs);
    snapshot::Binary& binary = attempt.binary;
    if (attempt.file != nullptr && !attempt.file->absent && !attempt.ignored) {
      ++m_environment.library_count;
    }
    if (attempt.symbols_unchecked && binary.faults.empty() && binary.package != "torch") {
      ++m_environment.unjudged_count;
    }
    for (snapshot::Shadowing& shadowing : attempt.shadowings) {
      if (binary.use != snapshot::Use::unlikely &&
          !any(m_environment.shadowings,
               [&](const snapshot::Shadowing& known) { return known.loaded == shadowing.loaded; })) {
        m_environment.shadowings.push_back(std::move(shadowing));
      }
    }
    if (binary.faults.size() > k_max_faults) {
      std::stable_sort(
          binary.faults.begin(), binary.faults.end(),
          [](const snapshot::LoadFault& a, const snapshot::LoadFault& b) { return a.kind < b.kind; });
      binary.omitted_faults = static_cast<int>(binary.faults.size() - k_max_faults);
      binary.faults.resize(k_max_faults);
    }
    if (!binary.faults.empty() || !binary.kernels.empty() || binary.kernels_problem || binary.cuda_major ||
        binary.tail_missing) {
      m_environment.binaries.push_back(std::move(binary));
    }
  }

  snapshot::Environment& m_environment;
  const SiteContents& m_site;
  const catalog::LibraryKnowledge& m_knowledge;
  LibraryCache m_cache;
  LoaderContext m_context;
  LinkMap m_process;
  SiteLibraries m_site_libraries;
  std::vector<const SiteFile*> m_files;
  std::deque<SiteFile> m_outside_files;
  std::vector<snapshot::LoadFault> m_startup_faults;
  std::vector<LoadAttempt> m_attempts;
  std::map<std::string, snapshot::GlibcNeed> m_glibc_needs;
};

}  // namespace

void simulate_loading(snapshot::Environment& environment, const SiteContents& site,
                      const LibrarySearch& search, const catalog::LibraryKnowledge& knowledge) {
  LoadSimulation(environment, site, search, knowledge).run();
  std::sort(environment.binaries.begin(), environment.binaries.end(),
            [](const snapshot::Binary& a, const snapshot::Binary& b) { return a.path < b.path; });
}

}  // namespace gpuready::probe
