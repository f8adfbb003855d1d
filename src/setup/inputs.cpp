// Reads the project and turns it into a request for the planner. It also decides where the plan is saved: in
// the folder's own pyproject.toml if `uv sync` would install that correctly, or else in a separate project
// under .gpuready that holds a copy of the requirements.
#include "setup/inputs.h"

#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "os/files.h"
#include "plan/builds.h"
#include "project/project_folder.h"
#include "setup/pythons.h"
#include "setup/requirement_edits.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::setup {
namespace {

Result<void> check_project_folder(const std::string& typed) {
  const std::string folder = os::absolute_path(typed);
  if (!is_utf8(folder)) {
    return fail(
        "uv cannot work in {folder}, since that name is not UTF-8; rename it, or choose another folder",
        folder);
  }
  TRY(os::require_current_folder(typed));
  if (!os::is_absent(typed)) {
    TRY(os::require_folder(typed));
  }
  if (const auto root = project::workspace_around(folder)) {
    return fail(
        "it is a member of the uv workspace in {folder}, which has one environment for all; use "
        "`gpuready setup --dir {argument}`",
        *root, shell_quote(*root));
  }
  return project::refuse_foreign_workspace(folder);
}

Result<void> refuse_empty_request(const project::Project& project) {
  if (project.unread_file) {
    return fail(
        "{file} computes its dependencies, and --offline runs no code of the project; leave --offline out",
        *project.unread_file);
  }
  if (!project.unused_files.empty()) {
    return fail("name the file to install from, as in `gpuready setup -r {file}`; the folder has {files}",
                shell_quote(project.unused_files.front()), format_list(project.unused_files));
  }
  return fail(
      "name what to install, as in `gpuready setup torch torchvision`; {folder} has no file that lists "
      "dependencies, such as pyproject.toml, setup.py, requirements.txt or environment.yml",
      project.folder);
}

// A wheel's file name also fixes the versions of torch and Python.
void use_torch_file(const std::string& file, plan::PlanRequest& request) {
  request.project_torch = {file, "unknown"};
  const auto wheel = formats::WheelName::parse(file);
  if (!wheel) {
    return;
  }
  request.constraints.push_back({.name = "torch", .specifiers = {{"==", wheel->version}}});
  if (wheel->abi_tag.starts_with("cp3")) {
    request.requires_python.push_back({"==", fmt::format("3.{}.*", wheel->abi_tag.substr(3))});
  }
  const std::string decoded = formats::percent_decoded(file_name(file));
  const std::string_view local_version = split_once(decoded, "+").second;
  request.project_torch->tag = local_version.substr(0, local_version.find_first_of("-."));
}

void find_project_torch(const project::Declarations& declared, plan::PlanRequest& request) {
  std::string file;
  const project::IndexEntry* index = first(declared.indexes, [](const project::IndexEntry& entry) {
    return entry.role != project::IndexEntry::Role::only_named_packages &&
           matches_any({"*pytorch*", "*/whl/*"}, entry.url) && !contains(entry.url, "flashinfer") &&
           !project::torch_index_tag(entry.url).empty();
  });
  if (const auto* sources = find_mapped(declared.sources, "torch")) {
    const project::SourceEntry& source = sources->front();
    index = source.index ? find_by_name(declared.indexes, *source.index) : nullptr;
    file = source.url.value_or(source.path.value_or(source.git.value_or("")));
  }
  const auto has_url = [](const auto& line) { return line.name == "torch" && !line.url.empty(); };
  if (const auto* line = first(request.requirements, has_url)) {
    file = line->url;
  }
  if (!file.empty()) {
    use_torch_file(file, request);
  } else if (index != nullptr) {
    request.project_torch = {index->url, project::torch_index_tag(index->url)};
  }
}

void fill_request(const project::Project& project, plan::PlanRequest& request) {
  const project::Declarations declared = project.all();
  const auto applies = [&](const formats::Requirement& line) {
    return project::may_apply(line.marker, request.target.platform);
  };
  // An override replaces a package's conditions. If none of its overrides applies here, it is removed.
  const std::vector<project::Dependency> overrides = filtered(declared.overrides, applies);
  request.constraints.assign(overrides.begin(), overrides.end());
  for (const project::Dependency& line : filtered(declared.dependencies, applies)) {
    if (!has_name(declared.overrides, line.name)) {
      request.requirements.push_back(line);
    } else if (has_name(overrides, line.name)) {
      request.requirements.push_back({.text = line.name, .name = line.name, .extras = line.extras});
    }
  }
  std::copy_if(declared.constraints.begin(), declared.constraints.end(),
               std::back_inserter(request.constraints), applies);
  request.requires_python = project.requires_python;
  request.preferred_cuda = project.preferred_cuda;
  if (project.is_uv_project) {
    request.optional_requirements = project.optional_requirements;
  }
  for (const auto& [name, sources] : declared.sources) {
    request.own_sources[name] =
        sources.size() == 1 ? sources.front().url.value_or(sources.front().path.value_or("")) : "";
  }
  find_project_torch(declared, request);
  // Hashes identify one build. Without a local version such as +cu128, that is PyPI's.
  request.requires_pypi_torch = any(declared.dependencies, [](const project::Dependency& line) {
    return line.name == "torch" && !line.hashes.empty() && !contains(line.text, "+");
  });
}

// The torch in the project's own lock file, on the first run and whenever that file changes. Otherwise the
// torch that setup chose last, which --upgrade may have moved on.
plan::CurrentTorch find_current_torch(const project::Project& project, plan::ProjectSettings& settings) {
  Strings locked;
  for (const project::LockedPackage& package : project.locked) {
    if (package.name == "torch") {
      add_once(locked, package.version);
    }
  }
  if (!settings.torch || (!project.is_uv_project && !locked.empty() && locked != settings.locked_torch)) {
    settings.locked_torch = locked;
    return {locked, !locked.empty()};
  }
  return {{*settings.torch},
          has(mapped(settings.locked_torch, plan::public_version), plan::public_version(*settings.torch))};
}

class InputReader {
public:
  InputReader(const SetupOptions& options, const catalog::Catalog& catalog, project::ProjectTools& tools)
      : m_options(options),
        m_catalog(catalog),
        m_tools(tools),
        m_folder(os::absolute_path(options.folder())) {}

