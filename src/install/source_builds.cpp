#include "install/source_builds.h"

#include <chrono>

#include "explain/explain.h"
#include "install/uv_errors.h"
#include "plan/builds.h"
#include "plan/supplies.h"
#include "system/file_writing.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

class ExtensionBuild {
public:
  ExtensionBuild(const InstallOrder& order, const Supply& supply, Strings later)
      : m_order(order),
        m_stack(order.stack),
        m_supply(supply),
        m_recipe(*order.problem.stacks.extension.at(supply.name).build),
        m_later(std::move(later)),
        m_catalog(order.problem.catalog) {}

  Result<bool> run(Report& report) const {
    const Strings folders = kept_folders();
    if (!is_installed() && !any(folders, [&](const std::string& folder) { return reuse(folder); })) {
      if (auto built = compile(report); !built || !*built) {
        return built;
      }
      // What is there was refused, and the new wheel takes its place.
      std::for_each(folders.begin(), folders.end(), remove_tree);
    }
    for (const std::string& folder : m_order.bundle_use == BundleUse::installing ? Strings() : folders) {
      // A bundle's wheel may be from an earlier download, for another target.
      const bool renews = !exists(folder) || is_under(folder, m_order.bundle);
      if (renews && run_wheel_script("keep", folder)) {
        print_progress(compose("Kept its wheel in {}", folder));
      }
    }
    return true;
  }

private:
  bool is_installed() const { return m_order.environment_sync().is_synced(m_later); }

  // Named for all that the build depends on. uv still judges the wheel's records before it is trusted.
  std::string identity() const {
    Strings parts{m_stack.python.series, host_platform(), m_recipe.git ? m_recipe.git->revision : "",
                  host_glibc()};
    for (const auto& [name, value] : build_variables(m_supply, m_stack, m_order.problem)) {
      append(parts, {name, value});
    }
    return compose("{}-{}-torch{}-{:08x}", m_supply.name, m_supply.version, m_stack.full_version(),
                   std::hash<std::string>()(join(parts, "\n")) & 0xffffffffU);
  }

  Strings kept_folders() const {
    const std::string in_bundle = compose("{}/wheels/{}", m_order.bundle, m_supply.name);
    if (m_order.bundle_use == BundleUse::installing) {
      return {in_bundle};
    }
    Strings folders{compose("{}/wheels/{}", cache_folder(), identity())};
    append(folders, m_order.bundle.empty() ? Strings() : Strings{in_bundle});
    return folders;
  }

  bool run_wheel_script(const std::string& action, const std::string& folder) const {
    const auto done =
        run_command({{m_order.environment + "/bin/python", "-I", "-c",
                      m_catalog.text_of("stacks/kept_wheel.py"), action, m_supply.name, folder}});
    if (!done || !done->succeeded()) {
      print_progress(compose("The wheel in {} is of no use: {}", folder,
                             done ? error_lines(*done).back() : done.error().message));
    }
    return done && done->succeeded();
  }

  bool reuse(const std::string& folder) const {
    const Strings names = names_in(folder);
    const auto* wheel = first(names, [](const std::string& name) { return name.ends_with(".whl"); });
    if (wheel == nullptr) {
      return false;
    }
    print_progress(compose("Taking {} from an earlier build, in {}", m_supply.name, folder));
    const auto installed = run_command(m_order.uv.command(
        m_order.managed.folder, {"pip", "install", "--no-config", "--no-deps", "--offline", "--reinstall",
                                 "--python", m_order.environment, join_path(folder, *wheel)}));
    return installed && installed->succeeded() && run_wheel_script("adopt", folder) && is_installed();
  }

  // The number of jobs is left out of the project, since uv would build again whenever it changed.
  VariableChanges variables(const std::string& nvcc_filter, const std::string& setuptools_settings) const {
    VariableChanges changes = m_order.shell.applied_to(all_variables());
    changes["MAX_JOBS"] = std::to_string(build_jobs(m_recipe, m_order.problem.request.host));
    changes["UV_CONCURRENT_BUILDS"] = "1";
    changes["DIST_EXTRA_CONFIG"] = setuptools_settings;
    if (m_recipe.fixed_archs && !variable("PYTORCH_NVCC")) {
      changes["PYTORCH_NVCC"] = "sh " + shell_quote(nvcc_filter);
      changes["GPUREADY_GENCODE"] =
          join(mapped(build_capabilities(m_stack, m_order.problem),
                      [](int arch) { return compose("-gencode=arch=compute_{0},code=sm_{0}", arch); }),
               " ");
    }
    return changes;
  }

