#include "repair/conda_changes.h"

#include "plan/problem.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// The channel may lack that very release, so the nearest one in the same direction will do.
std::string conda_range(const std::string& conda_name, const Change& change) {
  if (!change.from || change.is_reinstall()) {
    return conda_name + (change.range.empty() ? "==" + *change.to : change.range);
  }
  return formats::is_older(*change.from, *change.to)
             ? fmt::format("{}>{},<={}", conda_name, *change.from, *change.to)
             : fmt::format("{}<={}", conda_name, *change.to);
}

// Several Python packages may come in one of conda's.
Strings python_names(const std::string& conda_name, const install::CondaEnvironment& conda) {
  Strings names;
  for (const auto& [name, of_conda] : conda.names()) {
    if (of_conda == conda_name) {
      names.push_back(name);
    }
  }
  return names.empty() ? Strings{formats::normalize_name(conda_name)} : names;
}

Result<void> require_allowed(const Change& change, const Changes& proposed,
                             const snapshot::Environment& environment, SearchTools& tools) {
  const bool is_python_package = environment.package(change.name) != nullptr;
  const bool changes_python =
      change.name == "python" && change.to &&
      formats::major_minor(*change.to) != formats::major_minor(environment.python.version);
  const bool must_stay =
      (plan::is_torch_or_companion(change.name, tools.catalog) && !proposed.contains("torch")) ||
      !change.to || !tools.conda.names().contains(change.name);
  const bool breaks_pin =
      change.to && !change.is_reinstall() && tools.inputs.pin_against(change.name, *change.to) != nullptr;
  if (changes_python || breaks_pin || (is_python_package && must_stay && !proposed.contains(change.name))) {
    return fail("conda would also change {package}, which must stay", change.name);
  }
  return {};
}

}  // namespace

Proposal conda_cuda_build(const snapshot::Environment& environment, SearchTools& tools) {
  Change change = tools.change_to(environment, "torch", environment.package("torch")->version);
  change.range = fmt::format("={}=*cuda*", plan::public_version(*change.to));
  return {{{"torch", change}}};
}

bool needs_conda_preview(const Changes& changes) {
  return any(changes, [](const auto& entry) {
    return entry.second.source == ChangeSource::conda && entry.second.to && entry.second.conda_spec.empty();
  });
}

Result<Changes> preview_with_conda(const Changes& changes, const snapshot::Environment& environment,
                                   SearchTools& tools) {
  Strings specs;
  Changes result;
  for (const auto& [name, change] : changes) {
    if (const std::string* conda_name = find_mapped(tools.conda.names(), name);
        conda_name != nullptr && change.to) {
      add_once(specs, conda_range(*conda_name, change));
      if (change.avoids_cache) {
        add_once(specs, "--force-reinstall");
      }
    } else if (change.source != ChangeSource::conda) {
      result.emplace(name, change);
    }
  }
  const install::CondaTransaction transaction = TRY(tools.conda.preview(specs));
  std::vector<install::CondaPackage> touched = transaction.added;
  append(touched, filtered(transaction.removed,
                           [&](const auto& old) { return !has_name(transaction.added, old.name); }));
  for (const install::CondaPackage& package : touched) {
    const install::CondaPackage* old = find_by_name(transaction.removed, package.name);
    for (const std::string& name : python_names(package.name, tools.conda)) {
      const Change* proposed = find_mapped(changes, name);
      Change change{.name = name,
                    .source = ChangeSource::conda,
                    .reason = proposed != nullptr ? proposed->reason
                                                  : tr("conda changes it together with the others.")};
      if (const snapshot::Package* installed = environment.package(name);
          installed != nullptr || old != nullptr) {
        change.from = installed != nullptr ? installed->version : old->version;
      }
      if (has_name(transaction.added, package.name)) {
        change.to = package.version;
        change.download_bytes = package.size;
        change.conda_spec = fmt::format("{}={}={}", package.name, package.version, package.build);
        change.is_conda_request = proposed != nullptr;
        change.avoids_cache = proposed != nullptr && proposed->avoids_cache;
      }
      TRY(require_allowed(change, changes, environment, tools));
      // Its wheel stands in for it when it is judged.
      if (proposed != nullptr || change.to != change.from) {
        tools.fill_size(change);
      }
      result.insert_or_assign(name, std::move(change));
    }
  }
  return result;
}

Strings conda_arguments(const Changes& changes) {
  Strings arguments;
  for (const auto& [name, change] : changes) {
    if (change.is_conda_request) {
      add_once(arguments, change.conda_spec);
      if (change.avoids_cache) {
        add_once(arguments, "--force-reinstall");
      }
    }
  }
  return arguments;
}

}  // namespace gpuready::repair
