// Installs a plan, imports for real, and keeps the result only if it is better. Reading the source cannot
// find every fault, so a plan may fail or uncover another fault. Then the next one is tried.
#pragma once

#include "repair/search.h"
#include "repair/undo_record.h"

namespace gpuready::repair {

// Which packages are really imported.
struct ImportScope {
  bool is_all = false;
  Strings packages;
};

using Examiner = std::function<Result<Diagnosis>(const ImportScope&)>;

// A state of the environment that the undo record can go back to.
struct Checkpoint {
  Diagnosis diagnosis;  // with all real imports
  Changes changes;      // since the start
  std::size_t steps = 0;
};

struct AttemptOutcome {
  Checkpoint kept;
  // Why errors are left.
  std::vector<report::Finding> findings;
  int attempts = 0;
};

// `agrees` is asked before each plan but the first. The environment is left in the state `kept`.
Result<AttemptOutcome> attempt_repairs(PackagePlan plan, Checkpoint start, SearchTools& tools,
                                       const UndoRecord& record, const Examiner& examine,
                                       const std::function<bool(const PackagePlan&)>& agrees);

// Whether an import that worked before fails now, or another one hangs.
bool has_regressed(const Diagnosis& now, const Diagnosis& before);

}  // namespace gpuready::repair
