# The layers, lowest first. docs/architecture.md gives each folder's job.
include(${PROJECT_SOURCE_DIR}/cmake/folders.cmake)
set_source_files_properties(util/fmt_library.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

add_folder(util HOT)
add_folder(os HOT USES util)
add_folder(formats HOT USES util)
add_folder(nvidia USES util)
add_folder(report USES formats)
add_folder(catalog HOT USES report)
add_folder(explain HOT USES catalog)
add_folder(snapshot HOT USES catalog nvidia/api)
add_folder(probe HOT USES snapshot os nvidia)
add_folder(checks USES snapshot)
add_folder(jobs USES snapshot)
add_folder(diff USES checks)
add_folder(fit USES snapshot)
add_folder(plan USES snapshot)
add_folder(emit USES fit plan)
add_folder(project USES plan os)
add_folder(install USES project probe explain)
add_folder(monitor USES checks probe explain jobs)
add_folder(selftest USES diff probe explain)
add_folder(setup USES install selftest)
add_folder(repair USES setup)
add_folder(workflow USES repair emit jobs monitor)
add_folder(cli USES workflow monitor)

target_compile_definitions(gpuready_cli PRIVATE GPUREADY_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/check_list.cmake)
add_check_list(gpuready_checks)

# The catalogue holds data/, and exports catalog/cause_ids.h.
set(generated ${PROJECT_BINARY_DIR}/generated)
set(data ${PROJECT_SOURCE_DIR}/data)
set(scripts ${PROJECT_SOURCE_DIR}/cmake)
file(GLOB_RECURSE data_files CONFIGURE_DEPENDS ${data}/*)
add_custom_command(
  OUTPUT ${generated}/embedded_data.cpp
  COMMAND ${CMAKE_COMMAND} -DDATA=${data} -DOUTPUT=${generated}/embedded_data.cpp -P ${scripts}/embed_data.cmake
  DEPENDS ${data_files} ${scripts}/embed_data.cmake)
add_custom_command(
  OUTPUT ${generated}/catalog/cause_ids.h
  COMMAND ${CMAKE_COMMAND} -DDATA=${data} -DOUTPUT=${generated}/catalog/cause_ids.h -P ${scripts}/cause_ids.cmake
  DEPENDS ${data_files} ${scripts}/cause_ids.cmake)
add_custom_target(cause_ids DEPENDS ${generated}/catalog/cause_ids.h)
add_dependencies(gpuready_catalog cause_ids)
target_sources(gpuready_catalog PRIVATE ${generated}/embedded_data.cpp)
target_include_directories(gpuready_catalog PUBLIC ${generated})
