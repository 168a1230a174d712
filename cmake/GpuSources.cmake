# bench_gpu_sources: the text of the GPU's kernels, for NVRTC.

file(GLOB gpu_sources CONFIGURE_DEPENDS src/kernels/cuda/*.cu src/kernels/cuda/*.cuh)
set(gpu_files "")
foreach(path IN LISTS gpu_sources ITEMS "${PROJECT_SOURCE_DIR}/include/bench/kernels/gpu_arguments.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  string(REGEX REPLACE "^.*/(src/kernels/cuda|include)/" "" name "${path}")
  string(APPEND gpu_files "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT gpu_sources.cpp @ONLY CONTENT [[
#include "bench/kernels/gpu_catalogue.h"
const std::vector<bench::gpu::SourceFile>& bench::gpu::source_files() {
  static const std::vector<SourceFile> files = {@gpu_files@};
  return files;
}
]])
add_library(bench_gpu_sources STATIC "${PROJECT_BINARY_DIR}/gpu_sources.cpp")
