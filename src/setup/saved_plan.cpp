#include "setup/saved_plan.h"

#include "formats/json.h"
#include "install/uv_tables.h"
#include "os/file_writing.h"
#include "os/user.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

Strings requirement_texts(const std::vector<formats::Requirement>& requirements) {
  Strings texts =
      mapped(requirements, [](const formats::Requirement& requirement) { return requirement.text; });
  std::sort(texts.begin(), texts.end());
  return texts;
}

std::string plan_cache_path(const SetupInputs& inputs) {
  return fmt::format("{}/plans/{:016x}.json", os::cache_folder(),
                     std::hash<std::string>()(inputs.project.folder));
}

// A hash of everything that the plan depends on, except for the contents of the indexes.
std::string plan_cache_key(const SetupInputs& inputs, const catalog::Catalog& catalog) {
  const plan::PlanRequest& request = inputs.request;
  const project::Project& project = inputs.project;
  const project::Declarations declared = project.all();
  const auto hashes_of = [](const project::Dependency& line) { return line.hashes; };
  const formats::Json parts = {
      inputs.managed.text.value_or(""),
      inputs.managed.own,
      os::read_bytes(inputs.managed.lock_path()).value_or(""),
      mapped(project.locked,
             [](const project::LockedPackage& locked) { return locked.name + locked.version + locked.git; }),
      install::uv_tables(declared, project.folder, ""),
      install::local_package_tables(project),
      mapped(declared.dependencies, hashes_of),
      mapped(declared.constraints, hashes_of),
      project.requires_hashes,
      project.left_out,
      mapped(request.requires_python, [](const formats::Specifier& s) { return s.comparison + s.version; }),
      formats::encode(request.preferred_cuda),
      formats::encode(inputs.settings),
      formats::encode(snapshot::flags_for(request.target, catalog)),
      request.target.glibc,
      formats::encode(request.fixed_python),
      formats::encode(request.host.toolkits),
      mapped(request.host.compilers, [](const plan::HostCompiler& compiler) { return compiler.cxx; }),
      request.host.modules,
      request.host.nccl_settings,
      request.allows_volunteer_wheels,
      inputs.torch_index,
      inputs.indexes.default_url,
      catalog.fingerprint};
  return fmt::format("{:016x}", std::hash<std::string>()(formats::json_text(parts)));
}

// A plan that another version of gpuready saved may name a source that this version's data lacks.
bool is_known_source(const plan::ExtensionSource& extension, const plan::PlanProblem& problem) {
  const plan::NeededExtension* needed = find_by_name(problem.needs.extensions, extension.name);
  if (needed == nullptr) {
    return false;
  }
  if (extension.kind == plan::SourceKind::wheel) {
    return problem.stacks.wheel_source.contains(extension.source);
  }
  return extension.kind == plan::SourceKind::build ? needed->data->build.has_value()
                                                   : needed->data->checkout.has_value();
}

}  // namespace

SavedPlan SavedPlan::from(const SetupInputs& inputs, const Resolution& resolution,
                          const std::string& pyproject) {
  const plan::Stack& stack = resolution.stack;
  const plan::IndexFacts& facts = resolution.problem->facts;
  return {.requirements = requirement_texts(resolution.problem->request.requirements),
          .found = facts.versions,
          .built_with_torch = facts.built_with_torch,
          .cutoff_day = facts.cutoff_day,
          .python = stack.python,
          .torch = stack.full_version(),
          .platform = stack.build->platform,
          .source = stack.source,
          .supplies = stack.extensions,
          .toolkit = stack.toolkit,
          .plan = resolution.plan,
          .held_back = resolution.why_not_newer,
          .default_index = without_credentials(inputs.indexes.default_url),
          .is_separate = !inputs.project.is_uv_project,
          .pyproject_before = inputs.managed.text.value_or(""),
          .pyproject = pyproject};
}

Result<SavedPlan> SavedPlan::parse(std::string_view text) {
  SavedPlan saved = TRY(formats::parse_json(text).and_then(formats::decode<SavedPlan>));
  if (saved.schema > SavedPlan().schema) {
    return fail("its schema is {schema}, and this gpuready reads up to {newest}; use a newer gpuready",
                saved.schema, SavedPlan().schema);
  }
  return saved;
}

std::string SavedPlan::text() const {
  return formats::json_text(formats::encode(*this));
}

Result<Resolution> SavedPlan::restore(const SetupInputs& inputs, const catalog::Catalog& catalog) const {
  plan::PlanRequest request = inputs.request;
  request.requirements.clear();
  for (const std::string& line : requirements) {
    const auto requirement = TRY(formats::Requirement::parse(line));
    request.requirements.push_back(requirement);
  }
  const auto problem = std::make_shared<const plan::PlanProblem>(
      request,
      plan::IndexFacts{.versions = found, .built_with_torch = built_with_torch, .cutoff_day = cutoff_day},
      catalog);
  plan::Stack stack{
      .python = python, .version = plan::public_version(torch), .source = source, .toolkit = toolkit};
  stack.extensions = supplies;
  stack.release = find_mapped(catalog.torch.release, stack.version);
  if (stack.release != nullptr) {
    stack.build = plan::find_build(*stack.release, platform, split_once(torch, "+").second);
  }
  if (stack.build == nullptr ||
      !all(supplies, [&](const auto& each) { return is_known_source(each, *problem); })) {
    return fail(
        "this gpuready's data does not know torch {version} or one of its extensions; use the gpuready that "
        "made it",
        torch);
  }
  if (source == plan::TorchSource::torch_index ||
      (request.project_torch && !request.project_torch->tag.empty())) {
    stack.local_version = "+" + stack.build->tag();
  }
  return Resolution{problem, stack, plan, held_back};
}

std::optional<SavedPlan> load_cached_plan(const SetupInputs& inputs, const catalog::Catalog& catalog) {
  const std::string stored = os::read_bytes(plan_cache_path(inputs)).value_or("");
  const auto [key, text] = split_once(stored, "\n");
  if (key != plan_cache_key(inputs, catalog)) {
    return std::nullopt;
  }
  auto saved = SavedPlan::parse(text);
  if (!saved || (saved->python.interpreter && !os::exists(*saved->python.interpreter))) {
    return std::nullopt;
  }
  saved->pyproject = inputs.managed.text.value_or("");
  return *saved;
}

void cache_plan(SavedPlan plan, const SetupInputs& inputs, const catalog::Catalog& catalog) {
  // The user may have edited the file while this run installed.
  if (plan.pyproject != inputs.managed.text) {
    return;
  }
  // The key covers the file's text, so the cache needs no copy of it.
  plan.pyproject = plan.pyproject_before = "";
  const std::string path = plan_cache_path(inputs);
  std::ignore = os::make_folders(parent_of(path)).and_then([&] {
    return os::write_file(path, plan_cache_key(inputs, catalog) + "\n" + plan.text(),
                          os::FileMode::private_cache);
  });
}

}  // namespace gpuready::setup