  Result<SetupInputs> read(const snapshot::Target& target, const catalog::StackKnowledge& stacks) {
    if (const auto usable = check_project_folder(m_options.folder()); !usable) {
      return fail("--dir {folder}: {reason}", m_options.folder(), usable.error().message);
    }
    m_inputs.managed = TRY(install::ManagedProject::open(m_folder));
    auto separate = TRY(install::ManagedProject::open(join_path(m_folder, plan::k_separate_folder)));
    m_inputs.settings = separate.text ? separate.settings : m_inputs.managed.settings;
    m_inputs.settings.env = m_inputs.managed.settings.env;
    for (const auto& [name, modules] : m_options.build_imports) {
      m_inputs.settings.build_imports[name] = modules;
    }
    m_inputs.request.stacks = &stacks;
    m_inputs.request.allows_volunteer_wheels = m_options.allows_volunteer_wheels;
    m_inputs.environment =
        m_options.mode == SetupMode::into_bundle ? m_options.bundle + "/trial" : m_folder + "/.venv";
    TRY(choose_target(target));
    TRY(read_project_files());
    TRY(leave_lines_out(m_options, m_catalog, m_inputs));
    TRY(choose_managed_project(std::move(separate)));
    TRY(complete_request());
    TRY(choose_pythons(m_options.python, m_inputs));
    return std::move(m_inputs);
  }

private:
  const std::string& platform() const { return m_inputs.request.target.platform; }

  Result<void> choose_target(const snapshot::Target& target) {
    std::optional<snapshot::TargetFlags>& saved = m_inputs.settings.target;
    const bool uses_saved = saved && !target.named && target.gpus.empty() && !target.toolkit &&
                            m_options.mode != SetupMode::from_bundle;
    const auto chosen = uses_saved ? snapshot::apply_flags(target, *saved, m_catalog) : target;
    if (!chosen) {
      return fail("{path}: in its saved target, {reason}", m_inputs.managed.path(), chosen.error().message);
    }
    m_inputs.request.target = *chosen;
    if (chosen->named) {
      saved = snapshot::flags_for(*chosen, m_catalog);
    }
    return {};
  }

  Result<void> read_project_files() {
    plan::ProjectSettings& settings = m_inputs.settings;
    const catalog::StackKnowledge& stacks = *m_inputs.request.stacks;
    const auto typed = TRY(save_options(m_options, stacks, settings));
    Strings files = filtered(settings.requirement_files,
                             [&](const std::string& path) { return os::exists(join_path(m_folder, path)); });
    for (const std::string& path : m_options.requirement_files) {
      add_once(files, path == "-" ? "/dev/stdin" : relative_to(os::absolute_path(path), m_folder));
    }
    project::ProjectRequest request{.folder = m_folder,
                                    .pyproject = m_inputs.managed.own,
                                    .typed = typed,
                                    .requirement_files = files,
                                    .extras = settings.extras,
                                    .groups = settings.groups,
                                    .reads_package = !has(settings.without, "."),
                                    .platform = platform(),
                                    .torch_index = m_options.torch_index.value_or(m_catalog.torch.index),
                                    .conda = &stacks.conda};
    install::add_machine_files(request);
    m_inputs.project = TRY(project::read_project(request, m_tools));
    if (m_inputs.managed.forget_unrecorded_copies(m_inputs.project.copied)) {
      request.pyproject = m_inputs.managed.own;
      m_inputs.project = TRY(project::read_project(request, m_tools));
    }
    m_inputs.torch_index = formats::take_login(request.torch_index, m_inputs.project.logins);
    settings.requirement_files = m_inputs.project.requirement_files;
    return {};
  }

