#include "setup/bundle.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "install/uv_errors.h"
#include "install/uv_program.h"
#include "os/file_writing.h"
#include "os/host.h"
#include "plan/refusal.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr std::string_view k_bundle_plan = "gpuready-plan.json";

// uv writes to its cache even when it only installs from it.
Result<std::string> writable_cache(const std::string& bundle, std::optional<os::TemporaryFolder>& scratch) {
  const std::string cache = bundle + "/cache";
  if (access(cache.c_str(), W_OK) == 0) {
    return cache;
  }
  os::print_progress(fmt::format("Copying {}, which is read-only", cache));
  return os::TemporaryFolder::create().and_then([&](os::TemporaryFolder folder) -> Result<std::string> {
    const std::string copy = scratch.emplace(std::move(folder)).path() + "/cache";
    for (const Strings& words :
         {Strings{"cp", "-RP", "--preserve=timestamps", cache, copy}, Strings{"chmod", "-R", "u+w", copy}}) {
      if (const auto done = os::run_command({words}); !done || !done->succeeded()) {
        return fail("cannot copy {}: {}", cache,
                    done ? install::error_lines(*done).front() : done.error().message);
      }
    }
    return copy;
  });
}

Strings unmet_by_bundle(const SetupInputs& inputs, const SavedPlan& saved) {
  Strings unmet;
  for (const formats::Requirement& asked : inputs.request.requirements) {
    // The download has named the lines of conda that the index does not have.
    if (any(inputs.project.copied.dependencies,
            [&](const project::Dependency& line) { return line.is_translated && line.name == asked.name; })) {
      continue;
    }
    const auto* package = first(saved.plan.packages,
                                [&](const plan::PlannedPackage& known) { return known.name == asked.name; });
    if (!has(saved.requirements, asked.text) &&
        (package == nullptr || !asked.extras.empty() || !asked.accepts(package->version))) {
      unmet.push_back(fmt::format("{} was not asked for when it was made", asked.text));
    }
  }
  return unmet;
}

}  // namespace

Result<void> begin_bundle(const std::string& bundle, const std::string& project_folder, install::Uv& uv) {
  if (!os::names_in(bundle).empty() && !os::exists(bundle + "/cache/CACHEDIR.TAG") &&
      !os::exists(join_path(bundle, k_bundle_plan))) {
    return fail("--download {}: it holds other files; name a new folder", bundle);
  }
  if (bundle == project_folder) {
    return fail("--download {}: it is the project's folder; name a new one", bundle);
  }
  uv.keep_downloads_in(bundle + "/cache", bundle + "/python");
  return {};
}

Result<void> finish_bundle(const std::string& bundle, const SetupInputs& inputs, const SavedPlan& plan,
                           const install::Uv& uv) {
  os::remove_tree(inputs.environment);
  return install::copy_uv_for(uv.path(), inputs.request.target.platform, bundle + "/uv", inputs.indexes)
      .and_then([&] { return os::copy_file(inputs.managed.lock_path(), bundle + "/uv.lock"); })
      .and_then([&] { return os::write_file(join_path(bundle, k_bundle_plan), plan.text()); });
}

Result<SavedPlan> read_bundle_plan(const std::string& bundle) {
  const std::string path = join_path(bundle, k_bundle_plan);
  return os::read_text(path)
      .and_then([](const std::string& text) { return SavedPlan::parse(text); })
      .map_error([&](const Error& error) {
        return Error{fmt::format("--from: {}: {}. `gpuready setup --download` makes such a folder", path,
                                 error.message)};
      });
}

Result<std::optional<Resolution>> open_bundle(const std::string& bundle, const SavedPlan& saved,
                                              const SetupInputs& inputs, const catalog::Catalog& catalog,
                                              report::Report& report) {
  const std::optional<std::string>& text = inputs.managed.text;
  if ((text && text != saved.pyproject && text != saved.pyproject_before) ||
      saved.is_separate == inputs.project.is_uv_project) {
    return fail("{} is not the one that {} was made for; download again, or use another --dir",
                inputs.managed.path(), bundle);
  }
  const plan::PlanRequest& request = inputs.request;
  Strings unmet = unmet_by_bundle(inputs, saved);
  auto resolution = saved.restore(inputs, catalog);
  if (!resolution) {
    return fail("--from: {}: {}", join_path(bundle, k_bundle_plan), resolution.error().message);
  }
  plan::Stack& stack = resolution->stack;
  const plan::PlanProblem& problem = *resolution->problem;
  for (const plan::Obstacle obstacle : plan::obstacles_of(stack, problem)) {
    unmet.push_back(fmt::format("its torch {} {}", stack.full_version(),
                                plan::describe_obstacle(obstacle, stack, problem)));
  }
  if (request.fixed_python && request.fixed_python->series != stack.python.series) {
    unmet.push_back(
        fmt::format("it is for Python {}, and not {}", stack.python.series, request.fixed_python->series));
  }
  for (const plan::PlannedPackage& package : resolution->plan.packages) {
    const auto built = package.build_environment.find("TORCH_CUDA_ARCH_LIST");
    for (const snapshot::TargetGpu& gpu : built == package.build_environment.end()
                                              ? std::vector<snapshot::TargetGpu>()
                                              : request.target.gpus) {
      if (gpu.capability && !any(split(built->second, ';'), [&](std::string_view arch) {
            return catalog.cuda.runs_on(
                {.arch = static_cast<int>(parse_integer(replace_all(arch, ".", "")).value_or(0))},
                *gpu.capability);
          })) {
        unmet.push_back(fmt::format("its {} is built for compute capability {}, which the {} does not run",
                                    package.name, built->second, gpu.name));
      }
    }
  }
  if (!unmet.empty()) {
    report.add({cause::no_solution,
                report::Severity::error,
                bundle,
                "What was downloaded does not suit this request or this machine.",
                unmet,
                {{fix::bundle, {}}}});
  }
  if (plan::refuse_packages(problem, report) || !unmet.empty()) {
    return std::nullopt;
  }
  const auto* here = first(request.pythons, [&](const plan::PythonOption& python) {
    return python.series == stack.python.series;
  });
  const bool same_path = stack.python.interpreter && os::exists(*stack.python.interpreter) &&
                         !is_under(*stack.python.interpreter, inputs.environment);
  stack.python = request.fixed_python ? *request.fixed_python
                 : here != nullptr    ? *here
                 : same_path          ? stack.python
                                      : plan::PythonOption{stack.python.series, stack.python.series};
  return std::move(*resolution);
}

Result<install::Uv> uv_of_bundle(const std::string& bundle, const SavedPlan& saved,
                                 const install::IndexSettings& indexes, const catalog::Catalog& catalog,
                                 std::optional<os::TemporaryFolder>& scratch) {
  auto uv = install::require_uv_at(bundle + "/uv").and_then([&] {
    return install::Uv::create(bundle + "/uv", indexes, catalog);
  });
  return uv.and_then([&](const install::Uv& /*runs*/) { return writable_cache(bundle, scratch); })
      .map([&](const std::string& cache) {
        uv->keep_downloads_in(cache, bundle + "/python");
        uv->go_offline(saved.default_index);
        return std::move(*uv);
      });
}

}  // namespace gpuready::setup
