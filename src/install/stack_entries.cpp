#include "install/stack_entries.h"

#include "formats/toml_update.h"
#include "install/uv_tables.h"
#include "plan/builds.h"
#include "plan/supplies.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::string machine_marker(const plan::Stack& stack) {
  return fmt::format("sys_platform == 'linux' and platform_machine == '{}'", stack.build->platform);
}

class StackWriter {
public:
  StackWriter(const plan::Stack& stack, const plan::PlanProblem& problem, const project::Project& project,
              Purpose purpose, bool is_alone)
      : m_stack(stack), m_problem(problem), m_project(project), m_purpose(purpose), m_is_alone(is_alone) {}

  StackEntries write(const ResolverAids& aids) {
    formats::Json python;
    if (m_is_alone && m_purpose == Purpose::installing) {
      m_uv["environments"] = Strings{machine_marker(m_stack)};
      python = fmt::format("=={}.*", m_stack.python.series);
    }
    for (const std::string& text : m_problem.needs.added) {
      name_in_project(text);
    }
    state_torch(aids);
    for (const plan::Supply& supply : m_stack.supplies) {
      state_supply(supply);
    }
    if (m_stack.toolkit.kind == plan::ToolkitKind::python_packages && m_purpose != Purpose::exploring) {
      name_in_project(plan::filled_for(m_stack, m_problem.stacks.python_toolkit.requirement));
    }
    for (const auto& [name, url] : aids.chosen_files) {
      name_in_project(name);
      set_source(name, {{"url", url}});
    }
    state_other_builds(aids);
    state_unplanned_extensions();
    return {{{"project", {{"requires-python", python}, {"dependencies", m_dependencies}}},
             {"tool", {{"uv", m_uv}}}},
            m_wanted};
  }

private:
  std::string for_target(const std::string& text) const {
    return m_is_alone ? text : text + " ; " + target_marker(m_stack);
  }

  // uv applies [tool.uv.sources] only to packages that the project names itself.
  void name_in_project(const std::string& text) {
    const auto is_named = [&](const project::Dependency& own) {
      return own.name == text && (m_purpose != Purpose::installing || own.origin == "pyproject.toml");
    };
    const auto is_listed = [&](const project::Dependency& own) { return own.name == text; };
    if (!any(m_project.native.dependencies, is_named) && !any(m_project.copied.dependencies, is_listed)) {
      add_once(m_dependencies, for_target(text));
    }
  }

  void pin(const std::string& text) { m_uv["constraint-dependencies"].push_back(for_target(text)); }

  void set_source(const std::string& name, formats::Json source, bool is_for_all_platforms = false) {
    if (!m_is_alone && !is_for_all_platforms) {
      source["marker"] = target_marker(m_stack);
    }
    m_uv["sources"][name] = formats::Json::array({source});
  }

  // Without a version it stands for all.
  void state_metadata(const std::string& name, const std::string& version, const Strings& depends,
                      const Strings& extras = {}) {
    m_uv["dependency-metadata"].push_back(
        {{"name", name},
         {"version", version.empty() ? formats::Json() : formats::Json(version)},
         {"requires-dist", depends},
         {"provides-extras", extras.empty() ? formats::Json() : formats::Json(extras)}});
  }

  std::optional<std::string> state_torch_index(const ResolverAids& aids) {
    const project::Declarations declared = m_project.all();
    if (m_stack.source == plan::TorchSource::own_source && declared.sources.contains("torch")) {
      return declared.sources.at("torch").front().index;
    }
    if (m_stack.source != plan::TorchSource::torch_index) {
      return std::nullopt;
    }
    project::IndexEntry index{"pytorch-" + m_stack.build->tag(),
                              join_path(aids.torch_index, m_stack.build->tag()),
                              aids.is_default_index_down ? project::IndexEntry::Role::extra
                                                         : project::IndexEntry::Role::only_named_packages};
    const auto has_that_name = [&](const project::IndexEntry& other) { return other.name == index.name; };
    while (const project::IndexEntry* same = first(declared.indexes, has_that_name)) {
      if (same->url == index.url) {
        return index.name;
      }
      index.name += "-2";
    }
    m_uv["index"].push_back(index_table(index));
    return index.name;
  }

  void state_torch(const ResolverAids& aids) {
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
    // Such a torch imports beside NumPy 2, but cannot exchange arrays with it.
    const auto needs_numpy2 = [](const formats::Requirement& r) {
      return r.name == "numpy" && !r.accepts("1.26.4");
    };
    if (formats::is_older(m_stack.version, m_problem.catalog.about("torch").numpy2_from.value_or("")) &&
        !any(m_problem.request.requirements, needs_numpy2)) {
      pin("numpy<2");
    }
    for (const std::string& text : aids.torch_dependencies) {
      name_in_project(text);
    }
    const auto index = state_torch_index(aids);
    for (const std::string& name : names) {
      if (index && !m_problem.request.own_sources.contains(name)) {
        set_source(name, {{"index", *index}});
        if (m_problem.needs.includes(name)) {
          name_in_project(name);
        }
      }
    }
  }

