#include "selftest/stages/nccl_workarounds.h"

#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "os/variables.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::string_view k_unset_prefix = "unset ";

NcclWorkaround workaround_named(const Knowledge& data, const std::string& name) {
  if (const NcclWorkaround* listed = find_mapped(data.remedy, name)) {
    return *listed;
  }
  const std::string setting(split_once(name, k_unset_prefix).second);
  const bool is_setting = setting.starts_with("NCCL_") && is_variable_name(setting);
  return {.order = 50,
          .unset = is_setting ? Strings{setting} : Strings(),
          .cause = cause::nccl_env_conflict,
          .cost = tr("NCCL then chooses for itself, as it does by default.")};
}

bool applies_here(const NcclWorkaround& workaround, const snapshot::NcclFacts& nccl, std::size_t gpus,
                  NodeCount nodes) {
  const auto is_set = [&](const std::string& name) { return nccl.settings.contains(name); };
  // Unsetting a variable does not undo a line in nccl.conf.
  const bool changes =
      any(workaround.unset, [](const std::string& name) { return os::variable(name).has_value(); }) ||
      any(workaround.set, [&](const auto& entry) { return nccl.value(entry.first) != entry.second; });
  return changes && (workaround.if_set.empty() || any(workaround.if_set, is_set)) &&
         workaround.if_rdma != !has_active_rdma(nccl) &&
         workaround.if_many_nodes != (nodes == NodeCount::one) && (!workaround.if_many_gpus || gpus > 1);
}

}  // namespace

bool has_active_rdma(const snapshot::NcclFacts& nccl) {
  return any(nccl.rdma_devices, [](const snapshot::NetworkDevice& device) { return device.up; });
}

Strings applicable_workarounds(const TestInput& input, std::size_t gpus, NodeCount nodes) {
  const snapshot::NcclFacts& nccl = input.snapshot.machine.nccl;
  Strings names;
  Strings covered;
  for (const auto& [name, workaround] : input.data.remedy) {
    if (applies_here(workaround, nccl, gpus, nodes)) {
      names.push_back(name);
      append(covered, workaround.unset);
    }
  }
  for (const auto& [name, setting] : nccl.settings) {
    if (!setting.file && !has(covered, name) && !matches_any(input.data.harmless_settings, name)) {
      names.push_back(fmt::format("{}{}", k_unset_prefix, name));
    }
  }
  return names;
}

Strings workarounds_hinted_by(const Knowledge& data, std::string_view text) {
  Strings names;
  for (const auto& [name, workaround] : data.remedy) {
    if (any(workaround.signs, [&](const std::string& sign) { return contains(text, sign); })) {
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

os::VariableChanges changes_for(const Knowledge& data, const Strings& workarounds) {
  os::VariableChanges changes;
  for (const std::string& name : workarounds) {
    const NcclWorkaround workaround = workaround_named(data, name);
    for (const std::string& setting : workaround.unset) {
      changes.emplace(setting, std::nullopt);
    }
    for (const auto& [setting, value] : workaround.set) {
      changes[setting] = value;
    }
  }
  return changes;
}

std::string to_shell_command(const os::VariableChanges& changes) {
  report::Remedy unset{report::Action::unset_variable};
  report::Remedy set{report::Action::set_variable};
  for (const auto& [name, value] : changes) {
    if (value) {
      set.arguments.push_back(fmt::format("{}={}", name, *value));
    } else {
      unset.arguments.push_back(name);
    }
  }
  Strings commands;
  for (const report::Remedy& remedy : {unset, set}) {
    if (const auto command = remedy.arguments.empty() ? std::nullopt : report::shell_text(remedy)) {
      commands.push_back(*command);
    }
  }
  return join(commands, "; ");
}

// A failing all-reduce may cost a whole timeout, and a working one costs seconds. So, after the workarounds
// that the log points to, apply all of them at once, and then remove them one by one, the costliest first.
WorkaroundSearch search_workarounds(const TestInput& input, Strings candidates, const Strings& hinted,
                                    const std::function<AllReduceResult(const Strings&)>& run_with) {
  constexpr int k_max_hangs = 4;
  std::stable_sort(candidates.begin(), candidates.end(), [&](const std::string& a, const std::string& b) {
    return workaround_named(input.data, a).order < workaround_named(input.data, b).order;
  });
  WorkaroundSearch search;
  std::map<os::VariableChanges, AllReduceResult> tried;
  const auto works = [&](const Strings& workarounds) {
    const os::VariableChanges changes = changes_for(input.data, workarounds);
    if (!tried.contains(changes)) {
      const auto hangs =
          std::count_if(tried.begin(), tried.end(), [](const auto& each) { return each.second.hung; });
      if (os::interruption() != 0 || (hangs >= k_max_hangs && !search.success)) {
        return false;
      }
      if (workarounds.empty()) {
        input.progress(tr("Trying NCCL again unchanged"));
      } else if (workarounds.size() > 2) {
        input.progress(tr_plural("Trying NCCL with {count} change", "Trying NCCL with {count} changes",
                                 workarounds.size()));
      } else {
        input.progress(tr("Trying NCCL with {command}", to_shell_command(changes)));
      }
      tried[changes] = run_with(workarounds);
    }
    if (tried.at(changes).worked) {
      search.success = tried.at(changes);
      search.workarounds = workarounds;
      return true;
    }
    for (const std::string& name : workarounds) {
      add_once(search.failed, name);
    }
    return false;
  };
  const auto works_alone = [&](const std::string& name) { return works({name}); };
  if (any(filtered(candidates, [&](const std::string& name) { return has(hinted, name); }), works_alone)) {
    return search;
  }
  if (!works(candidates)) {
    // One of the workarounds may itself have broken NCCL.
    any(candidates, works_alone);
    return search;
  }
  for (const std::string& costliest : Strings(candidates.rbegin(), candidates.rend())) {
    works(filtered(search.workarounds, [&](const std::string& name) { return name != costliest; }));
  }
  return search;
}

Finding nccl_failure_finding(const TestInput& input, const std::string& subject,
                             const AllReduceResult& failed, const WorkaroundSearch& search,
                             std::size_t ranks) {
  Finding finding{cause::nccl_failed, Severity::error, subject,
                  tr("An all-reduce fails with the current settings."), failed.evidence};
  if (failed.log_file) {
    finding.values[fix::log] = {*failed.log_file};
  }
  if (!search.success) {
    const Strings commands = mapped(search.failed, [&](const std::string& name) {
      return to_shell_command(changes_for(input.data, {name}));
    });
    finding.summary = tr("An all-reduce fails, and no known workaround helps.");
    finding.evidence.push_back(tr("tried without success: {commands}", format_list(commands, 20)));
    return finding;
  }
  if (search.workarounds.empty()) {
    finding.summary =
        tr("An all-reduce failed once and then worked unchanged, so the fault is intermittent.");
    return finding;
  }
  const os::VariableChanges changes = changes_for(input.data, search.workarounds);
  Strings sentences{ranks > 1
                        ? tr("Tried, and it works, at {speed} GB/s.", format_speed(search.success->speed))
                        : tr("Tried, and it works.")};
  for (const std::string& name : search.workarounds) {
    add_once(sentences, workaround_named(input.data, name).cost);
  }
  finding.id = workaround_named(input.data, search.workarounds.front()).cause;
  finding.evidence.push_back(tr("tried: with `{command}` it works", to_shell_command(changes)));
  finding.fix = {{join_sentences(sentences), to_shell_command(changes)}};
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