  Result<bool> compile(Report& report) const {
    const auto scratch = TemporaryFolder::create();
    if (!scratch) {
      return fail(scratch.error());
    }
    const std::string logs = cache_folder() + "/logs";
    const std::string log = compose("{}/{}.log", make_folders(logs) ? logs : m_order.environment, identity());
    const std::string nvcc_filter = scratch->path() + "/nvcc.sh";
    // uv builds in one source folder whatever the settings, and setuptools would take the modules there for
    // up to date.
    const std::string setuptools_settings = scratch->path() + "/setuptools.cfg";
    const std::string own_build_folder = compose("[build]\nbuild_base = build/{}\n", identity());
    Command command = m_order.environment_sync().sync_command(m_later, {"--verbose"});
    // The shell writes the log as it comes, so that it can be watched.
    command.words.insert(command.words.begin(), {"sh", "-c", R"(exec "$@" >"$0" 2>&1)", log});
    VariableChanges changes = variables(nvcc_filter, setuptools_settings);
    command.variables.merge(changes);
    print_progress(compose("Compiling {} {} with {}. To watch: tail -f {}", m_supply.name, m_supply.version,
                           counted(build_jobs(m_recipe, m_order.problem.request.host), "job"),
                           shell_quote(log)));
    const auto start = std::chrono::steady_clock::now();
    return write_file(nvcc_filter, m_catalog.text_of("stacks/nvcc_for_target.sh"))
        .and_then([&] { return write_file(setuptools_settings, own_build_folder); })
        .and_then([&] { return run_command(command); })
        .map([&](const Completion& completion) {
          if (completion.succeeded()) {
            print_progress(compose("Compiled {} in {:.0f} s", m_supply.name,
                                   Seconds(std::chrono::steady_clock::now() - start).count()));
          } else if (interruption() == 0) {
            report_failure(log, completion, report);
          }
          return completion.succeeded();
        });
  }

  void report_failure(const std::string& log, Completion completion, Report& report) const {
    const std::string text = read_text(log).value_or("");
    // uv repeats a failed build's output at the end, without its own marks.
    for (const std::string_view line : lines(text)) {
      if (!line.starts_with("DEBUG") && !line.starts_with("TRACE")) {
        completion.errors.append(line).append("\n");
      }
    }
    for (Finding& cause : explain_log(completion.errors, m_catalog).value_or(std::vector<Finding>())) {
      if (cause.severity == Severity::error && cause.id != "install-failed") {
        report.add(std::move(cause));
      }
    }
    report.add({"install-failed",
                Severity::error,
                compose("{} {}", m_supply.name, m_supply.version),
                "Its build failed. The project's files are as they were.",
                error_lines(completion),
                {{"log", {log}}}});
  }

  const InstallOrder& m_order;
  const Stack& m_stack;
  const Supply& m_supply;
  const BuildRecipe& m_recipe;
  Strings m_later;
  const Catalog& m_catalog;
};

}  // namespace

Result<void> assemble_toolkit(const InstallOrder& order) {
  const Stack& stack = order.stack;
  const std::string home = join_path(order.environment, k_toolkit_folder);
  const std::string packages =
      compose("{}/{}", packages_folder(stack), filled_for(stack, order.problem.stacks.python_toolkit.folder));
  return make_folders(home + "/lib64").map([&] {
    const auto link = [&](const std::string& target, const std::string& path) {
      if (const auto old = link_target(path); old && old != target) {
        remove_tree(path);
      }
      make_link(target, path);
    };
    for (const std::string name : {"bin", "include", "nvvm"}) {
      link(compose("../{}/{}", packages, name), join_path(home, name));
    }
    // The linker looks for libcudart.so, and the packages have only libcudart.so.13.
    for (const std::string& name : names_in(compose("{}/{}/lib", order.environment, packages))) {
      link(compose("../../{}/lib/{}", packages, name),
           compose("{}/lib64/{}", home,
                   contains(name, ".so.") ? compose("{}.so", cut(name, ".so.").first) : name));
    }
  });
}

Result<bool> build_extensions(const InstallOrder& order, const Strings& later, Report& report) {
  const std::vector<Supply> builds = order.stack.builds();
  Strings waiting = mapped(builds, [](const Supply& supply) { return supply.name; });
  append(waiting, later);
  for (const Supply& supply : builds) {
    waiting.erase(waiting.begin());
    if (auto built = ExtensionBuild(order, supply, waiting).run(report); !built || !*built) {
      return built;
    }
  }
  return true;
}

}  // namespace gpuready
