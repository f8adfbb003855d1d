// Installs a plan: writes the project, locks it, installs the wheels, and then compiles what has no wheel.
// Any step can fail or be interrupted, so the project's files and the environment are changed in transactions
// that are committed only after the last step.
#include "install/installation.h"

#include "catalog/cause_ids.h"
#include "install/hashes.h"
#include "install/source_builds.h"
#include "os/file_transaction.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "plan/builds.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::vector<project::LockedPackage> packages_in_lock(const std::string& path) {
  return project::parse_lock_file(os::read_text(path).value_or(""))
      .value_or(std::vector<project::LockedPackage>());
}

// Some projects rename their wheels after building them. uv compares the version in the file name with the
// one in the name of the .dist-info folder, and would reinstall such a wheel at every `uv run`.
Result<void> rename_dist_info(const plan::ExtensionSource& extension, const std::string& site_packages) {
  if (!extension.urls.contains(extension.name)) {
    return {};
  }
  const std::string file = formats::percent_decoded(file_name(extension.urls.at(extension.name)));
  const auto [module, rest] = split_once(file, "-");
  const std::string installed = fmt::format("{}-{}.dist-info/", module, extension.version);
  const std::string expected = fmt::format("{}-{}.dist-info/", module, split_once(rest, "-").first);
  const auto record = os::read_bytes(join_path(site_packages, installed + "RECORD"));
  if (!record || installed == expected) {
    return {};
  }
  TRY(os::rename_path(join_path(site_packages, installed), join_path(site_packages, expected)));
  return os::write_file(join_path(site_packages, expected + "RECORD"),
                        replace_all(*record, installed, expected));
}

class Installer {
public:
  Installer(const InstallRequest& request, std::map<std::string, Strings>& build_imports,
            report::Report& report)
      : m_request(request),
        m_build_imports(build_imports),
        m_report(report),
        m_previous_lock(packages_in_lock(request.managed.lock_path())),
        m_sync(request.environment_sync()) {}

  Result<InstallOutcome> run() {
    std::vector steps{&Installer::write_project,  &Installer::check_out_repositories,
                      &Installer::lock,           &Installer::verify_hashes,
                      &Installer::install_wheels, &Installer::build_sources};
    InstallOutcome outcome = InstallOutcome::installed;
    if (m_request.bundle_use == BundleUse::filling) {
      os::print_to_stderr(tr("Downloading into {folder}", m_request.bundle));
    } else if (m_request.problem.request.target.platform == os::host_platform()) {
      os::print_to_stderr(tr("Installing in {folder}", m_request.project.folder));
    } else {
      os::print_to_stderr(tr("Locking in {folder}", m_request.project.folder));
      steps.erase(std::find(steps.begin(), steps.end(), &Installer::install_wheels), steps.end());
      outcome = InstallOutcome::locked_only;
    }
    const StepResult done = try_each(steps, [&](auto step) {
      return os::interruption() == 0 ? (this->*step)() : tl::unexpected(InstallOutcome::failed);
    });
    if (!done) {
      return std::visit([&](const auto& failure) { return outcome_of(failure); }, done.error());
    }
    m_sync.commit();
    m_files.keep_changes();
    return outcome;
  }

private:
  static Result<InstallOutcome> outcome_of(InstallOutcome outcome) { return outcome; }

  Result<InstallOutcome> outcome_of(const Error& error) {
    const UvFailure failure = classify_failure(error);
    return failure.kind == UvFailure::Kind::disk_full ? outcome_of(failure) : fail(error);
  }

  Result<InstallOutcome> outcome_of(const UvFailure& failure) {
    if (os::interruption() != 0) {
      return InstallOutcome::failed;
    }
    // If a source package has static metadata, its build code runs for the first time during installation.
    const std::string& module = failure.missing_module;
    if ((module == "torch" || m_request.problem.stacks.build_tools.contains(module)) &&
        !has(m_build_imports[failure.package], module)) {
      m_build_imports[failure.package].push_back(module);
      return InstallOutcome::build_lacks_import;
    }
    report::Finding finding{
        cause::install_failed, report::Severity::error, "uv",
        tr("uv could not install the planned packages. The project's files are as they were."),
        failure.evidence};
    const plan::PythonOption& python = m_request.stack.python;
    if (failure.kind == UvFailure::Kind::disk_full) {
      finding.id = cause::disk_full;
    } else if (failure.kind == UvFailure::Kind::build) {
      finding.subject = failure.package;
      finding.summary = tr("Its build failed. The project's files are as they were.");
      if (!failure.version.empty()) {
        finding.values[fix::package] = {failure.package};
      }
    } else if (!obtain_python(python, m_request.uv)) {
      finding.summary = tr("Python {version} is not installed, and uv could not download it.", python.series);
      finding.values[fix::python] = {python.series};
    }
    m_report.add(std::move(finding));
    return InstallOutcome::failed;
  }

