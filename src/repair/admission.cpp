#include "repair/admission.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "os/file_tree.h"
#include "os/files.h"
#include "repair/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// A virtual environment's Python is a link, and Python keeps no source file open. So the signs are the
// command, a Python that was found through an activated environment, and loaded libraries.
bool process_uses(const std::string& process, const std::string& prefix) {
  const std::string command = os::read_bytes(process + "/cmdline").value_or("");
  const std::string program(split_once(command, {"\0", 1}).first);
  const auto is_in_prefix = [&](const std::string& folder) {
    return os::identity_of(folder) && os::identity_of(folder) == os::identity_of(prefix);
  };
  if (file_name(program).starts_with("python") && contains(program, "/")) {
    return is_in_prefix(parent_of(join_path(process + "/cwd", program)) + "/..");
  }
  if (program.starts_with("python")) {
    const std::string variables = os::read_bytes(process + "/environ").value_or("");
    return any(split(variables, '\0'), [&](std::string_view entry) {
      return consume_prefix(entry, "PATH=") &&
             is_in_prefix(std::string(split_once(entry, ":").first) + "/..");
    });
  }
  return contains(os::read_bytes(process + "/maps").value_or(""),
                  os::real_path(prefix).value_or(prefix) + "/lib");
}

}  // namespace

std::optional<report::Finding> find_protection(const snapshot::Python& python) {
  const Strings sites = own_site_folders(python);
  const bool is_system = python.kind == snapshot::PythonKind::system;
  if (!is_system && !sites.empty() && os::is_writable_folder(python.prefix) &&
      all(sites, os::is_writable_folder)) {
    return std::nullopt;
  }
  report::Finding finding{
      cause::environment_protected,
      report::Severity::error,
      python.interpreter,
      is_system ? tr("It is a system Python, not an environment of its own, so nothing was changed.")
                : tr("Its packages are read-only for you, so nothing was changed."),
      Strings(),
      report::FixValues{{fix::python, {python.interpreter}}}};
  // A virtual environment that is made from another sees only their common base.
  if (!is_system && python.kind != snapshot::PythonKind::conda && !sites.empty()) {
    finding.values[fix::package_folder] = {sites.front()};
    finding.values[fix::folder] = {join_path("repaired-env", relative_to(sites.front(), python.prefix))};
  }
  return finding;
}

std::optional<report::Finding> find_users(const snapshot::Python& python) {
  Strings users;
  for (const std::string& id : os::names_in("/proc")) {
    if (parse_integer(id).value_or(getpid()) != getpid() && process_uses("/proc/" + id, python.prefix)) {
      users.push_back(fmt::format("{} ({})", id, trim(os::read_text("/proc/" + id + "/comm").value_or(""))));
    }
  }
  if (users.empty()) {
    return std::nullopt;
  }
  return report::Finding{
      cause::environment_in_use, report::Severity::warning, python.prefix,
      tr_plural("{count} running process uses it: {processes}.",
                "{count} running processes use it: {processes}.", users.size(), format_list(users))};
}

}  // namespace gpuready::repair
