#include "install/environment_sync.h"

#include "os/file_writing.h"
#include "os/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

bool went_well(const Result<os::Completion>& completion) {
  return completion && completion->succeeded();
}

Strings installed_names(const ProjectEnvironment& environment) {
  return mapped(environment.packages(), [](const InstalledPackage& package) { return package.name; });
}

Strings names_not_in(const Strings& names, const Strings& others) {
  return filtered(names, [&](const std::string& name) { return !has(others, name); });
}

std::string unused_backup_name(const std::string& folder) {
  std::string name = folder + ".before-gpuready";
  for (int number = 2; !os::is_absent(name); ++number) {
    name = fmt::format("{}.before-gpuready-{}", folder, number);
  }
  return name;
}

}  // namespace

EnvironmentSync::EnvironmentSync(UvCommand uv, ProjectEnvironment environment, plan::PythonOption python,
                                 Strings sync_flags)
    : m_uv(std::move(uv)),
      m_environment(std::move(environment)),
      m_python(std::move(python)),
      m_sync_flags(std::move(sync_flags)) {}

EnvironmentSync::~EnvironmentSync() {
  if (m_moved_to) {
    os::remove_tree(m_environment.folder());
    if (const auto moved = os::rename_path(*m_moved_to, m_environment.folder()); !moved) {
      os::print_progress(moved.error().message);
    }
  }
}

os::Command EnvironmentSync::sync_command(const Strings& held_back, const Strings& arguments) const {
  Strings words{"sync", "--inexact", "--frozen", "--python", m_environment.interpreter()};
  append(words, m_sync_flags);
  for (const std::string& name : held_back) {
    append(words, {"--no-install-package", name});
  }
  append(words, arguments);
  os::Command command = m_uv(words);
  command.variables["UV_PROJECT_ENVIRONMENT"] = m_environment.folder();
  return command;
}

bool EnvironmentSync::is_synced(const Strings& held_back) const {
  return m_environment.python() &&
         went_well(os::run_command(sync_command(held_back, {"--check", "--offline"})));
}

Result<os::Completion> EnvironmentSync::create() const {
  const std::string& folder = m_environment.folder();
  auto created = os::run_command(m_uv({"venv", "--quiet", "--no-project", "--allow-existing", "--prompt",
                                       std::string(file_name(parent_of(folder))), "--python",
                                       m_python.interpreter.value_or(m_python.version), folder}));
  if (went_well(created) && !m_environment.python()) {
    return fail("uv made no working environment in {}", folder);
  }
  return created;
}

Result<os::Completion> EnvironmentSync::ensure_uv_keeps_it() const {
  const auto try_sync = [&] {
    return os::run_command(sync_command({}, {"--dry-run", "--offline", "--output-format", "json"}));
  };
  const auto would_replace = [](const Result<os::Completion>& trial) {
    return trial &&
           (contains(trial->output, R"("action": "replace")") || contains(trial->errors, "Would replace"));
  };
  if (would_replace(try_sync())) {
    // uv takes a patch upgrade of the base Python for another interpreter.
    const auto asked = os::run_command({{m_environment.interpreter(), "-I", "-S", "-c",
                                         "import platform; print(platform.python_version())"}});
    if (!went_well(asked) || !m_environment.record_python_version(std::string(trim(asked->output))) ||
        would_replace(try_sync())) {
      return fail(
          "uv would delete {} and make it again, since its Python does not suit the project; move it away or "
          "use another --dir",
          m_environment.folder());
    }
  }
  return os::Completion();
}

Result<os::Completion> EnvironmentSync::prepare(const Strings& earlier_packages) {
  const bool is_ours = m_environment.owner() != ProjectEnvironment::Owner::user;
  const bool has_record = m_environment.own_packages().has_value();
  m_may_be_damaged = m_environment.was_interrupted() || (is_ours && !has_record);
  if (is_ours && !has_record && !installed_names(m_environment).empty()) {
    if (const auto recorded = m_environment.record_own_packages(earlier_packages); !recorded) {
      return fail(recorded.error());
    }
  }
  if (is_ours && m_environment.series().value_or(m_python.series) != m_python.series) {
    const std::string backup = unused_backup_name(m_environment.folder());
    if (const auto moved = os::rename_path(m_environment.folder(), backup); !moved) {
      return fail(moved.error());
    }
    m_moved_to = backup;
  }
  const auto python = m_environment.python();
  if (!is_ours && !python) {
    return fail("{} is not a working environment", m_environment.folder());
  }
  const bool needs_creating =
      is_ours &&
      (!python || m_may_be_damaged ||
       (m_python.interpreter && os::real_path(*m_python.interpreter) != os::real_path(python->interpreter)));
  auto ready = m_environment.begin_change().and_then(
      [&] { return needs_creating ? create() : Result<os::Completion>(os::Completion()); });
  return went_well(ready) ? ensure_uv_keeps_it() : ready;
}

Result<os::Completion> EnvironmentSync::sync(const Strings& held_back, const Strings& reinstall,
                                             const os::VariableChanges& variables) const {
  Strings arguments;
  for (const std::string& name : reinstall) {
    append(arguments, {"--reinstall-package", name});
  }
  os::Command command = sync_command(held_back, arguments);
  command.errors = os::Command::Errors::also_shown;
  command.variables.insert(variables.begin(), variables.end());
  return os::run_command(command);
}

Result<os::Completion> EnvironmentSync::install(const Strings& planned, const Strings& held_back,
                                                const Strings& keep,
                                                const os::VariableChanges& variables) const {
  Strings own = m_environment.own_packages().value_or(Strings());
  Strings suspects = planned;
  append(suspects, own);
  const Strings damaged = m_may_be_damaged ? m_environment.clear_damaged_packages(suspects) : Strings();
  // They are recorded first, so that the record is right even if the installation is killed.
  append(own, names_not_in(planned, installed_names(m_environment)));
  auto done =
      m_environment.record_own_packages(own).and_then([&] { return sync(held_back, damaged, variables); });
  if (!went_well(done)) {
    return done;
  }
  const Strings stale = m_environment.unneeded_among(names_not_in(names_not_in(own, planned), keep));
  if (stale.empty()) {
    return done;
  }
  Strings arguments{"pip", "uninstall", "--no-config", "--python", m_environment.interpreter()};
  append(arguments, stale);
  os::Command uninstall = m_uv(arguments);
  uninstall.errors = os::Command::Errors::also_shown;
  if (done = os::run_command(uninstall); !went_well(done)) {
    return done;
  }
  // NVIDIA's packages for CUDA 12 and 13 share some paths, so removing the old ones damages the new ones.
  return m_environment.record_own_packages(names_not_in(own, stale)).and_then([&] {
    const Strings overlapping = m_environment.clear_damaged_packages(planned);
    return overlapping.empty() && is_synced(held_back) ? done : sync(held_back, overlapping, variables);
  });
}

void EnvironmentSync::finish() {
  m_environment.end_change();
  if (const auto backup = std::exchange(m_moved_to, std::nullopt)) {
    const ProjectEnvironment old(*backup);
    if (os::link_target(*backup) || old.holds_users_work(old.own_packages().value_or(Strings()))) {
      os::print_progress(
          fmt::format("The earlier environment is kept in {}, since you added to it.", *backup));
    } else {
      os::remove_tree(*backup);
    }
  }
}

}  // namespace gpuready::install
