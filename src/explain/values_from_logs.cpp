#include "catalog/cause_ids.h"
#include "explain/rule_match.h"
#include "formats/packaging/requirement.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

Captures collect_captures(const RuleMatch& match, const LogEvidence& evidence) {
  Captures captures = match.values;
  std::vector<const RuleMatch*> sources;
  for (const RuleMatch& other : evidence.matches) {
    if (other.role == Role::fact ||
        (other.outcome != Outcome::recovered && (other.role == Role::exit || other.cause == match.cause))) {
      sources.push_back(&other);
    }
  }
  // The last mention of a version wins.
  std::sort(sources.begin(), sources.end(),
            [](const RuleMatch* a, const RuleMatch* b) { return b->is_before(*a); });
  for (const RuleMatch* source : sources) {
    captures.insert(source->values.begin(), source->values.end());
  }
  if (const auto package = captures.find("package"); package != captures.end()) {
    package->second = package->second.substr(0, package->second.find_first_of("=[@"));
    if (!report::is_valid_argument(report::ArgumentKind::package, package->second)) {
      captures.erase(package);
    }
  }
  return captures;
}

// 12.8 for the "128" of a wheel's tag, and for the driver's "12080".
std::string dotted_cuda(const std::string& digits) {
  const std::int64_t number = parse_integer(digits).value_or(0);
  if (number >= 1000) {
    return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
  }
  return number >= 90 ? fmt::format("{}.{}", number / 10, number % 10) : digits;
}

void derive_versions(Captures& captures, const report::CauseId& cause, const catalog::Catalog& catalog) {
  for (const char* name : {"cuda", "driver_cuda", "needed_cuda"}) {
    if (captures.contains(name)) {
      captures[name] = dotted_cuda(captures[name]);
    }
  }
  if (captures.contains("sm")) {
    captures["sm"] = replace_all(captures["sm"], ".", "");
    const int capability =
        static_cast<int>(std::clamp<std::int64_t>(parse_integer(captures["sm"]).value_or(0), 0, 999));
    captures["arch"] = fmt::format("{}.{}", capability / 10, capability % 10);
    if (cause == cause::nvcc_arch_unsupported) {
      // Without the toolkit's version, assume that it is too new for an old GPU and too old for a new one.
      const std::string present = mapped_or(captures, "toolkit", capability < 75 ? "13.0" : "11.0");
      if (const auto toolkit = catalog.cuda.nearest_release_for(capability, present)) {
        captures["cuda"] = *toolkit;
      } else {
        captures.erase("cuda");
        captures["unknown_gpu"] = "";
      }
    }
  }
  if (cause == cause::driver_too_old) {
    captures.erase("driver");
    const std::string needed = mapped_or(captures, "needed_cuda", mapped_or(captures, "cuda"));
    const auto release = catalog.cuda.release.find(formats::major_minor(needed));
    if (release != catalog.cuda.release.end()) {
      captures["driver"] = release->second.ships_with_driver;
    }
  }
  if (captures.contains("cuda")) {
    captures["home"] = "/usr/local/cuda-" + formats::major_minor(captures["cuda"]);
  }
}

void add_derived_values(report::FixValues& values, const Captures& captures,
                        const catalog::Catalog& catalog) {
  const std::string package = mapped_or(captures, "package");
  const auto release = catalog.torch.release.find(mapped_or(captures, "torch"));
  if (release != catalog.torch.release.end() && release->second.companions.contains(package)) {
    values[fix::matching] = {package + "==" + release->second.companions.at(package)};
  }
  if (captures.contains("header")) {
    values[fix::header_file] = {std::string(file_name(captures.at("header")))};
  }
  if (captures.contains("newest_gcc")) {
    values[fix::compilers] = {"CC=gcc-" + captures.at("newest_gcc"), "CXX=g++-" + captures.at("newest_gcc")};
  }
}

}  // namespace

report::FixValues values_from_logs(const RuleMatch& match, const LogEvidence& evidence,
                                   const catalog::Catalog& catalog) {
  Captures captures = collect_captures(match, evidence);
  derive_versions(captures, match.cause, catalog);
  report::FixValues values{{fix::in_log, {}}};
  for (const auto& [name, value] : captures) {
    values[report::FixKey::from_text(name)] = {value};
  }
  add_derived_values(values, captures, catalog);
  // In other causes' fixes, {torch} is something to install.
  if (match.cause != cause::ext_abi_mismatch) {
    values.erase(fix::torch);
  }
  for (const std::string& name : match.rule->spec.omits) {
    values.erase(report::FixKey::from_text(name));
  }
  return values;
}

std::vector<report::Remedy> remedies_from_logs(const RuleMatch& match, const report::FixValues& values,
                                               const catalog::Catalog& catalog) {
  const std::string name = values.contains(fix::package) ? values.at(fix::package).front() : "";
  const catalog::PackageKnowledge package = catalog.about(formats::normalize_name(name));
  report::PackageOrigin origin{name};
  if (package.source) {
    origin = {name, "", report::OriginKind::location, *package.source};
  } else if (matches_any(catalog.public_packages, formats::normalize_name(name))) {
    origin.kind = report::OriginKind::index;
  }
  std::vector<report::Remedy> remedies = report::package_remedies(
      {values.contains(fix::uses_uv) ? report::PackageTool::uv : report::PackageTool::pip}, origin,
      package.build_variables);
  report::Remedy& setup = remedies.emplace_back(
      report::Remedy{report::Action::setup, {"setup", "torch", "--dir", "new-project"}});
  if (origin.kind != report::OriginKind::unknown && name != "torch") {
    setup.arguments.insert(setup.arguments.begin() + 2, name);
  }
  std::erase_if(remedies, [&](const report::Remedy& remedy) {
    // The log does not say which build of torch is installed.
    const bool changes_torch =
        name == "torch" && !remedy.package.name.empty() && remedy.action != report::Action::upgrade;
    return changes_torch || remedy.action == report::Action::build ||
           has(match.rule->spec.omits, name_of(remedy.action));
  });
  return remedies;
}

}  // namespace gpuready::explain
