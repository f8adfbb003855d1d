#include "plan/shell_settings.h"

#include "util/placeholders.h"
#include "util/ranges.h"

namespace gpuready::plan {
namespace {

struct ShellSyntax {
  std::string_view deactivate;
  std::string_view load_modules;  // {0}: the names; {1}: an error message
  std::string_view unset;         // {0}: the variable
  std::string_view set;           // {0}: the variable; {1}: the value
  std::string_view prepend;       // {0}: the variable; {1}: the folder
  std::string_view activate_script;
};

// untranslated: shell code
constexpr ShellSyntax k_posix_syntax{
    "if typeset -f deactivate >/dev/null; then deactivate; fi\n",
    "if command -v module >/dev/null; then\n  module purge\n  module load {0}\nelse\n  echo {1} >&2\nfi\n",
    "unset {0}\n",
    "export {0}={1}\n",
    "case \":${{{0}-}}:\" in *:{1}:*) ;; *) export {0}={1}\"${{{0}:+:${0}}}\" ;; esac\n",
    "/bin/activate"};

// untranslated: shell code
constexpr ShellSyntax k_fish_syntax{
    "functions -q deactivate; and deactivate\n",
    "if type -q module\n  module purge\n  module load {0}\nelse\n  echo {1} >&2\nend\n",
    "set -q {0}; and set -e {0}; or true\n",
    "set -gx {0} {1}\n",
    "contains -- {1} ${0}; or set -gx --path {0} {1} ${0}\n",
    "/bin/activate.fish"};

std::string quote_for(Shell shell, std::string_view word) {
  const std::string posix = shell_quote(word);
  if (shell == Shell::fish && posix != word) {
    return "'" + replace_all(replace_all(word, "\\", "\\\\"), "'", "\\'") + "'";
  }
  // zsh expands a word that starts with an equals sign, such as NCCL's "=eth0".
  return shell == Shell::zsh && posix.starts_with('=') ? "'" + posix + "'" : posix;
}

}  // namespace

Result<void> ShellSettings::validate() const {
  Strings names = unset;
  append(names, mapped(set, [](const auto& entry) { return entry.first; }));
  append(names, mapped(prepend, [](const auto& entry) { return entry.first; }));
  if (const auto* bad = first(names, [](const std::string& name) { return !is_variable_name(name); })) {
    return fail("'{name}' is not a variable's name", *bad);
  }
  if (const auto* bad =
          first(modules, [](const std::string& name) { return name.empty() || name.front() == '-'; })) {
    return fail("'{name}' is not a module's name", *bad);
  }
  return {};
}

ShellSettings ShellSettings::merged(const ShellSettings& user, const std::string& folder) const {
  ShellSettings result{user.modules.empty() ? modules : user.modules, user.set, user.prepend, user.unset};
  for (const auto& entry : set) {
    if (!has(user.unset, entry.first)) {
      result.set.insert(entry);
    }
  }
  for (const std::string& name : unset) {
    if (!user.set.contains(name)) {
      add_once(result.unset, name);
    }
  }
  for (const auto& [name, folders] : prepend) {
    append(result.prepend[name], folders);
  }
  const auto fill = [&](const std::string& text) {
    return fill_known_placeholders(text, {{"project", folder}});
  };
  for (auto& [name, value] : result.set) {
    value = fill(value);
  }
  for (auto& [name, folders] : result.prepend) {
    folders = mapped(folders, fill);
  }
  return result;
}

std::map<std::string, std::optional<std::string>> ShellSettings::applied_to(
    const std::map<std::string, std::string>& variables) const {
  std::map<std::string, std::optional<std::string>> changes(set.begin(), set.end());
  for (const std::string& name : unset) {
    changes[name] = std::nullopt;
  }
  for (const auto& [name, folders] : prepend) {
    const std::string old = mapped_or(changes, name, mapped_or(variables, name)).value_or("");
    Strings parts = filtered(folders, [&](const auto& folder) { return !has(split(old, ':'), folder); });
    if (!old.empty()) {
      parts.push_back(old);
    }
    changes[name] = join(parts, ":");
  }
  return changes;
}

std::string shell_lines(const ShellSettings& settings, const std::optional<std::string>& environment,
                        Shell shell) {
  const ShellSyntax& syntax = shell == Shell::fish ? k_fish_syntax : k_posix_syntax;
  const auto quote = [&](const std::string& word) { return quote_for(shell, word); };
  // Without deactivating, a second activation would restore the PATH from before the modules were loaded.
  std::string text(environment ? syntax.deactivate : "");
  if (!settings.modules.empty()) {
    text += fmt::format(fmt::runtime(syntax.load_modules), join(mapped(settings.modules, quote), " "),
                        quote(tr("gpuready env: this shell has no module command, to load {modules}",
                                 join(settings.modules, " "))));
  }
  for (const std::string& name : settings.unset) {
    text += fmt::format(fmt::runtime(syntax.unset), name);
  }
  for (const auto& [name, value] : settings.set) {
    text += fmt::format(fmt::runtime(syntax.set), name, quote(value));
  }
  for (const auto& [name, folders] : settings.prepend) {
    for (const std::string& folder : Strings(folders.rbegin(), folders.rend())) {
      text += fmt::format(fmt::runtime(syntax.prepend), name, quote(folder));
    }
  }
  if (environment) {
    text += fmt::format("source {}\n", quote(*environment + std::string(syntax.activate_script)));
  }
  return text;
}

}  // namespace gpuready::plan
