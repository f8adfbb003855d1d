#include "selftest/stages/stages.h"

#include <cmath>

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "os/file_writing.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

double to_four_digits(double value) {
  return std::stod(fmt::format("{:.4g}", value));
}

}  // namespace

Measurement Measurement::of(const Reading& reading, const std::string& subject, std::optional<Range> range) {
  Measurement measurement{reading.name, subject, Status::pass, reading.value, reading.unit};
  if (measurement.is_speed()) {
    measurement.value = to_four_digits(reading.value);
  }
  if (range) {
    measurement.expected = {to_four_digits(range->low), to_four_digits(range->high)};
  }
  measurement.detail = reading.wrong.value_or(reading.detail);
  measurement.status = reading.wrong || measurement.is_slow() ? Status::fail : Status::pass;
  return measurement;
}

Measurement Measurement::lost(const std::string& name, const std::string& subject, const StepResult& step) {
  return {.name = name, .subject = subject, .status = Status::fail, .detail = step.describe()};
}

std::string Measurement::describe() const {
  if (!value) {
    return detail;
  }
  return fmt::format(
      "{} {}{}", figure(*value), unit,
      expected ? fmt::format(", expected {} to {}", figure(expected->front()), figure(expected->back()))
               : "");
}

std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

void Results::confirm(report::Finding finding, const Strings& topics) {
  report::Finding* suspected = first(report.findings, [&](const report::Finding& known) {
    return known.id == finding.id && (topics.empty() || any(topics, [&](const std::string& topic) {
                                        return contains(known.subject, topic);
                                      }));
  });
  if (suspected == nullptr) {
    return report.add(std::move(finding));
  }
  suspected->severity = std::min(suspected->severity, finding.severity);
  append(suspected->evidence, std::move(finding.evidence));
  append(suspected->fix, std::move(finding.fix));
  suspected->values.merge(finding.values);
  append(suspected->remedies, finding.remedies);
}

report::Finding step_finding(const TestInput& input, const StepResult& step, const std::string& subject) {
  report::Finding finding{cause::gpu_test_failed, report::Severity::error, subject,
                          "An experiment could not be finished."};
  finding.evidence = {step.name == k_start ? step.describe()
                                           : fmt::format("{}: {}", step.name, step.describe())};
  const auto known = input.known.cuda_error.find(std::to_string(step.cuda_status.value_or(0)));
  if (known != input.known.cuda_error.end()) {
    finding.id = known->second.cause;
    finding.summary = known->second.summary;
    for (const report::FixKey& fix : known->second.fixes) {
      finding.values[fix] = {};
    }
    const auto in_rack = [&](const snapshot::Gpu& gpu) { return snapshot::is_coupled(gpu, input.catalog); };
    if (finding.id == cause::fabric_manager_down && any(input.snapshot.machine.nvml.gpus, in_rack)) {
      finding.values[fix::rack] = {};
    } else if (finding.id == cause::fabric_manager_down) {
      finding.values[fix::driver] = {
          snapshot::effective_driver(input.snapshot.machine).value_or("the driver's")};
    }
  } else if (step.ending == Ending::hung && !step.was_loading) {
    finding.id = cause::gpu_hardware_fault;
    finding.summary = "It stopped answering.";
    finding.values[fix::reset] = {};
  } else if (contains(lower(step.describe()), "cublas")) {
    finding.values[fix::cublas] = {};
  }
  append(finding.evidence, last_lines(step.log, 3));
  return finding;
}

void add_root_cause(const TestInput& input, std::string_view output, const std::string& subject,
                    report::Report& report) {
  auto found = explain::explain_log(output, input.catalog).value_or(std::vector<report::Finding>());
  if (found.empty() || found.front().severity != report::Severity::error ||
      report.has_finding(found.front().id)) {
    return;
  }
  found.front().subject = subject;
  report.add(std::move(found.front()));
}

std::vector<Device> roomy_devices(const TestInput& input, const std::vector<Device>& devices,
                                  const report::CauseId& cause, report::Report& report) {
  return filtered(devices, [&](const Device& device) {
    const bool cramped = device.busy && device.free_memory &&
                         *device.free_memory < input.known.size.least_free_for_libraries * k_mebibyte;
    if (cramped) {
      report.skip({cause}, fmt::format("{} is in use and has only {} free, so it was left out",
                                       device.label(), format_bytes(*device.free_memory)));
    }
    return !cramped;
  });
}

std::vector<Device> whole_gpus(const std::vector<Device>& devices) {
  return filtered(devices, [](const Device& device) { return !device.instance; });
}

std::vector<Device> nccl_group(const std::vector<Device>& devices, report::Report& report) {
  std::vector<Device> group = whole_gpus(devices);
  if (group.size() < devices.size()) {
    report.skip({cause::nccl_failed},
                "NCCL does not support joining MIG instances, so no sum across them was tried");
    if (group.empty()) {
      group.push_back(devices.front());
    }
  }
  return group;
}

Strings library_paths(const TestInput& input, const LibraryPlaces& places) {
  Strings paths;
  const auto add_names_in = [&](const std::string& folder) {
    for (const std::string& name : places.names) {
      if (os::exists(join_path(folder, name))) {
        add_once(paths, join_path(folder, name));
      }
    }
  };
  if (const auto& environment = input.snapshot.environment) {
    for (const std::string& folder : environment->python.search_path) {
      for (const std::string& pattern : places.in_packages) {
        for (const std::string& path : os::glob_paths(join_path(folder, pattern))) {
          const auto* shadowing = first(environment->shadowings, [&](const snapshot::Shadowing& known) {
            return os::identity_of(known.own) == os::identity_of(path);
          });
          add_once(paths, shadowing != nullptr ? shadowing->loaded : path);
        }
      }
    }
    if (environment->python.kind == snapshot::PythonKind::conda) {
      add_names_in(join_path(environment->python.prefix, "lib"));
    }
  }
  append(paths, places.names);
  if (const auto& toolkit = input.snapshot.machine.toolchain.toolkit) {
    add_names_in(input.options.probe.files.locate(join_path(toolkit->home, "lib64")));
  }
  return paths;
}

std::optional<std::string> keep_log(const TestInput& input, const std::string& name, std::string_view text,
                                    Status status) {
  if (text.empty() || (status == Status::pass && !input.options.log_folder)) {
    return std::nullopt;
  }
  const std::string folder = input.options.log_folder.value_or(join_path(os::cache_folder(), "logs"));
  const std::string path =
      join_path(folder, fmt::format("{}-{}.log", replace_all(node_name(input.snapshot), "/", "_"), name));
  const auto written = os::make_folders(folder).and_then(
      [&] { return os::write_file(path, text, os::FileMode::private_cache); });
  return written ? std::optional(path) : std::nullopt;
}

std::string labels_of(const std::vector<Device>& devices) {
  if (whole_gpus(devices).size() < devices.size()) {
    return join(mapped(devices, [](const Device& device) { return device.label(); }), ", ");
  }
  return (devices.size() == 1 ? "GPU " : "GPUs ") +
         join(mapped(devices, [](const Device& device) { return std::to_string(device.index); }), ", ");
}

std::string node_name(const snapshot::Snapshot& snapshot) {
  return os::variable("NCCL_HOSTID")
      .value_or(os::variable("SLURMD_NODENAME").value_or(snapshot.machine.surroundings.host));
}

}  // namespace gpuready::selftest
