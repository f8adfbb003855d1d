#include "checks/checks.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

std::string describe_gpus(const CheckInput& input) {
  const snapshot::Target& target = input.target;
  if (target.gpus.empty()) {
    return "none found";
  }
  const std::vector<snapshot::Gpu> present = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  if (target.named) {
    return target.describe_gpus() + ", the target";
  }
  const bool sized = target.gpus.size() == 1 && !present.empty() && present.front().memory_total;
  const std::size_t hidden =
      snapshot::machine_gpus(input.snapshot.machine, input.catalog).size() - present.size();
  const bool coupled = !present.empty() && snapshot::is_coupled(present.front(), input.catalog);
  const bool split = any(present, [](const snapshot::Gpu& gpu) { return gpu.mig_instances.has_value(); });
  const std::string remarks =
      std::string(coupled ? ", sharing memory with the CPU" : "") + (split ? ", split by MIG" : "") +
      (hidden > 0 ? fmt::format("; CUDA_VISIBLE_DEVICES hides {}",
                                present.empty() ? "all" : fmt::format("{} more", hidden))
                  : "");
  return target.describe_gpus() +
         (sized ? fmt::format(", {}{}", format_bytes(*present.front().memory_total),
                              present.size() > 1 ? " each" : "")
                : "") +
         remarks;
}

std::string describe_driver(const CheckInput& input) {
  const snapshot::Target& target = input.target;
  if (!target.driver) {
    return target.named ? "not named" : "none found";
  }
  const snapshot::Nvml& nvml = input.snapshot.machine.nvml;
  const auto reported = target.named || nvml.driver != target.driver ? std::nullopt : nvml.cuda;
  const auto cuda = reported ? reported : input.catalog.cuda.cuda_of_driver(*target.driver);
  return *target.driver + (cuda ? fmt::format(" (CUDA {})", *cuda) : "");
}

std::string describe_torch(const std::optional<snapshot::Torch>& torch) {
  if (!torch) {
    return "not installed";
  }
  return fmt::format("{}, {}", torch->version,
                     torch->cuda      ? "built for CUDA " + *torch->cuda
                     : torch->hip     ? "built for AMD GPUs"
                     : torch->problem ? "of an unknown build"
                                      : "built without CUDA");
}

std::string describe_machine(const snapshot::Surroundings& place) {
  Strings parts{place.system.empty() ? "Linux" : place.system};
  append(parts, place.container ? Strings{fmt::format("in a container ({})", *place.container)} : Strings());
  append(parts, place.scheduler ? Strings{place.in_job ? "in a " + *place.scheduler + " job"
                                                       : "with " + *place.scheduler + ", outside a job"}
                                : Strings());
  append(parts, place.wsl               ? Strings{"under WSL"}
                : place.cloud           ? Strings{"on " + *place.cloud}
                : place.virtual_machine ? Strings{"on a virtual machine"}
                                        : Strings());
  append(parts, place.memory_limit && place.memory_limit < place.memory
                    ? Strings{"limited to " + format_bytes(*place.memory_limit)}
                    : Strings());
  return join(parts, ", ");
}

}  // namespace

report::Section summarize(const CheckInput& input) {
  report::Section section{.rows = {{"Machine", describe_machine(input.snapshot.machine.surroundings)},
                                   {"GPU", describe_gpus(input)},
                                   {"Driver", describe_driver(input)}}};
  const auto& environment = input.snapshot.environment;
  if (!environment) {
    section.rows.push_back({"Python", "none found"});
    return section;
  }
  const snapshot::Python& python = environment->python;
  section.rows.push_back(
      {"Python", fmt::format("{} ({}) in {}", python.version, name_of(python.kind), python.prefix)});
  section.rows.push_back({"torch", describe_torch(environment->torch)});
  const std::size_t optional = filtered(environment->binaries, [](const snapshot::Binary& b) {
                                 return b.use == snapshot::Use::unlikely && !b.faults.empty();
                               }).size();
  std::string checked = fmt::format(
      "{} and {} in {}", counted(environment->library_count, "library", "libraries"),
      counted(environment->source_count, "source file"), counted(environment->packages.size(), "package"));
  if (optional > 0 && input.detail == Detail::normal) {
    checked += fmt::format("; {} not load, which is normal (--verbose lists them)",
                           counted(optional, "optional library does", "optional libraries do"));
  }
  section.rows.push_back({"Read", checked});
  return section;
}

}  // namespace gpuready::checks
