#include "setup/inputs.h"

#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "os/files.h"
#include "plan/builds.h"
#include "project/project_folder.h"
#include "setup/adjustments.h"
#include "setup/pythons.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::setup {
namespace {

Result<void> check_project_folder(const std::string& typed) {
  const std::string folder = os::absolute_path(typed);
  if (!is_utf8(folder)) {
    return fail("uv cannot work in {}, since that name is not UTF-8; rename it, or choose another folder",
                folder);
  }
  auto usable = os::require_current_folder(typed).and_then(
      [&] { return os::is_absent(typed) ? Result<void>() : os::require_folder(typed); });
  if (const auto root = usable ? project::workspace_around(folder) : std::nullopt) {
    return fail(
        "it is a member of the uv workspace in {0}, which has one environment for all; use `gpuready setup "
        "--dir {1}`",
        *root, shell_quote(*root));
  }
  return usable.and_then([&] { return project::refuse_foreign_workspace(folder); });
}

Result<void> refuse_empty_request(const project::Project& project) {
  if (project.unread_file) {
    return fail(
        "{} computes its dependencies, and --offline runs no code of the project; leave --offline out",
        *project.unread_file);
  }
  if (!project.unused_files.empty()) {
    return fail("name the file to install from, as in `gpuready setup -r {}`; the folder has {}",
                shell_quote(project.unused_files.front()), format_list(project.unused_files));
  }
  return fail(
      "name what to install, as in `gpuready setup torch torchvision`; {} has no file that lists "
      "dependencies, such as "
      "pyproject.toml, setup.py, requirements.txt or environment.yml",
      project.folder);
}

// As far as the project says where torch comes from.
std::optional<plan::OwnTorchSource> own_torch_source(const project::Declarations& declared,
                                                     plan::PlanRequest& request) {
  std::string file;
  const project::IndexEntry* index = first(declared.indexes, [](const project::IndexEntry& entry) {
    return entry.role != project::IndexEntry::Role::only_named_packages &&
           matches_any({"*pytorch*", "*/whl/*"}, entry.url) && !contains(entry.url, "flashinfer") &&
           !project::torch_index_tag(entry.url).empty();
  });
  if (const auto sources = declared.sources.find("torch"); sources != declared.sources.end()) {
    const project::SourceEntry& source = sources->second.front();
    index =
        first(declared.indexes, [&](const project::IndexEntry& entry) { return entry.name == source.index; });
    file = source.url.value_or(source.path.value_or(source.git.value_or("")));
  }
  if (const auto* line = first(request.requirements, [](const formats::Requirement& r) {
        return r.name == "torch" && !r.url.empty();
      })) {
    file = line->url;
  }
  if (file.empty()) {
    return index == nullptr
               ? std::nullopt
               : std::optional(plan::OwnTorchSource{index->url, project::torch_index_tag(index->url)});
  }
  const auto wheel = formats::WheelName::parse(file);
  if (!wheel) {
    return plan::OwnTorchSource{file, "unknown"};
  }
  request.constraints.push_back({.name = "torch", .specifiers = {{"==", wheel->version}}});
  if (wheel->abi_tag.starts_with("cp3")) {
    request.requires_python.push_back({"==", fmt::format("3.{}.*", wheel->abi_tag.substr(3))});
  }
  const std::string decoded = formats::percent_decoded(file_name(file));
  return plan::OwnTorchSource{
      file, std::string(split_once(split_once(split_once(decoded, "+").second, "-").first, ".").first)};
}

void fill_request(const project::Project& project, plan::PlanRequest& request) {
  const project::Declarations declared = project.all();
  const auto applies = [&](const formats::Requirement& line) {
    return project::may_apply(line.marker, request.target.platform);
  };
  std::map<std::string, bool> overridden;  // to whether the package stays
  for (const project::Dependency& line : declared.overrides) {
    overridden[line.name] |= applies(line);
    if (applies(line)) {
      request.constraints.push_back(line);
    }
  }
  for (const project::Dependency& line : declared.dependencies) {
    const auto found = overridden.find(line.name);
    if (applies(line) && found == overridden.end()) {
      request.requirements.push_back(line);
    } else if (applies(line) && found->second) {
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
  request.own_torch = own_torch_source(declared, request);
  // The hashes are those of one build, which without a +cu ending is PyPI's.
  request.needs_default_torch = any(declared.dependencies, [](const project::Dependency& line) {
    return line.name == "torch" && !line.hashes.empty() && !contains(line.text, "+");
  });
}

// The project's own lock comes first, until --upgrade moves on from it. It counts again when it changes.
plan::KeptTorch keep_torch_of(const project::Project& project, bool is_first_run,
                              plan::ProjectSettings& settings) {
  Strings locked;
  for (const project::LockedPackage& package : project.locked) {
    if (package.name == "torch") {
      add_once(locked, package.version);
    }
  }
  if (is_first_run || (!project.is_uv_project && !locked.empty() && locked != settings.locked_torch)) {
    settings.locked_torch = locked;
    return {locked, !locked.empty()};
  }
  const auto is_that_release = [&](const std::string& build) {
    return split_once(build, "+").first == split_once(*settings.torch, "+").first;
  };
  return {{*settings.torch}, any(settings.locked_torch, is_that_release)};
}

class InputReader {
public:
  InputReader(const SetupOptions& options, const catalog::Catalog& catalog, project::ProjectTools& tools)
      : m_options(options), m_catalog(catalog), m_tools(tools), m_folder(os::absolute_path(options.folder)) {}

  Result<SetupInputs> read(const snapshot::Target& target,
                           const std::shared_ptr<const catalog::StackKnowledge>& stacks) {
    if (const auto usable = check_project_folder(m_options.folder); !usable) {
      return fail("--dir {}: {}", m_options.folder, usable.error().message);
    }
    auto root = install::ManagedProject::open(m_folder);
    auto separate = install::ManagedProject::open(join_path(m_folder, plan::k_separate_folder));
    if (!root || !separate) {
      return fail((root ? separate : root).error());
    }
    m_inputs.settings = separate->text ? separate->settings : root->settings;
    m_inputs.settings.env = root->settings.env;
    for (const auto& [name, modules] : m_options.build_imports) {
      m_inputs.settings.build_imports[name] = modules;
    }
    m_inputs.managed = std::move(*root);
    m_inputs.request.stacks = stacks;
    m_inputs.request.takes_volunteers = m_options.takes_volunteers;
    m_inputs.environment =
        m_options.mode == SetupMode::into_bundle ? m_options.bundle + "/trial" : m_folder + "/.venv";
    return choose_target(target)
        .and_then([&] { return read_folder(); })
        .and_then([&] {
          return set_lines_aside(m_options, platform(), *stacks, m_catalog, m_inputs.project,
                                 m_inputs.settings);
        })
        .and_then([&] { return choose_layout(std::move(*separate)); })
        .and_then([&] { return complete(); })
        .and_then([&] { return choose_pythons(m_options.python, m_inputs); })
        .map([&] { return std::move(m_inputs); });
  }

private:
  const std::string& platform() const { return m_inputs.request.target.platform; }

  Result<void> choose_target(const snapshot::Target& target) {
    std::optional<snapshot::TargetFlags>& saved = m_inputs.settings.target;
    const bool stands_in = saved && !target.named && target.gpus.empty() && !target.toolkit &&
                           m_options.mode != SetupMode::from_bundle;
    const auto chosen = stands_in ? snapshot::apply_flags(target, *saved, m_catalog) : target;
    if (!chosen) {
      return fail("{}: in its saved target, {}", m_inputs.managed.path(), chosen.error().message);
    }
    m_inputs.request.target = *chosen;
    if (chosen->named) {
      saved = snapshot::flags_for(*chosen, m_catalog);
    }
    return {};
  }

  Result<void> read_folder() {
    plan::ProjectSettings& settings = m_inputs.settings;
    const catalog::StackKnowledge& stacks = *m_inputs.request.stacks;
    const auto typed = remember_options(m_options, stacks, settings);
    if (!typed) {
      return fail(typed.error());
    }
    Strings files = filtered(settings.requirement_files,
                             [&](const std::string& path) { return os::exists(join_path(m_folder, path)); });
    for (const std::string& path : m_options.requirement_files) {
      add_once(files, path == "-" ? "/dev/stdin" : relative_to(os::absolute_path(path), m_folder));
    }
    project::ProjectRequest request{.folder = m_folder,
                                    .pyproject = m_inputs.managed.own,
                                    .typed = *typed,
                                    .requirement_files = files,
                                    .extras = settings.extras,
                                    .groups = settings.groups,
                                    .reads_package = !has(settings.without, "."),
                                    .platform = platform(),
                                    .torch_index = m_options.torch_index.value_or(m_catalog.torch.index),
                                    .conda = &stacks.conda};
    install::add_machine_files(request);
    auto project = project::read_project(request, m_tools);
    if (project && m_inputs.managed.forget_unrecorded_copies(project->copied)) {
      request.pyproject = m_inputs.managed.own;
      project = project::read_project(request, m_tools);
    }
    return project.map([&](project::Project& found) {
      m_inputs.torch_index = formats::take_login(request.torch_index, found.logins);
      settings.requirement_files = found.requirement_files;
      m_inputs.project = std::move(found);
    });
  }

  // A separate project gets a copy of all that the folder declares, beside what was typed into it.
  Result<void> choose_layout(install::ManagedProject separate) {
    project::Project& project = m_inputs.project;
    project.is_uv_project &= !separate.text && !m_options.is_separate && !needs_separate_project(project);
    keep_locked_commits(project);
    m_inputs.preferred = project.locked;
    if (project.is_uv_project) {
      return {};
    }
    m_inputs.managed = std::move(separate);
    const project::ProjectRequest request{.folder = m_inputs.managed.folder,
                                          .pyproject = m_inputs.managed.own,
                                          .looks_for_files = false,
                                          .platform = platform()};
    return project::read_project(request, m_tools).map([&](const project::Project& own) {
      project.copied.add(std::exchange(project.native, own.native));
      append(project.local_packages, own.local_packages);
      append(m_inputs.preferred, filtered(own.locked, [&](const project::LockedPackage& package) {
               return !any(project.locked,
                           [&](const project::LockedPackage& other) { return other.name == package.name; });
             }));
    });
  }

  Result<void> complete() {
    project::Project& project = m_inputs.project;
    install::ManagedProject& managed = m_inputs.managed;
    plan::ProjectSettings& settings = m_inputs.settings;
    managed.ensure_project_table(file_name(m_folder));
    settings.created = managed.settings.created;
    apply_typed(platform(), project, managed, settings);
    const auto lines_with = [&](const auto& holds) {
      return any(project.native.dependencies, holds) || any(project.copied.dependencies, holds);
    };
    if (!lines_with([](const project::Dependency& /*any line*/) { return true; }) && !settings.torch &&
        m_options.mode != SetupMode::from_bundle) {
      return refuse_empty_request(project);
    }
    if (!lines_with([&](const project::Dependency& line) {
          return line.name == "torch" && project::may_apply(line.marker, platform());
        })) {
      project.copied.dependencies.push_back({{.text = "torch", .name = "torch"}, "added by gpuready"});
    }
    m_inputs.indexes =
        install::settle_indexes(project, managed.stored_indexes(), settings.pip_indexes, m_catalog);
    managed.adopt(install::uv_tables(project.typed, m_folder, managed.folder));
    fill_request(project, m_inputs.request);
    m_inputs.request.kept_torch = keep_torch_of(project, !settings.torch, settings);
    if (m_options.upgrade) {
      m_inputs.request.kept_torch = {};
    }
    if (m_options.newest) {
      m_inputs.preferred.clear();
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
  return plan::plan_shell(stack, problem, environment).merged(settings.env, project.folder);
}

Result<SetupInputs> read_inputs(const SetupOptions& options, const snapshot::Target& target,
                                const std::shared_ptr<const catalog::StackKnowledge>& stacks,
                                const catalog::Catalog& catalog, project::ProjectTools& tools) {
  return InputReader(options, catalog, tools).read(target, stacks);
}

Result<ProjectTexts> project_texts(const SetupInputs& inputs, const plan::Stack& stack,
                                   const plan::PlanProblem& problem, const install::ResolverAids& aids) {
  const project::Project& project = inputs.project;
  const install::ManagedProject& managed = inputs.managed;
  const install::StackEntries of_stack = install::stack_entries(
      stack, problem, project, aids, install::Purpose::installing, managed.is_for_target_alone());
  project::Declarations copied = project.copied;
  std::erase_if(copied.dependencies,
                [&](const project::Dependency& line) { return has(of_stack.wanted, line.name); });
  formats::Json entries = install::uv_tables(copied, project.folder, managed.folder);
  if (!project.is_uv_project) {
    formats::merge_values(entries, install::local_package_tables(project));
  }
  formats::merge_values(entries, of_stack.tables);
  plan::ProjectSettings settings = inputs.settings;
  settings.schema = plan::k_settings_schema;
  settings.torch = stack.full_version();
  settings.build_imports = aids.build_imports;
  settings.shell = plan::plan_shell(stack, problem);
  settings.wanted = filtered(of_stack.wanted, [&](const std::string& name) {
    return !any(project.copied.dependencies,
                [&](const project::Dependency& line) { return line.name == name; });
  });
  const std::string python_pin = project.is_uv_project && !inputs.users_python_pin ? stack.python.series : "";
  return managed.text_with(entries, std::move(settings), python_pin).map([&](std::string text) {
    return ProjectTexts{std::move(text), python_pin};
  });
}

}  // namespace gpuready::setup
