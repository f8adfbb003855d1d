#include "emit/apptainer.h"

#include "catalog/secret_search.h"
#include "formats/json.h"
#include "formats/toml_document.h"
#include "snapshot/target.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::emit {
namespace {

constexpr std::string_view k_project_in_image = "/opt/project";

struct LockedPackage {
  std::string name;
  std::map<std::string, std::string> source;
  GPUREADY_FIELDS(name, source)
};

struct LockFile {
  std::vector<LockedPackage> package;
  GPUREADY_FIELDS(package)
};

// Wheels, folders and indexes on this machine, which the image needs in the same places.
Strings local_sources(const LockFile& lock, std::string_view lock_folder) {
  Strings paths;
  for (const LockedPackage& package : lock.package) {
    for (const auto& [kind, place] : package.source) {
      if (has(Strings{"path", "directory", "editable", "registry"}, kind) &&
          normal_path(join_path(lock_folder, place)) != "." && !contains(place, "://")) {
        add_once(paths, normal_path(join_path(lock_folder, place)));
      }
    }
  }
  return paths;
}

// Apptainer expands these paths as a shell would, so special characters are refused.
Result<std::string> files_line(const std::string& from, const std::string& to) {
  const auto is_special = [](char c) {
    return static_cast<unsigned char>(c) < ' ' || contains("\"'`$\\*?[]{}#%;&|<>()!", {&c, 1});
  };
  if (any(from + to, is_special) || from.starts_with('-') || from.starts_with('~')) {
    return fail("the path {path} cannot be used in a definition's %files; move it to a plainer one",
                shell_quote(from));
  }
  const auto quoted = [](const std::string& path) { return contains(path, " ") ? '"' + path + '"' : path; };
  return quoted(from) + " " + quoted(to);
}

Result<std::string> files_section(const ImageRequest& request, const LockFile& lock) {
  const std::string_view lock_folder = request.lock_folder();
  Strings paths{join_path(lock_folder, "pyproject.toml"), join_path(lock_folder, "uv.lock")};
  if (request.has_python_version_file) {
    paths.emplace_back(".python-version");
  }
  append(paths, local_sources(lock, lock_folder));
  std::string section = TRY(files_line(request.gpuready_path, "/usr/local/bin/gpuready"));
  for (const std::string& path : paths) {
    section += "\n" + TRY(files_line(path, normal_path(join_path(k_project_in_image, path))));
  }
  return section;
}

// The flags of `uv sync`. The project's own package is not installed into the image.
std::string sync_flags(const ImageProject& project, const LockFile& lock) {
  const auto is_name = [](const std::string& name) {
    return !name.empty() && all(name, [](char c) { return is_alphanumeric(c) || c == '-'; });
  };
  // --locked would compare the lock with the members' files, which are not in the image.
  std::string flags = project.is_workspace || project.is_separate ? "--frozen" : "--locked";
  if (!project.is_separate) {
    for (const auto& [flag, names] : {std::pair(" --extra ", &project.settings.extras),
                                      std::pair(" --group ", &project.settings.groups)}) {
      for (const std::string& name : filtered(*names, is_name)) {
        flags += flag + name;
      }
    }
    return flags;
  }
  for (const LockedPackage& package : lock.package) {
    if (is_name(package.name) &&
        any(package.source, [](const auto& entry) { return normal_path(entry.second) == ".."; })) {
      flags += " --no-install-package " + package.name;
    }
  }
  return fmt::format("{} --project {}", flags, plan::k_separate_folder);
}

// A variable that names a compiler or a folder of the host would be wrong inside the image.
bool belongs_to_host(const std::string& name, const std::string& value) {
  return (contains(value, "/") && !contains(value, "://")) || name == "CC" || name == "CXX";
}

Strings image_remarks(const ImageRequest& request) {
  if (!request.project || !request.lock) {
    return {tr("There is no locked project here yet. Run `gpuready setup`, then emit this again.")};
  }
  Strings left_out;
  for (const auto& [name, value] : plan::ShellSettings().merged(request.project->settings.env, "/").set) {
    if (belongs_to_host(name, value)) {
      left_out.push_back(name);
    }
  }
  if (left_out.empty()) {
    return {};
  }
  return {
      tr("The image leaves out what names this machine's folders or compilers: {names}. Apptainer passes on "
         "the variables of the shell that starts it.",
         format_list(left_out))};
}

Result<std::string> portable_exports(const plan::ProjectSettings& settings, const catalog::Catalog& catalog) {
  Strings exports;
  for (const auto& [name, value] : settings.shell.merged(settings.env, std::string(k_project_in_image)).set) {
    // To omit the variable is not enough, because the image also holds pyproject.toml.
    if (!catalog::find_secrets(catalog, fmt::format("{}={}", name, value), catalog::SecretSearch::certain)
             .empty()) {
      return fail(
          "{name} in [tool.gpuready] looks like a password or token, and whoever gets the image could read "
          "it. Remove it from pyproject.toml, and export it in the shell that starts the container",
          name);
    }
    if (belongs_to_host(name, value)) {
      continue;
    }
    const bool plain = !contains(value, "{{") && value.find_first_of("\n\r#") == std::string::npos;
    const auto line =
        plain ? export_line(name, value) : fail("the value of {name} cannot be used in a definition", name);
    if (!line) {
      return fail("in [tool.gpuready]: {reason}", line.error().message);
    }
    // Apptainer's built-in shell would keep the backslash of \', so use double quotes.
    exports.push_back(replace_all(*line, R"('\'')", R"('"'"')"));
  }
  return join(exports, "\n");
}

Result<std::string> choose_base(const ImageRequest& request, bool compiles, const BaseImages& images) {
  if (request.base) {
    TRY(require_plain_text("--base", *request.base, "._-/:@"));
    return replace_all(*request.base, "docker://", "");
  }
  if (!compiles) {
    return images.plain;
  }
  const auto cuda = request.project ? request.project->cuda_of_torch() : std::nullopt;
  if (!cuda) {
    return fail(
        "the project compiles CUDA code, and no image is known with the toolkit of its torch. Name an Ubuntu "
        "image that has it with --base");
  }
  const auto image = images.with_toolkit.find(*cuda);
  if (image == images.with_toolkit.end()) {
    return fail(
        "the project compiles CUDA code, and no image is known with CUDA {release}. Name an Ubuntu image "
        "that has it with --base",
        *cuda);
  }
  return image->second;
}

// The flags of the final `gpuready check`. The machine that builds an image seldom has the target's GPU.
Result<std::string> target_flags(const ImageRequest& request, const plan::ProjectSettings& settings,
                                 const catalog::Catalog& catalog) {
  snapshot::TargetFlags flags{.driver = request.driver};
  if (request.gpu) {
    flags.gpus = {*request.gpu};
  } else if (!request.driver && settings.target) {
    flags = *settings.target;
  }
  const auto target = TRY(snapshot::apply_flags({}, {.gpus = flags.gpus, .driver = flags.driver}, catalog));
  std::string text;
  for (const snapshot::TargetGpu& gpu : target.gpus) {
    text += " --gpu " + shell_quote(gpu.name.starts_with("sm_") ? split_once(gpu.name, " ").first : gpu.name);
  }
  return text + (target.driver ? " --driver " + shell_quote(*target.driver) : "");
}

}  // namespace

std::optional<std::string> ImageProject::cuda_of_torch() const {
  const std::string digits(split_once(settings.torch.value_or(""), "+cu").second);
  if (digits.size() < 3 || !all(digits, is_digit)) {
    return std::nullopt;
  }
  return digits.substr(0, 2) + "." + digits.substr(2);
}

Result<GeneratedFile> emit_apptainer(const ImageRequest& request, const BaseImages& images,
                                     const catalog::Catalog& catalog) {
  const auto lock = formats::parse_toml(request.lock.value_or("")).and_then(formats::decode<LockFile>);
  if (!lock) {
    return fail("uv.lock: {reason}", lock.error().message);
  }
  const ImageProject project = request.project.value_or(ImageProject());
  const bool compiles = project.builds_with_torch || any(lock->package, [&](const LockedPackage& each) {
                          return catalog.about(each.name).compiles == catalog::RunTimeBuild::cuda_code;
                        });
  PlaceholderValues values{{"compiles", condition_value(compiles)},
                           {"sync_flags", sync_flags(project, *lock)}};
  values["base"] = TRY(choose_base(request, compiles, images));
  values["files"] = TRY(files_section(request, *lock));
  values["exports"] = TRY(portable_exports(project.settings, catalog));
  values["target"] = TRY(target_flags(request, project.settings, catalog));
  return GeneratedFile{fill_template(catalog.text_of("templates/apptainer.def"), values),
                       image_remarks(request)};
}

}  // namespace gpuready::emit
