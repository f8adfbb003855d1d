// Whether the PCIe links between each GPU and the CPU use all their lanes.
#include "checks/folding.h"
#include "checks/registry.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/message.h"

namespace gpuready::checks {
namespace {

void check_pcie_width(const CheckInput& input, Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  GpuFindings findings;
  const auto add_fault = [&](const snapshot::Gpu& gpu, const std::string& state, const std::string& summary,
                             const std::string& evidence) {
    findings.add(gpu, state,
                 {cause::pcie_link_narrow, Severity::warning, "", summary, {evidence}, {{fix::faulty, {}}}});
  };
  for (const snapshot::Gpu& gpu : snapshot::visible_gpus(input.snapshot, input.catalog).gpus) {
    if (snapshot::is_coupled(gpu, input.catalog)) {
      continue;
    }
    if (const auto [width, limit] = snapshot::link_width_of(machine, gpu); width && width < limit) {
      const std::string evidence = tr("x{lanes} of x{limit}", *width, *limit);
      if (snapshot::is_narrow_by_design(machine, gpu.address, *width)) {
        findings.add(gpu, "by_design",
                     {cause::pcie_link_narrow,
                      Severity::note,
                      "",
                      tr("It has fewer PCIe lanes than it could use, as the machine was built."),
                      {evidence}});
      } else {
        add_fault(gpu, "own_link", tr("Its PCIe link runs on fewer lanes than it should."), evidence);
      }
    }
    for (const snapshot::Uplink& link : snapshot::uplinks_above(machine, gpu.address)) {
      if (link.width && link.width < link.due_width) {
        add_fault(gpu, "uplink", tr("A PCIe link between it and the CPU runs on fewer lanes than it should."),
                  tr("x{lanes} of x{limit} above the switch {address}", *link.width, *link.due_width,
                     link.address));
      }
    }
  }
  findings.move_to(report);
}

}  // namespace

Check pcie_width_check() {
  return {.topic = Topic::gpus,
          .causes = {cause::pcie_link_narrow},
          .needs = {Fact::visible_gpu},
          .run = check_pcie_width};
}

}  // namespace gpuready::checks
