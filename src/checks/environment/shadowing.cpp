// CUDA libraries that the loader takes from another folder although the environment has its own, usually
// because of LD_LIBRARY_PATH. Each such folder gets one finding.
#include <map>

#include "checks/registry.h"
#include "formats/elf/elf.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// `value`, which is separated by colons, without the entries in `paths`.
std::string without_entries(std::string_view value, const Strings& paths) {
  Strings kept;
  for (const std::string_view entry : split(value, ':')) {
    // With --root, the paths start with the root.
    if (!entry.empty() &&
        !any(paths, [&](const std::string& path) { return path.ends_with(normal_path(entry)); })) {
      kept.emplace_back(entry);
    }
  }
  return join(kept, ":");
}

void add_shadowing_fix(const snapshot::Snapshot& snapshot, const std::string& folder,
                       const std::vector<snapshot::Shadowing>& shadowings, Finding& finding) {
  const bool is_preloaded = shadowings.front().found_by == snapshot::SearchStep::preload;
  if (!is_preloaded && shadowings.front().found_by != snapshot::SearchStep::library_path) {
    finding.values[fix::folder] = {parent_of(shadowings.front().own)};
    return;
  }
  const std::string name = is_preloaded ? "LD_PRELOAD" : "LD_LIBRARY_PATH";
  finding.evidence.push_back(snapshot.describe_variable(name));
  if (const auto* origin = first(snapshot.origins, [&](const auto& entry) {
        return entry.first.starts_with(name + ":") && folder.ends_with(split_once(entry.first, ":").second);
      })) {
    finding.evidence.push_back(tr("the folder is added in {place}", origin->second.place));
  }
  const Strings files = mapped(shadowings, [](const snapshot::Shadowing& each) { return each.loaded; });
  const std::string rest =
      without_entries(snapshot.variable(name).value_or(""), is_preloaded ? files : Strings{folder});
  if (rest.empty()) {
    finding.values[fix::unset] = {name};
  } else {
    finding.values[fix::assignment] = {name + "=" + rest};
  }
}

void check_shadowing(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  std::map<std::string, std::vector<snapshot::Shadowing>> by_folder;
  for (const snapshot::Shadowing& shadowing : environment.shadowings) {
    by_folder[parent_of(shadowing.loaded)].push_back(shadowing);
  }
  // For each library that was loaded by mistake, the first load that fails because of it.
  std::map<std::string, const snapshot::LoadFault*> failures;
  for (const snapshot::Binary& binary : environment.binaries) {
    for (const snapshot::LoadFault& fault : binary.faults) {
      if (binary.use != snapshot::Use::unlikely && fault.is_from_shadowing()) {
        failures.emplace(fault.provider, &fault);
        std::vector<snapshot::Shadowing>& known = by_folder[parent_of(fault.provider)];
        if (!any(known, [&](const snapshot::Shadowing& each) { return each.loaded == fault.provider; })) {
          known.push_back({fault.provider, fault.alternative, snapshot::SearchStep::cache, fault.object});
        }
      }
    }
  }
  for (const auto& [folder, shadowings] : by_folder) {
    Finding finding{cause::cuda_library_shadowed, Severity::note, folder};
    Strings names;
    for (const snapshot::Shadowing& shadowing : shadowings) {
      names.emplace_back(file_name(shadowing.loaded));
      finding.evidence.push_back(tr("{loaded} is loaded instead of {own}", shadowing.loaded, shadowing.own));
      if (const auto failure = failures.find(shadowing.loaded); failure != failures.end()) {
        finding.severity = Severity::error;
        finding.evidence.push_back(tr("{library} then lacks {symbol}",
                                      environment.short_path(failure->second->object),
                                      formats::demangle(failure->second->name)));
      } else if (!shadowing.identical) {
        finding.severity = std::min(finding.severity, Severity::warning);
      }
    }
    const std::string list = format_list(names, 3);
    if (finding.severity == Severity::error) {
      finding.summary = tr(
          "The loader takes {libraries} from this folder and not from the environment, and the load fails.",
          list);
    } else if (finding.severity == Severity::warning) {
      finding.summary =
          tr("The loader takes {libraries} from this folder and not from the environment, and the builds "
             "differ.",
             list);
    } else {
      finding.summary =
          tr("The loader takes {libraries} from this folder and not from the environment; the copies "
             "are the same today.",
             list);
    }
    add_shadowing_fix(input.snapshot, folder, shadowings, finding);
    report.add(std::move(finding));
  }
}

}  // namespace

Check shadowing_check() {
  return {.topic = Topic::libraries,
          .causes = {cause::cuda_library_shadowed},
          .needs = {Fact::environment},
          .run = check_shadowing};
}

}  // namespace gpuready::checks
