// Plays CUDA's driver, with GPU memory in main memory. The kernels of memory.cu really run, on one thread.
//
// Settings (see fake_gpu.h):
//   count, name, capability, total, used     The GPUs; memory is in MiB.
//   board                                    Makes their UUIDs differ from another node's.
//   instances, driver                        A GPU with instances is split by MIG. Settings for one of them
//                                            start with "N:I.".
//   memory, host, peer, tflops               Speeds, in GB/s and TFLOP/s.
//   link                                     pcie, nvlink or none.
//   flip, skip, hang, crash, error=OPERATION A fault in a kernel, or in init, open, to_host, from_host,
//   on_device,
//                                            peer_engine, peer_write, peer_read or cublas.
//   after, code                              How often the operation goes well first; the error's code.
//   journal                                  A file that gets a line for each process and each allocation.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "fake_gpu.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier,performance-no-int-to-ptr)
namespace {

struct Dimension {
  unsigned x;
};

constexpr Dimension threadIdx{0};
constexpr Dimension blockIdx{0};
constexpr Dimension blockDim{1};
constexpr Dimension gridDim{1};

void atomicAdd(unsigned long long* total, unsigned long long value) {
  *total += value;
}

void atomicMin(unsigned long long* total, unsigned long long value) {
  *total = std::min(*total, value);
}

void atomicOr(unsigned* total, unsigned value) {
  *total |= value;
}

}  // namespace

#define __device__
#define __global__
#include "selftest/kernels/memory.cu"

