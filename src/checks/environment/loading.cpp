// Explains the faults that the simulated loader met. One wrong package often gives hundreds of faults, so
// each fault gets a diagnosis, and the diagnoses are merged into one finding for each package and cause. The
// severity depends on how likely the package is to load the library that fails.
#include <map>

#include "checks/folding.h"
#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "formats/elf/elf.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

struct Diagnosis {
  report::CauseId id;
  std::string summary;
  Strings evidence;
  report::FixValues values;
  // The package to repair, when it is not the one whose library fails.
  std::string broken_package;
  std::vector<report::Remedy> remedies;
  // Its summary replaces that of an earlier, vaguer diagnosis of the same cause.
  bool is_specific = false;
};

class LoadingChecker {
public:
  explicit LoadingChecker(const CheckInput& input) : m_input(input) {}

  void run(Report& report) {
    for (const snapshot::Binary& binary : m_environment.binaries) {
      if (binary.use == snapshot::Use::unlikely && m_input.detail == Detail::normal) {
        continue;
      }
      for (const snapshot::LoadFault& fault : binary.faults) {
        if (auto diagnosis = diagnose(fault, binary)) {
          merge(std::move(*diagnosis), binary.package, severity_of(binary.use));
        }
      }
      if (binary.tail_missing) {
        merge({cause::library_damaged,
               tr("One of its libraries is cut off, though after the part that gets loaded."),
               {tr("{library}: its section table is missing", binary.path)}},
              binary.package, Severity::warning);
      }
    }
    for (Finding& finding : m_merged.findings) {
      shorten_unless_verbose(finding.evidence, 4, m_input.detail);
      report.add(std::move(finding));
    }
    for (const snapshot::PathProblem& folder : m_environment.unread) {
      report.skip({cause::ext_abi_mismatch, cause::library_damaged},
                  tr("{path} was not read: {reason}", folder.path, folder.reason));
    }
    if (m_environment.unjudged_count > 0) {
      report.skip(
          {cause::ext_abi_mismatch},
          tr_plural("{count} library could not be compared with torch, whose own libraries do not load",
                    "{count} libraries could not be compared with torch, whose own libraries do not load",
                    m_environment.unjudged_count));
    }
  }

private:
  static Severity severity_of(snapshot::Use use) {
    if (use == snapshot::Use::certain) {
      return Severity::error;
    }
    return use == snapshot::Use::possible ? Severity::warning : Severity::note;
  }

  // Notes are about optional libraries, and are kept apart from the package's errors and warnings.
  void merge(Diagnosis diagnosis, const std::string& owner, Severity severity) {
    const std::string package = diagnosis.broken_package.empty() ? owner : diagnosis.broken_package;
    const bool is_optional = severity == Severity::note;
    const auto [entry, is_new] =
        m_indexes.emplace(std::tuple(diagnosis.id, package, is_optional), m_merged.findings.size());
    if (is_new && is_optional) {
      m_merged.add(
          {diagnosis.id, severity, m_environment.title_of(package),
           tr("An optional library does not load. Nothing uses it unless you ask for that feature.")});
    } else if (is_new) {
      Finding finding{diagnosis.id,      severity, m_environment.title_of(package),
                      diagnosis.summary, {},       diagnosis.values};
      finding.remedies = diagnosis.remedies;
      add_package_finding(m_input, package, std::move(finding), m_merged);
    }
    Finding& finding = m_merged.findings[entry->second];
    if (diagnosis.is_specific && !is_optional) {
      finding.summary = diagnosis.summary;
    }
    finding.severity = std::min(finding.severity, severity);
    for (std::string& line : diagnosis.evidence) {
      add_once(finding.evidence, std::move(line));
    }
  }

