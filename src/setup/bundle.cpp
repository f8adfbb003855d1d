#include "setup/bundle.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "install/uv_errors.h"
#include "install/uv_program.h"
#include "os/file_writing.h"
#include "os/terminal.h"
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
  os::print_to_stderr(tr("Copying {folder}, which is read-only", cache));
  auto folder = TRY(os::TemporaryFolder::create());
  const std::string copy = scratch.emplace(std::move(folder)).path() + "/cache";
  for (const Strings& words :
       {Strings{"cp", "-RP", "--preserve=timestamps", cache, copy}, Strings{"chmod", "-R", "u+w", copy}}) {
    if (const auto done = os::run_command({words}); !done || !done->succeeded()) {
      return fail("cannot copy {folder}: {reason}", cache,
                  done ? install::error_lines(*done).front() : done.error().message);
    }
  }
  return copy;
}

Strings describe_missing_requirements(const SetupInputs& inputs, const SavedPlan& saved) {
  Strings problems;
  for (const formats::Requirement& asked : inputs.request.requirements) {
    // The download left out the conda packages that the index does not have, and said so.
    const bool is_from_conda = any(inputs.project.copied.dependencies, [&](const project::Dependency& line) {
      return line.is_translated && line.name == asked.name;
    });
    const plan::PlannedPackage* package = find_by_name(saved.plan.packages, asked.name);
    if (!is_from_conda && !has(saved.requirements, asked.text) &&
        (package == nullptr || !asked.extras.empty() || !asked.accepts(package->version))) {
      problems.push_back(tr("{requirement} was not asked for when it was made", asked.text));
    }
  }
  return problems;
}

// Why the bundle's torch, Python or compiled extensions do not suit this machine.
Strings describe_unsuitable_parts(const Resolution& resolution) {
  const plan::Stack& stack = resolution.stack;
  const plan::PlanProblem& problem = *resolution.problem;
  Strings problems = mapped(plan::find_incompatibilities(stack, problem), [&](plan::Incompatibility kind) {
    return plan::describe_incompatibility(kind, stack, problem);
  });
  if (const auto& fixed = problem.request.fixed_python; fixed && fixed->series != stack.python.series) {
    problems.push_back(tr("it is for Python {bundled}, and not {asked}", stack.python.series, fixed->series));
  }
  for (const plan::PlannedPackage& package : resolution.plan.packages) {
    const std::string* archs = find_mapped(package.build_environment, "TORCH_CUDA_ARCH_LIST");
    for (const snapshot::TargetGpu& gpu : problem.request.target.gpus) {
      const auto runs_on_gpu = [&](std::string_view arch) {
        const auto number = static_cast<int>(parse_integer(replace_all(arch, ".", "")).value_or(0));
        return problem.catalog.cuda.runs_on({.arch = number}, *gpu.capability);
      };
      if (archs != nullptr && gpu.capability && !any(split(*archs, ';'), runs_on_gpu)) {
        problems.push_back(
            tr("its {package} is built for compute capability {capabilities}, which the {gpu} does not run",
               package.name, *archs, gpu.name));
      }
    }
  }
  return problems;
}

// This machine's Python of the same series as the one that the bundle was made with.
plan::PythonOption matching_python(const plan::PythonOption& bundled, const SetupInputs& inputs) {
  if (inputs.request.fixed_python) {
    return *inputs.request.fixed_python;
  }
  if (const auto* installed =
          first(inputs.request.pythons, [&](const auto& each) { return each.series == bundled.series; })) {
    return *installed;
  }
  const std::optional<std::string>& path = bundled.interpreter;
  const bool is_here = path && os::exists(*path) && !is_under(*path, inputs.environment);
  return is_here ? bundled : plan::PythonOption{bundled.series, bundled.series};
}

}  // namespace

Result<void> begin_bundle(const std::string& bundle, const std::string& project_folder, install::Uv& uv) {
  if (!os::names_in(bundle).empty() && !os::exists(bundle + "/cache/CACHEDIR.TAG") &&
      !os::exists(join_path(bundle, k_bundle_plan))) {
    return fail("--download {folder}: it holds other files; name a new folder", bundle);
  }
  if (bundle == project_folder) {
    return fail("--download {folder}: it is the project's folder; name a new one", bundle);
  }
  uv.keep_downloads_in(bundle + "/cache", bundle + "/python");
  return {};
}

Result<void> finish_bundle(const std::string& bundle, const SetupInputs& inputs, const SavedPlan& plan,
                           const install::Uv& uv) {
  os::remove_tree(inputs.environment);
  TRY(install::copy_uv_for(uv.path(), inputs.request.target.platform, bundle + "/uv", inputs.indexes));
  TRY(os::copy_file(inputs.managed.lock_path(), bundle + "/uv.lock"));
  return os::write_file(join_path(bundle, k_bundle_plan), plan.text());
}

Result<SavedPlan> read_bundle_plan(const std::string& bundle) {
  const std::string path = join_path(bundle, k_bundle_plan);
  return os::read_text(path).and_then(SavedPlan::parse).map_error([&](const Error& error) {
    return Error{
        tr("--from: {path}: {reason}. `gpuready setup --download` makes such a folder", path, error.message)};
  });
}

Result<std::optional<Resolution>> open_bundle(const std::string& bundle, const SavedPlan& saved,
                                              const SetupInputs& inputs, const catalog::Catalog& catalog,
                                              report::Report& report) {
  const std::optional<std::string>& text = inputs.managed.text;
  if ((text && text != saved.pyproject && text != saved.pyproject_before) ||
      saved.is_separate == inputs.project.is_uv_project) {
    return fail("{path} is not the one that {bundle} was made for; download again, or use another --dir",
                inputs.managed.path(), bundle);
  }
  auto resolution = saved.restore(inputs, catalog);
  if (!resolution) {
    return fail("--from: {path}: {reason}", join_path(bundle, k_bundle_plan), resolution.error().message);
  }
  Strings problems = describe_missing_requirements(inputs, saved);
  append(problems, describe_unsuitable_parts(*resolution));
  if (!problems.empty()) {
    report.add({cause::no_solution, report::Severity::error, bundle,
                tr("What was downloaded does not suit this request or this machine."), problems,
                report::FixValues{{fix::bundle, {}}}});
  }
  const plan::Refusal refusal = plan::refuse_packages(*resolution->problem);
  append(report.findings, refusal.findings);
  if (!problems.empty() || !refusal.findings.empty()) {
    return std::nullopt;
  }
  resolution->stack.python = matching_python(resolution->stack.python, inputs);
  return std::move(*resolution);
}

Result<install::Uv> uv_from_bundle(const std::string& bundle, const SavedPlan& saved,
                                   const install::IndexSettings& indexes, const catalog::Catalog& catalog,
                                   std::optional<os::TemporaryFolder>& scratch) {
  TRY(install::require_uv_at(bundle + "/uv"));
  install::Uv uv = TRY(install::Uv::create(bundle + "/uv", indexes, catalog));
  const std::string cache = TRY(writable_cache(bundle, scratch));
  uv.keep_downloads_in(cache, bundle + "/python");
  uv.go_offline(saved.default_index);
  return uv;
}

}  // namespace gpuready::setup