namespace {

using namespace gpuready::selftest::kernels;

constexpr int k_invalid_value = 1;
constexpr int k_out_of_memory = 2;
constexpr int k_illegal_address = 700;
constexpr std::size_t k_mebibyte = 1 << 20;

struct Gpu {
  int index = 0;
  int instance = -1;
  std::size_t allocated = 0;
  double clock = 0;
  std::set<int> peers;
};

struct Allocation {
  Gpu* gpu;
  std::size_t bytes;
};

struct Machine {
  std::vector<Gpu> gpus;
  Gpu* current = nullptr;
  std::map<const void*, Allocation> allocations;
  std::map<std::string, int> occurrences;
};

Machine& machine() {
  static auto* const state = new Machine;
  return *state;
}

// The narrowest setting that applies.
std::optional<std::string> setting_for(const std::string& name, const Gpu* gpu, const Gpu* other = nullptr) {
  const std::string one = gpu != nullptr ? std::to_string(gpu->index) : "";
  if (gpu != nullptr && gpu->instance >= 0) {
    if (auto value = fake::setting(one + ":" + std::to_string(gpu->instance) + "." + name)) {
      return value;
    }
  }
  const std::string two = other != nullptr ? std::to_string(other->index) + "." : "";
  const std::string route = one + "-" + two;
  for (const std::string& scope : {route, one + ".", two.empty() ? route : two, std::string()}) {
    if (auto value = fake::setting(scope + name)) {
      return value;
    }
  }
  return std::nullopt;
}

double number(const std::string& name, double usual, const Gpu* gpu = machine().current,
              const Gpu* other = nullptr) {
  const auto text = setting_for(name, gpu, other);
  return text ? std::stod(*text) : usual;
}

void write_journal(const std::string& line) {
  if (const auto path = fake::setting("journal")) {
    std::ofstream(*path, std::ios::app) << line + "\n";
  }
}

// Does `work`, which writes `bytes` at `output`, with whatever fault is set for it.
int perform(const std::string& operation, void* output, std::size_t bytes, const std::function<void()>& work,
            const Gpu* gpu = machine().current, const Gpu* other = nullptr) {
  const bool due = ++machine().occurrences[operation] > number("after", 0, gpu, other);
  const auto has_fault = [&](const char* fault) {
    return due && setting_for(fault, gpu, other) == operation;
  };
  if (has_fault("hang")) {
    write_journal("hang " + operation);
    pause();
  }
  if (has_fault("crash")) {
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  if (has_fault("error")) {
    return static_cast<int>(number("code", 999, gpu, other));
  }
  if (!has_fault("skip")) {
    work();
  }
  if (has_fault("flip")) {
    static_cast<unsigned char*>(output)[bytes / 2] ^= 0x04;
  }
  return 0;
}

Gpu* owner_of(const void* address) {
  return std::prev(machine().allocations.upper_bound(address))->second.gpu;
}

void spend_on(std::size_t bytes, double gigabytes_a_second) {
  fake::spend(static_cast<double>(bytes) / gigabytes_a_second / 1e9);
}

int copy(const std::string& operation, void* to, const void* from, std::size_t bytes, double speed) {
  spend_on(bytes, speed);
  return perform(operation, to, bytes, [&] { std::memcpy(to, from, bytes); });
}

int copy_between(const std::string& operation, void* to, const void* from, std::size_t bytes,
                 const std::function<void()>& work) {
  const Gpu* source = owner_of(from);
  const Gpu* target = owner_of(to);
  spend_on(bytes, number("peer", setting_for("link", source, target) == "nvlink" ? 270 : 22, source, target));
  return perform(operation, to, bytes, work, source, target);
}

double decode_half(Half bits, bool is_bf16) {
  if (is_bf16) {
    return std::bit_cast<float>(static_cast<Word>(bits) << 16);
  }
  const double magnitude =
      (bits & 0x7FFF) == 0 ? 0 : std::ldexp(1024 + (bits & 0x3FF), (bits >> 10 & 0x1F) - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

// Not the product's to_half(), so that each checks the other.
Half encode_half(double value, bool is_bf16) {
  const int fraction_bits = is_bf16 ? 7 : 10;
  int exponent = 0;
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::frexp(std::abs(value), &exponent), fraction_bits + 1)));
  const int magnitude = ((exponent + (is_bf16 ? 125 : 13)) << fraction_bits) + significand;
  return value == 0 ? 0 : static_cast<Half>(magnitude | (value < 0 ? 0x8000 : 0));
}

template <typename Number, typename Finish>
void multiply_rows(const Number* left, const Number* right, Half* product, std::size_t size, Finish finish) {
  for (std::size_t place = 0; place < size * size; ++place) {
    decltype(Number() * Number()) sum = 0;
    for (std::size_t k = 0; k < size; ++k) {
      sum += left[place / size * size + k] * right[place % size * size + k];
    }
    product[place] = finish(sum);
  }
}

template <typename T>
T argument(void** arguments, int index) {
  T value;
  std::memcpy(&value, arguments[index], sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <typename... Parameters>
void run(void (*kernel)(Parameters...), void** arguments) {
  int index = 0;
  std::apply(kernel, std::tuple<Parameters...>{argument<Parameters>(arguments, index++)...});
}

int launch_copy(void** arguments) {
  auto* to = argument<void*>(arguments, 0);
  const auto* from = argument<void*>(arguments, 1);
  const Gpu* here = machine().current;
  const bool writes = owner_of(from) == here;
  if (!here->peers.contains(owner_of(writes ? to : from)->index)) {
    return k_illegal_address;
  }
  return copy_between(writes ? "peer_write" : "peer_read", to, from,
                      argument<Count>(arguments, 2) * sizeof(Quad), [&] { run(copy_quads, arguments); });
}

int launch(const std::string& name, void** arguments) {
  const auto pointer = [&](int index) { return argument<void*>(arguments, index); };
  const auto sweep = [&](auto kernel, int output, int count, std::size_t item_bytes) {
    const std::size_t bytes = argument<Count>(arguments, count) * item_bytes;
    spend_on(bytes, number("memory", 1400));
    return perform(name, pointer(output), bytes, [&] { run(kernel, arguments); });
  };
  if (name == "multiply_exactly") {
    const bool is_bf16 = argument<int>(arguments, 4) != 0;
    return perform(name, pointer(2), 0, [&] {
      multiply_rows(argument<signed char*>(arguments, 0), argument<signed char*>(arguments, 1),
                    argument<Half*>(arguments, 2), argument<int>(arguments, 3),
                    [&](int sum) { return to_half(sum, 2 * k_operand_shift, is_bf16); });
    });
  }
  if (name.starts_with("multiply_")) {
    return fake::multiply(name, pointer(0), pointer(1), pointer(2), argument<int>(arguments, 3),
                          name == "multiply_bf16");
  }
  return name == "copy_quads"      ? launch_copy(arguments)
         : name == "fill_pattern"  ? sweep(fill_pattern, 0, 1, sizeof(Quad))
         : name == "check_pattern" ? sweep(check_pattern, 0, 1, sizeof(Quad))
         : name == "compare_quads" ? sweep(compare_quads, 0, 2, sizeof(Quad))
         : name == "add_vectors"   ? sweep(add_vectors, 2, 3, sizeof(float))
         : name == "fill_numbers"  ? sweep(fill_numbers, 0, 1, sizeof(float))
         : name == "fill_operand"  ? sweep(fill_operand, 1, 2, sizeof(Half))
                                   : k_invalid_value;
}

std::size_t total_bytes() {
  return static_cast<std::size_t>(number("total", 8)) * k_mebibyte;
}

std::size_t free_bytes() {
  return total_bytes() - static_cast<std::size_t>(number("used", 0)) * k_mebibyte -
         machine().current->allocated;
}

// As NVIDIA's MIG guide has it: one device for each instance from driver 570 on, and before that only the
// first.
void enumerate_devices() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string visible = list != nullptr ? list : "";
  std::vector<Gpu>& gpus = machine().gpus;
  for (int index = 0; index < number("count", 1); ++index) {
    const Gpu whole{index};
    const bool named = list == nullptr || (!visible.starts_with("MIG-") &&
                                           visible.find(static_cast<char>('0' + index)) != std::string::npos);
    const auto instances = static_cast<int>(number("instances", 0, &whole));
    if (named && instances == 0) {
      gpus.push_back(whole);
    }
    for (int instance = 0; instance < instances; ++instance) {
      if (named || visible.find("MIG-0" + std::to_string(index) + "0" + std::to_string(instance)) !=
                       std::string::npos) {
        gpus.push_back({index, instance});
      }
    }
  }
  const auto split = std::find_if(gpus.begin(), gpus.end(), [](const Gpu& gpu) { return gpu.instance >= 0; });
  if (split != gpus.end() && number("driver", 570) < 570) {
    gpus = {*split};
  }
}

}  // namespace

int fake::current_gpu() {
  return machine().current->index;
}

void fake::spend(double seconds) {
  machine().current->clock += seconds;
}

int fake::multiply(const std::string& operation, const void* left, const void* right, void* product, int size,
                   bool is_bf16) {
  // A worker multiplies the same two matrices again and again.
  static std::vector<Half> known;
  const std::size_t count = static_cast<std::size_t>(size) * size;
  if (known.size() != count) {
    std::vector<float> numbers(2 * count);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = static_cast<float>(
          decode_half(static_cast<const Half*>(i < count ? left : right)[i % count], is_bf16));
    }
    known.resize(count);
    multiply_rows(numbers.data(), numbers.data() + count, known.data(), size,
                  [&](float sum) { return encode_half(sum, is_bf16); });
  }
  spend(2e-12 * static_cast<double>(count) * size / number("tflops", 270));
  return perform(operation, product, count * sizeof(Half),
                 [&] { std::memcpy(product, known.data(), count * sizeof(Half)); });
}