  std::optional<Diagnosis> diagnose(const snapshot::LoadFault& fault, const snapshot::Binary& binary) const {
    const std::string object = m_environment.short_path(fault.object);
    if (fault.kind == snapshot::FaultKind::damaged) {
      return Diagnosis{cause::library_damaged,
                       tr("One of its libraries is damaged and cannot be loaded."),
                       {fmt::format("{}: {}", fault.object, fault.name)},
                       {},
                       fault.package};
    }
    if (fault.kind == snapshot::FaultKind::foreign) {
      return Diagnosis{cause::wheel_platform_mismatch,
                       tr("It was installed for another Python or processor."),
                       {fmt::format("{}: {}", object, fault.name)}};
    }
    if (fault.kind == snapshot::FaultKind::missing_library) {
      return missing_library(fault, object, binary);
    }
    if (fault.is_from_shadowing()) {
      return std::nullopt;  // shadowing.cpp reports it
    }
    return fault.kind == snapshot::FaultKind::missing_version ? missing_version(fault, object)
                                                              : undefined_symbol(fault, object);
  }

  Diagnosis missing_library(const snapshot::LoadFault& fault, const std::string& object,
                            const snapshot::Binary& binary) const {
    const bool is_torch = m_libraries.is_torch(fault.name);
    const bool is_cuda = m_libraries.is_cuda(fault.name) || (is_torch && contains(fault.name, "cuda"));
    Diagnosis diagnosis{is_cuda ? cause::cuda_library_missing : cause::library_missing,
                        tr("It needs {library}, which the loader cannot find.", fault.name),
                        {tr("{object} needs {library}", object, fault.name)},
                        {{fix::library, {fault.name}}}};
    const bool is_other_cuda = m_torch && m_torch->cuda && binary.cuda_major &&
                               *binary.cuda_major != formats::major_of(*m_torch->cuda) &&
                               binary.package != "torch";
    if (!fault.provider.empty()) {
      diagnosis.evidence.push_back(tr("{package} installed it as {path}, but the file is gone",
                                      m_environment.title_of(fault.provider_package), fault.provider));
      for (report::Remedy& remedy : remedies_in(m_environment, m_input.catalog, fault.provider_package)) {
        if (remedy.action == report::Action::reinstall) {
          remedy.action = report::Action::restore;
          diagnosis.remedies = {remedy};
        }
      }
    } else if (is_torch && (!m_torch || !m_torch->cuda)) {
      diagnosis.summary =
          m_torch ? tr("It was built for a torch with CUDA, and torch {version} has none.", m_torch->version)
                  : tr("It was built for torch, which is not installed.");
      diagnosis.values[fix::wrong_build] = {};
    } else if (is_other_cuda && is_cuda) {
      diagnosis.summary = tr("It was built for CUDA {own} and needs {library}, but torch brings CUDA {cuda}.",
                             *binary.cuda_major, fault.name, *m_torch->cuda);
      diagnosis.values[fix::wrong_build] = {};
    } else if (!fault.alternative.empty()) {
      diagnosis.evidence.push_back(
          tr("there is a copy where the loader does not look: {path}", fault.alternative));
      diagnosis.values[fix::folder] = {parent_of(fault.alternative)};
    } else if (binary.package == "torch" && m_torch) {
      diagnosis.values[fix::torch] = {fmt::format("torch=={}", split_once(m_torch->version, "+").first)};
    } else {
      diagnosis.values[fix::not_installed] = {};
    }
    Strings folders{tr("the system's library folders")};
    append(folders,
           mapped(fault.searched, [&](const std::string& path) { return m_environment.short_path(path); }));
    diagnosis.evidence.push_back(tr("searched: {folders}", format_list(folders, 4)));
    return diagnosis;
  }

  Diagnosis missing_version(const snapshot::LoadFault& fault, const std::string& object) const {
    const std::string_view series = split_once(fault.name, "_").first;
    const Strings evidence{
        fault.newest_version.empty()
            ? tr("{object} needs {version}; {library} does not have it", object, fault.name, fault.provider)
            : tr("{object} needs {version}; {library} goes up to {newest}", object, fault.name,
                 fault.provider, fault.newest_version)};
    if (series == "GLIBC") {
      return {cause::glibc_too_old,
              tr("It was built on a newer Linux, and needs a newer C library (glibc) than this system has."),
              evidence,
              {{fix::system, {}}}};
    }
    if (series != "GLIBCXX" && series != "CXXABI" && series != "GCC") {
      return {cause::ext_abi_mismatch,
              tr("It was built against another release of {library}.", file_name(fault.provider)), evidence};
    }
    const snapshot::Python& python = m_environment.python;
    const bool is_from_conda =
        python.kind == snapshot::PythonKind::conda && is_under(fault.provider, python.prefix);
    return {
        cause::glibc_too_old,
        tr("It was built with a newer compiler, and needs a newer {library} than the one that gets loaded.",
           file_name(fault.provider)),
        evidence,
        is_from_conda ? report::FixValues{{fix::conda_prefix, {python.prefix}}}
                      : report::FixValues{{fix::runtime, {fault.provider}}}};
  }

