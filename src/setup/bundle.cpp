#include "setup/bundle.h"

#include <unistd.h>

#include "install/uv_errors.h"
#include "install/uv_program.h"
#include "plan/refusal.h"
#include "system/file_writing.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

constexpr std::string_view k_bundle_plan = "gpuready-plan.json";

// uv writes to its cache even when it only installs from it.
Result<std::string> writable_cache(const std::string& bundle, std::optional<TemporaryFolder>& scratch) {
  const std::string cache = bundle + "/cache";
  if (access(cache.c_str(), W_OK) == 0) {
    return cache;
  }
  print_progress(compose("Copying {}, which is read-only", cache));
  return TemporaryFolder::create().and_then([&](TemporaryFolder folder) -> Result<std::string> {
    const std::string copy = scratch.emplace(std::move(folder)).path() + "/cache";
    for (const Strings& words :
         {Strings{"cp", "-RP", "--preserve=timestamps", cache, copy}, Strings{"chmod", "-R", "u+w", copy}}) {
      if (const auto done = run_command({words}); !done || !done->succeeded()) {
        return fail("cannot copy {}: {}", cache, done ? error_lines(*done).front() : done.error().message);
      }
    }
    return copy;
  });
}

Strings unmet_by_bundle(const SetupInputs& inputs, const SavedPlan& saved) {
  Strings unmet;
  for (const Requirement& asked : inputs.request.requirements) {
    // The download has named the lines of conda that the index does not have.
    if (any(inputs.project.copied.dependencies,
            [&](const Dependency& line) { return line.is_translated && line.name == asked.name; })) {
      continue;
    }
    const auto* package =
        first(saved.plan.packages, [&](const PlannedPackage& known) { return known.name == asked.name; });
    if (!has(saved.requirements, asked.text) &&
        (package == nullptr || !asked.extras.empty() || !asked.accepts(package->version))) {
      unmet.push_back(compose("{} was not asked for when it was made", asked.text));
    }
  }
  return unmet;
}

}  // namespace

Result<void> begin_bundle(const std::string& bundle, const std::string& project_folder, Uv& uv) {
  if (!names_in(bundle).empty() && !exists(bundle + "/cache/CACHEDIR.TAG") &&
      !exists(join_path(bundle, k_bundle_plan))) {
    return fail("--download {}: it holds other files; name a new folder", bundle);
  }
  if (bundle == project_folder) {
    return fail("--download {}: it is the project's folder; name a new one", bundle);
  }
  uv.keep_downloads_in(bundle + "/cache", bundle + "/python");
  return {};
}

Result<void> finish_bundle(const std::string& bundle, const SetupInputs& inputs, const SavedPlan& plan,
                           const Uv& uv) {
  remove_tree(inputs.environment);
  return copy_uv_for(uv.path(), inputs.request.target.platform, bundle + "/uv", inputs.indexes)
      .and_then([&] { return copy_file(inputs.managed.lock_path(), bundle + "/uv.lock"); })
      .and_then([&] { return write_file(join_path(bundle, k_bundle_plan), plan.text()); });
}

Result<SavedPlan> read_bundle_plan(const std::string& bundle) {
  const std::string path = join_path(bundle, k_bundle_plan);
  return read_text(path)
      .and_then([](const std::string& text) { return SavedPlan::parse(text); })
      .map_error([&](const Error& error) {
        return Error{
            compose("--from: {}: {}. `gpuready setup --download` makes such a folder", path, error.message)};
      });
}

Result<std::optional<Resolution>> open_bundle(const std::string& bundle, const SavedPlan& saved,
                                              const SetupInputs& inputs, const Catalog& catalog,
                                              Report& report) {
  const std::optional<std::string>& text = inputs.managed.text;
  if ((text && text != saved.pyproject && text != saved.pyproject_before) ||
      saved.is_separate == inputs.project.is_uv_project) {
    return fail("{} is not the one that {} was made for; download again, or use another --dir",
                inputs.managed.path(), bundle);
  }
  const PlanRequest& request = inputs.request;
  Strings unmet = unmet_by_bundle(inputs, saved);
  auto resolution = saved.restore(inputs, catalog);
  if (!resolution) {
    return fail("--from: {}: {}", join_path(bundle, k_bundle_plan), resolution.error().message);
  }
  Stack& stack = resolution->stack;
  const PlanProblem& problem = *resolution->problem;
  for (const Obstacle obstacle : obstacles_of(stack, problem)) {
    unmet.push_back(
        compose("its torch {} {}", stack.full_version(), describe_obstacle(obstacle, stack, problem)));
  }
  if (request.fixed_python && request.fixed_python->series != stack.python.series) {
    unmet.push_back(
        compose("it is for Python {}, and not {}", stack.python.series, request.fixed_python->series));
  }
  for (const PlannedPackage& package : resolution->plan.packages) {
    const auto built = package.build_environment.find("TORCH_CUDA_ARCH_LIST");
    for (const TargetGpu& gpu :
         built == package.build_environment.end() ? std::vector<TargetGpu>() : request.target.gpus) {
      if (gpu.capability && !any(split(built->second, ';'), [&](std::string_view arch) {
            return catalog.cuda.runs_on(
                {.arch = static_cast<int>(parse_integer(replace_all(arch, ".", "")).value_or(0))},
                *gpu.capability);
          })) {
        unmet.push_back(compose("its {} is built for compute capability {}, which the {} does not run",
                                package.name, built->second, gpu.name));
      }
    }
  }
  if (!unmet.empty()) {
    report.add({"no-solution",
                Severity::error,
                bundle,
                "What was downloaded does not suit this request or this machine.",
                unmet,
                {{"bundle", {}}}});
  }
  if (refuse_packages(problem, report) || !unmet.empty()) {
    return std::nullopt;
  }
  const auto* here = first(request.pythons,
                           [&](const PythonOption& python) { return python.series == stack.python.series; });
  const bool same_path = stack.python.interpreter && exists(*stack.python.interpreter) &&
                         !is_under(*stack.python.interpreter, inputs.environment);
  stack.python = request.fixed_python ? *request.fixed_python
                 : here != nullptr    ? *here
                 : same_path          ? stack.python
                                      : PythonOption{stack.python.series, stack.python.series};
  return std::move(*resolution);
}

Result<Uv> uv_of_bundle(const std::string& bundle, const SavedPlan& saved, const IndexSettings& indexes,
                        const Catalog& catalog, std::optional<TemporaryFolder>& scratch) {
  auto uv =
      require_uv_at(bundle + "/uv").and_then([&] { return Uv::create(bundle + "/uv", indexes, catalog); });
  return uv.and_then([&](const Uv& /*runs*/) { return writable_cache(bundle, scratch); })
      .map([&](const std::string& cache) {
        uv->keep_downloads_in(cache, bundle + "/python");
        uv->go_offline(saved.default_index);
        return std::move(*uv);
      });
}

}  // namespace gpuready
