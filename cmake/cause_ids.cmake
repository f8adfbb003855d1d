# Writes OUTPUT, a header with a constant for each cause in DATA/causes/ and each key in DATA/fix_keys.txt.
# A fix that uses a key which is not declared there stops the build.
cmake_minimum_required(VERSION 3.18)

set(text "// Made from data/ by cmake/cause_ids.cmake.\n#pragma once\n\n#include \"report/catalog_name.h\"\n")

string(APPEND text "\nnamespace gpuready::fix {\n")
file(STRINGS ${DATA}/fix_keys.txt keys REGEX "^[a-z]")
foreach(key ${keys})
  string(APPEND text "inline constexpr report::BuiltInName<report::FixKind> ${key}{\"${key}\"};\n")
endforeach()

string(APPEND text "}\n\nnamespace gpuready::cause {\n")
file(GLOB files ${DATA}/causes/*.toml)
foreach(file ${files})
  file(READ ${file} content)
  string(REGEX MATCHALL "\n\\[cause\\.[a-z0-9-]+\\]" tables "${content}")
  foreach(table ${tables})
    string(REGEX REPLACE ".*\\.(.*)\\]" "\\1" id ${table})
    string(MAKE_C_IDENTIFIER ${id} name)
    string(APPEND text "inline constexpr report::BuiltInName<report::CauseKind> ${name}{\"${id}\"};\n")
  endforeach()

  string(REGEX MATCHALL "[ ,{](when|unless) *= *[\"'][^\"']*|{[a-z_]+}" uses "${content}")
  foreach(use ${uses})
    string(REGEX REPLACE "^.*[\"'{]|}$" "" key "${use}")
    if(NOT key IN_LIST keys)
      message(FATAL_ERROR "${file} uses the key ${key}, which data/fix_keys.txt does not declare.")
    endif()
  endforeach()
endforeach()
string(APPEND text "}\n")

# An unchanged header keeps its time, so that rewording a cause recompiles nothing.
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "${text}" @ONLY)
