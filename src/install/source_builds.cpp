// A CUDA extension can take an hour to compile. The build runs inside `uv sync`, so that a later `uv sync`
// accepts the result. The installed files are then packed into a wheel, for other projects and for bundles.
#include "install/source_builds.h"

#include <chrono>

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "os/user.h"
#include "os/variables.h"
#include "plan/builds.h"
#include "plan/extension_sources.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

class ExtensionBuilder {
public:
  ExtensionBuilder(const InstallRequest& request, const plan::ExtensionSource& extension, Strings deferred)
      : m_request(request),
        m_extension(extension),
        m_recipe(*request.problem.stacks.extension.at(extension.name).build),
        m_deferred(std::move(deferred)) {}

  StepResult run(report::Report& report) const {
    const Strings folders = wheel_folders();
    if (!is_installed() && !any(folders, [&](const std::string& folder) { return reuse(folder); })) {
      TRY(compile(report));
      // Any wheel in these folders was unusable, and the new wheel replaces it.
      std::for_each(folders.begin(), folders.end(), os::remove_tree);
    }
    for (const std::string& folder : folders) {
      // A bundle's wheel may be from an earlier download for another target, so it is always replaced.
      const bool needs_wheel = !os::exists(folder) || is_under(folder, m_request.bundle);
      if (m_request.bundle_use != BundleUse::installing && needs_wheel && run_wheel_script("keep", folder)) {
        os::print_to_stderr(tr("Kept its wheel in {folder}", folder));
      }
    }
    return {};
  }

private:
  bool is_installed() const { return m_request.environment_sync().is_synced(m_deferred); }

  // Covers everything that the build depends on. uv still checks a cached wheel's build settings.
  std::string build_key() const {
    Strings parts{m_request.stack.python.series, os::host_platform(),
                  m_recipe.git ? m_recipe.git->revision : "", os::host_glibc()};
    for (const auto& [name, value] : plan::build_variables(m_extension, m_request.stack, m_request.problem)) {
      append(parts, {name, value});
    }
    return fmt::format("{}-{}-torch{}-{:08x}", m_extension.name, m_extension.version,
                       m_request.stack.full_version(),
                       std::hash<std::string>()(join(parts, "\n")) & 0xffffffffU);
  }

  Strings wheel_folders() const {
    const std::string in_bundle = fmt::format("{}/wheels/{}", m_request.bundle, m_extension.name);
    if (m_request.bundle_use == BundleUse::installing) {
      return {in_bundle};
    }
    Strings folders{fmt::format("{}/wheels/{}", os::cache_folder(), build_key())};
    if (!m_request.bundle.empty()) {
      folders.push_back(in_bundle);
    }
    return folders;
  }

  bool run_wheel_script(const std::string& action, const std::string& folder) const {
    const auto done = run_checked(
        {{m_request.environment + "/bin/python", "-I", "-c",
          m_request.problem.catalog.text_of("stacks/kept_wheel.py"), action, m_extension.name, folder}});
    if (!done) {
      os::print_to_stderr(tr("The wheel in {folder} is of no use: {reason}", folder, done.error().message));
    }
    return done.has_value();
  }

  bool reuse(const std::string& folder) const {
    const Strings names = os::names_in(folder);
    const auto* wheel = first(names, [](const std::string& name) { return name.ends_with(".whl"); });
    if (wheel == nullptr) {
      return false;
    }
    os::print_to_stderr(tr("Taking {package} from an earlier build, in {folder}", m_extension.name, folder));
    const auto installed = run_checked(m_request.uv.command(
        m_request.managed.folder, {"pip", "install", "--no-config", "--no-deps", "--offline", "--reinstall",
                                   "--python", m_request.environment, join_path(folder, *wheel)}));
    return installed && run_wheel_script("adopt", folder) && is_installed();
  }

  // These are not saved in the project, because uv would rebuild whenever one of them changed.
  os::VariableChanges variables(const std::string& nvcc_filter) const {
    os::VariableChanges changes = m_request.shell.applied_to(os::all_variables());
    changes["UV_CONCURRENT_BUILDS"] = "1";
    if (m_recipe.fixed_archs && !os::variable("PYTORCH_NVCC")) {
      changes["PYTORCH_NVCC"] = "sh " + shell_quote(nvcc_filter);
      changes["GPUREADY_GENCODE"] =
          join(mapped(plan::build_capabilities(m_request.stack, m_request.problem),
                      [](int arch) { return fmt::format("-gencode=arch=compute_{0},code=sm_{0}", arch); }),
               " ");
    }
    return changes;
  }

