#include "setup/job.h"

#include "install/environment.h"
#include "plan/builds.h"
#include "probe/python/interpreter.h"
#include "system/file_transaction.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready {
namespace {

PythonOption option_for(const Python& python) {
  return {major_minor(python.version), python.version, python.interpreter};
}

Result<PythonOption> named_python(const std::string& text, const std::vector<PythonOption>& installed) {
  const auto version = Version::parse(text);
  if (!version || exists(text)) {
    const auto python = describe_python(text);
    if (!python || python->problem) {
      return fail("--python {}: {}", text, python ? *python->problem : python.error().message);
    }
    return option_for(*python);
  }
  if (version->part(0) != 3 || version->release.size() < 2) {
    return fail("--python {}: expected a version such as 3.12, or an interpreter", text);
  }
  const Specifier wanted{"==", text + ".*"};
  const auto* found =
      first(installed, [&](const PythonOption& option) { return wanted.accepts(option.version); });
  return found != nullptr ? *found : PythonOption{major_minor(text), text};
}

Result<void> choose_pythons(const JobOptions& options, Job& job) {
  PlanRequest& request = job.request;
  request.pythons = mapped(installed_pythons(), option_for);
  if (options.python) {
    const auto python = named_python(*options.python, request.pythons);
    if (!python) {
      return fail(python.error());
    }
    request.fixed_python = *python;
    request.fixed_python_reason = "as --python asks";
  }
  const ProjectEnvironment environment(job.environment());
  job.foreign_environment = environment.owner() == ProjectEnvironment::Owner::user;
  const auto present = environment.python();
  const bool usable = present.has_value();
  if (job.foreign_environment) {
    if (!usable || (request.fixed_python && request.fixed_python->series != major_minor(present->version))) {
      return fail(
          "{} {}, and gpuready replaces no environment that it did not make; move it away or use another "
          "--dir",
          job.environment(), usable ? "has Python " + present->version : "is not a working environment");
    }
    request.fixed_python = option_for(*present);
    request.fixed_python_reason = "the folder's environment has it";
  } else if (usable) {
    PythonOption kept = option_for(*present);
    kept.interpreter = real_path(present->interpreter);
    request.pythons.insert(request.pythons.begin(), kept);
  }
  const std::string pinned = job.pinned_python();
  const bool pinned_by_setup = job.project.settings.created && job.project.settings.torch;
  if (!request.fixed_python && Version::parse(pinned) && !pinned_by_setup) {
    request.fixed_python =
        named_python(pinned, request.pythons).value_or(PythonOption{major_minor(pinned), pinned});
    request.fixed_python_reason = "as .python-version asks";
  }
  return {};
}

// The folder's requirements.txt counts when nothing else says what to install, and from then on at each run.
Result<void> gather_from_files(const JobOptions& options, Job& job) {
  Strings& files = job.requirement_files;
  files = filtered(job.project.settings.requirement_files,
                   [&](const std::string& path) { return exists(join_path(job.folder, path)); });
  for (const std::string& path : options.requirement_files) {
    add_once(files, path == "-" ? "/dev/stdin" : relative_to(absolute_path(path), job.folder));
  }
  if (files.empty() && options.requirements.empty() && job.project.dependencies.empty() &&
      !is_absent(job.folder + "/requirements.txt")) {
    files = {"requirements.txt"};
  }
  return read_requirement_files(files, job.folder).map([&](RequirementFiles found) {
    // A pipe can be read only once. What it held stays, as typed requirements do.
    std::erase_if(files, [&](const std::string& path) {
      return !file_size(join_path(job.folder, path)) || matches_any({"/dev/stdin", "/dev/fd/*"}, path);
    });
    // The plan chooses among PyTorch's indexes itself.
    const auto is_torchs = [&](const std::string& url) {
      return url.starts_with(job.torch_index) || contains(url, "pytorch.org/");
    };
    std::erase_if(found.find_links, is_torchs);
    std::erase_if(found.extra_indexes, is_torchs);
    IndexSettings& indexes = job.indexes;
    for (const std::string& url : found.extra_indexes) {
      indexes.entries.insert(indexes.entries.begin(), indexes.entry_for(url, IndexEntry::Role::extra));
    }
    if (found.index && !is_torchs(*found.index)) {
      std::erase_if(indexes.entries,
                    [](const IndexEntry& entry) { return entry.role == IndexEntry::Role::default_index; });
      indexes.entries.push_back(indexes.entry_for(*found.index, IndexEntry::Role::default_index));
      indexes.default_url = *found.index;
    }
    for (std::string& url : found.find_links) {
      indexes.keep_login_out_of(url);
    }
    job.from_files = std::move(found);
  });
}

Result<void> gather_requirements(const JobOptions& options, Job& job) {
  for (const std::string& text : options.requirements) {
    // Such a name is also a valid package's, which anyone could publish.
    if (!contains(text, "@") && (text.ends_with(".txt") || text.ends_with(".toml"))) {
      return fail(
          "{} is a file, not a package. Pass a requirements file with -r, or a project's folder with --dir",
          text);
    }
    auto requirement = Requirement::parse(text);
    if (!requirement) {
      return fail(requirement.error());
    }
    const auto& misnamed = job.request.stacks->misnamed;
    if (misnamed.contains(requirement->name) && requirement->unconditional() == requirement->name) {
      return fail(
          "{} is the name of another package; ask for {}. If you do want that other one, give its version, "
          "as in '{}>=0'",
          text, misnamed.at(requirement->name), text);
    }
    // Naming a package again must not drop the version or extras that the project gives it.
    const bool bare = requirement->unconditional() == requirement->name;
    const auto* old = first(job.project.dependencies,
                            [&](const Requirement& known) { return known.name == requirement->name; });
    if (old != nullptr && !bare && requirement->extras.empty() && !old->extras.empty()) {
      requirement->extras = old->extras;
      requirement->text =
          requirement->unconditional() + (requirement->marker.empty() ? "" : " ; " + requirement->marker);
    }
    if (!bare || old == nullptr) {
      job.additions.push_back(std::move(*requirement));
    }
  }
  append(job.additions, filtered(job.from_files.requirements, [&](const Requirement& listed) {
           return !any(job.additions, [&](const Requirement& typed) { return typed.name == listed.name; });
         }));
  for (Requirement& requirement : job.additions) {
    const std::string written = requirement.url;
    if (!written.empty()) {
      job.indexes.keep_login_out_of(requirement.url);
      requirement.text = replace_all(requirement.text, written, requirement.url);
    }
  }
  std::vector<Requirement>& wanted = job.request.requirements;
  wanted = job.additions;
  append(wanted, filtered(job.project.dependencies, [&](const Requirement& old) {
           return !any(job.additions, [&](const Requirement& added) {
             return added.name == old.name && added.marker == old.marker;
           });
         }));
  if (wanted.empty() && job.mode != JobMode::from_bundle) {
    return fail(
        "name what to install, as in `gpuready setup torch torchvision`; {} has no requirements.txt, and no "
        "pyproject.toml with dependencies",
        job.folder);
  }
  const MarkerValues markers = platform_markers(job.request.target.platform);
  std::erase_if(wanted, [&](const Requirement& requirement) {
    return evaluate_marker(requirement.marker, markers) == false;
  });
  const auto is_torch = [](const Requirement& requirement) { return requirement.name == "torch"; };
  if (any(wanted, [&](const Requirement& requirement) {
        return is_torch(requirement) && !requirement.url.empty();
      })) {
    return fail("torch is asked for by URL, which leaves no build to choose; name a version instead");
  }
  if (!any(wanted, is_torch)) {
    job.additions.insert(job.additions.begin(), *Requirement::parse("torch"));
    wanted.insert(wanted.begin(), job.additions.front());
  }
  job.request.constraints = job.project.constraints;
  append(job.request.constraints, filtered(job.from_files.constraints, [&](const Requirement& listed) {
           return !any(job.project.constraints,
                       [&](const Requirement& known) { return known.text == listed.text; });
         }));
  std::erase_if(job.request.constraints, [&](const Requirement& constraint) {
    return evaluate_marker(constraint.marker, markers) == false;
  });
  for (const auto& [name, sources] : job.project.sources) {
    if (any(sources,
            [&](const UserSource& source) { return evaluate_marker(source.marker, markers) != false; })) {
      job.request.own_sources.push_back(name);
    }
  }
  return {};
}

Result<void> check_project_folder(const std::string& folder) {
  if (!is_utf8(absolute_path(folder))) {
    return fail("uv cannot work in {}, since that name is not UTF-8; rename it, or choose another folder",
                absolute_path(folder));
  }
  return require_current_folder(folder).and_then(
      [&] { return is_absent(folder) ? Result<void>() : require_folder(folder); });
}

// uv would install a member of a workspace into the workspace's own environment.
Result<void> refuse_workspace_member(const std::string& folder) {
  for (std::string root = folder; root != "/";) {
    root = parent_of(root);
    const auto project = read_bytes(join_path(root, "pyproject.toml")).and_then(Project::parse);
    const auto lists = [&](const Strings& patterns) {
      return matches_any(mapped(patterns, normal_path), relative_to(folder, root));
    };
    if (project && lists(project->workspace_members) && !lists(project->workspace_excluded)) {
      return fail(
          "--dir {}: it is a member of the uv workspace in {}, which has one environment for all; run setup "
          "there",
          folder, root);
    }
  }
  return {};
}

}  // namespace

