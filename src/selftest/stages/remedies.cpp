#include "selftest/stages/remedies.h"

#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::string_view k_unset_prefix = "unset ";

Remedy remedy_named(const Knowledge& known, const std::string& name) {
  if (const auto listed = known.remedy.find(name); listed != known.remedy.end()) {
    return listed->second;
  }
  const std::string setting(split_once(name, k_unset_prefix).second);
  const bool is_setting =
      setting.starts_with("NCCL_") && all(setting, [](char c) { return is_alphanumeric(c) || c == '_'; });
  return {.order = 50,
          .unset = is_setting ? Strings{setting} : Strings(),
          .cause = cause::nccl_env_conflict,
          .cost = "NCCL then chooses for itself, as it does by default."};
}

bool applies_here(const Remedy& remedy, const snapshot::NcclFacts& nccl, RemedyScope scope) {
  const bool has_rdma =
      any(nccl.rdma_devices, [](const snapshot::NetworkDevice& device) { return device.up; });
  const auto is_set = [&](const std::string& name) { return nccl.settings.contains(name); };
  // Unsetting a variable does not undo a line in nccl.conf.
  const bool changes =
      any(remedy.unset, [](const std::string& name) { return os::variable(name).has_value(); }) ||
      any(remedy.set, [&](const auto& entry) { return nccl.value(entry.first) != entry.second; });
  return changes && (remedy.if_set.empty() || any(remedy.if_set, is_set)) && remedy.if_rdma != !has_rdma &&
         remedy.if_many_nodes != !scope.many_nodes && (!remedy.if_many_gpus || scope.gpus > 1);
}

}  // namespace

Strings remedies_that_apply(const TestInput& input, RemedyScope scope) {
  const snapshot::NcclFacts& nccl = input.snapshot.machine.nccl;
  Strings names;
  Strings covered;
  for (const auto& [name, remedy] : input.known.remedy) {
    if (applies_here(remedy, nccl, scope)) {
      names.push_back(name);
      append(covered, remedy.unset);
    }
  }
  for (const auto& [name, setting] : nccl.settings) {
    if (!setting.file && !has(covered, name) && !matches_any(input.known.harmless_settings, name)) {
      names.push_back(fmt::format("{}{}", k_unset_prefix, name));
    }
  }
  return names;
}

Strings remedies_hinted_by(const Knowledge& known, std::string_view text) {
  Strings names;
  for (const auto& [name, remedy] : known.remedy) {
    if (any(remedy.signs, [&](const std::string& sign) { return contains(text, sign); })) {
      names.push_back(name);
    }
  }
  // A warning often names the setting at fault.
  for (const std::string_view word : words(text)) {
    if (word.starts_with("NCCL_")) {
      add_once(names, fmt::format("{}{}", k_unset_prefix, word.substr(0, word.find_first_of("=,.:"))));
    }
  }
  return names;
}

os::VariableChanges changes_for(const Knowledge& known, const Strings& remedies) {
  os::VariableChanges changes;
  for (const std::string& name : remedies) {
    const Remedy remedy = remedy_named(known, name);
    for (const std::string& setting : remedy.unset) {
      changes.emplace(setting, std::nullopt);
    }
    for (const auto& [setting, value] : remedy.set) {
      changes[setting] = value;
    }
  }
  return changes;
}

std::string as_shell(const os::VariableChanges& changes) {
  report::Remedy unset{report::Action::unset_variable};
  report::Remedy set{report::Action::set_variable};
  for (const auto& [name, value] : changes) {
    (value ? set : unset).arguments.push_back(value ? fmt::format("{}={}", name, *value) : name);
  }
  Strings commands;
  for (const report::Remedy& remedy : {unset, set}) {
    if (const auto command = remedy.arguments.empty() ? std::nullopt : report::shell_text(remedy)) {
      commands.push_back(*command);
    }
  }
  return join(commands, "; ");
}

