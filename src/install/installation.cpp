#include "install/installation.h"

#include "catalog/cause_ids.h"
#include "formats/packaging/wheel_name.h"
#include "install/hashes.h"
#include "install/source_builds.h"
#include "install/uv_errors.h"
#include "os/file_transaction.h"
#include "os/host.h"
#include "plan/builds.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::vector<project::LockedPackage> packages_in_lock(const std::string& path) {
  return project::parse_lock_file(os::read_text(path).value_or(""))
      .value_or(std::vector<project::LockedPackage>());
}

// The makers rename their wheels after building them. uv compares the version in the file's name with the one
// in the installed folder's, and would install such a wheel again at every `uv run`.
Result<void> align_renamed_wheels(const InstallOrder& order) {
  const std::string packages = join_path(order.environment, plan::packages_folder(order.stack));
  for (const plan::Supply& supply : order.stack.supplies) {
    const std::string file = supply.urls.contains(supply.name)
                                 ? formats::percent_decoded(file_name(supply.urls.at(supply.name)))
                                 : "";
    const auto [module, rest] = split_once(file, "-");
    const std::string installed = fmt::format("{}-{}.dist-info", module, supply.version);
    const std::string expected = fmt::format("{}-{}.dist-info", module, split_once(rest, "-").first);
    const auto record = os::read_bytes(fmt::format("{}/{}/RECORD", packages, installed));
    if (!record || installed == expected) {
      continue;
    }
    auto renamed =
        os::rename_path(join_path(packages, installed), join_path(packages, expected)).and_then([&] {
          return os::write_file(fmt::format("{}/{}/RECORD", packages, expected),
                                replace_all(*record, installed + "/", expected + "/"));
        });
    if (!renamed) {
      return renamed;
    }
  }
  return {};
}

// Each step gives false after adding a finding, or an error for what is no fault of the packages.
class Installer {
public:
  Installer(const InstallOrder& order, std::map<std::string, Strings>& build_imports, report::Report& report)
      : m_order(order),
        m_build_imports(build_imports),
        m_report(report),
        m_earlier(packages_in_lock(order.managed.lock_path())),
        m_sync(order.environment_sync()) {}

  Result<Installation> run() {
    const bool only_locks = m_order.bundle_use != BundleUse::filling &&
                            m_order.problem.request.target.platform != os::host_platform();
    os::print_progress(
        m_order.bundle_use == BundleUse::filling
            ? "Downloading into " + m_order.bundle
            : fmt::format("{} in {}", only_locks ? "Locking" : "Installing", m_order.project.folder));
    std::vector<Result<bool> (Installer::*)()> steps{&Installer::write_project, &Installer::check_out_all,
                                                     &Installer::lock, &Installer::confirm_hashes};
    if (!only_locks) {
      append(steps, {&Installer::install_wheels, &Installer::build_sources});
    }
    for (const auto step : steps) {
      const Result<bool> done = os::interruption() == 0 ? (this->*step)() : false;
      if (!done) {
        const UvFailure failure = classify_failure(done.error());
        return failure.kind == UvFailure::Kind::disk_full ? Result<Installation>(give_up(failure))
                                                          : fail(done.error());
      }
      if (!*done) {
        return m_stopped_by;
      }
    }
    m_sync.finish();
    m_files.keep_changes();
    return only_locks ? Installation::locked_only : Installation::installed;
  }

private:
  Installation give_up(const UvFailure& failure) {
    report::Finding finding{
        cause::install_failed, report::Severity::error, "uv",
        "uv could not install the planned packages. The project's files are as they were.", failure.evidence};
    const plan::PythonOption& python = m_order.stack.python;
    if (failure.kind == UvFailure::Kind::disk_full) {
      finding.id = cause::disk_full;
    } else if (failure.kind == UvFailure::Kind::build) {
      finding.subject = failure.package;
      finding.summary = "Its build failed. The project's files are as they were.";
      if (!failure.version.empty()) {
        finding.values[fix::package] = {failure.package};
      }
    } else if (!python.interpreter && !obtain_python(python, m_order.uv)) {
      finding.summary =
          fmt::format("Python {} is not installed, and uv could not download it.", python.series);
      finding.values[fix::python] = {python.series};
    }
    m_report.add(std::move(finding));
    return Installation::failed;
  }

  // A source package's metadata is often ready-made, so its build runs for the first time here.
  bool notes_build_import(const UvFailure& failure) {
    const std::string& module = failure.missing_module;
    if ((module != "torch" && !m_order.problem.stacks.build_tools.contains(module)) ||
        has(m_build_imports[failure.package], module)) {
      return false;
    }
    m_build_imports[failure.package].push_back(module);
    m_stopped_by = Installation::build_lacks_import;
    return true;
  }

