#include "selftest/stages/stages.h"

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "os/file_writing.h"
#include "os/user.h"
#include "os/variables.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::selftest {
namespace {

double to_four_digits(double value) {
  return std::stod(fmt::format("{:.4g}", value));
}

}  // namespace

Measurement Measurement::of(const Reading& reading, const std::string& subject,
                            std::optional<SpeedRange> range) {
  Measurement measurement{reading.name, subject, MeasurementStatus::pass, reading.value, reading.unit};
  if (measurement.is_speed()) {
    measurement.value = to_four_digits(reading.value);
  }
  if (range) {
    measurement.expected = {to_four_digits(range->low), to_four_digits(range->high)};
  }
  measurement.detail = reading.wrong.value_or(reading.detail);
  measurement.status =
      reading.wrong || measurement.is_slow() ? MeasurementStatus::fail : MeasurementStatus::pass;
  return measurement;
}

std::string Measurement::describe() const {
  return expected ? tr("{value} {unit}, expected {low} to {high}", format_speed(*value), unit,
                       format_speed(expected->front()), format_speed(expected->back()))
                  : fmt::format("{} {}", format_speed(*value), unit);
}

std::string format_speed(double value) {
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f}", value, decimals);
}

void merge_finding(Report& report, Finding finding,
                   const std::function<bool(const Finding&)>& is_same_fault) {
  Finding* earlier = first(
      report.findings, [&](const Finding& other) { return other.id == finding.id && is_same_fault(other); });
  if (earlier == nullptr) {
    return report.add(std::move(finding));
  }
  earlier->severity = std::min(earlier->severity, finding.severity);
  append(earlier->evidence, std::move(finding.evidence));
  append(earlier->fix, std::move(finding.fix));
  earlier->values.merge(finding.values);
  append(earlier->remedies, finding.remedies);
}

Finding step_finding(const TestInput& input, const StepResult& step, const std::string& subject) {
  Finding finding{cause::gpu_test_failed, Severity::error, subject,
                  tr("An experiment could not be finished.")};
  finding.evidence = {step.name == k_start_step ? step.describe()
                                                : fmt::format("{}: {}", step.name, step.describe())};
  if (const auto* meaning =
          find_mapped(input.data.cuda_error, std::to_string(step.cuda_status.value_or(0)))) {
    finding.id = meaning->cause;
    finding.summary = meaning->summary;
    for (const report::FixKey& fix : meaning->fixes) {
      finding.values[fix] = {};
    }
    const auto in_rack = [&](const snapshot::Gpu& gpu) { return snapshot::is_coupled(gpu, input.catalog); };
    if (finding.id == cause::fabric_manager_down && any(input.snapshot.machine.nvml.gpus, in_rack)) {
      finding.values[fix::rack] = {};
    } else if (finding.id == cause::fabric_manager_down) {
      finding.values[fix::driver] = {
          snapshot::effective_driver(input.snapshot.machine).value_or(tr("<driver version>"))};
    }
  } else if (step.state == StepState::hung && !step.was_loading) {
    finding.id = cause::gpu_hardware_fault;
    finding.summary = tr("It stopped answering.");
    finding.values[fix::reset] = {};
  }
  append(finding.evidence, last_lines(step.log, 3));
  return finding;
}

void add_root_cause(const TestInput& input, std::string_view output, const std::string& subject,
                    Report& report) {
  auto found = explain::explain_log(output, input.catalog).value_or(std::vector<Finding>());
  if (found.empty() || found.front().severity != Severity::error || report.has_finding(found.front().id)) {
    return;
  }
  found.front().subject = subject;
  report.add(std::move(found.front()));
}

std::vector<Device> devices_with_free_memory(const TestInput& input, const std::vector<Device>& devices,
                                             const report::CauseId& cause, Report& report) {
  return filtered(devices, [&](const Device& device) {
    const bool is_full = device.busy && device.free_memory &&
                         *device.free_memory < input.data.size.least_free_for_libraries * k_mebibyte;
    if (is_full) {
      report.skip({cause}, tr("{gpu} is in use and has only {size} free, so it was left out", device.label(),
                              format_bytes(*device.free_memory)));
    }
    return !is_full;
  });
}

std::vector<Device> whole_gpus(const std::vector<Device>& devices) {
  return filtered(devices, [](const Device& device) { return !device.instance; });
}

std::vector<Device> nccl_group(const std::vector<Device>& devices, Report& report) {
  std::vector<Device> group = whole_gpus(devices);
  if (group.size() < devices.size()) {
    report.skip({cause::nccl_failed},
                tr("NCCL does not support joining MIG instances, so no sum across them was tried"));
    if (group.empty()) {
      group.push_back(devices.front());
    }
  }
  return group;
}

Strings library_paths(const TestInput& input, const LibraryLocations& locations) {
  Strings paths;
  const auto add_names_in = [&](const std::string& folder) {
    for (const std::string& name : locations.names) {
      if (os::exists(join_path(folder, name))) {
        add_once(paths, join_path(folder, name));
      }
    }
  };
  if (const auto& environment = input.snapshot.environment) {
    for (const std::string& folder : environment->python.search_path) {
      for (const std::string& pattern : locations.in_packages) {
        for (const std::string& path : os::glob_paths(join_path(folder, pattern))) {
          const auto* shadowing = first(environment->shadowings, [&](const snapshot::Shadowing& each) {
            return os::identity_of(each.own) == os::identity_of(path);
          });
          add_once(paths, shadowing != nullptr ? shadowing->loaded : path);
        }
      }
    }
    if (environment->python.kind == snapshot::PythonKind::conda) {
      add_names_in(join_path(environment->python.prefix, "lib"));
    }
  }
  append(paths, locations.names);
  if (const auto& toolkit = input.snapshot.machine.toolchain.toolkit) {
    add_names_in(input.options.probe.files.locate(join_path(toolkit->home, "lib64")));
  }
  return paths;
}

std::optional<std::string> save_log(const TestInput& input, const std::string& name, std::string_view text,
                                    MeasurementStatus status) {
  if (text.empty() || (status == MeasurementStatus::pass && !input.options.log_folder)) {
    return std::nullopt;
  }
  const std::string folder = input.options.log_folder.value_or(join_path(os::cache_folder(), "logs"));
  const std::string path =
      join_path(folder, fmt::format("{}-{}.log", replace_all(node_name(input.snapshot), "/", "_"), name));
  const auto written = os::make_folders(folder).and_then(
      [&] { return os::write_file(path, text, os::FileMode::private_cache); });
  return written ? std::optional(path) : std::nullopt;
}

std::string describe_devices(const std::vector<Device>& devices) {
  if (whole_gpus(devices).size() < devices.size()) {
    return join(mapped(devices, [](const Device& device) { return device.label(); }), ", ");
  }
  const Strings indexes = mapped(devices, [](const Device& device) { return std::to_string(device.index); });
  return tr_plural("GPU {indexes}", "GPUs {indexes}", devices.size(), join(indexes, ", "));
}

std::string node_name(const snapshot::Snapshot& snapshot) {
  return os::variable("NCCL_HOSTID")
      .value_or(os::variable("SLURMD_NODENAME").value_or(snapshot.machine.surroundings.host));
}

Strings draw_table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(row[i]));
    }
  }
  return mapped(rows, [&](const Strings& row) {
    std::string line = fmt::format("{:<{}}", row.front(), widths.front());
    for (std::size_t i = 1; i < row.size(); ++i) {
      line += fmt::format("  {:>{}}", row[i], i + 1 < widths.size() ? widths[i] : 0);
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  });
}

}  // namespace gpuready::selftest
