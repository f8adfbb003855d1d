// Turns the loader's faults into one finding for each package and cause.
#include <map>

#include "catalog/cause_ids.h"
#include "checks/folding.h"
#include "checks/package_remedies.h"
#include "formats/elf/elf.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

constexpr std::size_t k_most_evidence = 4;

struct Diagnosis {
  report::CauseId id;
  std::string summary;
  Strings evidence;
  report::FixValues values;
  // The package to repair, when it is not the one whose library fails.
  std::string culprit;
  std::vector<report::Remedy> remedies;
};

class FaultJudge {
public:
  FaultJudge(const CheckInput& input, const snapshot::Environment& environment)
      : m_input(input), m_environment(environment), m_libraries(input.catalog.libraries) {}

  // Nothing for a fault that is another check's to tell.
  std::optional<Diagnosis> diagnose(const snapshot::LoadFault& fault, const snapshot::Binary& binary) const {
    const std::string object = m_environment.short_path(fault.object);
    if (fault.kind == snapshot::FaultKind::damaged) {
      return Diagnosis{cause::library_damaged,
                       "One of its libraries is damaged and cannot be loaded.",
                       {fmt::format("{}: {}", fault.object, fault.name)},
                       {},
                       fault.package};
    }
    if (fault.kind == snapshot::FaultKind::foreign) {
      return Diagnosis{cause::wheel_platform_mismatch,
                       "It was installed for another Python or processor.",
                       {fmt::format("{}: {}", object, fault.name)}};
    }
    if (fault.kind == snapshot::FaultKind::missing_library) {
      return missing_library(fault, object, binary);
    }
    if (!fault.provider.empty() && !fault.alternative.empty()) {
      return std::nullopt;
    }
    return fault.kind == snapshot::FaultKind::missing_version ? missing_version(fault, object)
                                                              : undefined_symbol(fault, object);
  }

private:
  Diagnosis missing_library(const snapshot::LoadFault& fault, const std::string& object,
                            const snapshot::Binary& binary) const {
    const auto& torch = m_environment.torch;
    const bool from_torch = m_libraries.is_torch(fault.name);
    const bool cuda = m_libraries.is_cuda(fault.name) || (from_torch && contains(fault.name, "cuda"));
    Diagnosis diagnosis{cuda ? cause::cuda_library_missing : cause::library_missing,
                        fmt::format("It needs {}, which the loader cannot find.", fault.name),
                        {fmt::format("{} needs {}", object, fault.name)},
                        {{fix::library, {fault.name}}}};
    const bool other_cuda = torch && torch->cuda && binary.cuda_major &&
                            *binary.cuda_major != formats::major_of(*torch->cuda) &&
                            binary.package != "torch";
    if (!fault.provider.empty()) {
      diagnosis.evidence.push_back(fmt::format("{} installed it as {}, but the file is gone",
                                               m_environment.title_of(fault.provider_package),
                                               fault.provider));
      for (report::Remedy& remedy : remedies_in(m_environment, m_input.catalog, fault.provider_package)) {
        if (remedy.action == report::Action::reinstall) {
          remedy.action = report::Action::restore;
          diagnosis.remedies = {remedy};
        }
      }
    } else if (from_torch && (!torch || !torch->cuda)) {
      diagnosis.summary =
          torch ? fmt::format("It was built for a torch with CUDA, and torch {} has none.", torch->version)
                : "It was built for torch, which is not installed.";
      diagnosis.values[fix::wrong_build] = {};
    } else if (other_cuda && cuda) {
      diagnosis.summary = fmt::format("It was built for CUDA {} and needs {}, but torch brings CUDA {}.",
                                      *binary.cuda_major, fault.name, *torch->cuda);
      diagnosis.values[fix::wrong_build] = {};
    } else if (!fault.alternative.empty()) {
      diagnosis.evidence.push_back(
          fmt::format("there is a copy where the loader does not look: {}", fault.alternative));
      diagnosis.values[fix::folder] = {parent_of(fault.alternative)};
    } else if (binary.package == "torch" && torch) {
      diagnosis.values[fix::torch] = {fmt::format("torch=={}", split_once(torch->version, "+").first)};
    } else {
      diagnosis.values[fix::not_installed] = {};
    }
    Strings places =
        mapped(fault.searched, [&](const std::string& folder) { return m_environment.short_path(folder); });
    places.insert(places.begin(), "the system's library folders");
    diagnosis.evidence.push_back("searched: " + format_list(places, 4));
    return diagnosis;
  }

