# add_check_list(TARGET) generates checks::all_checks() from the file names in src/checks/machine/ and
# src/checks/environment/. Each NAME.cpp there must define `Check NAME_check()`, or the program does not link.
#
# The checks cannot register themselves: the linker drops a static library's file that nothing refers to.
function(add_check_list target)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/checks)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/machine/*.cpp ${folder}/environment/*.cpp)
  set(declarations "")
  set(entries "")
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    string(APPEND declarations "Check ${name}_check();\n")
    string(APPEND entries "      {\"${name}\", ${name}_check()},\n")
  endforeach()

  set(output ${PROJECT_BINARY_DIR}/generated/check_list.cpp)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
// Made by cmake/check_list.cmake.
#include "checks/registry.h"

namespace gpuready::checks {

@declarations@
const std::map<std::string, Check>& all_checks() {
  static const std::map<std::string, Check> checks{
@entries@  };
  return checks;
}

}
]])
  target_sources(${target} PRIVATE ${output})
endfunction()
