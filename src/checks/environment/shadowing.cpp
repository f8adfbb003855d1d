#include <map>

#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "formats/elf/elf.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// The first load that fails because the wrong copy was taken.
const snapshot::LoadFault* failure_from(const snapshot::Environment& environment, const std::string& loaded) {
  for (const snapshot::Binary& binary : environment.binaries) {
    const auto* fault = first(binary.faults, [&](const snapshot::LoadFault& f) {
      return f.provider == loaded && !f.alternative.empty();
    });
    if (fault != nullptr && binary.use != snapshot::Use::unlikely) {
      return fault;
    }
  }
  return nullptr;
}

std::vector<snapshot::Shadowing> all_shadowings(const snapshot::Environment& environment) {
  std::vector<snapshot::Shadowing> shadowings = environment.shadowings;
  for (const snapshot::Binary& binary : environment.binaries) {
    for (const snapshot::LoadFault& fault : binary.faults) {
      if (binary.use != snapshot::Use::unlikely && !fault.provider.empty() && !fault.alternative.empty() &&
          !any(shadowings,
               [&](const snapshot::Shadowing& known) { return known.loaded == fault.provider; })) {
        shadowings.push_back({fault.provider, fault.alternative, snapshot::SearchStep::cache, fault.object});
      }
    }
  }
  return shadowings;
}

report::Finding judge_folder(const CheckInput& input, const snapshot::Environment& environment,
                             const std::string& folder, const std::vector<snapshot::Shadowing>& hidden) {
  report::Finding finding{cause::cuda_library_shadowed, report::Severity::note, folder};
  Strings names;
  for (const snapshot::Shadowing& shadowing : hidden) {
    names.emplace_back(file_name(shadowing.loaded));
    finding.evidence.push_back(fmt::format("{} is loaded instead of {}", shadowing.loaded, shadowing.own));
    finding.severity =
        std::min(finding.severity, shadowing.identical ? report::Severity::note : report::Severity::warning);
    if (const snapshot::LoadFault* fault = failure_from(environment, shadowing.loaded)) {
      finding.severity = report::Severity::error;
      finding.evidence.push_back(fmt::format("{} then lacks {}", environment.short_path(fault->object),
                                             formats::demangle(fault->name)));
    }
  }
  finding.summary = fmt::format(
      "The loader takes {} from this folder and not from the environment{}.", format_list(names, 3),
      finding.severity == report::Severity::error     ? ", and the load fails"
      : finding.severity == report::Severity::warning ? ", and the builds differ"
                                                      : "; the copies are the same today");
  const bool preloaded = hidden.front().found_by == snapshot::SearchStep::preload;
  const std::string name = preloaded ? "LD_PRELOAD" : "LD_LIBRARY_PATH";
  const std::string value = input.snapshot.variable(name).value_or("");
  const std::string cleaned =
      path_without(value, preloaded ? mapped(hidden, [](const snapshot::Shadowing& s) { return s.loaded; })
                                    : Strings{folder});
  if (preloaded || hidden.front().found_by == snapshot::SearchStep::library_path) {
    finding.evidence.push_back(input.snapshot.describe_variable(name));
    if (const auto* origin = first(input.snapshot.origins, [&](const auto& entry) {
          return entry.first.starts_with(name + ":") && folder.ends_with(split_once(entry.first, ":").second);
        })) {
      finding.evidence.push_back(fmt::format("the folder is added in {}", origin->second.place));
    }
    finding.values[cleaned.empty() ? fix::unset : fix::assignment] = {cleaned.empty() ? name
                                                                                      : name + "=" + cleaned};
  } else {
    finding.values[fix::folder] = {parent_of(hidden.front().own)};
  }
  return finding;
}

}  // namespace

void check_shadowing(const CheckInput& input, const snapshot::Environment& environment,
                     report::Report& report) {
  std::map<std::string, std::vector<snapshot::Shadowing>> by_folder;
  for (const snapshot::Shadowing& shadowing : all_shadowings(environment)) {
    by_folder[parent_of(shadowing.loaded)].push_back(shadowing);
  }
  for (const auto& [folder, hidden] : by_folder) {
    report.add(judge_folder(input, environment, folder, hidden));
  }
}

}  // namespace gpuready::checks
