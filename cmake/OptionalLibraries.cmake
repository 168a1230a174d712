# Defines Optional::MPI and Optional::CasADi where they are wanted and found. Each is one library and its headers.
# Their own CMake packages would run compiler wrappers, which an unpacked or unactivated prefix cannot.

function(bench_optional name header)
  cmake_parse_arguments(PARSE_ARGV 2 optional "" "" "NAMES;SUFFIXES;DEFINITIONS")
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${optional_SUFFIXES})
  find_library(${name}_LIBRARY NAMES ${optional_NAMES} NAMES_PER_DIR
               HINTS "${${name}_INCLUDE_DIR}/../lib" "${${name}_INCLUDE_DIR}/..")
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(NOTICE "${name} was not found, so this bench will be without it")
    return()
  endif()
  add_library(Optional::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(Optional::${name} INTERFACE "${${name}_INCLUDE_DIR}")
  target_link_libraries(Optional::${name} INTERFACE "${${name}_LIBRARY}")
  target_compile_definitions(Optional::${name} INTERFACE ${optional_DEFINITIONS})
endfunction()

if(BENCH_MPI)
  bench_optional(MPI mpi.h NAMES mpich libmpi.so.12 mpi SUFFIXES mpich
                 DEFINITIONS MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  # For its launcher. Only Open MPI has this header.
  find_path(OpenMPI_INCLUDE_DIR mpi_portable_platform.h HINTS "${OPEN_MPI_PREFIX}/include"
            PATH_SUFFIXES openmpi "openmpi-${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(BENCH_CASADI)
  bench_optional(CasADi casadi/casadi.hpp NAMES casadi)
endif()
