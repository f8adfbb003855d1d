#pragma once

#include <array>

#include "nvidia/api/function.h"

namespace gpuready::nvidia::nvml {

using Device = Handle;     // nvmlDevice_t
using GpmSample = Handle;  // nvmlGpmSample_t

constexpr int k_success = 0;              // NVML_SUCCESS
constexpr int k_not_supported = 3;        // NVML_ERROR_NOT_SUPPORTED
constexpr int k_no_permission = 4;        // NVML_ERROR_NO_PERMISSION
constexpr int k_function_not_found = 13;  // NVML_ERROR_FUNCTION_NOT_FOUND
constexpr int k_version_mismatch = 18;    // NVML_ERROR_LIB_RM_VERSION_MISMATCH

constexpr unsigned k_mig_on = 1;                             // NVML_DEVICE_MIG_ENABLE
constexpr unsigned k_memory_version = 0x2000028;             // nvmlMemory_v2
constexpr unsigned k_max_text_length = 96;                   // NVML_DEVICE_NAME_V2_BUFFER_SIZE
constexpr unsigned long long k_value_not_available = ~0ULL;  // NVML_VALUE_NOT_AVAILABLE
constexpr unsigned char k_no_fabric = 0;                     // NVML_GPU_FABRIC_STATE_NOT_SUPPORTED
constexpr unsigned char k_fabric_not_started = 1;            // NVML_GPU_FABRIC_STATE_NOT_STARTED
constexpr unsigned char k_fabric_completed = 3;              // NVML_GPU_FABRIC_STATE_COMPLETED

// GPU performance monitoring, from Hopper on. Its metrics are percentages of the time between two samples.
constexpr unsigned k_gpm_request_version = 1;  // NVML_GPM_METRICS_GET_VERSION
constexpr unsigned k_gpm_tensor_activity = 5;  // NVML_GPM_METRIC_ANY_TENSOR_UTIL
constexpr unsigned k_gpm_fp32_activity = 12;   // NVML_GPM_METRIC_FP32_UTIL

// The bits of the reasons for lower clocks.
constexpr int k_application_clocks = 0x02;   // nvmlClocksThrottleReasonApplicationsClocksSetting
constexpr int k_power_cap = 0x04;            // nvmlClocksThrottleReasonSwPowerCap
constexpr int k_hardware_slowdown = 0x08;    // nvmlClocksThrottleReasonHwSlowdown
constexpr int k_sw_thermal_slowdown = 0x20;  // nvmlClocksThrottleReasonSwThermalSlowdown
constexpr int k_hw_thermal_slowdown = 0x40;  // nvmlClocksThrottleReasonHwThermalSlowdown
constexpr int k_power_brake = 0x80;          // nvmlClocksThrottleReasonHwPowerBrakeSlowdown

enum class Clock {     // nvmlClockType_t
  multiprocessor = 1,  // NVML_CLOCK_SM
  memory = 2,          // NVML_CLOCK_MEM
};

enum class TemperatureSensor {  // nvmlTemperatureSensors_t
  core = 0,                     // NVML_TEMPERATURE_GPU
};

enum class ComputeMode {  // nvmlComputeMode_t
  shared = 0,             // NVML_COMPUTEMODE_DEFAULT
  prohibited = 2,         // NVML_COMPUTEMODE_PROHIBITED
};

enum class MemoryError {  // nvmlMemoryErrorType_t
  uncorrected = 1,        // NVML_MEMORY_ERROR_TYPE_UNCORRECTED
};

enum class EccCounter {  // nvmlEccCounterType_t
  driver_load = 0,       // NVML_VOLATILE_ECC
};

enum class EnableState {  // nvmlEnableState_t
  off = 0,                // NVML_FEATURE_DISABLED
};

enum class NvLinkDeviceType {  // nvmlIntNvLinkDeviceType_t
  gpu = 0,                     // NVML_NVLINK_DEVICE_TYPE_GPU
  cpu = 1,                     // NVML_NVLINK_DEVICE_TYPE_IBMNPU
  nvswitch = 2,                // NVML_NVLINK_DEVICE_TYPE_SWITCH
};

// The value is the number after the P.
enum class PerformanceState {  // nvmlPstates_t
  p0 = 0,                      // NVML_PSTATE_0
  p15 = 15,                    // NVML_PSTATE_15
};

struct Memory {              // nvmlMemory_t
  unsigned long long total;  // total
  unsigned long long free;   // free
  unsigned long long used;   // used
};

struct MemoryV2 {                       // nvmlMemory_v2_t
  unsigned version = k_memory_version;  // version
  unsigned long long total = 0;         // total
  unsigned long long reserved = 0;      // reserved
  unsigned long long free = 0;          // free
  unsigned long long used = 0;          // used
};

struct Utilization {  // nvmlUtilization_t
  unsigned gpu;       // gpu
  unsigned memory;    // memory
};

struct ProcessInfo {          // nvmlProcessInfo_v2_t
  unsigned id;                // pid
  unsigned long long memory;  // usedGpuMemory
  unsigned gpu_instance;      // gpuInstanceId
  unsigned compute_instance;  // computeInstanceId
};

struct FabricInfo {              // nvmlGpuFabricInfo_t
  std::array<char, 16> cluster;  // clusterUuid
  int status;                    // status
  unsigned clique;               // cliqueId or partitionId
  unsigned char state;           // state
};

struct PciInfo {                        // nvmlPciInfo_t
  std::array<char, 16> legacy_address;  // busIdLegacy
  unsigned domain;                      // domain
  unsigned bus;                         // bus
  unsigned device;                      // device
  unsigned device_id;                   // pciDeviceId
  unsigned subsystem_id;                // pciSubSystemId
  std::array<char, 32> address;         // busId
};

struct GpmMetric {             // nvmlGpmMetric_t
  unsigned id;                 // metricId
  int status;                  // nvmlReturn
  double value;                // value
  std::array<char*, 3> names;  // room for metricInfo
};

// The list of metrics grows with each release, so ours is longer than any.
struct GpmRequest {                     // room for nvmlGpmMetricsGet_t
  unsigned version;                     // version
  unsigned count;                       // numMetrics
  GpmSample earlier;                    // sample1
  GpmSample later;                      // sample2
  std::array<GpmMetric, 2048> metrics;  // room for metrics
};

constexpr Function<int()> k_init{"nvmlInit_v2", "nvmlInit"};
constexpr Function<const char*(int)> k_error_text{"nvmlErrorString"};
constexpr Function<int(char*, unsigned)> k_driver_version{"nvmlSystemGetDriverVersion"};
constexpr Function<int(int*)> k_cuda_version{"nvmlSystemGetCudaDriverVersion_v2",
                                             "nvmlSystemGetCudaDriverVersion"};
constexpr Function<int(unsigned*)> k_device_count{"nvmlDeviceGetCount_v2", "nvmlDeviceGetCount"};
constexpr Function<int(unsigned, Device*)> k_device{"nvmlDeviceGetHandleByIndex_v2",
                                                    "nvmlDeviceGetHandleByIndex"};

constexpr Function<int(Device, char*, unsigned)> k_name{"nvmlDeviceGetName"};
constexpr Function<int(Device, char*, unsigned)> k_uuid{"nvmlDeviceGetUUID"};
constexpr Function<int(Device, PciInfo*)> k_pci_info{"nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfo_v2"};
constexpr Function<int(Device, int*, int*)> k_capability{"nvmlDeviceGetCudaComputeCapability"};

constexpr Function<int(Device, Memory*)> k_memory{"nvmlDeviceGetMemoryInfo"};
constexpr Function<int(Device, MemoryV2*)> k_memory_v2{"nvmlDeviceGetMemoryInfo_v2"};
constexpr Function<int(Device, Utilization*)> k_utilization{"nvmlDeviceGetUtilizationRates"};
// Not _v3, whose entries are longer in the first 535 drivers than before and after them.
constexpr Function<int(Device, unsigned*, ProcessInfo*)> k_processes{
    "nvmlDeviceGetComputeRunningProcesses_v2"};
constexpr Function<int(Device, ComputeMode*)> k_compute_mode{"nvmlDeviceGetComputeMode"};
constexpr Function<int(Device, unsigned*, unsigned*)> k_mig_mode{"nvmlDeviceGetMigMode"};
constexpr Function<int(Device, unsigned*)> k_max_mig_devices{"nvmlDeviceGetMaxMigDeviceCount"};
constexpr Function<int(Device, unsigned, Device*)> k_mig_device{"nvmlDeviceGetMigDeviceHandleByIndex"};

constexpr Function<int(Device, MemoryError, EccCounter, unsigned long long*)> k_memory_errors{
    "nvmlDeviceGetTotalEccErrors"};
constexpr Function<int(Device, unsigned*, unsigned*, unsigned*, unsigned*)> k_remapped_rows{
    "nvmlDeviceGetRemappedRows"};
constexpr Function<int(Device, unsigned long long*)> k_throttle_reasons{
    "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"};
constexpr Function<int(Device, TemperatureSensor, unsigned*)> k_temperature{"nvmlDeviceGetTemperature"};
constexpr Function<int(Device, unsigned*)> k_fan{"nvmlDeviceGetFanSpeed"};
constexpr Function<int(Device, unsigned*)> k_power{"nvmlDeviceGetPowerUsage"};
constexpr Function<int(Device, unsigned*)> k_power_limit{"nvmlDeviceGetEnforcedPowerLimit"};
constexpr Function<int(Device, unsigned*)> k_default_power_limit{"nvmlDeviceGetPowerManagementDefaultLimit"};
constexpr Function<int(Device, Clock, unsigned*)> k_clock{"nvmlDeviceGetClockInfo"};
constexpr Function<int(Device, Clock, unsigned*)> k_max_clock{"nvmlDeviceGetMaxClockInfo"};
constexpr Function<int(Device, PerformanceState*)> k_performance_state{"nvmlDeviceGetPerformanceState"};
constexpr Function<int(GpmSample*)> k_gpm_allocate{"nvmlGpmSampleAlloc"};
constexpr Function<int(Device, GpmSample)> k_gpm_sample{"nvmlGpmSampleGet"};
constexpr Function<int(GpmRequest*)> k_gpm_metrics{"nvmlGpmMetricsGet"};

constexpr Function<int(Device, unsigned*)> k_link_width{"nvmlDeviceGetCurrPcieLinkWidth"};
constexpr Function<int(Device, unsigned*)> k_max_link_width{"nvmlDeviceGetMaxPcieLinkWidth"};
constexpr Function<int(Device, unsigned*)> k_link_generation{"nvmlDeviceGetCurrPcieLinkGeneration"};
constexpr Function<int(Device, unsigned*)> k_max_link_generation{"nvmlDeviceGetMaxPcieLinkGeneration"};
constexpr Function<int(Device, unsigned, EnableState*)> k_nvlink_state{"nvmlDeviceGetNvLinkState"};
constexpr Function<int(Device, unsigned, NvLinkDeviceType*)> k_nvlink_device_type{
    "nvmlDeviceGetNvLinkRemoteDeviceType"};
constexpr Function<int(Device, unsigned, PciInfo*)> k_nvlink_peer{"nvmlDeviceGetNvLinkRemotePciInfo_v2"};
constexpr Function<int(Device, FabricInfo*)> k_fabric{"nvmlDeviceGetGpuFabricInfo"};

}  // namespace gpuready::nvidia::nvml
