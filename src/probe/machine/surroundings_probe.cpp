#include "formats/packaging/package_metadata.h"
#include "os/machine_files.h"
#include "os/user.h"
#include "os/variables.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

std::optional<std::string> find_container(const os::MachineFiles& files,
                                          const catalog::SurroundingsKnowledge& knowledge) {
  std::optional<std::string> found;
  for (const auto& [name, kind] : knowledge.container) {
    const bool marked = any(kind.variables, os::variable) ||
                        any(kind.files, [&](const std::string& path) { return files.has(path); });
    if (marked && (!found || kind.order < knowledge.container.at(*found).order)) {
      found = name;
    }
  }
  return found;
}

void find_scheduler(const os::MachineFiles& files, const catalog::SurroundingsKnowledge& knowledge,
                    snapshot::Surroundings& surroundings) {
  for (const auto& [name, kind] : knowledge.scheduler) {
    const bool in_job = os::variable(kind.job_variable).has_value();
    const bool installed = any(kind.files, [&](const std::string& path) { return files.has(path); }) ||
                           any(kind.programs, [&](const std::string& program) {
                             return files.find_program(program).has_value();
                           });
    if (!surroundings.in_job && (in_job || installed)) {
      surroundings.scheduler = name;
      surroundings.in_job = in_job;
    }
  }
}

void identify_hardware(const os::MachineFiles& files, const catalog::SurroundingsKnowledge& knowledge,
                       snapshot::Surroundings& surroundings) {
  const auto dmi = [&](const std::string& name) {
    return files.text("/sys/class/dmi/id/" + name).value_or("");
  };
  for (const auto& [name, marks] : knowledge.cloud) {
    if (any(marks, [&](const auto& mark) { return matches_pattern(mark.second, dmi(mark.first)); })) {
      surroundings.cloud = name;
    }
  }
  // The first processor's flags are enough, and reading them all is slow on a large machine.
  const auto cpuinfo = os::OpenFile::open(files.locate("/proc/cpuinfo"));
  const std::string processors = cpuinfo ? cpuinfo->read_start(4096).value_or("") : "";
  const std::string product = dmi("product_name");
  surroundings.wsl =
      contains(lower(surroundings.kernel), "microsoft") || contains(surroundings.kernel, "WSL");
  surroundings.virtual_machine = has(words(processors), "hypervisor") || surroundings.wsl ||
                                 (surroundings.cloud && !contains(product, "metal")) ||
                                 matches_any(knowledge.hypervisors, product) ||
                                 matches_any(knowledge.hypervisors, dmi("sys_vendor"));
}

std::optional<std::int64_t> shared_memory_size(const os::MachineFiles& files) {
  if (files.is_live()) {
    const auto space = os::disk_space("/dev/shm");
    return space ? std::optional(space->total) : std::nullopt;
  }
  std::optional<std::int64_t> size;
  const std::string mounts = files.text("/proc/mounts").value_or("") + "\n" +
                             files.text("/proc/self/mounts").value_or("") + "\n" +
                             files.text("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : lines(mounts)) {
    const std::string_view option = split_once(line, "size=").second;
    const std::size_t digits = leading_digits(option).size();
    const auto number = parse_integer(option.substr(0, std::min<std::size_t>(digits, 10)));
    if (contains(line, " /dev/shm ") && number) {
      const std::size_t unit = std::string_view("kmg").find(lower(option.substr(digits, 1)));
      size =
          digits == option.size() || unit == std::string_view::npos ? *number : *number << (10 * (unit + 1));
    }
  }
  return size;
}

// The first word after `label` in a table such as /proc/meminfo.
std::string word_after(const std::optional<std::string>& table, std::string_view label) {
  const auto parts = words(text_between(table ? std::string_view(*table) : "", label, "\n"));
  return parts.empty() ? "" : std::string(parts.front());
}

// The tightest limit on this process's cgroup and those above it, for either version of cgroups.
std::optional<std::int64_t> cgroup_memory_limit(const os::MachineFiles& files) {
  constexpr std::int64_t k_unlimited = std::int64_t{1} << 60;
  const std::string groups = files.text("/proc/self/cgroup").value_or("0::/\n1:memory:/");
  std::int64_t limit = k_unlimited;
  for (const std::string_view line : lines(groups)) {
    const auto [controllers, group] = split_once(split_once(line, ":").second, ":");
    const bool unified = controllers.empty();
    for (std::string folder = normal_path(fmt::format("/{}", group));
         unified || has(split(controllers, ','), "memory"); folder = parent_of(folder)) {
      const std::string path = unified ? fmt::format("/sys/fs/cgroup{}/memory.max", folder)
                                       : fmt::format("/sys/fs/cgroup/memory{}/memory.limit_in_bytes", folder);
      limit = std::min(limit, files.number(path).value_or(k_unlimited));
      if (folder == "/") {
        break;
      }
    }
  }
  return limit < k_unlimited ? std::optional(limit) : std::nullopt;
}

std::vector<snapshot::CacheDisk> cache_disks(const os::MachineFiles& files,
                                             const catalog::SurroundingsKnowledge& knowledge) {
  std::vector<snapshot::CacheDisk> disks;
  for (const auto& [name, usual] : knowledge.caches) {
    std::string path = os::variable(name).value_or(usual.path);
    if (path.starts_with("~/.cache/")) {
      path = os::xdg_folder("XDG_CACHE_HOME", ".cache") + path.substr(8);
    }
    path = os::expand_home(path);
    std::string existing = os::absolute_path(path);
    while (existing != "/" && !files.has(existing)) {
      existing = parent_of(existing);
    }
    if (const auto space = os::disk_space(files.locate(existing))) {
      disks.push_back({path, name, space->free});
    }
  }
  return disks;
}

}  // namespace

snapshot::Surroundings probe_surroundings(const os::MachineFiles& files,
                                          const catalog::SurroundingsKnowledge& knowledge) {
  auto release = formats::parse_settings(files.text("/etc/os-release").value_or(""));
  snapshot::Surroundings surroundings{
      .host = files.text("/proc/sys/kernel/hostname").value_or(files.text("/etc/hostname").value_or("")),
      .user = os::user_name(),
      .home = os::home_folder(),
      .system = std::string(unquote(release["pretty_name"])),
      .system_family =
          std::string(trim(fmt::format("{} {}", unquote(release["id"]), unquote(release["id_like"])))),
      .kernel = files.text("/proc/sys/kernel/osrelease").value_or(""),
      .container = find_container(files, knowledge)};
  find_scheduler(files, knowledge, surroundings);
  identify_hardware(files, knowledge, surroundings);
  surroundings.shared_memory = shared_memory_size(files);
  // untranslated: the kernel's label
  const std::string locked = word_after(files.text("/proc/self/limits"), "Max locked memory");
  surroundings.locked_memory_limit = locked == "unlimited" ? -1 : parse_integer(locked);
  if (const auto kilobytes =
          parse_integer(word_after(files.text("/proc/meminfo"), "MemTotal:").substr(0, 15))) {
    surroundings.memory = *kilobytes * 1024;
  }
  surroundings.memory_limit = cgroup_memory_limit(files);
  surroundings.disks = cache_disks(files, knowledge);
  return surroundings;
}

}  // namespace gpuready::probe