  StepResult compile(report::Report& report) const {
    const auto scratch = TRY(os::TemporaryFolder::create());
    const std::string logs = os::cache_folder() + "/logs";
    const std::string log =
        fmt::format("{}/{}.log", os::make_folders(logs) ? logs : m_request.environment, build_key());
    const std::string nvcc_filter = scratch.path() + "/nvcc.sh";
    // uv reuses one source folder for all settings, and setuptools would treat the object files there as up
    // to date. So each build key gets its own build folder.
    const std::string setuptools_settings = scratch.path() + "/setuptools.cfg";
    // untranslated: a configuration file
    const std::string own_build_folder = fmt::format("[build]\nbuild_base = build/{}\n", build_key());
    os::Command command = m_request.environment_sync().sync_command(m_deferred, {"--verbose"});
    // The shell writes the log during the build, so that the user can watch it.
    // untranslated: shell code
    command.words.insert(command.words.begin(), {"sh", "-c", R"(exec "$@" >"$0" 2>&1)", log});
    const auto processes = plan::build_jobs(m_recipe, m_request.problem.request.host);
    command.variables.insert(
        {{"MAX_JOBS", std::to_string(processes)}, {"DIST_EXTRA_CONFIG", setuptools_settings}});
    command.variables.merge(variables(nvcc_filter));
    os::print_to_stderr(tr_plural("Compiling {package} {version} with {count} job. To watch: tail -f {log}",
                                  "Compiling {package} {version} with {count} jobs. To watch: tail -f {log}",
                                  processes, m_extension.name, m_extension.version, shell_quote(log)));
    TRY(os::write_file(nvcc_filter, m_request.problem.catalog.text_of("stacks/nvcc_for_target.sh")));
    TRY(os::write_file(setuptools_settings, own_build_folder));
    const auto start = std::chrono::steady_clock::now();
    const os::ProcessResult completion = TRY(os::run_command(command));
    if (completion.succeeded()) {
      os::print_to_stderr(tr("Compiled {package} in {seconds:.0f} s", m_extension.name,
                             os::Seconds(std::chrono::steady_clock::now() - start).count()));
      return {};
    }
    if (os::interruption() == 0) {
      report_failure(log, completion, report);
    }
    return tl::unexpected(InstallOutcome::failed);
  }

  void report_failure(const std::string& log, os::ProcessResult completion, report::Report& report) const {
    // Nothing is lost with the debug lines: uv repeats a failed build's output at the end.
    completion.errors += without_debug_lines(os::read_text(log).value_or(""));
    for (report::Finding& cause : explain::explain_log(completion.errors, m_request.problem.catalog)
                                      .value_or(std::vector<report::Finding>())) {
      if (cause.severity == report::Severity::error && cause.id != cause::install_failed) {
        report.add(std::move(cause));
      }
    }
    report.add({cause::install_failed,
                report::Severity::error,
                fmt::format("{} {}", m_extension.name, m_extension.version),
                tr("Its build failed. The project's files are as they were."),
                error_lines(completion),
                {{fix::log, {log}}}});
  }

  const InstallRequest& m_request;
  const plan::ExtensionSource& m_extension;
  const catalog::BuildRecipe& m_recipe;
  Strings m_deferred;
};

// Links the files of NVIDIA's Python packages into the layout of a CUDA toolkit, for CUDA_HOME.
Result<void> link_python_toolkit(const InstallRequest& request) {
  const plan::Stack& stack = request.stack;
  if (stack.toolkit.kind != plan::ToolkitKind::python_packages) {
    return {};
  }
  const std::string home = join_path(request.environment, plan::k_toolkit_folder);
  const std::string packages =
      fmt::format("{}/{}", plan::packages_folder(stack),
                  plan::fill_placeholders_for(stack, request.problem.stacks.python_toolkit.folder));
  TRY(os::make_folders(home + "/lib64"));
  const auto link = [&](const std::string& target, const std::string& path) {
    if (const auto old = os::link_target(path); old && old != target) {
      os::remove_tree(path);
    }
    os::make_link(target, path);
  };
  for (const std::string name : {"bin", "include", "nvvm"}) {
    link(fmt::format("../{}/{}", packages, name), join_path(home, name));
  }
  // The linker looks for libcudart.so, and the packages have only libcudart.so.13.
  for (const std::string& name : os::names_in(fmt::format("{}/{}/lib", request.environment, packages))) {
    const std::string unversioned = contains(name, ".so.") ? name.substr(0, name.find(".so.") + 3) : name;
    link(fmt::format("../../{}/lib/{}", packages, name), fmt::format("{}/lib64/{}", home, unversioned));
  }
  return {};
}

}  // namespace

StepResult build_extensions(const InstallRequest& request, Strings deferred, report::Report& report) {
  const std::vector<plan::ExtensionSource> builds = request.stack.builds();
  append(deferred, project::names_of(builds));
  TRY(link_python_toolkit(request));
  for (const plan::ExtensionSource& extension : builds) {
    deferred.erase(std::find(deferred.begin(), deferred.end(), extension.name));
    TRY(ExtensionBuilder(request, extension, deferred).run(report));
  }
  return {};
}

}  // namespace gpuready::install
