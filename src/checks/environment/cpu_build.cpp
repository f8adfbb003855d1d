// Whether torch was built with CUDA.
#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "util/message.h"

namespace gpuready::checks {
namespace {

void check_cpu_build(const CheckInput& input, Report& report) {
  const snapshot::Torch& torch = *input.environment().torch;
  if (torch.cuda) {
    return;
  }
  const bool needs_cuda = !input.target.gpus.empty() || (input.target.named && input.target.driver);
  add_package_finding(input, "torch",
                      {cause::torch_cpu_build,
                       needs_cuda ? Severity::error : Severity::note,
                       fmt::format("torch {}", torch.version),
                       torch.hip ? tr("This torch was built for AMD GPUs and cannot use an NVIDIA GPU.")
                                 : tr("This torch was built without CUDA and cannot use a GPU."),
                       {tr("{folder}/version.py has cuda = None", torch.folder)}},
                      report);
}

}  // namespace

Check cpu_build_check() {
  return {.topic = Topic::torch,
          .causes = {cause::torch_cpu_build},
          .needs = {Fact::torch_build},
          .run = check_cpu_build};
}

}  // namespace gpuready::checks