  StepResult write_project() {
    const ManagedProject& managed = m_request.managed;
    const std::string pin_path = m_request.project.folder + "/.python-version";
    TRY(os::make_folders(managed.folder));
    TRY(m_files.write(managed.path(), managed.text, m_request.pyproject));
    TRY(m_files.save_original(managed.lock_path()));
    // The user may have created .python-version since the plan was made.
    const std::optional<std::string> pin = TRY(os::read_if_present(pin_path));
    if (!m_request.python_pin.empty() && (!pin || managed.wrote_python_pin(*pin))) {
      TRY(m_files.write(pin_path, pin, m_request.python_pin + "\n"));
    }
    return {};
  }

  // An existing folder may have the user's changes, so it is left as it is.
  StepResult check_out(const catalog::Checkout& checkout) {
    const std::string folder = join_path(m_request.project.folder, checkout.folder);
    const std::string bundled = fmt::format("{}/checkouts/{}", m_request.bundle, checkout.folder);
    const std::string partial = folder + ".gpuready-partial";
    const bool is_new = !os::exists(folder);
    std::vector<Strings> commands;
    if (is_new) {
      os::print_to_stderr(
          tr("Fetching {source} into {folder}", without_credentials(checkout.git.url), folder));
      os::remove_tree(partial);
      commands = {{"clone", "--quiet", "--no-checkout", "--",
                   m_request.bundle_use == BundleUse::installing ? bundled : checkout.git.url, partial},
                  {"-C", partial, "checkout", "--quiet", "--detach", checkout.git.revision}};
    }
    if (m_request.bundle_use == BundleUse::filling && !os::exists(bundled)) {
      commands.push_back({"clone", "--quiet", "--", is_new ? partial : folder, bundled});
    }
    for (const Strings& arguments : commands) {
      const auto done = os::run_command(m_request.uv.git_command(arguments));
      if (!done || !done->succeeded()) {
        os::remove_tree(partial);
        m_report.add({cause::install_failed, report::Severity::error, checkout.folder,
                      tr("git could not fetch it. The project's files are as they were."),
                      done ? error_lines(*done) : Strings{done.error().message}});
        return tl::unexpected(InstallOutcome::failed);
      }
    }
    if (!os::exists(folder)) {
      TRY(os::rename_path(partial, folder));
    }
    return {};
  }

  StepResult check_out_repositories() {
    return try_each(m_request.stack.extensions, [&](const plan::ExtensionSource& extension) {
      const auto& checkout = m_request.problem.stacks.extension.at(extension.name).checkout;
      return extension.kind == plan::SourceKind::checkout ? check_out(*checkout) : StepResult();
    });
  }

  StepResult lock() {
    const bool is_bundled = m_request.bundle_use == BundleUse::installing;
    StepResult locked = is_bundled ? copy_bundled_lock() : run_uv_lock();
    m_files.record_written(m_request.managed.lock_path());
    const UvFailure* failure = locked ? nullptr : std::get_if<UvFailure>(&locked.error());
    if (failure != nullptr && failure->kind != UvFailure::Kind::disk_full && os::interruption() == 0 &&
        !m_request.managed.is_for_target_alone() && m_request.project.is_uv_project) {
      os::print_to_stderr(tr("uv cannot lock the project for all its extras and platforms: {reason}",
                             join(failure->evidence, " ").substr(0, 300)));
      return tl::unexpected(InstallOutcome::cannot_lock_in_place);
    }
    return locked;
  }

  StepResult copy_bundled_lock() const {
    const std::string text = TRY(os::read_bytes(m_request.bundle + "/uv.lock"));
    TRY(os::write_file(m_request.managed.lock_path(), text));
    return {};
  }

