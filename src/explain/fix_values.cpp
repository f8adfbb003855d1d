#include "explain/fix_values.h"

#include "catalog/cause_ids.h"
#include "formats/packaging/requirement.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

Captures gather(const Sighting& sighting, const LogEvidence& evidence) {
  Captures known = sighting.values;
  std::vector<const Sighting*> sources;
  for (const Sighting& other : evidence.sightings) {
    if (other.role == Role::fact ||
        (other.sequel != Sequel::succeeded && (other.role == Role::exit || other.cause == sighting.cause))) {
      sources.push_back(&other);
    }
  }
  // The latest statement of a version is the one in force.
  std::sort(sources.begin(), sources.end(),
            [](const Sighting* a, const Sighting* b) { return b->is_before(*a); });
  for (const Sighting* source : sources) {
    known.insert(source->values.begin(), source->values.end());
  }
  if (const auto package = known.find("package"); package != known.end()) {
    package->second = package->second.substr(0, package->second.find_first_of("=[@"));
    if (!report::is_valid_argument(report::ArgumentKind::package, package->second)) {
      known.erase(package);
    }
  }
  return known;
}

// 12.8 for the "128" of a wheel's tag, and for the driver's "12080".
std::string dotted_cuda(const std::string& digits) {
  const std::int64_t number = parse_integer(digits).value_or(0);
  return number >= 1000 ? fmt::format("{}.{}", number / 1000, number % 1000 / 10)
         : number >= 90 ? fmt::format("{}.{}", number / 10, number % 10)
                        : digits;
}

void derive_versions(Captures& known, const report::CauseId& cause, const catalog::Catalog& catalog) {
  for (const char* name : {"cuda", "driver_cuda", "needed_cuda"}) {
    if (known.contains(name)) {
      known[name] = dotted_cuda(known[name]);
    }
  }
  if (known.contains("sm")) {
    known["sm"] = replace_all(known["sm"], ".", "");
    const int capability =
        static_cast<int>(std::clamp<std::int64_t>(parse_integer(known["sm"]).value_or(0), 0, 999));
    known["arch"] = fmt::format("{}.{}", capability / 10, capability % 10);
    const std::string present = known.contains("toolkit") ? known["toolkit"]
                                : capability < 75         ? "13.0"
                                                          : "11.0";
    const auto toolkit = catalog.cuda.nearest_release_for(capability, present);
    if (cause == cause::nvcc_arch_unsupported) {
      known.erase("cuda");
      known.insert(toolkit ? Captures::value_type("cuda", *toolkit)
                           : Captures::value_type("unknown_gpu", ""));
    }
  }
  if (cause == cause::driver_too_old) {
    known.erase("driver");
    const std::string needed = known.contains("needed_cuda") ? known["needed_cuda"]
                               : known.contains("cuda")      ? known["cuda"]
                                                             : "";
    const auto release = catalog.cuda.release.find(formats::major_minor(needed));
    if (release != catalog.cuda.release.end()) {
      known["driver"] = release->second.ships_with_driver;
    }
  }
  if (known.contains("cuda")) {
    known["home"] = "/usr/local/cuda-" + formats::major_minor(known["cuda"]);
  }
}

void add_derived_values(report::FixValues& values, const Captures& known, const catalog::Catalog& catalog) {
  const std::string package = known.contains("package") ? known.at("package") : "";
  const auto release = catalog.torch.release.find(known.contains("torch") ? known.at("torch") : "");
  if (release != catalog.torch.release.end() && release->second.companions.contains(package)) {
    values[fix::matching] = {package + "==" + release->second.companions.at(package)};
  }
  if (known.contains("header")) {
    values[fix::header_file] = {std::string(file_name(known.at("header")))};
  }
  if (known.contains("newest_gcc")) {
    values[fix::compilers] = {"CC=gcc-" + known.at("newest_gcc"), "CXX=g++-" + known.at("newest_gcc")};
  }
}

}  // namespace

report::FixValues values_from_logs(const Sighting& sighting, const LogEvidence& evidence,
                                   const catalog::Catalog& catalog) {
  Captures known = gather(sighting, evidence);
  derive_versions(known, sighting.cause, catalog);
  report::FixValues values{{fix::in_log, {}}};
  for (const auto& [name, value] : known) {
    values[report::FixKey::from_text(name)] = {value};
  }
  add_derived_values(values, known, catalog);
  // In other causes' fixes, {torch} is something to install.
  if (sighting.cause != cause::ext_abi_mismatch) {
    values.erase(fix::torch);
  }
  for (const std::string& name : sighting.rule->text.omits) {
    values.erase(report::FixKey::from_text(name));
  }
  return values;
}

std::vector<report::Remedy> remedies_from_logs(const Sighting& sighting, const report::FixValues& values,
                                               const catalog::Catalog& catalog) {
  const std::string name = values.contains(fix::package) ? values.at(fix::package).front() : "";
  const catalog::PackageKnowledge known = catalog.about(formats::normalize_name(name));
  report::PackageOrigin origin{name};
  if (known.source) {
    origin = {name, "", report::OriginKind::location, *known.source};
  } else if (matches_any(catalog.public_packages, formats::normalize_name(name))) {
    origin.kind = report::OriginKind::index;
  }
  std::vector<report::Remedy> remedies = report::package_remedies(
      {values.contains(fix::uses_uv) ? report::PackageTool::uv : report::PackageTool::pip}, origin,
      known.build_variables);
  report::Remedy& setup = remedies.emplace_back(
      report::Remedy{report::Action::setup, {"setup", "torch", "--dir", "new-project"}});
  if (origin.kind != report::OriginKind::unknown && name != "torch") {
    setup.arguments.insert(setup.arguments.begin() + 2, name);
  }
  std::erase_if(remedies, [&](const report::Remedy& remedy) {
    // Which build of torch is installed, the log does not say.
    const bool changes_torch =
        name == "torch" && !remedy.package.name.empty() && remedy.action != report::Action::upgrade;
    return changes_torch || remedy.action == report::Action::build ||
           has(sighting.rule->text.omits, name_of(remedy.action));
  });
  return remedies;
}

}  // namespace gpuready::explain
