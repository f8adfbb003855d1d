#include "probe/loader/library_trials.h"

#include <map>

#include "formats/packaging/version.h"
#include "probe/loader/library_use.h"
#include "probe/loader/link_map.h"
#include "probe/loader/module_names.h"
#include "probe/loader/site_libraries.h"
#include "probe/loader/torch_startup.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// Enough to name the cause; a wrong torch can leave thousands of symbols undefined.
constexpr std::size_t k_most_faults = 40;

void read_kernels(const os::OpenFile& file, snapshot::Binary& binary) {
  if (const auto section = formats::find_elf_section(file, ".nv_fatbin")) {
    auto groups = formats::parse_fatbins(file, *section);
    binary.kernels_problem = groups ? std::nullopt : std::optional(groups.error().message);
    binary.kernels = std::move(groups).value_or(std::vector<formats::KernelGroup>());
  }
}

std::optional<int> cuda_major_of(const formats::ElfObject& object) {
  const auto* runtime = first(
      object.needed, [](const std::string& name) { return catalog::library_stem(name) == "libcudart"; });
  const auto major = runtime != nullptr
                         ? parse_integer(split_once(split_once(*runtime, ".so.").second, ".").first)
                         : std::nullopt;
  return major ? std::optional(static_cast<int>(*major)) : std::nullopt;
}

std::string newest_glibc_need(const formats::ElfObject& object) {
  std::string newest = "2.0";
  for (const formats::VersionNeed& need : object.symbols.version_needs()) {
    if (need.version.starts_with("GLIBC_") && !need.weak &&
        formats::is_older(newest, need.version.substr(6))) {
      newest = need.version.substr(6);
    }
  }
  return newest;
}

void note_glibc_need(const LibraryTrial& trial, std::map<std::string, snapshot::GlibcNeed>& needs) {
  if (trial.glibc.empty() || !trial.works() || trial.binary.use == snapshot::Use::unlikely) {
    return;
  }
  const snapshot::GlibcNeed need{trial.binary.package, trial.binary.path, trial.glibc};
  snapshot::GlibcNeed& known = needs.emplace(need.package, need).first->second;
  if (known.version != need.version && formats::is_older(known.version, need.version)) {
    known = need;
  }
}

class LibraryTrials {
public:
  LibraryTrials(snapshot::Environment& environment, const SiteContents& site, const LibrarySearch& search,
                const catalog::LibraryKnowledge& knowledge)
      : m_environment(environment),
        m_site(site),
        m_knowledge(knowledge),
        m_context{search, m_cache, knowledge},
        m_process(m_context),
        m_own(site, environment.python, m_context) {}

  void run() {
    start_python();
    m_trials.resize(m_files.size());
    parallel_for(m_files.size(), [&](std::size_t i) { m_trials[i] = attempt(*m_files[i], m_process); });
    std::map<std::string, std::vector<LibraryTrial*>> packages;
    for (LibraryTrial& trial : m_trials) {
      packages[trial.file->package].push_back(&trial);
    }
    for (const auto& [name, trials] : packages) {
      if (any(trials, [](const LibraryTrial* trial) { return !trial->binary.faults.empty(); })) {
        look_closer(name, trials);
      }
    }
    for (LibraryTrial& trial : m_trials) {
      record(std::move(trial));
    }
    m_environment.glibc_needs = mapped(m_glibc_needs, [](const auto& entry) { return entry.second; });
  }

private:
  void start_python() {
    snapshot::Python& python = m_environment.python;
    const Opened program = m_process.start_program(os::real_path(python.interpreter).value_or(""));
    if (!program.faults.empty() && !python.problem &&
        program.faults.front().kind == snapshot::FaultKind::missing_library) {
      python.problem =
          fmt::format("the interpreter needs {}, which the loader cannot find", program.faults.front().name);
    }
    m_files = mapped(m_site.libraries, [](const SiteFile& file) { return &file; });
    // The largest are tried first, so that no thread is left with them at the end.
    std::stable_sort(m_files.begin(), m_files.end(), [](const SiteFile* a, const SiteFile* b) {
      return a->recorded_size > b->recorded_size;
    });
    if (!m_environment.torch) {
      return;
    }
    LibraryTrial startup{
        .binary = {.path = m_environment.torch->folder, .package = "torch", .links_torch = true}};
    m_startup_faults = import_torch(*m_environment.torch, python, m_site, m_knowledge, m_process);
    startup.binary.faults = m_startup_faults;
    m_own.annotate(startup.binary.faults, m_process);
    startup.shadowings = m_own.shadowings(m_process.objects(), SiteLibraries::Evidence::any_own_copy);
    record(std::move(startup));
    // conda keeps torch's libraries outside site-packages.
    for (const Mapped* object : m_process.objects()) {
      if (matches_any(m_knowledge.torch_kernels, catalog::library_stem(object->path)) &&
          !m_own.holds(*object)) {
        m_files.push_back(
            &m_outside_files.emplace_back(SiteFile{normal_path(object->path), "torch.lib", "torch"}));
      }
    }
  }

