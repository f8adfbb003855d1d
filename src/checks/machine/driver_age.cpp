// Whether a driver that was named as the target is new enough for the named GPU.
#include "checks/registry.h"

namespace gpuready::checks {

Check driver_age_check() {
  return {.topic = Topic::driver,
          .causes = {cause::driver_too_old},
          .run = [](const CheckInput& input, Report& report) {
            snapshot::judge_driver_age(input.target, input.catalog, report);
          }};
}

}  // namespace gpuready::checks