// An attempt that fails may cost a whole deadline, and one that works costs seconds. So after what the log
// points to, everything is changed at once, and then taken back piece by piece, the dearest first.
Search search_for_cure(const TestInput& input, Strings candidates, const Strings& hinted,
                       const Attempter& attempt) {
  constexpr int k_most_hangs = 4;
  std::stable_sort(candidates.begin(), candidates.end(), [&](const std::string& a, const std::string& b) {
    return remedy_named(input.known, a).order < remedy_named(input.known, b).order;
  });
  Search search;
  std::map<os::VariableChanges, Attempt> tried;
  int hangs = 0;
  const auto works = [&](const Strings& remedies) {
    const os::VariableChanges changes = changes_for(input.known, remedies);
    if (!tried.contains(changes)) {
      if (os::interruption() != 0 || (hangs >= k_most_hangs && !search.cure)) {
        return false;
      }
      input.progress(remedies.empty()      ? "Trying NCCL again unchanged"
                     : remedies.size() > 2 ? fmt::format("Trying NCCL with {} changes", remedies.size())
                                           : "Trying NCCL with " + as_shell(changes));
      hangs += tried.emplace(changes, attempt(remedies)).first->second.hung ? 1 : 0;
    }
    if (tried.at(changes).worked) {
      search.cure = {remedies, tried.at(changes)};
      return true;
    }
    for (const std::string& name : remedies) {
      add_once(search.in_vain, name);
    }
    return false;
  };
  const auto works_alone = [&](const std::string& name) { return works({name}); };
  if (any(filtered(candidates, [&](const std::string& name) { return has(hinted, name); }), works_alone)) {
    return search;
  }
  if (!works(candidates)) {
    // One of the changes may itself have done harm.
    any(candidates, works_alone);
    return search;
  }
  for (const std::string& dearest : Strings(candidates.rbegin(), candidates.rend())) {
    works(filtered(search.cure->remedies, [&](const std::string& name) { return name != dearest; }));
  }
  return search;
}

report::Finding failure_finding(const TestInput& input, const std::string& subject, const Attempt& failed,
                                const Search& search, std::size_t ranks) {
  report::Finding finding{cause::nccl_failed, report::Severity::error, subject,
                          "An all-reduce fails as things are.", failed.evidence};
  if (failed.log_file) {
    finding.values[fix::log] = {*failed.log_file};
  }
  if (!search.cure) {
    finding.summary = "An all-reduce fails, and no known remedy cures it.";
    finding.evidence.push_back("tried in vain: " +
                               format_list(mapped(search.in_vain,
                                                  [&](const std::string& name) {
                                                    return as_shell(changes_for(input.known, {name}));
                                                  }),
                                           20));
    return finding;
  }
  const Cure& cure = *search.cure;
  if (cure.remedies.empty()) {
    finding.summary = "An all-reduce failed once and then worked unchanged, so the fault comes and goes.";
    return finding;
  }
  const os::VariableChanges changes = changes_for(input.known, cure.remedies);
  Strings costs;
  for (const std::string& name : cure.remedies) {
    add_once(costs, remedy_named(input.known, name).cost);
  }
  finding.id = remedy_named(input.known, cure.remedies.front()).cause;
  finding.evidence.push_back(fmt::format("tried: with `{}` it works", as_shell(changes)));
  finding.fix = {{fmt::format("Tried, and it works{}. {}",
                              ranks > 1 ? fmt::format(", at {} GB/s", figure(cure.attempt.speed)) : "",
                              join(costs, " ")),
                  as_shell(changes)}};
  finding.values[fix::tried] = {};
  for (const auto& change : changes) {
    if (const report::FixValues origin = checks::setting_values(input.snapshot, change.first);
        origin.contains(fix::place)) {
      finding.values[fix::place] = origin.at(fix::place);
    }
  }
  return finding;
}

}  // namespace gpuready::selftest
