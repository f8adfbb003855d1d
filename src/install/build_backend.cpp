#include "install/build_backend.h"

#include "formats/toml_update.h"
#include "install/uv_errors.h"
#include "install/uv_tables.h"
#include "os/host.h"
#include "project/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

constexpr os::Seconds k_build_code_deadline{300};

class MetadataBuild {
public:
  MetadataBuild(std::string scratch, const Uv& uv, const catalog::Catalog& catalog)
      : m_scratch(std::move(scratch)), m_uv(uv), m_catalog(catalog) {}

  Result<void> make_environment(const std::optional<std::string>& interpreter) const {
    Strings arguments{"venv", "--quiet", "--no-project", m_scratch + "/env"};
    if (interpreter) {
      append(arguments, {"--python", *interpreter});
    }
    return succeed(m_uv.command(m_scratch, arguments));
  }

  // torch takes gigabytes, and the script has a stand-in for it.
  Result<void> install(Strings requirements) const {
    std::erase_if(requirements, [&](const std::string& text) {
      return plan::is_torch_or_companion(
          formats::Requirement::parse(text).value_or(formats::Requirement()).name, m_catalog);
    });
    if (requirements.empty()) {
      return {};
    }
    const auto command = [&](const std::string& flag) {
      Strings arguments{"pip", "install", "--quiet", flag, "--python", m_scratch + "/env", "--"};
      append(arguments, requirements);
      return m_uv.command(m_scratch, arguments);
    };
    return succeed(command("--offline")).or_else([&](const Error& /*not cached*/) {
      return succeed(command("--quiet"));
    });
  }

  Result<os::Completion> run_script(const Strings& arguments) const {
    os::Command command{
        {m_scratch + "/env/bin/python", "-I", "-c", m_catalog.text_of("stacks/build_metadata.py"), m_scratch},
        {},
        k_build_code_deadline};
    append(command.words, arguments);
    for (const auto& [name, value] : os::all_variables()) {
      if (formats::names_a_secret(name) || has(m_uv.indexes().secret_variables, name) ||
          without_credentials(value) != value ||
          matches_any({"UV_*", "PIP_*", "GIT_CONFIG*", "XDG_*", "NETRC"}, name)) {
        command.variables[name] = std::nullopt;
      }
    }
    command.variables["HOME"] = command.variables["TMPDIR"] = m_scratch;
    command.variables["PATH"] = fmt::format("{}/env/bin:{}", m_scratch, os::variable("PATH").value_or(""));
    return os::run_command(command);
  }

  std::string answer(const std::string& name) const {
    return os::read_text(join_path(m_scratch, name)).value_or("");
  }

private:
  static Result<void> succeed(const os::Command& command) {
    return os::run_command(command).and_then([](const os::Completion& done) -> Result<void> {
      return done.succeeded() ? Result<void>() : fail("{}", join(error_lines(done), "\n  "));
    });
  }

  std::string m_scratch;
  const Uv& m_uv;
  const catalog::Catalog& m_catalog;
};

Result<project::BuiltMetadata> ask_back_end(const MetadataBuild& build, const Strings& arguments,
                                            const catalog::StackKnowledge& stacks) {
  Strings added;
  for (;;) {
    const auto done = build.run_script(arguments);
    if (!done) {
      return fail(done.error());
    }
    if (const auto metadata = formats::parse_package_metadata(build.answer("metadata"));
        metadata && done->succeeded()) {
      return project::BuiltMetadata{*metadata, !build.answer("imports-torch").empty()};
    }
    const std::string asked = build.answer("requires");
    Strings wanted = mapped(lines(asked), [](std::string_view line) { return std::string(line); });
    const std::string missing(
        split_once(split_once(split_once(done->errors, "No module named '").second, "'").first, ".").first);
    if (stacks.build_tools.contains(missing)) {
      wanted.push_back(stacks.build_tools.at(missing));
    }
    std::erase_if(wanted, [&](const std::string& text) { return text.empty() || has(added, text); });
    if (wanted.empty() || os::interruption() != 0) {
      return fail("{}", error_lines(*done).back());
    }
    append(added, wanted);
    if (const auto installed = build.install(wanted); !installed) {
      return fail(installed.error());
    }
  }
}

}  // namespace

Result<project::BuiltMetadata> build_metadata(const std::string& folder, const std::string& tree,
                                              const project::Project& project,
                                              const std::optional<std::string>& interpreter, Uv uv,
                                              const catalog::StackKnowledge& stacks,
                                              const catalog::Catalog& catalog) {
  const auto scratch = os::TemporaryFolder::create();
  if (!scratch) {
    return fail(scratch.error());
  }
  const formats::Json system = formats::value_in(
      project::read_toml_file(folder + "/pyproject.toml").value_or(formats::Json()), "/build-system");
  const std::string back_end = formats::text_in(system, "/build-backend");
  Strings arguments{"metadata", folder == tree ? "." : std::string(relative_to(folder, tree)),
                    back_end.empty() ? "setuptools.build_meta:__legacy__" : back_end};
  append(arguments, formats::texts_in(system, "/backend-path"));
  Strings requirements = formats::texts_in(system, "/requires");
  if (back_end.empty()) {
    requirements.emplace_back("setuptools>=40.8.0");
  }
  const project::Declarations declared = project.all();
  const formats::Json indexes =
      uv_tables({.indexes = declared.indexes, .find_links = declared.find_links}, project.folder, "");
  const MetadataBuild build(scratch->path(), uv, catalog);
  return uv.use_settings_of(indexes)
      .and_then([&] {
        return os::write_file(scratch->path() + "/pyproject.toml",
                              "tool = " + formats::inline_toml(as_own_workspace(indexes)),
                              os::FileMode::private_cache);
      })
      .and_then([&] { return build.make_environment(interpreter); })
      .and_then([&] { return build.install(requirements); })
      .and_then([&] {
        return build.run_script({"copy", tree});
      })
      .and_then([&](const os::Completion& copied) -> Result<project::BuiltMetadata> {
        if (!copied.succeeded()) {
          return fail("{}", error_lines(copied).back());
        }
        return ask_back_end(build, arguments, stacks);
      });
}

}  // namespace gpuready::install