  // Whether a demangled symbol has the std::string of the C++ ABI that torch was not built with.
  bool has_other_string_abi(const std::string& symbol) const {
    if (m_torch->cxx11_abi == true) {
      return contains(symbol, "std::string") || contains(symbol, "std::basic_string<");
    }
    return m_torch->cxx11_abi && (contains(symbol, "std::__cxx11::") || contains(symbol, "[abi:cxx11]"));
  }

  std::optional<Diagnosis> undefined_symbol(const snapshot::LoadFault& fault,
                                            const std::string& object) const {
    const std::string symbol = formats::demangle(fault.name);
    const bool is_torch = m_libraries.is_torch_symbol(fault.name);
    Diagnosis diagnosis{
        cause::ext_abi_mismatch, "", {tr("{object}: undefined symbol {symbol}", object, symbol)}};
    if (!fault.alternative.empty()) {
      diagnosis.summary = tr("It uses {library} without being linked to it.", file_name(fault.alternative));
    } else if (is_torch && !m_torch) {
      diagnosis.summary = tr("It was built for torch, which is not installed.");
    } else if (is_torch && has_other_string_abi(symbol)) {
      diagnosis.summary =
          tr("It was built with another C++ string ABI than torch {version}: it has "
             "_GLIBCXX_USE_CXX11_ABI={own:d} and torch has {torch:d}.",
             m_torch->version, !*m_torch->cxx11_abi, *m_torch->cxx11_abi);
      diagnosis.is_specific = true;
    } else if (is_torch) {
      diagnosis.summary =
          tr("It was built for another release of torch than the installed {version}.", m_torch->version);
    } else if (m_libraries.is_driver_symbol(fault.name)) {
      if (m_input.target.named) {
        return std::nullopt;  // the symbol was looked up in this machine's driver, not the target's
      }
      diagnosis.id = cause::driver_too_old;
      diagnosis.summary = tr("It calls a function that this NVIDIA driver does not have yet.");
    } else if (symbol.starts_with("Py") || symbol.starts_with("_Py")) {
      diagnosis.summary = tr("It was built for another Python than {version}.", m_environment.python.version);
    } else if (!fault.provider.empty()) {
      diagnosis.summary =
          tr("It was built against another release of {library}.", m_environment.short_path(fault.provider));
    } else {
      diagnosis.summary =
          tr("It needs a function that the libraries it loads do not have: one of them is another "
             "release than it was built with.");
    }
    return diagnosis;
  }

  const CheckInput& m_input;
  const snapshot::Environment& m_environment = m_input.environment();
  const std::optional<snapshot::Torch>& m_torch = m_environment.torch;
  const catalog::LibraryKnowledge& m_libraries = m_input.catalog.libraries;
  Report m_merged;
  // Into m_merged.findings, by cause, package and whether the library is optional.
  std::map<std::tuple<report::CauseId, std::string, bool>, std::size_t> m_indexes;
};

}  // namespace

Check loading_check() {
  return {.topic = Topic::libraries,
          .causes = {cause::ext_abi_mismatch, cause::cuda_library_missing, cause::library_missing,
                     cause::glibc_too_old, cause::library_damaged, cause::wheel_platform_mismatch,
                     cause::driver_too_old},
          .needs = {Fact::environment},
          .run = [](const CheckInput& input, Report& report) { LoadingChecker(input).run(report); }};
}

}  // namespace gpuready::checks
