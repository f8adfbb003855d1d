add_library(dependencies INTERFACE)

# All that is missing is named at once, so that one installation is enough.
macro(note_missing what for_apt for_dnf)
  string(APPEND missing "  ${what}\n")
  string(APPEND apt_packages " ${for_apt}")
  string(APPEND dnf_packages " ${for_dnf}")
endmacro()

# Headers are found by path: Debian and conda-forge name their CMake packages differently.
macro(require_header header for_apt for_dnf)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header})
  if(${folder})
    target_include_directories(dependencies SYSTEM INTERFACE ${${folder}})
  else()
    note_missing(${header} ${for_apt} ${for_dnf})
  endif()
endmacro()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/headers.txt)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/headers.txt rows REGEX "^[^#]")
foreach(row ${rows})
  separate_arguments(columns UNIX_COMMAND ${row})
  require_header(${columns})
endforeach()
if(GPUREADY_TESTS)
  require_header(doctest/doctest.h doctest-dev doctest-devel)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
    note_missing("g++ 11 or newer, named in CXX (${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION})"
                 g++-12 gcc-toolset-13-gcc-c++)
  else()
    # g++ answers with the bare name when it has no such file.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE runtime)
    if(NOT runtime MATCHES "/")
      note_missing(libstdc++.a g++ libstdc++-static)
    endif()
  endif()
endif()

if(missing)
  message(FATAL_ERROR "gpuready cannot be built without:\n${missing}Install with one of:\n"
                      "  sudo apt-get install${apt_packages}\n  sudo dnf install${dnf_packages}\n")
endif()

foreach(name sodium utf8proc yaml z)
  find_library(LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(dependencies INTERFACE ${LIBRARY_${name}})
endforeach()
find_package(Threads REQUIRED)
target_link_libraries(dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
