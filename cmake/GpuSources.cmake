# bench_gpu_sources: the text of the GPU's kernels, for NVRTC.

file(GLOB gpu_sources CONFIGURE_DEPENDS src/backends/cuda/kernels/*.cu src/backends/cuda/kernels/*.cuh
     src/backends/cuda/kernels/gpu_arguments.h)
set(gpu_files "")
foreach(path IN LISTS gpu_sources)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  cmake_path(GET path FILENAME name)
  string(APPEND gpu_files "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT gpu_sources.cpp @ONLY CONTENT [[
#include "backends/cuda/kernels/gpu_catalogue.h"
const std::vector<bench::gpu::SourceFile>& bench::gpu::source_files() {
  static const std::vector<SourceFile> files = {@gpu_files@};
  return files;
}
]])
add_library(bench_gpu_sources STATIC "${PROJECT_BINARY_DIR}/gpu_sources.cpp")