bool is_torch_or_companion(const std::string& name, const Catalog& catalog) {
  return name == "torch" || any(catalog.torch.release,
                                [&](const auto& entry) { return entry.second.companions.contains(name); });
}

bool Job::has_other_packages(const Catalog& catalog) const {
  return !all(request.requirements,
              [&](const Requirement& r) { return is_torch_or_companion(r.name, catalog); });
}

std::string Job::pinned_python() const {
  const std::string text = read_text(folder + "/.python-version").value_or("");
  for (const std::string_view line : lines(text)) {
    if (const std::string wanted = lower(trim(line)); !wanted.empty() && !wanted.starts_with('#')) {
      // uv also writes cpython@3.12 and cpython-3.12.4-linux-x86_64-gnu.
      const bool is_named = matches_any({"cpython*", "python*"}, wanted) && contains(wanted, "3.");
      return is_named ? std::string(cut(wanted.substr(wanted.find("3.")), "-").first) : wanted;
    }
  }
  return "";
}

ShellSettings Job::shell_for(const Stack& stack, const Catalog& catalog) const {
  return plan_shell(stack, request, catalog, environment()).merged(project.settings.env, folder);
}

Result<Job> prepare_job(const JobOptions& options, const Target& target, const Catalog& catalog) {
  Job job{.folder = absolute_path(options.folder),
          .torch_index = options.torch_index.value_or(catalog.torch.index),
          .mode = options.mode,
          .bundle = options.bundle ? std::optional(absolute_path(*options.bundle)) : std::nullopt};
  if (const auto usable = check_project_folder(options.folder); !usable) {
    return fail("--dir {}: {}", options.folder, usable.error().message);
  }
  const std::string path = job.folder + "/pyproject.toml";
  const auto on_disk = read_if_present(path);
  if (!on_disk) {
    return fail(on_disk.error());
  }
  job.pyproject_on_disk = *on_disk;
  auto project = *on_disk ? Project::parse(**on_disk) : Project::named(file_name(job.folder));
  if (!project) {
    return fail("{}: {}", path, project.error().message);
  }
  job.project = std::move(*project);
  job.indexes = read_index_settings(job.project, job.folder, catalog);
  const auto& saved_target = job.project.settings.target;
  const auto chosen = saved_target && !target.named && target.gpus.empty() && !target.toolkit &&
                              job.mode != JobMode::from_bundle
                          ? apply_flags(target, *saved_target, catalog)
                          : target;
  auto stacks = StackKnowledge::load(catalog);
  if (!chosen || !stacks) {
    return chosen ? fail(stacks.error()) : fail("{}: in its saved target, {}", path, chosen.error().message);
  }
  job.request.target = *chosen;
  job.request.stacks = std::make_shared<const StackKnowledge>(std::move(*stacks));
  job.request.takes_volunteers = options.takes_volunteers;
  job.request.avoids_python_download =
      has(Strings{"never", "manual", "false", "0"}, lower(variable("UV_PYTHON_DOWNLOADS").value_or("")));
  job.request.requires_python = job.project.requires_python;
  job.request.earlier_torch = options.upgrade ? std::nullopt : job.project.settings.torch;
  return refuse_workspace_member(job.folder)
      .and_then([&] { return gather_from_files(options, job); })
      .and_then([&] { return gather_requirements(options, job); })
      .and_then([&] { return choose_pythons(options, job); })
      .map([&] {
        job.request.needs = work_out_needs(job.request);
        return std::move(job);
      });
}

}  // namespace gpuready
