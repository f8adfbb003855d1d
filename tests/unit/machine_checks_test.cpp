#include "healthy_machine.h"

namespace gpuready {

TEST_CASE_FIXTURE(HealthyMachine, "a named driver must know the named GPU") {
  flags = {.gpus = {"B200"}, .driver = "570.86.15"};
  CHECK(outcome("driver_age").empty());
  flags.driver = "535.54.03";
  CHECK(outcome("driver_age") == "warning driver-too-old");
}

TEST_CASE_FIXTURE(HealthyMachine, "the driver's library must match its kernel module") {
  CHECK(outcome("gpu_access").empty());
  machine.driver.libcuda->version = "570.195.03";
  CHECK(outcome("gpu_access") == "error driver-library-mismatch");
}

TEST_CASE_FIXTURE(HealthyMachine, "a driver that hangs leaves its other faults unknown") {
  machine.nvml = {.state = snapshot::NvmlState::hung};
  CHECK(outcome("gpu_access") ==
        "error gpu-hardware-fault, skipped driver-library-mismatch, skipped gpu-not-visible");
}

TEST_CASE_FIXTURE(HealthyMachine, "CUDA_VISIBLE_DEVICES must name GPUs that exist") {
  facts.variables["CUDA_VISIBLE_DEVICES"] = "1";
  CHECK(outcome("gpu_access").empty());
  facts.variables["CUDA_VISIBLE_DEVICES"] = "2";
  CHECK(outcome("gpu_access") == "error gpu-not-visible");
}

TEST_CASE_FIXTURE(HealthyMachine, "NVSwitches need their service") {
  machine.driver.nvswitches = 6;
  machine.driver.fabric_manager_running = true;
  CHECK(outcome("nvlink").empty());
  machine.driver.fabric_manager_running = false;
  CHECK(outcome("nvlink") == "error fabric-manager-down");
  machine.driver.fabric_manager_running.reset();
  CHECK(outcome("nvlink") == "skipped fabric-manager-down");
}

TEST_CASE_FIXTURE(HealthyMachine, "NVSwitches need their service even if no GPU is listed") {
  machine.nvml = {};
  machine.pci.clear();
  CHECK(outcome("nvlink") == "skipped fabric-manager-down, skipped gpu-hardware-fault");
  machine.driver.nvswitches = 6;
  machine.driver.fabric_manager_running = false;
  CHECK(outcome("nvlink") == "error fabric-manager-down");
}

TEST_CASE_FIXTURE(HealthyMachine, "GPUs share a finding only if they are in the same state") {
  CHECK(outcome("gpu_state").empty());
  machine.nvml.gpus[0].uncorrected_errors = 1;
  machine.nvml.gpus[1].uncorrected_errors = 5;
  CHECK(outcome("gpu_state") == "error gpu-hardware-fault");
  CHECK(run("gpu_state").findings.at(0).subject == "GPUs 0, 1");
  machine.nvml.gpus[1].problem = "GPU is lost";
  CHECK(outcome("gpu_state") == "error gpu-hardware-fault, error gpu-hardware-fault");
}

TEST_CASE_FIXTURE(HealthyMachine, "a PCIe link must use all its lanes") {
  CHECK(outcome("pcie_width").empty());
  machine.nvml.gpus[0].link_width = 4;
  CHECK(outcome("pcie_width") == "warning pcie-link-narrow");
}

TEST_CASE_FIXTURE(HealthyMachine, "only the Xids of hardware count") {
  machine.driver.xids = {{.code = 13, .address = "0000:10:00", .seconds_ago = 60, .count = 1}};
  CHECK(outcome("xids").empty());
  machine.driver.xids->front().code = 79;
  CHECK(outcome("xids") == "error gpu-hardware-fault");
}

TEST_CASE_FIXTURE(HealthyMachine, "ACS must not redirect between two GPUs") {
  CHECK(outcome("peer_copies").empty());
  machine.pci[1].acs_control = 0x1D;
  CHECK(outcome("peer_copies") == "warning pcie-acs-redirect");
  machine.surroundings.virtual_machine = true;
  CHECK(outcome("peer_copies") == "note pcie-acs-redirect, skipped pcie-acs-redirect");
}

TEST_CASE_FIXTURE(HealthyMachine, "shared memory must not be small") {
  CHECK(outcome("memory_limits").empty());
  machine.surroundings.shared_memory = 64 << 20;
  CHECK(outcome("memory_limits") == "warning shm-too-small");
}

TEST_CASE_FIXTURE(HealthyMachine, "the limits of a machine without a GPU are not judged") {
  machine.nvml.gpus.clear();
  machine.pci.clear();
  CHECK(outcome("memory_limits") ==
        "skipped shm-too-small, skipped memlock-limit, skipped host-out-of-memory");
}

TEST_CASE_FIXTURE(HealthyMachine, "a cache needs room") {
  machine.surroundings.disks = {{"/models", "HF_HOME", 50 * k_gib}};
  CHECK(outcome("disk_space").empty());
  machine.surroundings.disks[0].free = k_gib;
  CHECK(outcome("disk_space") == "warning disk-full");
}

TEST_CASE_FIXTURE(HealthyMachine, "NCCL's interface must exist") {
  machine.nccl.settings["NCCL_SOCKET_IFNAME"] = {"eth"};
  CHECK(outcome("nccl_network").empty());
  machine.nccl.settings["NCCL_SOCKET_IFNAME"] = {"ib0"};
  CHECK(outcome("nccl_network") == "error nccl-wrong-interface");
}

TEST_CASE_FIXTURE(HealthyMachine, "NCCL's settings must be spelt right") {
  machine.nccl.settings["NCCL_DEBUG"] = {"INFO"};
  CHECK(outcome("nccl_settings").empty());
  machine.nccl.settings["NCCL_DEBGU"] = {"INFO"};
  CHECK(outcome("nccl_settings") == "note nccl-setting-ignored");
}

}  // namespace gpuready
