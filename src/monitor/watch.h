#pragma once

#include <functional>
#include <optional>

#include "monitor/csv_log.h"

namespace gpuready::monitor {

struct WatchOptions {
  double interval = 1;  // seconds
  std::optional<std::int64_t> count;
  std::optional<CsvLog> csv;  // without it, the live view is shown
  std::function<Result<void>(std::string_view)> print;
};

// Prints samples until there have been `count`. SIGINT and SIGTERM end this process with status 0, and a hung
// driver ends it with status 2.
Result<void> watch_gpus(const WatchOptions& options);

}  // namespace gpuready::monitor
