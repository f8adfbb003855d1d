#include "os/host.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pwd.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>

#include "os/files.h"
#include "os/observations.h"
#include "os/ownership.h"
#include "os/process.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::os {

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  auto answer = value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
  Observations::note(Observations::Question::variable, name, answer);
  return answer;
}

std::map<std::string, std::string> all_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.emplace(split_once(*entry, "="));
  }
  return variables;
}

Strings path_variable(const std::string& name) {
  const std::string value = variable(name).value_or("");
  Strings parts;
  for (const std::string_view part : split(value, ':')) {
    if (!part.empty()) {
      add_once(parts, part);
    }
  }
  return parts;
}

std::optional<std::string> find_program(const std::string& name) {
  return MachineFiles().find_program(name);
}

std::string home_folder() {
  if (const auto home = variable("HOME")) {
    return *home;
  }
  const passwd* account = getpwuid(getuid());
  return account != nullptr ? account->pw_dir : "/";
}

std::string expand_home(const std::string& path) {
  return path.starts_with("~/") ? join_path(home_folder(), path.substr(2)) : path;
}

std::string user_folder(const std::string& name, std::string_view fallback) {
  return variable(name).value_or(join_path(home_folder(), fallback));
}

std::string cache_folder() {
  // Programs and wheels are kept here, and XDG_CACHE_HOME or HOME may name a place that all can write to.
  const std::string usual = user_folder("XDG_CACHE_HOME", ".cache") + "/gpuready";
  for (const std::string& folder :
       {usual, fmt::format("{}-{}", usual, geteuid()), join_path(home_folder(), ".cache/gpuready")}) {
    // Some network file systems show all of a home folder under another owner.
    if (const auto owner = other_owner(folder); !owner || owner == other_owner(home_folder())) {
      return folder;
    }
  }
  // Nothing can be read or made under this name, and an error that shows it says why.
  return "/dev/null/(other users own the cache folders; set XDG_CACHE_HOME)";
}

std::string user_name() {
  const auto named = variable("USER");
  const passwd* account = named ? nullptr : getpwuid(getuid());
  return named.value_or(account != nullptr ? account->pw_name : "");
}

void change_variables(const std::map<std::string, std::optional<std::string>>& changes) {
  for (const auto& [name, value] : changes) {
    std::ignore = value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
}

std::string parent_program() {
  return std::string(trim(read_text(fmt::format("/proc/{}/comm", getppid())).value_or("")));
}

std::string own_path() {
  return real_path("/proc/self/exe").value_or("gpuready");
}

std::string host_platform() {
  utsname system{};
  uname(&system);
  return system.machine;
}

std::string host_glibc() {
  return gnu_get_libc_version();
}

void reserve_standard_streams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/dev/null", O_CLOEXEC | (descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY));
    }
  }
}

bool has_controlling_terminal() {
  return static_cast<bool>(Descriptor(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

bool is_terminal(int descriptor) {
  return isatty(descriptor) == 1;
}

std::optional<std::size_t> terminal_width(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) {
    return std::nullopt;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

void print_progress(std::string_view line) {
  write_all(STDERR_FILENO, printable(line) + "\n");
}

std::string MachineFiles::locate(std::string_view path) const {
  return path.starts_with('/') ? m_root + std::string(path) : std::string(path);
}

std::string MachineFiles::unrooted(std::string_view path) const {
  return std::string(is_under(path, m_root) ? path.substr(m_root.size()) : path);
}

std::string MachineFiles::resolve(const std::string& path) const {
  if (is_live()) {
    return real_path(path).value_or(path);
  }
  std::string resolved = "/";
  Strings pending = mapped(split(path, '/'), [](std::string_view part) { return std::string(part); });
  for (int steps = 0; !pending.empty() && steps < 1000; ++steps) {
    const std::string next = normal_path(join_path(resolved, pending.front()));
    pending.erase(pending.begin());
    const auto target = link_target(locate(next));
    const std::string inside = unrooted(target.value_or(""));
    const auto parts = target ? split(inside, '/') : std::vector<std::string_view>();
    const Strings more = mapped(parts, [](std::string_view part) { return std::string(part); });
    pending.insert(pending.begin(), more.begin(), more.end());
    resolved = !target ? next : inside.starts_with('/') ? "/" : resolved;
  }
  return resolved;
}

std::optional<std::string> MachineFiles::find_program(const std::string& name) const {
  for (const std::string& folder : contains(name, "/") ? Strings{""} : path_variable("PATH")) {
    // Under --root, a link such as Debian's c++ leads to that machine's /etc/alternatives, not to ours.
    const std::string path = join_path(folder, name);
    if (is_executable(locate(is_live() || !path.starts_with('/') ? path : resolve(path)))) {
      return absolute_path(path);
    }
  }
  return std::nullopt;
}

bool MachineFiles::has(std::string_view path) const {
  return exists(locate(path));
}

std::optional<std::string> MachineFiles::text(std::string_view path) const {
  const auto content = read_text(locate(path));
  return content ? std::optional(std::string(trim(*content))) : std::nullopt;
}

std::optional<std::int64_t> MachineFiles::number(std::string_view path, int base) const {
  return parse_integer(text(path).value_or(""), base);
}

Strings MachineFiles::names(std::string_view folder) const {
  return names_in(locate(folder));
}

Strings MachineFiles::glob(std::string_view pattern) const {
  return mapped(glob_paths(locate(pattern)), [&](const std::string& path) { return unrooted(path); });
}

}  // namespace gpuready::os
