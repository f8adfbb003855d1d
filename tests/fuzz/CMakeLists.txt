# libFuzzer needs clang, so these have the preset "fuzz" to themselves. scripts/fuzz.sh builds and runs them.

# Tracing comparisons is slow, and those of these files would tell the fuzzer little.
target_compile_options(gpuready_catalog PRIVATE -fno-sanitize-coverage=trace-cmp)
target_compile_options(gpuready_snapshot PRIVATE -fno-sanitize-coverage=trace-cmp)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/formats/json.cpp ${PROJECT_SOURCE_DIR}/src/formats/json_codec.cpp
                            TARGET_DIRECTORY gpuready_formats PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)

add_library(fuzz_reporting STATIC targets/reporting.cpp)
target_link_libraries(fuzz_reporting PUBLIC gpuready::diff gpuready::explain gpuready::fit gpuready::jobs)

# libFuzzer reads every counter of a program after each input. The static libraries add only what a target uses.
foreach(name elf fatbin ld_cache log metadata model_config pci_config python_source shell snapshot toml version)
  add_executable(${name} entry.cpp targets/${name}.cpp)
  target_compile_definitions(${name} PRIVATE FUZZ_TARGET=fuzz_${name} STORED_FILES="${PROJECT_SOURCE_DIR}/tests/stored")
  target_link_libraries(${name} PRIVATE fuzz_reporting)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
