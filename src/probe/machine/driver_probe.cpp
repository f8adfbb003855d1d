#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "formats/packaging/version.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::optional<std::string> kernel_module_version(const os::MachineFiles& files) {
  if (auto version = files.text("/sys/module/nvidia/version")) {
    return version;
  }
  const std::string banner = files.text("/proc/driver/nvidia/version").value_or("");
  const auto parts = words(split_once(banner, "\n").first);
  const auto* version = first(
      parts, [](std::string_view word) { return contains(word, ".") && formats::major_of(word) >= 100; });
  return version != nullptr ? std::optional(std::string(*version)) : std::nullopt;
}

// libcuda.so.1 is a link to a file that is named after the driver's version.
snapshot::DriverLibrary describe_library(const os::MachineFiles& files, const std::string& path) {
  const std::string real = files.resolve(path);
  const std::string_view version = split_once(file_name(real), ".so.").second;
  return {contains(real, "/compat/") ? real : path,
          formats::major_of(version) >= 100 ? std::optional(std::string(version)) : std::nullopt};
}

std::optional<snapshot::DriverLibrary> find_driver_library(const os::MachineFiles& files,
                                                           const LibrarySearch& search,
                                                           const std::string& name, const Strings& folders) {
  if (const auto path = search.locate_on_machine(name)) {
    return describe_library(files, *path);
  }
  const auto* folder =
      first(folders, [&](const std::string& candidate) { return files.has(join_path(candidate, name)); });
  return folder != nullptr ? std::optional(describe_library(files, join_path(*folder, name))) : std::nullopt;
}

std::optional<bool> is_module_installed(const os::MachineFiles& files, const std::string& kernel) {
  const auto index = files.text(fmt::format("/lib/modules/{}/modules.dep", kernel));
  return index ? std::optional(contains(*index, "/nvidia.ko") || contains(*index, "/nvidia-current.ko") ||
                               contains(*index, "/nvidia-current-open.ko"))
               : std::nullopt;
}

std::optional<bool> is_secure_boot_on(const os::MachineFiles& files) {
  // Four bytes of attributes come before the value.
  const auto bytes = os::read_bytes(
      files.locate("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"));
  return bytes && bytes->size() >= 5 ? std::optional((*bytes)[4] == 1) : std::nullopt;
}

std::optional<bool> is_fabric_manager_running(const os::MachineFiles& files,
                                              const snapshot::Surroundings& surroundings) {
  // The kernel keeps fifteen characters of a process's name.
  if (any(files.glob("/proc/*/comm"), [&](const std::string& path) {
        return files.text(path).value_or("").starts_with("nv-fabricmanage");
      })) {
    return true;
  }
  const bool sees_host_processes = !surroundings.container && files.has("/proc/1/comm");
  return sees_host_processes ? std::optional(false) : std::nullopt;
}

// From B200 on, NVSwitches are not PCIe devices. The network card that manages them is marked in its vital
// product data, which only root can read.
bool has_switch_management_port(const os::MachineFiles& files) {
  return any(files.glob("/sys/class/infiniband/*/device/vpd"), [&](const std::string& path) {
    return contains(os::read_bytes(files.locate(path)).value_or(""), "SW_MNG");
  });
}

