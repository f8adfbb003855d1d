#include "install/uv.h"

#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "system/host.h"
#include "util/ranges.h"

namespace gpuready {

Uv::Uv(std::string path, IndexSettings indexes, TemporaryFolder scratch)
    : m_path(std::move(path)),
      m_indexes(std::move(indexes)),
      m_scratch(std::make_shared<TemporaryFolder>(std::move(scratch))) {}

Result<Uv> Uv::create(std::string path, IndexSettings indexes, const Catalog& catalog) {
  return TemporaryFolder::create().and_then([&](TemporaryFolder scratch) -> Result<Uv> {
    Uv uv(std::move(path), std::move(indexes), std::move(scratch));
    const Strings secrets = uv.m_indexes.secret_variables;
    if (secrets.empty()) {
      return uv;
    }
    // uv passes its variables on to the build code of every source package.
    const std::string& folder = uv.m_scratch->path();
    const auto python_path = variable("PYTHONPATH");
    uv.set_variable("PYTHONPATH", python_path ? folder + ":" + *python_path : folder);
    uv.set_variable("GPUREADY_HIDDEN", join(secrets, " "));
    return write_file(folder + "/sitecustomize.py", catalog.text_of("stacks/hide_passwords.py"),
                      FileMode::private_cache)
        .map([&] { return std::move(uv); });
  });
}

void Uv::set_variable(const std::string& name, std::optional<std::string> value) {
  m_indexes.variables[name] = std::move(value);
}

void Uv::keep_downloads_in(const std::string& cache, const std::string& pythons) {
  set_variable("UV_CACHE_DIR", cache);
  set_variable("UV_NO_CACHE", std::nullopt);
  set_variable("UV_PYTHON_INSTALL_DIR", pythons);
  // Links into that cache would break when it is removed.
  if (variable("UV_LINK_MODE") == "symlink") {
    set_variable("UV_LINK_MODE", std::nullopt);
  }
}

void Uv::go_offline(const std::string& default_index) {
  set_variable("UV_OFFLINE", "1");
  set_variable("UV_DEFAULT_INDEX", default_index);
}

Result<void> Uv::use_settings_of(const Json& pyproject) {
  if (!m_indexes.ignores_project_settings) {
    return {};
  }
  std::string text;
  for (const auto& item : value_in(pyproject, "/tool/uv").items()) {
    if (!has(Strings{"sources", "environments"}, item.key()) && !item.value().is_null()) {
      text += compose("{} = {}\n", toml_key(item.key()), inline_toml(item.value()));
    }
  }
  const std::string path = m_scratch->path() + "/uv.toml";
  set_variable("UV_NO_CONFIG", std::nullopt);
  set_variable("UV_CONFIG_FILE", path);
  return write_file(path, text, FileMode::private_cache);
}

Command Uv::git_command(const Strings& arguments, std::optional<Seconds> deadline) const {
  Command command{{"git"}, m_indexes.variables, deadline};
  append(command.words, arguments);
  command.variables["GIT_TERMINAL_PROMPT"] = "0";
  return command;
}

Command Uv::command(const std::string& folder, const Strings& arguments) const {
  Command command{{m_path, "--directory", folder}, m_indexes.variables};
  append(command.words, arguments);
  const Strings misleading{
      "VIRTUAL_ENV", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "UV_SYSTEM_PYTHON",
      "UV_TORCH_BACKEND", "UV_FROZEN", "UV_LOCKED", "UV_NO_SOURCES*", "UV_VENV_CLEAR", "UV_*MANAGED_PYTHON",
      "UV_NO_EDITABLE*", "UV_NO_DEV", "UV_NO_*GROUP*", "UV_NO_INSTALL_*", "UV_ISOLATED",
      // What these say is in the project, since `uv pip` obeys them and `uv sync` does not.
      "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT", "UV_REQUIRE_HASHES"};
  for (const auto& entry : all_variables()) {
    if (matches_any(misleading, entry.first)) {
      command.variables.emplace(entry.first, std::nullopt);
    }
  }
  // With "only-managed", uv would delete an environment that was made from another Python.
  command.variables["UV_PYTHON_PREFERENCE"] = "system";
  // Its messages are searched for phrases, which a narrow terminal would break.
  command.variables["UV_NO_WRAP"] = "1";
  return command;
}

// uv has names for glibc 2.17, 2.28, and 2.31 upwards.
std::string uv_platform(const Target& target) {
  const std::int64_t minor = Version::parse(target.glibc).value_or(Version()).part(1);
  return compose("{}-manylinux_2_{}", target.platform,
                 minor >= 31   ? std::min<std::int64_t>(minor, 40)
                 : minor >= 28 ? 28
                               : 17);
}

}  // namespace gpuready