  void state_supply(const plan::Supply& supply) {
    const catalog::Extension& known = m_problem.stacks.extension.at(supply.name);
    Strings depends = known.depends;
    append(depends, known.release(supply.version).depends);
    if (known.checkout) {
      m_wanted.push_back(supply.name);
    }
    const bool is_fetched_later = supply.kind != plan::SupplyKind::wheel || m_purpose == Purpose::exploring;
    if (known.unlisted && is_fetched_later && m_purpose != Purpose::installing) {
      m_uv["override-dependencies"].push_back(supply.name + " ; sys_platform == 'never'");
      std::for_each(depends.begin(), depends.end(), [&](const std::string& text) { name_in_project(text); });
    } else if (m_purpose == Purpose::exploring) {
      name_in_project(supply.name);
    } else if (known.checkout) {
      const catalog::Checkout& checkout = *known.checkout;
      name_in_project(checkout.installs_as);
      set_source(
          checkout.installs_as,
          {{"path", m_project.is_uv_project ? checkout.folder : "../" + checkout.folder}, {"editable", true}},
          true);
      state_metadata(checkout.installs_as, supply.version, depends);
    } else {
      state_release(supply.name, supply, known);
      for (const std::string& sibling : plan::siblings_of(supply, m_stack, m_problem)) {
        state_release(sibling, supply, known);
      }
      if (supply.kind == plan::SupplyKind::build) {
        state_build(supply, known, depends);
      }
    }
  }

  void state_release(const std::string& name, const plan::Supply& supply, const catalog::Extension& known) {
    name_in_project(name);
    if (const auto url = supply.urls.find(name); url != supply.urls.end()) {
      set_source(name, {{"url", url->second}});
    } else if (!known.unlisted && !names_own_repository(supply.name)) {
      pin(fmt::format("{}=={}", name, supply.version));
    }
  }

  bool names_own_repository(const std::string& name) const {
    return any(m_problem.needs.extensions,
               [&](const plan::NeededExtension& e) { return e.name == name && e.own_source; });
  }

  void state_build(const plan::Supply& supply, const catalog::Extension& known, const Strings& depends) {
    const catalog::BuildRecipe& recipe = *known.build;
    state_metadata(supply.name, supply.version, depends, known.extras);
    if (m_purpose == Purpose::installing) {
      formats::Json& tools = m_uv["extra-build-dependencies"][supply.name] = recipe.tools;
      tools.push_back({{"requirement", "torch"}, {"match-runtime", true}});
      m_uv["extra-build-variables"][supply.name] = plan::build_variables(supply, m_stack, m_problem);
    }
    if (recipe.git && !names_own_repository(supply.name)) {
      set_source(supply.name, {{"git", recipe.git->url}, {"rev", recipe.git->revision}}, true);
    }
  }

  // Source packages that the data does not know.
  void state_other_builds(const ResolverAids& aids) {
    const auto& known_tools = m_problem.stacks.build_tools;
    for (const auto& [name, modules] : aids.build_imports) {
      for (const std::string& module :
           filtered(modules, [&](const std::string& m) { return known_tools.contains(m); })) {
        formats::merge_values(m_uv["extra-build-dependencies"][name], Strings{known_tools.at(module)});
      }
    }
    for (const auto& [name, version] :
         m_purpose == Purpose::installing ? decltype(aids.unasked)() : aids.unasked) {
      state_metadata(name, version, {"torch"});
    }
    for (const std::string& name :
         m_purpose == Purpose::installing ? m_problem.facts.built_with_torch : Strings()) {
      formats::merge_values(m_uv["extra-build-dependencies"][name],
                            Strings{"torch==" + m_stack.version, "numpy", "packaging", "psutil", "ninja"});
      m_uv["extra-build-variables"][name] = plan::common_build_variables(m_stack, m_problem);
    }
  }

  // uv would run setup.py, without torch, for an extension that it meets unplanned or on another platform.
  void state_unplanned_extensions() {
    for (const auto& entry : m_problem.stacks.extension) {
      const std::string& name = entry.first;
      const bool planned =
          any(m_stack.supplies, [&](const plan::Supply& supply) { return supply.name == name; });
      const bool is_optional =
          any(m_project.optional_requirements, [&](const formats::Requirement& r) { return r.name == name; });
      bool may_be_met = planned ? m_purpose == Purpose::exploring : !m_problem.needs.includes(name);
      if (m_purpose == Purpose::installing) {
        may_be_met = (planned || is_optional) && !m_is_alone && !entry.second.unlisted;
      }
      if (may_be_met && entry.second.build) {
        state_metadata(name, "", entry.second.depends, entry.second.extras);
      }
    }
  }

  const plan::Stack& m_stack;
  const plan::PlanProblem& m_problem;
  const project::Project& m_project;
  Purpose m_purpose;
  bool m_is_alone;
  Strings m_dependencies;
  Strings m_wanted;
  formats::Json m_uv = formats::Json::object();
};

}  // namespace

std::string target_marker(const plan::Stack& stack) {
  return fmt::format("{} and python_version == '{}'", machine_marker(stack), stack.python.series);
}

StackEntries stack_entries(const plan::Stack& stack, const plan::PlanProblem& problem,
                           const project::Project& project, const ResolverAids& aids, Purpose purpose,
                           bool is_for_target_alone) {
  return StackWriter(stack, problem, project, purpose, is_for_target_alone).write(aids);
}

}  // namespace gpuready::install
