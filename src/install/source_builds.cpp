#include "install/source_builds.h"

#include <chrono>

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "install/uv_errors.h"
#include "os/file_writing.h"
#include "os/host.h"
#include "plan/builds.h"
#include "plan/supplies.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

class ExtensionBuild {
public:
  ExtensionBuild(const InstallOrder& order, const plan::Supply& supply, Strings later)
      : m_order(order),
        m_stack(order.stack),
        m_supply(supply),
        m_recipe(*order.problem.stacks.extension.at(supply.name).build),
        m_later(std::move(later)),
        m_catalog(order.problem.catalog) {}

  Result<bool> run(report::Report& report) const {
    const Strings folders = kept_folders();
    if (!is_installed() && !any(folders, [&](const std::string& folder) { return reuse(folder); })) {
      if (auto built = compile(report); !built || !*built) {
        return built;
      }
      // What is there was refused, and the new wheel takes its place.
      std::for_each(folders.begin(), folders.end(), os::remove_tree);
    }
    for (const std::string& folder : m_order.bundle_use == BundleUse::installing ? Strings() : folders) {
      // A bundle's wheel may be from an earlier download, for another target.
      const bool renews = !os::exists(folder) || is_under(folder, m_order.bundle);
      if (renews && run_wheel_script("keep", folder)) {
        os::print_progress(fmt::format("Kept its wheel in {}", folder));
      }
    }
    return true;
  }

private:
  bool is_installed() const { return m_order.environment_sync().is_synced(m_later); }

  // Named for all that the build depends on. uv still judges the wheel's records before it is trusted.
  std::string identity() const {
    Strings parts{m_stack.python.series, os::host_platform(), m_recipe.git ? m_recipe.git->revision : "",
                  os::host_glibc()};
    for (const auto& [name, value] : plan::build_variables(m_supply, m_stack, m_order.problem)) {
      append(parts, {name, value});
    }
    return fmt::format("{}-{}-torch{}-{:08x}", m_supply.name, m_supply.version, m_stack.full_version(),
                       std::hash<std::string>()(join(parts, "\n")) & 0xffffffffU);
  }

  Strings kept_folders() const {
    const std::string in_bundle = fmt::format("{}/wheels/{}", m_order.bundle, m_supply.name);
    if (m_order.bundle_use == BundleUse::installing) {
      return {in_bundle};
    }
    Strings folders{fmt::format("{}/wheels/{}", os::cache_folder(), identity())};
    append(folders, m_order.bundle.empty() ? Strings() : Strings{in_bundle});
    return folders;
  }

  bool run_wheel_script(const std::string& action, const std::string& folder) const {
    const auto done =
        os::run_command({{m_order.environment + "/bin/python", "-I", "-c",
                          m_catalog.text_of("stacks/kept_wheel.py"), action, m_supply.name, folder}});
    if (!done || !done->succeeded()) {
      os::print_progress(fmt::format("The wheel in {} is of no use: {}", folder,
                                     done ? error_lines(*done).back() : done.error().message));
    }
    return done && done->succeeded();
  }

  bool reuse(const std::string& folder) const {
    const Strings names = os::names_in(folder);
    const auto* wheel = first(names, [](const std::string& name) { return name.ends_with(".whl"); });
    if (wheel == nullptr) {
      return false;
    }
    os::print_progress(fmt::format("Taking {} from an earlier build, in {}", m_supply.name, folder));
    const auto installed = os::run_command(m_order.uv.command(
        m_order.managed.folder, {"pip", "install", "--no-config", "--no-deps", "--offline", "--reinstall",
                                 "--python", m_order.environment, join_path(folder, *wheel)}));
    return installed && installed->succeeded() && run_wheel_script("adopt", folder) && is_installed();
  }

  // The number of jobs is left out of the project, since uv would build again whenever it changed.
  os::VariableChanges variables(const std::string& nvcc_filter,
                                const std::string& setuptools_settings) const {
    os::VariableChanges changes = m_order.shell.applied_to(os::all_variables());
    changes["MAX_JOBS"] = std::to_string(plan::build_jobs(m_recipe, m_order.problem.request.host));
    changes["UV_CONCURRENT_BUILDS"] = "1";
    changes["DIST_EXTRA_CONFIG"] = setuptools_settings;
    if (m_recipe.fixed_archs && !os::variable("PYTORCH_NVCC")) {
      changes["PYTORCH_NVCC"] = "sh " + shell_quote(nvcc_filter);
      changes["GPUREADY_GENCODE"] =
          join(mapped(plan::build_capabilities(m_stack, m_order.problem),
                      [](int arch) { return fmt::format("-gencode=arch=compute_{0},code=sm_{0}", arch); }),
               " ");
    }
    return changes;
  }