  Result<bool> went_well(const Result<os::Completion>& completion) {
    return completion.map([&](const os::Completion& done) {
      if (!done.succeeded() && os::interruption() == 0 && !notes_build_import(classify_failure(done))) {
        give_up(classify_failure(done));
      }
      return done.succeeded();
    });
  }

  Result<bool> write_project() {
    const ManagedProject& managed = m_order.managed;
    const std::string pin_path = m_order.project.folder + "/.python-version";
    return os::make_folders(managed.folder)
        .and_then([&] { return m_files.write(managed.path(), managed.text, m_order.pyproject); })
        .and_then([&] { return m_files.save_original(managed.lock_path()); })
        .and_then([&] { return os::read_if_present(pin_path); })
        .and_then([&](const std::optional<std::string>& pin) {
          // The user may have written one since the plan was made.
          const bool writes = !m_order.python_pin.empty() && (!pin || managed.wrote_python_pin(*pin));
          return writes ? m_files.write(pin_path, pin, m_order.python_pin + "\n") : Result<void>();
        })
        .map([] { return true; });
  }

  // A folder that is already there may hold the user's changes, and is left as it is.
  Result<bool> check_out(const catalog::Checkout& checkout) {
    const std::string folder = join_path(m_order.project.folder, checkout.folder);
    const std::string bundled = fmt::format("{}/checkouts/{}", m_order.bundle, checkout.folder);
    const std::string draft = folder + ".gpuready-partial";
    std::vector<Strings> steps;
    if (!os::exists(folder)) {
      os::print_progress(fmt::format("Fetching {} into {}", without_credentials(checkout.git.url), folder));
      os::remove_tree(draft);
      steps = {{"clone", "--quiet", "--no-checkout", "--",
                m_order.bundle_use == BundleUse::installing ? bundled : checkout.git.url, draft},
               {"-C", draft, "checkout", "--quiet", "--detach", checkout.git.revision}};
    }
    if (m_order.bundle_use == BundleUse::filling && !os::exists(bundled)) {
      steps.push_back({"clone", "--quiet", "--", os::exists(folder) ? folder : draft, bundled});
    }
    for (const Strings& step : steps) {
      const auto done = os::run_command(m_order.uv.git_command(step));
      if (!done || !done->succeeded()) {
        os::remove_tree(draft);
        m_report.add({cause::install_failed, report::Severity::error, checkout.folder,
                      "git could not fetch it. The project's files are as they were.",
                      done ? error_lines(*done) : Strings{done.error().message}});
        return false;
      }
    }
    return os::exists(folder) ? true : os::rename_path(draft, folder).map([] { return true; });
  }

  Result<bool> check_out_all() {
    for (const plan::Supply& supply : m_order.stack.supplies) {
      const auto& checkout = m_order.problem.stacks.extension.at(supply.name).checkout;
      if (auto done = supply.kind == plan::SupplyKind::checkout ? check_out(*checkout) : true;
          !done || !*done) {
        return done;
      }
    }
    return true;
  }

  Result<bool> lock() {
    const ManagedProject& managed = m_order.managed;
    if (m_order.bundle_use == BundleUse::installing) {
      auto copied = os::read_bytes(m_order.bundle + "/uv.lock").and_then([&](const std::string& text) {
        return os::write_file(managed.lock_path(), text);
      });
      m_files.note_content(managed.lock_path());
      return copied.map([] { return true; });
    }
    const plan::PythonOption& python = m_order.stack.python;
    Strings arguments{"lock", "--python", python.interpreter.value_or(python.version)};
    for (const std::string& text : m_order.locked_versions) {
      const auto is_that = [&](const project::LockedPackage& old) {
        return split_once(text, " ").first == old.name + "==" + old.version;
      };
      if (!any(m_earlier, is_that)) {
        arguments.push_back("--upgrade-package=" + text);
      }
    }
    os::Command command = m_order.uv.command(managed.folder, arguments);
    command.variables.merge(build_variables());
    const auto done = os::run_command(command);
    m_files.note_content(managed.lock_path());
    const bool fails_in_place = done && !done->succeeded() && os::interruption() == 0 &&
                                !managed.is_for_target_alone() && m_order.project.is_uv_project &&
                                classify_failure(*done).kind != UvFailure::Kind::disk_full;
    if (fails_in_place) {
      m_stopped_by = Installation::cannot_lock_in_place;
      os::print_progress("uv cannot lock the project for all its extras and platforms: " +
                         join(error_lines(*done), " ").substr(0, 300));
      return false;
    }
    return went_well(done);
  }

