// Starting an interpreter would run the environment's .pth files and sitecustomize. So its version and
// sys.path are worked out from pyvenv.cfg and the layout of folders, by the rules of CPython's site module. A
// "series" is a version such as 3.12, with a "t" for a free-threaded build.
#include "probe/python/interpreter.h"

#include <elf.h>

#include "formats/packaging/package_metadata.h"
#include "formats/packaging/version.h"
#include "os/files.h"
#include "os/machine_files.h"
#include "os/ownership.h"
#include "os/this_process.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

// "3.12" or "3.13t" from a name such as python3.12; empty otherwise.
std::string series_in_name(std::string_view name) {
  const std::string_view series = name.substr(std::min<std::size_t>(6, name.size()));
  const bool valid = name.starts_with("python3.") &&
                     parse_integer(series.substr(2, series.size() - (series.ends_with('t') ? 3 : 2)));
  return valid ? std::string(series) : "";
}

std::string pyenv_root() {
  return os::xdg_folder("PYENV_ROOT", ".pyenv");
}

Strings selected_pyenv_versions(const std::string& root) {
  Strings versions = os::path_variable("PYENV_VERSION");
  for (const std::string& file :
       {find_upwards(os::absolute_path("."), ".python-version"), join_path(root, "version")}) {
    if (versions.empty()) {
      const std::string text = os::read_text(file).value_or("");
      versions = mapped(words(text), [](std::string_view word) { return std::string(word); });
    }
  }
  // A .python-version in a parent folder may be another user's, so it may not name a path outside pyenv.
  std::erase_if(versions, [](const std::string& name) { return contains(name, "/") || name == ".."; });
  return versions;
}

// pyenv's shims are scripts, so the interpreter behind one is found by pyenv's own rule.
std::optional<std::string> resolve_pyenv_shim(const std::string& path) {
  const std::string root = parent_of(parent_of(path));
  if (file_name(parent_of(path)) != "shims" || !os::is_folder(join_path(root, "versions"))) {
    return path;
  }
  for (const std::string& version : selected_pyenv_versions(root)) {
    Strings matches = os::glob_paths(fmt::format("{}/versions/{}.*/bin/{}", root, version, file_name(path)));
    std::sort(matches.begin(), matches.end(), [](const std::string& a, const std::string& b) {
      return formats::is_older(file_name(parent_of(parent_of(a))), file_name(parent_of(parent_of(b))));
    });
    append(matches, os::glob_paths(fmt::format("{}/versions/{}/bin/{}", root, version, file_name(path))));
    if (!matches.empty()) {
      return matches.back();
    }
  }
  for (const std::string& folder : os::path_variable("PATH")) {
    if (folder.starts_with('/') && file_name(folder) != "shims" &&
        os::is_executable(join_path(folder, file_name(path)))) {
      return join_path(folder, file_name(path));
    }
  }
  return std::nullopt;
}

Result<std::string> find_interpreter(const std::string& given) {
  // A broken link is not an error here: describe_python() reports its target.
  if (const auto usable = os::require_readable(given);
      !usable && !os::is_absent(given) && !os::link_target(given) && !os::file_size(given)) {
    return fail(usable.error());
  }
  if (os::is_folder(given)) {
    for (const std::string_view name :
         {"bin/python", "bin/python3", "python", "python3", ".venv/bin/python"}) {
      const std::string path = os::absolute_path(join_path(given, name));
      if (os::file_size(path) || (os::link_target(path) && !os::exists(path))) {
        return path;
      }
    }
    if (os::exists(join_path(given, "pyvenv.cfg"))) {
      return os::absolute_path(join_path(given, "bin/python"));
    }
    return fail(
        "the folder holds no Python environment (no bin/python and no .venv); `gpuready setup torch` makes "
        "one");
  }
  const auto path =
      os::exists(given) || os::link_target(given) ? os::absolute_path(given) : os::find_program(given);
  if (!path) {
    if (given.starts_with("3.") && leading_digits_and_dots(given) == given) {
      return fail("there is no such file; name an environment's folder, or a program such as python{version}",
                  given);
    }
    return fail("there is no such file");
  }
  const auto real = resolve_pyenv_shim(*path);
  if (!real) {
    return fail("pyenv has no version of {program} selected", file_name(*path));
  }
  return *real;
}

// The newest series that has the file or folder `landmark` in its library under `prefix`.
std::string newest_series(const std::string& prefix, std::string_view landmark) {
  std::string newest;
  for (const std::string& path : os::glob_paths(fmt::format("{}/lib*/python3.*", prefix))) {
    const std::string series = series_in_name(file_name(path));
    if (!os::link_target(path) && os::exists(join_path(path, landmark)) &&
        (newest.empty() || formats::is_older(newest, series))) {
      newest = series;
    }
  }
  return newest;
}

