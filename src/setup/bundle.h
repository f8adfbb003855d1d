#pragma once

#include "install/uv.h"
#include "setup/saved_plan.h"

// The folder that `setup --download` fills and `setup --offline --from` installs from. It holds uv, uv's
// cache, the plan and the lock, so it gives the same installation as the network would.
namespace gpuready::setup {

// Makes uv download into the bundle.
Result<void> begin_bundle(const std::string& bundle, const std::string& project_folder, install::Uv& uv);
// Adds the plan, the lock and uv itself.
Result<void> finish_bundle(const std::string& bundle, const SetupInputs& inputs, const SavedPlan& plan,
                           const install::Uv& uv);

Result<SavedPlan> read_bundle_plan(const std::string& bundle);
// Nothing when the bundle does not suit the request or the machine; the report then says why.
Result<std::optional<Resolution>> open_bundle(const std::string& bundle, const SavedPlan& saved,
                                              const SetupInputs& inputs, const catalog::Catalog& catalog,
                                              report::Report& report);
// The bundle's own uv, set to use its cache. A read-only cache is copied into `scratch`.
Result<install::Uv> uv_from_bundle(const std::string& bundle, const SavedPlan& saved,
                                   const install::IndexSettings& indexes, const catalog::Catalog& catalog,
                                   std::optional<os::TemporaryFolder>& scratch);

}  // namespace gpuready::setup
