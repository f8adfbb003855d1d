#include "repair/project_lock.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/toml_update.h"
#include "install/credentials.h"
#include "install/uv_tables.h"
#include "os/files.h"
#include "plan/problem.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

using LockEntries = std::vector<project::LockedPackage>;

bool has_entry(const LockEntries& lock, const std::string& name, const std::string& version) {
  return any(lock, [&](const project::LockedPackage& entry) {
    return entry.name == name && formats::Version::parse(entry.version) == formats::Version::parse(version);
  });
}

class LockUpdate {
public:
  LockUpdate(const PackagePlan& plan, const snapshot::Environment& environment, const SearchTools& tools,
             const UndoRecord& record)
      : m_plan(plan), m_environment(environment), m_tools(tools), m_record(record) {}

  install::StepResult run() {
    const LockEntries before = TRY(read_lock());
    Strings names = m_plan.involved;
    for (const auto& [name, change] : m_plan.changes) {
      names.push_back(name);
      TRY(change.adds_source ? add_source(change) : Result<void>());
      if (!change.project_list.empty()) {
        formats::Json more;
        more[formats::Json::json_pointer(change.project_list)] = Strings{name};
        TRY(edit_pyproject(more));
      }
    }
    TRY(lock_again(names, before));
    // What uv moved or added on the way must match the environment too.
    const LockEntries after = TRY(read_lock());
    for (const project::LockedPackage& entry : after) {
      if (!has_entry(before, entry.name, entry.version)) {
        names.push_back(entry.name);
      }
    }
    return lock_again(names, after);
  }

private:
  Result<LockEntries> read_lock() const {
    return os::read_text(m_project.lock_path())
        .and_then(project::parse_lock_file)
        .map_error(project::error_in(m_project.lock_path()));
  }

  Result<void> save_once(const std::string& path) {
    return m_saved.insert(path).second ? m_record.save_file(path) : Result<void>();
  }

  Result<void> edit_pyproject(const formats::Json& more) {
    const install::ManagedProject now = TRY(install::ManagedProject::open(m_project.folder));
    formats::Json wanted = now.stored;
    formats::merge_values(wanted, more);
    const std::string text =
        TRY(formats::update_toml(now.text.value_or(""), wanted).map_error(project::error_in(now.path())));
    TRY(save_once(now.path()));
    m_is_stale = true;
    return os::write_file(now.path(), text);
  }

  // untranslated: marker syntax
  std::string python_marker() const {
    return fmt::format("python_version == '{}'", formats::major_minor(m_environment.python.version));
  }

  Result<void> add_source(const Change& change) {
    formats::Json uv;
    formats::Json& source = uv["sources"][change.name];
    // untranslated: marker syntax
    source["marker"] = fmt::format("sys_platform == 'linux' and platform_machine == '{}' and {}",
                                   m_environment.python.platform, python_marker());
    if (std::string_view url = change.url; consume_prefix(url, "git+")) {
      source = {{"git", url.substr(0, url.rfind('@'))}, {"rev", url.substr(url.rfind('@') + 1)}};
    } else if (!url.empty()) {
      source["url"] = url;
    } else {
      const std::string name = install::index_name_for(change.index, m_project.stored_indexes());
      source["index"] = name;
      if (!has_name(m_project.stored_indexes(), name)) {
        uv["index"].push_back(
            install::index_table({name, change.index, project::IndexEntry::Role::only_named_packages}));
      }
    }
    return edit_pyproject({{"tool", {{"uv", uv}}}});
  }

  std::optional<std::string> final_version(const std::string& name) const {
    if (const Change* change = find_mapped(m_plan.changes, name)) {
      return change->url.empty() ? change->to : std::nullopt;
    }
    const snapshot::Package* package = m_environment.package(name);
    return package != nullptr && !package->location ? std::optional(package->version) : std::nullopt;
  }

  install::StepResult run_lock(const Strings& pins, const std::string& marker) const {
    Strings arguments{"lock", "--python", m_environment.python.interpreter};
    for (const std::string& pin : pins) {
      arguments.push_back("--upgrade-package=" + project::with_marker(pin, marker));
    }
    return install::run_uv_step(m_tools.uv.command(m_project.folder, arguments));
  }

  install::StepResult lock_again(const Strings& names, const LockEntries& lock) {
    Strings pins;
    for (const std::string& name : names) {
      const auto version = final_version(name);
      if (version && has_name(lock, name) && m_tools.inputs.pin_against(name, *version) == nullptr) {
        // A build such as +cu126 comes from its source, and other platforms do not have it.
        add_once(pins, fmt::format("{}=={}", name, plan::public_version(*version)));
        m_is_stale |= !has_entry(lock, name, *version);
      }
    }
    if (!std::exchange(m_is_stale, false)) {
      return {};
    }
    TRY(save_once(m_project.lock_path()));
    const install::StepResult done = run_lock(pins, "");
    // The project may also be locked for Pythons that these releases do not support.
    return done || os::interruption() != 0 ? done : run_lock(pins, python_marker());
  }

  const PackagePlan& m_plan;
  const snapshot::Environment& m_environment;
  const SearchTools& m_tools;
  const UndoRecord& m_record;
  const install::ManagedProject& m_project = m_tools.inputs.managed;
  std::set<std::string> m_saved;
  bool m_is_stale = false;
};

// Whether [project.dependencies] brings the package, directly or through others.
bool is_needed_at_run_time(const std::string& name, const snapshot::Environment& environment,
                           const Strings& listed) {
  Strings users{name};
  for (std::size_t i = 0; i < users.size(); ++i) {
    for (std::string& user : dependents_of(users[i], environment)) {
      add_once(users, std::move(user));
    }
  }
  return any(users, [&](const std::string& user) { return has(listed, user); });
}

}  // namespace

void plan_project_edits(Changes& changes, const snapshot::Environment& environment,
                        const SearchTools& tools) {
  const RepairInputs& inputs = tools.inputs;
  const Strings listed =
      mapped(formats::texts_in(inputs.managed.stored, "/project/dependencies"), project::requirement_name);
  for (auto& [name, change] : changes) {
    if (inputs.locked.empty() || !change.to) {
      continue;
    }
    change.adds_source =
        has_name(inputs.locked, name) && !inputs.managed.has_stored_source(name) &&
        (!change.url.empty() || (!change.index.empty() && change.index != tools.kept.index_of(name)));
    const bool is_undeclared =
        has_name(inputs.locked, change.needed_by) && dependents_of(name, environment).empty();
    // uv applies a source only to a package that the project names itself.
    if ((is_undeclared || change.adds_source) && !has_name(inputs.project.native.dependencies, name)) {
      change.project_list =
          is_needed_at_run_time(is_undeclared ? change.needed_by : name, environment, listed)
              ? "/project/dependencies"
              : "/dependency-groups/dev";
    }
  }
}

install::StepResult update_project_lock(const PackagePlan& plan, const snapshot::Environment& environment,
                                        const SearchTools& tools, const UndoRecord& record) {
  return tools.inputs.locked.empty() ? install::StepResult()
                                     : LockUpdate(plan, environment, tools, record).run();
}

}  // namespace gpuready::repair
