// Plays NVML. FAKE_NVML holds space-separated settings such as "count=2 capability=80 1.ecc=3"; a leading
// "N." confines one to GPU N, and a reading with no setting is "not supported". Settings in the file that
// FAKE_NVML_FILE names come after those, and may change at any time; each reading of utilisation appends a
// byte to that name plus ".reads". The layouts are written from nvml.h, not shared with the product.
//
//   links=ENDS             NVLinks in order, such as "switch*18" or "down*2,1*6". An end is a GPU's number,
//                          switch, down, or untold for one about which NVML says nothing.
//   nvlink=0|1             Short for twelve links that are down or untold.
//   fabric, fabric_status  The state, from 0 for "not supported" to 3 for "completed", and its status.
//   mig, instances         The mode, and how many instances there are.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int k_invalid_argument = 2;
constexpr int k_not_supported = 3;
constexpr unsigned long long k_mebibyte = 1 << 20;

struct Device {
  int index = 0;
  int instance = -1;
};

struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct FabricInfo {
  std::array<unsigned char, 16> cluster;
  int status;
  unsigned clique;
  unsigned char state;
};

struct GpmMetrics {
  struct Metric {
    unsigned id;
    int status;
    double value;
    std::array<char*, 3> names;
  };

  unsigned version;
  unsigned count;
  std::array<int*, 2> samples;
  std::array<Metric, 98> metrics;
};

std::optional<std::string> setting(const std::string& name, const Device* device = nullptr) {
  if (device != nullptr) {
    if (auto own = setting(std::to_string(device->index) + "." + name)) {
      return own;
    }
  }
  const char* all = std::getenv("FAKE_NVML");
  std::string changing;
  if (const char* file = std::getenv("FAKE_NVML_FILE")) {
    std::getline(std::ifstream(file), changing);
  }
  std::istringstream stream(std::string(all != nullptr ? all : "") + " " + changing);
  std::optional<std::string> value;
  for (std::string word; stream >> word;) {
    value = word.starts_with(name + "=") ? word.substr(name.size() + 1) : value;
  }
  return value;
}

long number(const std::string& name, long fallback, const Device* device = nullptr) {
  const auto text = setting(name, device);
  return text ? std::stol(*text, nullptr, 0) : fallback;
}

template <typename T>
int answer(const std::string& name, const Device* device, T* value) {
  *value = static_cast<T>(number(name, 0, device));
  return setting(name, device) ? 0 : k_not_supported;
}

int answer_text(std::string text, char* buffer, unsigned length) {
  std::replace(text.begin(), text.end(), '_', ' ');
  std::snprintf(buffer, length, "%s", text.c_str());
  return 0;
}

// Sets `end`, or returns the error that every function on NVLinks gives.
int find_link(const Device* device, unsigned link, std::string& end) {
  auto text = setting("links", device);
  if (!text && setting("nvlink", device)) {
    text = number("nvlink", 0, device) != 0 ? "untold*12" : "down*12";
  }
  std::vector<std::string> ends;
  std::istringstream groups(text.value_or(""));
  for (std::string group; std::getline(groups, group, ',');) {
    const std::size_t star = group.find('*');
    ends.insert(ends.end(), std::stoul(group.substr(star + 1)), group.substr(0, star));
  }
  if (link >= ends.size()) {
    return text ? k_invalid_argument : k_not_supported;
  }
  end = number("mig", 0, device) != 0 ? "down" : ends[link];
  return 0;
}

void write_address(int index, unsigned* info) {
  info[4] = 0;
  info[5] = 0x10 + index;
  info[6] = 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  if (setting("hang")) {
    pause();
  }
  if (setting("crash")) {
    std::abort();
  }
  return static_cast<int>(number("init", 0));
}

const char* nvmlErrorString(int /*status*/) {
  return "Fake failure";
}

int nvmlSystemGetDriverVersion(char* buffer, unsigned length) {
  return answer_text(setting("driver").value_or("570.86.15"), buffer, length);
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return answer("cuda", nullptr, version);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = number("count", 1);
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device) {
  static std::array<Device, 16> devices;
  devices.at(index).index = static_cast<int>(index);
  *device = &devices.at(index);
  return static_cast<int>(number("handle", 0, *device));
}

int nvmlDeviceGetName(Device* device, char* buffer, unsigned length) {
  return answer_text(setting("name", device).value_or("NVIDIA_A100-SXM4-40GB"), buffer, length);
}

int nvmlDeviceGetUUID(Device* device, char* buffer, unsigned length) {
  if (device->instance >= 0) {
    std::snprintf(buffer, length, "MIG-%02x%02x0000-0000-0000-0000-000000000000", device->index,
                  device->instance);
    return 0;
  }
  return answer_text("GPU-" + std::to_string(device->index) + "aaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee", buffer,
                     length);
}

