#pragma once

// The result of one step of an installation. The first failure ends the installation, and only the
// installer decides what it means for the report.

#include <variant>

#include "install/uv_errors.h"

namespace gpuready::install {

enum class InstallOutcome {
  installed,
  locked_only,  // the target has another processor
  failed,       // the report has a finding, unless the user interrupted
  // These two add no finding: the caller should make another plan.
  cannot_lock_in_place,  // uv cannot lock the project for all its extras, platforms and Python versions
  build_lacks_import
};

// An Error is gpuready's own, such as a file that it cannot write. A step that has already reported its
// failure gives the outcome.
using StepFailure = std::variant<Error, UvFailure, InstallOutcome>;
using StepResult = tl::expected<void, StepFailure>;

inline StepResult run_uv_step(const os::Command& command) {
  const os::ProcessResult done = TRY(os::run_command(command));
  return done.succeeded() ? StepResult() : tl::unexpected(classify_failure(done));
}

}  // namespace gpuready::install