std::string full_version(const std::string& prefix, const std::string& series) {
  const std::string header =
      os::read_text(fmt::format("{}/include/python{}/patchlevel.h", prefix, series)).value_or("");
  const std::string_view version = text_between(split_once(header, "#define PY_VERSION ").second, "\"", "\"");
  return formats::Version::parse(version) ? std::string(version) : replace_all(series, "t", "");
}

Strings site_folders(const std::string& prefix, const std::string& series) {
  Strings folders;
  // Debian's and Red Hat's own Pythons put what pip installs under /usr/local.
  for (const std::string& base : prefix == "/usr" ? Strings{"/usr/local", prefix} : Strings{prefix}) {
    for (const std::string_view library : {"lib64", "lib"}) {
      folders.push_back(fmt::format("{}/{}/python{}/site-packages", base, library, series));
    }
    folders.push_back(fmt::format("{}/lib/python{}/dist-packages", base, series));
  }
  folders.push_back(prefix + "/lib/python3/dist-packages");
  if (prefix == "/usr" && os::exists(folders.back())) {
    std::erase_if(folders, [](const std::string& folder) { return folder.ends_with("site-packages"); });
  }
  return folders;
}

Strings shared_site_folders(const std::string& prefix, const std::string& series) {
  Strings folders = site_folders(prefix, series);
  if (!os::variable("PYTHONNOUSERSITE")) {
    folders.insert(folders.begin(), fmt::format("{}/lib/python{}/site-packages",
                                                os::xdg_folder("PYTHONUSERBASE", ".local"), series));
  }
  return folders;
}

void set_search_path(snapshot::Python& python, const Strings& site) {
  Strings folders = mapped(os::path_variable("PYTHONPATH"), os::absolute_path);
  append(folders, site);
  std::vector<os::FileIdentity> seen;
  for (const std::string& folder : folders) {
    // A venv's lib64 is a link to its lib.
    const bool alias =
        contains(folder, "/lib64/python") &&
        os::identity_of(folder) == os::identity_of(replace_all(folder, "/lib64/python", "/lib/python"));
    if (os::is_folder(folder) && !alias && !has(seen, os::identity_of(folder))) {
      seen.push_back(*os::identity_of(folder));
      python.search_path.push_back(folder);
    }
  }
}

void describe_venv(snapshot::Python& python, const std::string& real) {
  auto settings = formats::parse_settings(os::read_text(join_path(python.prefix, "pyvenv.cfg")).value_or(""));
  python.kind = settings.contains("uv") ? snapshot::PythonKind::uv : snapshot::PythonKind::venv;
  // virtualenv writes version_info = 3.12.1.final.0.
  auto parts = split(settings.contains("version") ? settings["version"] : settings["version_info"], '.');
  if (parts.size() >= 2) {
    parts.resize(std::min<std::size_t>(parts.size(), 3));
    python.version = join({parts.begin(), parts.end()}, ".");
  }
  const std::string real_series = series_in_name(file_name(real));
  std::string series = formats::major_minor(python.version);
  if (!os::is_folder(fmt::format("{}/lib/python{}", python.prefix, series)) || series.empty()) {
    series = newest_series(python.prefix, "site-packages");
  }
  if (!python.version.starts_with(replace_all(series, "t", ""))) {
    python.version = replace_all(series, "t", "");
  }
  if (!real_series.empty() && !series.empty() && real_series != series && real_series + "t" != series) {
    python.problem =
        tr("the environment was made for Python {version}, but its interpreter is now {path}", series, real);
  }
  Strings site = site_folders(python.prefix, series);
  if (const auto home = os::real_path(settings["home"])) {
    python.base_prefix = parent_of(
        parent_of(os::real_path(fmt::format("{}/python{}", *home, series)).value_or(*home + "/python3")));
  }
  if (lower(settings["include-system-site-packages"]) == "true") {
    append(site, shared_site_folders(python.base_prefix, series));
  }
  set_search_path(python, site);
}

Result<void> describe_installation(snapshot::Python& python, const std::string& real) {
  python.prefix = parent_of(parent_of(real));
  std::string series = series_in_name(file_name(real));
  for (const std::string_view landmark : {"os.py", "site-packages"}) {
    if (series.empty() && file_name(real).starts_with("python")) {
      series = newest_series(python.prefix, landmark);
    }
  }
  if (series.empty() || file_name(real).starts_with("python2") ||
      os::glob_paths(fmt::format("{}/lib*/python{}", python.prefix, series)).empty()) {
    return fail(
        "it is not a Python 3 interpreter with its library beside it. If it is a wrapper script, name the "
        "interpreter that `python3 -c 'import sys; print(sys.executable)'` prints");
  }
  python.kind = os::is_folder(join_path(python.prefix, "conda-meta")) ? snapshot::PythonKind::conda
                                                                      : snapshot::PythonKind::system;
  python.version = full_version(python.prefix, series);
  set_search_path(python, shared_site_folders(python.prefix, series));
  return {};
}

