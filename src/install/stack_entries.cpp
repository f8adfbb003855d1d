// Expresses a stack in uv's project settings, so that a plain `uv sync` installs the same as setup does.
// Versions become constraints, wheels and indexes become sources, and extensions get static metadata, because
// their setup.py cannot run until torch is installed.
#include "install/stack_entries.h"

#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::string machine_marker(const plan::Stack& stack) {
  // untranslated: marker syntax
  return fmt::format("sys_platform == 'linux' and platform_machine == '{}'", stack.build->platform);
}

class StackEntryBuilder {
public:
  StackEntryBuilder(const plan::Stack& stack, const plan::PlanProblem& problem,
                    const project::Project& project, Purpose purpose, bool is_target_only)
      : m_stack(stack),
        m_problem(problem),
        m_project(project),
        m_purpose(purpose),
        m_is_target_only(is_target_only) {}

  StackEntries build(const ResolverHints& hints) {
    formats::Json python;
    if (m_is_target_only && m_purpose == Purpose::installing) {
      m_uv["environments"] = Strings{machine_marker(m_stack)};
      python = fmt::format("=={}.*", m_stack.python.series);
    }
    for (const std::string& text : m_problem.needs.added) {
      add_dependency(text);
    }
    add_torch(hints);
    for (const plan::ExtensionSource& extension : m_stack.extensions) {
      add_extension(extension);
    }
    if (m_stack.toolkit.kind == plan::ToolkitKind::python_packages && m_purpose != Purpose::exploring) {
      add_dependency(plan::fill_placeholders_for(m_stack, m_problem.stacks.python_toolkit.requirement));
    }
    for (const auto& [name, url] : hints.chosen_files) {
      add_dependency(name);
      set_source(name, {{"url", url}});
    }
    add_unknown_builds(hints);
    add_unplanned_extensions();
    return {{{"project", {{"requires-python", python}, {"dependencies", m_dependencies}}},
             {"tool", {{"uv", m_uv}}}},
            m_wanted};
  }

private:
  std::string for_target(const std::string& text) const {
    return m_is_target_only ? text : text + " ; " + target_marker(m_stack);
  }

  // uv applies [tool.uv.sources] only to packages that the project names itself.
  void add_dependency(const std::string& text) {
    const auto is_direct = [&](const project::Dependency& line) {
      return line.name == text && (m_purpose != Purpose::installing || line.is_in_project_table());
    };
    if (!any(m_project.native.dependencies, is_direct) && !has_name(m_project.copied.dependencies, text)) {
      add_once(m_dependencies, for_target(text));
    }
  }

  void pin(const std::string& text) { m_uv["constraint-dependencies"].push_back(for_target(text)); }

  // Only a wheel or an index needs the marker: a repository or a folder suits every platform.
  void set_source(const std::string& name, formats::Json source) {
    if (!m_is_target_only && (source.contains("url") || source.contains("index"))) {
      source["marker"] = target_marker(m_stack);
    }
    m_uv["sources"][name] = formats::Json::array({source});
  }

  // With an empty `version`, the metadata applies to all versions.
  void add_static_metadata(const std::string& name, const std::string& version, const Strings& depends,
                           const Strings& extras = {}) {
    m_uv["dependency-metadata"].push_back(
        {{"name", name},
         {"version", version.empty() ? formats::Json() : formats::Json(version)},
         {"requires-dist", depends},
         {"provides-extras", extras.empty() ? formats::Json() : formats::Json(extras)}});
  }

  std::optional<std::string> add_torch_index(const ResolverHints& hints) {
    const project::Declarations declared = m_project.all();
    if (m_stack.source == plan::TorchSource::own_source && declared.sources.contains("torch")) {
      return declared.sources.at("torch").front().index;
    }
    if (m_stack.source != plan::TorchSource::torch_index) {
      return std::nullopt;
    }
    project::IndexEntry index{"pytorch-" + m_stack.build->tag(),
                              join_path(hints.torch_index, m_stack.build->tag()),
                              hints.is_default_index_down ? project::IndexEntry::Role::extra
                                                          : project::IndexEntry::Role::only_named_packages};
    while (const project::IndexEntry* same = find_by_name(declared.indexes, index.name)) {
      if (same->url == index.url) {
        return index.name;
      }
      index.name += "-2";
    }
    m_uv["index"].push_back(index_table(index));
    return index.name;
  }

  void add_torch(const ResolverHints& hints) {
    if (m_purpose == Purpose::exploring) {
      pin("torch<=" + m_stack.version);
      return;
    }
    pin("torch==" + m_stack.version);
    Strings names{"torch"};
    for (const auto& [name, version] : m_stack.release->companions) {
      pin(fmt::format("{}=={}", name, version));
      names.push_back(name);
    }
    // An older torch can be imported together with NumPy 2, but cannot exchange arrays with it.
    const auto needs_numpy2 = [](const formats::Requirement& r) {
      return r.name == "numpy" && !r.accepts("1.26.4");
    };
    if (formats::is_older(m_stack.version, m_problem.catalog.about("torch").numpy2_from.value_or("")) &&
        !any(m_problem.request.requirements, needs_numpy2)) {
      pin("numpy<2");
    }
    for (const std::string& text : hints.torch_dependencies) {
      add_dependency(text);
    }
    const auto index = add_torch_index(hints);
    for (const std::string& name : names) {
      if (index && !m_problem.request.own_sources.contains(name)) {
        set_source(name, {{"index", *index}});
        if (m_problem.needs.includes(name)) {
          add_dependency(name);
        }
      }
    }
  }

