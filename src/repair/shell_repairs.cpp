#include "repair/shell_repairs.h"

#include "os/file_transaction.h"
#include "os/file_tree.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

plan::ShellSettings settings_of(const report::Remedy& remedy) {
  plan::ShellSettings settings;
  if (remedy.action == report::Action::set_variable) {
    const auto [name, value] = split_once(remedy.arguments.at(0), "=");
    settings.set[std::string(name)] = value;
  } else if (remedy.action == report::Action::unset_variable) {
    settings.unset = remedy.arguments;
  } else if (remedy.action == report::Action::prepend_folder) {
    settings.prepend[remedy.arguments.at(0)] = {remedy.arguments.at(1)};
  }
  return settings;
}

void add_settings(plan::ShellSettings& into, const plan::ShellSettings& more) {
  for (const auto& [name, value] : more.set) {
    into.set[name] = value;
    std::erase(into.unset, name);
  }
  for (const std::string& name : more.unset) {
    into.set.erase(name);
    add_once(into.unset, name);
  }
  for (const auto& [name, folders] : more.prepend) {
    for (const std::string& folder : folders) {
      add_once(into.prepend[name], folder);
    }
  }
}

bool cures(const Diagnosis& after, const Diagnosis& before, const Fault& fault) {
  return !has_fault(after.faults, fault.key) &&
         all(after.faults, [&](const Fault& each) { return has_fault(before.faults, each.key); });
}

}  // namespace

os::VariableChanges exchange_variables(const os::VariableChanges& changes) {
  os::VariableChanges old;
  for (const auto& [name, value] : changes) {
    old[name] = os::variable_after({}, name);
  }
  os::change_variables(changes);
  return old;
}

Result<ShellPlan> plan_shell(Diagnosis& diagnosis, const RepairInputs& inputs,
                             const catalog::Catalog& catalog,
                             const std::function<Result<Diagnosis>()>& examine) {
  ShellPlan plan;
  for (const Fault& fault : std::vector(diagnosis.faults)) {
    const catalog::Cause& known = catalog.cause.at(fault.finding.id);
    for (const report::Remedy& remedy : known.shell_remedies(fault.finding.values)) {
      if (known.repair == catalog::RepairKind::none || !has_fault(diagnosis.faults, fault.key)) {
        break;
      }
      for (const std::string& path :
           remedy.action == report::Action::remove_lock ? remedy.arguments : Strings()) {
        plan.locks.push_back(path);
        plan.reasons[path] = fault.finding.summary;
      }
      const plan::ShellSettings settings = settings_of(remedy);
      if (settings.empty() || !settings.validate() || !inputs.project_folder) {
        continue;
      }
      const os::VariableChanges changes = settings.applied_to(os::all_variables());
      const os::VariableChanges old = exchange_variables(changes);
      Diagnosis after = TRY(examine());
      if (!cures(after, diagnosis, fault)) {
        os::change_variables(old);
        continue;
      }
      add_settings(plan.settings, settings);
      plan.old_values.insert(old.begin(), old.end());
      for (const auto& [name, value] : changes) {
        plan.reasons[name] = fault.description();
      }
      append(plan.cured, filtered(diagnosis.faults,
                                  [&](const Fault& each) { return !has_fault(after.faults, each.key); }));
      diagnosis = std::move(after);
    }
  }
  return plan;
}

Result<void> apply_shell(const ShellPlan& plan, const RepairInputs& inputs, const UndoRecord& record) {
  for (const std::string& lock : plan.locks) {
    TRY(record.save_file(lock));
    TRY(os::remove_file(lock));
  }
  if (plan.settings.empty()) {
    return {};
  }
  const std::string path = join_path(*inputs.project_folder, "pyproject.toml");
  const std::string text = TRY(os::read_if_present(path)).value_or("");
  plan::ShellSettings own = TRY(plan::ProjectSettings::parse(text).map_error(project::error_in(path))).env;
  add_settings(own, plan.settings);
  const std::string edited = TRY(plan::with_own_settings(text, own));
  TRY(record.save_file(path));
  return os::write_file(path, edited);
}

}  // namespace gpuready::repair
