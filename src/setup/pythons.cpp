#include "setup/pythons.h"

#include "formats/toml_update.h"
#include "install/environment.h"
#include "os/files.h"
#include "probe/python/interpreter.h"
#include "project/package_files.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

plan::PythonOption option_for(const snapshot::Python& python) {
  return {formats::major_minor(python.version), python.version, python.interpreter};
}

Result<plan::PythonOption> find_named_python(const std::string& text,
                                             const std::vector<plan::PythonOption>& installed) {
  const auto version = formats::Version::parse(text);
  if (!version || os::exists(text)) {
    const auto python = probe::describe_python(text);
    if (!python || python->problem) {
      return fail("--python {value}: {reason}", text, python ? *python->problem : python.error().message);
    }
    return option_for(*python);
  }
  if (version->part(0) != 3 || version->release.size() < 2) {
    return fail("--python {value}: expected a version such as 3.12, or an interpreter", text);
  }
  const formats::Specifier wanted{"==", text + ".*"};
  const auto* found =
      first(installed, [&](const plan::PythonOption& option) { return wanted.accepts(option.version); });
  return found != nullptr ? *found : plan::PythonOption{formats::major_minor(text), text};
}

// The first version that a .python-version file asks for.
std::string requested_version(std::string_view text) {
  for (const std::string_view line : lines(text)) {
    if (const std::string wanted = lower(trim(line)); !wanted.empty() && !wanted.starts_with('#')) {
      // uv also writes cpython@3.12 and cpython-3.12.4-linux-x86_64-gnu.
      const bool is_named = matches_any({"cpython*", "python*"}, wanted) && contains(wanted, "3.");
      return is_named ? std::string(split_once(wanted.substr(wanted.find("3.")), "-").first) : wanted;
    }
  }
  return "";
}

}  // namespace

Result<void> choose_pythons(const std::optional<std::string>& asked, SetupInputs& inputs) {
  plan::PlanRequest& request = inputs.request;
  request.pythons = mapped(probe::installed_pythons(), option_for);
  if (asked) {
    request.fixed_python = TRY(find_named_python(*asked, request.pythons));
    request.python_fixed_by = plan::PythonFixedBy::flag;
  }
  const install::ProjectEnvironment environment(inputs.environment);
  const auto present = environment.python();
  if (environment.owner() == install::ProjectEnvironment::Owner::user) {
    if (!present) {
      return fail(
          "{folder} is not a working environment, and gpuready replaces no environment that it did not "
          "make; move it away or use another --dir",
          environment.folder());
    }
    if (request.fixed_python && request.fixed_python->series != formats::major_minor(present->version)) {
      return fail(
          "{folder} has Python {version}, and gpuready replaces no environment that it did not make; "
          "move it away or use another --dir",
          environment.folder(), present->version);
    }
    request.fixed_python = option_for(*present);
    request.python_fixed_by = plan::PythonFixedBy::environment;
  } else if (present) {
    plan::PythonOption kept = option_for(*present);
    kept.interpreter = os::real_path(present->interpreter);
    request.pythons.insert(request.pythons.begin(), kept);
  }
  const auto pin = os::read_text(inputs.project.folder + "/.python-version");
  if (!pin || inputs.managed.wrote_python_pin(*pin)) {
    return {};
  }
  inputs.has_users_python_pin = true;
  const std::string pinned = requested_version(*pin);
  if (!formats::Version::parse(pinned) || !contains(pinned, ".")) {
    return {};
  }
  if (!request.fixed_python) {
    request.fixed_python = find_named_python(pinned, request.pythons)
                               .value_or(plan::PythonOption{formats::major_minor(pinned), pinned});
    request.python_fixed_by = plan::PythonFixedBy::version_file;
  } else if (request.fixed_python->series != formats::major_minor(pinned)) {
    inputs.project.left_out.push_back(
        tr(".python-version, which asks for {pinned}: change it to {planned} before you use `uv run` or `uv "
           "sync`",
           pinned, request.fixed_python->series));
  }
  return {};
}

std::optional<std::string> python_for_builds(const std::optional<std::string>& asked,
                                             const std::string& folder) {
  const std::vector<plan::PythonOption> installed = mapped(probe::installed_pythons(), option_for);
  if (asked) {
    if (const auto named = find_named_python(*asked, installed); named && named->interpreter) {
      return named->interpreter;
    }
  }
  const formats::Json pyproject = project::pyproject_in(folder);
  const formats::Requirement allowed =
      formats::Requirement::parse("python " + formats::text_in(pyproject, "/project/requires-python"))
          .value_or(formats::Requirement());
  const auto* found = first(installed, [&](const plan::PythonOption& python) {
    return allowed.accepts(python.version) && !formats::is_older(python.series, "3.8");
  });
  return found == nullptr ? std::nullopt : found->interpreter;
}

}  // namespace gpuready::setup
