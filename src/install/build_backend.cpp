#include "install/build_backend.h"

#include "formats/toml_update.h"
#include "install/uv_errors.h"
#include "install/uv_tables.h"
#include "os/variables.h"
#include "project/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr os::Seconds k_build_code_timeout{300};

// A temporary environment in which data/stacks/build_metadata.py calls a build backend.
struct MetadataBuild {
  std::string folder;
  const Uv& uv;
  const catalog::Catalog& catalog;

  Result<void> run_uv(const Strings& arguments) const {
    const os::ProcessResult done = TRY(os::run_command(uv.command(folder, arguments)));
    return done.succeeded() ? Result<void>() : fail(Error{join(error_lines(done), "\n  ")});
  }

  // Skips torch, which takes gigabytes. The script provides a stub for it.
  Result<void> install(Strings requirements) const {
    std::erase_if(requirements, [&](const std::string& text) {
      return plan::is_torch_or_companion(project::requirement_name(text), catalog);
    });
    if (requirements.empty()) {
      return {};
    }
    const auto install_with = [&](const std::string& flag) {
      Strings arguments{"pip", "install", "--quiet", flag, "--python", folder + "/env", "--"};
      append(arguments, requirements);
      return run_uv(arguments);
    };
    return install_with("--offline").or_else([&](const Error& /*not cached*/) {
      return install_with("--quiet");
    });
  }

  os::Command script_command(const Strings& arguments) const {
    os::Command command{
        {folder + "/env/bin/python", "-I", "-c", catalog.text_of("stacks/build_metadata.py"), folder},
        {},
        k_build_code_timeout};
    append(command.words, arguments);
    for (const auto& [name, value] : os::all_variables()) {
      if (formats::names_a_secret(name) || has(uv.indexes().secret_variables, name) ||
          without_credentials(value) != value ||
          matches_any({"UV_*", "PIP_*", "GIT_CONFIG*", "XDG_*", "NETRC"}, name)) {
        command.variables[name] = std::nullopt;
      }
    }
    command.variables["HOME"] = command.variables["TMPDIR"] = folder;
    command.variables["PATH"] = fmt::format("{}/env/bin:{}", folder, os::variable("PATH").value_or(""));
    return command;
  }

  std::string output(const std::string& name) const {
    return os::read_text(join_path(folder, name)).value_or("");
  }

  // Repeats the call while the backend asks for more build requirements, or fails to import a known tool.
  Result<project::BuiltMetadata> call_backend(const Strings& arguments,
                                              const catalog::StackKnowledge& stacks) const {
    Strings added;
    for (;;) {
      const auto done = TRY(os::run_command(script_command(arguments)));
      if (const auto metadata = formats::parse_package_metadata(output("metadata"));
          metadata && done.succeeded()) {
        return project::BuiltMetadata{*metadata, !output("imports-torch").empty()};
      }
      Strings wanted =
          mapped(lines(output("requires")), [](std::string_view line) { return std::string(line); });
      if (const std::string missing = missing_module_in(done.errors); stacks.build_tools.contains(missing)) {
        wanted.push_back(stacks.build_tools.at(missing));
      }
      std::erase_if(wanted, [&](const std::string& text) { return text.empty() || has(added, text); });
      if (wanted.empty() || os::interruption() != 0) {
        return fail(Error{error_lines(done).back()});
      }
      append(added, wanted);
      TRY(install(wanted));
    }
  }
};

}  // namespace

Result<project::BuiltMetadata> build_metadata(const std::string& folder, const std::string& tree,
                                              const project::Project& project,
                                              const std::optional<std::string>& interpreter, Uv uv,
                                              const catalog::StackKnowledge& stacks,
                                              const catalog::Catalog& catalog) {
  const auto scratch = TRY(os::TemporaryFolder::create());
  const formats::Json system = formats::value_in(project::pyproject_in(folder), "/build-system");
  std::string backend = formats::text_in(system, "/build-backend");
  Strings requirements = formats::texts_in(system, "/requires");
  if (backend.empty()) {
    backend = "setuptools.build_meta:__legacy__";
    requirements.emplace_back("setuptools>=40.8.0");
  }
  Strings arguments{"metadata", folder == tree ? "." : std::string(relative_to(folder, tree)), backend};
  append(arguments, formats::texts_in(system, "/backend-path"));
  Strings venv{"venv", "--quiet", "--no-project", scratch.path() + "/env"};
  if (interpreter) {
    append(venv, {"--python", *interpreter});
  }
  const project::Declarations declared = project.all();
  const MetadataBuild build{scratch.path(), uv, catalog};
  TRY(uv.write_temp_project(scratch.path(),
                            uv_tables({.indexes = declared.indexes, .find_links = declared.find_links})));
  TRY(build.run_uv(venv));
  TRY(build.install(requirements));
  TRY(run_checked(build.script_command({"copy", tree})));
  return build.call_backend(arguments, stacks);
}

}  // namespace gpuready::install
