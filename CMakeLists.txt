cmake_minimum_required(VERSION 3.18)
project(gpuready VERSION 0.1.0 LANGUAGES CXX)

option(GPUREADY_TESTS "Build the unit tests and the fake NVIDIA libraries" OFF)
option(GPUREADY_STRICT "Treat warnings as errors" OFF)
option(GPUREADY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPUREADY_TWO_UNITS "Compile two large units: half the work for a whole build, and no use for a small change" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# With CMAKE_UNITY_BUILD, each folder is one translation unit.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE src)
target_compile_options(settings INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
target_link_libraries(settings INTERFACE dependencies)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # In g++ 12.2 this pass can make std::abs(x) give -x, depending on which registers are free: with frame
  # pointers it did so in Passage::at. It is not known which releases are safe.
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

file(GLOB_RECURSE data_files CONFIGURE_DEPENDS data/*)
add_custom_command(
  OUTPUT embedded_data.cpp
  COMMAND ${CMAKE_COMMAND} -DDATA=${PROJECT_SOURCE_DIR}/data -DOUTPUT=embedded_data.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake
  DEPENDS ${data_files} cmake/embed_data.cmake)
add_library(core STATIC ${PROJECT_BINARY_DIR}/embedded_data.cpp)
target_link_libraries(core PUBLIC settings)

file(GLOB folders RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS src/*)
list(REMOVE_ITEM folders main.cpp)
foreach(folder ${folders})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  set(unit ${folder}_objects)
  if(GPUREADY_TWO_UNITS AND folder STRLESS "m")
    set(unit first_half)
  elseif(GPUREADY_TWO_UNITS)
    set(unit second_half)
  endif()
  if(NOT TARGET ${unit})
    add_library(${unit} OBJECT)
    target_link_libraries(${unit} PRIVATE settings)
    target_sources(core PRIVATE $<TARGET_OBJECTS:${unit}>)
  endif()
  target_sources(${unit} PRIVATE ${sources})
  if(folder STREQUAL "cli")
    target_compile_definitions(${unit} PRIVATE GPUREADY_VERSION="${PROJECT_VERSION}")
  endif()
endforeach()

add_executable(gpuready src/main.cpp)
target_link_libraries(gpuready PRIVATE core)
if(NOT GPUREADY_SANITIZE)
  # The program must start under whatever LD_LIBRARY_PATH it has been asked to judge.
  target_link_options(gpuready PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS gpuready)

if(GPUREADY_TESTS)
  add_subdirectory(tests)
endif()
