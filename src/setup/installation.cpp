#include "setup/installation.h"

#include <cstdio>
#include <functional>

#include "formats/json_codec.h"
#include "formats/toml_document.h"
#include "formats/wheel_name.h"
#include "install/environment_sync.h"
#include "plan/builds.h"
#include "setup/bundle.h"
#include "setup/source_builds.h"
#include "setup/syncing.h"
#include "system/file_transaction.h"
#include "system/file_writing.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

Finding explain_failure(const Completion& completion, const Resolution& resolution) {
  Finding finding{"install-failed", Severity::error, "uv",
                  "uv could not install the planned packages. The project's files are as they were.",
                  last_words(completion)};
  if (contains(completion.errors, "No space left on device") ||
      contains(completion.errors, "quota exceeded")) {
    finding.id = "disk-full";
    finding.values["uv_cache"] = {};
  } else if (!resolution.stack.python.interpreter && !contains(completion.errors, "Using CPython")) {
    finding.summary =
        compose("Python {} is not installed, and uv could not download it.", resolution.plan.python);
    finding.values["python"] = {resolution.plan.python};
  }
  return finding;
}

Result<void> write_project(const Job& job, const Resolution& resolution, FileTransaction& files) {
  const std::string version_file = job.folder + "/.python-version";
  const std::string pinned = job.pinned_python();
  const std::string lock = job.folder + "/uv.lock";
  for (const std::string& path : {lock, version_file, job.folder + "/pyproject.toml"}) {
    FileTransaction::recover(path);
  }
  return files.write(job.folder + "/pyproject.toml", job.pyproject_on_disk, resolution.pyproject)
      .and_then([&] { return files.save_original(lock); })
      .and_then([&] {
        return job.mode == JobMode::from_bundle ? copy_file(*job.bundle + "/uv.lock", lock) : Result<void>();
      })
      .and_then([&] {
        const bool stays =
            !pinned.empty() && (!Version::parse(pinned) || major_minor(pinned) == resolution.plan.python);
        return stays ? Result<void>()
                     : files.write(version_file, read_if_present(version_file).value_or(std::nullopt),
                                   resolution.plan.python + "\n");
      });
}

// A folder that is already there may hold the user's changes, and is left as it is.
Result<bool> check_out(const Job& job, const Checkout& checkout, Report& report) {
  const std::string folder = join_path(job.folder, checkout.folder);
  const std::string bundled = compose("{}/checkouts/{}", job.bundle.value_or(""), checkout.folder);
  const std::string draft = folder + ".partial";
  std::vector<Strings> steps;
  if (!exists(folder)) {
    print_progress(compose("Fetching {} into {}", without_credentials(checkout.git.url), folder));
    remove_tree(draft);
    steps = {{"clone", "--quiet", "--no-checkout", "--",
              job.mode == JobMode::from_bundle ? bundled : checkout.git.url, draft},
             {"-C", draft, "checkout", "--quiet", "--detach", checkout.git.revision}};
  }
  if (job.mode == JobMode::into_bundle && !exists(bundled)) {
    steps.push_back({"clone", "--quiet", "--", exists(folder) ? folder : draft, bundled});
  }
  for (const Strings& step : steps) {
    const auto done = run_command(git_command(step, job.indexes));
    if (!done || !done->succeeded()) {
      remove_tree(draft);
      report.add({"install-failed", Severity::error, checkout.folder,
                  "git could not fetch it. The project's files are as they were.",
                  done ? last_words(*done) : Strings{done.error().message}});
      return false;
    }
  }
  if (!exists(folder) && rename(draft.c_str(), folder.c_str()) != 0) {
    return fail("cannot create {}: {}", folder, system_error_text());
  }
  return true;
}

