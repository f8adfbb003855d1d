#include "report/remedy.h"

#include "report/arguments.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::report {
namespace {

// Builds the shell command of a remedy. Untrusted text enters only after require() has validated its kind.
// untranslated: shell commands
class CommandBuilder {
public:
  enum class Mode { real, example };

  CommandBuilder(const Remedy& remedy, Mode mode) : m_remedy(remedy), m_mode(mode) {}

  std::optional<std::string> build() {
    switch (m_remedy.action) {
      case Action::set_variable:
        add("export");
        add_assignments();
        break;
      case Action::unset_variable:
        add("unset");
        add_arguments(ArgumentKind::variable);
        break;
      case Action::prepend_folder:
        add_prepend();
        break;
      case Action::remove_lock:
        add("rm");
        add_arguments(ArgumentKind::lock_file);
        break;
      case Action::uninstall:
        add_pip("uninstall");
        add_arguments(ArgumentKind::package);
        break;
      case Action::install:
      case Action::upgrade:
      case Action::replace:
      case Action::build_with_torch:
        add_install();
        break;
      case Action::reinstall:
      case Action::restore:
        add_reinstall();
        break;
      case Action::rebuild:
      case Action::build:
        add_assignments();
        add_rebuild();
        break;
      case Action::setup:
        add_gpuready_command();
        break;
      case Action::script_install:
        add(m_remedy.arguments.empty() ? m_remedy.script
                                       : replace_all(m_remedy.script, "VERSION",
                                                     value(ArgumentKind::version, m_remedy.arguments[0])));
        break;
    }
    return m_valid ? std::optional(join(m_words, " ")) : std::nullopt;
  }

private:
  static constexpr std::string_view k_reinstall_flags = "--force-reinstall --no-deps --no-cache-dir";

  void add(std::string_view text) { m_words.emplace_back(text); }

  std::string quoted(std::string_view text) const {
    return m_mode == Mode::example && matches_pattern("*<*>*", text) ? std::string(text)
                                                                     : pasteable_word(text);
  }

  void require(ArgumentKind kind, std::string_view text) {
    m_valid = m_valid && (m_mode == Mode::example || is_valid_argument(kind, text));
  }

  std::string value(ArgumentKind kind, std::string_view text) {
    require(kind, text);
    return quoted(text);
  }

  void add_arguments(ArgumentKind kind) {
    for (const std::string& argument : m_remedy.arguments) {
      add(value(kind, argument));
    }
  }

  void add_assignments() {
    for (const std::string& argument : m_remedy.arguments) {
      require(ArgumentKind::assignment, argument);
      const auto [name, content] = split_once(argument, "=");
      add(name == argument ? argument : fmt::format("{}={}", name, quoted(content)));
    }
  }

  void add_prepend() {
    m_valid = m_remedy.arguments.size() == 2;
    if (m_valid) {
      const std::string name = value(ArgumentKind::variable, m_remedy.arguments[0]);
      add(fmt::format("export {0}={1}${{{0}:+:${0}}}", name,
                      value(ArgumentKind::search_folder, m_remedy.arguments[1])));
    }
  }

  // These arguments include options. Validating "=" + argument waives only the rule against a leading dash.
  void add_gpuready_command() {
    add("gpuready");
    for (const std::string& argument : m_remedy.arguments) {
      require(ArgumentKind::word, "=" + argument);
      add(quoted(argument));
    }
  }

  void add_pip(std::string_view verb) {
    const PackageInstaller& installer = m_remedy.installer;
    if (installer.tool == PackageTool::uv) {
      add(fmt::format("uv pip {}", verb));
      if (installer.python) {
        add("--python " + value(ArgumentKind::python, *installer.python));
      }
      return;
    }
    if (installer.python) {
      add(value(ArgumentKind::python, *installer.python) + " -m");
    }
    add(verb == "uninstall" ? "pip uninstall --yes" : "pip install");
  }