  bool told_at_startup(const snapshot::LoadFault& fault) const {
    return any(m_startup_faults, [&](const snapshot::LoadFault& known) {
      const bool same_library =
          file_name(known.kind == snapshot::FaultKind::missing_library ? known.name : known.object) ==
          file_name(fault.kind == snapshot::FaultKind::missing_library ? fault.name : fault.object);
      return same_library && known.kind <= snapshot::FaultKind::missing_library &&
             fault.kind <= snapshot::FaultKind::missing_library;
    });
  }

  LibraryTrial attempt(const SiteFile& site_file, const LinkMap& process) {
    LibraryTrial trial{&site_file, {site_file.path, site_file.package}};
    trial.module_like = has_module_name(site_file.path) && !file_name(site_file.path).starts_with("lib");
    std::vector<snapshot::LoadFault>& faults = trial.binary.faults;
    const auto file = os::OpenFile::open(site_file.path);
    if (!file) {
      faults.push_back({snapshot::FaultKind::damaged, site_file.path,
                        site_file.absent ? "its package lists it, but the file is gone"
                                         : "it cannot be read: " + file.error().message});
    } else if (!is_for_python(site_file.path, m_environment.python)) {
      faults.push_back({snapshot::FaultKind::foreign, site_file.path,
                        fmt::format("it is built for another Python than {}", m_environment.python.version)});
    } else {
      load(trial, *file, process);
      if (file->read_problem()) {
        faults = {{snapshot::FaultKind::damaged, site_file.path, *file->read_problem()}};
      }
    }
    trial.ignored |= !faults.empty() &&
                     all(faults, [&](const snapshot::LoadFault& fault) { return told_at_startup(fault); }) &&
                     faults.front().object == site_file.path &&
                     faults.front().kind == snapshot::FaultKind::damaged;
    std::erase_if(faults, [&](const snapshot::LoadFault& fault) { return told_at_startup(fault); });
    return trial;
  }

  void load(LibraryTrial& trial, const os::OpenFile& file, const LinkMap& process) {
    const SiteFile& site_file = *trial.file;
    const LibraryPointer library = m_cache.read_once(file);
    if (!library->elf && library->elf.error().kind == formats::ElfProblem::Kind::not_elf) {
      // Linker scripts and placeholders carry such names too, and are as large as their package recorded.
      const bool as_shipped =
          site_file.recorded_size.value_or(file.size()) == static_cast<std::int64_t>(file.size());
      trial.ignored = as_shipped && !trial.module_like && (file.size() > 0 || site_file.recorded_size);
      if (trial.ignored) {
        return;
      }
    }
    LinkMap branch = process.branch();
    Opened opened = branch.open_file(site_file.path, library);
    m_own.annotate(opened.faults, branch);
    snapshot::Binary& binary = trial.binary;
    binary.faults = std::move(opened.faults);
    trial.unjudged = opened.unjudged;
    if (opened.object == nullptr) {
      return;
    }
    const formats::ElfObject& elf = opened.object->elf();
    trial.module_like |=
        has_module_name(site_file.path) && elf.symbols.defines(formats::SymbolReference(fmt::format(
                                               "PyInit_{}", catalog::library_stem(site_file.path))));
    trial.brings_in = mapped(opened.added, [](const Mapped* object) { return object->elf().soname; });
    binary.links_torch =
        m_knowledge.is_torch(site_file.path) ||
        any(elf.needed, [&](const std::string& name) { return m_knowledge.is_torch(name); }) ||
        any(binary.faults, [&](const snapshot::LoadFault& f) {
          return f.alternative.empty() && m_knowledge.is_torch_symbol(f.name);
        });
    binary.tail_missing = elf.tail_missing;
    trial.glibc = newest_glibc_need(elf);
    // NVIDIA's libraries keep separate kernels for each GPU and compile others on demand: headers cannot
    // judge them.
    if (!m_knowledge.is_cuda(site_file.path)) {
      binary.cuda_major = cuda_major_of(elf);
      binary.use =
          in_optional_folder(site_file, m_knowledge) ? snapshot::Use::unlikely : snapshot::Use::certain;
      read_kernels(file, binary);
      trial.shadowings = m_own.shadowings(opened.added, SiteLibraries::Evidence::own_search_path);
    }
  }

  Strings entry_modules(const std::string& name, const std::vector<LibraryTrial*>& trials) const {
    const snapshot::Package* package = m_environment.package(name);
    Strings entries = package != nullptr ? package->modules : Strings();
    // In a namespace package, the way in is the topmost folder with an __init__.py.
    for (const LibraryTrial* trial : trials) {
      const std::string& module = trial->file->module;
      std::size_t dot = trial->works() ? std::string::npos : module.find('.');
      while (dot != std::string::npos && !m_site.source_of(module.substr(0, dot))) {
        dot = module.find('.', dot + 1);
      }
      if (dot != std::string::npos) {
        add_once(entries, module.substr(0, dot));
      }
    }
    return entries;
  }