  Result<bool> compile(report::Report& report) const {
    const auto scratch = os::TemporaryFolder::create();
    if (!scratch) {
      return fail(scratch.error());
    }
    const std::string logs = os::cache_folder() + "/logs";
    const std::string log =
        fmt::format("{}/{}.log", os::make_folders(logs) ? logs : m_order.environment, identity());
    const std::string nvcc_filter = scratch->path() + "/nvcc.sh";
    // uv builds in one source folder whatever the settings, and setuptools would take the modules there for
    // up to date.
    const std::string setuptools_settings = scratch->path() + "/setuptools.cfg";
    const std::string own_build_folder = fmt::format("[build]\nbuild_base = build/{}\n", identity());
    os::Command command = m_order.environment_sync().sync_command(m_later, {"--verbose"});
    // The shell writes the log as it comes, so that it can be watched.
    command.words.insert(command.words.begin(), {"sh", "-c", R"(exec "$@" >"$0" 2>&1)", log});
    os::VariableChanges changes = variables(nvcc_filter, setuptools_settings);
    command.variables.merge(changes);
    os::print_progress(fmt::format(
        "Compiling {} {} with {}. To watch: tail -f {}", m_supply.name, m_supply.version,
        counted(plan::build_jobs(m_recipe, m_order.problem.request.host), "job"), shell_quote(log)));
    const auto start = std::chrono::steady_clock::now();
    return os::write_file(nvcc_filter, m_catalog.text_of("stacks/nvcc_for_target.sh"))
        .and_then([&] { return os::write_file(setuptools_settings, own_build_folder); })
        .and_then([&] { return os::run_command(command); })
        .map([&](const os::Completion& completion) {
          if (completion.succeeded()) {
            os::print_progress(fmt::format("Compiled {} in {:.0f} s", m_supply.name,
                                           os::Seconds(std::chrono::steady_clock::now() - start).count()));
          } else if (os::interruption() == 0) {
            report_failure(log, completion, report);
          }
          return completion.succeeded();
        });
  }

  void report_failure(const std::string& log, os::Completion completion, report::Report& report) const {
    const std::string text = os::read_text(log).value_or("");
    // uv repeats a failed build's output at the end, without its own marks.
    for (const std::string_view line : lines(text)) {
      if (!line.starts_with("DEBUG") && !line.starts_with("TRACE")) {
        completion.errors.append(line).append("\n");
      }
    }
    for (report::Finding& cause :
         explain::explain_log(completion.errors, m_catalog).value_or(std::vector<report::Finding>())) {
      if (cause.severity == report::Severity::error && cause.id != cause::install_failed) {
        report.add(std::move(cause));
      }
    }
    report.add({cause::install_failed,
                report::Severity::error,
                fmt::format("{} {}", m_supply.name, m_supply.version),
                "Its build failed. The project's files are as they were.",
                error_lines(completion),
                {{fix::log, {log}}}});
  }

  const InstallOrder& m_order;
  const plan::Stack& m_stack;
  const plan::Supply& m_supply;
  const catalog::BuildRecipe& m_recipe;
  Strings m_later;
  const catalog::Catalog& m_catalog;
};

}  // namespace

Result<void> assemble_toolkit(const InstallOrder& order) {
  const plan::Stack& stack = order.stack;
  const std::string home = join_path(order.environment, plan::k_toolkit_folder);
  const std::string packages =
      fmt::format("{}/{}", plan::packages_folder(stack),
                  plan::filled_for(stack, order.problem.stacks.python_toolkit.folder));
  return os::make_folders(home + "/lib64").map([&] {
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
    for (const std::string& name : os::names_in(fmt::format("{}/{}/lib", order.environment, packages))) {
      link(fmt::format("../../{}/lib/{}", packages, name),
           fmt::format("{}/lib64/{}", home,
                       contains(name, ".so.") ? fmt::format("{}.so", split_once(name, ".so.").first) : name));
    }
  });
}

Result<bool> build_extensions(const InstallOrder& order, const Strings& later, report::Report& report) {
  const std::vector<plan::Supply> builds = order.stack.builds();
  Strings waiting = mapped(builds, [](const plan::Supply& supply) { return supply.name; });
  append(waiting, later);
  for (const plan::Supply& supply : builds) {
    waiting.erase(waiting.begin());
    if (auto built = ExtensionBuild(order, supply, waiting).run(report); !built || !*built) {
      return built;
    }
  }
  return true;
}

}  // namespace gpuready::install
