#pragma once

#include "setup/saved_plan.h"

// The folder that `setup --download` fills and `setup --offline --from` installs from. It holds uv, uv's
// cache, the plan and the lock, so that the installation is the very one that a network would have given.
namespace gpuready::setup {

// Points uv at the bundle, for filling it.
Result<void> begin_bundle(const std::string& bundle, const std::string& project_folder, install::Uv& uv);
// Adds the plan, the lock and uv, which make it usable.
Result<void> finish_bundle(const std::string& bundle, const SetupInputs& inputs, const SavedPlan& plan,
                           const install::Uv& uv);

Result<SavedPlan> read_bundle_plan(const std::string& bundle);
// Nothing when the bundle does not suit the request or the machine; the report then says why.
Result<std::optional<Resolution>> open_bundle(const std::string& bundle, const SavedPlan& saved,
                                              const SetupInputs& inputs, const catalog::Catalog& catalog,
                                              report::Report& report);
// The bundle's own uv, pointed at it. A bundle that is read-only is copied into `scratch`.
Result<install::Uv> uv_of_bundle(const std::string& bundle, const SavedPlan& saved,
                                 const install::IndexSettings& indexes, const catalog::Catalog& catalog,
                                 std::optional<os::TemporaryFolder>& scratch);

}  // namespace gpuready::setup