  // Whether the package's Python code, or one of its other modules, would have loaded what is lacking.
  bool is_provided(const snapshot::LoadFault& fault, const std::vector<LibraryTrial*>& package,
                   const ImportReach& reach) const {
    const auto uses = [&](const Strings& names) {
      return any(names, [&](const std::string& n) { return reach.mentioned.contains(n); });
    };
    if (fault.alternative.empty()) {
      return false;
    }
    if (fault.kind == snapshot::FaultKind::undefined_symbol) {
      return fault.provider.empty() && reach.mentioned.contains("RTLD_GLOBAL");
    }
    const SiteFile* source = m_own.at(fault.alternative);
    if (fault.kind != snapshot::FaultKind::missing_library || source == nullptr ||
        m_knowledge.is_torch(fault.name)) {
      return false;
    }
    const bool same_package = source->package == package.front()->file->package;
    return uses(m_knowledge.loads_any_library) ||
           (same_package ? uses(m_knowledge.loads_own_libraries)
                         : reach.imported.contains(split_once(source->module, ".").first)) ||
           any(package, [&](const LibraryTrial* other) {
             return other->works() && other->module_like && reach.required.contains(other->file->module) &&
                    has(other->brings_in, fault.name);
           });
  }

  void retry_with_preloads(LibraryTrial& trial, const std::vector<LibraryTrial*>& package,
                           const ImportReach& reach) {
    LinkMap process = m_process.branch();
    Strings preloaded;
    for (std::size_t known = 0;; known = preloaded.size()) {
      for (const snapshot::LoadFault& fault : trial.binary.faults) {
        if (!has(preloaded, fault.alternative) && is_provided(fault, package, reach)) {
          preloaded.push_back(fault.alternative);
          process.open(fault.alternative,
                       fault.kind == snapshot::FaultKind::undefined_symbol ? Scope::global : Scope::local);
        }
      }
      if (preloaded.size() == known) {
        return;
      }
      trial = attempt(*trial.file, process);
    }
  }

  void look_closer(const std::string& name, const std::vector<LibraryTrial*>& trials) {
    WatchedWords watched{{"RTLD_GLOBAL"}};
    append(watched.names, m_knowledge.loads_any_library);
    append(watched.names, m_knowledge.loads_own_libraries);
    for (const LibraryTrial* trial : filtered(trials, [](const LibraryTrial* t) { return !t->works(); })) {
      add_once(watched.library_stems, catalog::library_stem(trial->file->path));
    }
    // What importing torch loads is known exactly by now, and its thousand files would take longest.
    const ImportReach reach =
        name == "torch" ? ImportReach() : trace_imports(m_site, entry_modules(name, trials), watched);
    for (LibraryTrial* trial : trials) {
      m_own.find_symbols_in_package(trial->binary.faults, name);
      retry_with_preloads(*trial, trials, reach);
    }
    for (LibraryTrial* trial : trials) {
      if (!trial->binary.faults.empty()) {
        trial->binary.use = judge_use(*trial, trials, reach, m_knowledge, m_environment.torch.has_value());
      }
    }
  }

  void record(LibraryTrial trial) {
    note_glibc_need(trial, m_glibc_needs);
    snapshot::Binary& binary = trial.binary;
    m_environment.library_count += trial.file != nullptr && !trial.file->absent && !trial.ignored ? 1 : 0;
    m_environment.unjudged_count +=
        trial.unjudged && binary.faults.empty() && binary.package != "torch" ? 1 : 0;
    for (snapshot::Shadowing& shadowing : trial.shadowings) {
      if (binary.use != snapshot::Use::unlikely &&
          !any(m_environment.shadowings,
               [&](const snapshot::Shadowing& known) { return known.loaded == shadowing.loaded; })) {
        m_environment.shadowings.push_back(std::move(shadowing));
      }
    }
    if (binary.faults.size() > k_most_faults) {
      std::stable_sort(
          binary.faults.begin(), binary.faults.end(),
          [](const snapshot::LoadFault& a, const snapshot::LoadFault& b) { return a.kind < b.kind; });
      binary.omitted_faults = static_cast<int>(binary.faults.size() - k_most_faults);
      binary.faults.resize(k_most_faults);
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
  SiteLibraries m_own;
  std::vector<const SiteFile*> m_files;
  std::deque<SiteFile> m_outside_files;
  std::vector<snapshot::LoadFault> m_startup_faults;
  std::vector<LibraryTrial> m_trials;
  std::map<std::string, snapshot::GlibcNeed> m_glibc_needs;
};

}  // namespace

void try_libraries(snapshot::Environment& environment, const SiteContents& site, const LibrarySearch& search,
                   const catalog::LibraryKnowledge& knowledge) {
  LibraryTrials(environment, site, search, knowledge).run();
  std::sort(environment.binaries.begin(), environment.binaries.end(),
            [](const snapshot::Binary& a, const snapshot::Binary& b) { return a.path < b.path; });
}

}  // namespace gpuready::probe
