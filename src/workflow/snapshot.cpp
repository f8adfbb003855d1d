#include "catalog/redactor.h"
#include "workflow/commands.h"

namespace gpuready::workflow {

Result<std::string> run_snapshot(const SnapshotOptions& options, const catalog::Catalog& catalog) {
  const snapshot::Snapshot facts = TRY(take_project_snapshot(options.machine, catalog));
  const snapshot::Snapshot shared = snapshot::without_secrets(facts, catalog::Redactor(catalog, {}));
  return snapshot::write_snapshot(options.redact ? snapshot::redacted(shared) : shared);
}

}  // namespace gpuready::workflow
