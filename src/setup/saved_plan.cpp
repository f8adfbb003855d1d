#include "setup/saved_plan.h"

#include "formats/json_codec.h"
#include "install/uv_tables.h"
#include "system/file_writing.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

Strings requirement_texts(const std::vector<Requirement>& requirements) {
  Strings texts = mapped(requirements, [](const Requirement& requirement) { return requirement.text; });
  std::sort(texts.begin(), texts.end());
  return texts;
}

std::string plan_cache_path(const SetupInputs& inputs) {
  return compose("{}/plans/{:016x}.json", cache_folder(), std::hash<std::string>()(inputs.project.folder));
}

std::string plan_inputs(const SetupInputs& inputs, const Catalog& catalog) {
  const PlanRequest& request = inputs.request;
  const Project& project = inputs.project;
  const Declarations declared = project.all();
  const auto hashes_of = [](const Dependency& line) { return line.hashes; };
  const Json parts = {
      inputs.managed.text.value_or(""),
      inputs.managed.own,
      read_bytes(inputs.managed.lock_path()).value_or(""),
      mapped(project.locked,
             [](const LockedPackage& locked) { return locked.name + locked.version + locked.git; }),
      uv_tables(declared, project.folder, ""),
      local_package_tables(project),
      mapped(declared.dependencies, hashes_of),
      mapped(declared.constraints, hashes_of),
      project.requires_hashes,
      project.left_out,
      mapped(request.requires_python, [](const Specifier& s) { return s.comparison + s.version; }),
      encode(request.preferred_cuda),
      encode(inputs.settings),
      encode(flags_for(request.target, catalog)),
      request.target.glibc,
      encode(request.fixed_python),
      encode(request.host.toolkits),
      mapped(request.host.compilers, [](const HostCompiler& compiler) { return compiler.cxx; }),
      request.host.modules,
      request.host.nccl_settings,
      request.takes_volunteers,
      inputs.torch_index,
      inputs.indexes.default_url,
      catalog.fingerprint};
  return compose("{:016x}", std::hash<std::string>()(json_text(parts)));
}

}  // namespace

SavedPlan SavedPlan::of(const SetupInputs& inputs, const Resolution& resolution,
                        const std::string& pyproject) {
  const Stack& stack = resolution.stack;
  const IndexFacts& facts = resolution.problem->facts;
  return {.requirements = requirement_texts(resolution.problem->request.requirements),
          .found = facts.versions,
          .built_with_torch = facts.built_with_torch,
          .cutoff_day = facts.cutoff_day,
          .python = stack.python,
          .torch = stack.full_version(),
          .platform = stack.build->platform,
          .source = stack.source,
          .supplies = stack.supplies,
          .toolkit = stack.toolkit,
          .plan = resolution.plan,
          .held_back = resolution.held_back,
          .default_index = without_credentials(inputs.indexes.default_url),
          .is_separate = !inputs.project.is_uv_project,
          .pyproject_before = inputs.managed.text.value_or(""),
          .pyproject = pyproject};
}

Result<SavedPlan> SavedPlan::parse(std::string_view text) {
  return parse_json(text).and_then(decode<SavedPlan>).and_then([](SavedPlan saved) -> Result<SavedPlan> {
    if (saved.schema > SavedPlan().schema) {
      return fail("its schema is {}, and this gpuready reads up to {}; use a newer gpuready", saved.schema,
                  SavedPlan().schema);
    }
    return saved;
  });
}

std::string SavedPlan::text() const {
  return json_text(encode(*this));
}

Result<Resolution> SavedPlan::restore(const SetupInputs& inputs, const Catalog& catalog) const {
  PlanRequest request = inputs.request;
  request.requirements.clear();
  for (const std::string& line : requirements) {
    const auto requirement = Requirement::parse(line);
    if (!requirement) {
      return fail(requirement.error());
    }
    request.requirements.push_back(*requirement);
  }
  const auto problem = std::make_shared<const PlanProblem>(
      request, IndexFacts{.versions = found, .built_with_torch = built_with_torch, .cutoff_day = cutoff_day},
      catalog);
  const auto release = catalog.torch.release.find(std::string(cut(torch, "+").first));
  const TorchBuild* build =
      release == catalog.torch.release.end()
          ? nullptr
          : first(release->second.builds, [&](const TorchBuild& known) {
              return known.platform == platform && known.tag() == cut(torch, "+").second;
            });
  const auto is_known = [&](const Supply& supply) {
    return any(problem->needs.extensions, [&](const NeededExtension& needed) {
      return needed.name == supply.name &&
             (supply.kind == SupplyKind::wheel   ? request.stacks->wheel_source.contains(supply.source)
              : supply.kind == SupplyKind::build ? needed.known->build.has_value()
                                                 : needed.known->checkout.has_value());
    });
  };
  if (build == nullptr || !all(supplies, is_known)) {
    return fail(
        "this gpuready's data does not know torch {} or one of its extensions; use the gpuready that made it",
        torch);
  }
  const bool has_tag =
      source == TorchSource::torch_index || (request.own_torch && !request.own_torch->tag.empty());
  return Resolution{problem,
                    {python, release->first, &release->second, build, source,
                     has_tag ? "+" + build->tag() : "", supplies, toolkit},
                    plan,
                    held_back};
}

std::optional<SavedPlan> recall_plan(const SetupInputs& inputs, const Catalog& catalog) {
  const std::string stored = read_bytes(plan_cache_path(inputs)).value_or("");
  const auto [key, text] = cut(stored, "\n");
  if (key != plan_inputs(inputs, catalog)) {
    return std::nullopt;
  }
  auto saved = SavedPlan::parse(text);
  if (!saved || (saved->python.interpreter && !exists(*saved->python.interpreter))) {
    return std::nullopt;
  }
  saved->pyproject = inputs.managed.text.value_or("");
  return *saved;
}

void remember_plan(SavedPlan plan, const SetupInputs& inputs, const Catalog& catalog) {
  // The user may have edited the file while this run installed.
  if (plan.pyproject != inputs.managed.text) {
    return;
  }
  // The key stands for the file, whose text stays out of the cache.
  plan.pyproject = plan.pyproject_before = "";
  const std::string path = plan_cache_path(inputs);
  std::ignore = make_folders(parent_of(path)).and_then([&] {
    return write_file(path, plan_inputs(inputs, catalog) + "\n" + plan.text(), FileMode::private_cache);
  });
}

}  // namespace gpuready