// The makers rename their wheels after building them. uv compares the version in the file's name with the one
// in the installed folder's, and would install such a wheel again at every `uv run`.
Result<void> align_renamed_wheels(const Job& job, const Stack& stack) {
  const std::string packages = join_path(job.environment(), packages_folder(stack));
  for (const Supply& supply : stack.supplies) {
    const std::string file =
        supply.urls.contains(supply.name) ? percent_decoded(file_name(supply.urls.at(supply.name))) : "";
    const auto [module, rest] = cut(file, "-");
    const std::string installed = compose("{}-{}.dist-info", module, supply.version);
    const std::string expected = compose("{}-{}.dist-info", module, cut(rest, "-").first);
    const auto record = read_bytes(compose("{}/{}/RECORD", packages, installed));
    if (record && installed != expected) {
      if (rename(join_path(packages, installed).c_str(), join_path(packages, expected).c_str()) != 0) {
        return fail("cannot rename {}/{}: {}", packages, installed, system_error_text());
      }
      if (auto written = write_file(compose("{}/{}/RECORD", packages, expected),
                                    replace_all(*record, installed + "/", expected + "/"));
          !written) {
        return written;
      }
    }
  }
  return {};
}

Strings locked_names(const std::string& folder) {
  Json lock = parse_toml(read_text(folder + "/uv.lock").value_or("")).value_or(Json::object());
  return mapped(lock["package"], [](const Json& package) { return package.value("name", ""); });
}

}  // namespace

Result<void> obtain_python(const Job& job, const Stack& stack, const Uv& uv) {
  const auto run = [&](const Strings& arguments) {
    return run_command(uv.command("/", arguments, job.indexes));
  };
  const auto found =
      stack.python.interpreter ? Completion() : run({"python", "find", "--no-project", stack.python.version});
  if (found && found->succeeded()) {
    return {};
  }
  print_progress("Downloading Python " + stack.python.version);
  return run({"python", "install", "--no-bin", stack.python.version})
      .and_then([](const Completion& done) -> Result<void> {
        return done.succeeded() ? Result<void>() : fail("{}", last_words(done).back());
      });
}

Result<Installation> install_project(const Job& job, const Resolution& resolution, const Uv& uv,
                                     const Catalog& catalog, Report& report) {
  const Stack& stack = resolution.stack;
  const bool downloads = job.mode == JobMode::into_bundle;
  const bool only_locks = !downloads && job.request.target.platform != host_platform();
  FileTransaction files;
  const Strings earlier = locked_names(job.folder);
  EnvironmentSync sync = environment_sync(job, stack, uv);
  const auto succeeded = [&](const Completion& done) {
    if (!done.succeeded()) {
      report.add(explain_failure(done, resolution));
    }
    return done.succeeded();
  };
  Result<bool> going = write_project(job, resolution, files).map([] { return true; });
  const auto then = [&](const std::function<Result<bool>()>& step) {
    going = going && *going ? (interruption() == 0 ? step() : false) : going;
  };
  for (const Supply& supply : stack.supplies) {
    if (supply.kind == SupplyKind::checkout) {
      then([&] { return check_out(job, *job.request.stacks->extension.at(supply.name).checkout, report); });
    }
  }
  print_progress(downloads ? "Downloading into " + *job.bundle
                           : compose("{} in {}", only_locks ? "Locking" : "Installing", job.folder));
  if (job.mode != JobMode::from_bundle) {
    const Strings lock{"lock", "--python", stack.python.interpreter.value_or(stack.python.version)};
    then([&] { return run_command(uv.command(job.folder, lock, job.indexes)).map(succeeded); });
  }
  files.note_content(job.folder + "/uv.lock");
  if (!only_locks) {
    const auto name = [](const auto& named) { return named.name; };
    then([&] { return sync.prepare(earlier).map(succeeded); });
    // What must be compiled comes later, and then finds torch's headers and the toolkit in place.
    then([&] {
      return sync
          .install(mapped(resolution.plan.packages, name), mapped(stack.builds(), name),
                   mapped(job.project.constraints, name), {})
          .map(succeeded);
    });
  }
  if (!only_locks && stack.toolkit.kind == ToolkitKind::python_packages) {
    then([&] { return assemble_toolkit(job, stack).map([] { return true; }); });
  }
  if (!only_locks) {
    then([&] { return align_renamed_wheels(job, stack).map([] { return true; }); });
    then([&] { return build_extensions(job, stack, uv, catalog, report); });
  }
  if (downloads) {
    then([&] { return finish_bundle(job, resolution, uv).map([] { return true; }); });
  }
  return going.map([&](bool done) {
    if (done) {
      sync.finish();
      files.keep_changes();
    }
    return !done        ? Installation::failed
           : downloads  ? Installation::downloaded
           : only_locks ? Installation::locked_only
                        : Installation::installed;
  });
}

}  // namespace gpuready