  // A separate project holds a copy of all that the folder declares, and the requirements that were typed.
  Result<void> choose_managed_project(install::ManagedProject separate) {
    project::Project& project = m_inputs.project;
    if (separate.text || m_options.needs_separate_project || typed_contradicts_project(project)) {
      project.is_uv_project = false;
    }
    pin_locked_commits(project);
    m_inputs.preferred_versions = project.locked;
    if (project.is_uv_project) {
      return {};
    }
    m_inputs.managed = std::move(separate);
    const project::ProjectRequest request{.folder = m_inputs.managed.folder,
                                          .pyproject = m_inputs.managed.own,
                                          .looks_for_files = false,
                                          .platform = platform()};
    const project::Project own = TRY(project::read_project(request, m_tools));
    project.copied.add(std::exchange(project.native, own.native));
    append(project.local_packages, own.local_packages);
    const auto is_new = [&](const auto& package) { return !has_name(project.locked, package.name); };
    append(m_inputs.preferred_versions, filtered(own.locked, is_new));
    return {};
  }

  Result<void> complete_request() {
    project::Project& project = m_inputs.project;
    install::ManagedProject& managed = m_inputs.managed;
    plan::ProjectSettings& settings = m_inputs.settings;
    managed.ensure_project_table(file_name(m_folder));
    settings.created = managed.settings.created;
    add_typed_requirements(m_inputs);
    if (project.native.dependencies.empty() && project.copied.dependencies.empty() && !settings.torch &&
        m_options.mode != SetupMode::from_bundle) {
      return refuse_empty_request(project);
    }
    const auto is_torch = [&](const project::Dependency& line) {
      return line.name == "torch" && project::may_apply(line.marker, platform());
    };
    if (!any(project.native.dependencies, is_torch) && !any(project.copied.dependencies, is_torch)) {
      project.copied.dependencies.push_back({{.text = "torch", .name = "torch"}, "gpuready"});
    }
    m_inputs.indexes =
        install::complete_indexes(project, managed.stored_indexes(), settings.pip_indexes, m_catalog);
    managed.adopt(install::uv_tables(project.typed, m_folder, managed.folder));
    fill_request(project, m_inputs.request);
    m_inputs.request.current_torch = find_current_torch(project, settings);
    if (m_options.upgrade) {
      m_inputs.request.current_torch = {};
    }
    if (m_options.newest) {
      m_inputs.preferred_versions.clear();
    }
    m_inputs.uses_release_dates = !settings.newest && settings.locked_torch.empty() &&
                                  !project.all().settings.contains("exclude-newer");
    return {};
  }

  const SetupOptions& m_options;
  const catalog::Catalog& m_catalog;
  project::ProjectTools& m_tools;
  std::string m_folder;
  SetupInputs m_inputs;
};

}  // namespace

plan::ShellSettings SetupInputs::shell_for(const plan::Stack& stack, const plan::PlanProblem& problem) const {
  return plan::shell_settings_for(stack, problem, environment).merged(settings.env, project.folder);
}

Result<SetupInputs> read_inputs(const SetupOptions& options, const snapshot::Target& target,
                                const catalog::StackKnowledge& stacks, const catalog::Catalog& catalog,
                                project::ProjectTools& tools) {
  return InputReader(options, catalog, tools).read(target, stacks);
}

std::string SetupInputs::python_pin_for(const plan::Stack& stack) const {
  return project.is_uv_project && !has_users_python_pin ? stack.python.series : "";
}

Result<std::string> SetupInputs::pyproject_for(const plan::Stack& stack, const plan::PlanProblem& problem,
                                               const install::ResolverHints& hints) const {
  const install::StackEntries of_stack = install::stack_entries(
      stack, problem, project, hints, install::Purpose::installing, managed.is_for_target_alone());
  project::Declarations copied = project.copied;
  std::erase_if(copied.dependencies,
                [&](const project::Dependency& line) { return has(of_stack.wanted, line.name); });
  formats::Json entries = install::uv_tables(copied, project.folder, managed.folder);
  if (!project.is_uv_project) {
    formats::merge_values(entries, install::local_package_tables(project));
  }
  formats::merge_values(entries, of_stack.tables);
  plan::ProjectSettings saved = settings;
  saved.schema = plan::k_settings_schema;
  saved.torch = stack.full_version();
  saved.build_imports = hints.build_imports;
  saved.shell = plan::shell_settings_for(stack, problem);
  saved.wanted = filtered(of_stack.wanted,
                          [&](const auto& name) { return !has_name(project.copied.dependencies, name); });
  return managed.text_with(entries, std::move(saved), python_pin_for(stack));
}

}  // namespace gpuready::setup
