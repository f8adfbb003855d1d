#include "plan/shell_settings.h"

#include "util/ranges.h"

namespace gpuready::plan {
namespace {

std::string quoted_for(Shell shell, std::string_view word) {
  const std::string posix = shell_quote(word);
  if (shell != Shell::fish || posix == word) {
    // zsh expands a word that starts with an equals sign, as NCCL's exact matches do.
    return shell == Shell::zsh && posix.starts_with('=') ? "'" + posix + "'" : posix;
  }
  return "'" + replace_all(replace_all(word, "\\", "\\\\"), "'", "\\'") + "'";
}

std::string module_lines(const Strings& modules, Shell shell) {
  const std::string names =
      join(mapped(modules, [&](const std::string& name) { return quoted_for(shell, name); }), " ");
  const std::string complaint = fmt::format(
      "echo {} {} >&2", quoted_for(shell, "gpuready env: this shell has no module command, to load"), names);
  return shell == Shell::fish
             ? fmt::format("if type -q module\n  module purge\n  module load {}\nelse\n  {}\nend\n", names,
                           complaint)
             : fmt::format(
                   "if command -v module >/dev/null; then\n  module purge\n  module load {}\nelse\n  "
                   "{}\nfi\n",
                   names, complaint);
}

std::string prepend_line(const std::string& name, const std::string& folder, Shell shell) {
  const std::string word = quoted_for(shell, folder);
  return shell == Shell::fish
             ? fmt::format("contains -- {1} ${0}; or set -gx --path {0} {1} ${0}\n", name, word)
             : fmt::format(
                   "case \":${{{0}-}}:\" in *:{1}:*) ;; *) export {0}={1}\"${{{0}:+:${0}}}\" ;; esac\n", name,
                   word);
}

}  // namespace

Result<void> ShellSettings::validate() const {
  Strings names = unset;
  append(names, mapped(set, [](const auto& entry) { return entry.first; }));
  append(names, mapped(prepend, [](const auto& entry) { return entry.first; }));
  if (const auto* bad = first(names, [](const std::string& name) { return !is_variable_name(name); })) {
    return fail("'{}' is not a variable's name", *bad);
  }
  if (const auto* bad =
          first(modules, [](const std::string& name) { return name.empty() || name.front() == '-'; })) {
    return fail("'{}' is not a module's name", *bad);
  }
  return {};
}

ShellSettings ShellSettings::merged(const ShellSettings& own, const std::string& folder) const {
  ShellSettings result{own.modules.empty() ? modules : own.modules, own.set, own.prepend, own.unset};
  for (const auto& entry : set) {
    if (!has(own.unset, entry.first)) {
      result.set.insert(entry);
    }
  }
  for (const std::string& name : unset) {
    if (!own.set.contains(name)) {
      add_once(result.unset, name);
    }
  }
  for (const auto& [name, folders] : prepend) {
    append(result.prepend[name], folders);
  }
  for (auto& entry : result.set) {
    entry.second = replace_all(entry.second, "{project}", folder);
  }
  for (auto& entry : result.prepend) {
    entry.second =
        mapped(entry.second, [&](const std::string& path) { return replace_all(path, "{project}", folder); });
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
    const std::string old = changes.contains(name)     ? changes[name].value_or("")
                            : variables.contains(name) ? variables.at(name)
                                                       : "";
    Strings parts =
        filtered(folders, [&](const std::string& folder) { return !has(split(old, ':'), folder); });
    append(parts, old.empty() ? Strings() : Strings{old});
    changes[name] = join(parts, ":");
  }
  return changes;
}

std::string shell_lines(const ShellSettings& settings, const std::optional<std::string>& environment,
                        Shell shell) {
  const bool fish = shell == Shell::fish;
  // Activating again would otherwise put back the PATH from before the modules were loaded.
  std::string text = !environment ? ""
                     : fish       ? "functions -q deactivate; and deactivate\n"
                                  : "if typeset -f deactivate >/dev/null; then deactivate; fi\n";
  text += settings.modules.empty() ? "" : module_lines(settings.modules, shell);
  for (const std::string& name : settings.unset) {
    text +=
        fish ? fmt::format("set -q {0}; and set -e {0}; or true\n", name) : fmt::format("unset {}\n", name);
  }
  for (const auto& [name, value] : settings.set) {
    text += fish ? fmt::format("set -gx {} {}\n", name, quoted_for(shell, value))
                 : fmt::format("export {}={}\n", name, quoted_for(shell, value));
  }
  for (const auto& [name, folders] : settings.prepend) {
    for (const std::string& folder : Strings(folders.rbegin(), folders.rend())) {
      text += prepend_line(name, folder, shell);
    }
  }
  if (environment) {
    text += fmt::format("source {}\n",
                        quoted_for(shell, *environment + (fish ? "/bin/activate.fish" : "/bin/activate")));
  }
  return text;
}

}  // namespace gpuready::plan
