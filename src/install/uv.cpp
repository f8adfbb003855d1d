#include "install/uv.h"

#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "os/host.h"
#include "util/ranges.h"

namespace gpuready::install {

Uv::Uv(std::string path, IndexSettings indexes, os::TemporaryFolder scratch)
    : m_path(std::move(path)),
      m_indexes(std::move(indexes)),
      m_scratch(std::make_shared<os::TemporaryFolder>(std::move(scratch))) {}

Result<Uv> Uv::create(std::string path, IndexSettings indexes, const catalog::Catalog& catalog) {
  return os::TemporaryFolder::create().and_then([&](os::TemporaryFolder scratch) -> Result<Uv> {
    Uv uv(std::move(path), std::move(indexes), std::move(scratch));
    const Strings secrets = uv.m_indexes.secret_variables;
    if (secrets.empty()) {
      return uv;
    }
    // uv passes its variables on to the build code of every source package.
    const std::string& folder = uv.m_scratch->path();
    const auto python_path = os::variable("PYTHONPATH");
    uv.set_variable("PYTHONPATH", python_path ? folder + ":" + *python_path : folder);
    uv.set_variable("GPUREADY_HIDDEN", join(secrets, " "));
    return os::write_file(folder + "/sitecustomize.py", catalog.text_of("stacks/hide_passwords.py"),
                          os::FileMode::private_cache)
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
  if (os::variable("UV_LINK_MODE") == "symlink") {
    set_variable("UV_LINK_MODE", std::nullopt);
  }
}

void Uv::go_offline(const std::string& default_index) {
  set_variable("UV_OFFLINE", "1");
  set_variable("UV_DEFAULT_INDEX", default_index);
}

Result<void> Uv::use_settings_of(const formats::Json& pyproject) {
  if (!m_indexes.ignores_project_settings) {
    return {};
  }
  std::string text;
  for (const auto& item : formats::value_in(pyproject, "/tool/uv").items()) {
    if (!has(Strings{"sources", "environments"}, item.key()) && !item.value().is_null()) {
      text += fmt::format("{} = {}\n", formats::toml_key(item.key()), formats::inline_toml(item.value()));
    }
  }
  const std::string path = m_scratch->path() + "/uv.toml";
  set_variable("UV_NO_CONFIG", std::nullopt);
  set_variable("UV_CONFIG_FILE", path);
  return os::write_file(path, text, os::FileMode::private_cache);
}

os::Command Uv::git_command(const Strings& arguments, std::optional<os::Seconds> deadline) const {
  os::Command command{{"git"}, m_indexes.variables, deadline};
  append(command.words, arguments);
  command.variables["GIT_TERMINAL_PROMPT"] = "0";
  return command;
}

os::Command Uv::command(const std::string& folder, const Strings& arguments) const {
  os::Command command{{m_path, "--directory", folder}, m_indexes.variables};
  append(command.words, arguments);
  const Strings misleading{
      "VIRTUAL_ENV", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "UV_SYSTEM_PYTHON",
      "UV_TORCH_BACKEND", "UV_FROZEN", "UV_LOCKED", "UV_NO_SOURCES*", "UV_VENV_CLEAR", "UV_*MANAGED_PYTHON",
      "UV_NO_EDITABLE*", "UV_NO_DEV", "UV_NO_*GROUP*", "UV_NO_INSTALL_*", "UV_ISOLATED",
      // What these say is in the project, since `uv pip` obeys them and `uv sync` does not.
      "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT", "UV_REQUIRE_HASHES"};
  for (const auto& entry : os::all_variables()) {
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
std::string uv_platform(const snapshot::Target& target) {
  const std::int64_t minor = formats::Version::parse(target.glibc).value_or(formats::Version()).part(1);
  return fmt::format("{}-manylinux_2_{}", target.platform,
                     minor >= 31   ? std::min<std::int64_t>(minor, 40)
                     : minor >= 28 ? 28
                                   : 17);
}

}  // namespace gpuready::install