  std::optional<Diagnosis> missing_version(const snapshot::LoadFault& fault,
                                           const std::string& object) const {
    const std::string_view series = split_once(fault.name, "_").first;
    const std::string evidence =
        fmt::format("{} needs {}; {} {}", object, fault.name, fault.provider,
                    fault.newest_version.empty() ? "does not have it" : "goes up to " + fault.newest_version);
    if (series == "GLIBC") {
      return Diagnosis{
          cause::glibc_too_old,
          "It was built on a newer Linux, and needs a newer C library (glibc) than this system has.",
          {evidence},
          {{fix::system, {}}}};
    }
    if (series != "GLIBCXX" && series != "CXXABI" && series != "GCC") {
      return Diagnosis{cause::ext_abi_mismatch,
                       fmt::format("It was built against another release of {}.", file_name(fault.provider)),
                       {evidence}};
    }
    Diagnosis diagnosis{
        cause::glibc_too_old,
        fmt::format("It was built with a newer compiler, and needs a newer {} than the one that gets loaded.",
                    file_name(fault.provider)),
        {evidence}};
    const snapshot::Python& python = m_environment.python;
    const bool from_conda =
        python.kind == snapshot::PythonKind::conda && is_under(fault.provider, python.prefix);
    diagnosis.values[from_conda ? fix::conda_prefix : fix::runtime] = {from_conda ? python.prefix
                                                                                  : fault.provider};
    return diagnosis;
  }

  std::string torch_mismatch(const std::string& name) const {
    const auto& torch = m_environment.torch;
    if (!torch) {
      return "It was built for torch, which is not installed.";
    }
    const bool new_strings = contains(name, "std::__cxx11::") || contains(name, "[abi:cxx11]");
    const bool old_strings = contains(name, "std::string") || contains(name, "std::basic_string<");
    if (torch->cxx11_abi && (*torch->cxx11_abi ? old_strings : new_strings)) {
      return fmt::format(
          "It was built with another C++ string ABI than torch {}: it has _GLIBCXX_USE_CXX11_ABI={:d} and "
          "torch has {:d}.",
          torch->version, !*torch->cxx11_abi, *torch->cxx11_abi);
    }
    return fmt::format("It was built for another release of torch than the installed {}.", torch->version);
  }

  std::optional<Diagnosis> undefined_symbol(const snapshot::LoadFault& fault,
                                            const std::string& object) const {
    const std::string name = formats::demangle(fault.name);
    Diagnosis diagnosis{cause::ext_abi_mismatch, "", {fmt::format("{}: undefined symbol {}", object, name)}};
    if (!fault.alternative.empty()) {
      diagnosis.summary = fmt::format("It uses {} without being linked to it.", file_name(fault.alternative));
    } else if (m_libraries.is_torch_symbol(fault.name)) {
      diagnosis.summary = torch_mismatch(name);
    } else if (m_libraries.is_driver_symbol(fault.name)) {
      if (m_input.target.named) {
        return std::nullopt;
      }
      return Diagnosis{cause::driver_too_old,
                       "It calls a function that this NVIDIA driver does not have yet.", diagnosis.evidence};
    } else if (name.starts_with("Py") || name.starts_with("_Py")) {
      diagnosis.summary =
          fmt::format("It was built for another Python than {}.", m_environment.python.version);
    } else if (!fault.provider.empty()) {
      diagnosis.summary = fmt::format("It was built against another release of {}.",
                                      m_environment.short_path(fault.provider));
    } else {
      diagnosis.summary =
          "It needs a function that the libraries it loads do not have: one of them is another release than "
          "it was built with.";
    }
    return diagnosis;
  }