std::string describe_broken_link(std::string path) {
  const std::string start = path;
  for (int hops = 0; hops < 40 && os::link_target(path); ++hops) {
    path = normal_path(join_path(parent_of(path), *os::link_target(path)));
  }
  if (os::link_target(path)) {
    return tr("{path} is a loop of links", start);
  }
  return path == start ? tr("{path} does not exist", start)
                       : tr("{path} links to {target}, which does not exist", start, path);
}

}  // namespace

std::string find_upwards(std::string folder, std::string_view name) {
  while (folder != "/" && !os::exists(join_path(folder, name))) {
    folder = parent_of(folder);
  }
  return join_path(folder, name);
}

std::optional<std::string> active_environment() {
  for (const std::string name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (auto active = os::variable(name); active && find_interpreter(*active)) {
      return active;
    }
  }
  return std::nullopt;
}

std::optional<std::string> default_python() {
  if (auto active = active_environment()) {
    return active;
  }
  return os::is_folder(".venv") && !os::untrusted_owner(".venv") ? ".venv" : os::find_tool("python3");
}

Result<snapshot::Python> describe_python(const std::string& path) {
  const auto interpreter = find_interpreter(path);
  if (!interpreter) {
    return fail(interpreter.error());
  }
  snapshot::Python python{.interpreter = *interpreter,
                          .prefix = parent_of(parent_of(*interpreter)),
                          .platform = os::host_platform()};
  const auto real = os::real_path(python.interpreter);
  python.base_prefix = parent_of(parent_of(real.value_or(python.interpreter)));
  if (!real) {
    python.problem = describe_broken_link(python.interpreter);
  } else if (const auto file = os::OpenFile::open(*real)) {
    const auto machine = value_at<std::uint16_t>(file->read(0, 20).value_or(""), 18);
    if (machine == EM_X86_64 || machine == EM_AARCH64) {
      python.platform = machine == EM_X86_64 ? "x86_64" : "aarch64";
    }
  }
  if (os::exists(join_path(python.prefix, "pyvenv.cfg"))) {
    describe_venv(python, real.value_or(""));
    if (python.search_path.empty() && !python.problem) {
      python.problem = tr("{path} has no lib/python3.*/site-packages folder", python.prefix);
    }
  } else if (const auto described = describe_installation(python, real.value_or(python.interpreter));
             !described) {
    return fail(Error{python.problem.value_or(described.error().message)});
  }
  if (const auto home = os::variable("PYTHONHOME");
      home && !python.problem &&
      os::glob_paths(fmt::format("{}/lib*/python{}*/os.py", split_once(*home, ":").first,
                                 formats::major_minor(python.version)))
          .empty()) {
    python.problem = tr("PYTHONHOME={path} does not hold the library of Python {version}; unset it", *home,
                        formats::major_minor(python.version));
  }
  return python;
}

std::vector<snapshot::Python> installed_pythons() {
  Strings candidates;
  for (const std::string& folder : os::path_variable("PATH")) {
    if (folder.starts_with('/')) {
      candidates.push_back(join_path(folder, "python3"));
      append(candidates, os::glob_paths(join_path(folder, "python3.*")));
    }
  }
  const std::string managed = os::variable("UV_PYTHON_INSTALL_DIR")
                                  .value_or(os::xdg_folder("XDG_DATA_HOME", ".local/share") + "/uv/python");
  append(candidates, os::glob_paths(managed + "/cpython-*/bin/python3"));
  append(candidates, os::glob_paths(pyenv_root() + "/versions/3.*/bin/python3"));
  std::vector<snapshot::Python> pythons;
  for (const std::string& candidate : candidates) {
    const bool has_python_name =
        file_name(candidate) == "python3" || !series_in_name(file_name(candidate)).empty();
    // Resolving links skips virtual environments, which the user may delete later.
    const auto real = has_python_name && os::is_executable(candidate)
                          ? os::real_path(resolve_pyenv_shim(candidate).value_or(""))
                          : std::nullopt;
    if (real && !real->ends_with('t') &&
        !any(pythons, [&](const snapshot::Python& known) { return known.interpreter == *real; })) {
      if (auto python = describe_python(*real); python && !python->problem) {
        pythons.push_back(std::move(*python));
      }
    }
  }
  return pythons;
}

}  // namespace gpuready::probe
