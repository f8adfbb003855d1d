#include "repair/change_cost.h"

#include "util/ranges.h"

namespace gpuready::repair {
namespace {

constexpr double k_bytes_for_one = 100 << 20;
constexpr double k_highest_size_cost = 3;

double cost_of(const Change& change, const snapshot::Environment& environment) {
  const bool is_installed = environment.package(change.name) != nullptr;
  if (!change.to || (change.source == ChangeSource::conda && !is_installed)) {
    return 0.1;
  }
  double cost = is_installed ? 1 : 0.5;
  cost +=
      std::min(static_cast<double>(change.download_bytes.value_or(0)) / k_bytes_for_one, k_highest_size_cost);
  if (change.source == ChangeSource::build) {
    cost += change.builds_with_torch ? 3 : 1.5;
  }
  // The user's code may need what a downgrade takes away, or what a major release drops.
  if (change.from && formats::is_older(*change.to, *change.from)) {
    const std::size_t dependents = dependents_of(change.name, environment).size();
    // So may the other packages, in code that no main import reaches.
    cost += dependents == 0 ? 0.4 : std::min(0.7, 0.1 + 0.4 * static_cast<double>(dependents - 1));
    cost += dependents == 0 && formats::major_of(*change.to) < formats::major_of(*change.from) ? 1 : 0;
    // Old releases also lack security fixes.
    cost += 0.15 * std::clamp(change.years_back, 0, 6);
  } else if (change.from && formats::major_of(*change.from) != formats::major_of(*change.to)) {
    cost += 0.3;
  }
  return cost;
}

}  // namespace

double change_cost(const Changes& changes, const Strings& involved, const snapshot::Environment& environment,
                   const RepairInputs& inputs) {
  double cost = 0;
  for (const auto& [name, change] : changes) {
    cost += cost_of(change, environment);
  }
  for (const std::string& name : involved) {
    const snapshot::Package* package = environment.package(name);
    if (package != nullptr && !changes.contains(name) &&
        inputs.pin_against(name, package->version) != nullptr) {
      cost += 1;
    }
  }
  return cost;
}

}  // namespace gpuready::repair
