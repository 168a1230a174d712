# Finds LibTorch in a conda environment, a PyTorch wheel or an unpacked archive, and defines LibTorch::CPU and,
# for a CUDA build, LibTorch::CUDA. LibTorch's own CMake package insists on nvcc and every CUDA library's headers;
# bench compiles no device code, so the runtime's headers are enough and a wheel alone can be built against.

find_path(LibTorch_INCLUDE_DIR torch/csrc/api/include/torch/torch.h PATH_SUFFIXES ../../include)
find_library(LibTorch_CPU_LIBRARY torch_cpu HINTS "${LibTorch_INCLUDE_DIR}/../lib")
if(LibTorch_INCLUDE_DIR)
  file(GLOB version_headers "${LibTorch_INCLUDE_DIR}/torch/headeronly/version.h"
       "${LibTorch_INCLUDE_DIR}/torch/csrc/api/include/torch/version.h")
  foreach(header IN LISTS version_headers)
    file(READ "${header}" text)
    if(text MATCHES "VERSION_MAJOR ([0-9]+).*VERSION_MINOR ([0-9]+)")
      set(LibTorch_VERSION "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}")
    endif()
  endforeach()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch REQUIRED_VARS LibTorch_CPU_LIBRARY LibTorch_INCLUDE_DIR
  VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE "Run scripts/run, or add LibTorch's folder to CMAKE_PREFIX_PATH.")

get_filename_component(torch_lib "${LibTorch_CPU_LIBRARY}" DIRECTORY)
if(EXISTS "${torch_lib}/libgomp.so.1")  # a wheel's own, which is the one that gets loaded
  set(OpenMP_gomp_LIBRARY "${torch_lib}/libgomp.so.1" CACHE FILEPATH "GNU OpenMP")
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)  # without it at::parallel_for compiles to a serial loop
add_library(LibTorch::CPU INTERFACE IMPORTED)
target_include_directories(LibTorch::CPU INTERFACE "${LibTorch_INCLUDE_DIR}"
                           "${LibTorch_INCLUDE_DIR}/torch/csrc/api/include")
target_link_libraries(LibTorch::CPU INTERFACE "${LibTorch_CPU_LIBRARY}" "${torch_lib}/libc10.so" OpenMP::OpenMP_CXX)
# A wheel carries its own fmt headers, which need not match the fmt library that the other parts link.
# The two must not mix, so files that use LibTorch include only <fmt/format.h>, which is precompiled with it.
target_compile_definitions(LibTorch::CPU INTERFACE FMT_HEADER_ONLY)
# LibTorch was built with this, and some of its classes, such as RecordFunction, have other members without it.
target_compile_definitions(LibTorch::CPU INTERFACE NDEBUG)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 18)
  # Later versions mangle some of LibTorch's templates otherwise than the GCC that built it.
  target_compile_options(LibTorch::CPU INTERFACE -fclang-abi-compat=17)
endif()

if(NOT EXISTS "${torch_lib}/libtorch_cuda.so")
  return()
endif()

# The CUDA that came with LibTorch goes before any toolkit on the system.
set(cuda_roots "")
foreach(prefix "${torch_lib}/.." "${torch_lib}/../.." ${CMAKE_PREFIX_PATH})
  file(GLOB found "${prefix}/targets/*" "${prefix}/nvidia/cu[0-9]*" "${prefix}/nvidia/cuda_*" "${prefix}/nvidia/n*")
  list(APPEND cuda_roots ${found})
endforeach()
list(APPEND cuda_roots "${torch_lib}/.." ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
set(cuda_includes "")
foreach(header cuda_runtime_api.h crt/host_defines.h cuda.h nvml.h nvrtc.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "CUDA_${header}" variable)
  find_path(${variable} ${header} HINTS ${cuda_roots} PATH_SUFFIXES include)
  if(NOT ${variable})
    message(FATAL_ERROR "This LibTorch is a CUDA build, but CUDA's ${header} is missing. "
                        "Run scripts/run, or give the CUDA Toolkit's folder as -DCUDAToolkit_ROOT.")
  endif()
  list(APPEND cuda_includes "${${variable}}")
endforeach()
find_library(CUDA_RUNTIME_LIBRARY NAMES libcudart.so.13 libcudart.so.12 cudart NAMES_PER_DIR
             HINTS ${cuda_roots} PATH_SUFFIXES lib lib64 REQUIRED)

find_library(NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12 nvrtc NAMES_PER_DIR
             HINTS ${cuda_roots} PATH_SUFFIXES lib lib64 REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_roots} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES libnccl.so.2 nccl NAMES_PER_DIR HINTS ${cuda_roots} PATH_SUFFIXES lib lib64)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  add_library(LibTorch::NCCL INTERFACE IMPORTED)
  target_include_directories(LibTorch::NCCL INTERFACE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(LibTorch::NCCL INTERFACE "${NCCL_LIBRARY}")
endif()

add_library(LibTorch::CUDA INTERFACE IMPORTED)
target_include_directories(LibTorch::CUDA INTERFACE ${cuda_includes})
# libtorch_cuda registers itself when it is loaded. If --as-needed dropped it, no GPU would ever be found.
target_link_libraries(LibTorch::CUDA INTERFACE
  -Wl,--push-state,--no-as-needed "${torch_lib}/libtorch_cuda.so" -Wl,--pop-state
  "${torch_lib}/libc10_cuda.so" "${CUDA_RUNTIME_LIBRARY}" "${NVRTC_LIBRARY}" LibTorch::CPU)
# NVRTC opens its builtins by name, and only Python would have loaded them beforehand.
file(GLOB nvrtc_lib "${torch_lib}/../../nvidia/cuda_nvrtc/lib")
target_link_directories(LibTorch::CUDA INTERFACE ${nvrtc_lib})
