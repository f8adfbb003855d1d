#include "setup/bundle.h"

#include <unistd.h>

#include "plan/refusal.h"
#include "setup/saved_plan.h"
#include "system/file_writing.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

constexpr std::string_view k_bundle_plan = "gpuready-plan.json";

void use_bundle(Job& job, const std::string& cache) {
  job.indexes.variables["UV_CACHE_DIR"] = cache;
  job.indexes.variables["UV_NO_CACHE"] = std::nullopt;
  job.indexes.variables["UV_PYTHON_INSTALL_DIR"] = *job.bundle + "/python";
  // Links into the bundle would break when it is removed.
  job.indexes.variables["UV_LINK_MODE"] =
      variable("UV_LINK_MODE") == "symlink" ? std::nullopt : variable("UV_LINK_MODE");
}

// uv writes to its cache even when it only installs from it.
Result<std::string> writable_cache(Job& job) {
  const std::string cache = *job.bundle + "/cache";
  if (access(cache.c_str(), W_OK) == 0) {
    return cache;
  }
  print_progress(compose("Copying {}, which is read-only", cache));
  return TemporaryFolder::create().and_then([&](TemporaryFolder folder) -> Result<std::string> {
    job.scratch = std::make_shared<TemporaryFolder>(std::move(folder));
    const std::string copy = job.scratch->path() + "/cache";
    for (const Strings& words :
         {Strings{"cp", "-RP", "--preserve=timestamps", cache, copy}, Strings{"chmod", "-R", "u+w", copy}}) {
      if (const auto done = run_command({words}); !done || !done->succeeded()) {
        return fail("cannot copy {}: {}", cache, done ? last_words(*done).front() : done.error().message);
      }
    }
    return copy;
  });
}

Strings unmet_by_bundle(const Job& job, const SavedPlan& saved) {
  Strings unmet;
  for (const Requirement& asked : job.request.requirements) {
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

std::string bundled_uv(const std::string& bundle) {
  return bundle + "/uv";
}

Result<void> begin_bundle(Job& job) {
  const std::string& bundle = *job.bundle;
  if (!names_in(bundle).empty() && !exists(bundle + "/cache/CACHEDIR.TAG") &&
      !exists(join_path(bundle, k_bundle_plan))) {
    return fail("--download {}: it holds other files; name a new folder", bundle);
  }
  if (bundle == job.folder) {
    return fail("--download {}: it is the project's folder; name a new one", bundle);
  }
  use_bundle(job, bundle + "/cache");
  return {};
}

Result<void> finish_bundle(const Job& job, const Resolution& resolution, const Uv& uv) {
  const std::string& bundle = *job.bundle;
  remove_tree(job.environment());
  return uv.copy_for(job.request.target.platform, bundled_uv(bundle), job.indexes)
      .and_then([&] { return copy_file(job.folder + "/uv.lock", bundle + "/uv.lock"); })
      .and_then([&] {
        return write_file(join_path(bundle, k_bundle_plan), SavedPlan::of(job, resolution).text());
      });
}

Result<std::optional<Resolution>> open_bundle(Job& job, const Catalog& catalog, Report& report) {
  const std::string path = join_path(*job.bundle, k_bundle_plan);
  const auto saved = read_text(path).and_then([](const std::string& text) { return SavedPlan::parse(text); });
  if (!saved) {
    return fail("--from: {}: {}. `gpuready setup --download` makes such a folder", path,
                saved.error().message);
  }
  if (exists(job.folder + "/pyproject.toml") && job.project.text != saved->pyproject &&
      job.project.text != saved->pyproject_before) {
    return fail("{}/pyproject.toml is not the one that {} was made for; download again, or use another --dir",
                job.folder, *job.bundle);
  }
  Strings unmet = unmet_by_bundle(job, *saved);
  auto resolution = saved->restore(job, catalog);
  if (!resolution) {
    return fail("--from: {}: {}", path, resolution.error().message);
  }
  Stack& stack = resolution->stack;
  PlanRequest& request = job.request;
  for (const Obstacle obstacle : obstacles_of(stack, request, catalog)) {
    unmet.push_back(compose("its torch {} {}", stack.full_version(),
                            describe_obstacle(obstacle, stack, request, catalog)));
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
                *job.bundle,
                "What was downloaded does not suit this request or this machine.",
                unmet,
                {{"bundle", {}}}});
  }
  if (refuse_packages(request, catalog, report) || !unmet.empty()) {
    return std::nullopt;
  }
  const auto* here = first(request.pythons,
                           [&](const PythonOption& python) { return python.series == stack.python.series; });
  const bool same_path = stack.python.interpreter && exists(*stack.python.interpreter) &&
                         !is_under(*stack.python.interpreter, job.environment());
  stack.python = request.fixed_python ? *request.fixed_python
                 : here != nullptr    ? *here
                 : same_path          ? stack.python
                                      : PythonOption{stack.python.series, stack.python.series};
  resolution->is_built = true;
  job.indexes.variables["UV_OFFLINE"] = "1";
  job.indexes.variables["UV_DEFAULT_INDEX"] = saved->default_index;
  return writable_cache(job).map([&](const std::string& cache) {
    use_bundle(job, cache);
    return std::optional(std::move(*resolution));
  });
}

}  // namespace gpuready
