#include "checks/checks.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

std::string describe_gpus(const CheckInput& input) {
  const snapshot::Target& target = input.target;
  if (target.gpus.empty()) {
    return tr("none found");
  }
  if (target.named) {
    return tr("{gpus}, the target", target.describe_gpus());
  }
  const std::vector<snapshot::Gpu> visible = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  if (visible.empty()) {
    return tr("{gpus}; CUDA_VISIBLE_DEVICES hides all", target.describe_gpus());
  }
  Strings labels{target.describe_gpus()};
  if (const auto memory = visible.front().memory_total; memory && target.gpus.size() == 1) {
    labels.push_back(visible.size() > 1 ? tr("{size} each", format_bytes(*memory)) : format_bytes(*memory));
  }
  if (snapshot::is_coupled(visible.front(), input.catalog)) {
    labels.push_back(tr("sharing memory with the CPU"));
  }
  if (any(visible, [](const snapshot::Gpu& gpu) { return gpu.mig_instances.has_value(); })) {
    labels.push_back(tr("split by MIG"));
  }
  const std::string text = join(labels, ", ");
  const std::size_t hidden =
      snapshot::machine_gpus(input.snapshot.machine, input.catalog).size() - visible.size();
  return hidden == 0 ? text : tr("{gpus}; CUDA_VISIBLE_DEVICES hides {hidden} more", text, hidden);
}

std::string describe_driver(const CheckInput& input) {
  const snapshot::Target& target = input.target;
  if (!target.driver) {
    return target.named ? tr("not named") : tr("none found");
  }
  const snapshot::Nvml& nvml = input.snapshot.machine.nvml;
  const bool nvml_knows = !target.named && nvml.driver == target.driver && nvml.cuda;
  const auto cuda = nvml_knows ? nvml.cuda : input.catalog.cuda.cuda_of_driver(*target.driver);
  return cuda ? fmt::format("{} (CUDA {})", *target.driver, *cuda) : *target.driver;
}

std::string describe_torch(const snapshot::Torch& torch) {
  if (torch.cuda) {
    return tr("{version}, built for CUDA {cuda}", torch.version, *torch.cuda);
  }
  if (torch.hip) {
    return tr("{version}, built for AMD GPUs", torch.version);
  }
  return torch.problem ? tr("{version}, of an unknown build", torch.version)
                       : tr("{version}, built without CUDA", torch.version);
}

std::string describe_machine(const snapshot::Surroundings& host) {
  Strings labels{host.system.empty() ? tr("Linux") : host.system};
  if (host.container) {
    labels.push_back(tr("in a container ({runtime})", *host.container));
  }
  if (host.scheduler) {
    labels.push_back(host.in_job ? tr("in a {scheduler} job", *host.scheduler)
                                 : tr("with {scheduler}, outside a job", *host.scheduler));
  }
  if (host.wsl) {
    labels.push_back(tr("under WSL"));
  } else if (host.cloud) {
    labels.push_back(tr("on {cloud}", *host.cloud));
  } else if (host.virtual_machine) {
    labels.push_back(tr("on a virtual machine"));
  }
  if (host.memory_limit && host.memory_limit < host.memory) {
    labels.push_back(tr("limited to {size}", format_bytes(*host.memory_limit)));
  }
  return join(labels, ", ");
}

std::string describe_files_read(const snapshot::Environment& environment, Detail detail) {
  const Strings counts{tr_plural("{count} package", "{count} packages", environment.packages.size()),
                       tr_plural("{count} library", "{count} libraries", environment.library_count),
                       tr_plural("{count} source file", "{count} source files", environment.source_count)};
  Strings parts{format_list(counts)};
  const std::size_t optional = std::count_if(
      environment.binaries.begin(), environment.binaries.end(), [](const snapshot::Binary& binary) {
        return binary.use == snapshot::Use::unlikely && !binary.faults.empty();
      });
  if (optional > 0 && detail == Detail::normal) {
    parts.push_back(tr_plural(
        "{count} optional library does not load, which is normal (--verbose lists it)",
        "{count} optional libraries do not load, which is normal (--verbose lists them)", optional));
  }
  return join(parts, "; ");
}

}  // namespace

report::Section summarize(const CheckInput& input, LastSummaryRow last) {
  report::Section section{.rows = {{tr("Machine"), describe_machine(input.snapshot.machine.surroundings)},
                                   {tr("GPU"), describe_gpus(input)},
                                   {tr("Driver"), describe_driver(input)}}};
  const auto& environment = input.snapshot.environment;
  if (!environment) {
    section.rows.push_back({tr("Python"), tr("none found")});
    return section;
  }
  const snapshot::Python& python = environment->python;
  section.rows.push_back({tr("Python"), tr("{version} ({kind}) in {folder}", python.version,
                                           name_of(python.kind), python.prefix)});
  if (last >= LastSummaryRow::torch) {
    section.rows.push_back(
        {"torch", environment->torch ? describe_torch(*environment->torch) : tr("not installed")});
  }
  if (last >= LastSummaryRow::files_read) {
    section.rows.push_back({tr("Read"), describe_files_read(*environment, input.detail)});
  }
  return section;
}

}  // namespace gpuready::checks
