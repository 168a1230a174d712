cmake_minimum_required(VERSION 3.22)
project(bench VERSION 0.1.0 LANGUAGES CXX)

option(BENCH_TESTS "Build the tests" ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "GCC ${CMAKE_CXX_COMPILER_VERSION} is too old; set CXX to g++ 11 or later, or install micromamba")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")  # hot loops ask for -O3 themselves
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)  # false alarms in std::string and std::optional
endif()
# RPATH rather than RUNPATH: it holds for libraries' own dependencies, and LD_LIBRARY_PATH cannot swap LibTorch.
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed LINKER:--allow-shlib-undefined)
include_directories(include)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
find_package(LibTorch 2.10 REQUIRED)
include(Libraries)

# Without either of these, a stand-in says what is missing.
option(BENCH_MPI "Use MPI, if it is found" ON)
option(BENCH_CASADI "Use CasADi, if it is found" ON)
include(OptionalLibraries)

# LibTorch's headers take half a minute to parse, so every target that includes them shares one precompiled copy.
file(CONFIGURE OUTPUT torch_header.cpp CONTENT "")
add_library(bench_torch_header OBJECT "${PROJECT_BINARY_DIR}/torch_header.cpp")
target_link_libraries(bench_torch_header PRIVATE LibTorch::CPU)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # it uses the header only where the definitions are the same
  target_link_libraries(bench_torch_header PRIVATE fmt::fmt)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # or a copy from ccache would be refused
  target_compile_options(bench_torch_header PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()
target_precompile_headers(bench_torch_header PRIVATE <torch/torch.h> <fmt/format.h>)

function(bench_use_torch target)
  target_link_libraries(${target} PRIVATE LibTorch::CPU)
  target_precompile_headers(${target} REUSE_FROM bench_torch_header)
  # That header's templates would be instantiated again in every file.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# bench_part(NAME FOLDERS... [TORCH] [USES parts...] [LIBRARIES ...]): one library from the sources in the folders.
function(bench_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part TORCH "" "USES;LIBRARIES")
  list(TRANSFORM part_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(bench_${name} STATIC ${sources})
  list(TRANSFORM part_USES PREPEND bench_)
  target_link_libraries(bench_${name} PUBLIC ${part_USES} PRIVATE fmt::fmt ${part_LIBRARIES})
  if(part_TORCH)
    bench_use_torch(bench_${name})
  endif()
endfunction()

# Each part uses only parts above it.
bench_part(core src/core LIBRARIES nlohmann_json::nlohmann_json)
target_link_libraries(bench_core PUBLIC fmt::fmt)  # its headers format messages
target_include_directories(bench_core SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}")
bench_part(stats src/stats)
target_include_directories(bench_stats SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}")
bench_part(published src/published USES core LIBRARIES nlohmann_json::nlohmann_json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/published/figures.json)
file(READ src/published/figures.json figures)
file(CONFIGURE OUTPUT published/published_figures.h @ONLY CONTENT [[
inline constexpr const char* kFiguresJson = R"json(@figures@)json";
]])
target_include_directories(bench_published SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/published")
bench_part(kernels src/kernels/cpu LIBRARIES hwy::hwy)
target_include_directories(bench_kernels PRIVATE src/kernels/cpu)  # Highway includes each file again for each target
target_compile_options(bench_kernels PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3> -fno-trapping-math)
include(GpuSources)
bench_part(io src/io USES core LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB CURL::libcurl OpenSSL::Crypto
           Iconv::Iconv PNG::PNG "${TURBOJPEG_LIBRARY}" "${LEPTONICA_LIBRARY}" "${UTF8PROC_LIBRARY}" "${RE2_LIBRARY}")
target_include_directories(bench_io SYSTEM PRIVATE "${TURBOJPEG_INCLUDE_DIR}" "${LEPTONICA_INCLUDE_DIR}"
                           "${UTF8PROC_INCLUDE_DIR}" "${RE2_INCLUDE_DIR}")
bench_part(process src/process USES io)
bench_part(flags src/flags USES io LIBRARIES CLI11::CLI11)
bench_part(compare src/compare USES core stats)
bench_part(report src/report/text src/report/export src/report/html USES compare io published
           LIBRARIES nlohmann_json::nlohmann_json "${MATIO_LIBRARY}")
target_include_directories(bench_report SYSTEM PRIVATE "${MATIO_INCLUDE_DIR}")
if(TARGET LibTorch::CUDA)
  bench_part(cuda src/device/cuda TORCH USES core io gpu_sources LIBRARIES LibTorch::CUDA ${CMAKE_DL_LIBS})
  if(TARGET LibTorch::NCCL)
    target_sources(bench_cuda PRIVATE src/device/cuda/nccl/nccl_reducer.cpp)
    target_link_libraries(bench_cuda PRIVATE LibTorch::NCCL)
  else()
    target_sources(bench_cuda PRIVATE src/device/cuda/no_nccl/no_nccl.cpp)
  endif()
else()
  bench_part(cuda src/device/no_cuda USES core)
endif()
if(TARGET Optional::MPI)
  bench_part(mpi src/device/mpi USES core LIBRARIES Optional::MPI ${CMAKE_DL_LIBS})
  add_library(bench_mpi_module MODULE src/device/mpi/module/mpi_group.cpp)
  target_link_libraries(bench_mpi_module PRIVATE Optional::MPI fmt::fmt Threads::Threads)
  list(APPEND mpi_modules bench_mpi_module)
  if(OpenMPI_INCLUDE_DIR)
    # The same code for Open MPI's binary interface. It links no MPI: the launcher's own is loaded before it.
    add_library(bench_open_mpi_module MODULE src/device/mpi/module/mpi_group.cpp)
    target_include_directories(bench_open_mpi_module PRIVATE "${OpenMPI_INCLUDE_DIR}")
    target_compile_definitions(bench_open_mpi_module PRIVATE OMPI_SKIP_MPICXX)
    target_link_libraries(bench_open_mpi_module PRIVATE fmt::fmt Threads::Threads)
    target_compile_definitions(bench_mpi PRIVATE BENCH_OPEN_MPI_MODULE)
    list(APPEND mpi_modules bench_open_mpi_module)
  endif()
  add_dependencies(bench_mpi ${mpi_modules})
  list(APPEND CMAKE_BUILD_RPATH "${PROJECT_BINARY_DIR}")
else()
  bench_part(mpi src/device/no_mpi USES core)
endif()
bench_part(device src/device TORCH USES core io cuda mpi kernels)
if(TARGET LibTorch::CUDA)
  target_link_libraries(bench_cuda INTERFACE bench_device)  # the two are one part, and call each other
endif()
bench_part(ops src/ops src/ops/cpu src/ops/gpu TORCH USES device kernels)
bench_part(data src/data TORCH USES io device ops)
bench_part(nn src/nn TORCH USES data ops flags)
bench_part(torchscript src/torchscript TORCH USES nn)
bench_part(exported src/exported TORCH USES nn LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)
bench_part(models models TORCH USES nn torchscript exported)
bench_part(engine src/engine TORCH USES nn)
bench_part(measure src/measure TORCH USES engine process stats published)
bench_part(profile src/profile TORCH USES measure)
bench_part(verify src/verify TORCH USES engine)
bench_part(stress src/stress TORCH USES device stats)
bench_part(plan src/plan USES flags)
bench_part(health src/health USES plan published stats)
bench_part(sweep src/sweep USES flags report measure)
if(TARGET Optional::CasADi)
  bench_part(casadi src/workloads/function/casadi USES io kernels LIBRARIES Optional::CasADi)
else()
  bench_part(casadi src/workloads/function/no_casadi USES core)
endif()
bench_part(workloads src/workloads src/workloads/network src/workloads/function src/workloads/command TORCH
           USES plan sweep profile models casadi LIBRARIES ${CMAKE_DL_LIBS} "${RE2_LIBRARY}")
target_include_directories(bench_workloads SYSTEM PRIVATE "${RE2_INCLUDE_DIR}")
bench_part(worker src/worker TORCH USES workloads verify stress)
bench_part(cli src/cli USES worker health)
foreach(part cli flags health plan published sweep)  # no time is spent in these, and the wheel is to be small
  target_compile_options(bench_${part} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
# The tests replace these with longer lists.
set_source_files_properties(src/ops/catalogue.cpp models/catalogue.cpp src/workloads/catalogue.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_custom_target(bench_commit BYPRODUCTS commit.h VERBATIM COMMENT "Reading the commit"
  COMMAND ${CMAKE_COMMAND} "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${PROJECT_BINARY_DIR}/commit.h"
          -P "${PROJECT_SOURCE_DIR}/cmake/Commit.cmake")
add_dependencies(bench_core bench_commit)
set_source_files_properties(src/core/version.cpp PROPERTIES INCLUDE_DIRECTORIES "${PROJECT_BINARY_DIR}"
  COMPILE_DEFINITIONS "BENCH_VERSION=\"${PROJECT_VERSION}\";BENCH_BUILD_TYPE=\"$<CONFIG>\"")

add_executable(bench src/main.cpp)
target_link_libraries(bench PRIVATE bench_cli)

if(BENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(SKBUILD)
  include(Wheel)
else()
  include(Install)
endif()
