#include "install/uv.h"

#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "os/variables.h"
#include "util/ranges.h"

namespace gpuready::install {

Uv::Uv(std::string path, IndexSettings indexes, os::TemporaryFolder scratch)
    : m_path(std::move(path)),
      m_indexes(std::move(indexes)),
      m_scratch(std::make_shared<os::TemporaryFolder>(std::move(scratch))) {}

Result<Uv> Uv::create(std::string path, IndexSettings indexes, const catalog::Catalog& catalog) {
  auto scratch = TRY(os::TemporaryFolder::create());
  Uv uv(std::move(path), std::move(indexes), std::move(scratch));
  const Strings secrets = uv.m_indexes.secret_variables;
  if (secrets.empty()) {
    return uv;
  }
  // uv passes its variables to the build code of every source package. This sitecustomize.py removes them.
  const std::string& folder = uv.m_scratch->path();
  const auto python_path = os::variable("PYTHONPATH");
  uv.m_indexes.variables["PYTHONPATH"] = python_path ? folder + ":" + *python_path : folder;
  uv.m_indexes.variables["GPUREADY_HIDDEN"] = join(secrets, " ");
  TRY(os::write_file(folder + "/sitecustomize.py", catalog.text_of("stacks/hide_passwords.py"),
                     os::FileMode::private_cache));
  return uv;
}

void Uv::keep_downloads_in(const std::string& cache, const std::string& pythons) {
  m_indexes.variables["UV_CACHE_DIR"] = cache;
  m_indexes.variables["UV_NO_CACHE"] = std::nullopt;
  m_indexes.variables["UV_PYTHON_INSTALL_DIR"] = pythons;
  // Links into that cache would break when it is removed.
  if (os::variable("UV_LINK_MODE") == "symlink") {
    m_indexes.variables["UV_LINK_MODE"] = std::nullopt;
  }
}

void Uv::go_offline(const std::string& default_index) {
  m_indexes.variables["UV_OFFLINE"] = "1";
  m_indexes.variables["UV_DEFAULT_INDEX"] = default_index;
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
  m_indexes.variables["UV_NO_CONFIG"] = std::nullopt;
  m_indexes.variables["UV_CONFIG_FILE"] = path;
  return os::write_file(path, text, os::FileMode::private_cache);
}

Result<void> Uv::write_temp_project(const std::string& folder, formats::Json pyproject) {
  TRY(use_settings_of(pyproject));
  pyproject["project"].update({{"name", "your-project"}, {"version", "0"}});
  // Without its own workspace, uv would read settings from parent folders, such as the shared /tmp.
  pyproject["tool"]["uv"]["workspace"] = {{"members", formats::Json::array()}};
  const std::string text =
      fmt::format("project = {}\ntool = {}\n", formats::inline_toml(pyproject["project"]),
                  formats::inline_toml(pyproject["tool"]));
  return os::write_file(folder + "/pyproject.toml", text, os::FileMode::private_cache);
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
  const Strings ignored{
      "VIRTUAL_ENV", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "UV_SYSTEM_PYTHON",
      "UV_TORCH_BACKEND", "UV_FROZEN", "UV_LOCKED", "UV_NO_SOURCES*", "UV_VENV_CLEAR", "UV_*MANAGED_PYTHON",
      "UV_NO_EDITABLE*", "UV_NO_DEV", "UV_NO_*GROUP*", "UV_NO_INSTALL_*", "UV_ISOLATED",
      // `uv pip` obeys these and `uv sync` does not, so their content is copied into the project instead.
      "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT", "UV_REQUIRE_HASHES"};
  for (const auto& entry : os::all_variables()) {
    if (matches_any(ignored, entry.first)) {
      command.variables.emplace(entry.first, std::nullopt);
    }
  }
  // With "only-managed", uv would delete an environment that was made from another Python.
  command.variables["UV_PYTHON_PREFERENCE"] = "system";
  // classify_failure() searches for phrases, which line wrapping would break.
  command.variables["UV_NO_WRAP"] = "1";
  return command;
}

// uv has names for glibc 2.17, 2.28, and 2.31 to 2.40.
std::string uv_platform(const snapshot::Target& target) {
  std::int64_t minor = formats::Version::parse(target.glibc).value_or(formats::Version()).part(1);
  if (minor < 31) {
    minor = minor < 28 ? 17 : 28;
  }
  return fmt::format("{}-manylinux_2_{}", target.platform, std::min<std::int64_t>(minor, 40));
}

}  // namespace gpuready::install