extern "C" {

int cuInit(unsigned /*flags*/) {
  write_journal("process " + std::to_string(getpid()));
  enumerate_devices();
  return machine().gpus.empty() ? 100 : perform("init", nullptr, 0, [] {});
}

int cuGetErrorName(int /*status*/, const char** name) {
  *name = "CUDA_ERROR_FAKE";
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(machine().gpus.size());
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* text, int length, int device) {
  std::string name = setting_for("name", &machine().gpus.at(device)).value_or("NVIDIA_A100-SXM4-40GB");
  name += machine().gpus.at(device).instance >= 0 ? " MIG 1g.5gb" : "";
  std::replace(name.begin(), name.end(), '_', ' ');
  std::snprintf(text, length, "%s", name.c_str());
  return 0;
}

int cuDeviceGetPCIBusId(char* text, int length, int device) {
  std::snprintf(text, length, "0000:%02X:00.0", 0x10 + machine().gpus.at(device).index);
  return 0;
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  if (const Gpu& gpu = machine().gpus.at(device); gpu.instance >= 0) {
    std::memset(uuid, 0, 16);
    uuid[0] = static_cast<char>(gpu.index);
    uuid[1] = static_cast<char>(gpu.instance);
    return 0;
  }
  std::snprintf(uuid, 16, "%d-%s", machine().gpus.at(device).index,
                fake::setting("board").value_or("").c_str());
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const auto capability = static_cast<int>(number("capability", 80, &machine().gpus.at(device)));
  // An A100's memory: 1,555 GB/s.
  const std::map<int, int> attributes{
      {18, 0}, {36, 1215000}, {37, 5120}, {75, capability / 10}, {76, capability % 10}};
  *value = attributes.at(attribute);
  return 0;
}

int cuDevicePrimaryCtxRetain(Gpu** context, int device) {
  *context = &machine().gpus.at(device);
  return perform(
      "open", nullptr, 0, [] {}, *context);
}

int cuCtxSetCurrent(Gpu* context) {
  machine().current = context;
  return 0;
}

int cuCtxSynchronize() {
  return 0;
}

int cuModuleLoadData(const char** module, const char* ptx) {
  constexpr int k_no_code_for_gpu = 209;
  *module = ptx;
  const char* target = std::strstr(ptx, ".target sm_");
  return target != nullptr && std::atoi(target + 11) <= number("capability", 80) ? 0 : k_no_code_for_gpu;
}

int cuModuleGetFunction(const char** function, const char* module, const char* name) {
  constexpr int k_not_found = 500;
  *function = name;
  return std::strstr(module, (std::string(".entry ") + name + "(").c_str()) != nullptr ? 0 : k_not_found;
}

int cuFuncSetAttribute(const char* /*function*/, int /*attribute*/, int value) {
  return value <= 99 * 1024 ? 0 : k_invalid_value;
}

int cuLaunchKernel(const char* function, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads,
                   unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/, void* /*stream*/, void** arguments,
                   void** /*extra*/) {
  return blocks == 0 || threads == 0 || threads > 1024 ? k_invalid_value : launch(function, arguments);
}

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *free = free_bytes();
  *total = total_bytes();
  return 0;
}