// The driver's records in /dev/kmsg, or in a copy of it under --root. Nothing if it cannot be read.
std::optional<std::string> read_kernel_log(const std::string& path) {
  if (os::file_size(path)) {
    const auto copy = os::read_text(path);
    return copy ? std::optional(*copy) : std::nullopt;
  }
  const os::Descriptor log(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // Each read gives one record. The limit ends the loop even if the kernel logs faster than we read.
  constexpr int k_max_records = 1'000'000;
  std::string text;
  std::array<char, 8192> record{};
  for (int count = 0; count < k_max_records; ++count) {
    const ssize_t length = read(log.number(), record.data(), record.size());
    // EAGAIN is the end of the log. EPIPE only says that old records were overwritten.
    if (length == 0 || (length < 0 && errno != EPIPE)) {
      return length < 0 && errno == EAGAIN ? std::optional(text) : std::nullopt;
    }
    if (const std::string_view line(record.data(), std::max<ssize_t>(length, 0)); contains(line, "NVRM: ")) {
      text += line;
    }
  }
  return text;
}

// A record is "priority,number,microseconds,flags;NVRM: Xid (PCI:0000:9b:00): 119, ...".
std::vector<snapshot::XidEvent> find_xids(std::string_view log, std::optional<std::int64_t> uptime) {
  std::vector<snapshot::XidEvent> events;
  for (const std::string_view line : lines(log)) {
    const auto [place, rest] = split_once(split_once(line, "NVRM: Xid (").second, "): ");
    const auto code = parse_integer(split_once(rest, ",").first);
    if (!code) {
      continue;
    }
    const std::string address =
        lower(split_once(place.starts_with("PCI:") ? place.substr(4) : place, " ").first);
    auto* event = first(events, [&](const snapshot::XidEvent& known) {
      return known.code == *code && known.address == address;
    });
    if (event == nullptr) {
      event = &events.emplace_back(snapshot::XidEvent{static_cast<int>(*code), address});
    }
    const auto fields = split(split_once(line, ";").first, ',');
    const auto microseconds = fields.size() >= 3 ? parse_integer(fields[2]) : std::nullopt;
    event->seconds_ago = microseconds && uptime
                             ? std::optional(std::max<std::int64_t>(0, *uptime - *microseconds / 1'000'000))
                             : std::nullopt;
    ++event->count;
  }
  return events;
}

}  // namespace

snapshot::DriverFiles probe_driver_files(const os::MachineFiles& files, const snapshot::Machine& machine,
                                         const LibrarySearch& search,
                                         const catalog::SurroundingsKnowledge& knowledge) {
  const std::string modules = "\n" + files.text("/proc/modules").value_or("");
  const auto is_loaded = [&](const std::string& name) {
    return contains(modules, "\n" + name + " ") || files.has("/sys/module/" + name) ||
           any(machine.pci, [&](const snapshot::PciDevice& device) { return device.driver == name; });
  };
  snapshot::DriverFiles driver{.module_version = kernel_module_version(files),
                               .nouveau_loaded = is_loaded("nouveau")};
  driver.module_loaded = driver.module_version || is_loaded("nvidia");
  driver.secure_boot = is_secure_boot_on(files);
  driver.device_nodes =
      files.has("/dev/dxg") || any(files.names("/dev"), [](const std::string& name) {
        return name == "nvidiactl" || (name.size() > 6 && name.starts_with("nvidia") && is_digit(name[6]));
      });

  Strings folders = machine.surroundings.container
                        ? knowledge.container.at(*machine.surroundings.container).driver_libraries
                        : Strings();
  if (machine.surroundings.wsl) {
    folders.emplace_back("/usr/lib/wsl/lib");
  }
  driver.libcuda = find_driver_library(files, search, "libcuda.so.1", folders);
  driver.libnvml = find_driver_library(files, search, "libnvidia-ml.so.1", folders);
  driver.compatibility_packages =
      mapped(files.glob("/usr/local/cuda*/compat/libcuda.so.1"),
             [&](const std::string& path) { return describe_library(files, path); });

  const auto count = [&](snapshot::PciRole role) {
    return filtered(machine.pci, [&](const snapshot::PciDevice& device) { return device.role == role; })
        .size();
  };
  driver.nvswitches = static_cast<int>(std::max(count(snapshot::PciRole::nvswitch),
                                                files.names("/proc/driver/nvidia-nvswitch/devices").size()));
  if (driver.nvswitches > 0 || count(snapshot::PciRole::gpu) > 1) {
    driver.nvswitch_management_port = driver.nvswitches == 0 && has_switch_management_port(files);
    driver.fabric_manager_running = is_fabric_manager_running(files, machine.surroundings);
  }
  if (count(snapshot::PciRole::gpu) > 0 && !driver.module_loaded) {
    driver.module_installed = is_module_installed(files, machine.surroundings.kernel);
  }
  if (const auto log = driver.module_loaded ? read_kernel_log(files.locate("/dev/kmsg")) : std::nullopt) {
    driver.xids =
        find_xids(*log, parse_integer(split_once(files.text("/proc/uptime").value_or(""), ".").first));
  }
  return driver;
}

}  // namespace gpuready::probe
