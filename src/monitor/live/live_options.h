#pragma once

#include <csignal>
#include <optional>

#include "util/fields.h"

namespace gpuready::monitor {

GPUREADY_ENUM(OnHang, report, stop)

// Times are in seconds.
struct LiveOptions {
  double hang_after = 45;
  OnHang on_hang = OnHang::report;
  int restarts = 0;
  std::optional<double> warn_before;
  int warn_signal = SIGUSR1;

  bool may_end_processes() const { return on_hang == OnHang::stop || restarts > 0; }
};

}  // namespace gpuready::monitor