  void add_index() {
    if (m_remedy.package.kind == OriginKind::index && !m_remedy.package.place.empty()) {
      // uv gives --index-url the lowest priority, so it gets --index.
      add(m_remedy.installer.tool == PackageTool::uv ? "--index-strategy first-index --index"
                                                     : "--index-url");
      add(value(ArgumentKind::package_location, m_remedy.package.place));
    }
  }

  void add_install() {
    add_pip("install");
    if (m_remedy.action == Action::upgrade) {
      add("--upgrade");
    } else if (m_remedy.action == Action::replace) {
      add(k_reinstall_flags);
    } else if (m_remedy.action == Action::build_with_torch) {
      add("--no-build-isolation");
    }
    add_index();
    add_arguments(ArgumentKind::requirement);
  }

  // `version` counts only for a package from an index.
  void add_package(const std::string& version) {
    const PackageOrigin& package = m_remedy.package;
    add_index();
    if (package.kind == OriginKind::editable) {
      add("--editable");
    }
    if (package.kind != OriginKind::index) {
      add(value(ArgumentKind::package_location, package.place));
      return;
    }
    const std::string name = value(ArgumentKind::package, package.name);
    add(version.empty() ? name : fmt::format("{}=={}", name, value(ArgumentKind::version, version)));
  }

  void add_reinstall() {
    if (m_remedy.installer.tool == PackageTool::conda) {
      add(fmt::format("conda install --prefix {} --force-reinstall",
                      value(ArgumentKind::path, m_remedy.installer.prefix)));
      add(value(ArgumentKind::package, m_remedy.package.name));
      return;
    }
    add_pip("install");
    add(k_reinstall_flags);
    add_package(m_remedy.package.version);
  }

  void add_rebuild() {
    add_pip("install");
    add(k_reinstall_flags);
    add("--no-build-isolation");
    if (m_remedy.action == Action::rebuild && m_remedy.package.kind == OriginKind::index) {
      add("--no-binary " + value(ArgumentKind::package, m_remedy.package.name));
    }
    add_package("");
  }

  const Remedy& m_remedy;
  Mode m_mode;
  Strings m_words;
  bool m_valid = true;
};

}  // namespace

bool Remedy::lacks_origin() const {
  switch (action) {
    case Action::upgrade:
    case Action::replace:
    case Action::build_with_torch:
      return package.kind != OriginKind::index;
    case Action::reinstall:
    case Action::restore:
      return package.kind == OriginKind::unknown;
    case Action::rebuild:
    case Action::build:
      return package.kind == OriginKind::unknown || package.place.ends_with(".whl");
    default:
      return false;
  }
}

std::optional<std::string> shell_text(const Remedy& remedy) {
  return remedy.lacks_origin() ? std::nullopt : CommandBuilder(remedy, CommandBuilder::Mode::real).build();
}

std::string example_text(Action action, Strings arguments) {
  const Remedy remedy{
      action,
      action == Action::setup ? Strings{"setup", "torch", "--dir", "new-project"} : std::move(arguments),
      {},
      {"<package>", "<version>", OriginKind::index},
      "<script_install>"};
  return CommandBuilder(remedy, CommandBuilder::Mode::example).build().value_or("");
}

std::vector<Remedy> package_remedies(const PackageInstaller& installer, const PackageOrigin& package,
                                     const std::map<std::string, std::string>& build_variables) {
  std::vector<Remedy> remedies{{Action::install, {}, installer}, {Action::uninstall, {}, installer}};
  if (package.name.empty()) {
    return remedies;
  }
  const Strings switches =
      mapped(build_variables, [](const auto& entry) { return entry.first + "=" + entry.second; });
  remedies.push_back({Action::upgrade, {}, installer, package});
  remedies.push_back({Action::build_with_torch, {}, installer, package});
  remedies.push_back({Action::reinstall, {}, installer, package});
  remedies.push_back({Action::build, switches, installer, package});
  // pip must not overwrite a package that conda installed.
  if (installer.tool != PackageTool::conda) {
    remedies.push_back({Action::replace, {}, installer, package});
    remedies.push_back(
        {Action::rebuild, package.kind == OriginKind::index ? Strings() : switches, installer, package});
  }
  return remedies;
}

}  // namespace gpuready::report
