# bench_with_example: bench with the examples of docs/adding-a-model.md.

# Sets `variable` to a file's content, and configures again when that changes.
macro(bench_read variable file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
  file(READ "${PROJECT_SOURCE_DIR}/${file}" ${variable})
endmacro()

# Adds to the list `sources` a copy of a file in which `from` has become `to`.
function(bench_edited sources file from to)
  bench_read(text ${file})
  string(REPLACE "${from}" "${to}" text "${text}")
  file(CONFIGURE OUTPUT example/${file} CONTENT "${text}" @ONLY)
  set(${sources} ${${sources}} "${CMAKE_CURRENT_BINARY_DIR}/example/${file}" PARENT_SCOPE)
endfunction()

bench_read(manual docs/adding-a-model.md)
foreach(file models/wide.cpp src/ops/logsumexp_loss.cpp src/workloads/copy.cpp)
  string(REGEX MATCH "// ${file}\n[^`]*" text "${manual}")
  file(CONFIGURE OUTPUT example/${file} CONTENT "${text}" @ONLY)
  list(APPEND examples "${CMAKE_CURRENT_BINARY_DIR}/example/${file}")
endforeach()

bench_edited(catalogues models/catalogue.cpp "BENCH_ENTRY(Model, nerf)," "BENCH_ENTRY(Model, nerf), BENCH_ENTRY(Model, wide),")
bench_edited(catalogues src/workloads/catalogue.cpp "all = {" "all = {BENCH_ENTRY(Workload, copy_workload),")
bench_edited(examples src/ops/catalogue.cpp "all = {" "all = {BENCH_ENTRY(Implementation, logsumexp_loss),")

add_library(bench_example OBJECT ${examples})
target_include_directories(bench_example PRIVATE ../models)
target_link_libraries(bench_example PRIVATE fmt::fmt)
bench_use_torch(bench_example)
add_executable(bench_with_example ../src/main.cpp ${catalogues})
target_link_libraries(bench_with_example PRIVATE bench_example bench_cli)