  // The plan has compared the hashes, and the index may have changed since.
  Result<bool> confirm_hashes() {
    const project::Declarations declared = m_order.project.all();
    const auto is_hashed = [](const project::Dependency& line) { return !line.hashes.empty(); };
    if (!any(declared.dependencies, is_hashed) && !any(declared.constraints, is_hashed)) {
      return true;
    }
    HashVerdict verdict = judge_hashes(m_order.project, packages_in_lock(m_order.managed.lock_path()),
                                       m_order.stack.python.series, m_order.problem.request.target, true);
    for (const auto& entry : verdict.chosen_files) {
      verdict.problems.push_back(
          fmt::format("the lock has a file of {} whose hash is not allowed", entry.first));
    }
    if (!verdict.problems.empty()) {
      m_report.add({cause::hash_mismatch, report::Severity::error, "uv.lock",
                    "The index now offers other files than the hashes allow. Nothing was installed.",
                    verdict.problems});
    }
    return verdict.problems.empty();
  }

  os::VariableChanges build_variables() const { return m_order.shell.applied_to(os::all_variables()); }

  const Strings& other_builds() const { return m_order.problem.facts.built_with_torch; }

  Result<bool> install(const Strings& held_back) {
    const auto name_of_it = [](const auto& named) { return named.name; };
    return went_well(m_sync.install(m_order.planned, held_back,
                                    mapped(m_order.project.optional_requirements, name_of_it),
                                    build_variables()));
  }

  // What must be compiled comes later, and then finds torch's headers and the toolkit in place.
  Result<bool> install_wheels() {
    Strings held_back = other_builds();
    append(held_back, mapped(m_order.stack.builds(), [](const plan::Supply& supply) { return supply.name; }));
    const auto prepared = went_well(
        m_sync.prepare(mapped(m_earlier, [](const project::LockedPackage& old) { return old.name; })));
    return prepared.and_then([&](bool is_ready) { return is_ready ? install(held_back) : false; });
  }

  Result<bool> build_sources() {
    const bool needs_toolkit = m_order.stack.toolkit.kind == plan::ToolkitKind::python_packages;
    return (needs_toolkit ? assemble_toolkit(m_order) : Result<void>())
        .and_then([&] { return align_renamed_wheels(m_order); })
        .and_then([&] { return build_extensions(m_order, other_builds(), m_report); })
        .and_then(
            [&](bool are_built) { return are_built && !other_builds().empty() ? install({}) : are_built; });
  }

  const InstallOrder& m_order;
  std::map<std::string, Strings>& m_build_imports;
  report::Report& m_report;
  std::vector<project::LockedPackage> m_earlier;
  os::FileTransaction m_files;
  EnvironmentSync m_sync;
  Installation m_stopped_by = Installation::failed;
};

}  // namespace

EnvironmentSync InstallOrder::environment_sync() const {
  Strings flags;
  if (const snapshot::Target& target = problem.request.target; target.platform != os::host_platform()) {
    flags = {"--python-platform", uv_platform(target)};
  }
  // A separate project has the extras' and groups' packages among its dependencies.
  if (project.is_uv_project) {
    append(flags, mapped(project.extras, [](const std::string& name) { return "--extra=" + name; }));
    append(flags, mapped(project.groups, [](const std::string& name) { return "--group=" + name; }));
  }
  return {[this](const Strings& arguments) { return uv.command(managed.folder, arguments); },
          ProjectEnvironment(environment), stack.python, flags};
}

Result<Installation> install_project(const InstallOrder& order, std::map<std::string, Strings>& build_imports,
                                     report::Report& report) {
  const bool had_folder = os::exists(order.managed.folder);
  auto outcome = Installer(order, build_imports, report).run();
  if (!had_folder && os::names_in(order.managed.folder).empty()) {
    os::remove_tree(order.managed.folder);
  }
  return outcome;
}

void recover_project_files(const std::string& folder) {
  for (const std::string& place : {folder, join_path(folder, plan::k_separate_folder)}) {
    for (const std::string name : {"pyproject.toml", "uv.lock", ".python-version"}) {
      os::FileTransaction::recover(join_path(place, name));
    }
    // uv was killed between creating the file and writing it.
    if (os::file_size(place + "/uv.lock") == 0) {
      os::remove_tree(place + "/uv.lock");
    }
  }
}

Result<void> obtain_python(const plan::PythonOption& python, const Uv& uv) {
  const auto run = [&](const Strings& arguments) { return os::run_command(uv.command("/", arguments)); };
  const auto found =
      python.interpreter ? os::Completion() : run({"python", "find", "--no-project", python.version});
  if (found && found->succeeded()) {
    return {};
  }
  os::print_progress("Downloading Python " + python.version);
  return run({"python", "install", "--no-bin", python.version})
      .and_then([](const os::Completion& done) -> Result<void> {
        return done.succeeded() ? Result<void>() : fail("{}", error_lines(done).back());
      });
}

}  // namespace gpuready::install
