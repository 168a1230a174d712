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
add_compile_options(-ffunction-sections -fdata-sections)  # so that the linker can drop what is unused
add_link_options(LINKER:--gc-sections)
include_directories(include src)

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

# In the order of docs/architecture.md. A folder is several parts where some of it needs no LibTorch, or is optional.
bench_part(base src/base src/base/files src/base/flags src/base/host src/base/process src/base/stats
           LIBRARIES CLI11::CLI11 ZLIB::ZLIB OpenSSL::Crypto Iconv::Iconv Library::utf8proc Library::re2)
target_link_libraries(bench_base PUBLIC fmt::fmt)  # its headers format messages
target_include_directories(bench_base SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}")

bench_part(results src/results src/results/answers src/results/compare src/results/formats src/results/html src/results/published
           src/results/text USES base LIBRARIES nlohmann_json::nlohmann_json Library::matio)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/results/published/figures.json)
file(READ src/results/published/figures.json figures)
file(CONFIGURE OUTPUT published/published_figures.h @ONLY CONTENT [[
inline constexpr const char* kFiguresJson = R"json(@figures@)json";
]])
target_include_directories(bench_results SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}" "${PROJECT_BINARY_DIR}/published")

bench_part(ops src/ops src/ops/device TORCH USES results)

bench_part(kernels src/backends/cpu/kernels LIBRARIES hwy::hwy)
target_include_directories(bench_kernels PRIVATE src/backends/cpu/kernels)  # Highway includes a file for each target
target_compile_options(bench_kernels PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3> -fno-trapping-math -fno-math-errno)
include(GpuSources)
if(TARGET LibTorch::CUDA)
  bench_part(cuda src/backends/cuda/runtime TORCH USES ops gpu_sources LIBRARIES LibTorch::CUDA ${CMAKE_DL_LIBS})
  if(TARGET LibTorch::NCCL)
    target_sources(bench_cuda PRIVATE src/backends/ranks/nccl/nccl_reducer.cpp)
    target_link_libraries(bench_cuda PRIVATE LibTorch::NCCL)
  else()
    target_sources(bench_cuda PRIVATE src/backends/ranks/no_nccl/no_nccl.cpp)
  endif()
else()
  bench_part(cuda src/backends/cuda/no_cuda USES base)
endif()
if(TARGET Optional::MPI)
  bench_part(mpi src/backends/ranks/mpi USES base LIBRARIES Optional::MPI ${CMAKE_DL_LIBS})
  add_library(bench_mpi_module MODULE src/backends/ranks/mpi/module/mpi_group.cpp)
  target_link_libraries(bench_mpi_module PRIVATE Optional::MPI fmt::fmt Threads::Threads)
  list(APPEND mpi_modules bench_mpi_module)
  if(OpenMPI_INCLUDE_DIR)
    # The same code for Open MPI's binary interface. It links no MPI: the launcher's own is loaded before it.
    add_library(bench_open_mpi_module MODULE src/backends/ranks/mpi/module/mpi_group.cpp)
    target_include_directories(bench_open_mpi_module PRIVATE "${OpenMPI_INCLUDE_DIR}")
    target_compile_definitions(bench_open_mpi_module PRIVATE OMPI_SKIP_MPICXX)
    target_link_libraries(bench_open_mpi_module PRIVATE fmt::fmt Threads::Threads)
    target_compile_definitions(bench_mpi PRIVATE BENCH_OPEN_MPI_MODULE)
    list(APPEND mpi_modules bench_open_mpi_module)
  endif()
  set_source_files_properties(src/backends/ranks/mpi/module/mpi_group.cpp PROPERTIES COMPILE_OPTIONS -O3)  # it sums bf16
  add_dependencies(bench_mpi ${mpi_modules})
  list(APPEND CMAKE_BUILD_RPATH "${PROJECT_BINARY_DIR}")
else()
  bench_part(mpi src/backends/ranks/no_mpi USES base)
endif()
bench_part(launchers src/backends/ranks USES base)
bench_part(backends src/backends src/backends/cpu src/backends/cpu/ops src/backends/cuda/ops TORCH
           USES ops kernels cuda mpi launchers)
target_link_libraries(bench_ops INTERFACE bench_backends)  # its catalogue names their implementations

bench_part(readers src/data/readers src/data/tokenizer USES results LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB CURL::libcurl
           OpenSSL::Crypto PNG::PNG Library::turbojpeg Library::leptonica Library::utf8proc Library::re2 Library::pcre2)
bench_part(data src/data TORCH USES readers backends)

bench_part(training src/training src/training/adaptations src/training/engine TORCH USES data)
bench_part(importers src/training/importers src/training/importers/exported src/training/importers/torchscript TORCH
           USES training LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)
bench_part(models models models/decoder TORCH USES importers)
target_include_directories(bench_models PRIVATE models)
bench_part(measure src/measure src/measure/profile src/measure/verify TORCH USES training)

bench_part(sweep src/workloads/sweep USES measure)
bench_part(health src/workloads/health USES sweep)
if(TARGET Optional::CasADi)
  bench_part(casadi src/workloads/casadi/library USES base kernels LIBRARIES Optional::CasADi)
else()
  bench_part(casadi src/workloads/casadi/no_library USES base)
endif()
bench_part(workloads src/workloads src/workloads/casadi src/workloads/command src/workloads/network TORCH
           USES sweep models casadi LIBRARIES ${CMAKE_DL_LIBS} Library::re2)

bench_part(worker src/cli/worker src/workloads/health/loads TORCH USES workloads)
bench_part(cli src/cli src/workloads/planner USES worker health LIBRARIES Library::re2)

# No time is spent in these, and the wheel is to be small.
file(GLOB sources src/base/flags/*.cpp src/base/host/*.cpp src/base/process/*.cpp src/base/stats/inference.cpp
     src/base/files/writing.cpp src/base/files/secrets.cpp src/results/*.cpp src/results/*/*.cpp src/backends/ranks/*.cpp
     src/data/tokenizer/tokenizer_file.cpp src/workloads/sweep/*.cpp src/workloads/health/*.cpp
     src/workloads/planner/*.cpp src/cli/*.cpp)
foreach(reader class_folders download hub model_file obtain safetensors weight_files weight_metadata)
  list(APPEND sources src/data/readers/${reader}.cpp)
endforeach()
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # the wheel's
  foreach(part ops cuda casadi workloads importers models measure worker)
    set_target_properties(bench_${part} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)  # which was made for speed
    target_compile_options(bench_${part} PRIVATE $<$<CONFIG:Release>:-Os>)
  endforeach()
  set_source_files_properties(src/training/importers/exported/interpreter.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                              COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)  # it runs in every step
endif()
# The tests replace these with longer lists.
set_source_files_properties(src/ops/catalogue.cpp models/catalogue.cpp src/workloads/catalogue.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_custom_target(bench_commit BYPRODUCTS commit.h VERBATIM COMMENT "Reading the commit"
  COMMAND ${CMAKE_COMMAND} "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${PROJECT_BINARY_DIR}/commit.h"
          -P "${PROJECT_SOURCE_DIR}/cmake/Commit.cmake")
add_dependencies(bench_results bench_commit)
set_source_files_properties(src/results/version.cpp PROPERTIES INCLUDE_DIRECTORIES "${PROJECT_BINARY_DIR}"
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
