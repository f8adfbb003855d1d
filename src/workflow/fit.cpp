#include "fit/fit.h"

#include "os/variables.h"
#include "probe/machine/nvml_probe.h"
#include "util/ranges.h"
#include "workflow/commands.h"
#include "workflow/model_config.h"
#include "workflow/user_data.h"

namespace gpuready::workflow {
namespace {

// Replaces the options' names and files by keys of `sites`, and adds the files' sites to it.
Result<void> resolve_sites(fit::FitOptions& options, catalog::Sites& sites) {
  for (const std::string& given : std::exchange(options.sites, {})) {
    const Strings names = TRY(find_sites(given, sites));
    for (const std::string& name : names) {
      add_once(options.sites, name);
    }
  }
  if (options.sites.empty()) {
    options.sites = mapped(sites.site, [](const auto& entry) { return entry.first; });
  }
  return {};
}

// A full snapshot would be slow. `fit` needs only NVML's facts, and the variables that hide GPUs.
Result<snapshot::Snapshot> read_gpu_facts(const fit::FitOptions& options) {
  if (options.names_gpu()) {
    return {};
  }
  if (options.target_snapshot) {
    return load_snapshot(*options.target_snapshot);
  }
  snapshot::Snapshot snapshot{.machine = {.nvml = probe::NvmlProbe(os::Seconds(30)).finish()}};
  for (const auto& [name, value] : os::all_variables()) {
    if (name.starts_with("CUDA_")) {
      snapshot.variables[name] = value;
    }
  }
  return snapshot;
}

}  // namespace

Result<report::Report> run_fit(fit::FitOptions options, const catalog::Catalog& catalog) {
  const auto knowledge = TRY(fit::FitKnowledge::load(catalog));
  catalog::Sites sites = TRY(catalog::Sites::load(catalog));
  TRY(resolve_sites(options, sites));
  const snapshot::Snapshot machine = TRY(read_gpu_facts(options));
  const fit::FitRequest request = TRY(fit::make_request(options, machine, catalog, knowledge));
  // The model comes last, because it may need a download.
  const ModelConfig config = TRY(find_model_config(options.model, options.revision));
  const auto model = fit::read_architecture(config.text, catalog);
  if (!model) {
    return fail("{path}: {reason}", config.origin, model.error().message);
  }
  fit::Estimator estimator(*model, knowledge);
  return fit::report_fit(fit::with_model_defaults(request, *model), estimator, sites, catalog);
}

}  // namespace gpuready::workflow