int cuMemAlloc_v2(void** address, std::size_t bytes) {
  if (bytes == 0 || bytes > free_bytes()) {
    return bytes == 0 ? k_invalid_value : k_out_of_memory;
  }
  Gpu* gpu = machine().current;
  *address = std::malloc(bytes);
  machine().allocations[*address] = {gpu, bytes};
  gpu->allocated += bytes;
  write_journal("holds " + std::to_string(gpu->index) + " " + std::to_string(gpu->allocated));
  return 0;
}

int cuMemFree_v2(void* address) {
  const Allocation allocation = machine().allocations.extract(address).mapped();
  allocation.gpu->allocated -= allocation.bytes;
  std::free(address);
  return 0;
}

int cuMemHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  *address = std::calloc(bytes, 1);
  return 0;
}

int cuMemFreeHost(void* address) {
  std::free(address);
  return 0;
}

int cuMemcpyHtoD_v2(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyDtoH_v2(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
  return copy("from_host", to, from, bytes, number("host", 25));
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
  return copy("to_host", to, from, bytes, number("host", 25));
}

int cuMemcpyDtoDAsync_v2(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
  return copy("on_device", to, from, bytes, number("memory", 1400) / 2);
}

int cuMemcpyPeerAsync(void* to, Gpu* target, const void* from, Gpu* source, std::size_t bytes,
                      void* /*stream*/) {
  return owner_of(to) != target || owner_of(from) != source
             ? k_invalid_value
             : copy_between("peer_engine", to, from, bytes, [&] { std::memcpy(to, from, bytes); });
}

int cuDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = setting_for("link", &machine().gpus.at(device), &machine().gpus.at(peer)) != "none" ? 1 : 0;
  return 0;
}

int cuDeviceGetP2PAttribute(int* value, int /*attribute*/, int device, int peer) {
  *value = setting_for("link", &machine().gpus.at(device), &machine().gpus.at(peer)) == "nvlink" ? 1 : 0;
  return 0;
}

int cuCtxEnablePeerAccess(Gpu* peer, unsigned /*flags*/) {
  return machine().current->peers.insert(peer->index).second ? 0 : 704;
}

int cuCtxDisablePeerAccess(Gpu* peer) {
  return machine().current->peers.erase(peer->index) == 1 ? 0 : 705;
}

int cuEventCreate(double** event, unsigned /*flags*/) {
  *event = new double;
  return 0;
}

int cuEventRecord(double* event, void* /*stream*/) {
  *event = machine().current->clock;
  return 0;
}

int cuEventSynchronize(double* /*event*/) {
  return 0;
}

int cuEventElapsedTime(float* milliseconds, const double* start, const double* end) {
  *milliseconds = static_cast<float>((*end - *start) * 1000);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier,performance-no-int-to-ptr)