  const CheckInput& m_input;
  const snapshot::Environment& m_environment;
  const catalog::LibraryKnowledge& m_libraries;
};

report::Severity severity_of(snapshot::Use use) {
  return use == snapshot::Use::certain    ? report::Severity::error
         : use == snapshot::Use::possible ? report::Severity::warning
                                          : report::Severity::note;
}

class FaultFindings {
public:
  FaultFindings(const CheckInput& input, const snapshot::Environment& environment)
      : m_input(input), m_environment(environment) {}

  void add(Diagnosis diagnosis, const snapshot::Binary& binary) {
    const std::string package = diagnosis.culprit.empty() ? binary.package : diagnosis.culprit;
    report::Finding finding{diagnosis.id, severity_of(binary.use), m_environment.title_of(package),
                            diagnosis.summary};
    const auto [place, is_new] =
        m_places.emplace(std::tuple(finding.id, finding.subject, finding.severity == report::Severity::note),
                         m_findings.size());
    report::Finding* same =
        is_new ? &m_findings.emplace_back(std::move(finding)) : &m_findings[place->second];
    if (is_new) {
      if (binary.use == snapshot::Use::unlikely) {
        same->summary = "An optional library does not load. Nothing uses it unless you ask for that feature.";
      } else {
        same->values = std::move(diagnosis.values);
        same->remedies = std::move(diagnosis.remedies);
        *same = with_package_remedies(std::move(*same), m_input, m_environment, package);
      }
    } else if (contains(diagnosis.summary, "string ABI") && binary.use != snapshot::Use::unlikely) {
      same->summary = diagnosis.summary;
    }
    same->severity = std::min(same->severity, severity_of(binary.use));
    for (std::string& line : diagnosis.evidence) {
      add_once(same->evidence, std::move(line));
    }
  }

  void move_to(report::Report& report) {
    for (report::Finding& finding : m_findings) {
      if (m_input.detail == Detail::normal) {
        shorten(finding.evidence, k_most_evidence, " (--verbose lists them)");
      }
      report.add(std::move(finding));
    }
  }

private:
  const CheckInput& m_input;
  const snapshot::Environment& m_environment;
  std::vector<report::Finding> m_findings;
  std::map<std::tuple<report::CauseId, std::string, bool>, std::size_t> m_places;
};

}  // namespace

void check_loading(const CheckInput& input, const snapshot::Environment& environment,
                   report::Report& report) {
  const FaultJudge judge(input, environment);
  FaultFindings findings(input, environment);
  for (const snapshot::Binary& binary : environment.binaries) {
    if (binary.use == snapshot::Use::unlikely && input.detail == Detail::normal) {
      continue;
    }
    for (const snapshot::LoadFault& fault : binary.faults) {
      if (auto diagnosis = judge.diagnose(fault, binary)) {
        findings.add(std::move(*diagnosis), binary);
      }
    }
    if (binary.tail_missing) {
      findings.add({cause::library_damaged,
                    "One of its libraries is cut off, though after the part that gets loaded.",
                    {binary.path + ": its section table is missing"}},
                   snapshot::Binary{.package = binary.package, .use = snapshot::Use::possible});
    }
  }
  findings.move_to(report);
  if (environment.unjudged_count > 0) {
    report.skip({cause::ext_abi_mismatch},
                fmt::format("{} could not be compared with torch, whose own libraries do not load",
                            counted(environment.unjudged_count, "library", "libraries")));
  }
}

}  // namespace gpuready::checks