int nvmlDeviceGetPciInfo_v3(Device* device, unsigned* info) {
  write_address(device->index, info);
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(Device* device, int* major, int* minor) {
  const int capability = static_cast<int>(number("capability", 80, device));
  *major = capability / 10;
  *minor = capability % 10;
  return 0;
}

int nvmlDeviceGetMemoryInfo(Device* device, unsigned long long* memory) {
  memory[0] = number("total", 40960, device) * k_mebibyte;
  memory[2] = number("used", 0, device) * k_mebibyte;
  memory[1] = memory[0] - memory[2];
  return memory[0] > 0 ? 0 : k_not_supported;
}

int nvmlDeviceGetComputeRunningProcesses_v2(Device* device, unsigned* count, ProcessInfo* processes) {
  const auto pid = static_cast<unsigned>(number("pid", 0, device));
  *count = pid == 0 ? 0 : 1;
  processes[0] = {pid, number("used", 0, device) * k_mebibyte, 0, 0};
  return 0;
}

int nvmlDeviceGetUtilizationRates(Device* device, unsigned* rates) {
  if (setting("hang_later")) {
    pause();
  }
  if (setting("crash_later")) {
    std::abort();
  }
  if (const char* file = std::getenv("FAKE_NVML_FILE"); file != nullptr && device->index == 0) {
    std::ofstream(std::string(file) + ".reads", std::ios::app) << '.';
  }
  rates[1] = number("memory_utilization", 0, device);
  return answer("utilization", device, rates);
}

int nvmlGpmSampleAlloc(int** sample) {
  *sample = new int;
  return 0;
}

int nvmlGpmSampleGet(Device* device, int* sample) {
  return answer("fp32", device, sample);
}

int nvmlGpmMetricsGet(GpmMetrics* request) {
  for (unsigned i = 0; i < request->count; ++i) {
    auto& metric = request->metrics.at(i);
    metric.status = 0;
    metric.value = static_cast<double>(number(metric.id == 12  ? "fp32"
                                              : metric.id == 5 ? "tensor"
                                                               : "other",
                                              0));
  }
  return request->version == 1 ? 0 : k_invalid_argument;
}

int nvmlDeviceGetComputeMode(Device* device, int* mode) {
  return answer("mode", device, mode);
}

int nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending) {
  *pending = 0;
  return answer("mig", device, current);
}

int nvmlDeviceGetMaxMigDeviceCount(Device* /*device*/, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device* device, unsigned index, Device** instance) {
  constexpr int k_not_found = 6;
  static std::array<Device, 7> instances;
  *instance = &(instances.at(index) = {device->index, static_cast<int>(index)});
  return index < number("instances", 0, device) ? 0 : k_not_found;
}

int nvmlDeviceGetTotalEccErrors(Device* device, int type, int counter, unsigned long long* count) {
  return answer(type == 1 && counter == 0 ? "ecc" : "other_ecc", device, count);
}

int nvmlDeviceGetRemappedRows(Device* device, unsigned* correctable, unsigned* uncorrectable,
                              unsigned* pending, unsigned* failed) {
  *correctable = *uncorrectable = 0;
  *pending = number("remap_pending", 0, device);
  *failed = number("remap_failed", 0, device);
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Device* device, unsigned long long* reasons) {
  return answer("throttle", device, reasons);
}

int nvmlDeviceGetTemperature(Device* device, int /*sensor*/, unsigned* celsius) {
  return answer("temperature", device, celsius);
}

int nvmlDeviceGetPowerUsage(Device* device, unsigned* milliwatts) {
  return answer("power", device, milliwatts);
}

int nvmlDeviceGetCurrPcieLinkWidth(Device* device, unsigned* width) {
  return answer("width", device, width);
}

int nvmlDeviceGetMaxPcieLinkWidth(Device* device, unsigned* width) {
  return answer("max_width", device, width);
}

int nvmlDeviceGetCurrPcieLinkGeneration(Device* device, unsigned* generation) {
  return answer("generation", device, generation);
}

int nvmlDeviceGetMaxPcieLinkGeneration(Device* device, unsigned* generation) {
  return answer("max_generation", device, generation);
}

int nvmlDeviceGetNvLinkState(Device* device, unsigned link, int* active) {
  std::string end;
  const int status = find_link(device, link, end);
  *active = end != "down" ? 1 : 0;
  return status;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, unsigned link, int* type) {
  std::string end;
  const int status = find_link(device, link, end);
  *type = end == "switch" ? 0x02 : end == "down" ? 0xFF : 0x00;
  return end == "untold" ? k_not_supported : status;
}

// A switch that is no PCIe device has no address.
int nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned link, unsigned* info) {
  std::string end;
  const int status = find_link(device, link, end);
  if (status != 0 || end == "switch" || end == "down" || end == "untold") {
    return status != 0 ? status : k_not_supported;
  }
  write_address(std::stoi(end), info);
  return 0;
}

int nvmlDeviceGetGpuFabricInfo(Device* device, FabricInfo* info) {
  info->status = static_cast<int>(number("fabric_status", 0, device));
  return answer("fabric", device, &info->state);
}
}
// NOLINTEND(readability-identifier-naming)
