# Writes OUTPUT, a source file that holds every file under DATA.
file(GLOB_RECURSE names RELATIVE ${DATA} ${DATA}/*)
list(FILTER names EXCLUDE REGEX __pycache__)
list(SORT names)
set(entries "")
foreach(name ${names})
  file(READ ${DATA}/${name} content)
  string(APPEND entries "      {\"${name}\", R\"gpuready(${content})gpuready\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"catalog/data_files.h\"

std::vector<gpuready::catalog::DataFile> gpuready::catalog::embedded_data_files() {
  return {
${entries}  };
}
")