  StepResult run_uv_lock() const {
    const plan::PythonOption& python = m_request.stack.python;
    Strings arguments{"lock", "--python", python.interpreter.value_or(python.version)};
    for (const std::string& text : m_request.locked_versions) {
      const auto is_same_version = [&](const project::LockedPackage& old) {
        return split_once(text, " ").first == old.name + "==" + old.version;
      };
      if (!any(m_previous_lock, is_same_version)) {
        arguments.push_back("--upgrade-package=" + text);
      }
    }
    os::Command command = m_request.uv.command(m_request.managed.folder, arguments);
    command.variables.merge(build_variables());
    return run_uv_step(command);
  }

  // Planning has checked the hashes already, but the index may have changed since then.
  StepResult verify_hashes() {
    const project::Declarations declared = m_request.project.all();
    const auto has_hashes = [](const project::Dependency& line) { return !line.hashes.empty(); };
    if (!any(declared.dependencies, has_hashes) && !any(declared.constraints, has_hashes)) {
      return {};
    }
    const Strings problems =
        check_hashes(m_request.project, packages_in_lock(m_request.managed.lock_path()),
                     m_request.stack.python.series, m_request.problem.request.target, /*is_lock_file=*/true)
            .problems;
    if (problems.empty()) {
      return {};
    }
    m_report.add({cause::hash_mismatch, report::Severity::error, "uv.lock",
                  tr("The index now offers other files than the hashes allow. Nothing was installed."),
                  problems});
    return tl::unexpected(InstallOutcome::failed);
  }

  os::VariableChanges build_variables() const { return m_request.shell.applied_to(os::all_variables()); }

  StepResult install(const Strings& deferred) {
    return m_sync.install(m_request.planned, deferred,
                          project::names_of(m_request.project.optional_requirements), build_variables());
  }

  // Source packages are deferred, because their builds need torch's headers and the CUDA toolkit.
  StepResult install_wheels() {
    Strings deferred = m_request.problem.facts.built_with_torch;
    append(deferred, project::names_of(m_request.stack.builds()));
    TRY(m_sync.prepare(project::names_of(m_previous_lock)));
    return install(deferred);
  }

  StepResult build_sources() {
    const Strings& other_builds = m_request.problem.facts.built_with_torch;
    const std::string site_packages =
        join_path(m_request.environment, plan::packages_folder(m_request.stack));
    for (const plan::ExtensionSource& extension : m_request.stack.extensions) {
      TRY(rename_dist_info(extension, site_packages));
    }
    TRY(build_extensions(m_request, other_builds, m_report));
    return other_builds.empty() ? StepResult() : install({});
  }

  const InstallRequest& m_request;
  std::map<std::string, Strings>& m_build_imports;
  report::Report& m_report;
  std::vector<project::LockedPackage> m_previous_lock;
  os::FileTransaction m_files;
  EnvironmentSync m_sync;
};

}  // namespace

EnvironmentSync InstallRequest::environment_sync() const {
  Strings flags;
  if (const snapshot::Target& target = problem.request.target; target.platform != os::host_platform()) {
    flags = {"--python-platform", uv_platform(target)};
  }
  // A separate project needs no flags: it lists the packages of the extras and groups as dependencies.
  if (project.is_uv_project) {
    append(flags, mapped(project.extras, [](const std::string& name) { return "--extra=" + name; }));
    append(flags, mapped(project.groups, [](const std::string& name) { return "--group=" + name; }));
  }
  return {uv, managed.folder, ProjectEnvironment(environment), stack.python, flags};
}

Result<InstallOutcome> install_project(const InstallRequest& request,
                                       std::map<std::string, Strings>& build_imports,
                                       report::Report& report) {
  const bool had_folder = os::exists(request.managed.folder);
  auto outcome = Installer(request, build_imports, report).run();
  if (!had_folder && os::names_in(request.managed.folder).empty()) {
    os::remove_tree(request.managed.folder);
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
  if (python.interpreter ||
      run_checked(uv.command("/", {"python", "find", "--no-project", python.version}))) {
    return {};
  }
  os::print_to_stderr(tr("Downloading Python {version}", python.version));
  return run_checked(uv.command("/", {"python", "install", "--no-bin", python.version}));
}

}  // namespace gpuready::install
