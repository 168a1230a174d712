find_program(MPIEXEC NAMES mpiexec.hydra mpiexec HINTS "${MPI_INCLUDE_DIR}/../bin")
set(environment "BENCH_PROGRAM=$<TARGET_FILE:bench>" "BENCH_MPIEXEC=${MPIEXEC}"
                "BENCH_WITH_EXAMPLE=$<TARGET_FILE:bench_with_example>")
if(TARGET bench_open_mpi_module AND OPEN_MPI_PREFIX)
  list(APPEND environment "BENCH_OPEN_MPI=${OPEN_MPI_PREFIX}")
endif()

add_library(bench_test_main STATIC support/main/main.cpp)
target_include_directories(bench_test_main PUBLIC .)
target_link_libraries(bench_test_main PUBLIC GTest::gmock GTest::gtest fmt::fmt)

# bench_tests(NAME FOLDERS folders... [TORCH] [OPTIMISED] USES parts...): one test program from the sources in the folders.
function(bench_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 tests "TORCH;OPTIMISED" "" "FOLDERS;USES")
  list(TRANSFORM tests_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${tests_FOLDERS})
  add_executable(${name}_tests ${sources})
  list(TRANSFORM tests_USES PREPEND bench_)
  target_link_libraries(${name}_tests PRIVATE ${tests_USES} bench_test_main Threads::Threads)
  if(tests_TORCH)
    bench_use_torch(${name}_tests)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # quicker to compile; -O0 could not use the precompiled header
      target_compile_options(${name}_tests PRIVATE $<$<CONFIG:Release>:-Og>)
    endif()
  elseif(NOT tests_OPTIMISED)
    target_compile_options(${name}_tests PRIVATE -O0)  # halves the time to compile
  endif()
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endfunction()

bench_tests(plain FOLDERS core stats io USES readers)
target_link_libraries(plain_tests PRIVATE ZLIB::ZLIB Library::turbojpeg)
bench_tests(cli FOLDERS cli report fuzz USES cli)
target_link_libraries(cli_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(cli_tests bench bench_with_example)

include(example.cmake)

# bench_shim(NAME options...): the GPU's kernels, compiled for the host.
function(bench_shim name)
  add_library(bench_${name} STATIC EXCLUDE_FROM_ALL shim/fibres.cpp shim/kernels.cpp)
  target_include_directories(bench_${name} PUBLIC ../src/backends/cuda/kernels)
  target_compile_options(bench_${name} PUBLIC ${ARGN} PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas
                         $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)  # the pragmas are for NVRTC
  target_link_options(bench_${name} PUBLIC ${ARGN})
  target_link_libraries(bench_${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()
bench_shim(shim)

bench_tests(torch FOLDERS support device data ops gpu models torchscript exported engine measure profile verify workloads
            TORCH USES worker shim)
target_link_libraries(torch_tests PRIVATE hwy::hwy)

# The same tests of the kernels under sanitizers, and tests of what the shim then catches; .ci/run builds them.
bench_shim(sanitized_shim -fsanitize=address)
add_library(bench_gpu_tests OBJECT EXCLUDE_FROM_ALL gpu/kernels_test.cpp support/simulator.cpp
            support/simulated_autocast.cpp)
target_link_libraries(bench_gpu_tests PRIVATE bench_test_main)
bench_use_torch(bench_gpu_tests)
add_executable(sanitized_gpu_tests EXCLUDE_FROM_ALL gpu_faults/shim_test.cpp)
target_link_libraries(sanitized_gpu_tests PRIVATE bench_gpu_tests bench_ops bench_sanitized_shim bench_test_main)

if(TARGET Optional::CasADi)
  add_library(bench_random_function STATIC workloads/function/random/random_function.cpp)  # CasADi cannot meet LibTorch
  target_link_libraries(bench_random_function PRIVATE Optional::CasADi)
  target_compile_options(bench_random_function PRIVATE -O0)
  target_sources(torch_tests PRIVATE workloads/function/methods_test.cpp)
  target_link_libraries(torch_tests PRIVATE bench_random_function ${CMAKE_DL_LIBS})
  # Generated code calls back for erfinv. Nothing else is exported, which keeps gpu-check's pack small.
  target_link_options(torch_tests PRIVATE LINKER:--export-dynamic-symbol=_Z6erfinvd,--gc-sections)
  if(TARGET LibTorch::CUDA)
    bench_tests(cuda FOLDERS cuda USES workloads random_function)
  endif()
endif()
bench_tests(kernels FOLDERS kernels OPTIMISED USES kernels)
target_link_libraries(kernels_tests PRIVATE hwy::hwy)
target_include_directories(kernels_tests PRIVATE ../src/backends/cpu/kernels)

add_test(NAME setup COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup_test.sh")

# NVML's code needs only NVML's header, so a build without CUDA can test it too.
find_path(NVML_INCLUDE_DIR nvml.h HINTS ${CUDA_nvml_h} PATH_SUFFIXES "targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include")
if(NVML_INCLUDE_DIR)
  add_library(bench_nvml STATIC ../src/backends/cuda/runtime/nvml.cpp)
  target_link_libraries(bench_nvml PRIVATE bench_results ${CMAKE_DL_LIBS})
  bench_tests(nvml FOLDERS nvml USES nvml results)
  # `bench health`, on the simulated accelerator with the stand-in for its sensor.
  target_sources(torch_tests PRIVATE health/faults_test.cpp)
  target_link_libraries(torch_tests PRIVATE bench_health)
  if(NOT TARGET LibTorch::CUDA)
    target_link_libraries(torch_tests PRIVATE bench_nvml)
  endif()
  # In a header, since a definition for one file would keep it out of a unity build.
  file(GENERATE OUTPUT stand_in/nvml_stand_in.h CONTENT "#define NVML_NEW \"$<TARGET_FILE:nvml_NEW>\"\n")
  target_include_directories(torch_tests SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/stand_in")
  foreach(driver NEW OLD)
    add_library(nvml_${driver} MODULE nvml/library/stand_in.cpp)
    target_compile_definitions(nvml_${driver} PRIVATE ${driver}_DRIVER)
    target_compile_definitions(nvml_tests PRIVATE "NVML_${driver}=\"$<TARGET_FILE:nvml_${driver}>\"")
    add_dependencies(nvml_tests nvml_${driver})
    add_dependencies(torch_tests nvml_${driver})
  endforeach()
  foreach(target bench_nvml nvml_NEW nvml_OLD)
    target_include_directories(${target} SYSTEM PRIVATE "${NVML_INCLUDE_DIR}")
  endforeach()
else()
  message(WARNING "nvml.h was not found, so the NVML tests are left out")
endif()

option(BENCH_DRY_GPU "Build the dry GPU and its tests; see scripts/dry-gpu" OFF)
if(BENCH_DRY_GPU)
  add_subdirectory(dry_gpu)
endif()

option(BENCH_FUZZ "Build the fuzzer; see scripts/fuzz" OFF)
if(BENCH_FUZZ)
  add_executable(fuzzer fuzz/main/main.cpp ../src/workloads/catalogue.cpp)
  target_link_libraries(fuzzer PRIVATE bench_workloads)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

# A benchmark, for scripts/measure onednn.
add_executable(onednn_race EXCLUDE_FROM_ALL onednn/race.cpp)
target_link_libraries(onednn_race PRIVATE bench_ops fmt::fmt)
bench_use_torch(onednn_race)
