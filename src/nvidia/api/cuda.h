#pragma once

#include <array>
#include <cstddef>

#include "nvidia/api/function.h"

namespace gpuready::nvidia::cu {

constexpr int k_out_of_memory = 2;  // CUDA_ERROR_OUT_OF_MEMORY
constexpr int k_no_device = 100;    // CUDA_ERROR_NO_DEVICE

enum class Attribute {    // CUdevice_attribute
  integrated = 18,        // CU_DEVICE_ATTRIBUTE_INTEGRATED
  memory_kilohertz = 36,  // CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE
  memory_bus_bits = 37,   // CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH
  capability_major = 75,  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
  capability_minor = 76,  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
};

enum class P2pAttribute {  // CUdevice_P2PAttribute
  native_atomics = 3,      // CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED
};

enum class KernelAttribute {  // CUfunction_attribute
  max_shared_bytes = 8,       // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
};

struct Uuid {                           // CUuuid
  std::array<unsigned char, 16> bytes;  // bytes
};

constexpr Function<int(unsigned)> k_init{"cuInit"};
constexpr Function<int(int, const char**)> k_error_name{"cuGetErrorName"};

constexpr Function<int(int*)> k_device_count{"cuDeviceGetCount"};
constexpr Function<int(int*, int)> k_device{"cuDeviceGet"};
constexpr Function<int(int*, Attribute, int)> k_attribute{"cuDeviceGetAttribute"};
constexpr Function<int(char*, int, int)> k_name{"cuDeviceGetName"};
constexpr Function<int(char*, int, int)> k_pci_address{"cuDeviceGetPCIBusId"};
constexpr Function<int(Uuid*, int)> k_uuid{"cuDeviceGetUuid_v2"};

constexpr Function<int(Handle*, int)> k_retain_context{"cuDevicePrimaryCtxRetain"};
constexpr Function<int(Handle)> k_set_context{"cuCtxSetCurrent"};
constexpr Function<int()> k_synchronize{"cuCtxSynchronize"};

constexpr Function<int(Handle*, const void*)> k_load_module{"cuModuleLoadData"};
constexpr Function<int(Handle*, Handle, const char*)> k_find_kernel{"cuModuleGetFunction"};
constexpr Function<int(Handle, KernelAttribute, int)> k_set_kernel_attribute{"cuFuncSetAttribute"};
constexpr Function<int(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                       void**, void**)>
    k_launch{"cuLaunchKernel"};

constexpr Function<int(std::size_t*, std::size_t*)> k_memory{"cuMemGetInfo_v2"};
constexpr Function<int(Address*, std::size_t)> k_allocate{"cuMemAlloc_v2"};
constexpr Function<int(Address)> k_free{"cuMemFree_v2"};
constexpr Function<int(void**, std::size_t, unsigned)> k_allocate_on_host{"cuMemHostAlloc"};
constexpr Function<int(void*)> k_free_on_host{"cuMemFreeHost"};
constexpr Function<int(Address, const void*, std::size_t)> k_upload{"cuMemcpyHtoD_v2"};
constexpr Function<int(void*, Address, std::size_t)> k_download{"cuMemcpyDtoH_v2"};
constexpr Function<int(Address, const void*, std::size_t, Handle)> k_queue_upload{"cuMemcpyHtoDAsync_v2"};
constexpr Function<int(void*, Address, std::size_t, Handle)> k_queue_download{"cuMemcpyDtoHAsync_v2"};
constexpr Function<int(Address, Address, std::size_t, Handle)> k_queue_copy{"cuMemcpyDtoDAsync_v2"};

constexpr Function<int(int*, int, int)> k_can_access_peer{"cuDeviceCanAccessPeer"};
constexpr Function<int(int*, P2pAttribute, int, int)> k_p2p_attribute{"cuDeviceGetP2PAttribute"};
constexpr Function<int(Handle, unsigned)> k_enable_peer{"cuCtxEnablePeerAccess"};
constexpr Function<int(Handle)> k_disable_peer{"cuCtxDisablePeerAccess"};
constexpr Function<int(Address, Handle, Address, Handle, std::size_t, Handle)> k_queue_peer_copy{
    "cuMemcpyPeerAsync"};

constexpr Function<int(Handle*, unsigned)> k_create_event{"cuEventCreate"};
constexpr Function<int(Handle, Handle)> k_record_event{"cuEventRecord"};
constexpr Function<int(Handle)> k_synchronize_event{"cuEventSynchronize"};
constexpr Function<int(float*, Handle, Handle)> k_elapsed_time{"cuEventElapsedTime"};

}  // namespace gpuready::nvidia::cu
