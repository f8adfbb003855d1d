#include "healthy_machine.h"

namespace gpuready {

TEST_CASE_FIXTURE(HealthyMachine, "torch must be installed completely") {
  CHECK(outcome("damaged_packages").empty());
  environment.torch.reset();
  CHECK(outcome("damaged_packages") == "error package-damaged");
}

TEST_CASE_FIXTURE(HealthyMachine, "the target's glibc must be new enough") {
  environment.glibc_needs = {{"torch", "libc10.so", "2.28"}};
  flags.glibc = "2.28";
  CHECK(outcome("portability").empty());
  flags.glibc = "2.17";
  CHECK(outcome("portability") == "error glibc-too-old");
}

TEST_CASE_FIXTURE(HealthyMachine, "torch must be built with CUDA") {
  CHECK(outcome("cpu_build").empty());
  environment.torch->cuda.reset();
  CHECK(outcome("cpu_build") == "error torch-cpu-build");
  environment.torch->problem = "unreadable";
  CHECK(outcome("cpu_build") == "skipped torch-cpu-build");
}

TEST_CASE_FIXTURE(HealthyMachine, "the driver must run torch's CUDA") {
  CHECK(outcome("cuda_versions").empty());
  environment.torch->cuda = "13.0";
  CHECK(outcome("cuda_versions") == "error driver-too-old");
}

TEST_CASE_FIXTURE(HealthyMachine, "without torch, nothing conflicts with torch's CUDA") {
  environment.torch.reset();
  CHECK(outcome("cuda_versions") == "skipped driver-too-old");
}

TEST_CASE_FIXTURE(HealthyMachine, "the string ABI explains all of a package's undefined symbols") {
  environment.binaries.push_back({.path = "ext.so", .package = "ext"});
  CHECK(outcome("loading").empty());
  for (const char* symbol : {"_ZN3c105gone1Ev", "_ZN3c105gone2ESs", "_ZN3c105gone3Ev"}) {
    environment.binaries.back().faults.push_back({snapshot::FaultKind::undefined_symbol, "ext.so", symbol});
  }
  CHECK(outcome("loading") == "error ext-abi-mismatch");
  CHECK(contains(run("loading").findings.at(0).summary, "string ABI"));
}

TEST_CASE_FIXTURE(HealthyMachine, "another copy of a CUDA library must not be loaded") {
  CHECK(outcome("shadowing").empty());
  environment.shadowings = {{.loaded = "/opt/cuda/libcublas.so.12", .own = "/venv/libcublas.so.12"}};
  CHECK(outcome("shadowing") == "warning cuda-library-shadowed");
}

TEST_CASE_FIXTURE(HealthyMachine, "torch needs kernels for the GPU") {
  flags.gpus = {"A10"};
  CHECK(outcome("gpu_code").empty());
  flags.gpus = {"H100"};
  CHECK(outcome("gpu_code") == "error gpu-arch-unsupported");
}

TEST_CASE_FIXTURE(HealthyMachine, "flash-attn needs its kernel module") {
  install({.name = "flash-attn", .version = "2.8.3"});
  environment.top_level_extensions = {"flash_attn_2_cuda"};
  CHECK(outcome("package_builds").empty());
  environment.top_level_extensions.clear();
  CHECK(outcome("package_builds") == "error ext-kernels-missing");
}

TEST_CASE_FIXTURE(HealthyMachine, "Triton needs a C compiler") {
  install({.name = "triton", .version = "3.4.0"});
  machine.toolchain.cc = {"gcc", "/usr/bin/gcc", snapshot::CompilerFamily::gcc, "12.2.0"};
  CHECK(outcome("runtime_compilation").empty());
  machine.toolchain.cc = {"gcc"};
  CHECK(outcome("runtime_compilation") == "warning build-tool-missing");
}

TEST_CASE_FIXTURE(HealthyMachine, "a call must use torch's keywords") {
  CHECK(outcome("keyword_calls").empty());
  environment.suspect_calls = {{.file = "train.py", .function = "torch.load", .keyword = "safe"}};
  CHECK(outcome("keyword_calls") == "warning api-version-mismatch");
}

TEST_CASE_FIXTURE(HealthyMachine, "a package's requirements must be installed") {
  install({.name = "trainer", .version = "1.0", .requirements = {"torch>=2.8"}});
  CHECK(outcome("unmet_requirements").empty());
  install({.name = "newer-trainer", .version = "1.0", .requirements = {"torch>=2.9"}});
  CHECK(outcome("unmet_requirements") == "warning requirement-unmet");
}

}  // namespace gpuready
