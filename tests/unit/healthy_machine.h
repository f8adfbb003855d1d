#pragma once

#include <string>

#include "checks/registry.h"
#include "support.h"

namespace gpuready {

// A test fixture: two A100s on a PCIe switch, and an environment with torch. No check finds or skips anything
// here, so a test changes one fact and looks at one check.
struct HealthyMachine {
  static constexpr std::int64_t k_gib = std::int64_t{1} << 30;

  snapshot::Snapshot facts;
  snapshot::TargetFlags flags;
  snapshot::Machine& machine = facts.machine;
  snapshot::Environment& environment = facts.environment.emplace();

  HealthyMachine() {
    machine.platform = "x86_64";
    machine.glibc = "2.35";
    machine.surroundings = {.shared_memory = 64 * k_gib, .locked_memory_limit = -1, .memory = 128 * k_gib};
    machine.nccl.interfaces = {{"eth0"}};
    machine.nvml = {.state = snapshot::NvmlState::working, .driver = "570.86.15"};
    machine.driver = {.module_loaded = true,
                      .libcuda = snapshot::DriverLibrary{"/lib/libcuda.so.1", "570.86.15"}};
    machine.driver.xids.emplace();
    machine.pci = {{.address = "switch", .parent = "pci0000:00"}};
    for (const int index : {0, 1}) {
      const std::string port = fmt::format("0000:02:0{}.0", index);
      const std::string address = fmt::format("0000:1{}:00.0", index);
      machine.pci.push_back({.address = port, .parent = "switch", .acs_control = 0});
      machine.pci.push_back({.address = address, .role = snapshot::PciRole::gpu, .parent = port});
      machine.nvml.gpus.push_back({.index = index,
                                   .name = "NVIDIA A100 80GB PCIe",
                                   .address = address,
                                   .capability = 80,
                                   .memory_total = 80 * k_gib,
                                   .memory_used = 0,
                                   .throttle_reasons = 0,
                                   .link_width = 16,
                                   .link_width_limit = 16});
    }
    environment.python = {.version = "3.12.3", .platform = "x86_64"};
    environment.torch = {.version = "2.8.0", .cuda = "12.8", .cxx11_abi = true};
    environment.library_count = 1;
    environment.import_failures.emplace();
    environment.binaries = {{.path = "libtorch_cuda.so", .package = "torch", .kernels = {{{{80}}, 1}}}};
    install({.name = "torch", .version = "2.8.0"});
  }

  void install(snapshot::Package package) {
    environment.packages.push_back(std::move(package));
    environment.sort_packages();
  }

  snapshot::Target target() const {
    return snapshot::apply_flags(snapshot::target_of(facts, built_in_catalog()), flags, built_in_catalog())
        .value();
  }

  // `name` is the check's file name.
  report::Report run(const std::string& name) const {
    report::Report report;
    checks::run_check(checks::all_checks().at(name), {facts, target(), built_in_catalog()}, report);
    return report;
  }

  // Such as "warning disk-full, skipped memlock-limit"; empty for a pass.
  std::string outcome(const std::string& name) const {
    const report::Report report = run(name);
    Strings parts;
    for (const report::Finding& finding : report.findings) {
      parts.push_back(fmt::format("{} {}", name_of(finding.severity), finding.id.text()));
    }
    for (const report::Skipped& skipped : report.skipped) {
      parts.push_back("skipped " + skipped.id.text());
    }
    return join(parts, ", ");
  }
};

}  // namespace gpuready
