file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp fuzz/targets/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE gpuready::cli)
target_compile_definitions(unit_tests PRIVATE STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_compile_options(unit_tests PRIVATE -O0)
set_source_files_properties(unit/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set(GPUREADY_UNIT_BYTES 60000) # unoptimised, so larger units are as quick
group_into_units(unit_tests)

add_subdirectory(fakes)
