cmake_minimum_required(VERSION 3.18)
project(gpuready VERSION 0.1.0 LANGUAGES CXX)

option(GPUREADY_TESTS "Build the unit tests and the fake NVIDIA libraries" OFF)
option(GPUREADY_STRICT "Treat warnings as errors" OFF)
option(GPUREADY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPUREADY_FUZZ "Build the fuzzers; needs clang" OFF)
set(GPUREADY_UNIT_BYTES 20000 CACHE STRING
    "Most source in one translation unit. More speeds up a whole build, and less an edit; 0 compiles each file alone")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)

add_library(settings INTERFACE)
target_compile_options(settings INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
target_link_libraries(settings INTERFACE dependencies)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # With g++ 12 these fire on correct uses of std::string and std::optional, depending on what is inlined.
  # The sanitized tests look for the real faults.
  target_compile_options(settings INTERFACE -Wno-array-bounds -Wno-maybe-uninitialized -Wno-restrict
                                            -Wno-stringop-overflow -Wno-stringop-overread)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # In g++ 12.2 this pass can turn std::abs(x) into -x, depending on which registers are free. To see it, compile
  # src/explain/log_line.cpp of commit a85daa2 with -O2 -fno-omit-frame-pointer -S, and look for "cmovns" after
  # "negl". It is not known which releases are safe.
  target_compile_options(settings INTERFACE -fno-peephole2)
endif()
if(GPUREADY_STRICT)
  target_compile_options(settings INTERFACE -Werror)
endif()
if(GPUREADY_SANITIZE)
  target_compile_options(settings INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(settings INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(settings INTERFACE -fsanitize=address,undefined)
endif()

add_subdirectory(src)

add_executable(gpuready src/main.cpp)
target_link_libraries(gpuready PRIVATE gpuready::cli)
if(NOT GPUREADY_SANITIZE)
  # The program must start under whatever LD_LIBRARY_PATH it has been asked to judge.
  target_link_options(gpuready PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS gpuready)

if(GPUREADY_TESTS)
  add_subdirectory(tests)
endif()
if(GPUREADY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