  void add_extension(const plan::ExtensionSource& extension) {
    const catalog::Extension& known = m_problem.stacks.extension.at(extension.name);
    Strings depends = known.depends;
    append(depends, known.release(extension.version).depends);
    if (known.checkout) {
      m_wanted.push_back(extension.name);
    }
    const bool is_fetched_later =
        extension.kind != plan::SourceKind::wheel || m_purpose == Purpose::exploring;
    if (known.unlisted && is_fetched_later && m_purpose != Purpose::installing) {
      m_uv["override-dependencies"].push_back(project::exclusion_override(extension.name));
      std::for_each(depends.begin(), depends.end(), [&](const std::string& text) { add_dependency(text); });
    } else if (m_purpose == Purpose::exploring) {
      add_dependency(extension.name);
    } else if (known.checkout) {
      const catalog::Checkout& checkout = *known.checkout;
      add_dependency(checkout.installs_as);
      set_source(checkout.installs_as,
                 {{"path", m_project.is_uv_project ? checkout.folder : "../" + checkout.folder},
                  {"editable", true}});
      add_static_metadata(checkout.installs_as, extension.version, depends);
    } else {
      add_release(extension.name, extension, known);
      for (const std::string& sibling : plan::siblings_of(extension, m_stack, m_problem)) {
        add_release(sibling, extension, known);
      }
      if (extension.kind == plan::SourceKind::build) {
        add_build(extension, known, depends);
      }
    }
  }

  void add_release(const std::string& name, const plan::ExtensionSource& extension,
                   const catalog::Extension& known) {
    add_dependency(name);
    if (const std::string* url = find_mapped(extension.urls, name)) {
      set_source(name, {{"url", *url}});
    } else if (!known.unlisted && !has_user_source(extension.name)) {
      pin(fmt::format("{}=={}", name, extension.version));
    }
  }

  bool has_user_source(const std::string& name) const {
    return any(m_problem.needs.extensions,
               [&](const plan::NeededExtension& e) { return e.name == name && e.own_source; });
  }

  void add_build(const plan::ExtensionSource& extension, const catalog::Extension& known,
                 const Strings& depends) {
    const catalog::BuildRecipe& recipe = *known.build;
    add_static_metadata(extension.name, extension.version, depends, known.extras);
    if (m_purpose == Purpose::installing) {
      formats::Json& tools = m_uv["extra-build-dependencies"][extension.name] = recipe.tools;
      tools.push_back({{"requirement", "torch"}, {"match-runtime", true}});
      m_uv["extra-build-variables"][extension.name] = plan::build_variables(extension, m_stack, m_problem);
    }
    if (recipe.git && !has_user_source(extension.name)) {
      set_source(extension.name, {{"git", recipe.git->url}, {"rev", recipe.git->revision}});
    }
  }

  // Source packages that have no recipe in data/stacks.
  void add_unknown_builds(const ResolverHints& hints) {
    const auto& known_tools = m_problem.stacks.build_tools;
    for (const auto& [name, modules] : hints.build_imports) {
      for (const std::string& module : modules) {
        if (known_tools.contains(module)) {
          formats::merge_values(m_uv["extra-build-dependencies"][name], Strings{known_tools.at(module)});
        }
      }
    }
    if (m_purpose != Purpose::installing) {
      for (const auto& [name, version] : hints.assumed_metadata) {
        add_static_metadata(name, version, {"torch"});
      }
      return;
    }
    for (const std::string& name : m_problem.facts.built_with_torch) {
      formats::merge_values(m_uv["extra-build-dependencies"][name],
                            Strings{"torch==" + m_stack.version, "numpy", "packaging", "psutil", "ninja"});
      m_uv["extra-build-variables"][name] = plan::common_build_variables(m_stack, m_problem);
    }
  }

  // uv may also resolve an extension that is not planned, or one for another platform. Without static
  // metadata, it would run that extension's setup.py, which fails without torch.
  void add_unplanned_extensions() {
    for (const auto& [name, known] : m_problem.stacks.extension) {
      const bool planned = has_name(m_stack.extensions, name);
      const bool is_optional = has_name(m_project.optional_requirements, name);
      bool may_be_resolved = planned ? m_purpose == Purpose::exploring : !m_problem.needs.includes(name);
      if (m_purpose == Purpose::installing) {
        may_be_resolved = (planned || is_optional) && !m_is_target_only && !known.unlisted;
      }
      if (may_be_resolved && known.build) {
        add_static_metadata(name, "", known.depends, known.extras);
      }
    }
  }

  const plan::Stack& m_stack;
  const plan::PlanProblem& m_problem;
  const project::Project& m_project;
  Purpose m_purpose;
  bool m_is_target_only;
  Strings m_dependencies;
  Strings m_wanted;
  formats::Json m_uv = formats::Json::object();
};

}  // namespace

std::string target_marker(const plan::Stack& stack) {
  // untranslated: marker syntax
  return fmt::format("{} and python_version == '{}'", machine_marker(stack), stack.python.series);
}

StackEntries stack_entries(const plan::Stack& stack, const plan::PlanProblem& problem,
                           const project::Project& project, const ResolverHints& hints, Purpose purpose,
                           bool is_target_only) {
  return StackEntryBuilder(stack, problem, project, purpose, is_target_only).build(hints);
}

}  // namespace gpuready::install
