# Loaded through LD_LIBRARY_PATH, exactly as the real ones are.
add_library(fake_nvml SHARED nvml.cpp)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)

add_library(fake_yama SHARED yama.cpp)

# In a folder of their own, so that tests of NVML alone find no CUDA. They stand in for a GPU, so they are optimised.
function(add_cuda_fake name version)
  add_library(fake_${name} SHARED ${name}.cpp)
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY cuda)
  target_compile_options(fake_${name} PRIVATE -O2 -fno-strict-aliasing)
  target_include_directories(fake_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fake_${name} PRIVATE ${ARGN})
endfunction()

add_cuda_fake(cuda 1)
add_cuda_fake(cublas 13 fake_cuda)
add_cuda_fake(nccl 2 fake_cuda)
